use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Addressing, CsvInput, CustomInput, StoreAccess, mebibytes, number};
use crate::{NodeLabels, Size};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Input {
    /// Objects in S3, files on a PersistentVolumeClaim, or local files under `mapjob run`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<FileInput>,
    /// A table or query of PostgreSQL, MySQL or MariaDB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<DatabaseInput>,
    /// A program of your own, in any language, that lists the splits and reads one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomInput>,
    /// Whether a pod plans the job, with the job's template and identity, so that the operator never reaches the input
    /// or its Secret. `custom`, `archives`, `volume://` paths and a load of Parquet into a table are always planned so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plan_in_pod: bool,
    /// Which nodes are near which data. A split's pod prefers them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub locality: Vec<LocalityRule>,
    /// A trial run: one split that reads only this many records from the start of the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub limit: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileInput {
    /// Objects, folders or globs, such as `s3://logs/2026/` or `s3://logs/**/*.gz`, or `volume://CLAIM/scans/`. Each must
    /// match something. Below a folder, names that start with `_` or `.` are passed over.
    #[schemars(length(min = 1, max = 1000), inner(length(min = 1, max = 1100)))]
    pub paths: Vec<String>,
    /// Globs of files to leave out, matched against the whole path and against each of its tails: `*.tmp`, `old/**`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 1100)))]
    pub exclude: Vec<String>,
    /// Whether the members of tar and zip archives are the files, each named `ARCHIVE!/PATH`. A tar may be compressed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub archives: bool,
    /// With `archives`: globs of the members to read, such as `**/*.csv`. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 1100)))]
    pub members: Vec<String>,
    /// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally AWS_SESSION_TOKEN, AWS_REGION,
    /// AWS_ENDPOINT_URL and ca.crt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// The URL of an S3-compatible store. It overrides the Secret's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub endpoint: Option<String>,
    /// The bucket's region. It overrides the Secret's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub region: Option<String>,
    /// Whether requests are sent unsigned, as a public bucket takes them. A Secret then gives no keys, only the rest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
    /// Whether the job agrees to pay for its requests, which a Requester Pays bucket demands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub requester_pays: bool,
    /// Whether a request names the bucket in its `path`, or in a `virtual` host name. Unset or `auto`, it is the host
    /// name on AWS and the path at any `endpoint`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub addressing: Option<Addressing>,
    /// What a record is: a line, a CSV or Parquet row (as one JSON object), a whole file, or a JSON value. `jsonl` has a
    /// value a line. `json` has values in any layout, gives the elements of a top-level array, and is never cut.
    #[serde(default)]
    pub format: Format,
    /// The files' codec. `auto` goes by the extension, in any letter case, or else by the first bytes. Of compressed
    /// files, only bzip2 is cut.
    #[serde(default)]
    pub compression: InputCompression,
    /// The text encoding, such as `windows-1252` or `utf-16`. `utf-8` passes bytes through; others are never cut.
    #[serde(default = "utf8")]
    #[schemars(length(min = 1, max = 40))]
    pub encoding: String,
    /// For `lines`: what ends a record. Unset, a line ends at LF, CR LF or CR.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub delimiter: Option<String>,
    /// For `lines` with no `delimiter`: whether a CR with no LF after it is a `LineEnd`, or `Text` within a line. Unset,
    /// it ends a line, and a file in which other lines end at LF is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lone_cr: Option<LoneCr>,
    /// For `lines`: a regular expression that makes a row of each line, with a column for each `(?<name>...)`. A line
    /// that does not match is a bad record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 8192))]
    pub pattern: Option<String>,
    /// For `csv`: how the files are laid out.
    #[serde(default)]
    pub csv: CsvInput,
    /// For `csv`, `parquet`, `json` and `jsonl`: the columns to read, in this order. For CSV with no header, the
    /// columns' names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(length(max = 255)))]
    pub columns: Vec<String>,
    /// For rows: whether `KEY=VALUE` folders below a path become columns of strings. Unset, they do. `true` makes
    /// planning read through every archive to find them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_columns: Option<bool>,
    /// For rows: the name of one more column, which holds the URL or path of the row's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub path_column: Option<String>,
    /// Larger files are cut into splits of this size; smaller ones are packed together up to it.
    #[serde(default = "mebibytes::<128>")]
    pub split_size: Size,
    /// The most files in a split. 1 gives each file splits of its own.
    #[serde(default = "number::<1000>")]
    #[schemars(range(min = 1, max = 10_000))]
    pub max_files_per_split: u32,
    /// A longer record is a bad record.
    #[serde(default = "mebibytes::<64>")]
    pub max_record_size: Size,
}

