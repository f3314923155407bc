use std::collections::BTreeMap;

use mapjob_model::Result;
use mapjob_model::spec::{Format, MapJobSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::columns::{self, Column, FoundBy};
use super::mapper::reference;
use crate::job::Job;

/// A digest has this field only if its run began with `separator: auto`.
const DETECTS_SEPARATOR: &str = "input.files.csv.separator";

/// The table that the server takes the input for; for a query, the schema in which it looks first.
const SOURCE_TABLE: &str = "source.table";
/// The Secrets and ConfigMaps that a custom input is given, by name. Their values may change while the source stays.
const SOURCE_SECRETS: &str = "source.secrets";
/// A digest has this field only for a history other than `default`.
const HISTORY_NAME: &str = "incremental.name";

const SCHEMA: &str = "output.files.schema";
/// The columns of a `schema` in full, and not as a digest, so that a later job can tell what it adds to them.
const COLUMNS: &str = "output.columns";

/// A digest has each of these only if its job set it, so that the digests of other jobs stay those of earlier releases.
const IF_SET: [&str; 10] = [
    "incremental",
    "input.custom",
    "input.files.archives",
    "input.files.members",
    "incremental.cursor",
    "input.files.pattern",
    "input.files.partitionColumns",
    "input.files.pathColumn",
    "output.files.partitionBy",
    "output.files.maxFileSize",
];

/// The settings that decide which records a range of a file has.
const OF_CUTS: [&str; 6] = [
    "input.files.format",
    "input.files.compression",
    "input.files.encoding",
    "input.files.delimiter",
    "input.files.csv",
    "input.files.splitSize",
];

/// These do too, where they are set.
const OF_MEMBERS: [&str; 2] = ["input.files.archives", "input.files.members"];

/// The program of a custom input.
const OF_COMMAND: [&str; 2] = ["input.custom.command", "input.custom.env"];

/// The settings that name an input.
const OF_SOURCE: [&str; 7] = [
    "input.files.paths",
    "input.database.table",
    "input.database.query",
    "input.custom.command",
    "input.custom.env",
    SOURCE_TABLE,
    SOURCE_SECRETS,
];

/// The settings that choose what is read of a file or of a custom split.
const OF_READING: [&str; 5] =
    ["input.files.members", "input.files.pattern", "input.files.columns", "input.custom.command", "input.custom.env"];

/// The settings that choose what is read of a table.
const OF_ROWS: [&str; 3] = ["input.database.url", "input.database.where", "input.database.columns"];

/// The settings that all incremental runs into one output share. The others apply to new input only.
const LASTING: [&str; 16] = [
    "input.files",
    "input.custom",
    "input.limit",
    "incremental.cursor",
    HISTORY_NAME,
    "input.database.url",
    "input.database.table",
    SOURCE_TABLE,
    "input.database.query",
    "input.database.where",
    "input.database.columns",
    "output.files.format",
    "output.files.compression",
    "output.files.name",
    "output.files.csv",
    "output.files.partitionBy",
];

/// The settings that decide a job's records and the form of its output, each as a digest under its field's name.
///
/// Values are spelled out here, not taken from the spec's own serialisation, since they must not change with a release.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingsDigest(BTreeMap<String, String>);

impl SettingsDigest {
    pub async fn of(job: &Job) -> Result<Self> {
        let mut digest = Self::default();
        let spec = &job.spec;
        let is_custom = spec.input.custom.as_ref().map(|_| true);
        digest.add(
            "input",
            json!({ "files": spec.input.files.is_some(), "custom": is_custom, "limit": spec.input.limit }),
        );
        // Two sources may well call their splits by the same names.
        if let Some(custom) = &spec.input.custom {
            let env: BTreeMap<_, _> =
                custom.env.iter().filter_map(|variable| Some((&variable.name, variable.value.as_ref()?))).collect();
            digest.add("input.custom", json!({ "command": custom.command, "env": env, "format": custom.format }));
            let references: BTreeMap<_, _> =
                custom.env.iter().filter_map(|variable| Some((&variable.name, reference(variable)?))).collect();
            digest.set(SOURCE_SECRETS, &json!(references));
        }
        if let Some(incremental) = &spec.incremental {
            digest.0.insert("incremental".into(), crate::digest::short("true"));
            digest.add("incremental", json!({ "cursor": incremental.cursor }));
            if let Some(name) = history_name(spec) {
                digest.set(HISTORY_NAME, &json!(name));
            }
        }
        if let Some(files) = &spec.input.files {
            let csv = &files.csv;
            let separator = csv.separator_or_comma();
            let mut layout = json!([separator, csv.header, csv.skip_rows, csv.multiline, csv.keep_empty_rows]);
            // The digest stays that of earlier releases unless one of the later settings is used.
            if !csv.has_default_quoting() {
                layout = json!([layout, csv.quote, csv.escape, csv.comment]);
            }
            if !csv.null_values.is_empty() {
                layout = json!([layout, csv.null_values]);
            }
            // Unset, each of these refuses the rows that it decides. So a run may be continued with one that it lacked.
            let rulings = [
                ("csv.repeatedHeader", json!(csv.repeated_header)),
                ("csv.unitsRow", json!(csv.units_row)),
                ("csv.totalsRow", json!(csv.totals_row)),
                ("csv.trustHeader", json!(csv.trust_header.then_some(true))),
                ("loneCr", json!(files.lone_cr)),
            ];
            for (name, ruling) in rulings.into_iter().filter(|(_, ruling)| !ruling.is_null()) {
                digest.add("input.files", json!({ name: ruling }));
            }
            if files.format == Format::Csv && csv.detects_separator() {
                digest.0.insert(DETECTS_SEPARATOR.into(), crate::digest::short("auto"));
            }
            let fields = json!({
                "paths": files.paths, "exclude": files.exclude, "format": files.format,
                "compression": files.compression, "encoding": files.encoding, "delimiter": files.delimiter,
                "columns": files.columns, "csv": layout,
                "splitSize": files.split_size.0, "maxFilesPerSplit": files.max_files_per_split,
                "pattern": files.pattern, "pathColumn": files.path_column,
                "partitionColumns": files.partition_columns.filter(|is_on| !is_on),
                "archives": files.archives.then_some(true),
                "members": (!files.members.is_empty()).then_some(&files.members),
            });
            digest.add("input.files", fields);
        }
        #[cfg(feature = "databases")]
        if let Some(table) = &spec.input.database {
            let database = job.database(table.url.as_deref(), table.secret_name.as_deref()).await?;
            digest.set(SOURCE_TABLE, &json!(mapjob_databases::resolved_name(&database, table).await?));
            let fields = json!({
                "url": database.identity(),
                "table": table.table, "query": table.query, "columns": table.columns, "where": table.filter,
                "splitBy": table.split_by, "rowsPerSplit": table.rows_per_split, "splits": table.splits,
                "consistency": table.consistency,
            });
            digest.add("input.database", fields);
        }
        if let Some(files) = &spec.output.files {
            let schema: Vec<_> = files.schema.iter().map(|column| [&column.name, &column.kind]).collect();
            let fields = json!({
                "format": spec.output_format(), "compression": files.codec(), "schema": schema, "name": files.name,
                "csv": [files.csv.separator, files.csv.header],
                "partitionBy": (!files.partition_by.is_empty()).then_some(&files.partition_by),
                "maxFileSize": files.max_file_size.map(|size| size.0),
            });
            digest.add("output.files", fields);
            if !schema.is_empty() {
                digest.0.insert(COLUMNS.into(), json!(schema).to_string());
            }
        }
        Ok(digest)
    }

    fn add(&mut self, section: &str, fields: Value) {
        for (name, value) in fields.as_object().into_iter().flatten() {
            let name = format!("{section}.{name}");
            if !(value.is_null() && IF_SET.contains(&name.as_str())) {
                self.set(&name, value);
            }
        }
    }

    fn set(&mut self, name: &str, value: &Value) {
        self.0.insert(name.into(), crate::digest::short(value.to_string()));
    }

    fn is(&self, name: &str, value: &Value) -> bool {
        self.0.get(name) == Some(&crate::digest::short(value.to_string()))
    }

    fn writes_files(&self) -> bool {
        self.0.contains_key("output.files.format")
    }

    fn differs(&self, later: &Self, name: &str) -> bool {
        let own = self.0.get(name);
        let other = later.0.get(name);
        own != other
            && match name {
                // Earlier releases did not record these.
                SOURCE_TABLE => own.is_some() && other.is_some(),
                SOURCE_SECRETS => own.is_some() && other.is_some() && !self.writes_files(),
                // Two spellings may mean one table.
                "input.database.table" => self.has_source_of(later) != Some(true),
                // Each Parquet file names its own codec.
                "output.files.compression" => !self.is("output.files.format", &json!(Format::Parquet)),
                // Their digest is compared.
                COLUMNS => false,
                HISTORY_NAME => self.0.contains_key("incremental"),
                _ => true,
            }
    }

    /// Whether both read one table as the server resolves it, or give a custom input the same Secrets. `None` for files,
    /// and where an earlier release did not record it.
    pub fn has_source_of(&self, other: &Self) -> Option<bool> {
        [SOURCE_TABLE, SOURCE_SECRETS].into_iter().find_map(|name| Some(self.0.get(name)? == other.0.get(name)?))
    }

    /// One digest of the Secrets and ConfigMaps that a custom input is given, if there are any.
    pub fn of_secrets(&self) -> Option<String> {
        self.0.get(SOURCE_SECRETS).filter(|_| !self.is(SOURCE_SECRETS, &json!({}))).cloned()
    }

    /// One digest of the settings that choose what is read of a file or of a custom split.
    pub fn of_reading(&self) -> String {
        crate::digest::short(json!(OF_READING.map(|name| self.0.get(name))).to_string())
    }

    /// A run that began with the comma may be continued by a job that says `auto`, as a manifest does that was written
    /// when the comma was the default. Its remaining splits must still be read as the committed ones were.
    pub fn detects_separator(&self) -> bool {
        self.0.contains_key(DETECTS_SEPARATOR)
    }

    /// The first of these settings that `later` does not share. Fields of later releases are not compared.
    pub fn first_difference(&self, later: &Self) -> Option<&str> {
        self.0.keys().map(String::as_str).chain(IF_SET).find(|name| self.differs(later, name)).map(in_words)
    }

    /// The first setting by which the incremental job `later` cannot add to what a run with these settings wrote.
    pub fn first_lasting_difference(&self, later: &Self) -> Option<String> {
        let by_output: &[_] = match self.writes_files() {
            // A table has its own columns, but the records of parts follow the format that they were read in.
            true => &["input.files.format", "input.custom.format"],
            // Another program may read another source, whose splits could pass for those that are done.
            false => &OF_COMMAND,
        };
        let mut names = LASTING.into_iter().chain(by_output.iter().copied());
        let setting = names.find(|name| self.differs(later, name)).map(|name| in_words(name).into());
        setting.or_else(|| self.first_change_of_columns(later))
    }

    /// The first setting by which the partitions that `later` writes would not fit beside these.
    pub fn first_difference_in_layout(&self, later: &Self) -> Option<String> {
        let layout = ["output.files.partitionBy", "output.files.format", "output.files.csv"];
        let setting = layout.into_iter().find(|name| self.differs(later, name)).map(String::from);
        // Parts that take their columns from the input may well have those that another job declares.
        let are_declared = [self, later].iter().all(|settings| !settings.is(SCHEMA, &json!([])));
        setting.or_else(|| self.first_change_of_columns(later).filter(|_| are_declared))
    }

    /// How the `schema` of `later` differs from this one, other than by added columns.
    fn first_change_of_columns(&self, later: &Self) -> Option<String> {
        if !self.differs(later, SCHEMA) {
            return None;
        }
        let Some(later) = later.columns().filter(|_| !self.is(SCHEMA, &json!([]))) else { return Some(SCHEMA.into()) };
        let Some(earlier) = self.columns().or_else(|| columns::with_digest(self.0.get(SCHEMA)?, &later)) else {
            return Some(format!("{SCHEMA}, in more than columns that are added at its end,"));
        };
        let has_no_header = |separator: u8| self.is("output.files.csv", &json!([char::from(separator), false]));
        let found_by = match self.is("output.files.format", &json!(Format::Csv)) {
            false => FoundBy::Name,
            true if (0..128).any(has_no_header) => FoundBy::Place,
            true => FoundBy::NameInOrder,
        };
        columns::first_change(&earlier, &later, found_by)
    }

    fn columns(&self) -> Option<Vec<Column>> {
        serde_json::from_str(self.0.get(COLUMNS)?).ok()
    }

    /// The first setting by which `later` would find other records in the same archive or custom split.
    pub fn first_difference_in_reading(&self, later: &Self) -> Option<&'static str> {
        OF_MEMBERS.into_iter().chain(OF_COMMAND).find(|name| self.differs(later, name))
    }

    /// For a rerun, which keeps its splits and may bring a mended program to read them, as it may a mended mapper.
    pub fn with_command_of(&self, earlier: &Self) -> Self {
        let kept = earlier.0.iter().filter(|(name, _)| OF_COMMAND.contains(&name.as_str()) || *name == SOURCE_SECRETS);
        Self(self.0.iter().chain(kept).map(|(name, digest)| (name.clone(), digest.clone())).collect())
    }

    /// Whether both have the same `incremental.name`.
    pub fn has_name_of(&self, other: &Self) -> bool {
        !self.differs(other, HISTORY_NAME)
    }

    pub fn has_input_of(&self, other: &Self) -> bool {
        !OF_SOURCE.into_iter().any(|name| self.differs(other, name))
    }

    /// Whether both also read the same of that input.
    pub fn has_records_of(&self, other: &Self) -> bool {
        self.has_input_of(other) && !OF_READING.into_iter().chain(OF_ROWS).any(|name| self.differs(other, name))
    }

    /// One digest of the settings that decide which records a range of a file has.
    pub fn of_cuts(&self) -> String {
        let of_members = OF_MEMBERS.into_iter().filter(|name| self.0.contains_key(*name));
        let digests: Vec<_> = OF_CUTS.into_iter().chain(of_members).map(|name| self.0.get(name)).collect();
        crate::digest::short(json!(digests).to_string())
    }
}

/// The name of the job's history, unless that is `default`.
pub fn history_name(spec: &MapJobSpec) -> Option<&str> {
    spec.incremental.as_ref()?.name.as_deref().filter(|name| *name != "default")
}

fn in_words(name: &str) -> &str {
    match name {
        SOURCE_TABLE => "the schema in which the server finds the input",
        SOURCE_SECRETS => "a valueFrom of input.custom.env",
        field => field,
    }
}
