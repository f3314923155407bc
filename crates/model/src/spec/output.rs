use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Addressing, Format, StoreAccess, comma, yes};
use crate::Size;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Output {
    /// A folder in S3, or a local one under `mapjob run`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<FileOutput>,
    /// A table of PostgreSQL, MySQL or MariaDB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<DatabaseOutput>,
    /// What to do when the output was used before. `Resume` runs only the splits that the earlier job left.
    /// `Replace` puts this job's output in the place of the earlier one, and `ReplacePartitions` does so only in the
    /// partitions that it writes. A table is otherwise appended to, but takes the same load again only with `Append`.
    /// With `incremental`, `Replace` starts over, `Append` does so even if a table then gets rows twice, and the others
    /// go on.
    #[serde(default)]
    pub if_exists: IfExists,
    /// When readers see the output: `AtEnd`, once all of it is committed and checked, or as `EachSplit` is committed.
    /// Unset, it is `AtEnd` where anything is replaced or `expect` is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publish: Option<Publish>,
    /// Conditions in jq on the job's counters, such as `.outputRecords >= 0.9 * .previous.outputRecords`. Nothing is
    /// published unless all hold. Unset, an empty output does not replace one that has records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 512)))]
    pub expect: Vec<String>,
    /// What to do when `Replace` would remove what incremental runs made of input that this job does not read, such as
    /// deleted files. `Ignore` removes that output for good. Unset, it is `Fail`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_missing_input: Option<OnMissingInput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileOutput {
    /// The folder, such as `s3://out/errors/`. It gets one `part-NNNNN` a split, then `_SUCCESS`.
    #[schemars(length(min = 1, max = 900))]
    pub path: String,
    /// A Secret with the same keys as the input's.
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
    /// The KMS key, by id, alias or ARN, with which the store encrypts all that the job writes to this folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048), pattern("^[!-~]+$"))]
    pub kms_key_id: Option<String>,
    /// The storage class of the parts, such as `STANDARD_IA`. The ledger and `_SUCCESS` keep the bucket's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern("^[!-~]+$"))]
    pub storage_class: Option<String>,
    /// The default is `lines`, or `file` where a Stream command gets whole files. For `csv` and `parquet`, each output line
    /// is a JSON object, and for `jsonl` any JSON value. `json` is for input only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// The codec of the parts. The default is `zstd` for Parquet, which applies it to its pages, and else `none`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression: Option<OutputCompression>,
    /// For `csv`: how the parts are laid out.
    #[serde(default)]
    pub csv: CsvOutput,
    /// For `csv` and `parquet`: the columns of every part, when a mapper makes the rows. `mapjob infer` prints one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub schema: Vec<Column>,
    /// The columns whose values name folders, as in `day=2026-12-25/part-00000.parquet`. CSV and Parquet parts leave
    /// them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 128)))]
    pub partition_by: Vec<String>,
    /// Goes on in a new file before one passes this size. The files are then `part-00000-001` and on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_file_size: Option<Size>,
    /// For `file`: each output's name, from its input's `{dir}` (below the input folder), `{name}`, `{stem}` and
    /// `{ext}`. The default is `{dir}/{name}`. The outputs of an archive's members lie in a folder of its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub name: Option<String>,
}

impl FileOutput {
    /// The codec that the parts get.
    pub fn codec(&self) -> OutputCompression {
        let is_parquet = self.format == Some(Format::Parquet);
        self.compression.unwrap_or(if is_parquet { OutputCompression::Zstd } else { OutputCompression::None })
    }

    pub fn access(&self) -> StoreAccess<'_> {
        StoreAccess {
            anonymous: self.anonymous,
            requester_pays: self.requester_pays,
            addressing: self.addressing,
            kms_key_id: self.kms_key_id.as_deref(),
            storage_class: self.storage_class.as_deref(),
            ..StoreAccess::new(&self.secret_name, &self.endpoint, &self.region)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutputCompression {
    None,
    Gzip,
    Zstd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CsvOutput {
    /// The ASCII character between cells.
    #[serde(default = "comma")]
    pub separator: char,
    /// Whether each part starts with the columns' names.
    #[serde(default = "yes")]
    pub header: bool,
}

impl Default for CsvOutput {
    fn default() -> Self {
        Self { separator: comma(), header: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// The column's name, which is its key in the mapper's JSON.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// One of `string`, `bool`, `int8` to `int64`, `uint8` to `uint64`, `float32`, `float64`, `decimal(P,S)`, `date`,
    /// `time`, `timestamp`, `timestamp_local`, `binary`, `json`, `list<TYPE>`, `struct<NAME: TYPE, ...>` and
    /// `map<TYPE, TYPE>`. Any column may be null.
    #[serde(rename = "type", default = "string")]
    #[schemars(length(min = 1, max = 8192))]
    pub kind: String,
}

fn string() -> String {
    "string".into()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DatabaseOutput {
    /// `postgres://USER@HOST/DATABASE` or `mysql://...`, with no password. It overrides the Secret's `uri`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub url: Option<String>,
    /// A Secret with `uri`, or with `username` and `password`, and optionally `ca.crt`, and a client
    /// certificate as `tls.crt` and `tls.key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// The table, as `NAME` or `SCHEMA.NAME`. Each output line is a JSON object whose keys are its columns.
    #[schemars(length(min = 1, max = 512))]
    pub table: String,
    /// What to do with a row whose key is taken: fail the split, keep the old row, or update it.
    #[serde(default)]
    pub on_conflict: OnConflict,
    /// Whether to create the table if it is absent, and to add the columns that it lacks. No column is ever changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub create: bool,
    /// For `create`: the columns, when a mapper makes the rows or the input has no types. `mapjob infer` prints one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub schema: Vec<Column>,
    /// For `create`: the columns of a new table's primary key. The default is the key of the table that the job copies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 255)))]
    pub primary_key: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnConflict {
    #[default]
    Fail,
    Ignore,
    Update,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IfExists {
    #[default]
    Fail,
    Resume,
    Replace,
    ReplacePartitions,
    Append,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Publish {
    AtEnd,
    EachSplit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnMissingInput {
    Fail,
    Ignore,
}
