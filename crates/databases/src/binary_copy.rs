//! Rows of binary COPY, as numbers or as the text that the server would have sent.
//!
//! Printing numbers, times and UUIDs is about two fifths of the server's work in a text COPY, and the server is what
//! a job's splits share. So the common types come in binary, and the rest are selected as text.

pub(crate) mod encode;

use std::ops::RangeInclusive;

use mapjob_text::time::{SECONDS_A_DAY, write_date, write_digits, write_time};

use crate::sql_type::SqlType;
use crate::values::Row;

const MICROS_A_DAY: i64 = SECONDS_A_DAY * 1_000_000;
/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i64 = 10_957;
/// The days since 1970 of the years 1 to 9999, which every form spells alike.
const USUAL_DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

/// Whether values of this kind are read here from their binary form.
pub(crate) fn decodes(kind: &SqlType) -> bool {
    use SqlType::*;
    kind.is_integer() || matches!(kind, Bool | Decimal(_) | Date | Timestamp | TimestampTz | Uuid | Bytes)
}

/// What a stream has before its rows, and after them.
pub(crate) const STREAM: [&[u8]; 2] = [b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", b"\xff\xff"];

/// Finds the fields of one message, which holds one row or the end. `None` means that it is malformed.
pub(crate) fn read_fields<'m>(message: &'m [u8], fields: &mut Vec<Option<&'m [u8]>>) -> Option<bool> {
    let message = message.strip_prefix(STREAM[0]).unwrap_or(message);
    let (count, mut rest) = message.split_first_chunk()?;
    let Ok(count) = usize::try_from(i16::from_be_bytes(*count)) else { return Some(false) };
    for _ in 0..count {
        let (length, after) = rest.split_first_chunk()?;
        rest = after;
        fields.push(match usize::try_from(i32::from_be_bytes(*length)) {
            Ok(length) => Some(rest.split_off(..length)?),
            Err(_) => None,
        });
    }
    rest.is_empty().then_some(true)
}

pub(crate) fn print_row(fields: &[Option<&[u8]>], kinds: &[SqlType], row: &mut Row) -> Option<()> {
    row.clear();
    for (field, kind) in fields.iter().zip(kinds) {
        match field {
            None => row.push(None),
            Some(value) => row.push_with(|out| print(kind, value, out))?,
        }
    }
    (fields.len() == kinds.len()).then_some(())
}

/// A boolean, a number, a date or a timestamp as Arrow counts it, and 0 for any other kind. `None` for an unusual one,
/// whose text must tell.
#[inline]
pub(crate) fn number(kind: &SqlType, value: &[u8]) -> Option<i128> {
    Some(match kind {
        SqlType::Bool => (value != [0]).into(),
        SqlType::Int16 => i16::from_be_bytes(value.try_into().ok()?).into(),
        SqlType::Int32 => i32::from_be_bytes(value.try_into().ok()?).into(),
        SqlType::Int64 => i64::from_be_bytes(value.try_into().ok()?).into(),
        SqlType::Decimal(Some((_, scale))) => unscaled(value, *scale)?,
        SqlType::Date => {
            let days = i64::from(i32::from_be_bytes(value.try_into().ok()?)) + EPOCH_DAYS;
            USUAL_DAYS.contains(&days).then_some(days)?.into()
        }
        SqlType::Timestamp | SqlType::TimestampTz => {
            let micros = i64::from_be_bytes(value.try_into().ok()?).checked_add(EPOCH_DAYS * MICROS_A_DAY)?;
            USUAL_DAYS.contains(&micros.div_euclid(MICROS_A_DAY)).then_some(micros)?.into()
        }
        SqlType::Decimal(None) => return None,
        _ => 0,
    })
}

