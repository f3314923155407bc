//! PostgreSQL's errors, by SQLSTATE.

use std::error::Error as _;

use mapjob_model::{Reason, clip_end};
use tokio_postgres::error::DbError;

use crate::failure::{Class, Failure, STAGE_COLUMN, first_number};
use crate::protocol::Target;

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(error) = error.as_db_error() {
            return from_server(error);
        }
        match error.source().map(ToString::to_string) {
            Some(cause) if cause == "password missing" => {
                Self::new(Reason::AccessDenied, Class::Other, "the server wants a password; put it in the Secret")
            }
            Some(cause) => Self::unreachable(format!("{error}: {cause}")),
            None => Self::unreachable(error),
        }
    }
}

/// Finds the row and the column of a COPY into a user's table, by a context such as `COPY t, line 3, column a: "value"`.
pub(super) fn of_copy(error: tokio_postgres::Error, target: &Target) -> Failure {
    let place = || {
        let (table, columns) = target.direct.as_ref()?;
        let start = format!("COPY {table}, ");
        let context = error.as_db_error()?.where_()?.lines().find_map(|line| line.strip_prefix(&start))?;
        let named = context.split(':').next()?.split_once(", ").and_then(|(_, words)| words.split_once(' '));
        Some((first_number(context), named.and_then(|(_, name)| columns.iter().position(|own| own == name))))
    };
    match place() {
        Some((row, column)) => Failure { row, column, ..error.into() },
        None => error.into(),
    }
}

fn from_server(error: &DbError) -> Failure {
    let code = error.code().code();
    let (reason, class) = match (code.get(..2).unwrap_or_default(), code) {
        ("28", _) => (Reason::AccessDenied, Class::Login),
        (_, "42501") => (Reason::AccessDenied, Class::Other),
        // PgBouncer gives every failure this code.
        (_, "08P01") if error.message().contains("authentication failed") => (Reason::AccessDenied, Class::Login),
        (_, "23505") => (Reason::QueryFailed, Class::Duplicate),
        ("21" | "22" | "23" | "44" | "P0", _) | (_, "54000") => (Reason::QueryFailed, Class::Data),
        (_, "40P01") => (Reason::DatabaseBusy, Class::Deadlock),
        (_, "55P03") => (Reason::DatabaseBusy, Class::LockTimeout),
        // The server has ended a commit from which it heard no more.
        (_, "25P03") => (Reason::DatabaseUnreachable, Class::Other),
        ("40", _) | (_, "57014" | "25P04") => (Reason::DatabaseBusy, Class::Other),
        ("57", _) | (_, "53300") => (Reason::DatabaseUnreachable, Class::Unavailable),
        ("08", _) => (Reason::DatabaseUnreachable, Class::Other),
        ("53" | "58", _) => (Reason::DatabaseBusy, Class::Other),
        (_, "25006") => (Reason::QueryFailed, Class::ReadOnly),
        (_, "42P01") => (Reason::QueryFailed, Class::NoTable),
        _ => (Reason::QueryFailed, Class::Other),
    };
    let mut failure = Failure::new(reason, class, format!("{} (SQLSTATE {code})", wording(error)));
    failure.is_of_null = code == "23502";
    // The context reads `COPY stage, line 3, column mapjob_c1: "value"`. A line before it may quote a document.
    let is_copy = |line: &&str| line.split(':').next().is_some_and(|words| words.contains("mapjob_stage"));
    if let Some(context) = error.where_().and_then(|all| all.lines().find(is_copy)) {
        failure.row = first_number(context);
        failure.column = context.split_once(STAGE_COLUMN).and_then(|(_, rest)| first_number(rest));
    }
    failure
}

/// The server's own words only where they cannot hold a row's values.
fn wording(error: &DbError) -> String {
    const SAFE_CLASSES: [&str; 14] =
        ["08", "0A", "25", "26", "28", "3D", "3F", "40", "42", "53", "54", "55", "57", "58"];
    let code = error.code().code();
    // An error with a position is about the statement's text.
    if error.position().is_some() || SAFE_CLASSES.iter().any(|class| code.starts_with(class)) {
        return clip_end(error.message(), 400).to_owned();
    }
    let constraint = error.constraint().map(|name| format!(" {name:?}")).unwrap_or_default();
    let detail = error.detail().unwrap_or_default();
    match (code, error.column()) {
        ("23502", Some(column)) => format!("column {column:?} cannot be null"),
        ("23502", None) => "a value cannot be null".into(),
        ("23505", _) => format!("duplicate key in the unique constraint{constraint}"),
        ("23503", _) => format!("the foreign key{constraint} finds no row"),
        ("23514", _) if constraint.is_empty() => "no partition takes the row".into(),
        _ if code.starts_with("23") => format!("the constraint{constraint} does not hold"),
        ("22001", _) => "the value is too long".into(),
        ("22003", _) => "the number is out of range".into(),
        ("22007" | "22008" | "22009", _) => "the value is not a valid date or time".into(),
        ("22012", _) => "division by zero".into(),
        ("2201B", _) => "a regular expression is not valid".into(),
        ("22P05", _) if detail.contains(r"\u0000") => {
            r"the document has \u0000, which PostgreSQL cannot hold in jsonb or text; remove it, or use the type json"
                .into()
        }
        ("22P02", _) if detail.starts_with("Unicode") && detail.contains("surrogate") => {
            r"the document has half of a surrogate pair (\ud800 to \udfff), which jsonb cannot hold".into()
        }
        ("22021" | "22P05", _) => "the text does not fit the database's encoding".into(),
        ("21000", _) => "more than one row came where one is allowed".into(),
        _ if code.starts_with("22") => "the value is not valid for its type".into(),
        _ if code.starts_with("P0") => {
            "a trigger or function raised an error, whose text is in the server's log".into()
        }
        _ => "the statement failed; the server's log has the cause".into(),
    }
}
