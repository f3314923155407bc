//! How an output's `schema` may change from run to run: it may gain columns, and nothing else.

use std::collections::VecDeque;

use mapjob_model::clip_end;
use serde_json::json;

/// How many choices of columns are tried against a digest. They cover every choice among 12, and any two added to 88.
const MOST_CHOICES: usize = 1 << 12;

/// A name and a type.
pub type Column = [String; 2];

/// How readers find a column in a part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FoundBy {
    Name,
    /// By the header's name, where many readers still expect one order.
    NameInOrder,
    Place,
}

/// What keeps parts with the `later` columns from being read with the `earlier` ones, as the subject of "is different".
pub fn first_change(earlier: &[Column], later: &[Column], found_by: FoundBy) -> Option<String> {
    let mut next = 0;
    for [name, kind] in earlier {
        let shown = clip_end(name, 100);
        let Some(place) = later.iter().position(|[other, _]| other == name) else {
            return Some(format!("output.files.schema, which no longer has the column {shown:?},"));
        };
        if later[place][1] != *kind {
            return Some(format!(
                "the type of column {shown:?} in output.files.schema, which was {},",
                clip_end(kind, 200)
            ));
        }
        let is_moved = match found_by {
            FoundBy::Name => false,
            FoundBy::NameInOrder => place < next,
            FoundBy::Place => place != next,
        };
        if is_moved {
            return Some(format!("the place of column {shown:?} in output.files.schema"));
        }
        next = place + 1;
    }
    None
}

/// The columns among `later` that have this digest. An earlier release stored no more of a schema than that.
pub fn with_digest(digest: &str, later: &[Column]) -> Option<Vec<Column>> {
    let has_digest = |columns: &[&Column]| crate::digest::short(json!(columns).to_string()) == digest;
    let all: Vec<_> = later.iter().collect();
    if let Some(length) = (1..=all.len()).rfind(|&length| has_digest(&all[..length])) {
        return Some(later[..length].to_vec());
    }
    // Each choice, with the place from which further columns may be left out.
    let mut choices = VecDeque::from([(all, 0)]);
    let mut tried = 0;
    while let Some((columns, from)) = choices.pop_front().filter(|(columns, _)| columns.len() > 1) {
        for at in (from..columns.len()).take(MOST_CHOICES - tried) {
            let fewer = [&columns[..at], &columns[at + 1..]].concat();
            if has_digest(&fewer) {
                return Some(fewer.into_iter().cloned().collect());
            }
            tried += 1;
            choices.push_back((fewer, at));
        }
    }
    None
}
