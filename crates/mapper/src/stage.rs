//! One mapper's place in a job's pipeline. It is all that the mapper knows of the input, the output and its neighbours.

use std::sync::Arc;

use mapjob_model::spec::{Column, EnvVar, Mapper, RateLimit};

use crate::rows::RecordBatch;

#[derive(Clone, Default)]
pub struct Stage {
    /// How many mappers come before it.
    pub place: usize,
    pub mapper: Option<Mapper>,
    pub takes: Feed,
    pub gives: Demand,
    /// The job's, if it holds for this mapper.
    pub rate_limit: Option<RateLimit>,
}

/// What a mapper is given.
#[derive(Clone, Default)]
pub struct Feed {
    pub kind: RecordKind,
    /// Whether they come as Arrow's arrays. That is settled as an attempt begins, once Python has loaded.
    pub is_typed: bool,
    /// Whether all rows of a source have the same columns.
    pub has_columns: bool,
    /// Whether the records have been made of such rows, so that a string may be a column's.
    pub stems_from_columns: bool,
    /// Whether those columns are all of strings.
    pub has_cells: bool,
    /// The columns that earlier mappers have taken out.
    pub deleted: Vec<String>,
    /// Whether another file may have a column that this one lacks.
    pub has_columns_by_file: bool,
    /// Whether `KEY=VALUE` folders have become fields.
    pub has_folder_fields: bool,
    /// The columns of all files together, with no rows, if the files differ and the output takes its columns from them.
    pub united: Option<Arc<RecordBatch>>,
    /// Whether a row is text that no one has parsed yet.
    pub is_unparsed: bool,
    /// Whether the function just before may have marked values with their types.
    pub has_marks: bool,
    /// What ends a record, if not LF.
    pub delimiter: Option<String>,
    /// Whether a CR with no LF after it may be part of a line.
    pub keeps_lone_cr: bool,
    pub keys: KeyKind,
    /// Whether an earlier mapper has mixed the records of several files.
    pub has_lost_files: bool,
}

/// What a record is to a Python function, or to the filters of `mapper.http`.
#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordKind {
    #[default]
    Line,
    Row,
    Path,
    /// What a mapper has printed, which may be either.
    #[serde(rename = "row")]
    LineOrRow,
}

impl RecordKind {
    pub fn is_row(self, record: &[u8]) -> bool {
        let inside = || record.trim_ascii_start().strip_prefix(b"{")?.trim_ascii_start().first();
        self == Self::Row || self == Self::LineOrRow && matches!(inside(), Some(b'"' | b'}'))
    }
}

/// How far a key tells a record from others.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum KeyKind {
    /// It is a place in a file.
    #[default]
    OfFile,
    /// It is a value that several rows may have, or a number that starts anew in each split.
    OfSplit,
    /// It is that of the input record, of which earlier mappers may have made several.
    Inherited,
}

/// What is wanted of a mapper's results.
#[derive(Clone, Default)]
pub struct Demand {
    /// Whether another mapper waits for them.
    pub is_for_mapper: bool,
    /// Whether that one takes Arrow's arrays. It is settled with [`Feed::is_typed`].
    pub is_typed: bool,
    /// Whether a Python function gets them next, and would expect its own values.
    pub is_for_python: bool,
    /// Whether nothing comes before that function, so that a value may be marked with its type.
    pub may_mark: bool,
    /// Whether a later mapper asks for the name of a record's file.
    pub needs_files: bool,
    /// Whether one may, in code that the spec does not show.
    pub may_need_files: bool,
    /// Whether it is of use to know which record each comes from.
    pub needs_keys: bool,
    /// Whether the parts take their columns from the input.
    pub keeps_columns: bool,
    /// Whether the parts take their types from the rows that they are given.
    pub takes_types: bool,
    /// Whether a table or a `schema` gives the values their types.
    pub has_types: bool,
    /// The columns of that `schema`.
    pub declared: Vec<Column>,
    /// Whether each value becomes a cell of CSV.
    pub makes_cells: bool,
}

impl Stage {
    pub fn env(&self) -> &[EnvVar] {
        self.mapper.as_ref().map_or(&[], |mapper| &mapper.env)
    }

    pub fn keeps_journal(&self) -> bool {
        self.mapper.as_ref().is_some_and(Mapper::keeps_journal)
    }
}
