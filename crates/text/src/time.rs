//! Dates and times of day, in any year that Parquet or PostgreSQL can store.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::Offset;

pub const SECONDS_A_DAY: i64 = 86_400;

/// Writes the day that is `days` after 1970-01-01. `write_year` gets the astronomical year, in which 0 is 1 BC.
#[inline]
pub fn write_date(out: &mut Vec<u8>, days: i64, write_year: impl FnOnce(&mut Vec<u8>, i64)) {
    // The calendar repeats every 400 years, which brings any day within jiff's range.
    const CYCLE: i64 = 146_097;
    let instant = Timestamp::from_second(days.rem_euclid(CYCLE) * SECONDS_A_DAY).unwrap_or_default();
    let date = Offset::UTC.to_datetime(instant).date();
    write_year(out, i64::from(date.year()) + days.div_euclid(CYCLE) * 400);
    for number in [date.month(), date.day()] {
        out.push(b'-');
        write_digits::<2>(out, number as u32);
    }
}

/// Writes hours, minutes and seconds, and a fraction if there is one.
#[inline]
pub fn write_time(out: &mut Vec<u8>, seconds: i64, nanos: i64) {
    match seconds.div_euclid(3600) {
        hours @ 0..=99 => write_digits::<2>(out, hours as u32),
        hours => drop(write!(out, "{hours:02}")),
    }
    let rest = seconds.rem_euclid(3600) as u32;
    for number in [rest / 60, rest % 60] {
        out.push(b':');
        write_digits::<2>(out, number);
    }
    write_fraction(out, nanos);
}

/// Writes a point and the digits of less than a second, with no zeros at the end. Zero writes nothing.
#[inline]
pub fn write_fraction(out: &mut Vec<u8>, nanos: i64) {
    if nanos > 0 {
        out.push(b'.');
        write_digits::<9>(out, nanos as u32);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// Writes the last `N` digits of `number`, with leading zeros.
#[inline]
pub fn write_digits<const N: usize>(out: &mut Vec<u8>, mut number: u32) {
    let mut digits = [0; N];
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
    out.extend_from_slice(&digits);
}
