//! How parts are to be written, and what they are called.

use mapjob_model::spec::{CsvOutput, Format, MapJobSpec, OutputCompression};
use mapjob_model::{Error, Reason, Result, clip_end};

use crate::csv::check_separator;
use crate::error::{bad_output, first_repeat};
use crate::schema::{ColumnType, parse_columns};

/// The settings of `output.files` that writers need, checked.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub(crate) format: Format,
    pub(crate) compression: OutputCompression,
    pub(crate) csv: CsvOutput,
    /// The declared columns, if any.
    pub(crate) columns: Vec<(String, ColumnType)>,
    /// Keys that are left out unless they are declared.
    pub(crate) optional_keys: Vec<String>,
    pub(crate) partition_by: Vec<String>,
    pub(crate) max_file_size: Option<u64>,
    /// Whether an empty string in a column of `partitionBy` would be lost if its folder said null.
    pub(crate) needs_empty_partitions: bool,
    /// Whether an empty string stands for null as well, as a cell of CSV with no `nullValues` does.
    pub(crate) is_empty_null: bool,
    takes_rows: bool,
}

impl WriteOptions {
    pub fn new(spec: &MapJobSpec) -> Result<Self> {
        let invalid = |message: String| Error::new(Reason::InvalidSpec, format!("output.files{message}"));
        let (Some(files), Some(format)) = (&spec.output.files, spec.output_format()) else {
            return Err(invalid(" is not set".into()));
        };
        if format == Format::Json {
            return Err(invalid(".format: json is for input; jsonl writes each record as a line of JSON".into()));
        }
        if format == Format::Parquet && !cfg!(feature = "parquet") {
            return Err(Error::left_out("Parquet", "parquet"));
        }
        check_separator(files.csv.separator).map_err(|why| invalid(format!(".csv.separator: {why}")))?;
        let columns = parse_columns("output.files", &files.schema)?;
        if format == Format::Parquet && columns.is_empty() && !spec.may_give_types() {
            return Err(invalid(".schema: Parquet output needs it, unless it can keep the input's types".into()));
        }
        if let Some(name) = first_repeat(files.partition_by.iter().map(String::as_str)) {
            return Err(invalid(format!(".partitionBy: {name:?} is listed twice")));
        }
        if let Some(name) = files.partition_by.iter().find(|name| name.starts_with(['_', '.'])) {
            return Err(invalid(format!(
                ".partitionBy: readers pass over a folder that starts as {name:?} does; rename the column"
            )));
        }
        let is_empty_null = spec.input.is_empty_null();
        // Lines keep the value themselves.
        let needs_empty_partitions = matches!(format, Format::Csv | Format::Parquet) && !is_empty_null;
        let options = Self {
            format,
            compression: files.codec(),
            csv: files.csv.clone(),
            columns,
            optional_keys: Vec::new(),
            partition_by: files.partition_by.clone(),
            max_file_size: files.max_file_size.map(|size| size.0),
            needs_empty_partitions,
            is_empty_null,
            takes_rows: spec.writes_typed_rows(),
        };
        if !files.schema.is_empty() {
            let names: Vec<_> = files.schema.iter().map(|column| column.name.as_str()).collect();
            options.partition_places(&names).map_err(|error| invalid(format!(".schema: {}", error.message)))?;
        }
        Ok(options)
    }

    /// Lets a declared schema leave out these keys. Any other key that it lacks is an error.
    #[must_use]
    pub fn leaving_out(self, keys: &[String]) -> Self {
        Self { optional_keys: keys.into(), ..self }
    }

    /// Whether a split may write several files, through [`crate::open_dataset`].
    pub fn divides(&self) -> bool {
        !self.partition_by.is_empty() || self.max_file_size.is_some()
    }

    /// Where the columns of `partitionBy` are among these.
    pub(crate) fn partition_places(&self, names: &[&str]) -> Result<Vec<usize>> {
        let place = |key: &String| {
            names.iter().position(|name| name == key).ok_or_else(|| {
                let names = clip_end(&format!("{names:?}"), 300).to_string();
                bad_output(format!("`partitionBy` names {key:?}, which is not among the columns {names}. A folder gives one only below the input's path"))
            })
        };
        match self.partition_by.iter().map(place).collect::<Result<Vec<_>>>()? {
            places if places.len() == names.len() && !places.is_empty() => {
                Err(bad_output("`partitionBy` names every column, which leaves none for the parts"))
            }
            places => Ok(places),
        }
    }

    /// Whether the input is to be read as [`crate::Shape::Rows`].
    pub fn takes_rows(&self) -> bool {
        self.takes_rows
    }
}
