//! Dates, times and intervals as ISO 8601 text, in any year that Parquet can store.

use std::io::Write;

use mapjob_text::time::{self, SECONDS_A_DAY, write_digits, write_fraction, write_time};

pub(super) const NANOS_A_SECOND: i64 = 1_000_000_000;

pub(crate) fn write_date(out: &mut Vec<u8>, days: i64) {
    time::write_date(out, days, |out, year| match year {
        0..=9999 => write_digits::<4>(out, year as u32),
        _ => drop(write!(out, "{year:+07}")),
    });
}

pub(crate) fn write_timestamp(out: &mut Vec<u8>, seconds: i64, nanos: i64) {
    write_date(out, seconds.div_euclid(SECONDS_A_DAY));
    out.push(b'T');
    write_time(out, seconds.rem_euclid(SECONDS_A_DAY), nanos);
}

pub(super) fn write_interval(out: &mut Vec<u8>, [months, days, millis]: [u32; 3]) {
    drop(write!(out, "P{months}M{days}DT{}", millis / 1000));
    write_fraction(out, i64::from(millis % 1000) * 1_000_000);
    out.push(b'S');
}

/// Each part has the sign, as PostgreSQL writes and reads it: `PT-90S`.
pub(super) fn write_duration(out: &mut Vec<u8>, ticks: i64, ticks_a_second: i64) {
    // PostgreSQL reads seconds as a double, which keeps the microseconds of a smaller number than this.
    const EXACT_SECONDS: u64 = 1_000_000_000;
    let sign = if ticks < 0 { "-" } else { "" };
    let mut seconds = (ticks / ticks_a_second).unsigned_abs();
    out.extend_from_slice(b"PT");
    if seconds >= EXACT_SECONDS {
        drop(write!(out, "{sign}{}H", seconds / 3600));
        seconds %= 3600;
    }
    drop(write!(out, "{sign}{seconds}"));
    write_fraction(out, (ticks % ticks_a_second).abs() * (NANOS_A_SECOND / ticks_a_second));
    out.push(b'S');
}

/// Arrow's date in milliseconds. Some writers put a time of day in it, which is then kept.
pub(super) fn write_date64(out: &mut Vec<u8>, millis: i64) {
    match millis % (SECONDS_A_DAY * 1000) {
        0 => write_date(out, millis / (SECONDS_A_DAY * 1000)),
        _ => write_timestamp(out, millis.div_euclid(1000), millis.rem_euclid(1000) * 1_000_000),
    }
}
