//! Numbers and dates as people write them, such as `$1,200`, `10,5` and `12/31/2025`.

use std::cmp::Ordering;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const AROUND_AMOUNTS: [char; 7] = [' ', '\u{a0}', '$', '€', '£', '¥', '%'];
const BETWEEN_THOUSANDS: [char; 6] = [',', '.', ' ', '\'', '\u{a0}', '\u{202f}'];

/// What a text means in America, and what in Europe.
pub(super) type Readings<T> = [Option<T>; 2];

/// The orders that two values may have: by each custom that can read both, or else by the only reading of each.
pub(super) fn orders<T: Copy + PartialOrd>(left: Readings<T>, right: Readings<T>) -> impl Iterator<Item = Ordering> {
    let mut pairs = [left[0].zip(right[0]), left[1].zip(right[1])];
    if pairs.iter().all(Option::is_none) {
        pairs[0] = left[0].or(left[1]).zip(right[0].or(right[1]));
    }
    pairs.into_iter().flatten().filter_map(|(left, right)| left.partial_cmp(&right))
}

/// `None` if it is no number by either custom.
pub(super) fn amount(text: &[u8]) -> Option<Readings<f64>> {
    let text = str::from_utf8(text).ok()?.trim_matches(AROUND_AMOUNTS);
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).trim_start_matches(AROUND_AMOUNTS);
    let readings = ['.', ','].map(|point| unsigned(digits, point).map(|value| sign * value));
    readings.iter().any(Option::is_some).then_some(readings)
}

fn unsigned(text: &str, point: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(point).unwrap_or((text, "0"));
    let mut groups = whole.split(BETWEEN_THOUSANDS);
    let first = groups.next().filter(|first| is_digits(first) && is_digits(fraction))?;
    let mut value: f64 = first.parse().ok()?;
    for group in groups {
        let is_thousands = first.len() <= 3 && !first.starts_with('0') && group.len() == 3 && is_digits(group);
        value = value * 1000.0 + group.parse::<f64>().ok().filter(|_| is_thousands)?;
    }
    Some(value + fraction.parse::<f64>().ok()? / 10_f64.powi(fraction.len() as i32))
}

/// The year, the month and the day with which it starts. `None` if it is no date by either custom.
pub(super) fn date(text: &[u8]) -> Option<Readings<[u32; 3]>> {
    let text = str::from_utf8(text).ok()?;
    let mut fields = text.split(['/', '.', '-', ' ', ',', ':', 'T']).filter(|field| !field.is_empty());
    let [first, second, third] = [fields.next()?, fields.next()?, fields.next()?];
    let year = |field: &str| match field.len() {
        4 => number(field).filter(|year| (1800..2200).contains(year)),
        // With dots or colons, three short numbers are more likely a version or a time of day.
        2 if text.matches('/').count() == 2 => number(field).map(|year| year + if year < 70 { 2000 } else { 1900 }),
        _ => None,
    };
    let of = |in_year: &str, in_month: &str, day: &str| {
        Some([year(in_year)?, month(in_month)?, number(day).filter(|day| (1..=31).contains(day))?])
    };
    let readings = match first.len() == 4 && is_digits(first) {
        true => [of(first, second, third); 2],
        false => [of(third, first, second), of(third, second, first)],
    };
    readings.iter().any(Option::is_some).then_some(readings)
}

fn month(field: &str) -> Option<u32> {
    let is_named = |name: &&str| field.eq_ignore_ascii_case(name) || field.eq_ignore_ascii_case(&name[..3]);
    let by_name = || MONTHS.iter().position(is_named).map(|place| place as u32 + 1);
    number(field).filter(|month| (1..=12).contains(month)).or_else(by_name)
}

fn number(field: &str) -> Option<u32> {
    field.parse().ok().filter(|_| is_digits(field))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
