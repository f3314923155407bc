//! Refuses a filter that would run as jq runs it, and hardly as its author meant.

use std::cell::RefCell;
use std::collections::BTreeMap;

use mapjob_formats::{hive, is_spelt_alike, typed};
use mapjob_jq::{Columns, Program, Subject};
use mapjob_mapper::internal::Feed;
use mapjob_mapper::{Origin, RecordBatch, Records, Reporter};
use mapjob_model::{Error, Reason, Result, Warning};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::pipeline::fields::missing_field;

/// Which strings of the job's records a column or a folder has given. Those of JSON itself compare as in jq.
pub(super) fn cells(program: &Program, feed: &Feed) -> Option<Box<dyn Columns>> {
    if feed.stems_from_columns {
        return Some(Box::new(AllColumns { are_untyped: feed.has_cells }));
    }
    if !feed.has_folder_fields {
        return None;
    }
    Some(Box::new(FolderColumns { mentioned: program.names().map(String::from).collect(), latest: RefCell::default() }))
}

struct AllColumns {
    are_untyped: bool,
}

impl Columns for AllColumns {
    fn has_cells(&self, _: Option<&str>) -> bool {
        true
    }

    fn is_cell(&self, _: Option<&str>, _: &str, _: Option<&str>) -> bool {
        true
    }

    fn needs_record(&self, _: Option<&str>) -> bool {
        false
    }

    /// A typed column could have been of numbers, and folders are joined, as in `.year + .month`.
    fn is_untyped(&self, file: Option<&str>, text: &str) -> bool {
        self.are_untyped && hive::folders_of(file.unwrap_or_default()).all(|(_, value)| value.as_deref() != Some(text))
    }
}

/// A string counts as a folder's if it is a part of the value of one whose key the filter mentions, unless the record has it
/// under another key.
struct FolderColumns {
    mentioned: Vec<String>,
    /// The latest file, and whether it has such a folder.
    latest: RefCell<(String, bool)>,
}

impl FolderColumns {
    fn folders(&self, file: Option<&str>) -> impl Iterator<Item = (String, Option<String>)> {
        hive::folders_of(file.unwrap_or_default()).filter(|(key, _)| self.mentioned.contains(key))
    }
}

impl Columns for FolderColumns {
    fn has_cells(&self, file: Option<&str>) -> bool {
        let name = file.unwrap_or_default();
        let mut latest = self.latest.borrow_mut();
        if latest.0 != name {
            *latest = (name.into(), self.folders(file).next().is_some());
        }
        latest.1
    }

    fn is_cell(&self, file: Option<&str>, text: &str, before: Option<&str>) -> bool {
        let lead = before.and_then(|before| before.rsplit_once('"')).map(|(lead, _)| lead);
        let is_under = |key: &str| {
            lead.is_none_or(|lead| lead.trim_end_matches([':', ' ']).ends_with(&Value::from(key).to_string()))
        };
        self.folders(file).any(|(key, value)| value.is_some_and(|value| value.contains(text)) && is_under(&key))
    }

    fn needs_record(&self, file: Option<&str>) -> bool {
        self.has_cells(file)
    }

    fn is_untyped(&self, _: Option<&str>, _: &str) -> bool {
        false
    }
}

/// For [`mapjob_jq::Failure::Doubtful`]. It is no fault of the record, so `badRecords` does not apply.
pub(super) fn refusal(setting: &str, source: &str, doubt: &str) -> Error {
    Error::new(Reason::InvalidSpec, format!("{setting} {doubt}")).about(source)
}

/// For [`mapjob_jq::Host::warn`].
pub(super) fn warning(setting: &str, doubt: &str) -> Warning {
    Warning::new("DoubtfulComparison", format!("{setting} {doubt}"))
}

fn folder_is_no_column(setting: &str, field: &str) -> Error {
    let message = format!(
        "{setting} reads the field {field:?}, which only a folder of the file has. A folder below the job's path becomes a \
         column with `format: jsonl`, so set that and start the path above it, or put `?` after the field to get null"
    );
    Error::new(Reason::InvalidSpec, message)
}

fn added_beside(setting: &str, field: &str, column: &str) -> Error {
    let message = format!(
        "{setting} sets the field {field:?}, and so would add it and leave the column {column:?} as it is. Mend the name, \
         or put `?` after it to add a column"
    );
    Error::new(Reason::InvalidSpec, message)
}

