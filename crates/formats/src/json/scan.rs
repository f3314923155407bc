//! Finds the members of a JSON object and checks its syntax.

use std::ops::Range;

use mapjob_text::KeyCache;
use mapjob_text::scan::{after, after_space, string_end, value_end};

/// `meaning` gets each key that `key_cache` does not have, and `each` gets every value with the meaning of its key. Either
/// may end the scan. `None` also means that `bytes` are not one object, and may come after some calls.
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

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    fn is_lone_object(text: &str) -> bool {
        row(text.as_bytes(), &mut KeyCache::none(), |_| Some(()), |(), _| Some(())).is_some()
    }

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
                    assert_eq!(is_lone_object(&text), is_object, "{text}");
                    assert_eq!([is_row(row), is_row(&text), is_row(&text)], [true, is_object, is_object], "{text}");
                }
            }
        }
    }

    #[test]
    fn nested_values_are_judged_as_serde_json_does() {
        let deep = format!("{}1{}", r#"[{"a":"#.repeat(70), "}]".repeat(70));
        for value in [r#"[ {"a" : [1, -2.5e3, [], {}], "b\n": {"c":null} } ,true ]"#, &deep] {
            for (at, old) in value.char_indices() {
                for new in ["", " ", "\"", ",", ":", "[", "]", "{", "}", "0", &old.to_string()] {
                    let row = format!(r#"{{"x":{}{new}{}}}"#, &value[..at], &value[at + 1..]);
                    let is_json = serde_json::from_str::<IgnoredAny>(&row).is_ok();
                    assert_eq!(is_lone_object(&row), is_json, "{row}");
                }
            }
        }
    }
}
