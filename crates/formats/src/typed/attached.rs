//! Typed rows from lines of JSON, beside which their bytes and their arrays of floats come as they are.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, Float32Builder, ListBuilder};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use mapjob_mapper::internal::Misfits;
use mapjob_model::spec::Column;

use super::declared::Declared;
use crate::schema::{ColumnType, parse_columns};

/// A value for which its line has null.
pub struct Attachment<'a> {
    pub row: usize,
    /// Its place among the declared columns.
    pub column: usize,
    /// Floats are little-endian, of 32 bits.
    pub bytes: &'a [u8],
}

/// The columns of a `schema`.
pub struct AttachedColumns(Vec<(String, ColumnType)>);

impl AttachedColumns {
    /// `None` unless one of them can take an attachment.
    pub fn of(schema: &[Column]) -> Option<Self> {
        Some(Self(parse_columns("", schema).ok()?)).filter(|columns| columns.takers().next().is_some())
    }

    /// The name and the place of each that can, and whether it holds floats.
    pub fn takers(&self) -> impl Iterator<Item = (&str, usize, bool)> {
        self.0.iter().enumerate().filter_map(|(place, (name, kind))| match kind {
            ColumnType::Binary => Some((&**name, place, false)),
            ColumnType::List(item) if **item == ColumnType::Float32 => Some((&**name, place, true)),
            _ => None,
        })
    }

    /// `None` if a line does not fit, or has a value of its own in a column with attachments.
    pub fn rows(&self, lines: &[u8], attachments: &[Attachment<'_>]) -> Option<RecordBatch> {
        let mut declared = Declared::new(&self.0, &[]);
        let mut count = 0;
        declared.add_lines(lines, &mut count, &mut Misfits::default()).ok()?;
        let (rows, _) = declared.take().ok().filter(|(rows, _)| rows.num_rows() as u64 == count)?;
        let (schema, mut columns, count) = rows.into_parts();
        for (_, place, _) in self.takers() {
            let mut values = vec![None; count];
            for attachment in attachments.iter().filter(|attachment| attachment.column == place) {
                *values.get_mut(attachment.row)? = Some(attachment.bytes);
            }
            if values.iter().any(Option::is_some) {
                columns[place] =
                    (columns[place].null_count() == count).then(|| array_of(&values, columns[place].data_type()))?;
            }
        }
        RecordBatch::try_new(schema, columns).ok()
    }
}

fn array_of(values: &[Option<&[u8]>], kind: &DataType) -> ArrayRef {
    let size = values.iter().flatten().map(|bytes| bytes.len()).sum();
    let DataType::List(item) = kind else {
        let mut binaries = BinaryBuilder::with_capacity(values.len(), size);
        binaries.extend(values.iter().copied());
        return Arc::new(binaries.finish());
    };
    let mut lists = ListBuilder::new(Float32Builder::with_capacity(size / 4)).with_field(item.clone());
    for value in values {
        let floats = value.unwrap_or_default().as_chunks().0.iter();
        floats.for_each(|float| lists.values().append_value(f32::from_le_bytes(*float)));
        lists.append(value.is_some());
    }
    Arc::new(lists.finish())
}
