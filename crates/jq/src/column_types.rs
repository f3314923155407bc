//! Marks the values of a record that mean more than their JSON: decimals, which are computed with exactly, and bytes.

use std::rc::Rc;

use mapjob_model::ValueType;

use crate::value::Value;

/// The type of a column, unless it is of no matter.
pub(crate) fn of_column<'t>(row_type: Option<&'t ValueType>, name: &str) -> Option<&'t ValueType> {
    row_type?.columns().iter().find(|(own, _)| own == name).map(|(_, kind)| kind)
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
        (Value::Object(members), ValueType::Struct(_)) => {
            for (name, value) in Rc::make_mut(members).values_mut() {
                of_column(Some(kind), name).into_iter().for_each(|kind| mark(value, kind, with_bytes));
            }
        }
        _ => {}
    }
}
