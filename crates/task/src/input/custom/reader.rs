//! The records that `COMMAND read SPLIT` prints, with a watch for the mistakes that a new command makes.

use std::sync::Arc;

use mapjob_formats::{CsvState, ReadOptions};
use mapjob_mapper::{Block, Reading, RecordReader};
use mapjob_model::{Error, Reason, Result, Warning, abridge};

use super::listing::Line;
use super::printed::Printed;
use crate::input::source::counted;
use crate::subprocess::launch::Launch;

const LINES_ONLY: &str = "input.custom.command must print a record a line in UTF-8, and its log on stderr";

pub(super) struct CommandReader {
    lines: Box<dyn RecordReader>,
    split_json: String,
    has_records: bool,
}

impl CommandReader {
    pub fn open(launch: Launch, split_json: &str, options: &ReadOptions, reading: &Reading) -> Result<Self> {
        let source = counted(Arc::new(Printed { launch, reporter: reading.reporter.clone() }), reading);
        let name = abridge(split_json, 300);
        let range = 0..source.size();
        let options = options.clone().advising(LINES_ONLY);
        let lines = mapjob_formats::open_reader(&options, &name, source, range, CsvState::default(), reading.shape);
        let lines = lines.map_err(|error| match error.reason {
            // The reader's own advice names settings of files, which a custom input does not have.
            Reason::CorruptInput => Error::new(error.reason, format!("{name}: what was printed starts as other data does, such as gzip, UTF-16 or a JSON array; {LINES_ONLY}")),
            _ => error,
        })?;
        Ok(Self { lines, split_json: split_json.into(), has_records: false })
    }
}

impl RecordReader for CommandReader {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let block = self.lines.next_block()?;
        let is_first = block.is_some() && !std::mem::replace(&mut self.has_records, true);
        let is_own_line =
            |line| serde_json::from_slice(line).is_ok_and(|line: Line| line.split.get() == self.split_json);
        if matches!(&block, Some(Block::Text(records)) if is_first && records.iter().any(|record| is_own_line(record.value)))
        {
            let message =
                "input.custom.command listed its splits when it was called with `read`; it must look at its arguments";
            return Err(Error::new(Reason::InputFailed, message));
        }
        Ok(block)
    }

    fn warnings(&self) -> Vec<Warning> {
        let message = "input.custom.command printed no record for some split, which now counts as read; if it should have, \
                       check what it does when it is called with `read`";
        self.lines
            .warnings()
            .into_iter()
            .chain((!self.has_records).then(|| Warning::new("EmptySplit", message)))
            .collect()
    }
}