/// The number times ten to the `scale`. See [`numeric`] for its form.
fn unscaled(value: &[u8], scale: i8) -> Option<i128> {
    let ([_, weight, sign, _, groups @ ..], []) = value.as_chunks() else { return None };
    let sign = [(0x0000, 1), (0x4000, -1)].into_iter().find(|(word, _)| *word == u16::from_be_bytes(*sign))?.1;
    let mut zeros = 4 * (i32::from(i16::from_be_bytes(*weight)) + 1) + i32::from(scale);
    let mut number = 0_u128;
    for group in groups.iter().map(|word| u16::from_be_bytes(*word)) {
        // The last group may have fewer than four digits that count.
        let (digits, unit) = match zeros {
            4.. => (group, 10_000),
            3 if group % 10 == 0 => (group / 10, 1000),
            2 if group % 100 == 0 => (group / 100, 100),
            1 if group % 1000 == 0 => (group / 1000, 10),
            _ => return None,
        };
        number = number.checked_mul(unit)?.checked_add(digits.into())?;
        zeros -= 4;
    }
    for _ in 0..zeros {
        number = number.checked_mul(10)?;
    }
    Some(sign * i128::try_from(number).ok()?)
}

fn print(kind: &SqlType, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match kind {
        SqlType::Bool => out.push(if value == [0] { b'f' } else { b't' }),
        SqlType::Int16 => integer(i16::from_be_bytes(value.try_into().ok()?), out),
        SqlType::Int32 => integer(i32::from_be_bytes(value.try_into().ok()?), out),
        SqlType::Int64 => integer(i64::from_be_bytes(value.try_into().ok()?), out),
        SqlType::Decimal(_) => numeric(value, out)?,
        SqlType::Date => match i32::from_be_bytes(value.try_into().ok()?) {
            i32::MAX => out.extend_from_slice(b"infinity"),
            i32::MIN => out.extend_from_slice(b"-infinity"),
            days => date(days.into(), out, |_| {}),
        },
        SqlType::Timestamp | SqlType::TimestampTz => match i64::from_be_bytes(value.try_into().ok()?) {
            i64::MAX => out.extend_from_slice(b"infinity"),
            i64::MIN => out.extend_from_slice(b"-infinity"),
            micros => date(micros.div_euclid(MICROS_A_DAY), out, |out| time(micros.rem_euclid(MICROS_A_DAY), out)),
        },
        SqlType::Uuid => {
            for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                out.extend((group.start > 0).then_some(b'-'));
                push_hex(value.get(group)?, out);
            }
        }
        SqlType::Bytes => {
            out.extend_from_slice(b"\\x");
            push_hex(value, out);
        }
        _ => out.extend_from_slice(value),
    }
    Some(())
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn push_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len() * 2, 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("there are two places for each byte");
}

/// 16-bit words: the number of digits, the place of the first, the sign, the decimals to show, and the digits, which
/// are in base 10,000.
fn numeric(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let ([_, weight, sign, scale, groups @ ..], []) = value.as_chunks() else { return None };
    let (weight, scale) = (isize::from(i16::from_be_bytes(*weight)), usize::from(u16::from_be_bytes(*scale)));
    let (start, finite): (&[u8], _) = match u16::from_be_bytes(*sign) {
        0x0000 => (b"", true),
        0x4000 => (b"-", true),
        0xc000 => (b"NaN", false),
        0xd000 => (b"Infinity", false),
        0xf000 => (b"-Infinity", false),
        _ => return None,
    };
    out.extend_from_slice(start);
    if !finite {
        return Some(());
    }
    let group = |at: isize| {
        let stored = usize::try_from(at).ok().and_then(|at| groups.get(at));
        stored.map_or(0, |word| u32::from(u16::from_be_bytes(*word)))
    };
    integer(if weight < 0 { 0 } else { group(0) }, out);
    (1..=weight).for_each(|at| write_digits::<4>(out, group(at)));
    if scale > 0 {
        out.push(b'.');
        let end = out.len() + scale;
        (weight + 1..).take(scale.div_ceil(4)).for_each(|at| write_digits::<4>(out, group(at)));
        out.truncate(end);
    }
    Some(())
}

/// The date, what `then` adds, and the era if it is BC.
fn date(days: i64, out: &mut Vec<u8>, then: impl FnOnce(&mut Vec<u8>)) {
    let mut is_bc = false;
    write_date(out, EPOCH_DAYS + days, |out, year| {
        is_bc = year <= 0;
        match if is_bc { 1 - year } else { year } {
            short @ ..10_000 => write_digits::<4>(out, short as u32),
            long => integer(long, out),
        }
    });
    then(out);
    if is_bc {
        out.extend_from_slice(b" BC");
    }
}

fn time(micros: i64, out: &mut Vec<u8>) {
    out.push(b' ');
    write_time(out, micros / 1_000_000, micros % 1_000_000 * 1000);
}
