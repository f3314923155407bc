//! MySQL's and MariaDB's errors, by number.

use mapjob_model::{Reason, clip_end};
use mysql_async::{DriverError, ServerError};

use crate::failure::{Class, Failure, Outcome, STAGE_COLUMN, first_number};
use crate::protocol::{Cells, Target};

impl From<mysql_async::Error> for Failure {
    fn from(error: mysql_async::Error) -> Self {
        match error {
            mysql_async::Error::Server(error) => from_server(&error),
            mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                Self::unreachable("the server does not offer TLS, which sslmode or ca.crt asks for")
            }
            mysql_async::Error::Driver(DriverError::UnexpectedPacket { .. }) => {
                Self::unreachable("the server sent something that is not the MySQL protocol")
            }
            other => Self::unreachable(other.to_string().replace("Input/output error: ", "")),
        }
    }
}

/// Finds the column of an INSERT into a user's table, by a message that ends `for column 'a' at row 3`. MariaDB may write
/// `` `db`.`t`.`a` ``.
pub(super) fn of_insert(error: mysql_async::Error, target: &Target) -> Failure {
    let (mysql_async::Error::Server(server), Some((_, columns))) = (&error, &target.direct) else {
        return error.into();
    };
    let words = server.message.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_named =
        |name: &String| ['\'', '`'].iter().any(|mark| words.ends_with(&format!("{mark}{name}{mark} at row ")));
    Failure { column: columns.iter().position(is_named), row: None, ..error.into() }
}

fn from_server(error: &ServerError) -> Failure {
    let state = error.state.get(..2).unwrap_or_default();
    let (reason, class) = match (error.code, state) {
        (1045, _) => (Reason::AccessDenied, Class::Login),
        (1044 | 1130 | 1142 | 1143 | 1227 | 1370 | 1698 | 1820 | 1862 | 3118 | 3159 | 4151, _) | (_, "28") => {
            (Reason::AccessDenied, Class::Other)
        }
        (1062 | 1586, _) => (Reason::QueryFailed, Class::Duplicate),
        (1153 | 1265 | 1364 | 1366 | 1525 | 1526 | 1644 | 3819 | 3854 | 3988, _) | (_, "22" | "23") => {
            // 1052, an ambiguous column name, shares the state of constraints.
            (Reason::QueryFailed, if error.code == 1052 { Class::Other } else { Class::Data })
        }
        (1213, _) => (Reason::DatabaseBusy, Class::Deadlock),
        (1205, _) => (Reason::DatabaseBusy, Class::LockTimeout),
        (1021 | 1114 | 1317 | 1412 | 1969 | 3024, _) => (Reason::DatabaseBusy, Class::Other),
        (1040 | 1047 | 1053 | 1203 | 1226 | 3032, _) => (Reason::DatabaseUnreachable, Class::Unavailable),
        (1129 | 1927 | 4031, _) | (_, "08") => (Reason::DatabaseUnreachable, Class::Other),
        // 1290 names whichever option forbids the statement.
        (1290, _) if error.message.replace('_', "-").contains("read-only") => (Reason::QueryFailed, Class::ReadOnly),
        (1836, _) => (Reason::QueryFailed, Class::ReadOnly),
        (1146, _) => (Reason::QueryFailed, Class::NoTable),
        _ => (Reason::QueryFailed, Class::Other),
    };
    let safe = reason != Reason::QueryFailed
        || matches!(state, "0A" | "25" | "3D" | "42")
        || matches!(
            error.code,
            1038 | 1052 | 1111 | 1193 | 1241 | 1242 | 1267 | 1290 | 1356 | 1364 | 1449 | 1665 | 1836
        )
        || matches!(error.code, 1048 | 1153 | 1451 | 1452 | 3750 | 3819 | 4025);
    let words = if safe { clip_end(&error.message, 400).to_owned() } else { wording(error) };
    let mut failure = Failure::new(reason, class, format!("{words} (error {})", error.code));
    failure.is_of_null = matches!(error.code, 1048 | 1364);
    // The message ends `for column 'mapjob_c1' at row 3`.
    if let Some((_, rest)) = error.message.rsplit_once(STAGE_COLUMN) {
        failure.column = first_number(rest);
        failure.row = first_number(rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    }
    failure
}

/// Warnings that change no value: of old syntax, of hints, of an index that is not used, and of the NULL that MySQL
/// defines as a division by zero.
const HARMLESS_WARNINGS: [u16; 19] =
    [1064, 1287, 1365, 1681, 1739, 3005, 3090, 3126, 3127, 3128, 3170, 3719, 3720, 3752, 3778, 3962, 4081, 4095, 4096];

/// Fails a query that ended with a wrong or partial result and a mere warning. The server's words would quote values.
pub(super) fn check_warnings(shown: &[Cells]) -> Outcome<()> {
    const RAISE: &str = "raise the limit or change the query";
    let mut codes = shown.iter().filter(|row| row.text(0) != "Note").map(|row| row.number(1));
    let Some(code) = codes.find(|code| !HARMLESS_WARNINGS.contains(code)) else { return Ok(()) };
    let (what, fix) = match code {
        1260 => ("cut the result of GROUP_CONCAT short", RAISE),
        1301 => ("gave NULL for a value that is larger than its max_allowed_packet", RAISE),
        1931 => ("stopped early, at its max_recursive_iterations or at LIMIT ROWS EXAMINED", RAISE),
        _ => (
            "may have put NULL or 0 in place of a value that it could not convert",
            "run the query by hand and SHOW WARNINGS, then test such values with CASE before converting them",
        ),
    };
    Err(Failure::new(Reason::QueryFailed, Class::Other, format!("the server {what} (warning {code}); {fix}")))
}

/// Our words for an error whose own may hold a row's values.
fn wording(error: &ServerError) -> String {
    match error.code {
        1062 | 1586 => match error.message.rsplit_once("' for key ") {
            Some((_, key)) => format!("duplicate key in the unique index {key}"),
            None => "duplicate key".into(),
        },
        1406 => "the value is too long".into(),
        1264 | 1690 => "the number is out of range".into(),
        1365 => "division by zero".into(),
        1526 => "no partition takes the row".into(),
        1644 => "a trigger or function raised an error".into(),
        1265 | 1292 | 1366 | 1525 | 3854 | 3988 => "the value is not valid for its type or character set".into(),
        _ if error.state.starts_with("22") => "the value is not valid for its type".into(),
        _ => "the statement failed; look its number up in the server's manual".into(),
    }
}
