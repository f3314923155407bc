//! The jq filters of `mapper.http`: from a record to its request, and from a reply to the output.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use mapjob_jq::{Evaluator, Failure, Host, Program, Subject};
use mapjob_mapper::internal::RecordKind;
use mapjob_mapper::{Origin, Records, Reporter, TaskContext};
use mapjob_model::spec::Http;
use mapjob_model::{Error, Reason, Result, ValueType};
use memchr::memmem;

use super::answers::Answers;
use super::batch::Batch;
use super::numbering::ShortReply;
use super::pairing::Pairing;
use super::paths::Path;
use super::reply::{Complaint, detail};
use super::service::Service;
use super::unescaped::has_unescaped_value;
use super::unseen_fields::UnseenFields;
use crate::mappers::jq_check::{self, FilterCheck};
use crate::mappers::mistyped::mistyped_field;

const URL_FROM: &str = "mapper.http.urlFrom";
const BODY: &str = "mapper.http.body";
const RESULT: &str = "mapper.http.result";
pub(super) const RETRY_IF: &str = "mapper.http.retryIf";

pub(super) struct Programs {
    url_from: Option<Program>,
    body: Program,
    pairing: Pairing,
    pub result: Program,
    pub retry_if: Option<Program>,
    pub answers: Answers,
    /// The fields that `result` reads, and that no reply has had yet.
    unseen_fields: Mutex<Vec<Path>>,
}

impl Programs {
    pub fn compile(http: &Http) -> Result<Self> {
        let invalid =
            |setting| move |why| Error::new(Reason::InvalidSpec, format!("{setting} is not a valid filter: {why}"));
        let (name, other, advice) = match http.batch_size {
            1 => ("record", "records", "with batchSize 1, the record is $record"),
            _ => ("records", "record", "with batchSize above 1, the records are the array $records"),
        };
        let on_reply = |filter: &str| {
            Program::compile_with_argument(filter, name)
                .map_err(|why| if Program::compile_with_argument(filter, other).is_ok() { advice.into() } else { why })
        };
        let result = on_reply(&http.result).map_err(invalid(RESULT))?;
        let retry_if = http.retry_if.as_deref().map(on_reply).transpose().map_err(invalid(RETRY_IF))?;
        let answers = Answers::new(&result, &http.result);
        Ok(Self {
            url_from: http.url_from.as_deref().map(Program::compile).transpose().map_err(invalid(URL_FROM))?,
            body: Program::compile(&http.body).map_err(invalid(BODY))?,
            pairing: Pairing::new(http, &result, retry_if.as_ref())?,
            result,
            retry_if,
            unseen_fields: Mutex::new(answers.paths.clone()),
            answers,
        })
    }
}

/// Why a filter gave nothing to go on with.
pub(super) enum Fault {
    Bad(Complaint),
    Fatal(Error),
}

pub(super) struct Filters<'p> {
    service: &'p Service,
    reporter: &'p Reporter,
    url_from: Option<Evaluator<'p>>,
    body: Option<Evaluator<'p>>,
    pairing: &'p Pairing,
    counters: Vec<Evaluator<'p>>,
    shortest_reply: Option<ShortReply>,
    result: Evaluator<'p>,
    checks: Vec<FilterCheck<'p>>,
    /// The filters that make requests of JSON lines, until the first records have been looked at.
    unchecked: Vec<(&'p Program, &'static str, Subject)>,
    /// What to fail with if a request has a null.
    mistyped: Option<Error>,
    unseen_fields: UnseenFields<'p>,
    are_lines: bool,
    uses_record: bool,
    /// The path of a request without `urlFrom`.
    path: String,
}

impl<'p> Filters<'p> {
    pub fn new(programs: &'p Programs, service: &'p Service, task: &'p TaskContext) -> Self {
        let url_from = programs.url_from.as_ref();
        let body = service.has_body().then_some(&programs.body);
        let evaluator = |program| {
            Evaluator::new(program, service.environment.iter().cloned())
                .with_cells(jq_check::cells(program, &task.stage.takes))
        };
        let are_lines = task.stage.takes.kind == RecordKind::Line;
        let of_input = Subject { is_argument: false, is_batch: service.http.batch_size > 1 };
        let of_argument = Subject { is_argument: true, ..of_input };
        let checked = [
            (url_from, URL_FROM, of_input),
            (body, BODY, of_input),
            (Some(&programs.result), RESULT, of_argument),
            (programs.retry_if.as_ref(), RETRY_IF, of_argument),
        ];
        let is_jsonl = task.stage.takes.is_unparsed;
        let of_requests = checked.into_iter().filter(|(.., subject)| is_jsonl && !subject.is_argument);
        Self {
            unchecked: of_requests
                .filter_map(|(program, setting, subject)| Some((program?, setting, subject)))
                .collect(),
            mistyped: None,
            service,
            reporter: &task.reporter,
            url_from: url_from.map(evaluator),
            body: body.map(evaluator),
            pairing: &programs.pairing,
            counters: programs.pairing.counters.iter().map(evaluator).collect(),
            shortest_reply: None,
            result: evaluator(&programs.result),
            checks: checked
                .into_iter()
                .filter(|_| !are_lines)
                .filter_map(|(program, setting, subject)| {
                    Some(FilterCheck::new(program?, setting, subject, &task.stage.takes))
                })
                .collect(),
            unseen_fields: UnseenFields::new(&programs.unseen_fields),
            are_lines,
            uses_record: service.http.result.contains("$record"),
            path: service.target.path(),
        }
    }

