//! What `map_arrow` returns, on its way to the output.

use mapjob_formats::typed::UnitedRows;
use mapjob_mapper::internal::Places;
use mapjob_mapper::{Output, RecordBatch};
use mapjob_model::Result;

/// It has the rows' columns if the part takes them as they are. If not, they become lines of JSON.
pub(super) struct TypedRows(Option<UnitedRows>);

impl TypedRows {
    pub(super) fn new(stay_typed: bool) -> Self {
        Self(stay_typed.then(UnitedRows::default))
    }

    pub(super) fn write(&mut self, rows: RecordBatch, output: &mut Output<'_>) -> Result<()> {
        match &mut self.0 {
            Some(united) => write_all(&united.add(rows)?, output),
            None => mapjob_formats::rows_as_json(&rows, |lines, count| output.write_lines(lines, count)),
        }
    }

    pub(super) fn finish(&mut self, output: &mut Output<'_>) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |united| write_all(&united.finish()?, output))
    }
}

fn write_all(batches: &[RecordBatch], output: &mut Output<'_>) -> Result<()> {
    batches.iter().try_for_each(|rows| output.write_rows(rows, Places::default))
}
