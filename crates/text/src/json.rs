//! JSON strings and floats.

use wide::u8x16;

/// How the characters that JSON lets one spell in two ways are written. Each source keeps its own spelling, so that a
/// job gives the same bytes in every release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// Backspace and form feed are `\u0008` and `\u000c`.
    Files,
    /// They are `\b` and `\f`.
    Databases,
    /// They are `\b` and `\f`, and DEL is `\u007f`.
    Jq,
}

/// Writes UTF-8 text as a JSON string.
#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &[u8], spelling: Spelling) {
    out.push(b'"');
    write_escaped(out, text, spelling);
    out.push(b'"');
}

/// Writes UTF-8 text as a part of a JSON string.
#[inline]
pub fn write_escaped(out: &mut Vec<u8>, mut text: &[u8], spelling: Spelling) {
    loop {
        let (plain, rest) = text.split_at(plain_length(text));
        out.extend_from_slice(plain);
        let Some((&special, rest)) = rest.split_first() else { return };
        write_special(out, special, spelling);
        text = rest;
    }
}

fn write_special(out: &mut Vec<u8>, byte: u8, spelling: Spelling) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 if spelling != Spelling::Files => b'b',
        0x0C if spelling != Spelling::Files => b'f',
        0x7F if spelling != Spelling::Jq => return out.push(byte),
        _ => return out.extend(b"\\u00".iter().chain(&hex(byte))),
    };
    out.extend_from_slice(&[b'\\', letter]);
}

/// Writes the shortest number that reads back the same. JSON has no NaN and no infinity, so those become strings.
#[inline]
pub fn write_float<T: zmij::Float + Into<f64>>(out: &mut Vec<u8>, number: T) {
    match number.into() {
        f64::INFINITY => out.extend_from_slice(b"\"Infinity\""),
        f64::NEG_INFINITY => out.extend_from_slice(b"\"-Infinity\""),
        other if other.is_nan() => out.extend_from_slice(b"\"NaN\""),
        _ => out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes()),
    }
}

/// A byte's two digits, in lower case.
#[inline]
pub fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

/// How many bytes at the start of `text` stand for themselves in a JSON string. DEL is counted out, since jq writes it as
/// an escape.
#[inline(always)]
pub fn plain_length(text: &[u8]) -> usize {
    let plain = |bytes: [u8; 16]| {
        let (bytes, all) = (u8x16::from_array(bytes), u8x16::splat);
        let control = bytes.min(all(0x1F)).simd_eq(bytes) | bytes.simd_eq(all(0x7F));
        let special = control | bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\'));
        (special.to_bitmask() | 1 << 16).trailing_zeros() as usize
    };
    let mut at = 0;
    while let Some(bytes) = text[at..].first_chunk() {
        match plain(*bytes) {
            16 => at += 16,
            length => return at + length,
        }
    }
    // The rest is covered by two pieces that overlap.
    let rest = &text[at..];
    let (bytes, half) = if let (Some(first), Some(last)) = (rest.first_chunk(), rest.last_chunk()) {
        (u128::from(u64::from_le_bytes(*first)) | u128::from(u64::from_le_bytes(*last)) << 64, 8)
    } else if let (Some(first), Some(last)) = (rest.first_chunk(), rest.last_chunk()) {
        (u128::from(u32::from_le_bytes(*first)) | u128::from(u32::from_le_bytes(*last)) << 32, 4)
    } else {
        return at + rest.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\' | 0x7F)).count();
    };
    let length = plain(bytes.to_le_bytes());
    at + if length < half { length } else { rest.len() + length - 2 * half }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str, spelling: Spelling) -> String {
        let mut out = Vec::new();
        write_string(&mut out, text.as_bytes(), spelling);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn each_source_keeps_its_spelling() {
        let text = "\x08\x0c\x7f\n\0";
        assert_eq!(written(text, Spelling::Files), "\"\\u0008\\u000c\x7f\\n\\u0000\"");
        assert_eq!(written(text, Spelling::Databases), "\"\\b\\f\x7f\\n\\u0000\"");
        assert_eq!(written(text, Spelling::Jq), r#""\b\f\u007f\n\u0000""#);
    }

    #[test]
    fn the_first_special_byte_is_found_in_a_text_of_any_length() {
        for length in 0..40 {
            let plain = Vec::from_iter((0..length).map(|place| [b' ', b'~', 0x80, 0xFF][place % 4]));
            assert_eq!(plain_length(&plain), length);
            for (place, special) in (0..length).flat_map(|place| b"\0\x1f\"\\\x7f".map(|byte| (place, byte))) {
                let mut text = plain.clone();
                (text[place], text[length - 1]) = (special, special);
                assert_eq!(plain_length(&text), place, "{special} in {length}");
            }
        }
    }

    #[test]
    fn any_character_at_any_place_of_a_word_is_written_as_serde_does() {
        for (character, place) in ('\0'..='\u{100}').flat_map(|character| (0..18).map(move |place| (character, place)))
        {
            let text = format!("{}{character}é and more", "x".repeat(place));
            assert_eq!(written(&text, Spelling::Databases), serde_json::to_string(&text).unwrap());
        }
    }
}