    /// Refuses a column that is mistyped, before a request is paid for with null in its place.
    pub fn check(&mut self, origin: &Origin, records: Records<'_>) -> Result<()> {
        let mut unchecked = self.unchecked.drain(..).filter(|_| !self.service.has_mapped.load(Relaxed));
        let found =
            unchecked.find_map(|(program, setting, subject)| mistyped_field(program, setting, subject, records));
        self.mistyped = self.mistyped.take().or(found);
        self.checks.iter_mut().try_for_each(|check| check.check(origin, records, self.reporter))
    }

    /// The path with its query, and the body. `None` if a filter leaves the batch out.
    pub fn request(&mut self, batch: &Batch) -> Result<Option<(String, Bytes)>, Fault> {
        let input = batch.json(self.service.http.batch_size > 1);
        let host = self.host(batch);
        let mut path = None;
        let mut body = Vec::new();
        if let Some(evaluator) = &mut self.url_from {
            let Some(json) = host.only_result(evaluator, URL_FROM, &input)? else { return Ok(None) };
            let below = match serde_json::from_slice(&json) {
                Ok(serde_json::Value::String(text)) => text,
                Ok(serde_json::Value::Number(_)) => String::from_utf8_lossy(&json).into(),
                _ => return Err(host.bad(format!("{URL_FROM} gave no string"), &String::from_utf8_lossy(&json))),
            };
            if has_unescaped_value(&below, &input) {
                let error = format!(
                    r"{URL_FROM} put a value with &, + or ? into the URL as it is, which changes the request; write it as \(.name | @uri)"
                );
                return Err(Fault::Fatal(Error::new(Reason::InvalidSpec, error)));
            }
            path = Some(self.service.target.join(&below).map_err(|error| host.bad(error.into(), &below))?);
        }
        if let Some(evaluator) = &mut self.body {
            let Some(json) = host.only_result(evaluator, BODY, &input)? else { return Ok(None) };
            let text = (!self.service.sends_json()).then(|| serde_json::from_slice::<String>(&json).ok()).flatten();
            body = text.map_or(json, String::into_bytes);
        }
        let path = path.unwrap_or_else(|| self.path.clone());
        match &self.mistyped {
            Some(error) if has_null(path.as_bytes()) || has_null(&body) => Err(Fault::Fatal(error.clone())),
            _ => Ok(Some((path, body.into()))),
        }
    }

    /// The places of the records that the batch's request leaves out, where `$records` must hold no others.
    pub fn left_out(&mut self, batch: &Batch) -> Result<Vec<usize>, Fault> {
        let host = self.host(batch);
        let mut counts = Vec::new();
        for counter in &mut self.counters {
            counts.extend(host.only_result(counter, BODY, &batch.json(true))?);
        }
        self.pairing.left_out(&counts).map_err(Fault::Fatal)
    }

    /// Fills `lines` with what `result` makes of a reply.
    pub fn results(&mut self, batch: &Batch, reply: &str, lines: &mut Vec<u8>) -> Result<(), Fault> {
        let host = self.host(batch);
        let is_batch = self.service.http.batch_size > 1;
        let record = match self.uses_record {
            true if self.pairing.narrows_result => batch.json_of_sent(is_batch),
            true => batch.json(is_batch),
            false => "null".into(),
        };
        let sent = batch.members.len() - batch.left_out.len();
        if self.pairing.is_out_of_step(reply, sent) {
            let error = format!(
                "{RESULT} pairs {sent} records with the reply by counting, but the reply has no list of as many items. Join \
                 by an id, or compare its length with `$records | length` yourself, in retryIf to ask again"
            );
            return Err(host.bad(error, reply));
        }
        lines.clear();
        let ran = self.result.run_with_argument(reply, &record, &host, |line| {
            lines.extend_from_slice(line);
            lines.push(b'\n');
            if lines.len() > mapjob_mapper::internal::MAX_HELD { Err("gave more than 256Mi") } else { Ok(()) }
        });
        if let Some(numbering) = self.pairing.numbering.as_ref().filter(|_| ran.is_ok()) {
            self.shortest_reply = self.shortest_reply.into_iter().chain(numbering.note(reply, sent)).min();
        }
        match &ran {
            Ok(()) if !lines.is_empty() && !has_null(lines) => self.unseen_fields.clear(),
            Ok(()) => self.unseen_fields.compare(reply),
            // This spares the halving of a batch that has failed for want of a field.
            Err(Failure::BadRecord { detail, .. }) if batch.members.len() > 1 && detail.contains("null") => {
                self.unseen_fields.compare(reply);
            }
            Err(_) => {}
        }
        ran.map_err(|failure| host.fault(RESULT, failure, Some(reply)))
    }

