//! Finds where a JSON value ends, and checks its syntax. Each function gives `None` for a fault, and none checks UTF-8.

use crate::ascii::digit_count;
use crate::json::plain_length;

#[inline(always)]
pub fn after_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

/// The place after `mark`, which must be the next byte that is not white space.
#[inline(always)]
pub fn after(bytes: &[u8], at: usize, mark: u8) -> Option<usize> {
    let at = if bytes.get(at) == Some(&mark) { at } else { after_space(bytes, at) };
    (bytes.get(at) == Some(&mark)).then_some(at + 1)
}

#[inline(always)]
pub fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    if matches!(bytes.get(start)?, b'[' | b'{') { nested_end(bytes, start) } else { scalar_end(bytes, start) }
}

#[inline(always)]
fn scalar_end(bytes: &[u8], start: usize) -> Option<usize> {
    let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
    match *bytes.get(start)? {
        b'"' => string_end(bytes, start),
        b'-' | b'0'..=b'9' => number_end(bytes, start).map(|(end, _)| end),
        b'n' => word(b"null"),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        _ => None,
    }
}

#[inline(always)]
pub fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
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

/// Also tells whether it is an integer.
#[inline(always)]
pub fn number_end(bytes: &[u8], start: usize) -> Option<(usize, bool)> {
    let digits = |from: usize| {
        let count = digit_count(&bytes[from..]);
        (count > 0).then_some(from + count)
    };
    let first = start + usize::from(*bytes.get(start)? == b'-');
    let whole_end = if *bytes.get(first)? == b'0' { first + 1 } else { digits(first)? };
    let mut end = whole_end;
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1)?;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        end = digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some((end, end == whole_end))
}

#[inline(never)]
fn nested_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    // Under a leading 1, a bit for each open container says whether it is an object. Full words wait in `outer`.
    let mut open = 1_u64;
    let mut outer = Vec::new();
    loop {
        if let first @ (b'[' | b'{') = *bytes.get(at)? {
            // A closing bracket is two past its opening one.
            if let Some(end) = after(bytes, at + 1, first + 2) {
                at = end;
            } else {
                if open.leading_zeros() == 0 {
                    outer.push(std::mem::replace(&mut open, 1));
                }
                open = open << 1 | u64::from(first == b'{');
                at = item_start(bytes, at + 1, first == b'{')?;
                continue;
            }
        } else {
            at = scalar_end(bytes, at)?;
        }
        at = loop {
            if open == 1 {
                let Some(word) = outer.pop() else { return Some(at) };
                open = word;
            }
            let is_object = open & 1 == 1;
            if let Some(next) = after(bytes, at, b',') {
                break item_start(bytes, next, is_object)?;
            }
            at = after(bytes, at, if is_object { b'}' } else { b']' })?;
            open >>= 1;
        };
    }
}

/// Where the next value of a container starts, which in an object follows a key.
#[inline(always)]
fn item_start(bytes: &[u8], at: usize, has_key: bool) -> Option<usize> {
    let at = after_space(bytes, at);
    Some(if has_key { after_space(bytes, after(bytes, string_end(bytes, at)?, b':')?) } else { at })
}
