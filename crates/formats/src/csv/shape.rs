//! Turns parsed rows into a block: JSON objects, or columns of strings.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use mapjob_model::Result;
use mapjob_text::json::{Spelling, write_escaped, write_string};

use super::Dialect;
use super::row::Row;
use crate::error::corrupt;
use crate::gathered::Gathered;
use crate::{Block, Key, Shape};

pub(super) enum Rows {
    Objects {
        /// For each column, what lies between the value before it and its own, and its place in a row.
        columns: Vec<(Box<[u8]>, usize)>,
        gathered: Gathered,
    },
    Columns {
        schema: SchemaRef,
        columns: Vec<Strings>,
        /// The bytes of text that the rows came from.
        size: usize,
    },
}

pub(super) struct Strings {
    place: usize,
    values: Vec<u8>,
    ends: Vec<i32>,
}

impl Rows {
    pub fn new(shape: Shape, columns: &[(String, usize)]) -> Self {
        if shape == Shape::Rows {
            let fields: Vec<_> = columns.iter().map(|(name, _)| Field::new(name, DataType::Utf8, true)).collect();
            let columns = columns.iter().map(|&(_, place)| Strings { place, values: Vec::new(), ends: vec![0] });
            return Self::Columns { schema: Arc::new(Schema::new(fields)), columns: columns.collect(), size: 0 };
        }
        let columns = columns.iter().enumerate().map(|(index, (name, place))| {
            let mut lead = if index == 0 { b"{".to_vec() } else { b"\",".to_vec() };
            write_string(&mut lead, name.as_bytes(), Spelling::Files);
            lead.extend_from_slice(b":\"");
            (lead.into(), *place)
        });
        Self::Objects { columns: columns.collect(), gathered: Gathered::default() }
    }

    /// About how many bytes the block holds.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Objects { gathered, .. } => gathered.bytes.len(),
            Self::Columns { size, .. } => *size,
        }
    }

    pub fn clear(&mut self) {
        if let Self::Objects { gathered, .. } = self {
            gathered.clear();
        }
    }

    #[inline(always)]
    pub fn push(&mut self, key: Key<'static>, row: &Row, bytes: &[u8], dialect: &Dialect) {
        match self {
            Self::Objects { columns, gathered } => {
                let out = &mut gathered.bytes;
                for (lead, place) in columns {
                    out.extend_from_slice(lead);
                    match row.cells[*place] {
                        cell if cell.plain => out.extend_from_slice(cell.raw(bytes)),
                        cell => cell.pieces(bytes, dialect, |piece| write_escaped(out, piece, Spelling::Files)),
                    }
                }
                out.extend_from_slice(b"\"}\n");
                gathered.push_key(key);
            }
            Self::Columns { columns, size, .. } => {
                for Strings { place, values, ends } in columns {
                    row.cells[*place].pieces(bytes, dialect, |piece| values.extend_from_slice(piece));
                    ends.push(values.len() as i32);
                }
                *size += row.next - row.start;
            }
        }
    }

    pub fn block(&mut self) -> Result<Block<'_>> {
        match self {
            Self::Objects { gathered, .. } => Ok(Block::Text(gathered.records(b"\n"))),
            Self::Columns { schema, columns, size } => {
                if i32::try_from(std::mem::take(size)).is_err() {
                    return Err(corrupt("a row of 2 GiB or more does not fit typed output; lower `maxRecordSize`"));
                }
                let arrays = columns.iter_mut().map(|column| {
                    let offsets = OffsetBuffer::new(column.ends.clone().into());
                    let array = StringArray::try_new(offsets, column.values.clone().into(), None);
                    column.values.clear();
                    column.ends.truncate(1);
                    array.map(|array| Arc::new(array) as ArrayRef)
                });
                let batch = arrays.collect::<Result<_, _>>().and_then(|all| RecordBatch::try_new(schema.clone(), all));
                Ok(Block::Rows(batch.map_err(|error| corrupt(error.to_string()))?))
            }
        }
    }
}
