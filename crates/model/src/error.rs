use std::io;

use serde::{Deserialize, Serialize};

use crate::reason::{Reason, Retry};
use crate::redaction::{divided_at, hidden};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure with a fixed [`Reason`]. The message says what failed, on what, and what to do.
///
/// Messages reach status and Events, so they quote no record, and the values of Secrets are hidden in them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: hidden(message) }
    }

    /// Puts the thing that failed in front of the message.
    #[must_use]
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self::new(self.reason, format!("{subject}: {}", self.message))
    }

    /// Adds the usual advice for its reason.
    #[must_use]
    pub fn with_fix(self) -> Self {
        Self::new(self.reason, format!("{}. {}", self.message.trim_end_matches('.'), self.reason.fix()))
    }

    /// For a job that needs `what`, in a program that was built without the cargo feature that gives it.
    pub fn left_out(what: &str, feature: &str) -> Self {
        let message =
            format!("this program was built without {what}; turn on the feature `{feature}` of mapjob-engine");
        Self::new(Reason::InvalidSpec, message)
    }

    /// Whether waiting may cure it.
    pub fn is_transient(&self) -> bool {
        matches!(self.reason.retry(), Retry::Counted | Retry::Free)
    }

    /// Unwraps an [`Error`] that travelled through `Read` or `Write`; any other I/O error gets `reason`.
    pub fn from_io(error: io::Error, reason: Reason) -> Self {
        error.downcast().unwrap_or_else(|other| Self::new(reason, other.to_string()))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::from_io(error, Reason::IoError)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

/// The start of `text`, in at most `limit` bytes.
pub fn clip_end(text: &str, limit: usize) -> &str {
    let end = divided_at(text, limit).map_or(limit, |secret| secret.start);
    &text[..text.floor_char_boundary(end)]
}

/// The end of `text`, in at most `limit` bytes.
pub fn clip_start(text: &str, limit: usize) -> &str {
    let start = text.len().saturating_sub(limit);
    let start = divided_at(text, start).map_or(start, |secret| secret.end);
    &text[text.ceil_char_boundary(start)..]
}

/// At most `limit` bytes of `text`. Both ends stay: the start names what failed, and the end has the last of stderr.
pub fn abridge(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    format!("{} ... {}", clip_end(text, limit / 3), clip_start(text, limit - limit / 3 - 5))
}
