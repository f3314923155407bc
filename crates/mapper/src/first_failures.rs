//! Tells a broken mapper from bad records: it fails on many, and has mapped none.

/// Counts a mapper's failures in a split until its first success.
#[derive(Clone, Copy)]
pub struct FirstFailures {
    /// So many show that it is broken. They are the fewer, the more each costs.
    pub limit: u64,
    count: Option<u64>,
}

impl Default for FirstFailures {
    fn default() -> Self {
        Self::OF_RECORDS
    }
}

impl FirstFailures {
    /// It also holds for results that do not fit the output.
    pub const OF_RECORDS: Self = Self { limit: 1000, count: Some(0) };
    pub const OF_FILES: Self = Self { limit: 20, count: Some(0) };
    /// Each is a crash on a single record.
    pub const OF_PROCESSES: Self = Self { limit: 10, count: Some(0) };
    /// To fail on all records of a split shows as much, if it has at least so many.
    pub const SMALLEST_SPLIT: u64 = 10;
    /// The same for the calls of a service, which may rightly turn down many records in a row.
    pub const SMALLEST_SPLIT_OF_CALLS: u64 = 20;
    /// Fewer will do where a filter has failed on each reply, or the service has named no fault of the records.
    pub const UNEXPLAINED_CALLS: u64 = 5;

    /// Returns whether it is the first.
    #[inline]
    pub fn note_success(&mut self) -> bool {
        self.count.take().is_some()
    }

    /// Returns whether the mapper is broken.
    #[must_use]
    pub fn note_failure(&mut self) -> bool {
        self.count = self.count.map(|count| count + 1);
        self.count >= Some(self.limit)
    }

    /// `None` once a record has been mapped.
    pub fn count(&self) -> Option<u64> {
        self.count
    }
}
