use mapjob_mapper::{Key, Keys, Records};

/// A block's records and keys while a reader gathers them. Its memory is reused from block to block.
#[derive(Default)]
pub(crate) struct Gathered {
    pub bytes: Vec<u8>,
    offsets: Vec<u64>,
    places: Vec<(u64, u64)>,
}

impl Gathered {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.clear();
        self.places.clear();
    }

    pub fn count(&self) -> usize {
        self.offsets.len() + self.places.len()
    }

    /// Counts one more record, which the caller has put in `bytes`.
    #[inline]
    pub fn push_key(&mut self, key: Key<'static>) {
        match key {
            Key::Number(offset) => self.offsets.push(offset),
            Key::InBlock(block, offset) => self.places.push((block, offset)),
            Key::Json(_) => unreachable!("only tables have JSON keys"),
        }
    }

    pub fn keys(&self) -> Keys<'_> {
        if self.places.is_empty() { Keys::Offsets(&self.offsets) } else { Keys::InBlocks(&self.places) }
    }

    pub fn records<'a>(&'a self, terminator: &'a [u8]) -> Records<'a> {
        Records { bytes: &self.bytes, terminator, count: self.count() as u64, keys: self.keys() }
    }
}
