//! Writes Arrow's values as JSON, and loses nothing on the way.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayAccessor, ArrayRef, OffsetSizeTrait, RecordBatch};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mapjob_model::Result;
use mapjob_text::json::{Spelling, hex, write_float, write_string};
use mapjob_text::time::write_time;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::time::{NANOS_A_SECOND, write_date, write_date64, write_duration, write_interval, write_timestamp};
use crate::error::{bad_output, corrupt};
use crate::marks::{Mark, int96_instant, words};

/// Appends the value at an index.
pub type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Gives `each` the rows as lines of JSON, a block at a time, with their number.
pub fn rows_as_json(rows: &RecordBatch, mut each: impl FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
    const BLOCK: usize = 256 << 10;
    let encode = row_encoder(rows).map_err(|error| bad_output(error.message))?;
    let (mut lines, mut count) = (Vec::new(), 0);
    for row in 0..rows.num_rows() {
        encode(row, &mut lines);
        lines.push(b'\n');
        count += 1;
        if lines.len() >= BLOCK || row + 1 == rows.num_rows() {
            each(&lines, std::mem::take(&mut count))?;
            lines.clear();
        }
    }
    Ok(())
}

/// Writes a row as an object that has every column.
pub(crate) fn row_encoder(batch: &RecordBatch) -> Result<Encoder<'_>> {
    object(batch.schema_ref().fields(), batch.columns())
}

/// One for each column.
pub fn column_encoders(rows: &RecordBatch) -> Result<Vec<Encoder<'_>>> {
    rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, array)| encoder(field, array)).collect()
}

pub(crate) fn encoder<'a>(field: &'a Field, array: &'a ArrayRef) -> Result<Encoder<'a>> {
    let value = non_null(field, array)?;
    Ok(match array.nulls() {
        Some(nulls) if nulls.null_count() > 0 => {
            Box::new(move |at, out| if nulls.is_null(at) { out.extend_from_slice(b"null") } else { value(at, out) })
        }
        _ => value,
    })
}

