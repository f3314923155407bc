//! Folders which say that the files around them are not simply the data.
//!
//! A Delta, Iceberg or Hudi table keeps the files of its earlier versions beside the current ones, and only its log
//! tells them apart. The output of a job that has not finished lacks some of its parts.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Marker {
    Delta,
    Iceberg,
    Hudi,
    SparkStream,
    MapJobLedger,
    HadoopAttempts,
}

impl Marker {
    pub(super) const TABLES: [Self; 3] = [Self::Delta, Self::Iceberg, Self::Hudi];
    const ALL: [Self; 6] =
        [Self::Delta, Self::Iceberg, Self::Hudi, Self::SparkStream, Self::MapJobLedger, Self::HadoopAttempts];

    pub(super) fn folder(self) -> &'static str {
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

    pub(super) fn table(self) -> Option<&'static str> {
        match self {
            Self::Delta => Some("a Delta Lake table"),
            Self::Iceberg => Some("an Iceberg table"),
            Self::Hudi => Some("a Hudi table"),
            Self::SparkStream | Self::MapJobLedger | Self::HadoopAttempts => None,
        }
    }
}

/// The markers that a walk has come across, each with the folder that holds it, relative to the walk's own.
#[derive(Default)]
pub(super) struct Markers {
    pub(super) seen: BTreeSet<(String, Marker)>,
    /// The last one seen. A marker's many files come one after another.
    last: Option<(String, Marker)>,
    /// False for a path that names one object: whoever lists single files has chosen them.
    pub is_walked: bool,
}

impl Markers {
    /// Takes the name of any object or folder of the walk, wanted or not. A folder's name ends with a slash.
    pub fn observe(&mut self, name: &str) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'/', name.as_bytes()) {
            let (root, part, rest) = (&name[..start], &name[start..end], &name[end + 1..]);
            start = end + 1;
            let Some(marker) = Marker::ALL.into_iter().find(|marker| marker.folder() == part) else { continue };
            let is_new = self.last.as_ref().is_none_or(|last| (last.0.as_str(), last.1) != (root, marker));
            if is_new && (marker != Marker::Iceberg || rest.is_empty() || is_iceberg_metadata(rest)) {
                self.seen.insert(self.last.insert((root.into(), marker)).clone());
            }
        }
    }
}

/// A version is named `v1.metadata.json` or `00001-UUID.metadata.json`, with `.gz` before or after the extension.
pub(super) fn is_iceberg_metadata(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".metadata.json") else { return false };
    let version = stem.strip_prefix('v').unwrap_or(stem).split(['-', '.']).next().unwrap_or_default();
    !name.contains('/') && version.parse::<u64>().is_ok()
}
