//! Finds a 2xx reply that lacks what `result` reads, and says that it failed or is unlike those that had it.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};

use mapjob_jq::{PathStep, Program};
use mapjob_mapper::internal::lock;
use mapjob_model::spec::Http;
use memchr::memmem;
use serde_json::Value;

use super::batch::Call;
use super::blanks::Blanks;
use super::meaning::{Meaning, tells_of_nothing_found};
use super::notice::Notice;
use super::paths::{Path, Presence, has_value, is_of_error, item_without, presence};
use super::reply::{Manner, Trouble};

/// A longer reply is data, unless it is a page. It is not parsed here once the shape of answers is known.
const LONGEST_NOTICE: usize = 4096;
/// Replies may have ids for the names of their fields.
const MOST_FIELDS: usize = 1000;

/// What `result` needs, and what the process has seen of the replies that had it.
pub(super) struct Answers {
    /// The fields that `result` cannot do without.
    pub paths: Vec<Path>,
    /// All places of a reply from which `result` is known to take a value.
    sources: Vec<Path>,
    /// Whether `result` picks fields, and does not pass the reply on.
    picks_fields: bool,
    /// The fields at the top of those replies. `None` before the first.
    usual_fields: Mutex<Option<HashSet<String>>>,
    /// `None` if `result` says what to make of a blank reply.
    blanks: Option<Mutex<Blanks>>,
}

impl Answers {
    pub fn new(result: &Program, filter: &str) -> Self {
        let paths: Vec<_> = result.expected_paths().into_iter().filter(|path| !is_of_error(path)).collect();
        let fields = result.pushdown().columns.unwrap_or_default();
        let picks_fields = !paths.is_empty() || !fields.is_empty();
        let has_defaults = paths.is_empty() && (picks_fields || filter.contains("//"));
        let starts = fields.into_iter().map(|name| vec![PathStep::Field(name)]);
        let optional = starts.filter(|start| !paths.iter().any(|path| path.starts_with(start)));
        let sources = if picks_fields { optional.chain(paths.clone()).collect() } else { vec![Path::new()] };
        Self {
            paths,
            sources,
            picks_fields,
            usual_fields: Mutex::default(),
            blanks: (!has_defaults).then(Mutex::default),
        }
    }

