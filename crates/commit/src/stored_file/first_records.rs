//! Digests of a file's first records. They are stored, so how they are made must not change.

use mapjob_formats::Opening;

use crate::digest::number as hash;

/// An odd number whose powers weigh the pieces by their places.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
/// The lowest bits of a digest say how many pieces it covers.
const LENGTH_BITS: u32 = 10;

pub struct FirstRecords {
    header: u64,
    /// The weighted sum of the hashes of no piece, of the first, of the first two, and so on.
    sums: Vec<u64>,
    /// See [`Opening::lasting`].
    length: usize,
}

impl FirstRecords {
    pub(crate) fn of(opening: &Opening) -> Self {
        let mut sums = vec![0_u64];
        for (place, piece) in opening.pieces.iter().enumerate() {
            sums.push(sums[place].wrapping_mul(BASE).wrapping_add(hash(piece)));
        }
        Self { header: hash(&opening.header), sums, length: opening.lasting }
    }

    /// What identifies the file.
    pub fn digest(&self) -> u64 {
        self.digest_of(0, self.length)
    }

    /// Each digest that the file may have had before it grew, and the one that it has.
    pub fn earlier_digests(&self) -> impl Iterator<Item = u64> {
        (1..=self.length).map(|length| self.digest_of(0, length))
    }

    /// Whether it has the records of a file that had this `digest`, though others may come before them.
    pub fn contains(&self, digest: u64) -> bool {
        let length = (digest % (1 << LENGTH_BITS)) as usize;
        (0..self.sums.len().saturating_sub(length)).any(|start| self.digest_of(start, length) == digest)
    }

    fn digest_of(&self, start: usize, length: usize) -> u64 {
        let before = self.sums[start].wrapping_mul(BASE.wrapping_pow(length as u32));
        ((self.sums[start + length].wrapping_sub(before) ^ self.header) << LENGTH_BITS) | length as u64
    }
}
