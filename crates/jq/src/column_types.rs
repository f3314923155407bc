//! Marks the values of a record that mean more than their JSON: decimals, which are computed with exactly, and bytes.

use std::rc::Rc;

use mapjob_model::ValueType;

use crate::Program;
use crate::value::Value;

/// The type of a column, unless it is of no matter. A mapper may have computed any field from a decimal, so its numbers count as
/// decimals unless they have the name of a column of other numbers.
pub(crate) fn of_column<'t>(row_type: Option<&'t ValueType>, name: &str) -> Option<&'t ValueType> {
    let ValueType::MadeFrom(row) = row_type? else {
        return row_type?.columns().iter().find(|(own, _)| own == name).map(|(_, kind)| kind);
    };
    let is_decimal = |kind: &ValueType| kind.holds(|part| *part == ValueType::Decimal);
    of_column(Some(row), name).map_or_else(|| is_decimal(row), is_decimal).then_some(&ValueType::Decimal)
}

/// Refuses a function of bytes where a field that the filter names may or may not still be a column's bytes.
pub(crate) fn check_bytes(program: &Program, row_type: &ValueType) -> Result<(), String> {
    let ValueType::MadeFrom(row) = row_type else { return Ok(()) };
    let is_bytes =
        |name: &&str| of_column(Some(row), name).is_some_and(|kind| kind.holds(|part| *part == ValueType::Bytes));
    let Some(name) = program.tree.reads_bytes.then(|| program.names().find(is_bytes)).flatten() else { return Ok(()) };
    Err(format!(
        "cannot tell whether the field {name:?} is still bytes after an earlier mapper. Use `sha256`, `md5` or `@base64d` \
         before that mapper, or have it give the text another name"
    ))
}

/// Bytes are copied to be marked, so that is done only `with_bytes`.
pub(crate) fn mark(value: &mut Value<'_>, kind: &ValueType, with_bytes: bool) {
    match (value, kind) {
        (Value::Number(number), ValueType::Decimal) => *number = number.exact(),
        (Value::String(text), ValueType::Bytes) if with_bytes => *text = text.of_bytes(),
        // An array that the type does not have is one more dimension, or a batch of records.
        (Value::Array(items), _) => {
            let kind = if let ValueType::List(item) = kind { item } else { kind };
            Rc::make_mut(items).iter_mut().for_each(|item| mark(item, kind, with_bytes));
        }
        (Value::Object(members), ValueType::Map(entry)) => {
            Rc::make_mut(members).values_mut().for_each(|(_, value)| mark(value, &entry[1], with_bytes));
        }
        (Value::Object(members), ValueType::Decimal) => {
            Rc::make_mut(members).values_mut().for_each(|(_, value)| mark(value, kind, with_bytes));
        }
        (Value::Object(members), ValueType::Struct(_) | ValueType::MadeFrom(_)) => {
            for (name, value) in Rc::make_mut(members).values_mut() {
                of_column(Some(kind), name).into_iter().for_each(|kind| mark(value, kind, with_bytes));
            }
        }
        _ => {}
    }
}
