//! Arrow's values in the form of binary COPY. Each is what the server would make of its JSON, or is left to that way.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Time64MicrosecondType, TimestampMicrosecondType,
    TimestampMillisecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayAccessor, ArrayRef, ArrowPrimitiveType};
use arrow_schema::{DataType, Field, TimeUnit};
use mapjob_formats::Mark;
use mapjob_formats::typed::integers;
use tokio_postgres::types::Type;

use super::{EPOCH_DAYS, MICROS_A_DAY, USUAL_DAYS};
use crate::dialect::Engine;
use crate::sql_type::SqlType;
use crate::table::Column;
use crate::values::{FromJson, Limit};

/// Appends the field of a row, with its length. `None` says that the value must go as text.
pub(crate) type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Option<()> + 'a>;

pub(crate) const NULL: [u8; 4] = (-1_i32).to_be_bytes();

/// The types whose binary form is known here, as the server prints them with no modifier.
const TYPES: [(&str, Type); 18] = [
    ("boolean", Type::BOOL),
    ("smallint", Type::INT2),
    ("integer", Type::INT4),
    ("bigint", Type::INT8),
    ("real", Type::FLOAT4),
    ("double precision", Type::FLOAT8),
    ("numeric", Type::NUMERIC),
    ("text", Type::TEXT),
    ("character", Type::BPCHAR),
    ("character varying", Type::VARCHAR),
    ("bytea", Type::BYTEA),
    ("uuid", Type::UUID),
    ("json", Type::JSON),
    ("jsonb", Type::JSONB),
    ("date", Type::DATE),
    ("time without time zone", Type::TIME),
    ("timestamp without time zone", Type::TIMESTAMP),
    ("timestamp with time zone", Type::TIMESTAMPTZ),
];

pub(crate) fn encodes(column: &Column) -> bool {
    type_id(column).is_some()
}

/// That of its values, or of their elements.
fn type_id(column: &Column) -> Option<u32> {
    let name: String = column.stage_type.trim_end_matches("[]").split(['(', ')']).step_by(2).collect();
    TYPES.iter().find(|(known, _)| *known == name).map(|(_, builtin)| builtin.oid())
}

/// `json` writes the JSON of the array's values.
pub(crate) fn encoder<'a>(
    engine: Engine,
    field: &Field,
    array: &'a ArrayRef,
    json: &'a dyn Fn(usize, &mut Vec<u8>),
    column: &'a Column,
) -> Option<Encoder<'a>> {
    let type_id = type_id(column)?;
    if array.logical_null_count() == array.len() {
        return Some(Box::new(|_, out| put(&NULL, out)));
    }
    let value = match &column.kind {
        SqlType::Array { element, .. } => lists(array, element, &column.limit, type_id),
        kind => plain(field, array, kind, &column.limit).or_else(|| by_json(engine, json, column)),
    };
    value.map(|value| or_null(array, value))
}

fn or_null<'a>(array: &'a ArrayRef, value: Encoder<'a>) -> Encoder<'a> {
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Box::new(move |row, out| if nulls.is_null(row) { put(&NULL, out) } else { value(row, out) }),
        None => value,
    }
}

/// Arrays of one dimension that start at 1.
fn lists<'a>(array: &'a ArrayRef, element: &SqlType, limit: &Limit, element_id: u32) -> Option<Encoder<'a>> {
    let (field, items, starts): (_, _, Vec<usize>) = match array.data_type() {
        DataType::List(field) => {
            let lists = array.as_list::<i32>();
            (field, lists.values(), lists.offsets().iter().map(|&start| start as usize).collect())
        }
        DataType::FixedSizeList(field, size) => {
            let starts = (0..=array.len()).map(|row| row * *size as usize);
            (field, array.as_fixed_size_list().values(), starts.collect())
        }
        _ => return None,
    };
    let item = or_null(items, plain(field, items, element, limit)?);
    Some(Box::new(move |row, out| {
        let mut places = starts[row]..starts[row + 1];
        let start = out.len();
        // The field's length, the dimensions, a flag that the server ignores, the type, the count and the first index.
        let header = [0, 1, 0, element_id, u32::try_from(places.len()).ok()?, 1];
        header.iter().for_each(|word| out.extend_from_slice(&word.to_be_bytes()));
        places.try_for_each(|place| item(place, out))?;
        let length = i32::try_from(out.len() - start - 4).ok()?;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        Some(())
    }))
}

