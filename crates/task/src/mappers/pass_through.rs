//! The job with no mapper.

use mapjob_mapper::{Block, Input, MapRunner, Output, TaskContext};
use mapjob_model::Result;

pub(super) struct PassThrough;

impl MapRunner for PassThrough {
    fn run(&self, _: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        while input.next_origin()?.is_some() {
            input.read(|_, block| match block {
                Block::Text(records) if records.terminator == b"\n" => output.write_lines(records.bytes, records.count),
                Block::Text(records) => records.iter().try_for_each(|record| output.emit(record.value)),
                Block::Rows(rows) => {
                    output.flush()?;
                    output.write(rows.num_rows() as u64, |writer| writer.write_rows(&rows))
                }
                Block::Bad(_) => unreachable!("the input reports bad records itself"),
            })?;
        }
        Ok(())
    }
}
