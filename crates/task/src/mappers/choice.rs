//! The loop of a mapper that only chooses among typed rows, so that the output keeps their types.

use mapjob_formats::typed;
use mapjob_mapper::internal::Places;
use mapjob_mapper::{Block, Input, Origin, Output, RecordBatch, Records, Reporter};
use mapjob_model::{Error, Predicate, Reason, Result};

use super::places::places_of_rows;

pub(super) trait Chooser {
    /// It decides what it can on the columns themselves.
    fn predicate(&self) -> &Predicate;

    /// The only columns that [`Self::test`] needs.
    fn tested_columns(&self) -> Option<&[String]> {
        None
    }

    /// Sees all rows first, and may refuse their columns.
    fn look_at(&mut self, _origin: &Origin, _rows: &RecordBatch, _reporter: &Reporter) -> Result<()> {
        Ok(())
    }

    /// Adds to `times` how often each record is kept. The record of a row that has been decided is empty.
    fn test(&mut self, origin: &Origin, records: Records<'_>, times: &mut [u32], output: &mut Output<'_>)
    -> Result<()>;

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
    let mut lines = Vec::new();
    while input.next_origin()?.is_some() {
        input.read_with_keys(|origin, block, keys| {
            let Block::Rows(rows) = block else {
                return Err(Error::new(
                    Reason::InvalidSpec,
                    "the input has no types to keep; declare `output.files.schema`",
                ));
            };
            chooser.look_at(origin, &rows, output.reporter())?;
            let answers = typed::decide(chooser.predicate(), &rows)?;
            let mut times: Vec<u32> = answers.iter().map(|answer| u32::from(*answer == Some(true))).collect();
            if answers.contains(&None) {
                lines.clear();
                typed::undecided_as_json(&rows, &answers, chooser.tested_columns(), &mut lines)?;
                let records = Records { bytes: &lines, terminator: b"\n", count: times.len() as u64, keys };
                chooser.test(origin, records, &mut times, output)?;
            }
            let mut rows = typed::repeat_rows(&rows, &times)?;
            if let Some(united) = united {
                rows = typed::add_absent_columns(&rows, united)?;
            }
            let rows = chooser.choose_columns(rows)?;
            let kept = times.iter().enumerate().flat_map(|(row, times)| std::iter::repeat_n(row, *times as usize));
            output.write_rows(&rows, || places_of_rows(origin, keys, kept))
        })?;
    }
    Ok(())
}

/// Tells a writer of CSV its columns, since a line has only those of its own file.
pub(super) fn name_columns(united: Option<&RecordBatch>, output: &mut Output<'_>) -> Result<()> {
    united.map_or(Ok(()), |united| output.write_rows(united, Places::default))
}
