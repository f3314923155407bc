//! Bytes, from the string that stands for them in JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

/// Takes base64, or the `\x` and hex digits of PostgreSQL's exports. The error has the words that follow "the value".
pub fn decode_bytes(text: &str) -> Result<Vec<u8>, &'static str> {
    let decoded = match text.strip_prefix("\\x") {
        Some(digits) => hex::decode(digits).ok(),
        None if is_hex_digest(text) => {
            return Err(r#"is hex digits, not base64; put \x before them, as in `"\\x" + .`"#);
        }
        None => STANDARD_PAD_INDIFFERENT.decode(text).ok(),
    };
    decoded.ok_or("is not a base64 string, or \\x and hex digits")
}

/// Such a string is valid base64 too, but at most one in 2^60 of real ones looks so.
fn is_hex_digest(text: &str) -> bool {
    text.len() >= 32
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        && text.bytes().any(|byte| byte.is_ascii_digit())
        && text.bytes().any(|byte| byte.is_ascii_lowercase())
}
