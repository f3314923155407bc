//! Foresees the keys of a JSON object, since the rows of a file mostly have the same ones in the same order.

const MOST_MEMBERS: usize = 1024;
const LONGEST_PREFIX: usize = 256;

/// For each member of the objects read last, the text that led to its value, such as `, "id": `, and what its key stands
/// for. Where that text comes again, one comparison takes the place of checking, unescaping and looking up the key.
pub struct KeyCache<T> {
    known: Vec<(Vec<u8>, T)>,
    limit: usize,
}

impl<T> Default for KeyCache<T> {
    fn default() -> Self {
        Self { known: Vec::new(), limit: MOST_MEMBERS }
    }
}

impl<T: Copy> KeyCache<T> {
    /// For a single object, from which there is nothing to learn.
    pub fn none() -> Self {
        Self { known: Vec::new(), limit: 0 }
    }

    /// The length and the meaning of a member's lead, if `text` starts with it.
    #[inline(always)]
    pub fn find(&self, member: usize, text: &[u8]) -> Option<(usize, T)> {
        let (lead, meaning) = self.known.get(member)?;
        let text = text.get(..lead.len())?;
        // Most prefixes are too short for a call of `memcmp` to pay.
        let is_same = match lead.len() {
            4..8 => lead.first_chunk::<4>() == text.first_chunk() && lead.last_chunk::<4>() == text.last_chunk(),
            8..=16 => lead.first_chunk::<8>() == text.first_chunk() && lead.last_chunk::<8>() == text.last_chunk(),
            _ => lead == text,
        };
        is_same.then_some((lead.len(), *meaning))
    }

    /// `lead` starts after the value before, or with the object if `member` is 0, and its syntax has been checked.
    #[inline]
    pub fn learn(&mut self, member: usize, lead: &[u8], meaning: T) {
        if member >= self.limit || lead.len() > LONGEST_PREFIX {
            return;
        }
        if let Some(known) = self.known.get_mut(member) {
            lead.clone_into(&mut known.0);
            known.1 = meaning;
        } else if member == self.known.len() {
            self.known.push((lead.into(), meaning));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lead_of_any_length_is_found_only_if_every_byte_is_the_same() {
        for length in 1..40 {
            let (mut key_cache, text) = (KeyCache::default(), Vec::from_iter(0..50));
            key_cache.learn(0, &text[..length], 'a');
            assert_eq!(key_cache.find(0, &text), Some((length, 'a')));
            assert_eq!((key_cache.find(1, &text), key_cache.find(0, &text[..length - 1])), (None, None));
            for place in 0..length {
                let mut other = text.clone();
                other[place] = 99;
                assert_eq!(key_cache.find(0, &other), None, "{place} of {length}");
            }
        }
    }

    #[test]
    fn a_lead_is_never_kept_for_another_member() {
        let mut key_cache = KeyCache::default();
        key_cache.learn(0, &[b' '; LONGEST_PREFIX + 1], 0);
        key_cache.learn(1, br#","b":"#, 1);
        assert_eq!(key_cache.find(0, br#","b":"#), None);
    }
}
