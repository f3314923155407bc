//! What `map_arrow` returns, on its way to the output.

use mapjob_formats::typed::UnitedRows;
use mapjob_mapper::internal::Demand;
use mapjob_mapper::{Output, RecordBatch, ValueType};
use mapjob_model::Result;

use super::marks::{lost_on_the_way, write_marked};

pub(super) enum TypedRows {
    /// The part takes its columns from them.
    United(UnitedRows),
    /// The next mapper, or the writer, takes them as they are.
    Passed,
    /// They become lines of JSON.
    Printed { is_for_python: bool, may_mark: bool },
}

impl TypedRows {
    pub(super) fn new(demand: &Demand, may_mark: bool, output: &Output<'_>) -> Self {
        match demand {
            Demand { takes_types: true, .. } => Self::United(UnitedRows::default()),
            Demand { is_typed: true, .. } => Self::Passed,
            _ if output.columns().is_some() => Self::Passed,
            _ => Self::Printed { is_for_python: demand.is_for_python, may_mark },
        }
    }

    pub(super) fn write(&mut self, rows: RecordBatch, output: &mut Output<'_>) -> Result<()> {
        match self {
            Self::United(united) => write_all(&united.add(rows)?, output),
            Self::Passed => write_all(&[rows], output),
            Self::Printed { is_for_python, may_mark } => {
                let row_type = is_for_python.then(|| mapjob_formats::row_type(rows.schema_ref().fields()));
                if let Some(row_type) = row_type.filter(|row| row.holds(is_no_json)) {
                    return if *may_mark { write_marked(&rows, &row_type, output) } else { Err(lost_on_the_way()) };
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

fn write_all(batches: &[RecordBatch], output: &mut Output<'_>) -> Result<()> {
    batches.iter().try_for_each(|rows| output.write_rows_of_place(rows))
}
