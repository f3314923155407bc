//! Folders which say that the files around them are not simply the data.
//!
//! A Delta, Iceberg or Hudi table keeps the files of its earlier versions beside the current ones, and only its log
//! tells them apart. The output of a job that has not finished lacks some of its parts.

use std::collections::BTreeSet;

use mapjob_model::{Error, Reason, clip_start};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Marker {
    Delta,
    Iceberg,
    Hudi,
    SparkStream,
    MapJobLedger,
    HadoopAttempts,
}

impl Marker {
    pub(super) const ALL: [Self; 6] =
        [Self::Delta, Self::Iceberg, Self::Hudi, Self::SparkStream, Self::MapJobLedger, Self::HadoopAttempts];

    pub fn folder(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log",
            Self::Iceberg => "metadata",
            Self::Hudi => ".hoodie",
            Self::SparkStream => "_spark_metadata",
            Self::MapJobLedger => "_mapjob",
            Self::HadoopAttempts => "_temporary",
        }
    }

    /// Whether a folder of the name says all, whatever is in it or beside it.
    pub(super) fn is_its_own_proof(self) -> bool {
        matches!(self, Self::Delta | Self::Hudi | Self::SparkStream)
    }

    pub(super) fn is_of_a_job(self) -> bool {
        matches!(self, Self::MapJobLedger | Self::HadoopAttempts)
    }

    /// What a folder with this marker is, and what is wrong with its files as an input.
    pub(super) fn meaning(self) -> (&'static str, &'static str) {
        const OLD_ROWS: &str = "its files also hold rows that were deleted or replaced, and only its log tells which";
        const UNFINISHED: &str = "it has no _SUCCESS, so some of its parts may be missing";
        match self {
            Self::Delta => ("a Delta Lake table", OLD_ROWS),
            Self::Iceberg => ("an Iceberg table", OLD_ROWS),
            Self::Hudi => ("a Hudi table", OLD_ROWS),
            Self::SparkStream => (
                "the output of a Spark stream",
                "its files may include those of a batch that failed and was run again, and only its log tells which",
            ),
            Self::MapJobLedger => ("the output of a MapJob that has not finished", UNFINISHED),
            Self::HadoopAttempts => ("the output of a Hadoop or Spark job that has not finished", UNFINISHED),
        }
    }

    /// The error for a `path` that takes files from the folder at `url`.
    pub fn refusal(self, path: &str, url: &str) -> Error {
        let (what, fault) = self.meaning();
        let remedy = if self.is_of_a_job() { "Let that job finish" } else { "Export it as plain files" };
        let message = format!(
            "{} takes files from {}, which is {what}: {fault}. {remedy}, or, to read the files as they are, add \"{}\" \
             to input.files.exclude",
            clip_start(path, 300),
            clip_start(url, 300),
            self.folder()
        );
        Error::new(Reason::InvalidSpec, message)
    }
}

/// The markers that a walk has come across, each with the folder that holds it, relative to the walk's own.
#[derive(Default)]
pub struct Markers {
    pub seen: BTreeSet<(String, Marker)>,
    /// The last one seen. A marker's many files come one after another.
    last: Option<(String, Marker)>,
    /// False for a path that names one object: whoever lists single files has chosen them.
    pub is_walked: bool,
}

impl Markers {
    /// Takes the name of any object or folder of the walk, wanted or not. A folder's name ends with a slash.
    /// Returns the folder of a MapJob's ledger, if the name is the first that lies in it.
    pub fn observe<'a>(&mut self, name: &'a str) -> Option<&'a str> {
        let mut start = 0;
        let mut with_ledger = None;
        for end in memchr::memchr_iter(b'/', name.as_bytes()) {
            let root = &name[..start];
            let part = &name[start..end];
            let rest = &name[end + 1..];
            start = end + 1;
            let Some(marker) = Marker::ALL.into_iter().find(|marker| marker.folder() == part) else { continue };
            let is_new = self.last.as_ref().is_none_or(|last| (last.0.as_str(), last.1) != (root, marker));
            if is_new
                && (marker != Marker::Iceberg
                    || rest.is_empty()
                    || is_iceberg_metadata(rest)
                    || is_iceberg_manifest(rest))
            {
                self.seen.insert(self.last.insert((root.into(), marker)).clone());
                with_ledger = with_ledger.or((marker == Marker::MapJobLedger).then_some(root));
            }
        }
        with_ledger
    }
}

/// A version is named `v1.metadata.json` or `00001-UUID.metadata.json`, with `.gz` before or after the extension.
pub(super) fn is_iceberg_metadata(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".metadata.json") else { return false };
    let version = stem.strip_prefix('v').unwrap_or(stem).split(['-', '.']).next().unwrap_or_default();
    !name.contains('/') && version.parse::<u64>().is_ok()
}

/// A manifest is named `UUID-m0.avro`, and a list of them `snap-….avro`. In an archive they may come first.
fn is_iceberg_manifest(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".avro").filter(|stem| !stem.contains('/')) else { return false };
    stem.starts_with("snap-") || stem.rsplit_once("-m").is_some_and(|(_, number)| number.parse::<u32>().is_ok())
}
