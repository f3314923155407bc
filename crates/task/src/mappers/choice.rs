//! The loop of a mapper that only chooses among typed rows, so that the output keeps their types.

use mapjob_formats::typed;
use mapjob_mapper::internal::Places;
use mapjob_mapper::{Block, Input, Keys, Origin, Output, RecordBatch, ValueType};
use mapjob_model::{Error, Reason, Result};

use super::places::places_of_rows;

pub(super) trait Chooser {
    /// Is told the types of the rows that come next.
    fn set_row_type(&mut self, _row_type: Option<&ValueType>) {}

    /// The places of the rows that it keeps, in order. One may come several times.
    fn choose_rows(
        &mut self,
        origin: &Origin,
        rows: &RecordBatch,
        keys: Keys<'_>,
        output: &mut Output<'_>,
    ) -> Result<Vec<u32>>;

    /// The columns of the output. It gets the rows that are kept, which may be none.
    fn choose_columns(&self, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(rows)
    }
}

/// Rows are chosen by their file's own columns, as for any other output. Then they get those of `united` that they lack.
pub(super) fn run(
    chooser: &mut impl Chooser,
    united: Option<&RecordBatch>,
    input: &mut Input,
    output: &mut Output<'_>,
) -> Result<()> {
    while input.next_origin()?.is_some() {
        let row_type = input.row_type().unwrap_or(ValueType::Plain);
        chooser.set_row_type(Some(&row_type));
        input.read_with_keys(|origin, block, keys| {
            let Block::Rows(rows) = block else {
                return Err(Error::new(
                    Reason::InvalidSpec,
                    "the input has no types to keep; declare `output.files.schema`",
                ));
            };
            let kept = chooser.choose_rows(origin, &typed::as_of_type(&rows, &row_type)?, keys, output)?;
            let mut rows = typed::take_rows(&rows, kept.clone())?;
            if let Some(united) = united {
                rows = typed::add_absent_columns(&rows, united)?;
            }
            let rows = chooser.choose_columns(rows)?;
            output.write_rows(&rows, || places_of_rows(origin, keys, kept.iter().map(|&row| row as usize)))
        })?;
    }
    Ok(())
}

/// Tells a writer of CSV its columns, since a line has only those of its own file.
pub(super) fn name_columns(united: Option<&RecordBatch>, output: &mut Output<'_>) -> Result<()> {
    united.map_or(Ok(()), |united| output.write_rows(united, Places::default))
}
