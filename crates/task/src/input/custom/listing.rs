//! From what `COMMAND splits` prints to a plan.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, LazyLock};

use mapjob_commit::digest;
use mapjob_formats::Source;
use mapjob_mapper::Reporter;
use mapjob_mapper::internal::{SplitSource, Splits};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::task::AttemptId;
use mapjob_model::{Error, InputSplit, ListedSplit, NodeLabels, Reason, Result, Size, SplitSet, clip_end, redaction};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::printed::Printed;
use crate::attempt::Attempt;
use crate::subprocess::launch::Launch;

/// A split becomes one argument of a program, and is quoted wherever it is named.
const LARGEST_SPLIT: usize = 32 << 10;
const LARGEST_LISTING: u64 = 256 << 20;
const DEEPEST: usize = 64;
/// A shorter value of a Secret may stand in a split by chance, as in a number.
const SHORTEST_SECRET: usize = 8;
const MOST_LABELS: usize = 8;
const MOST_LOCATIONS: usize = 16;
/// A trial run is one split, which holds the first few.
const TRIAL_BYTES: usize = 256 << 10;
const FORM: &str =
    r#"each line must be {"split": ANY}, optionally with "length" and "nodeLabels"; print anything else to stderr"#;

/// One line of the protocol.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Line {
    pub split: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_labels: Option<Near>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Near {
    One(NodeLabels),
    /// Nodes that match any of these.
    Any(Vec<NodeLabels>),
}

#[derive(Default)]
pub(super) struct Listing {
    /// Each with its locations, which many share.
    pub splits: Vec<(ListedSplit, Arc<[NodeLabels]>)>,
}

impl Listing {
    pub fn into_trial(mut self) -> Self {
        let mut room = TRIAL_BYTES;
        let rest = self.splits.split_off(1);
        let fitting = rest.into_iter().map_while(|(split, _)| {
            room = room.checked_sub(split.split_json.len())?;
            Some(split.split_json)
        });
        self.splits[0].0.more = fitting.collect();
        self
    }
}

impl SplitSource for Listing {
    fn splits(&self) -> Splits<'_> {
        Box::new(self.splits.iter().map(|(split, near)| InputSplit { extent: split.into(), locations: near.to_vec() }))
    }
}

/// Runs the command, under the job's `progressTimeout`. Dropping the future kills it.
pub(super) async fn list(spec: &MapJobSpec, launch: Launch) -> Result<Listing> {
    struct Cancel(Reporter);
    impl Drop for Cancel {
        fn drop(&mut self) {
            self.0.cancel(Error::new(Reason::Interrupted, "planning was stopped"));
        }
    }
    let attempt = Attempt::new(AttemptId { split: 0, attempt: 1 }, spec);
    let printed = Printed { launch, reporter: attempt.reporter.clone() };
    let _cancel = Cancel(attempt.reporter.clone());
    let listed = attempt.on_thread(spec.progress_timeout, move || parse(printed.open(0..0)?)).await;
    listed.map_err(|error| error.about("listing the splits"))
}

fn parse(printed: impl Read) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut seen = HashMap::new();
    let mut locations = BTreeMap::<Vec<_>, Arc<[_]>>::new();
    let mut total = 0;
    for (line, number) in BufReader::new(printed).split(b'\n').zip(1_usize..) {
        let line = line?;
        total += line.len() as u64 + 1;
        if total > LARGEST_LISTING {
            let message = format!(
                "input.custom.command printed more than {}; make splits larger, or their JSON shorter",
                Size(LARGEST_LISTING)
            );
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
        if line.is_empty() {
            continue;
        }
        let wrong = |why: String| {
            Error::new(Reason::InputFailed, format!("line {number} that input.custom.command printed {why}"))
        };
        let (split, id, near) = parse_line(line).map_err(wrong)?;
        if let Some(first) = seen.insert(id, number) {
            return Err(wrong(format!("has the split of line {first} again, so its records would be read twice")));
        }
        SplitSet::check_count(listing.splits.len() + 1)?;
        listing
            .splits
            .push((split, locations.entry(near).or_insert_with_key(|near| Arc::from(near.as_slice())).clone()));
    }
    Ok(listing)
}

