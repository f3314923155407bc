//! The errors that readers and writers share.

use mapjob_model::{Error, Reason, clip_end};

/// Puts the file's name in front of an error, unless the store has named it already.
pub(crate) fn naming(error: Error, name: &str) -> Error {
    if error.reason != Reason::CorruptInput && error.message.contains(name) { error } else { error.about(name) }
}

pub(crate) fn corrupt(message: impl Into<String>) -> Error {
    Error::new(Reason::CorruptInput, message)
}

pub(crate) fn no_such_column<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let names = names.map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    corrupt(format!("`columns` names {name:?}, which the file lacks; it has {}", clip_end(&names, 300)))
}

/// The first name that comes a second time.
pub(crate) fn first_repeat<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().find(|name| !seen.insert(*name))
}

pub(crate) fn bad_output(message: impl Into<String>) -> Error {
    Error::new(Reason::BadOutput, message)
}
