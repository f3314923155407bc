//! Whether a column may change a value. One whose type a job chose may not.

use mapjob_model::spec::DatabaseOutput;

use crate::sql_type::SqlType;
use crate::table::Column;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// The user has made the table.
    Warned,
    /// To declare a float in a `schema` is to ask for the nearest one.
    OfFloats,
    Refused,
}

impl Rounding {
    pub fn of(output: &DatabaseOutput) -> Self {
        match (output.create, output.schema.is_empty()) {
            (false, _) => Self::Warned,
            (true, false) => Self::OfFloats,
            (true, true) => Self::Refused,
        }
    }

    /// `how` is the change, in words that follow "the value".
    pub fn check(self, column: &Column, how: &str) -> Result<(), String> {
        let kind = if let SqlType::Array { element, .. } = &column.kind { element } else { &column.kind };
        if self == Self::Warned || self == Self::OfFloats && matches!(kind, SqlType::Float32 | SqlType::Float64) {
            return Ok(());
        }
        Err(format!(
            "column {:?}: the value {how}, which `create` does not allow. Give the column a type that holds it, or \
             accept the change by taking `create` out",
            column.name
        ))
    }
}