fn non_null<'a>(field: &'a Field, array: &'a ArrayRef) -> Result<Encoder<'a>> {
    let mark = Mark::of(field);
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, out| out.extend_from_slice(b"null")),
        DataType::Boolean => {
            let array = array.as_boolean();
            Box::new(|at, out| write_number(out, array.value(at)))
        }
        DataType::Int8 if mark == Some(Mark::Bool8) => {
            each::<Int8Type>(array, |out, byte| write_number(out, byte != 0))
        }
        DataType::Int64 if mark == Some(Mark::Period) => {
            return Err(corrupt(format!(
                "column {:?} holds pandas periods, which are stored as bare counts and have no JSON form; write it \
                 as timestamps or text, or leave it out of `columns`",
                field.name()
            )));
        }
        DataType::Int8 => each::<Int8Type>(array, write_number),
        DataType::Int16 => each::<Int16Type>(array, write_number),
        DataType::Int32 => each::<Int32Type>(array, write_number),
        DataType::Int64 => each::<Int64Type>(array, write_number),
        DataType::UInt8 => each::<UInt8Type>(array, write_number),
        DataType::UInt16 => each::<UInt16Type>(array, write_number),
        DataType::UInt32 => each::<UInt32Type>(array, write_number),
        DataType::UInt64 => each::<UInt64Type>(array, write_number),
        DataType::Float16 => each::<Float16Type>(array, |out, value| write_float(out, value.to_f32())),
        DataType::Float32 => each::<Float32Type>(array, write_float),
        DataType::Float64 => each::<Float64Type>(array, write_float),
        &DataType::Decimal32(_, scale) => decimal::<Decimal32Type>(array, scale),
        &DataType::Decimal64(_, scale) => decimal::<Decimal64Type>(array, scale),
        &DataType::Decimal128(_, scale) => decimal::<Decimal128Type>(array, scale),
        &DataType::Decimal256(_, scale) => {
            each::<Decimal256Type>(array, move |out, value| write_decimal(out, &value.to_string(), scale))
        }
        DataType::Date32 => quoted(each::<Date32Type>(array, |out, days| write_date(out, days.into()))),
        DataType::Date64 => quoted(each::<Date64Type>(array, write_date64)),
        DataType::Duration(unit) => match unit {
            TimeUnit::Second => duration::<DurationSecondType>(array, 1),
            TimeUnit::Millisecond => duration::<DurationMillisecondType>(array, 1000),
            TimeUnit::Microsecond => duration::<DurationMicrosecondType>(array, 1_000_000),
            TimeUnit::Nanosecond => duration::<DurationNanosecondType>(array, NANOS_A_SECOND),
        },
        DataType::Time32(TimeUnit::Second) => clock::<Time32SecondType, 1>(array, write_time, ""),
        DataType::Time32(TimeUnit::Millisecond) => clock::<Time32MillisecondType, 1000>(array, write_time, ""),
        DataType::Time64(TimeUnit::Microsecond) => clock::<Time64MicrosecondType, 1_000_000>(array, write_time, ""),
        DataType::Time64(TimeUnit::Nanosecond) => clock::<Time64NanosecondType, NANOS_A_SECOND>(array, write_time, ""),
        DataType::Timestamp(unit, zone) => {
            let zone = if zone.is_some() { "Z" } else { "" };
            match unit {
                TimeUnit::Second => clock::<TimestampSecondType, 1>(array, write_timestamp, zone),
                TimeUnit::Millisecond => clock::<TimestampMillisecondType, 1000>(array, write_timestamp, zone),
                TimeUnit::Microsecond => clock::<TimestampMicrosecondType, 1_000_000>(array, write_timestamp, zone),
                TimeUnit::Nanosecond => clock::<TimestampNanosecondType, NANOS_A_SECOND>(array, write_timestamp, zone),
            }
        }
        DataType::Utf8 => text(array.as_string::<i32>(), mark),
        DataType::LargeUtf8 => text(array.as_string::<i64>(), mark),
        DataType::Utf8View => text(array.as_string_view(), mark),
        DataType::Binary => bytes(array.as_binary::<i32>()),
        DataType::LargeBinary => bytes(array.as_binary::<i64>()),
        DataType::BinaryView => bytes(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => {
            let array = array.as_fixed_size_binary();
            let write = match mark {
                Some(Mark::Uuid) => write_uuid,
                Some(Mark::Int96) => write_int96,
                Some(Mark::Int96Utc) => |out: &mut Vec<u8>, bytes: &[u8]| {
                    write_int96(out, bytes);
                    out.push(b'Z');
                },
                Some(Mark::Interval) => |out: &mut Vec<u8>, bytes: &[u8]| write_interval(out, words(bytes)),
                _ => write_base64,
            };
            quoted(Box::new(move |at, out| write(out, array.value(at))))
        }
        DataType::Struct(fields) => object(fields, array.as_struct().columns())?,
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            sequence(*b"[]", between(list.value_offsets()), encoder(item, list.values())?)
        }
        DataType::LargeList(item) => {
            let list = array.as_list::<i64>();
            sequence(*b"[]", between(list.value_offsets()), encoder(item, list.values())?)
        }
        &DataType::FixedSizeList(ref item, size) => {
            let places = move |at| at * size as usize..(at + 1) * size as usize;
            sequence(*b"[]", places, encoder(item, array.as_fixed_size_list().values())?)
        }
        DataType::Dictionary(..) if array.null_count() == array.len() => {
            Box::new(|_, out| out.extend_from_slice(b"null"))
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let (keys, value) = (dictionary.normalized_keys(), encoder(field, dictionary.values())?);
            Box::new(move |at, out| value(keys[at], out))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key_field, value_field) = map.entries_fields();
            let (key, value) = (encoder(key_field, map.keys())?, encoder(value_field, map.values())?);
            sequence(*b"{}", between(map.value_offsets()), Box::new(move |at, out| write_entry(out, at, &key, &value)))
        }
        other => {
            return Err(corrupt(format!("column {:?} has the type {other}, which has no JSON form", field.name())));
        }
    })
}

fn object<'a>(fields: &'a Fields, arrays: &'a [ArrayRef]) -> Result<Encoder<'a>> {
    let mut members = Vec::new();
    for (field, array) in fields.iter().zip(arrays) {
        let mut lead = if members.is_empty() { Vec::new() } else { b",".to_vec() };
        write_string(&mut lead, field.name().as_bytes(), Spelling::Files);
        lead.push(b':');
        members.push((lead, encoder(field, array)?));
    }
    Ok(Box::new(move |at, out| {
        out.push(b'{');
        for (lead, value) in &members {
            out.extend_from_slice(lead);
            value(at, out);
        }
        out.push(b'}');
    }))
}

fn text<'a>(array: impl ArrayAccessor<Item = &'a str> + 'a, mark: Option<Mark>) -> Encoder<'a> {
    match mark {
        Some(Mark::Json) => Box::new(move |at, out| write_json(out, array.value(at))),
        _ => Box::new(move |at, out| write_string(out, array.value(at).as_bytes(), Spelling::Files)),
    }
}

