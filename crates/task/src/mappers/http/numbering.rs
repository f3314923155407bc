//! Finds a service that leaves an item out of a batch and numbers the rest anew, so that `$records[.index]` is another record.
//!
//! A search or a rerank rightly answers fewer records than it got, but it soon shows a gap among its numbers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mapjob_jq::IndexField;
use mapjob_model::{Error, Reason, Result};
use memchr::memmem;

pub(super) struct Numbering {
    /// The field's name in its quotes, as a reply spells it.
    key: String,
    first: usize,
    /// Whether a reply has skipped or repeated a number, as none does whose items are numbered anew.
    has_gap: AtomicBool,
}

/// A reply that has fewer items than its batch has records.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ShortReply {
    items: usize,
    records: usize,
}

impl Numbering {
    /// `is_in_string` is for JSON within a string of the reply, such as a model's.
    pub fn new(IndexField { name, first }: IndexField, is_in_string: bool) -> Self {
        let quote = if is_in_string { r#"\""# } else { r#"""# };
        Self { key: format!("{quote}{name}{quote}"), first, has_gap: false.into() }
    }

    pub fn note(&self, reply: &str, records: usize) -> Option<ShortReply> {
        let mut numbers = self.numbers(reply);
        numbers.sort_unstable();
        let items = numbers.len();
        if !numbers.into_iter().eq(self.first..self.first + items) {
            self.has_gap.store(true, Relaxed);
        }
        (1..records).contains(&items).then_some(ShortReply { items, records })
    }

    /// They are found in the text, since a reply of embeddings is slow to parse a second time.
    fn numbers(&self, reply: &str) -> Vec<usize> {
        let number = |start: usize| {
            let value = reply[start + self.key.len()..].trim_start().strip_prefix(':')?;
            let value = value.trim_start().trim_start_matches(['\\', '"']);
            value.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
        };
        memmem::find_iter(reply.as_bytes(), &self.key).filter_map(number).collect()
    }

    /// Judges a split's shortest reply, when all have come.
    pub fn check(&self, ShortReply { items, records }: ShortReply) -> Result<()> {
        if self.has_gap.load(Relaxed) {
            return Ok(());
        }
        let message = format!(
            "a reply has {items} items for {records} records, and no reply skips a number, so the service may have numbered \
             them anew, and answers would go to the wrong records. To ask again for such batches, set mapper.http.retryIf \
             to `(.data | length) != ($records | length)`, with your list for .data. If the numbers are right, start \
             result with `select((.data | length) <= ($records | length)) |`. The journal has kept the replies"
        );
        Err(Error::new(Reason::MapperFailed, message))
    }
}
