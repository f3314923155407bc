//! Measures how deeply a footer's schema nests. The decoder recurses on it, and a stack overflow cannot be caught.
//!
//! A footer is a Thrift struct in the compact protocol. Its schema is a list of nodes, each with its child count.

use mapjob_model::Result;

use super::failure::damaged;

const MAX_DEPTH: usize = 64;
const SCHEMA_FIELD: i64 = 2;
const CHILD_COUNT_FIELD: i64 = 5;

const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

pub(super) fn check(footer: &[u8]) -> Result<()> {
    Thrift(footer).schema().ok_or_else(|| damaged(format!("the schema is malformed, or nested over {MAX_DEPTH} deep")))
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn schema(&mut self) -> Option<()> {
        self.fields(|thrift, field, kind| match (field, kind) {
            (SCHEMA_FIELD, LIST) => thrift.nodes(),
            (SCHEMA_FIELD, _) => None,
            _ => thrift.skip(kind, 0),
        })
    }

    fn nodes(&mut self) -> Option<()> {
        // For each open group, how many of its children are still to come.
        let mut open: Vec<i64> = Vec::new();
        for _ in 0..self.list().filter(|list| list.0 == STRUCT)?.1 {
            let mut children = 0;
            self.fields(|thrift, field, kind| match (field, kind) {
                (CHILD_COUNT_FIELD, I32) => thrift.signed().map(|count| children = count),
                (CHILD_COUNT_FIELD, _) => None,
                _ => thrift.skip(kind, 0),
            })?;
            while open.pop_if(|left| *left == 0).is_some() {}
            if let Some(left) = open.last_mut() {
                *left -= 1;
            }
            open.push(children);
            if children < 0 || open.len() > MAX_DEPTH {
                return None;
            }
        }
        Some(())
    }

    fn fields(&mut self, mut read: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut field = 0;
        loop {
            let header = self.byte()?;
            field = match header {
                0 => return Some(()),
                1..16 => self.signed()?,
                _ => field + i64::from(header >> 4),
            };
            i16::try_from(field).ok()?;
            read(self, field, header & 15)?;
        }
    }

    /// Passes over a field's value. A boolean field has none.
    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MAX_DEPTH => None,
            1 | 2 => Some(()),
            3 => self.advance(1),
            4..=6 => self.unsigned().map(drop),
            7 => self.advance(8),
            8 => self.unsigned().and_then(|length| self.advance(length)),
            LIST => match self.list()? {
                (0..=3, length) => self.advance(length),
                (item, length) => (0..length).try_for_each(|_| self.skip(item, depth + 1)),
            },
            STRUCT => self.fields(|thrift, _, kind| thrift.skip(kind, depth + 1)),
            _ => None,
        }
    }

    /// The items' kind, and their number.
    fn list(&mut self) -> Option<(u8, u64)> {
        let header = self.byte()?;
        Some((header & 15, if header >> 4 == 15 { self.unsigned()? } else { u64::from(header >> 4) }))
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn unsigned(&mut self) -> Option<u64> {
        let length = self.0.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        Some(self.0.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn advance(&mut self, length: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(length).ok()?).map(drop)
    }
}