/// For values that are not null, and whose type matches the column's.
fn plain<'a>(field: &Field, array: &'a ArrayRef, kind: &SqlType, limit: &Limit) -> Option<Encoder<'a>> {
    let keeps_places = |places: i8| !matches!(*limit, Limit::Scale(kept) if kept < places.into());
    if let Some(wide) = integers(field, array) {
        let wide = wide.into_parts().1;
        return Some(match kind {
            SqlType::Int64 => Box::new(move |row, out| fixed(wide[row].to_be_bytes(), out)),
            SqlType::Int32 => Box::new(move |row, out| fixed(i32::try_from(wide[row]).ok()?.to_be_bytes(), out)),
            SqlType::Int16 => Box::new(move |row, out| fixed(i16::try_from(wide[row]).ok()?.to_be_bytes(), out)),
            SqlType::Decimal(_) if keeps_places(0) => Box::new(move |row, out| numeric(wide[row].into(), 0, out)),
            _ => return None,
        });
    }
    // The microseconds of the last digit that the column keeps.
    let step = if let Limit::Fraction(digits @ ..6) = *limit { 10_i64.pow(6 - digits as u32) } else { 1 };
    let is_kept = move |micros: &i64| step == 1 || micros % step == 0;
    let instant = move |micros: Option<i64>| {
        let micros = micros.filter(|micros| USUAL_DAYS.contains(&micros.div_euclid(MICROS_A_DAY))).filter(is_kept)?;
        Some((micros - EPOCH_DAYS * MICROS_A_DAY).to_be_bytes())
    };
    Some(match (array.data_type(), Mark::of(field), kind) {
        (DataType::Boolean, None, SqlType::Bool) => {
            Box::new(|row, out| fixed([array.as_boolean().value(row).into()], out))
        }
        (DataType::Float32, None, SqlType::Float32) => each::<Float32Type, _>(array, |float| Some(float.to_be_bytes())),
        (DataType::Float64, None, SqlType::Float64) => each::<Float64Type, _>(array, |float| Some(float.to_be_bytes())),
        (&DataType::Decimal128(_, places @ 0..), None, SqlType::Decimal(_)) if keeps_places(places) => {
            let values = array.as_primitive::<Decimal128Type>().values();
            Box::new(move |row, out| numeric(values[row], places as u32, out))
        }
        (DataType::Date32, None, SqlType::Date) => each::<Date32Type, _>(array, |days| {
            USUAL_DAYS.contains(&days.into()).then(|| (days - EPOCH_DAYS as i32).to_be_bytes())
        }),
        (DataType::Time64(TimeUnit::Microsecond), None, SqlType::Time) => {
            each::<Time64MicrosecondType, _>(array, move |micros| {
                Some(micros).filter(|micros| (0..MICROS_A_DAY).contains(micros)).filter(is_kept).map(i64::to_be_bytes)
            })
        }
        (DataType::Timestamp(unit, _), None, SqlType::Timestamp | SqlType::TimestampTz) => match unit {
            TimeUnit::Second => return None,
            TimeUnit::Millisecond => {
                each::<TimestampMillisecondType, _>(array, move |ticks| instant(ticks.checked_mul(1000)))
            }
            TimeUnit::Microsecond => each::<TimestampMicrosecondType, _>(array, move |ticks| instant(Some(ticks))),
            TimeUnit::Nanosecond => each::<TimestampNanosecondType, _>(array, move |ticks| {
                instant((ticks % 1000 == 0).then_some(ticks / 1000))
            }),
        },
        (DataType::Utf8, None, SqlType::Text) => texts(array.as_string::<i32>(), limit),
        (DataType::Utf8View, None, SqlType::Text) => texts(array.as_string_view(), limit),
        (DataType::Binary, None, SqlType::Bytes) => bytes(array.as_binary::<i32>()),
        (DataType::BinaryView, None, SqlType::Bytes) => bytes(array.as_binary_view()),
        (DataType::FixedSizeBinary(16), Some(Mark::Uuid), SqlType::Uuid) => bytes(array.as_fixed_size_binary()),
        _ => return None,
    })
}

