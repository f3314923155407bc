//! The map step: from the records of a split to its output lines.
//!
//! A [`MapRunner`] drives one attempt, from an [`Input`] to an [`Output`]. Every [`Mapper`] that can be cloned is
//! one, so most programs implement only that. An [`InputFormat`] gives the records, and [`testing`] runs either in a
//! unit test. This crate builds quickly, since it knows no store, database or file format. `mapjob-engine` adds those.

mod block_mapper;
mod context;
mod first_failures;
mod flow;
mod input;
mod input_format;
mod key;
mod mapper;
mod meter;
mod misfits;
mod output;
mod rate_limiter;
mod record;
mod record_loop;
mod reporter;
mod rows;
mod runner;
mod stage;
pub mod testing;
mod threads;
mod trail;

pub use async_trait::async_trait;
pub use mapjob_model::{Counters, Error, Extent, InputSplit, Reason, Result, Warning};

pub use self::context::TaskContext;
pub use self::input::{Input, Origin, Piece, Pieces};
pub use self::input_format::{InputFormat, Plan, Reading};
pub use self::key::{Key, Keys};
pub use self::mapper::{FromRecord, Json, MapError, MapResult, Mapper};
pub use self::output::Output;
pub use self::record::{BadRecord, Block, Record, RecordReader, RecordWriter, Records, Shape};
pub use self::reporter::Reporter;
pub use self::rows::RecordBatch;
pub use self::runner::{MapRunner, run};
#[doc(hidden)]
pub use mapjob_model::ValueType;

/// For MapJob's own mappers and inputs. It may change with any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::block_mapper::BlockMapper;
    pub use crate::first_failures::FirstFailures;
    pub use crate::input_format::{SharedScans, SplitSource, Splits};
    pub use crate::meter::{CallKey, Journal, Meter, REFUSED, is_refusal};
    pub use crate::misfits::{Misfit, Misfits};
    pub use crate::output::MAX_HELD;
    pub use crate::rate_limiter::RateLimiter;
    pub use crate::record_loop::{Fault, RecordLoop, map_blocks};
    pub use crate::reporter::{increment, lock};
    pub use crate::runner::run_metered;
    pub use crate::stage::{Demand, Feed, KeyKind, RecordKind, Stage};
    pub use crate::threads::whole_records;
    pub use crate::trail::{OwnedKey, Place, Places};
}
