//! Gives a column a wider type, or the plain form of its own. A value that would change is an error.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, FixedSizeListArray, ListArray, MapArray, StringArray, StructArray, make_array,
    new_null_array,
};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, TimeUnit};
use mapjob_model::{Result, clip_end};

use super::builder::Builder;
use crate::error::bad_output;
use crate::schema::ColumnType;

/// The same values with no dictionaries, views or long offsets, which Parquet does not store. Any may be null.
pub(crate) fn plain(field: &Field) -> Field {
    let child = |child: &FieldRef| Arc::new(plain(child));
    let item = |item: &FieldRef| Arc::new(plain(item).with_name("element"));
    let stored = match field.data_type() {
        DataType::Dictionary(_, values) => return plain(&field.clone().with_data_type((**values).clone())),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::List(of) | DataType::LargeList(of) => DataType::List(item(of)),
        DataType::FixedSizeList(of, size) => DataType::FixedSizeList(item(of), *size),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) => map_of(plain(&pair[0]), plain(&pair[1])),
            _ => field.data_type().clone(),
        },
        other => other.clone(),
    };
    field.clone().with_data_type(stored).with_nullable(true)
}

pub(super) fn map_of(key: Field, value: Field) -> DataType {
    let pair = vec![key.with_name("key").with_nullable(false), value.with_name("value")];
    DataType::Map(Arc::new(Field::new_struct("key_value", pair, false)), false)
}

pub(crate) fn decimal_places(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

pub(super) fn unit_of(stored: &DataType) -> Option<TimeUnit> {
    match *stored {
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit) => {
            Some(unit)
        }
        _ => None,
    }
}

/// `to` is [`plain`] of `from`, or what uniting it with other files' has given.
pub(crate) fn convert(array: &ArrayRef, from: &Field, to: &Field) -> Result<ArrayRef> {
    converted(array, to.data_type()).map_err(|Misfit(why)| {
        let types = format!("{} to {}", from.data_type(), to.data_type());
        bad_output(format!(
            "column {:?} cannot be widened from {}, as other files need: a value {why}. Declare `output.files.schema`",
            to.name(),
            clip_end(&types, 300)
        ))
    })
}

/// Words that follow "a value".
struct Misfit(String);

impl From<ArrowError> for Misfit {
    fn from(error: ArrowError) -> Self {
        Self(format!("does not fit ({error})"))
    }
}

fn converted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    let nulls = array.nulls().cloned();
    let list = |offsets: OffsetBuffer<i32>, items: &ArrayRef, item: &FieldRef| -> Result<ArrayRef, Misfit> {
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, converted(items, item.data_type())?, nulls.clone())?))
    };
    Ok(match (array.data_type(), to) {
        (same, _) if same == to => array.clone(),
        (DataType::Null, _) => new_null_array(to, array.len()),
        (DataType::Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            converted(&arrow_select::take::take(dictionary.values(), dictionary.keys(), None)?, to)?
        }
        (DataType::LargeUtf8, DataType::Utf8) => Arc::new(array.as_string::<i64>().iter().collect::<StringArray>()),
        (DataType::Utf8View, DataType::Utf8) => Arc::new(array.as_string_view().iter().collect::<StringArray>()),
        (DataType::LargeBinary, DataType::Binary) => Arc::new(array.as_binary::<i64>().iter().collect::<BinaryArray>()),
        (DataType::BinaryView, DataType::Binary) => Arc::new(array.as_binary_view().iter().collect::<BinaryArray>()),
        (DataType::List(_), DataType::List(item)) => {
            list(array.as_list::<i32>().offsets().clone(), array.as_list::<i32>().values(), item)?
        }
        (DataType::LargeList(_), DataType::List(item)) => {
            let (offsets, items) = (array.as_list::<i64>().offsets(), array.as_list::<i64>().values());
            let items = items.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize);
            list(OffsetBuffer::from_lengths(offsets.lengths()), &items, item)?
        }
        (&DataType::FixedSizeList(_, size), DataType::List(item)) => {
            let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(size as usize, array.len()));
            list(offsets, array.as_fixed_size_list().values(), item)?
        }
        (DataType::FixedSizeList(..), DataType::FixedSizeList(item, size)) => {
            let items = converted(array.as_fixed_size_list().values(), item.data_type())?;
            Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, nulls)?)
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let children = fields.iter().map(|field| match array.as_struct().column_by_name(field.name()) {
                Some(child) => converted(child, field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            });
            Arc::new(StructArray::try_new(fields.clone(), children.collect::<Result<_, _>>()?, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let (map, DataType::Struct(pair)) = (array.as_map(), entry.data_type()) else { return Err(other_kind()) };
            let columns =
                vec![converted(map.keys(), pair[0].data_type())?, converted(map.values(), pair[1].data_type())?];
            let entries = StructArray::try_new(pair.clone(), columns, None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls, false)?)
        }
        (from, _) => match (unit_of(from).zip(unit_of(to)), ColumnType::of_numbers(to)) {
            (Some((coarse, fine)), _) => finer(array, 10_i64.pow(decimal_places(fine) - decimal_places(coarse)), to)?,
            (_, Some(kind)) => by_digits(array, &kind)?,
            _ => return Err(other_kind()),
        },
    })
}

fn other_kind() -> Misfit {
    Misfit("is of another kind".into())
}

/// Times in a unit that is `factor` times smaller.
fn finer(array: &ArrayRef, factor: i64, to: &DataType) -> Result<ArrayRef, Misfit> {
    let data = array.to_data();
    let is_narrow = |stored: &DataType| stored.primitive_width() == Some(4);
    let ticks = |at: usize| {
        if is_narrow(data.data_type()) { data.buffer::<i32>(0)[at].into() } else { data.buffer::<i64>(0)[at] }
    };
    let ticks =
        (0..array.len()).map(|at| if array.is_null(at) { Some(0) } else { i64::checked_mul(ticks(at), factor) });
    let ticks: Vec<i64> = ticks.collect::<Option<_>>().ok_or_else(|| Misfit("is out of range".into()))?;
    // Only a time of day is narrow, and its milliseconds fit.
    let values =
        if is_narrow(to) { ticks.into_iter().map(|ticks| ticks as i32).collect() } else { Buffer::from_vec(ticks) };
    Ok(make_array(
        ArrayData::builder(to.clone()).len(array.len()).nulls(array.nulls().cloned()).add_buffer(values).build()?,
    ))
}

/// Numbers are read from their JSON text, so the float32 `0.1` becomes the float64 `0.1`, as a mapper would see it.
fn by_digits(array: &ArrayRef, kind: &ColumnType) -> Result<ArrayRef, Misfit> {
    let field = Field::new("", array.data_type().clone(), true);
    let encode = crate::json::encoder(&field, array).map_err(|_| other_kind())?;
    let (mut builder, mut text) = (Builder::new(kind), Vec::new());
    for row in 0..array.len() {
        text.clear();
        encode(row, &mut text);
        builder.push_json(str::from_utf8(&text).unwrap_or_default()).map_err(|why| Misfit(why.into()))?;
    }
    Ok(builder.finish()?)
}