/// The error follows "the line". It quotes no value, since a stray line may hold a secret.
fn parse_line(line: &[u8]) -> Result<(ListedSplit, [u8; 16], Vec<NodeLabels>), String> {
    let Ok(fields) = serde_json::from_slice::<BTreeMap<String, &RawValue>>(line) else {
        return Err(format!("is not a JSON object; {FORM}"));
    };
    if let Some(key) = fields.keys().find(|key| !["split", "length", "nodeLabels"].contains(&key.as_str())) {
        return Err(format!("has the key {:?}; {FORM}", clip_end(key, 50)));
    }
    let Line { split, length, node_labels } = serde_json::from_slice(line).map_err(|_| match fields.contains_key("split") {
        true => "has a key twice, a length that is no whole number of bytes, or nodeLabels that are no object of strings".into(),
        false => format!("has no split; {FORM}"),
    })?;
    if split.get().len() > LARGEST_SPLIT {
        return Err(format!(
            "has a split of more than {}; a split says where records are, and holds none",
            Size(LARGEST_SPLIT as u64)
        ));
    }
    if redaction::find(line).iter().any(|secret| secret.len() >= SHORTEST_SECRET) {
        return Err("holds a value from a Secret, which the ledger and status would show; leave it out of the split, \
                    and take it from the environment in `read`"
            .into());
    }
    let mut near = match node_labels {
        None => Vec::new(),
        Some(Near::One(labels)) => vec![labels],
        Some(Near::Any(all)) => all,
    };
    near.retain(|labels| !labels.is_empty());
    if near.len() > MOST_LOCATIONS || !near.iter().all(are_labels) {
        return Err(format!("has nodeLabels that Kubernetes would refuse, or more than {MOST_LABELS} of them"));
    }
    let mut canonical = String::new();
    write_canonical(&split, DEEPEST, &mut canonical)
        .ok_or(format!("has a split that is nested over {DEEPEST} deep, or is not Unicode"))?;
    let id = digest::of(canonical);
    let listed = ListedSplit {
        split_json: split.get().into(),
        id: format!("{:032x}", u128::from_be_bytes(id)),
        length,
        more: Vec::new(),
    };
    Ok((listed, id, near))
}

fn are_labels(labels: &NodeLabels) -> bool {
    const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
    const DOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [format!("^({DOMAIN}/)?{NAME}$"), format!("^({NAME})?$")]
            .map(|form| Regex::new(&form).expect("the pattern is fixed"))
    });
    let is_label =
        |(key, value): (&String, &String)| key.len() <= 253 && FORMS[0].is_match(key) && FORMS[1].is_match(value);
    labels.len() <= MOST_LABELS && labels.iter().all(is_label)
}

/// One spelling for each value. Numbers stay as they are written, since parsing would round long ones to the same.
fn write_canonical(value: &RawValue, depth: usize, to: &mut String) -> Option<()> {
    let text = value.get();
    let depth = depth.checked_sub(1)?;
    match text.as_bytes().first()? {
        b'{' => {
            to.push('{');
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()? {
                *to += &serde_json::Value::from(key).to_string();
                write_canonical(value, depth, to)?;
            }
            to.push('}');
        }
        b'[' => {
            to.push('[');
            for item in serde_json::from_str::<Vec<&RawValue>>(text).ok()? {
                write_canonical(item, depth, to)?;
            }
            to.push(']');
        }
        b'"' => *to += &serde_json::from_str::<serde_json::Value>(text).ok()?.to_string(),
        _ => *to += text,
    }
    to.push(',');
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(split: &str) -> String {
        parse_line(format!(r#"{{"split": {split}}}"#).as_bytes()).unwrap().0.id
    }

    #[test]
    fn a_split_is_known_by_its_value_and_not_by_its_spelling() {
        assert_eq!(id(r#"{"a": [1, "\u00e9"], "b": null}"#), id(r#"{"b":null,"a":[1,"é"]}"#));
        // Histories hold these, so they are the same in every release.
        assert_eq!(id("1"), format!("{:032x}", u128::from_be_bytes(digest::of("1,"))));
        let different =
            ["1", "\"1\"", "[1]", "[[1]]", "[1,2]", "[12]", "null", "36893488147419103232", "36893488147419103233"];
        assert_eq!(different.map(id).iter().collect::<std::collections::HashSet<_>>().len(), different.len());
    }
}
