//! What a writer does with a record that it cannot write.

use mapjob_mapper::internal::Misfits;
use mapjob_model::{Error, Result, clip_end};

use crate::error::bad_output;
use crate::schema::ColumnType;

/// Why a record was not written.
pub(crate) enum Refusal {
    /// The record alone is at fault. The words follow "the record", and quote no value.
    Misfit(String),
    Failure(Error),
}

impl Refusal {
    #[cold]
    pub fn of_value((name, kind): &(String, ColumnType), why: &str) -> Self {
        Self::Misfit(format!("does not fit column {name:?} ({}): the value {why}", clip_end(&kind.to_string(), 200)))
    }

    /// Leaves the record with this number out, or fails.
    #[cold]
    pub fn settle(self, number: u64, misfits: &mut Misfits) -> Result<()> {
        match self {
            Self::Misfit(why) if misfits.are_allowed() => misfits.add(number, format!("the output record {why}")),
            Self::Misfit(why) => Err(at_line(number, &why)),
            Self::Failure(error) => Err(error),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failure(error)
    }
}

pub(crate) fn at_line(number: u64, why: &str) -> Error {
    bad_output(format!("output line {number} {why}"))
}
