//! What `map_arrow` returns, on its way to the output.

use mapjob_formats::typed::UnitedRows;
use mapjob_mapper::internal::Demand;
use mapjob_mapper::{Output, RecordBatch};
use mapjob_model::Result;

use super::marks::write_marked;

pub(super) enum TypedRows {
    /// The part takes its columns from them.
    United(UnitedRows),
    /// The next mapper, or the writer, takes them as they are.
    Passed,
    /// They become lines of JSON.
    Printed,
    /// The same, for another function.
    Marked { may_mark: bool },
}

impl TypedRows {
    pub(super) fn new(demand: &Demand, output: &Output<'_>) -> Self {
        match demand {
            Demand { takes_types: true, .. } => Self::United(UnitedRows::default()),
            Demand { is_typed: true, .. } => Self::Passed,
            _ if output.columns().is_some() => Self::Passed,
            Demand { is_for_python: true, .. } => Self::Marked { may_mark: demand.may_mark },
            _ => Self::Printed,
        }
    }

    pub(super) fn write(&mut self, rows: RecordBatch, output: &mut Output<'_>) -> Result<()> {
        match self {
            Self::United(united) => write_all(&united.add(rows)?, output),
            Self::Passed => write_all(&[rows], output),
            Self::Marked { may_mark } => write_marked(&rows, *may_mark, output),
            Self::Printed => mapjob_formats::rows_as_json(&rows, |lines, count| output.write_lines(lines, count)),
        }
    }

    pub(super) fn finish(&mut self, output: &mut Output<'_>) -> Result<()> {
        if let Self::United(united) = self { write_all(&united.finish()?, output) } else { Ok(()) }
    }
}

fn write_all(batches: &[RecordBatch], output: &mut Output<'_>) -> Result<()> {
    batches.iter().try_for_each(|rows| output.write_rows_of_place(rows))
}
