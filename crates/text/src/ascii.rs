//! Tests of short texts, for which the standard library goes a byte at a time.

use wide::u8x16;

/// Whether every byte is ASCII.
#[inline]
pub fn is_ascii(text: &[u8]) -> bool {
    let Some(last) = text.last_chunk() else { return text.is_ascii() };
    let all = text.as_chunks().0.iter().fold(u8x16::from_array(*last), |all, bytes| all | u8x16::from_array(*bytes));
    all.to_bitmask() == 0
}

/// How many decimal digits `text` starts with.
#[inline(always)]
pub fn digit_count(text: &[u8]) -> usize {
    let count = text.first_chunk().map_or(16, |bytes| {
        let values = u8x16::from_array(*bytes) - u8x16::splat(b'0');
        values.min(u8x16::splat(9)).simd_eq(values).to_bitmask().trailing_ones() as usize
    });
    if count < 16 { count } else { text.iter().take_while(|byte| byte.is_ascii_digit()).count() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_at_any_place_of_a_number_is_told() {
        for (length, byte) in (1..36).flat_map(|length| (0..=255).map(move |byte: u8| (length, byte))) {
            for place in 0..length {
                let mut text = vec![b'7'; length];
                text[place] = byte;
                assert_eq!(is_ascii(&text), byte.is_ascii());
                assert_eq!(digit_count(&text), if byte.is_ascii_digit() { length } else { place });
            }
        }
    }
}
