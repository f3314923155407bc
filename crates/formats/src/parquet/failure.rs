//! What goes wrong in the Parquet library, as errors of ours.

use std::error::Error as StdError;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mapjob_model::{Error, Result, clip_end};

use crate::error::corrupt;

pub(super) fn damaged(error: impl std::fmt::Display) -> Error {
    corrupt(format!("the Parquet data is damaged or of an unsupported kind ({})", clip_end(&error.to_string(), 300)))
}

/// The decoder panics on some malformed files. Its state is never used again after an error.
pub(super) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(damaged("the decoder gave up")))
}

/// The failure of the store that lies under a library's error, if one does.
pub(super) fn store_failure(error: &(dyn StdError + 'static)) -> Option<Error> {
    let io =
        std::iter::successors(Some(error), |&error| error.source()).find_map(|e| e.downcast_ref::<std::io::Error>())?;
    let own = io.get_ref().and_then(|inner| inner.downcast_ref::<Error>());
    Some(own.cloned().unwrap_or_else(|| Error::new(mapjob_model::Reason::IoError, io.to_string())))
}
