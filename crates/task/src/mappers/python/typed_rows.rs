//! What `map_arrow` returns, on its way to the output.

use mapjob_formats::typed::UnitedRows;
use mapjob_mapper::internal::Demand;
use mapjob_mapper::{Output, RecordBatch, ValueType};
use mapjob_model::{Error, Reason, Result};

pub(super) enum TypedRows {
    /// The part takes its columns from them.
    United(UnitedRows),
    /// The next mapper, or the writer, takes them as they are.
    Passed,
    /// They become lines of JSON.
    Printed { is_for_python: bool },
}

impl TypedRows {
    pub(super) fn new(demand: &Demand, output: &Output<'_>) -> Self {
        match demand {
            Demand { takes_types: true, .. } => Self::United(UnitedRows::default()),
            Demand { is_typed: true, .. } => Self::Passed,
            _ if output.columns().is_some() => Self::Passed,
            _ => Self::Printed { is_for_python: demand.is_for_python },
        }
    }

    pub(super) fn write(&mut self, rows: RecordBatch, output: &mut Output<'_>) -> Result<()> {
        match self {
            Self::United(united) => write_all(&united.add(rows)?, output),
            Self::Passed => write_all(&[rows], output),
            Self::Printed { is_for_python } => {
                let has_own_value = |column: &ValueType| column.holds(is_no_json);
                if *is_for_python && has_own_value(&mapjob_formats::row_type(rows.schema_ref().fields())) {
                    return Err(lost_on_the_way());
                }
                mapjob_formats::rows_as_json(&rows, |lines, count| output.write_lines(lines, count))
            }
        }
    }

    pub(super) fn finish(&mut self, output: &mut Output<'_>) -> Result<()> {
        if let Self::United(united) = self { write_all(&united.finish()?, output) } else { Ok(()) }
    }
}

fn is_no_json(kind: &ValueType) -> bool {
    use ValueType::{Float, List, Literal, Plain, Struct};
    !matches!(kind, Plain | Literal | Float | List(_) | Struct(_))
}

/// For a value that the next function would get as another.
pub(super) fn lost_on_the_way() -> Error {
    let message = "it gives bytes, a decimal, a date, a time or a map, and the next Python function would get only its JSON. \
                   Join the two in one mapper, make both `map_arrow`, or convert the value yourself";
    Error::new(Reason::BadOutput, message)
}

fn write_all(batches: &[RecordBatch], output: &mut Output<'_>) -> Result<()> {
    batches.iter().try_for_each(|rows| output.write_rows_of_place(rows))
}
