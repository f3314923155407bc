//! The job with no mapper.

use mapjob_mapper::{Block, Input, MapRunner, Output, TaskContext};
use mapjob_model::Result;

use super::places::{each_record, places_of_rows};

pub(super) struct PassThrough;

impl MapRunner for PassThrough {
    fn run(&self, _: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        while input.next_origin()?.is_some() {
            input.read_with_keys(|origin, block, keys| match block {
                Block::Text(records) if records.terminator == b"\n" && !output.wants_places() => {
                    output.write_lines(records.bytes, records.count)
                }
                Block::Text(records) => each_record(origin, records, output, |record, output| output.emit(record)),
                Block::Rows(rows) => output.write_rows(&rows, || places_of_rows(origin, keys, 0..rows.num_rows())),
                Block::Bad(_) => unreachable!("the input reports bad records itself"),
            })?;
        }
        Ok(())
    }

    fn takes_rows(&self, _: &TaskContext, writer_takes_rows: bool) -> bool {
        writer_takes_rows
    }
}
