//! The records of one attempt, source by source.

use mapjob_model::{Error, Reason, Result, ValueType};

use crate::key::Keys;
use crate::meter::Meter;
use crate::rate_limiter::RateLimiter;
use crate::record::{Block, Record, RecordReader, Records};
use crate::reporter::Reporter;

/// Where records come from: a range of a file, or of a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The file's path or URL, or the table's name.
    pub source: String,
    pub start: u64,
    pub length: u64,
}

/// One file range or table range of a split, opened.
pub struct Piece {
    pub origin: Origin,
    pub reader: Box<dyn RecordReader>,
}

impl Piece {
    /// One of these LF-ended lines, which are keyed by their numbers.
    #[doc(hidden)]
    pub fn of_lines(origin: Origin, lines: Vec<u8>) -> Self {
        Self { origin, reader: Box::new(OneBlock { lines, is_read: false }) }
    }
}

struct OneBlock {
    lines: Vec<u8>,
    is_read: bool,
}

impl RecordReader for OneBlock {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let was_read = std::mem::replace(&mut self.is_read, true);
        Ok((!was_read).then(|| Block::Text(Records::numbered(&self.lines, 0))))
    }
}

/// A split's pieces, in input order.
pub type Pieces = Box<dyn Iterator<Item = Result<Piece>> + Send>;

/// The records of a split. It counts them, applies `input.limit` and `rateLimit`, and reports those that cannot be read.
pub struct Input {
    pieces: Pieces,
    /// `None` between pieces.
    current: Option<Piece>,
    /// How many more records `input.limit` allows.
    allowed: u64,
    /// The sum of the lengths of the pieces that have been read.
    passed: u64,
    /// Once a read has failed, records are missing, even if the runner ignores the error.
    failure: Option<Error>,
    reporter: Reporter,
    meter: Meter,
}

impl Input {
    pub(crate) fn new(pieces: Pieces, limit: Option<u64>, reporter: Reporter, meter: Meter) -> Self {
        let pieces = Box::new(pieces.fuse());
        Self { pieces, current: None, allowed: limit.unwrap_or(u64::MAX), passed: 0, failure: None, reporter, meter }
    }

    /// For a runner that knows when a record reaches its mapper, and so keeps to the rate itself.
    #[doc(hidden)]
    pub fn take_meter(&mut self) -> Meter {
        std::mem::take(&mut self.meter)
    }

    /// Calls `each` with every record. Its bytes are borrowed, and good for that call only.
    pub fn for_each_record(&mut self, mut each: impl FnMut(&Origin, Record<'_>) -> Result<()>) -> Result<()> {
        self.for_each_block(|origin, records| records.iter().try_for_each(|record| each(origin, record)))
    }

    /// Calls `each` with every block of whole records.
    pub fn for_each_block(&mut self, mut each: impl FnMut(&Origin, Records<'_>) -> Result<()>) -> Result<()> {
        while self.next_origin()?.is_some() {
            self.read_text(&mut each)?;
        }
        Ok(())
    }

    /// Opens the next piece, unless one is open and unread.
    #[doc(hidden)]
    pub fn next_origin(&mut self) -> Result<Option<Origin>> {
        self.guarded(|input| {
            if input.current.is_none() && input.allowed > 0 {
                input.current = input.pieces.next().transpose()?;
                input.reporter.progress();
            }
            Ok(input.current.as_ref().map(|piece| piece.origin.clone()))
        })
    }

    /// The types of the open piece's rows, if its source has any.
    #[doc(hidden)]
    pub fn row_type(&self) -> Option<ValueType> {
        self.current.as_ref()?.reader.row_type()
    }

    /// Reads the open piece to its end.
    #[doc(hidden)]
    pub fn read_text(&mut self, mut each: impl FnMut(&Origin, Records<'_>) -> Result<()>) -> Result<()> {
        self.read_with_keys(|origin, block, _| match block {
            Block::Text(records) => each(origin, records),
            _ => Err(Error::new(Reason::InvalidSpec, "a mapper takes text, but the input gave typed rows")),
        })
    }

    /// Reads the open piece to its end. `each` gets text or typed rows with their keys, never a bad record.
    #[doc(hidden)]
    pub fn read_with_keys(&mut self, mut each: impl FnMut(&Origin, Block<'_>, Keys<'_>) -> Result<()>) -> Result<()> {
        self.guarded(|input| {
            let Some(Piece { origin, mut reader }) = input.current.take() else { return Ok(()) };
            let total = reader.total_records();
            let allowed = input.allowed;
            while input.allowed > 0
                && let Some(block) = reader.next_block()?
            {
                input.reporter.check()?;
                input.reporter.progress();
                let (block, count) = at_most(block, input.allowed);
                input.allowed -= count;
                input.reporter.count_input(count);
                if let Some(total) = total {
                    let share = (allowed - input.allowed) as f64 / total.max(1) as f64;
                    input.reporter.set_position(input.passed.saturating_add((share * origin.length as f64) as u64));
                }
                let limiter = input.meter.limiter.as_deref();
                let reporter = &input.reporter;
                match block {
                    Block::Bad(record) => reporter.of_attempt().bad_record(&origin.source, record)?,
                    Block::Text(_) if count == 0 => {}
                    Block::Text(mut records) => release(count, limiter, reporter, |_, count| {
                        let first = records.split_off_first(count);
                        each(&origin, Block::Text(first), first.keys)
                    })?,
                    Block::Rows(rows) => {
                        let keys = reader.keys_of_rows().unwrap_or(Keys::RowsFrom(allowed - input.allowed - count));
                        release(count, limiter, reporter, |start, count| {
                            each(&origin, Block::Rows(rows.slice(start as usize, count as usize)), keys.after(start, 0))
                        })?;
                    }
                }
            }
            input.passed = input.passed.saturating_add(origin.length);
            reader.warnings().iter().for_each(|warning| input.reporter.warn(warning));
            Ok(())
        })
    }

    pub(crate) fn expect_end(&mut self) -> Result<()> {
        match self.next_origin()? {
            None => Ok(()),
            Some(origin) => {
                Err(Error::new(Reason::MapperFailed, format!("the mapper left input unread, from {}", origin.source)))
            }
        }
    }

    fn guarded<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reporter.check()?;
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => step(self).inspect_err(|error| self.failure = Some(error.clone())),
        }
    }
}

/// Calls `give` with the start and the length of each stretch of `count` records, as fast as the limiter lets them go.
fn release(
    count: u64,
    limiter: Option<&RateLimiter>,
    reporter: &Reporter,
    mut give: impl FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let Some(limiter) = limiter.filter(|_| count > 0) else { return give(0, count) };
    let mut start = 0;
    while start < count {
        reporter.set_held(count - start);
        let length = limiter.take(count - start, reporter)?;
        reporter.set_held(count - start - length);
        give(start, length)?;
        start += length;
    }
    Ok(())
}

/// The first `limit` records of a block, and how many those are.
fn at_most(block: Block<'_>, limit: u64) -> (Block<'_>, u64) {
    match block {
        Block::Text(records) => (Block::Text(records.take(limit)), records.count.min(limit)),
        Block::Rows(rows) => {
            let count = limit.min(rows.num_rows() as u64);
            (Block::Rows(rows.slice(0, count as usize)), count)
        }
        bad @ Block::Bad(_) => (bad, 1),
    }
}
