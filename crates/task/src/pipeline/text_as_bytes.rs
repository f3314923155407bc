//! A string for a column of bytes is read as base64. Nothing says that a column of text holds that, and `John` is valid
//! base64, so such a column may not reach one of bytes unchanged.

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
    let mut binary = written.columns().iter().filter(|(_, kind)| *kind == ValueType::Bytes);
    let Some((name, _)) = binary.find(|(name, _)| given.columns().contains(&(name.clone(), ValueType::Plain))) else {
        return Ok(());
    };
    let message = format!(
        "column {name:?} is text in the input and bytes in the output. Say what it holds, with mapper.jq: \
         `(.{name:?} | strings) |= @base64` stores the text's own bytes, and `(.{name:?} | strings) |= .` decodes base64"
    );
    Err(Error::new(Reason::InvalidSpec, message))
}
