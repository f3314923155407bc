//! Keeps a filter that pairs `$records` with a reply by position in step with what the request holds.

use mapjob_jq::{Kept, Positions, Program};
use mapjob_model::spec::Http;
use mapjob_model::{Error, Reason, Result};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::numbering::Numbering;

const WAY_ON: &str = "Make one item of each record, in order, and leave records out with map(select(...)); or send an id, \
                      and join by it in result; or make the same list of $records there, as in [$records[] | {id, part: \
                      .parts[]}][.index]";

#[derive(Default)]
pub(super) struct Pairing {
    /// For each filter of the request that may not make one item of each record, a program that counts them.
    pub counters: Vec<Program>,
    /// Whether the `$records` of `result` are only those that were sent. Those of `retryIf` are whenever any is left out.
    pub narrows_result: bool,
    /// `None` unless `result` trusts the numbers in a reply, whatever its length.
    pub numbering: Option<Numbering>,
    allows_several: bool,
    checks_length: bool,
    /// Whether `result` may find its list within a string.
    reads_text: bool,
}

impl Pairing {
    pub fn new(http: &Http, result: &Program, retry_if: Option<&Program>) -> Result<Self> {
        let of_result = result.positions_of_argument();
        let of_retry_if = retry_if.map_or_else(Positions::default, Program::positions_of_argument);
        if http.batch_size == 1 || !of_result.are_used && !of_retry_if.are_used {
            return Ok(Self::default());
        }
        let mut counters = Vec::new();
        for filter in http.url_from.iter().chain([&http.body]) {
            match Program::kept_by(filter).map_err(|why| Error::new(Reason::InvalidSpec, why))? {
                Kept::All => {}
                Kept::InOrder(counter) => counters.push(*counter),
                Kept::Unknown => return Err(refusal("may drop, repeat or reorder records")),
            }
        }
        let is_length_tested = of_result.is_length_tested || of_retry_if.is_length_tested;
        let trusts_length = of_result.are_used && !of_result.are_scaled && !is_length_tested;
        let index_field = of_result.index_field.filter(|_| trusts_length);
        Ok(Self {
            counters,
            narrows_result: of_result.are_used,
            numbering: index_field.map(|field| Numbering::new(field, http.result.contains("fromjson"))),
            allows_several: of_result.are_scaled,
            checks_length: of_result.are_counted && trusts_length,
            reads_text: ["fromjson", "split", "scan"].iter().any(|name| http.result.contains(name)),
        })
    }

    /// The places of the records that have no item in the request. `counts` has what each of [`Self::counters`] gave.
    pub fn left_out(&self, counts: &[Vec<u8>]) -> Result<Vec<usize>> {
        let mut lists = Vec::new();
        for json in counts {
            let records: Vec<Vec<Vec<IgnoredAny>>> = serde_json::from_slice(json).expect("a counter gives such arrays");
            let list = |list: usize| records.iter().map(|lists| lists[list].len()).collect::<Vec<_>>();
            lists.extend((0..records.first().map_or(0, Vec::len)).map(list));
        }
        let Some((first, others)) = lists.split_first() else { return Ok(Vec::new()) };
        if others.iter().any(|other| other != first) {
            return Err(refusal("makes lists that hold different records"));
        }
        let most = first.iter().copied().max().unwrap_or_default();
        let is_even = self.allows_several && first.iter().all(|count| [0, most].contains(count));
        if most > 1 && !is_even {
            return Err(refusal("makes several items of one record"));
        }
        Ok((0..first.len()).filter(|place| first[*place] == 0).collect())
    }

    /// Whether `result` would count its way through a reply that has more or fewer items than were sent.
    pub fn is_out_of_step(&self, reply: &str, sent: usize) -> bool {
        let lacks_list = || serde_json::from_str(reply).is_ok_and(|reply| !self.has_list(&reply, sent, false));
        self.checks_length && sent > 0 && lacks_list()
    }

    /// The arrays within one of several items are that item's own, unless they are in a string.
    fn has_list(&self, value: &Value, length: usize, is_in_item: bool) -> bool {
        match value {
            Value::Array(items) => {
                let has_list = |item| self.has_list(item, length, is_in_item || items.len() > 1);
                !is_in_item && items.len() == length || items.iter().any(has_list)
            }
            Value::Object(fields) => {
                let is_list = fields.iter().all(|(name, item)| item.is_object() || name.parse::<u64>().is_ok());
                let has_list = |field| self.has_list(field, length, is_in_item);
                !is_in_item && is_list && fields.len() == length || fields.values().any(has_list)
            }
            Value::String(text) if self.reads_text => {
                // A model may put words or a fence around its JSON.
                let start = text.find(['[', '{']).unwrap_or(text.len());
                match serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>().next() {
                    Some(Ok(inner)) if self.has_list(&inner, length, false) => true,
                    _ => text.lines().filter(|line| !line.trim().is_empty()).count() == length,
                }
            }
            _ => false,
        }
    }
}

fn refusal(what: &str) -> Error {
    let message = format!(
        "mapper.http pairs $records with the reply by position, but body or urlFrom {what}, so answers would go to the wrong \
         ones. {WAY_ON}"
    );
    Error::new(Reason::InvalidSpec, message)
}
