//! `format: file` into lines or rows: the command runs once for each file, and what it prints is that file's output.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use mapjob_mapper::internal::{BlockMapper, map_blocks};
use mapjob_mapper::{Input, MapRunner, Origin, Output, Records, TaskContext};
use mapjob_model::Result;

use super::convert::{Converter, Makes};
use crate::subprocess::lines::Lines;

/// Its records are the paths of copies, each in a folder of its own.
pub(super) struct FileLines;

impl MapRunner for FileLines {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let converter = Converter::new(task, Makes::OneFile);
        map_blocks(task, input, output, || Ok(EachFile { converter: &converter, scratch: &task.scratch }))
    }
}

struct EachFile<'a> {
    converter: &'a Converter<'a>,
    scratch: &'a Path,
}

impl BlockMapper for EachFile<'_> {
    /// The lines wait in a file until the command has succeeded, so a bad file gives none.
    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        for record in records.iter() {
            let copy = Path::new(OsStr::from_bytes(record.value));
            let folder = tempfile::tempdir_in(self.scratch)?;
            let printed = folder.path().join("lines");
            if self.converter.convert(origin, copy, &printed)? {
                output.set_source(Some(&origin.source))?;
                output.set_key(record.key);
                let mut write = |lines: &[u8]| output.emit_lines(lines);
                let mut printed = File::open(printed)?;
                let mut lines = Lines::default();
                while lines.read(&mut printed, &mut write)? {}
                lines.finish(write)?;
                // So that a line which does not fit the output is laid to its own file.
                output.flush().map_err(|error| error.about(&origin.source))?;
            }
            // The attempt's end removes whatever this leaves.
            copy.parent().filter(|own| own.starts_with(self.scratch)).map(fs::remove_dir_all);
        }
        Ok(())
    }
}
