//! Runs of neighbouring rows, from which splits are made.

use mapjob_model::{Error, Reason, Result};

use super::bounds::Point;

const MAX_SPLITS: u64 = 100_000;

/// A stretch of keys, which ends where the next one starts.
pub(super) struct Stretch {
    pub start: Point,
    /// An estimate.
    pub rows: f64,
}

/// How finely the job asks to be cut.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Splits(u64),
    RowsPerSplit(u64),
}

impl Target {
    pub fn splits(self, rows: f64) -> Result<u64> {
        let splits = match self {
            Self::Splits(splits) => splits,
            Self::RowsPerSplit(size) => (rows.round() as u64).div_ceil(size.max(1)),
        };
        if splits > MAX_SPLITS {
            let why = format!(
                "about {rows:.0} rows make {splits} splits, past the limit of {MAX_SPLITS}; raise rowsPerSplit"
            );
            return Err(Error::new(Reason::LimitExceeded, why));
        }
        Ok(splits.max(1))
    }
}
