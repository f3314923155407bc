//! The built-in `grep`.

use mapjob_formats::typed;
use mapjob_mapper::internal::{BlockMapper, map_blocks};
use mapjob_mapper::{Input, Keys, MapRunner, Origin, Output, RecordBatch, Records, TaskContext};
use mapjob_model::{Pushdown, Result};

use super::choice::{self, Chooser};
use super::pattern::Pattern;
use super::places::each_record;

#[derive(Clone)]
pub(super) struct Grep(Pattern);

impl Grep {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        Pattern::new("mapper.grep", pattern).map(Self)
    }
}

impl MapRunner for Grep {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let united = task.stage.takes.united.as_deref();
        if task.stage.takes.is_typed {
            return choice::run(&mut self.clone(), united, input, output);
        }
        choice::name_columns(united, output)?;
        map_blocks(task, input, output, || Ok(self.clone()))
    }

    fn pushdown(&self) -> Pushdown {
        Pushdown { adds_absent_columns: true, ..Pushdown::default() }
    }
}

impl Chooser for Grep {
    fn choose_rows(&mut self, _: &Origin, rows: &RecordBatch, _: Keys<'_>, _: &mut Output<'_>) -> Result<Vec<u32>> {
        let mut lines = Vec::new();
        typed::some_as_json(rows, &Vec::from_iter(0..rows.num_rows() as u32), &mut lines)?;
        let records = Records::numbered(&lines, 0).iter().zip(0..);
        Ok(records.filter(|(record, _)| self.0.record.is_match(record.value)).map(|(_, row)| row).collect())
    }
}

impl BlockMapper for Grep {
    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        if records.terminator != b"\n" || output.wants_places() {
            return each_record(origin, records, output, |record, output| {
                if self.0.record.is_match(record) { output.emit(record) } else { Ok(()) }
            });
        }
        let mut from = 0;
        while let Some(line) = self.0.next_line(records.bytes, from) {
            from = line.end + 1;
            output.emit(&records.bytes[line])?;
        }
        Ok(())
    }
}