/// For a type whose binary form is its text.
fn by_json<'a>(engine: Engine, json: &'a dyn Fn(usize, &mut Vec<u8>), column: &'a Column) -> Option<Encoder<'a>> {
    let encode = move |row, out: &mut Vec<u8>| {
        let mut value = Vec::new();
        json(row, &mut value);
        let value = str::from_utf8(&value).ok()?;
        // It starts with the version of its form.
        let mut text = Vec::from_iter((column.stage_type == "jsonb").then_some(1));
        if !FromJson(engine).write(&column.kind, value, &mut text).ok()? {
            return put(&NULL, out);
        }
        column.limit.change(&column.kind, value, &text).ok()?.is_none().then(|| counted(&text, out))?
    };
    matches!(column.kind, SqlType::Text | SqlType::Json).then(|| Box::new(encode) as Encoder<'a>)
}

fn texts<'a>(array: impl ArrayAccessor<Item = &'a str> + 'a, limit: &Limit) -> Encoder<'a> {
    let length = if let Limit::Length(length) = *limit { length } else { usize::MAX };
    Box::new(move |row, out| {
        let text = array.value(row);
        let fits = text.len() <= length || text.chars().count() <= length;
        (fits && memchr::memchr(0, text.as_bytes()).is_none()).then(|| counted(text.as_bytes(), out))?
    })
}

fn bytes<'a>(array: impl ArrayAccessor<Item = &'a [u8]> + 'a) -> Encoder<'a> {
    Box::new(move |row, out| counted(array.value(row), out))
}

fn each<'a, T: ArrowPrimitiveType, const N: usize>(
    array: &'a ArrayRef,
    convert: impl Fn(T::Native) -> Option<[u8; N]> + 'a,
) -> Encoder<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| fixed(convert(values[row])?, out))
}

/// The form that [`super`] reads. The server drops the zeros at both ends.
fn numeric(unscaled: i128, places: u32, out: &mut Vec<u8>) -> Option<()> {
    let fraction_groups = places.div_ceil(4);
    let mut rest = unscaled.unsigned_abs().checked_mul(10_u128.pow(4 * fraction_groups - places))?;
    let mut groups = [0_u16; 10];
    let mut first = groups.len();
    while rest > 0 {
        first -= 1;
        // Dividing 128 bits takes many times as long.
        let next = u64::try_from(rest).map_or_else(|_| rest / 10_000, |small| (small / 10_000).into());
        groups[first] = (rest - next * 10_000) as u16;
        rest = next;
    }
    let count = (groups.len() - first) as u16;
    let weight = count.wrapping_sub(fraction_groups as u16 + 1);
    let sign = if unscaled < 0 { 0x4000 } else { 0 };
    out.extend_from_slice(&(8 + 2 * i32::from(count)).to_be_bytes());
    for word in [count, weight, sign, places as u16].iter().chain(&groups[first..]) {
        out.extend_from_slice(&word.to_be_bytes());
    }
    Some(())
}

#[inline]
pub(crate) fn fixed<const N: usize>(value: [u8; N], out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(&(N as i32).to_be_bytes());
    put(&value, out)
}

fn counted(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(&i32::try_from(value.len()).ok()?.to_be_bytes());
    put(value, out)
}

#[inline]
fn put(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(bytes);
    Some(())
}
