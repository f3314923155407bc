//! Timestamps in text.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;

/// Reads ISO 8601, and the zones that databases and Ruby put after a space: ` UTC` and ` -0700`.
pub fn parse(text: &str) -> Option<Pieces<'_>> {
    let joined = match (text.strip_suffix("UTC"), text.rsplit_once(' ')) {
        (Some(clock), _) => format!("{}Z", clock.trim_end()),
        (_, Some((clock, zone))) if zone.starts_with(['+', '-', 'Z']) => format!("{clock}{zone}"),
        _ => return Pieces::parse(text).ok(),
    };
    Pieces::parse(&joined).ok().map(Pieces::into_owned)
}

/// The length of a date.
pub const DATE_END: usize = "2026-12-31".len();

#[inline]
pub fn starts_with_date(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..])
}

/// Whether the text starts with a date and an hour.
#[inline]
pub(crate) fn starts_as_one(text: &[u8]) -> bool {
    starts_with_date(text) && matches!(text[DATE_END..], [b'T' | b' ', b'0'..=b'9', ..])
}

/// The order of two timestamps: as instants if both have a zone, and else as their clocks show them. One of them may be a
/// date, which stands for its midnight. `None` leaves it to the order of their text.
#[inline]
pub(crate) fn order(left: &[u8], right: &[u8]) -> Option<Ordering> {
    if is_far(left) || is_far(right) {
        return Some(year_and_rest(left)?.cmp(&year_and_rest(right)?));
    }
    let needs_parsing = match (starts_as_one(left), starts_as_one(right)) {
        (true, true) => !differ_in_plain_seconds(left, right),
        (true, false) => left[..DATE_END] == *right,
        (false, true) => right[..DATE_END] == *left,
        (false, false) => false,
    };
    if !needs_parsing {
        return None;
    }
    let (left_clock, left_offset) = clock_and_offset(left)?;
    let (right_clock, right_offset) = clock_and_offset(right)?;
    let shift = left_offset.zip(right_offset).map_or(0, |(left, right)| left - right);
    Some(left_clock.duration_since(right_clock).cmp(&SignedDuration::from_secs(shift.into())))
}

/// Whether it is a date outside the years 1 to 9999, as ISO 8601 or PostgreSQL writes one.
#[inline]
fn is_far(text: &[u8]) -> bool {
    let may_be = matches!(text, [b'+' | b'-', ..] | [b'1'..=b'9', _, _, _, b'0'..=b'9', ..] | [.., b' ', b'B', b'C']);
    may_be
        && matches!(
            year_and_rest(text),
            Some((
                _,
                [b'-', b'0'..=b'1', _, b'-', b'0'..=b'3', _] | [b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', ..]
            ))
        )
}

/// The year that the text starts with, in which 0 is 1 BC.
fn year_and_rest(text: &[u8]) -> Option<(i64, &[u8])> {
    let before_christ = text.strip_suffix(b" BC");
    let text = before_christ.unwrap_or(text);
    let end = 1 + text.get(1..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (year, rest) = text.split_at(end);
    let year: i64 = str::from_utf8(year).ok().filter(|year| (4..=8).contains(&year.len()))?.parse().ok()?;
    matches!(rest, [] | [b'-', ..]).then_some((if before_christ.is_some() { 1 - year } else { year }, rest))
}

/// Most pairs are written alike, have no offset and differ before any fraction, so they need no parsing.
fn differ_in_plain_seconds(left: &[u8], right: &[u8]) -> bool {
    const SECONDS_END: usize = "2026-12-31T23:59:59".len();
    let is_plain = |text: &[u8]| {
        text.len() >= SECONDS_END && text[16] == b':' && !text[SECONDS_END..].iter().any(|mark| b"+-".contains(mark))
    };
    is_plain(left)
        && is_plain(right)
        && left[DATE_END] == right[DATE_END]
        && left[..SECONDS_END] != right[..SECONDS_END]
}

fn clock_and_offset(text: &[u8]) -> Option<(DateTime, Option<i32>)> {
    let pieces = parse(str::from_utf8(text).ok()?)?;
    Some((
        pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight())),
        pieces.to_numeric_offset().map(|offset| offset.seconds()),
    ))
}
