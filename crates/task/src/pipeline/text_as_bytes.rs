//! A string for a column of bytes is read as base64. Nothing says that a column of text holds that, and `John` is valid
//! base64, so such a column may not reach one of bytes unchanged. Nor may bytes reach one of text, which would get their
//! base64.

use mapjob_mapper::{Piece, Pieces, ValueType};
use mapjob_model::{Error, Reason, Result};

use super::chain::Step;

/// `written` is the type of the output's rows.
pub(super) fn refuse(pieces: Pieces, steps: &[Step], written: Option<ValueType>) -> Pieces {
    let choices: Option<Vec<_>> = steps.iter().map(|step| step.choice.clone()).collect();
    let Some((choices, written)) = choices.zip(written) else { return pieces };
    Box::new(pieces.map(move |piece| {
        let piece: Piece = piece?;
        if let Some(read) = piece.reader.row_type() {
            check(&choices.iter().flat_map(|choice| choice.iter()).fold(read, ValueType::after), &written)?;
        }
        Ok(piece)
    }))
}

fn check(given: &ValueType, written: &ValueType) -> Result<()> {
    for (name, kind) in written.columns() {
        let is_given_as = |kind| given.columns().contains(&(name.clone(), kind));
        let change = |filter| format!("`(.{name:?} | strings) |= {filter}`");
        let why = match kind {
            ValueType::Bytes if is_given_as(ValueType::Plain) => format!(
                "is text in the input and bytes in the output. Say what it holds, with mapper.jq: {} stores the text's \
                 own bytes, and {} decodes base64",
                change("@base64"),
                change(".")
            ),
            ValueType::Plain if is_given_as(ValueType::Bytes) => format!(
                "is bytes in the input and text in the output. Say what to store, with mapper.jq: {} stores the text \
                 that they spell in UTF-8, and {} their base64",
                change("@base64d"),
                change(".")
            ),
            _ => continue,
        };
        return Err(Error::new(Reason::InvalidSpec, format!("column {name:?} {why}")));
    }
    Ok(())
}
