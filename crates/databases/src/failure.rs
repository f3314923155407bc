//! A failed statement, told without the values that the server's own message may quote.

use mapjob_model::{Error, Reason};

/// The prefix of a staging table's columns, which are numbered so that a message in any language names them.
pub(crate) const STAGE_COLUMN: &str = "mapjob_c";

pub(crate) type Outcome<T> = Result<T, Failure>;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub error: Error,
    pub class: Class,
    /// The row of the batch being staged, from 1.
    pub row: Option<u64>,
    /// The number of the staging table's column.
    pub column: Option<usize>,
    /// Whether a required column got no value.
    pub is_of_null: bool,
}

/// What a caller may want to handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A value or row that a type, constraint or trigger refused.
    Data,
    Duplicate,
    Deadlock,
    LockTimeout,
    NoTable,
    /// The server says that it takes no more connections for now, or is starting or stopping.
    Unavailable,
    /// Nothing answered in time.
    Silent,
    /// A write was refused by the server's or the transaction's mode.
    ReadOnly,
    /// The user or the password was refused.
    Login,
    Other,
}

impl Failure {
    pub fn new(reason: Reason, class: Class, message: impl Into<String>) -> Self {
        Self { error: Error::new(reason, message), class, row: None, column: None, is_of_null: false }
    }

    /// A failure below SQL: the network, TLS or the protocol.
    pub fn unreachable(message: impl std::fmt::Display) -> Self {
        Self::new(Reason::DatabaseUnreachable, Class::Other, message.to_string())
    }

    /// To a reader, a refused write is the fault of the user's query. To a writer it is an outage.
    pub fn of_a_writer(mut self) -> Self {
        if self.class == Class::ReadOnly {
            self.error.reason = Reason::DatabaseReadOnly;
        }
        self
    }

    /// Whether the stage has refused a value.
    pub fn is_about_value(&self) -> bool {
        self.is_about_data() || self.column.is_some()
    }

    pub fn is_about_data(&self) -> bool {
        matches!(self.class, Class::Data | Class::Duplicate)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, class: Class::Other, row: None, column: None, is_of_null: false }
    }
}

/// The first number in `text`.
pub(crate) fn first_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
