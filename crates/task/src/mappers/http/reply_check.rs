//! Finds a 2xx reply that is no answer: by `retryIf`, or because it reports a failure.

use std::sync::Arc;

use mapjob_jq::{Evaluator, Failure, Program};
use mapjob_mapper::internal::{RecordKind, Stage};
use mapjob_mapper::{Reporter, TaskContext};
use mapjob_model::{Error, Reason, Result};
use memchr::memmem;
use serde_json::{Map, Value};

use super::batch::Call;
use super::filters::{BatchHost, Programs, RETRY_IF};
use super::health::STREAK;
use super::meaning::Meaning;
use super::paths::{Presence, has_content, presence, spell};
use super::reply::{Manner, Trouble, message};
use super::service::Service;
use crate::mappers::jq_check;

const ERROR_FIELDS: [&str; 2] = ["error", "errors"];
/// The values of `status` by which Google Maps reports a failure.
const FAILED_STATUSES: [&str; 5] =
    ["OVER_QUERY_LIMIT", "OVER_DAILY_LIMIT", "REQUEST_DENIED", "INVALID_REQUEST", "UNKNOWN_ERROR"];

pub(super) struct ReplyCheck {
    service: Arc<Service>,
    pub programs: Arc<Programs>,
    stage: Arc<Stage>,
    reporter: Reporter,
    /// Whether `result` looks at a reply's error, and so knows what to make of it.
    reads_errors: bool,
}

impl ReplyCheck {
    pub fn new(service: &Arc<Service>, programs: &Arc<Programs>, task: &TaskContext) -> Self {
        let names_errors = programs.result.expected_fields().iter().any(|name| ERROR_FIELDS.contains(&&**name));
        Self {
            service: service.clone(),
            programs: programs.clone(),
            stage: task.stage.clone(),
            reporter: task.reporter.clone(),
            reads_errors: names_errors || service.http.result.contains(".error"),
        }
    }

    /// `None` for an answer. It fails if `retryIf` is at fault.
    pub fn trouble(&self, reply: &str, manner: Manner, call: &Call) -> Result<Option<Trouble>> {
        let own = || {
            let trouble = self.reported_failure(reply, call).or_else(|| self.blocked_prompt(reply));
            trouble.or_else(|| self.programs.answers.trouble(reply, manner, call, &self.service.http))
        };
        let Some(filter) = &self.programs.retry_if else { return Ok(own()) };
        let record = call.batch.json_of_sent(self.service.http.batch_size > 1);
        let host = BatchHost::of(&call.batch, &self.reporter, self.stage.takes.kind == RecordKind::Line);
        let mut evaluator = Evaluator::new(filter, self.service.environment.iter().cloned())
            .with_cells(jq_check::cells(filter, &self.stage.takes));
        let stop_if_true = |result: &[u8]| if matches!(result, b"false" | b"null") { Ok(()) } else { Err(()) };
        match evaluator.run_with_argument(reply, &record, &host, stop_if_true) {
            Err(Failure::Emit(())) => {
                Ok(Some(Trouble::new(Meaning::Failed, "mapper.http.retryIf holds for the reply", reply)))
            }
            Err(Failure::BadRecord { detail, .. }) => match own() {
                None => self.after_error(filter, &detail, reply, call).map(Some),
                trouble => Ok(trouble),
            },
            Err(Failure::Doubtful(doubt)) => Err(host.refusal(RETRY_IF, &doubt)),
            // If the attempt is stopping, the next one judges the saved reply.
            Ok(()) | Err(Failure::Cancelled) => {
                self.service.health().has_retry_if_worked = true;
                Ok(own())
            }
        }
    }

