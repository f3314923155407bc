//! The output records that a writer has left out, because they do not fit its schema or table.

use mapjob_model::{Error, Reason, Result};

use crate::first_failures::FirstFailures;

/// A writer adds to it, and whoever feeds the writer takes from it. Records are numbered from 1, as they are written.
#[derive(Default)]
pub struct Misfits {
    /// How many may be left out. With none, the writer fails on the first.
    pub most: u64,
    /// Those that have yet to be reported.
    pub found: Vec<Misfit>,
    /// Set by a writer that may refuse a record after its write has returned: the first for which that is so.
    pub undecided_from: Option<u64>,
    count: u64,
    among_first: u64,
    latest: String,
}

pub struct Misfit {
    pub number: u64,
    /// It may reach status, so it quotes no value.
    pub why: String,
}

impl Misfits {
    #[inline]
    pub fn are_allowed(&self) -> bool {
        self.most > 0
    }

    /// Notes a record of which nothing is written. After an error the writer must stop.
    pub fn add(&mut self, number: u64, why: String) -> Result<()> {
        self.count += 1;
        let first = FirstFailures::OF_RECORDS.limit;
        self.among_first += u64::from(number <= first);
        self.latest.clone_from(&why);
        self.found.push(Misfit { number, why });
        if self.count > self.most {
            return Err(Error::new(Reason::TooManyBadRecords, &self.latest));
        }
        if self.among_first == first {
            return Err(self.nothing_fits(&format!("the first {first}")));
        }
        Ok(())
    }

    /// Fails if all the `records` of a split were left out.
    pub fn check_some_fit(&self, records: u64) -> Result<()> {
        if records >= FirstFailures::SMALLEST_SPLIT && self.count == records {
            return Err(self.nothing_fits(&format!("a split's {records}")));
        }
        Ok(())
    }

    fn nothing_fits(&self, which: &str) -> Error {
        let message = format!(
            "none of {which} output records fits, which badRecords.max does not allow; mend the mapper, the schema or \
             the table. The last: {}",
            self.latest
        );
        Error::new(Reason::BadOutput, message)
    }
}
