//! Dates and times on their way into a table. Left to the server, `01/02/03` would be guessed at and an offset
//! dropped, so only ISO 8601 passes.

use std::borrow::Cow;
use std::io::Write;

use super::Misfit;

const NOT_ISO: Misfit = "the value is not a date or time in ISO 8601, such as 2026-01-31 or 2026-01-31T12:00:00-05:00";

struct Parts<'a> {
    date: &'a str,
    /// With the `T` or space before it, or empty.
    clock: &'a str,
    zone: &'a str,
    era: &'static str,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Result<Self, Misfit> {
        let text = text.trim();
        let (text, era) = text.strip_suffix(" BC").map_or((text, ""), |text| (text, " BC"));
        let (date, rest) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
        let mut fields = date.split('-').map(|field| field.bytes().all(|b| b.is_ascii_digit()).then_some(field.len()));
        let shape: [_; 4] = std::array::from_fn(|_| fields.next());
        let is_date = matches!(shape, [Some(Some(4..)), Some(Some(1..=2)), Some(Some(1..=2)), None]);
        if !is_date && text != "infinity" && text != "-infinity" {
            return Err(NOT_ISO);
        }
        let (date, rest) = if is_date { (date, rest) } else { (text, "") };
        let (clock, zone) =
            rest.split_at(rest.find(|c| !matches!(c, 'T' | 't' | ' ' | '0'..=':' | '.')).unwrap_or(rest.len()));
        Ok(Self { date, clock: clock.trim_end(), zone, era })
    }

    fn is_utc(&self) -> bool {
        matches!(self.zone, "" | "Z" | "z" | "UTC" | "+00" | "+00:00")
    }
}

/// A date or timestamp with its year as PostgreSQL writes it. ISO 8601 gives a far year a sign, and its year 0 is 1 BC.
pub(super) fn with_era(text: &str) -> Cow<'_, str> {
    let year = || {
        let (year, rest) = text.split_at(1 + text.get(1..)?.find('-')?);
        Some((year.parse::<i32>().ok().filter(|_| year.len() >= 4)?, rest))
    };
    match text.starts_with(['+', '-', '0']).then(year).flatten() {
        Some((year @ ..=0, rest)) => format!("{:04}{rest} BC", 1 - i64::from(year)).into(),
        _ => text.strip_prefix('+').unwrap_or(text).into(),
    }
}

pub(super) fn date(text: &str, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let parts = Parts::of(text)?;
    if !parts.is_utc() || parts.clock.contains(|c| matches!(c, '1'..='9')) {
        return Err("the value has a time of day or an offset, which a date cannot hold");
    }
    drop(write!(out, "{}{}", parts.date, parts.era));
    Ok(())
}

/// In UTC, which is the session's time zone.
pub(super) fn timestamp(text: &str, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let parts @ Parts { date, clock, zone, era } = Parts::of(text)?;
    // Each server has its own wrong reading of a fraction of an hour or a minute.
    if clock.split_once('.').is_some_and(|(whole, _)| !has_seconds(whole)) {
        return Err(NOT_ISO);
    }
    if parts.is_utc() {
        out.extend([date, clock, era].into_iter().flat_map(str::as_bytes));
    } else {
        let instant: jiff::Timestamp = format!("{date}{clock}{zone}{era}").parse().map_err(|_| NOT_ISO)?;
        drop(write!(out, "{}", jiff::tz::Offset::UTC.to_datetime(instant)));
    }
    Ok(())
}

/// Whether a clock is `HH:MM:SS` or `HHMMSS`.
fn has_seconds(clock: &str) -> bool {
    clock.matches(':').count() == 2 || clock.bytes().filter(u8::is_ascii_digit).count() == 6
}

pub(super) fn time_of_day(text: &str, out: &mut Vec<u8>) -> Result<(), Misfit> {
    if !text.trim().bytes().all(|byte| matches!(byte, b'0'..=b':' | b'.')) {
        return Err("the value is not a time of day with no offset, such as 23:30:00");
    }
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

/// MySQL's TIME, from a duration as PostgreSQL, Parquet input and Python's results spell it.
pub(super) fn clock_duration(text: &str, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let sign = if text.starts_with("PT-") { "-" } else { "" };
    // PostgreSQL puts the sign before each part.
    let length = if sign.is_empty() { text.into() } else { text.replace('-', "") };
    let length: jiff::SignedDuration =
        length.parse().map_err(|_| "the value is not a duration, such as PT90S or 00:01:30")?;
    out.extend_from_slice(sign.as_bytes());
    mapjob_text::time::write_time(out, length.as_secs(), length.subsec_nanos().into());
    Ok(())
}