fn bytes<'a>(array: impl ArrayAccessor<Item = &'a [u8]> + 'a) -> Encoder<'a> {
    quoted(Box::new(move |at, out| write_base64(out, array.value(at))))
}

fn between<T: OffsetSizeTrait>(offsets: &[T]) -> impl Fn(usize) -> Range<usize> {
    |at| offsets[at].as_usize()..offsets[at + 1].as_usize()
}

/// `places` tells where the items of a row are.
fn sequence<'a>([open, close]: [u8; 2], places: impl Fn(usize) -> Range<usize> + 'a, item: Encoder<'a>) -> Encoder<'a> {
    Box::new(move |at, out| {
        out.push(open);
        for (count, index) in places(at).enumerate() {
            if count > 0 {
                out.push(b',');
            }
            item(index, out);
        }
        out.push(close);
    })
}

/// A key that is not a string becomes one that holds its JSON text.
fn write_entry(out: &mut Vec<u8>, at: usize, key: &Encoder<'_>, value: &Encoder<'_>) {
    let start = out.len();
    key(at, out);
    if out[start] != b'"' {
        let text = out.split_off(start);
        write_string(out, &text, Spelling::Files);
    }
    out.push(b':');
    value(at, out);
}

fn each<'a, T: ArrowPrimitiveType>(array: &'a ArrayRef, write: impl Fn(&mut Vec<u8>, T::Native) + 'a) -> Encoder<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |at, out| write(out, values[at]))
}

fn decimal<T: ArrowPrimitiveType<Native: itoa::Integer>>(array: &ArrayRef, scale: i8) -> Encoder<'_> {
    each::<T>(array, move |out, value| write_decimal(out, itoa::Buffer::new().format(value), scale))
}

/// For a count of ticks, of which a second has `TICKS`.
fn clock<'a, T: ArrowPrimitiveType<Native: Into<i64>>, const TICKS: i64>(
    array: &'a ArrayRef,
    write: fn(&mut Vec<u8>, i64, i64),
    zone: &'static str,
) -> Encoder<'a> {
    quoted(each::<T>(array, move |out, ticks| {
        let ticks: i64 = ticks.into();
        write(out, ticks.div_euclid(TICKS), ticks.rem_euclid(TICKS) * (NANOS_A_SECOND / TICKS));
        out.extend_from_slice(zone.as_bytes());
    }))
}

fn duration<T: ArrowPrimitiveType<Native = i64>>(array: &ArrayRef, ticks_a_second: i64) -> Encoder<'_> {
    quoted(each::<T>(array, move |out, ticks| write_duration(out, ticks, ticks_a_second)))
}

fn quoted(text: Encoder<'_>) -> Encoder<'_> {
    Box::new(move |at, out| {
        out.push(b'"');
        text(at, out);
        out.push(b'"');
    })
}

fn write_number(out: &mut Vec<u8>, number: impl Serialize) {
    drop(serde_json::to_writer(out, &number));
}

fn write_decimal(out: &mut Vec<u8>, unscaled: &str, scale: i8) {
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    drop(match usize::try_from(scale) {
        Ok(0) => write!(out, "{unscaled}"),
        Ok(scale) => {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
            write!(out, "{sign}{whole:0>1}.{fraction:0>scale$}")
        }
        Err(_) => write!(out, "{unscaled}e{}", scale.unsigned_abs()),
    });
}

/// Embeds JSON text, in which a line end can only be white space. Other text becomes a string.
fn write_json(out: &mut Vec<u8>, text: &str) {
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) if !super::is_ambiguous_document(text.as_bytes()) => {
            out.extend(text.trim_ascii().bytes().map(|byte| byte.max(b' ')))
        }
        _ => write_string(out, text.as_bytes(), Spelling::Files),
    }
}

fn write_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room for four bytes in place of three");
}

fn write_uuid(out: &mut Vec<u8>, bytes: &[u8]) {
    for (index, &byte) in bytes.iter().enumerate() {
        if matches!(index, 4 | 6 | 8 | 10) {
            out.push(b'-');
        }
        out.extend_from_slice(&hex(byte));
    }
}

fn write_int96(out: &mut Vec<u8>, bytes: &[u8]) {
    let (micros, nanos) = int96_instant(bytes);
    write_timestamp(out, micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000) * 1000 + nanos);
}