impl FileInput {
    pub fn access(&self) -> StoreAccess<'_> {
        StoreAccess {
            anonymous: self.anonymous,
            requester_pays: self.requester_pays,
            addressing: self.addressing,
            ..StoreAccess::new(&self.secret_name, &self.endpoint, &self.region)
        }
    }

    /// Whether a record is a JSON value, and not a bare line or a whole file.
    pub fn has_rows(&self) -> bool {
        self.has_columns() || matches!(self.format, Format::Json | Format::Jsonl)
    }

    /// Whether `KEY=VALUE` folders become columns.
    pub fn takes_partitions(&self) -> bool {
        self.has_rows() && self.partition_columns != Some(false)
    }

    /// Whether all rows of a file have the same columns, each of one type.
    pub fn has_columns(&self) -> bool {
        self.has_cells() || self.format == Format::Parquet
    }

    /// Whether each file's header or footer decides its columns, so that another file may have other ones.
    pub fn has_columns_by_file(&self) -> bool {
        matches!(self.format, Format::Csv | Format::Parquet) && self.columns.is_empty()
    }

    /// Whether the columns are all of strings.
    pub fn has_cells(&self) -> bool {
        self.format == Format::Csv || self.pattern.is_some()
    }
}

fn utf8() -> String {
    "utf-8".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Lines,
    Csv,
    Parquet,
    File,
    Json,
    Jsonl,
}

impl Format {
    /// Whether a reader needs the whole file at hand, and not a stream.
    pub fn is_read_in_any_order(self) -> bool {
        matches!(self, Self::Parquet | Self::File)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputCompression {
    #[default]
    Auto,
    None,
    Gzip,
    Zstd,
    Bzip2,
    Deflate,
    Snappy,
    Lz4,
    Xz,
    Brotli,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LoneCr {
    LineEnd,
    Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DatabaseInput {
    /// `postgres://USER@HOST/DATABASE` or `mysql://...`, with no password. It overrides the Secret's `uri`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub url: Option<String>,
    /// A Secret with `uri`, or with `username` and `password`, and optionally `ca.crt`, and a client
    /// certificate as `tls.crt` and `tls.key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// A table or view, as `NAME` or `SCHEMA.NAME`. Set this or `query`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub table: Option<String>,
    /// A SELECT to read in place of a table. It needs `splitBy` to be read in parallel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16_384))]
    pub query: Option<String>,
    /// The columns to read, in this order. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(length(max = 255)))]
    pub columns: Vec<String>,
    /// An SQL condition that rows must meet.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16_384))]
    pub filter: Option<String>,
    /// The columns whose ranges make the splits. The default is the primary key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 255)))]
    pub split_by: Vec<String>,
    /// About how many rows a split holds: 1,000,000 unless this or `splits` is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub rows_per_split: Option<u64>,
    /// How many splits to make, in place of `rowsPerSplit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub splits: Option<u32>,
    /// `PerSplit`: each split sees the table as it is when read. `Snapshot` (PostgreSQL): all see one instant.
    #[serde(default)]
    pub consistency: Consistency,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Consistency {
    #[default]
    PerSplit,
    Snapshot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LocalityRule {
    /// A glob over input paths, such as `s3://logs/eu/**`, or over the name of the input table.
    #[serde(rename = "match")]
    #[schemars(length(min = 1, max = 1100))]
    pub pattern: String,
    /// The labels of the nodes near that data.
    #[schemars(extend("minProperties" = 1, "maxProperties" = 8))]
    pub node_labels: NodeLabels,
}
