//! How a call is known again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};

use mapjob_mapper::internal::{CallKey, KeyKind};
use mapjob_mapper::{Key, Record};
use sha2::{Digest, Sha256};

/// All that makes a call the same call, part by part.
#[derive(Clone, Default)]
pub struct CallDigest(Sha256);

impl CallDigest {
    #[must_use]
    pub fn and(self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        Self(self.0.chain_update((part.len() as u64).to_le_bytes()).chain_update(part))
    }

    /// Adds all that `file` holds.
    pub fn and_all(self, file: File) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(256 << 10, file);
        let mut content = Sha256::new();
        while let length @ 1.. = file.fill_buf()?.len() {
            content.update(file.buffer());
            file.consume(length);
        }
        Ok(self.and(content.finalize()))
    }

    pub fn key(self) -> CallKey {
        let digest = self.0.finalize();
        std::array::from_fn(|index| digest[index])
    }
}

/// How often each record has come, by its digest, where a key need not be unique.
pub struct Repeats {
    keys: KeyKind,
    counts: HashMap<u64, u32>,
}

impl Repeats {
    pub fn new(keys: KeyKind) -> Self {
        Self { keys, counts: HashMap::new() }
    }

    /// Returns how many equal records with the same key have come before this one, unless no other can have its key.
    pub fn count(&mut self, record: Record<'_>) -> Option<u32> {
        if self.keys != KeyKind::Inherited && !matches!(record.key, Key::Json(_)) {
            return None;
        }
        let digest = u128::from_le_bytes(CallDigest::default().and(record.key.to_string()).and(record.value).key());
        Some(*self.counts.entry(digest as u64).and_modify(|count| *count += 1).or_default())
    }
}
