//! The input of the command's current run, kept on disk so that any range of its records can be given again.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use mapjob_mapper::{BadRecord, Records};
use mapjob_model::Result;

use super::keys::write_key;
use super::sink::ScratchFile;

/// Records are given again in pieces of up to this many bytes, or one at a time if they are longer.
const PIECE: u64 = 1 << 20;
const ENTRY: u64 = 16;

pub(super) struct Spool {
    /// What the command was given.
    stdin: ScratchFile,
    /// The records' keys as text, side by side.
    keys: ScratchFile,
    /// For each record, where it ends in `stdin` and in `keys`.
    index: ScratchFile,
    end: Place,
    count: u64,
    /// Each source with the number of its first record.
    sources: Vec<(u64, String)>,
    terminator: Vec<u8>,
    /// Whether each record in `stdin` starts with its key and a tab.
    is_keyed: bool,
}

#[derive(Clone, Copy, Default)]
struct Place {
    stdin: u64,
    keys: u64,
}

impl Spool {
    pub(super) fn new(folder: &Path, is_keyed: bool) -> Result<Self> {
        let stdin = ScratchFile::new(folder)?;
        let keys = ScratchFile::new(folder)?;
        let index = ScratchFile::new(folder)?;
        Ok(Self { stdin, keys, index, end: Place::default(), count: 0, sources: vec![], terminator: vec![], is_keyed })
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// The bytes on disk.
    pub(super) fn size(&self) -> u64 {
        self.end.stdin + self.end.keys + self.count * ENTRY
    }

    pub(super) fn append(&mut self, source: &str, records: Records<'_>, stdin: &[u8]) -> Result<()> {
        if self.sources.last().is_none_or(|(_, last)| last != source) {
            self.sources.push((self.count, source.into()));
            self.terminator = records.terminator.into();
        }
        let mut keys = Vec::new();
        let mut index = Vec::with_capacity((records.count * ENTRY) as usize);
        for record in records.iter() {
            let key_start = keys.len();
            write_key(record.key, &mut keys);
            let key = keys.len() - key_start;
            let prefix = if self.is_keyed { key + 1 } else { 0 };
            self.end.stdin += (prefix + record.value.len() + records.terminator.len()) as u64;
            self.end.keys += key as u64;
            index.extend_from_slice(&self.end.stdin.to_le_bytes());
            index.extend_from_slice(&self.end.keys.to_le_bytes());
        }
        self.count += records.count;
        self.stdin.append(stdin)?;
        self.keys.append(&keys)?;
        self.index.append(&index)
    }

    pub(super) fn clear(&mut self) -> Result<()> {
        self.end = Place::default();
        self.count = 0;
        self.sources.clear();
        [&mut self.stdin, &mut self.keys, &mut self.index].into_iter().try_for_each(ScratchFile::clear)
    }

    /// Gives `each` whole records and their terminator, until it returns false.
    pub(super) fn replay(&self, records: Range<u64>, mut each: impl FnMut(&[u8], &[u8]) -> Result<bool>) -> Result<()> {
        let mut first = records.start;
        while first < records.end {
            let start = self.start_of(first)?.stdin;
            let mut count = records.end - first;
            while count > 1 && self.start_of(first + count)?.stdin - start > PIECE {
                count /= 2;
            }
            first += count;
            if !each(&read(&self.stdin, start..self.start_of(first)?.stdin)?, &self.terminator)? {
                break;
            }
        }
        Ok(())
    }

    /// A record as a bad one, and its source.
    pub(super) fn bad_record(&self, number: u64, error: String) -> Result<(&str, BadRecord)> {
        let start = self.start_of(number)?;
        let end = self.start_of(number + 1)?;
        let key = String::from_utf8_lossy(&read(&self.keys, start.keys..end.keys)?).into_owned();
        let prefix = if self.is_keyed { end.keys - start.keys + 1 } else { 0 };
        let bytes = read(&self.stdin, start.stdin + prefix..end.stdin - self.terminator.len() as u64)?;
        let (_, source) = &self.sources[self.sources.partition_point(|(first, _)| *first <= number) - 1];
        Ok((source, BadRecord { key, error, bytes }))
    }

    fn start_of(&self, number: u64) -> Result<Place> {
        let Some(previous) = number.checked_sub(1) else { return Ok(Place::default()) };
        let mut entry = [[0; 8]; 2];
        self.index.file.read_exact_at(entry.as_flattened_mut(), previous * ENTRY)?;
        let [stdin, keys] = entry.map(u64::from_le_bytes);
        Ok(Place { stdin, keys })
    }
}

fn read(from: &ScratchFile, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    from.file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes)
}
