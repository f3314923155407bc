//! The trait that a mapper written in Rust implements.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Deserialize;

use crate::context::TaskContext;
use crate::input::Origin;
use crate::output::Output;
use crate::record::Record;

/// Any error. From [`Mapper::map`] it makes the record a bad one, unless it is MapJob's own
/// [`Error`](mapjob_model::Error), which fails the attempt with that reason.
pub type MapError = Box<dyn std::error::Error + Send + Sync>;

pub type MapResult<T = ()> = Result<T, MapError>;

/// Turns each record into any number of output records.
///
/// Each attempt works on a clone of the mapper: [`open`](Self::open), then [`begin`](Self::begin) for each source and
/// [`map`](Self::map) for each record, then [`close`](Self::close). With `mapper.processes`, that many clones run on
/// threads of their own and share the records; the output stays in input order.
///
/// ```
/// use mapjob_mapper::{Json, MapResult, Mapper, Output};
///
/// #[derive(serde::Deserialize)]
/// struct Order {
///     id: u64,
///     cents: u64,
/// }
///
/// #[derive(Clone)]
/// struct LargeOrders;
///
/// impl Mapper for LargeOrders {
///     type Input<'a> = Json<Order>;
///
///     fn map(&mut self, Json(order): Json<Order>, output: &mut Output) -> MapResult {
///         if order.cents >= 10_000 {
///             output.emit_json(&serde_json::json!({"id": order.id}))?;
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Mapper {
    /// What `map` takes: [`Record`] for key and bytes, `&[u8]`, `&str`, or [`Json`] of a serde type.
    type Input<'a>: FromRecord<'a>;

    /// Maps one record. After an error or a panic the record is a bad one, and what this call wrote and counted is
    /// taken back; the mapper's own fields stay as the call left them.
    fn map(&mut self, record: Self::Input<'_>, output: &mut Output<'_>) -> MapResult;

    /// Runs before the first record. An error fails the attempt, and its text reaches the job's status.
    fn open(&mut self, _task: &TaskContext) -> MapResult {
        Ok(())
    }

    /// Runs before this clone's first record from each file or table range.
    fn begin(&mut self, _origin: &Origin) {}

    /// Runs after the last record, and also when the attempt fails; what it writes is then thrown away.
    /// An error fails the attempt, and its text reaches the job's status.
    fn close(&mut self, _output: &mut Output<'_>) -> MapResult {
        Ok(())
    }
}

/// A view of a record, as Hadoop's `Writable.readFields` gives. A record that has no such view is a bad record.
pub trait FromRecord<'a>: Sized {
    fn from_record(record: Record<'a>) -> MapResult<Self>;
}

/// A record read as JSON. Rows of CSV, Parquet and tables are JSON objects; `T` may borrow from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<T>(pub T);

impl<'a> FromRecord<'a> for Record<'a> {
    fn from_record(record: Record<'a>) -> MapResult<Self> {
        Ok(record)
    }
}

impl<'a> FromRecord<'a> for &'a [u8] {
    fn from_record(record: Record<'a>) -> MapResult<Self> {
        Ok(record.value)
    }
}

impl<'a> FromRecord<'a> for &'a str {
    fn from_record(record: Record<'a>) -> MapResult<Self> {
        Ok(str::from_utf8(record.value)?)
    }
}

impl<'a, T: Deserialize<'a>> FromRecord<'a> for Json<T> {
    fn from_record(record: Record<'a>) -> MapResult<Self> {
        Ok(Self(serde_json::from_slice(record.value)?))
    }
}

/// Runs a user's code. A panic becomes its message.
#[inline]
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().copied().unwrap_or("no message").into(),
    })
}
