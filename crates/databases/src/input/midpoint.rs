//! Guesses at a value between two of MySQL's. The server checks each, so a wrong one costs only a query.

use jiff::civil::DateTime;

use crate::sql_type::SqlType;

/// The order of these holds under nearly every collation, whatever their letter case.
const ALPHABET: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";

/// Values that may be above `low` and not above `high`, the likeliest to halve the span first.
pub(super) fn guesses(kind: &SqlType, low: &str, high: &str) -> Vec<String> {
    match kind {
        SqlType::Decimal(_) => number(low, high).into_iter().collect(),
        _ if kind.is_integer() => number(low, high).into_iter().collect(),
        SqlType::Date | SqlType::Timestamp | SqlType::TimestampTz => time(kind, low, high).into_iter().collect(),
        SqlType::Bytes => bytes(low, high).into_iter().collect(),
        SqlType::Text => text(low, high).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// Values of one column have the same number of decimals, so their digits can be halved as integers.
fn number(low: &str, high: &str) -> Option<String> {
    let scale = low.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let digits = |text: &str| text.replace('.', "").parse::<i128>().ok();
    let middle = digits(low)?.checked_add(1 + digits(high)?.checked_sub(digits(low)?)? / 2)?.min(digits(high)?);
    let mut text = format!("{:01$}", middle.unsigned_abs(), scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    Some(if middle < 0 { format!("-{text}") } else { text })
}

fn time(kind: &SqlType, low: &str, high: &str) -> Option<String> {
    let (low, high): (DateTime, DateTime) = (low.parse().ok()?, high.parse().ok()?);
    let middle = high.checked_sub(high.duration_since(low) / 2).ok()?;
    Some(if *kind == SqlType::Date { middle.date().to_string() } else { middle.strftime("%F %T").to_string() })
}

fn bytes(low: &str, high: &str) -> Option<String> {
    let (low, mut high) = (hex::decode(low).ok()?, hex::decode(high).ok()?);
    let at = (0..high.len()).find(|&at| low.get(at) != high.get(at))?;
    high.truncate(at + 1);
    high[at] -= high[at].checked_sub(low.get(at).copied().unwrap_or(0))? / 2;
    Some(hex::encode(high))
}

/// The shared start, then a character between the two that differ, or else `high`'s own.
fn text(low: &str, high: &str) -> Option<Vec<String>> {
    let mut lows = low.chars().chain(std::iter::repeat('0'));
    let mut pairs = high.char_indices().zip(&mut lows);
    let ((at, upper), lower) = pairs.find(|((_, upper), lower)| !upper.eq_ignore_ascii_case(lower))?;
    let place = |c: char| ALPHABET.iter().position(|letter| char::from(*letter).eq_ignore_ascii_case(&c));
    let middle = match (place(lower), place(upper)) {
        (Some(from), Some(to)) => {
            let letter = char::from(ALPHABET[(from + to).div_ceil(2)]);
            if upper.is_ascii_uppercase() { letter.to_ascii_uppercase() } else { letter }
        }
        _ => char::from_u32((u32::from(lower) + u32::from(upper)).div_ceil(2)).unwrap_or(upper),
    };
    // A character that neither value has may be missing from the column's character set.
    let choices = [middle, upper].into_iter().filter(|c| c.is_ascii() || *c == upper);
    Some(choices.map(|c| format!("{}{c}", &high[..at])).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guess_lies_above_the_low_value_and_not_above_the_high_one() {
        assert_eq!(guesses(&SqlType::UInt64, "1", "2"), ["2"]);
        assert_eq!(guesses(&SqlType::Decimal(None), "-0.10", "0.02"), ["-0.03"]);
        assert_eq!(guesses(&SqlType::Date, "2026-01-01", "2026-01-31"), ["2026-01-16"]);
        assert_eq!(guesses(&SqlType::Bytes, "AB00FF", "AB10"), ["ab08"]);
        assert_eq!(guesses(&SqlType::Text, "id-0a", "ID-fa"), ["ID-8", "ID-f"]);
        assert!(guesses(&SqlType::Date, "0000-00-00", "2026-01-31").is_empty());
    }
}