    pub fn blanks(&self) -> Option<MutexGuard<'_, Blanks>> {
        self.blanks.as_ref().map(lock)
    }

    /// Whether the reply gives `result` nothing, and does not say that there is nothing to find.
    pub fn is_blank(&self, text: &str, call: &Call) -> bool {
        // Only a null for each record of a batch makes a blank reply long.
        let may_be_nulls = || call.batch.members.len() > 1 && memmem::find(text.as_bytes(), b"null").is_some();
        if self.blanks.is_none() || text.len() > LONGEST_NOTICE && !may_be_nulls() {
            return false;
        }
        let Ok(reply) = serde_json::from_str::<Value>(text) else { return false };
        let mut words = reply.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
        !self.sources.iter().any(|path| has_value(&reply, path)) && !words.any(tells_of_nothing_found)
    }

    /// `None` for an answer.
    pub fn trouble(&self, text: &str, manner: Manner, call: &Call, http: &Http) -> Option<Trouble> {
        let mut usual_fields = lock(&self.usual_fields);
        let looks_at_items = http.batch_size > 1 && !http.result.contains(".error");
        let may_have_failed_item = looks_at_items && memmem::find(text.as_bytes(), b"\"error").is_some();
        if text.len() > LONGEST_NOTICE && usual_fields.is_some() && !text.starts_with('"') && !may_have_failed_item {
            return None;
        }
        let reply: Value = serde_json::from_str(text).ok()?;
        if let Some(item) = may_have_failed_item.then(|| self.failed_item(&reply, call, http)).flatten() {
            // A batch that is repeated as it is would be paid for at each try.
            let item = item.to_string();
            let error = "the service answered 2xx with an error for a record";
            return Some(Trouble::new(meaning(&item, Meaning::Doubtful, call, http), error, &item));
        }
        let most = self.paths.iter().map(|path| presence(&reply, path)).max();
        let trouble = self.judge(&reply, most, usual_fields.as_ref(), manner, call, http);
        if trouble.is_none() && most.map_or(reply.is_object() || reply.is_array(), |most| most >= Presence::Empty) {
            let usual = usual_fields.get_or_insert_default();
            for (name, _) in reply.as_object().into_iter().flatten() {
                if usual.len() < MOST_FIELDS && !usual.contains(name) {
                    usual.insert(name.clone());
                }
            }
        }
        trouble
    }

    fn failed_item<'r>(&self, reply: &'r Value, call: &Call, http: &Http) -> Option<&'r Value> {
        let has_failed = |item: &Value| {
            let notice = Notice::of(item);
            let is_error = notice.says_failed || item["error"].as_object().is_some_and(|error| !error.is_empty());
            is_error && !notice.says_done && !is_read(&notice, http) && !is_sent_back(item, &notice, call)
        };
        self.paths.iter().find_map(|path| item_without(reply, path, &has_failed))
    }

    /// `most` is the most that the reply has of any of [`Self::paths`].
    fn judge(
        &self,
        reply: &Value,
        most: Option<Presence>,
        usual: Option<&HashSet<String>>,
        manner: Manner,
        call: &Call,
        http: &Http,
    ) -> Option<Trouble> {
        let lacks_all = most.is_some_and(|most| most < Presence::Empty);
        let unlike = |meaning, text: &str| {
            let error = "the service answered 2xx without the fields that mapper.http.result reads (if that is an \
                         answer, put `// null` after them)";
            Some(Trouble { pause: manner.pause, ..Trouble::new(meaning, error, text) })
        };
        if let Value::String(text) = reply {
            let start = text.trim_start().chars().take(14).collect::<String>().to_ascii_lowercase();
            let is_page = start.starts_with("<html") || start.starts_with("<!doctype html");
            return match usual {
                _ if is_page && (lacks_all || usual.is_some() && http.url_from.is_none()) => {
                    Some(Trouble::new(Meaning::Failed, "the service answered 2xx with a page of HTML", text))
                }
                Some(_) if lacks_all => unlike(meaning(text, Meaning::Doubtful, call, http), text),
                _ => None,
            };
        }
        let notice = Notice::of(reply);
        let is_known = lacks_all && usual.is_some();
        if self.has_data(reply, &notice, http) || !notice.data.is_empty() && !is_known {
            return None;
        }
        if notice.fields.is_empty() && !lacks_all || is_sent_back(reply, &notice, call) {
            return None;
        }
        let text = if manner.is_empty { String::new() } else { reply.to_string() };
        let is_read = is_read(&notice, http);
        let by_words = meaning(&text, Meaning::Failed, call, http);
        let is_of_account = matches!(by_words, Meaning::Exhausted | Meaning::Throttled | Meaning::Denied);
        let is_told = notice.says_failed || self.picks_fields && !is_read && notice.sentence.is_some();
        if is_of_account && is_told {
            return Some(Trouble::new(by_words, "the service answered 2xx with an error", &text));
        }
        if notice.says_done || is_read {
            return None;
        }
        if notice.says_failed {
            let error = "the service answered 2xx with an error (if that is an answer, read it in mapper.http.result)";
            return Some(Trouble::new(by_words, error, &text));
        }
        let is_unfinished = lacks_all && (manner.is_accepted || manner.pause.is_some());
        let is_new = |name: &str| usual.is_none_or(|usual| !usual.contains(name));
        let has_new_sentence = notice.sentence.is_some() && notice.fields.iter().any(|name| is_new(name));
        let is_foreign = reply.as_object().is_some_and(|fields| {
            usual.is_some() && fields.keys().all(|name| is_new(name)) && fields.values().any(Value::is_string)
        });
        match () {
            // To repeat the requests of a service that answers all of them so would repeat their effects.
            () if is_unfinished && notice.data.is_empty() => {
                unlike(if is_known || manner.pause.is_some() { Meaning::Busy } else { Meaning::Doubtful }, &text)
            }
            () if lacks_all && (has_new_sentence || is_foreign || manner.is_empty) => unlike(Meaning::Doubtful, &text),
            () => None,
        }
    }

    /// Whether it has something that `result` reads, other than what any reply may have.
    fn has_data(&self, reply: &Value, notice: &Notice<'_>, http: &Http) -> bool {
        let starts_at = |path: &Path, name: &str| matches!(&path[0], PathStep::Field(first) if first == name);
        notice.data.iter().any(|name| {
            let mut paths = self.paths.iter().filter(|path| starts_at(path, name)).peekable();
            match paths.peek() {
                Some(_) => paths.any(|path| presence(reply, path) == Presence::Filled),
                None => http.result.contains(&format!(".{name}")),
            }
        })
    }
}

/// What the reply's words mean, or `otherwise` if they tell no more than that it failed.
fn meaning(text: &str, otherwise: Meaning, call: &Call, http: &Http) -> Meaning {
    Some(call.signs(200, text, http).meaning()).filter(|meaning| *meaning != Meaning::Failed).unwrap_or(otherwise)
}

/// Whether `result` looks at the notice, and so knows what to make of it.
fn is_read(notice: &Notice<'_>, http: &Http) -> bool {
    let words = || http.result.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    notice.fields.iter().any(|name| words().any(|word| word == *name))
}

/// A service may send back a record that has such fields.
fn is_sent_back(reply: &Value, notice: &Notice<'_>, call: &Call) -> bool {
    let is_sent = |name: &&str| memmem::find(&call.body, format!("\"{name}\":{}", reply[name]).as_bytes()).is_some();
    !notice.fields.is_empty() && notice.fields.iter().all(is_sent)
}
