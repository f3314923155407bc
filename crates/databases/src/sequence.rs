//! What hands out the values of a cursor of numbers.

use mapjob_model::{Error, Reason};

use crate::table::Origin;

pub(crate) const IN_BLOCKS: &str =
    "so its values are handed out in blocks, and a low one may be used at any later time";

/// A sequence or an AUTO_INCREMENT, whose values rise one by one.
pub(crate) struct Sequence {
    /// No value above this has been drawn. `None` if the user may not see that.
    pub last: Option<i128>,
    /// The ids of the sequence and of its table, where the server shows who draws from it.
    pub relations: Option<String>,
}

/// Hibernate draws a table's ids from a sequence that only its name ties to the table.
pub(crate) fn conventional_names(Origin { table: (_, table), column }: &Origin) -> [String; 2] {
    [format!("{table}_seq"), format!("{table}_{column}_seq")]
}

pub(crate) fn check_steps(name: &str, increment: i64, cycles: bool) -> Result<(), Error> {
    match increment {
        _ if increment < 0 || cycles => Err(refusal(name, "falls or cycles; make it rise")),
        2.. => Err(refusal(name, &format!("has INCREMENT BY {increment}, {IN_BLOCKS}; have it count by 1"))),
        _ => Ok(()),
    }
}

pub(crate) fn refusal(name: &str, fault: &str) -> Error {
    let message =
        format!("incremental.cursor: the sequence {name} {fault}, or choose a column with the time of each row");
    Error::new(Reason::InvalidSpec, message)
}
