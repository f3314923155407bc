//! Finds the members of a JSON object and checks its syntax. Rows are mostly flat, so only nested values go to a
//! general parser.

use std::ops::Range;

use mapjob_text::KeyCache;
use mapjob_text::ascii::digit_count;
use mapjob_text::json::plain_length;
use serde::de::IgnoredAny;

/// Gives `each` the JSON text of every key and value. `None` means that `text` is not one object, and may come after
/// some calls.
#[inline(always)]
pub(super) fn object<'a>(text: &'a str, mut each: impl FnMut(&'a str, &'a str)) -> Option<()> {
    row(
        text.as_bytes(),
        &mut KeyCache::none(),
        |key| text.get(key),
        |key, value| text.get(value).map(|value| each(key, value)),
    )
}

/// The same for one of many objects. `meaning` gets each key that `key_cache` does not have, and `each` gets every value with
/// the meaning of its key. Either may end the scan.
#[inline(always)]
pub(super) fn row<T: Copy>(
    bytes: &[u8],
    key_cache: &mut KeyCache<T>,
    mut meaning: impl FnMut(Range<usize>) -> Option<T>,
    mut each: impl FnMut(T, Range<usize>) -> Option<()>,
) -> Option<()> {
    let (mut at, mut member) = (0, 0);
    loop {
        let (start, key) = if let Some((length, key)) = key_cache.find(member, &bytes[at..]) {
            (after_space(bytes, at + length), key)
        } else {
            let opened = if member == 0 { after(bytes, at, b'{')? } else { at };
            if let Some(end) = after(bytes, opened, b'}') {
                return (after_space(bytes, end) == bytes.len()).then_some(());
            }
            let key_start = after_space(bytes, if member == 0 { opened } else { after(bytes, at, b',')? });
            let key_end = string_end(bytes, key_start)?;
            let (start, key) = (after_space(bytes, after(bytes, key_end, b':')?), meaning(key_start..key_end)?);
            key_cache.learn(member, &bytes[at..start], key);
            (start, key)
        };
        (at, member) = (value_end(bytes, start)?, member + 1);
        each(key, start..at)?;
    }
}

#[inline(always)]
fn after_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

/// The place after `mark`, which must be the next byte that is not white space.
#[inline(always)]
fn after(bytes: &[u8], at: usize, mark: u8) -> Option<usize> {
    let at = if bytes.get(at) == Some(&mark) { at } else { after_space(bytes, at) };
    (bytes.get(at) == Some(&mark)).then_some(at + 1)
}

#[inline(always)]
fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
    match *bytes.get(start)? {
        b'"' => string_end(bytes, start),
        b'-' | b'0'..=b'9' => number_end(bytes, start),
        b'n' => word(b"null"),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'[' | b'{' => nested_end(bytes, start),
        _ => None,
    }
}

#[inline(always)]
fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = (bytes.get(start) == Some(&b'"')).then_some(start + 1)?;
    loop {
        at += plain_length(&bytes[at..]);
        at += match &bytes[at..] {
            [b'"', ..] => return Some(at + 1),
            [0x7F, ..] => 1,
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', digits @ ..] if digits.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
    }
}

#[inline(always)]
fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits = |from: usize| {
        let count = digit_count(&bytes[from..]);
        (count > 0).then_some(from + count)
    };
    let first = start + usize::from(bytes[start] == b'-');
    let mut end = if *bytes.get(first)? == b'0' { first + 1 } else { digits(first)? };
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1)?;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        end = digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some(end)
}

#[inline(never)]
fn nested_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(&bytes[start..]).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| start + values.byte_offset())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_of_one_byte_is_judged_as_serde_judges_it() {
        let row = r#" {"a":-10.5e+3, "b\n" : "x\u00e9\"y" ,"c":[1,{"d":null}],"e":true,"f":false,"g":null,"h":0} "#;
        let mut key_cache = KeyCache::default();
        let mut is_row =
            |text: &str| super::row(text.as_bytes(), &mut key_cache, |_| Some(()), |(), _| Some(())).is_some();
        for at in 0..row.len() {
            for new in ('\0'..='\x7f').map(String::from).chain([String::new()]) {
                for text in [[&row[..at], &new, &row[at + 1..]].concat(), [&row[..at], &new].concat()] {
                    let is_object =
                        text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(&text).is_ok();
                    assert_eq!(object(&text, |_, _| {}).is_some(), is_object, "{text}");
                    assert_eq!([is_row(row), is_row(&text), is_row(&text)], [true, is_object, is_object], "{text}");
                }
            }
        }
    }
}
