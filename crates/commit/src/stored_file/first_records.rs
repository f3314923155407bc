//! Digests of a file's first records. They are stored, so how they are made must not change.

use mapjob_formats::Opening;

/// An odd number whose powers weigh the pieces by their places.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct FirstRecords {
    header: u64,
    /// The weighted sum of the hashes of no piece, of the first, of the first two, and so on.
    sums: Vec<u64>,
    /// See [`Opening::lasting`].
    pub length: usize,
}

impl FirstRecords {
    pub(super) fn of(opening: &Opening) -> Self {
        let mut sums = vec![0_u64];
        for (place, piece) in opening.pieces.iter().enumerate() {
            sums.push(sums[place].wrapping_mul(BASE).wrapping_add(hash(piece)));
        }
        Self { header: hash(&opening.header), sums, length: opening.lasting }
    }

    /// What identifies the file.
    pub fn digest(&self) -> String {
        self.digest_of(0, self.length)
    }

    /// Each digest that the file may have had before it grew, and the one that it has.
    pub fn earlier_digests(&self) -> impl Iterator<Item = String> {
        (1..=self.length).map(|length| self.digest_of(0, length))
    }

    /// Whether it starts with the records of a file that had this `length` and `digest`.
    pub fn starts_with(&self, length: usize, digest: &str) -> bool {
        length < self.sums.len() && self.digest_of(0, length) == digest
    }

    /// The same, but other records may come before them.
    pub fn contains(&self, length: usize, digest: &str) -> bool {
        (0..self.sums.len().saturating_sub(length)).any(|start| self.digest_of(start, length) == digest)
    }

    fn digest_of(&self, start: usize, length: usize) -> String {
        let before = self.sums[start].wrapping_mul(BASE.wrapping_pow(length as u32));
        format!("{:016x}", self.sums[start + length].wrapping_sub(before) ^ self.header)
    }
}

fn hash(bytes: &[u8]) -> u64 {
    u128::from_be_bytes(crate::digest::of(bytes)) as u64
}
