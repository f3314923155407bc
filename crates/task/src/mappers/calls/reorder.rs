//! Puts results that come in any order back into the order of their records.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mapjob_mapper::internal::Place;
use mapjob_model::{Error, Result};

/// What waits behind one slow call goes to disk beyond this size.
const MOST_IN_MEMORY: usize = 16 << 20;
/// With this much waiting, no further call should start.
const MOST_WAITING: usize = 1 << 30;
/// Neighbours are joined up to this size, so that there are few entries and little is copied twice.
const JOINED_SIZE: usize = 64 << 10;

/// Records are numbered from 0, and each range of them gets its bytes once.
pub struct Reorder {
    /// The first record that has not been released.
    next: u64,
    /// By first record, with the record after the last. Entries that have a place are not joined.
    waiting: BTreeMap<u64, (u64, Kept, Option<Place>)>,
    in_memory: usize,
    on_disk: usize,
    scratch: PathBuf,
}

enum Kept {
    Memory(Vec<u8>),
    /// The file goes with its last entry.
    Disk {
        file: Arc<File>,
        start: u64,
        length: usize,
    },
}

impl Reorder {
    pub fn new(scratch: &Path) -> Self {
        Self { next: 0, waiting: BTreeMap::new(), in_memory: 0, on_disk: 0, scratch: scratch.into() }
    }

    pub fn is_full(&self) -> bool {
        self.on_disk > MOST_WAITING
    }

    /// Gives `release` all bytes whose turn has come. Those of neighbouring ranges with no place may come as one.
    pub fn put(
        &mut self,
        (first, end): (u64, u64),
        bytes: &[u8],
        place: Option<Place>,
        mut release: impl FnMut(&[u8], Option<Place>) -> Result<()>,
    ) -> Result<()> {
        if first != self.next {
            self.in_memory += bytes.len();
            match place.filter(|_| !bytes.is_empty()) {
                None => self.join(first, end, bytes),
                place => _ = self.waiting.insert(first, (end, Kept::Memory(bytes.into()), place)),
            }
            return self.spill().map_err(|error| Error::from(error).about(self.scratch.display()));
        }
        release(bytes, place)?;
        self.next = end;
        while let Some((end, kept, place)) = self.waiting.remove(&self.next) {
            let bytes = match kept {
                Kept::Memory(bytes) => {
                    self.in_memory -= bytes.len();
                    bytes
                }
                Kept::Disk { file, start, length } => {
                    let mut bytes = vec![0; length];
                    file.read_exact_at(&mut bytes, start)?;
                    self.on_disk -= length;
                    bytes
                }
            };
            release(&bytes, place)?;
            self.next = end;
        }
        Ok(())
    }

    fn join(&mut self, mut first: u64, mut end: u64, bytes: &[u8]) {
        let mut joined = Vec::new();
        let before = self.waiting.range(..first).next_back().filter(|(_, (end, ..))| *end == first);
        if let Some((&start, _)) = before
            && let Some((_, earlier)) = self.take_if_small(start)
        {
            first = start;
            joined = earlier;
        }
        joined.extend_from_slice(bytes);
        if let Some((later_end, later)) = self.take_if_small(end) {
            end = later_end;
            joined.extend_from_slice(&later);
        }
        if joined.len() >= JOINED_SIZE {
            joined.shrink_to_fit();
        }
        self.waiting.insert(first, (end, Kept::Memory(joined), None));
    }

    fn take_if_small(&mut self, first: u64) -> Option<(u64, Vec<u8>)> {
        let (end, Kept::Memory(bytes), None) = self.waiting.get_mut(&first)? else { return None };
        let taken = (bytes.len() < JOINED_SIZE).then(|| (*end, std::mem::take(bytes)))?;
        self.waiting.remove(&first);
        Some(taken)
    }

    fn spill(&mut self) -> std::io::Result<()> {
        if self.in_memory <= MOST_IN_MEMORY {
            return Ok(());
        }
        let file = Arc::new(tempfile::tempfile_in(&self.scratch)?);
        let mut start = 0;
        for (_, kept, _) in self.waiting.values_mut() {
            if let Kept::Memory(bytes) = kept {
                (&*file).write_all(bytes)?;
                let length = bytes.len();
                *kept = Kept::Disk { file: file.clone(), start, length };
                start += length as u64;
            }
        }
        self.on_disk += std::mem::take(&mut self.in_memory);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_order_of_arrival_gives_the_order_of_the_records_within_the_memory() {
        for (seed, longest) in [(1, 3), (2, 500), (3, 60_000)] {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut end = 0;
            let mut ranges: Vec<_> = (0..1500)
                .map(|index| {
                    let first = end;
                    end += random.u64(1..4);
                    ((first, end), vec![index as u8; random.usize(..longest)])
                })
                .collect();
            let expected = ranges.iter().map(|(_, bytes)| &bytes[..]).collect::<Vec<_>>().concat();
            random.shuffle(&mut ranges);
            let (mut reorder, mut released) = (Reorder::new(&std::env::temp_dir()), Vec::new());
            for (range, bytes) in &ranges {
                reorder.put(*range, bytes, None, |bytes, _| Ok(released.write_all(bytes)?)).unwrap();
                assert!(reorder.in_memory <= MOST_IN_MEMORY);
            }
            assert!(released == expected && reorder.waiting.is_empty() && reorder.on_disk == 0, "seed {seed}");
        }
    }
}
