//! Output of `format: jsonl`.

use arrow_array::RecordBatch;
use mapjob_mapper::internal::Misfits;
use mapjob_model::Result;
use serde::de::IgnoredAny;

use crate::RecordWriter;
use crate::refusal::Refusal;

/// Gives a writer of lines only those that are JSON.
pub(crate) struct CheckedJson<W> {
    lines: W,
    count: u64,
    misfits: Misfits,
}

impl<W> CheckedJson<W> {
    pub fn new(lines: W) -> Self {
        Self { lines, count: 0, misfits: Misfits::default() }
    }
}

impl<W: RecordWriter> RecordWriter for CheckedJson<W> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let mut start = 0;
        let mut unwritten = 0;
        for end in memchr::memchr_iter(b'\n', lines) {
            self.count += 1;
            if let Err(why) = check(&lines[start..end]) {
                Refusal::Misfit(why).settle(self.count, &mut self.misfits)?;
                self.lines.write_lines(&lines[unwritten..start])?;
                unwritten = end + 1;
            }
            start = end + 1;
        }
        self.lines.write_lines(&lines[unwritten..])
    }

    fn misfits(&mut self) -> Option<&mut Misfits> {
        Some(&mut self.misfits)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        crate::rows_as_json(rows, |lines, _| self.write_lines(lines))
    }

    fn finish(&mut self) -> Result<()> {
        self.lines.finish()
    }
}

fn check(line: &[u8]) -> Result<(), String> {
    let text = simdutf8::basic::from_utf8(line).map_err(|_| "is not UTF-8, which `format: jsonl` needs")?;
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(()),
        Err(_) if text.trim().is_empty() => {
            Err("is blank, which is not JSON. To pass over the input's blank lines, read it with `format: jsonl`"
                .into())
        }
        Err(error) => Err(format!(
            "is not JSON, from column {}. A mapper's log belongs on stderr; to write any text, set the output's `format: lines`",
            error.column()
        )),
    }
}