/// Whether the names differ only in case, in spaces around them, or in the order of two neighbouring letters.
fn is_slip_for(field: &str, column: &str) -> bool {
    let shared = field.bytes().zip(column.bytes()).take_while(|(own, other)| own == other).count();
    let is_swapped = match (&field.as_bytes()[shared..], &column.as_bytes()[shared..]) {
        ([a, b, rest @ ..], [c, d, others @ ..]) => {
            [a, b] == [d, c] && rest == others && a.is_ascii_alphabetic() && b.is_ascii_alphabetic()
        }
        _ => false,
    };
    // Short names such as `xy` and `yx` are often both meant.
    is_swapped && field.len() > 3 || is_spelt_alike(field, column)
}

/// Compares a filter with the columns of each file. Planning has looked only for fields that no file has.
pub(super) struct FilterCheck<'p> {
    program: &'p Program,
    /// The setting that holds the filter.
    setting: &'static str,
    /// The fields that the filter cannot do without.
    expected: Vec<String>,
    /// The fields that it sets, if records have columns.
    assigned: Vec<String>,
    has_columns: bool,
    /// Whether another file may have a column that this one lacks. Planning has then looked for it.
    may_differ: bool,
    /// The columns that earlier mappers have taken out of all files.
    deleted: Vec<String>,
    checked: Option<Origin>,
}

impl<'p> FilterCheck<'p> {
    pub(super) fn new(program: &'p Program, setting: &'static str, subject: Subject, feed: &Feed) -> Self {
        let expected = program.expected_fields_of(subject);
        let may_differ = feed.has_columns_by_file;
        let has_columns = feed.has_columns;
        let assigned = if has_columns { program.assigned_fields_of(subject) } else { Vec::new() };
        Self {
            program,
            setting,
            expected,
            assigned,
            has_columns,
            may_differ,
            deleted: feed.deleted.clone(),
            checked: None,
        }
    }

    /// Looks at the first record of each source.
    pub(super) fn check(&mut self, origin: &Origin, records: Records<'_>, reporter: &Reporter) -> Result<()> {
        let keys = || {
            let row: BTreeMap<String, IgnoredAny> = serde_json::from_slice(records.iter().next()?.value).ok()?;
            Some(row.into_keys().collect())
        };
        self.check_columns(origin, keys, reporter)
    }

    pub(super) fn check_rows(&mut self, origin: &Origin, rows: &RecordBatch, reporter: &Reporter) -> Result<()> {
        let columns = || (rows.num_rows() > 0).then(|| typed::column_names(rows).map(String::from).collect());
        self.check_columns(origin, columns, reporter)
    }

    fn check_columns(
        &mut self,
        origin: &Origin,
        columns: impl FnOnce() -> Option<Vec<String>>,
        reporter: &Reporter,
    ) -> Result<()> {
        if self.checked.as_ref() == Some(origin) {
            return Ok(());
        }
        // JSON may leave out any key, but one that a folder of the file has is surely meant to come from there.
        let is_folder = |field: &str| hive::folders_of(&origin.source).any(|(key, _)| key == field);
        let fields: Vec<_> = self.expected.iter().filter(|field| self.has_columns || is_folder(field)).collect();
        let needs_none = fields.is_empty() && self.assigned.is_empty();
        let Some(columns) = (if needs_none { Some(Vec::new()) } else { columns() }) else { return Ok(()) };
        self.checked = Some(origin.clone());
        let is_unread = |column: &str| self.program.names().all(|name| name != column);
        for field in self.assigned.iter().filter(|field| !columns.contains(field)) {
            if let Some(column) = columns.iter().find(|column| is_slip_for(field, column) && is_unread(column)) {
                return Err(added_beside(self.setting, field, column).about(&origin.source));
            }
        }
        for field in fields.into_iter().filter(|field| !columns.contains(field)) {
            let alike = columns.iter().find(|column| is_spelt_alike(column, field) && is_unread(column));
            if alike.is_none() && !self.has_columns {
                return Err(folder_is_no_column(self.setting, field).about(&origin.source));
            }
            if alike.is_some() || !self.may_differ || self.deleted.contains(field) {
                return Err(missing_field(self.setting, field, alike.map(String::as_str)).about(&origin.source));
            }
            let message = format!(
                "{} reads the field {field:?}, which this file lacks, and so gets null. If that is meant, put `?` after it",
                self.setting
            );
            reporter.warn(&Warning::new("FieldNotFound", message).about(&origin.source));
        }
        Ok(())
    }
}