    /// Call it when no further reply is to come that could have a field or a gap.
    pub fn finish(&self) -> Result<()> {
        if let (Some(numbering), Some(shortest)) = (&self.pairing.numbering, self.shortest_reply) {
            numbering.check(shortest)?;
        }
        let Some(field) = self.unseen_fields.first() else { return Ok(()) };
        let message = format!(
            "{RESULT} reads the field {field:?}, which no reply has, and so gets null. Correct it, or if that is meant, \
             put `// null` after it; the journal has kept the replies"
        );
        Err(Error::new(Reason::MapperFailed, message))
    }

    fn host<'b>(&self, batch: &'b Batch) -> BatchHost<'b>
    where
        'p: 'b,
    {
        BatchHost::of(batch, self.reporter, self.are_lines)
    }
}

fn has_null(json: &[u8]) -> bool {
    memmem::find(json, b"null").is_some()
}

pub(super) struct BatchHost<'a> {
    reporter: &'a Reporter,
    source: Option<&'a str>,
    row_type: Option<&'a ValueType>,
    are_lines: bool,
}

impl<'a> BatchHost<'a> {
    pub fn of(batch: &'a Batch, reporter: &'a Reporter, are_lines: bool) -> Self {
        let row_type = batch.members.iter().find_map(|member| member.row_type.as_deref());
        Self { reporter, row_type, source: batch.members.first().map(|member| &*member.source), are_lines }
    }

    pub fn refusal(&self, setting: &str, doubt: &str) -> Error {
        jq_check::refusal(setting, self.source.unwrap_or_default(), doubt)
    }

    fn only_result(&self, evaluator: &mut Evaluator<'_>, setting: &str, input: &str) -> Result<Option<Vec<u8>>, Fault> {
        let mut only = None;
        let ran = evaluator.run(input, self, |json| match only.replace(json.to_vec()) {
            Some(_) => Err("gave more than one value; put [ ] around it for an array"),
            None => Ok(()),
        });
        ran.map(|()| only).map_err(|failure| self.fault(setting, failure, None))
    }

    fn fault(&self, setting: &str, failure: Failure<&str>, reply: Option<&str>) -> Fault {
        match (failure, reply) {
            (Failure::Emit(what), _) => self.bad(format!("{setting} {what}"), ""),
            (Failure::Doubtful(doubt), _) => Fault::Fatal(self.refusal(setting, &doubt)),
            (Failure::Cancelled, _) => Fault::Fatal(self.reporter.check().expect_err("only a cancelled filter stops")),
            (Failure::BadRecord { error, detail }, Some(reply)) => {
                let error = error.replace("the record", "the reply").replace("the jq filter", setting);
                self.bad(error, &format!("{detail}; the reply was {reply}"))
            }
            (Failure::BadRecord { error, detail }, None) => {
                let is_taken_for_row = self.are_lines && detail.starts_with("Cannot index string");
                let advice = if is_taken_for_row {
                    " on a line, which is a string; for rows, set format: jsonl or csv"
                } else {
                    ""
                };
                self.bad(error.replace("the jq filter", setting) + advice, &detail)
            }
        }
    }

    fn bad(&self, error: String, text: &str) -> Fault {
        Fault::Bad(Complaint { error, detail: detail(text) })
    }
}

impl Host for BatchHost<'_> {
    fn file_name(&self) -> Option<&str> {
        self.source
    }

    fn row_type(&self) -> Option<&ValueType> {
        self.row_type
    }

    fn is_cancelled(&self) -> bool {
        self.reporter.check().is_err()
    }

    fn warn(&self, doubt: &str) {
        self.reporter.warn(&jq_check::warning("a filter of mapper.http", doubt));
    }

    fn log(&self, text: &str) {
        tracing::info!("jq: {text}");
    }
}
