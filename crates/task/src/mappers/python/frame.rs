//! What passes between the runner and an interpreter.
//!
//! A frame is a byte for its kind, a count in 4 bytes, its body's length in 8, and the body. `_channel.py` is the other end.

use mapjob_model::{Error, Reason, Result};
use serde::Deserialize;

pub(super) const HEADER: usize = 13;

/// Which one the user's module defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Function {
    Map,
    AsyncMap,
    MapBatch,
    MapArrow,
}

/// One whole frame.
pub(super) struct Frame<'a>(pub &'a [u8]);

/// What the shim says. A `count` is of the request's records that are finished with it.
pub(super) enum Reply<'a> {
    Pickles {
        count: usize,
        body: &'a [u8],
    },
    Arrow(&'a [u8]),
    Message(Message),
    /// With the request's number.
    EndOfRequest(u32),
}

/// The body of a frame of the kind `J`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Message {
    Ready(Function),
    Counters(Vec<(String, String, i64)>),
    /// The request's next record is a bad one.
    Bad {
        error: String,
        traceback: String,
    },
    Failure(Error),
}

impl<'a> Frame<'a> {
    /// The frame at the start of `bytes`, if all of it is there.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let length = u64::from_le_bytes(*bytes.get(5..)?.first_chunk()?);
        bytes.get(..usize::try_from(length).ok()?.checked_add(HEADER)?).map(Self)
    }

    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::first(bytes).inspect(|frame| bytes = &bytes[frame.0.len()..]))
    }

    pub fn reply(&self) -> Result<Reply<'a>> {
        let count = u32::from_le_bytes(std::array::from_fn(|index| self.0[1 + index]));
        let body = &self.0[HEADER..];
        Ok(match self.0[0] {
            b'P' => Reply::Pickles { count: count as usize, body },
            b'A' => Reply::Arrow(body),
            b'E' => Reply::EndOfRequest(count),
            _ => Reply::Message(serde_json::from_slice(body).map_err(|_| garbled())?),
        })
    }
}

pub(super) fn garbled() -> Error {
    Error::new(Reason::MapperFailed, "Python's replies are garbled; a process that the mapper forked may have run on")
}
