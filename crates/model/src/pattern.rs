//! The regular expressions of the schema and its rules.

/// Whether `text` matches a pattern of the schema or the rules. These keep to what Go's and Rust's syntax share.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    use std::collections::BTreeMap;
    use std::sync::{Mutex, PoisonError};

    static COMPILED: Mutex<BTreeMap<String, regex_lite::Regex>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let compile = || regex_lite::Regex::new(pattern).expect("the patterns are constants");
    compiled.entry(pattern.into()).or_insert_with(compile).is_match(text)
}
