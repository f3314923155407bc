//! Gathers the values of a declared column into an Arrow array.

use std::borrow::Cow;
use std::mem::take;

use arrow_array::builder::{BooleanBufferBuilder, NullBufferBuilder};
use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use mapjob_text::json::plain_length;

use crate::schema::{ColumnType, Value};

const TOO_LONG: &str = "is too long for Parquet";

pub(super) struct Builder {
    pub kind: ColumnType,
    stored: DataType,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    /// Each of this many bytes.
    Fixed(MutableBuffer, usize),
    Bits(BooleanBufferBuilder),
    Bytes {
        bytes: Vec<u8>,
        ends: Vec<i32>,
    },
    /// A struct has no `ends`.
    Nested {
        children: Vec<Builder>,
        ends: Option<Vec<i32>>,
    },
}

impl Builder {
    pub fn new(kind: &ColumnType) -> Self {
        let stored = kind.field("").data_type().clone();
        let children = kind.children().into_iter().map(Self::new).collect();
        let values = match kind {
            ColumnType::String | ColumnType::Json | ColumnType::Binary => {
                Values::Bytes { bytes: Vec::new(), ends: vec![0] }
            }
            ColumnType::Bool => Values::Bits(BooleanBufferBuilder::new(0)),
            ColumnType::List(_) | ColumnType::Map(_) => Values::Nested { children, ends: Some(vec![0]) },
            ColumnType::Struct(_) => Values::Nested { children, ends: None },
            _ => Values::Fixed(MutableBuffer::new(0), stored.primitive_width().expect("the other kinds are numbers")),
        };
        Self { kind: kind.clone(), stored, nulls: NullBufferBuilder::new(0), values }
    }

    /// Appends the value of valid JSON text. Plain strings and integers, which most values are, take a short way.
    #[inline(always)]
    pub fn push_json(&mut self, raw: &str) -> Result<(), Cow<'static, str>> {
        match (&self.kind, &mut self.values, raw.as_bytes()) {
            (ColumnType::String, Values::Bytes { bytes, ends }, [b'"', text @ .., b'"'])
                if plain_length(text) == text.len() =>
            {
                bytes.extend_from_slice(text);
                ends.push(bytes.len().try_into().map_err(|_| TOO_LONG)?);
            }
            (ColumnType::Int(64), Values::Fixed(values, _), _) if let Ok(number) = raw.parse::<i64>() => {
                values.push(number)
            }
            (ColumnType::Int(32), Values::Fixed(values, _), _) if let Ok(number) = raw.parse::<i32>() => {
                values.push(number)
            }
            _ => return self.push(self.kind.parse(raw)?),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// Appends a value of the builder's own kind, or a null. After an error the builder must be truncated.
    #[inline]
    pub fn push(&mut self, value: Value<'_>) -> Result<(), Cow<'static, str>> {
        self.nulls.append(!matches!(value, Value::Null));
        match &mut self.values {
            Values::Fixed(values, width) => {
                let number = if let Value::Fixed(number) = value { number } else { 0 };
                match width {
                    8 => values.push(number as i64),
                    4 => values.push(number as i32),
                    2 => values.push(number as i16),
                    1 => values.push(number as i8),
                    _ => values.push(number),
                }
            }
            Values::Bits(bits) => bits.append(matches!(value, Value::Bool(true))),
            Values::Bytes { bytes, ends } => {
                match &value {
                    Value::Text(text) => bytes.extend_from_slice(text.as_bytes()),
                    Value::Binary(binary) => bytes.extend_from_slice(binary),
                    _ => {}
                }
                ends.push(bytes.len().try_into().map_err(|_| TOO_LONG)?);
            }
            Values::Nested { children, ends } => return push_nested(&self.kind, &value, children, ends),
        }
        Ok(())
    }

    /// Keeps the first `length` values, and drops even a part of a later one.
    pub fn truncate(&mut self, length: usize) {
        self.nulls.truncate(length);
        match &mut self.values {
            Values::Fixed(values, width) => values.truncate(length * *width),
            Values::Bits(bits) => bits.truncate(length),
            Values::Bytes { bytes, ends } => {
                ends.truncate(length + 1);
                bytes.truncate(ends[length] as usize);
            }
            Values::Nested { children, ends } => {
                ends.iter_mut().for_each(|ends| ends.truncate(length + 1));
                let items = ends.as_ref().map_or(length, |ends| ends[length] as usize);
                children.iter_mut().for_each(|child| child.truncate(items));
            }
        }
    }

    /// The values so far. The builder starts again.
    pub fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        self.take().map(make_array)
    }

    fn take(&mut self) -> Result<ArrayData, ArrowError> {
        let data = ArrayData::builder(self.stored.clone()).len(self.nulls.len()).nulls(self.nulls.finish());
        let offsets = |ends: &mut Vec<i32>| {
            let offsets = Buffer::from_slice_ref(&ends);
            ends.truncate(1);
            offsets
        };
        match &mut self.values {
            Values::Fixed(values, _) => data.add_buffer(take(values).into()),
            Values::Bits(bits) => data.add_buffer(bits.finish().into_inner()),
            Values::Bytes { bytes, ends } => {
                let values = Buffer::from_slice_ref(&bytes);
                bytes.clear();
                data.buffers(vec![offsets(ends), values])
            }
            Values::Nested { children, ends } => {
                let mut children: Vec<_> = children.iter_mut().map(Self::take).collect::<Result<_, _>>()?;
                if let DataType::Map(entry, _) = &self.stored {
                    let entries = ArrayData::builder(entry.data_type().clone()).len(children[0].len());
                    children = vec![entries.child_data(children).build()?];
                }
                data.buffers(ends.iter_mut().map(offsets).collect()).child_data(children)
            }
        }
        .build()
    }
}

#[inline(never)]
fn push_nested(
    kind: &ColumnType,
    value: &Value<'_>,
    children: &mut [Builder],
    ends: &mut Option<Vec<i32>>,
) -> Result<(), Cow<'static, str>> {
    match value {
        Value::Nested(text) => {
            for (index, part) in kind.parts(text)?.into_iter().enumerate() {
                let child = &mut children[index % children.len()];
                child.push(child.kind.parse_part(part)?)?;
            }
        }
        _ if ends.is_none() => children.iter_mut().try_for_each(|child| child.push(Value::Null))?,
        _ => {}
    }
    if let Some(ends) = ends {
        ends.push(children[0].nulls.len().try_into().map_err(|_| TOO_LONG)?);
    }
    Ok(())
}