    /// An error of `retryIf` counts against the reply, unless the reply is plainly good or no reply has got through.
    fn after_error(&self, filter: &Program, detail: &str, text: &str, call: &Call) -> Result<Trouble> {
        let trouble = Trouble::new(
            Meaning::Failed,
            "mapper.http.retryIf failed on the reply",
            &format!("{detail}; the reply was {text}"),
        );
        let reply = serde_json::from_str::<Value>(text).unwrap_or_default();
        let needed = &self.programs.answers.paths;
        let is_whole = !needed.is_empty() && needed.iter().all(|path| presence(&reply, path) == Presence::Filled);
        let lacked = filter.expected_paths().into_iter().find(|path| presence(&reply, path) == Presence::Missing);
        let mut health = self.service.health();
        if !health.has_retry_if_worked {
            health.retry_if_failures.insert(call.key);
        }
        let fault = match lacked.filter(|_| is_whole && detail.contains("null")) {
            Some(path) => format!(
                "failed on a reply that has all that result reads, but not the field {:?}. Put `// \"\"` or another \
                 default after that",
                spell(&path)
            ),
            None if !health.has_retry_if_worked && health.retry_if_failures.len() >= STREAK => {
                format!("failed on each of the first {STREAK} replies. Mend it so that it is false for a good one")
            }
            None => return Ok(trouble),
        };
        tracing::warn!("{}: {}", trouble.complaint.error, trouble.complaint.detail);
        Err(Error::new(Reason::InvalidSpec, format!("{RETRY_IF} {fault}; the log has the error")))
    }

    /// Gemini gives its reason in place of the content.
    fn blocked_prompt(&self, text: &str) -> Option<Trouble> {
        memmem::find(text.as_bytes(), b"Reason\"")?;
        let reply: Value = serde_json::from_str(text).ok()?;
        let candidate = &reply["candidates"][0];
        let is_blocked = reply["promptFeedback"]["blockReason"].is_string() || candidate["finishReason"].is_string();
        let is_read = ["promptFeedback", "finishReason"].iter().any(|name| self.service.http.result.contains(name));
        (is_blocked && !has_content(&candidate["content"]["parts"]) && !is_read)
            .then(|| Trouble::new(Meaning::Refused, "the model gave a reason in place of an answer", text))
    }

    fn reported_failure(&self, text: &str, call: &Call) -> Option<Trouble> {
        let has = |word: &str| memmem::find(text.as_bytes(), word.as_bytes()).is_some();
        if !(has("\"error") || has("\"status\"") && FAILED_STATUSES.into_iter().any(has)) {
            return None;
        }
        let reply = match serde_json::from_str(text).ok()? {
            // A stream of JSON lines that breaks off ends in an error alone.
            Value::Array(mut lines) if self.service.http.batch_size == 1 => {
                lines.pop().filter(|last| last.as_object().is_some_and(|last| last.len() == 1))?
            }
            reply => reply,
        };
        let fields = reply.as_object()?;
        let failed_status = reply["status"].as_str().filter(|status| FAILED_STATUSES.contains(status));
        if failed_status.is_none() && !self.is_only_an_error(fields) {
            return None;
        }
        // A service may send back a record that has such fields.
        let said = failed_status.or(message(&reply)).map(|said| Value::from(said).to_string());
        if said.is_some_and(|said| memmem::find(&call.body, said.as_bytes()).is_some()) {
            return None;
        }
        let code = reply["error"]["code"].as_u64().filter(|code| (400..600).contains(code) && !self.reads_errors);
        let text = reply.to_string();
        let meaning = call.signs(code.map_or(200, |code| code as u16), &text, &self.service.http).meaning();
        let is_of_record = matches!(meaning, Meaning::Failed | Meaning::Refused);
        match failed_status {
            Some("INVALID_REQUEST") => Some(Trouble::new(Meaning::Refused, "the reply is INVALID_REQUEST", &text)),
            None if is_of_record && self.reads_errors => None,
            _ => Some(Trouble::new(meaning, "the service answered 2xx with an error", &text)),
        }
    }

    /// Whether it has an error, and either no data beside that or not the data that `result` reads.
    fn is_only_an_error(&self, fields: &Map<String, Value>) -> bool {
        let is_error = |name: &String| ERROR_FIELDS.contains(&&**name);
        let is_text = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
        let has_error = fields.iter().any(|(name, value)| is_error(name) && (is_text(value) || has_members(value)));
        let mut read = self.programs.result.expected_fields().iter().filter(|name| !is_error(name)).peekable();
        // GraphQL leaves a null at any depth of `data` for each of its errors.
        let is_graphql = fields.contains_key("data") && fields.get("errors").is_some_and(has_members);
        has_error
            && match read.peek() {
                _ if is_graphql => true,
                Some(_) => read.any(|name| fields.get(name).is_none_or(|value| !has_content(value))),
                None => !fields.iter().any(|(name, value)| !is_error(name) && has_members(value)),
            }
    }
}

fn has_members(value: &Value) -> bool {
    (value.is_object() || value.is_array()) && has_content(value)
}
