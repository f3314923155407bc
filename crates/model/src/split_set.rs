use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::reason::Reason;

/// A set of split numbers, one bit each. It is stored as half-open runs: `[[0,37],[40,41]]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(u32, u32)>", into = "Vec<(u32, u32)>")]
pub struct SplitSet {
    words: Vec<u64>,
    /// The number of set bits in `words`.
    len: u32,
}

impl SplitSet {
    /// The most splits that a job may have.
    pub const MAX_SPLITS: u32 = 1_000_000;

    /// Fails if a plan of `count` splits is past the limit.
    pub fn check_count(count: usize) -> Result<()> {
        if count <= Self::MAX_SPLITS as usize {
            return Ok(());
        }
        let message =
            format!("the plan has over {} splits; raise splitSize, maxFilesPerSplit or rowsPerSplit", Self::MAX_SPLITS);
        Err(Error::new(Reason::LimitExceeded, message))
    }

    /// Returns whether the split is new to the set.
    pub fn insert(&mut self, split: u32) -> bool {
        let new = !self.contains(split);
        let word = split as usize / 64;
        if word >= self.words.len() {
            self.words.resize(word + 1, 0);
        }
        self.words[word] |= 1 << (split % 64);
        self.len += u32::from(new);
        new
    }

    pub fn contains(&self, split: u32) -> bool {
        self.words.get(split as usize / 64).is_some_and(|word| word >> (split % 64) & 1 == 1)
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        (0..self.words.len() as u32 * 64).filter(|&split| self.contains(split))
    }
}

impl FromIterator<u32> for SplitSet {
    fn from_iter<I: IntoIterator<Item = u32>>(splits: I) -> Self {
        let mut set = Self::default();
        for split in splits {
            set.insert(split);
        }
        set
    }
}

impl From<Vec<(u32, u32)>> for SplitSet {
    fn from(runs: Vec<(u32, u32)>) -> Self {
        // The runs come from a ledger that the job's owner can write: clamping keeps the work linear.
        let mut floor = 0;
        runs.into_iter()
            .flat_map(|(start, end)| {
                let run = start.max(floor)..end.min(Self::MAX_SPLITS);
                floor = floor.max(run.end);
                run
            })
            .collect()
    }
}

impl From<SplitSet> for Vec<(u32, u32)> {
    fn from(set: SplitSet) -> Self {
        let mut runs: Self = Vec::new();
        for split in set.iter() {
            match runs.last_mut() {
                Some((_, end)) if *end == split => *end += 1,
                _ => runs.push((split, split + 1)),
            }
        }
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_stored_as_runs() {
        let set: SplitSet = [0, 1, 2, 64, 2, 200].into_iter().collect();
        let stored = serde_json::to_string(&set).unwrap();
        assert_eq!(stored, "[[0,3],[64,65],[200,201]]");
        assert_eq!(serde_json::from_str::<SplitSet>(&stored).unwrap(), set);
        assert_eq!(set.len(), 5);
    }
}
