//! What the input and the output each declare to the other parts of a job, which need not ask for their kinds.

use super::{Column, FileInput, FileOutput, Format, Input, LoneCr, MapJobSpec, OnConflict, Output};

impl Input {
    /// What it consists of, in messages.
    pub fn noun(&self) -> &'static str {
        match self {
            Self { database: Some(_), .. } => "rows",
            Self { custom: Some(_), .. } => "splits",
            _ => "files",
        }
    }

    /// Whether a plan lists all of it, so that two plans tell whether it has changed.
    pub fn is_listed(&self) -> bool {
        self.database.is_none()
    }

    /// Whether a plan names the version of each piece, and a reader refuses any other.
    pub fn has_versions(&self) -> bool {
        self.files.is_some()
    }

    /// Whether a program of the user's lists and reads it, at a pace and a cost that no one knows.
    pub fn runs_a_program(&self) -> bool {
        self.custom.is_some()
    }

    /// Whether a CR with no LF after it is part of a line. A mapper that prints such a line must not cut it in two.
    pub fn keeps_lone_cr(&self) -> bool {
        let keeps = |files: &FileInput| files.lone_cr == Some(LoneCr::Text) || files.delimiter.as_deref() == Some("\n");
        self.custom.is_some() || self.files.as_ref().is_some_and(keeps)
    }

    /// Whether an empty string stands for null as well, as a cell of CSV with no `nullValues` does.
    pub fn is_empty_null(&self) -> bool {
        self.files.as_ref().is_some_and(|files| files.format == Format::Csv && files.csv.null_values.is_empty())
    }

    /// Jobs that may be reading the same records have the same. Stored histories hold its digest.
    pub fn identity(&self) -> String {
        match self.database.as_ref().map(|database| database.table.as_ref()) {
            _ if self.custom.is_some() => "custom".into(),
            None => "files".into(),
            Some(None) => "query".into(),
            Some(Some(table)) => {
                format!("table {}", table.rsplit('.').next().unwrap_or(table).trim_matches(['"', '`']).to_lowercase())
            }
        }
    }
}

impl Output {
    /// The folder that it fills, which an input may reach.
    pub fn folder(&self) -> Option<&str> {
        self.files.as_ref().map(|files| files.path.as_str())
    }

    /// The columns of its parts' `schema`.
    pub fn declared_columns(&self) -> &[Column] {
        self.files.as_ref().map_or(&[], |files| &files.schema)
    }

    pub fn creates_table(&self) -> bool {
        self.database.as_ref().is_some_and(|database| database.create)
    }

    /// Whether it is made from the columns of all of the input, which planning must then unite.
    pub fn is_made_from_input(&self) -> bool {
        self.database.as_ref().is_some_and(|table| table.create && table.schema.is_empty())
    }

    /// What becomes of a record with the key of an earlier one. `None` if records have no keys.
    pub fn on_conflict(&self) -> Option<OnConflict> {
        self.database.as_ref().map(|table| table.on_conflict)
    }
}

impl MapJobSpec {
    /// Set if each input file has an output of its own, to the template for its name if there is one.
    pub fn output_names(&self) -> Option<Option<&str>> {
        let files = self.output.files.as_ref().filter(|_| self.output_format() == Some(Format::File));
        files.map(|files: &FileOutput| files.name.as_deref())
    }

    /// Whether the writer takes the input's typed rows as they are read, with no JSON between.
    pub fn writes_typed_rows(&self) -> bool {
        let input = self.input.files.as_ref();
        let is_undeclared = self.output.declared_columns().is_empty();
        self.passes_through()
            && match self.output_format() {
                Some(Format::Parquet) => is_undeclared || input.is_some_and(FileInput::has_cells),
                Some(Format::Csv) => is_undeclared && input.is_some_and(|input| input.format == Format::Csv),
                _ => false,
            }
    }

    /// Whether the records that reach the output have types of their own. A Python function's are known only once it
    /// has loaded.
    pub fn may_give_types(&self) -> bool {
        self.keeps_input_types() || self.ends_in_python()
    }

    /// Whether a journal knows its calls by batches that may hold records of several files. Python's do so only where
    /// the files are the records.
    pub fn has_batches_across_files(&self) -> bool {
        let mut journaled = self.all_mappers().iter().filter(|mapper| mapper.keeps_journal());
        journaled.any(|own| own.http.as_ref().map_or(self.reads_whole_files(), |http| http.batch_size > 1))
    }
}
