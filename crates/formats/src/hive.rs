//! The names of partition folders, such as `day=2026-12-25`, as Hive writes them.

use std::fmt::Write;

use percent_encoding::percent_decode_str;

/// The value of a folder whose column is null.
pub const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The column and the value that a folder's name holds, if it is a partition's.
pub fn parse_folder(folder: &str) -> Option<(String, Option<String>)> {
    let (name, value) = folder.split_once('=').filter(|(name, value)| !name.is_empty() && !value.contains('='))?;
    Some((unescape(name), (value != NULL).then(|| unescape(value))))
}

/// The partitions that a file's path leads through, from the top.
pub fn folders_of(path: &str) -> impl DoubleEndedIterator<Item = (String, Option<String>)> {
    path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/').filter_map(parse_folder)
}

/// The name of a partition's folder. Readers take an empty value for null or refuse it, so there is none.
pub(crate) fn folder(name: &str, value: Option<&str>) -> String {
    let value = match value {
        None | Some("") => NULL.into(),
        // Some readers take these for null, and look before they unescape.
        Some(word) if word == NULL || word.eq_ignore_ascii_case("null") => {
            format!("%{:02X}{}", word.as_bytes()[0], &word[1..])
        }
        Some(value) => escape(value),
    };
    format!("{}={value}", escape(name))
}

/// Beside what Hive escapes there is `+`, which some readers would take for a space.
fn escape(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, character| {
        match character.is_ascii_control() || "\"#%'*/:=?\\{[]^+".contains(character) {
            true => _ = write!(escaped, "%{:02X}", u32::from(character)),
            false => escaped.push(character),
        }
        escaped
    })
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from)
}
