//! What the input and the output each declare to the other parts of a job, which need not ask for their kinds.

use std::collections::BTreeSet;

use super::{
    Column, DatabaseInput, DatabaseOutput, EnvVar, FileInput, FileOutput, Format, Input, LoneCr, MapJobSpec,
    OnConflict, Output, Resources, StoreAccess,
};

#[derive(Default)]
pub struct InputContract<'a> {
    /// What it consists of, in messages.
    pub noun: &'static str,
    /// Whether a plan lists all of it, so that two plans tell whether it has changed.
    pub is_listed: bool,
    /// Whether a plan names the version of each piece, and a reader refuses any other.
    pub has_versions: bool,
    /// Whether a split's weight is an estimate of its rows.
    pub weighs_rows: bool,
    /// Whether its records cannot be counted without running or unpacking all of it.
    pub is_opaque: bool,
    /// Whether its rows have types that their JSON does not show.
    pub has_types: bool,
    /// Whether its rows have only strings.
    pub has_cells: bool,
    /// Whether a CR with no LF after it is part of a line. A mapper that prints such a line must not cut it in two.
    pub keeps_lone_cr: bool,
    /// The bytes between the starts of a file's ranges.
    pub split_size: u64,
    /// The paths and the table that it reads, which may be an output's.
    pub paths: &'a [String],
    pub exclude: &'a [String],
    pub table: Option<&'a DatabaseInput>,
    pub store: StoreAccess<'a>,
    pub secret_name: Option<&'a str>,
    /// The user's program that lists and reads it, and what that needs of a pod.
    pub command: &'a [String],
    pub env: &'a [EnvVar],
    pub image: Option<&'a String>,
    pub resources: Option<&'a Resources>,
}

impl<'a> InputContract<'a> {
    /// No one knows the pace and the cost of such a program, and it need not tell the sizes of its splits.
    pub fn runs_a_program(&self) -> bool {
        !self.command.is_empty()
    }

    /// The claims that `paths` name, each once.
    pub fn claims(&self) -> BTreeSet<&'a str> {
        let located = self.paths.iter().filter_map(|path| path.split_once("://"));
        let on_volumes = located.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("volume"));
        on_volumes.filter_map(|(_, rest)| rest.split('/').next()).collect()
    }
}

#[derive(Default)]
pub struct OutputContract<'a> {
    /// The name of its field in the spec.
    pub kind: &'static str,
    /// The folder or the table that it fills, which an input may reach.
    pub folder: Option<&'a str>,
    pub table: Option<&'a DatabaseOutput>,
    /// The columns of its parts' `schema`.
    pub declared_columns: &'a [Column],
    /// Whether a line can miss its form, in a way that shows with no server to ask.
    pub has_form: bool,
    /// Whether planning makes it.
    pub is_created: bool,
    /// Whether it is made from the columns of all of the input, which planning must then unite.
    pub is_made_from_input: bool,
    /// What becomes of a record with the key of an earlier one. `None` if records have no keys.
    pub on_conflict: Option<OnConflict>,
    pub store: StoreAccess<'a>,
    pub secret_name: Option<&'a str>,
}

impl Input {
    pub fn contract(&self) -> InputContract<'_> {
        let listed = InputContract { noun: "files", is_listed: true, ..InputContract::default() };
        match self {
            Self { files: Some(files), .. } => InputContract {
                has_versions: true,
                is_opaque: files.archives && files.format == Format::File,
                has_types: files.format == Format::Parquet,
                has_cells: files.has_cells(),
                keeps_lone_cr: files.lone_cr == Some(LoneCr::Text) || files.delimiter.as_deref() == Some("\n"),
                split_size: files.split_size.0,
                paths: &files.paths,
                exclude: &files.exclude,
                store: files.access(),
                secret_name: files.secret_name.as_deref(),
                ..listed
            },
            Self { database: Some(table), .. } => InputContract {
                noun: "rows",
                weighs_rows: true,
                has_types: true,
                table: Some(table),
                secret_name: table.secret_name.as_deref(),
                ..InputContract::default()
            },
            Self { custom: Some(custom), .. } => InputContract {
                noun: "splits",
                is_opaque: true,
                keeps_lone_cr: true,
                command: &custom.command,
                env: &custom.env,
                image: custom.image.as_ref(),
                resources: custom.resources.as_ref(),
                ..listed
            },
            _ => listed,
        }
    }

    /// Whether a reader can rule out rows by this column without reading them. `folders` are the keys of the input's.
    pub fn has_bounds_of(&self, column: &str, folders: &[String]) -> bool {
        self.files.as_ref().filter(|files| files.has_columns()).is_some_and(|files| {
            let is_of_path = folders.iter().chain(&files.path_column).any(|key| key == column);
            is_of_path || files.format == Format::Parquet
        })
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
    pub fn contract(&self) -> OutputContract<'_> {
        match self {
            Self { files: Some(files), .. } => OutputContract {
                kind: "files",
                folder: Some(&files.path),
                declared_columns: &files.schema,
                has_form: !files.schema.is_empty()
                    || !files.partition_by.is_empty()
                    || files.format == Some(Format::Jsonl),
                store: files.access(),
                secret_name: files.secret_name.as_deref(),
                ..OutputContract::default()
            },
            Self { database: Some(table), .. } => OutputContract {
                kind: "database",
                table: Some(table),
                is_created: table.create,
                is_made_from_input: table.create && table.schema.is_empty(),
                on_conflict: Some(table.on_conflict),
                secret_name: table.secret_name.as_deref(),
                ..OutputContract::default()
            },
            _ => OutputContract { kind: "files", ..OutputContract::default() },
        }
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
        let is_undeclared = self.output.contract().declared_columns.is_empty();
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
