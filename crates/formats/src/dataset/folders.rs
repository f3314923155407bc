//! Numbers the partitions of a split, and names their folders.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use mapjob_mapper::Reporter;
use mapjob_model::{Error, Reason, Result, Warning};

use crate::json::unquote;
use crate::refusal::Refusal;
use crate::{WriteOptions, hive};

/// A split's receipt names each of its files, and the operator reads it whole.
pub(crate) const MAX_FILES: usize = 10_000;
/// The longest name that file systems allow.
const MAX_NAME: usize = 255;

pub(crate) struct Folders {
    columns: Vec<String>,
    needs_empty_partitions: bool,
    /// By number. Each ends in a slash, unless it is the output's own.
    pub paths: Vec<String>,
    by_path: HashMap<String, usize>,
    /// By the values' JSON, which can spell one folder in several ways.
    by_key: HashMap<Vec<u8>, usize, RandomState>,
    key: Vec<u8>,
    /// For each column, whether any row has a value.
    has_values: Vec<bool>,
    reporter: Reporter,
}

impl Folders {
    pub fn new(options: &WriteOptions, reporter: Reporter) -> Self {
        Self {
            columns: options.partition_by.clone(),
            needs_empty_partitions: options.needs_empty_partitions,
            paths: Vec::new(),
            by_path: HashMap::new(),
            by_key: HashMap::default(),
            key: Vec::new(),
            has_values: vec![false; options.partition_by.len()],
            reporter,
        }
    }

    /// The number of the partition whose columns have this JSON text.
    #[inline]
    pub fn find(&mut self, values: &[impl AsRef<[u8]>]) -> Result<usize, Refusal> {
        self.key.clear();
        for value in values {
            self.key.extend_from_slice(value.as_ref());
            self.key.push(b'\n');
        }
        self.by_key.get(&self.key).copied().map_or_else(|| self.add(values), Ok)
    }

    #[cold]
    fn add(&mut self, values: &[impl AsRef<[u8]>]) -> Result<usize, Refusal> {
        let folders = values.iter().enumerate().map(|(place, value)| self.folder(place, value.as_ref()));
        let path: String = folders.collect::<Result<_, _>>()?;
        let number = *self.by_path.entry(path.clone()).or_insert(self.paths.len());
        if number == MAX_FILES {
            let message = format!(
                "a split has rows of more than {MAX_FILES} partitions; choose coarser columns for `partitionBy`, or lower \
                 `splitSize`"
            );
            return Err(Error::new(Reason::LimitExceeded, message).into());
        }
        if number == self.paths.len() {
            self.paths.push(path);
        }
        if self.by_key.len() > 2 * MAX_FILES {
            self.by_key.clear();
        }
        self.by_key.insert(self.key.clone(), number);
        Ok(number)
    }

    fn folder(&mut self, place: usize, json: &[u8]) -> Result<String, Refusal> {
        let column = &self.columns[place];
        let misfit = |why: &str| {
            Refusal::Misfit(format!("has a value of {column:?} that cannot name a partition's folder: it {why}"))
        };
        let value = match str::from_utf8(json).map_err(|_| misfit("is not UTF-8"))? {
            "null" => None,
            raw if raw.starts_with(['[', '{']) => return Err(misfit("is an array or an object")),
            raw => Some(unquote(raw).map_err(misfit)?),
        };
        if value.as_deref() == Some("") && self.needs_empty_partitions {
            return Err(misfit(
                "is an empty string, which would read back as null. Make it null or another value in a mapper, or write \
                 `format: jsonl`, whose rows keep it",
            ));
        }
        self.has_values[place] |= value.is_some();
        match hive::folder(column, value.as_deref()) {
            folder if folder.len() > MAX_NAME => Err(misfit(&format!("makes a name of more than {MAX_NAME} bytes"))),
            folder => Ok(folder + "/"),
        }
    }

    /// A mistyped key of JSON is null in every row.
    pub fn warn_of_null_columns(&self) {
        for (column, _) in self.columns.iter().zip(&self.has_values).filter(|(_, has)| !**has && !self.paths.is_empty())
        {
            let message = format!("`partitionBy` names {column:?}, which is null or absent in every row of a split");
            self.reporter.warn(&Warning::new("NoPartitionValue", message));
        }
    }
}
