//! Reads a reply: an answer, a redirect, or trouble.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{DATE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, Response, StatusCode};
use mapjob_model::clip_end;
use mapjob_model::spec::Http;
use serde_json::Value;

use super::batch::Call;
use super::body;
use super::meaning::{Meaning, Signs};

/// So much of a reply that is no answer is logged and kept.
const LONGEST_DETAIL: usize = 1000;
/// So much of the service's own words is shown in status.
const LONGEST_WORDS: usize = 300;
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
/// GitHub asks for this after a secondary rate limit that names no time.
const SECONDARY_PAUSE: Duration = Duration::from_secs(60);
/// Where services put the sentence that says what is wrong.
const MESSAGES: [&str; 6] = ["/error/message", "/errors/0/message", "/error_message", "/message", "/detail", "/error"];

/// `error` may reach status. `detail` may quote the record.
pub(super) struct Complaint {
    pub error: String,
    pub detail: String,
}

pub(super) struct Trouble {
    pub meaning: Meaning,
    pub complaint: Complaint,
    /// What the service says is wrong.
    pub words: String,
    /// When the service says to ask again.
    pub pause: Option<Duration>,
    /// Whether a server has said that the service is away, which shows that the address is right.
    pub is_announced: bool,
    /// Whether a service that honours the `Idempotency-Key` would give the same 2xx again.
    pub has_spent_key: bool,
}

/// What a 2xx tells beside its value. The journal does not keep it.
#[derive(Clone, Copy, Default)]
pub(super) struct Manner {
    /// It has no body, and its status does not say so.
    pub is_empty: bool,
    /// Its status is 204.
    pub has_no_content: bool,
    /// Its status is 202.
    pub is_accepted: bool,
    pub pause: Option<Duration>,
}

pub(super) enum Verdict {
    /// One JSON value.
    Answer(String, Manner),
    Redirect {
        location: String,
        as_get: bool,
    },
    Trouble(Trouble),
}

impl Verdict {
    /// The reply has no body if that is longer than `maxReplySize`.
    pub fn of(reply: Response<Option<Vec<u8>>>, call: &Call, http: &Http) -> Self {
        let (head, stored) = reply.into_parts();
        let status = head.status;
        if let (301..=303 | 307 | 308, Some(location)) = (status.as_u16(), head.headers.get(LOCATION)) {
            let location = String::from_utf8_lossy(location.as_bytes()).into();
            return Self::Redirect { location, as_get: status == StatusCode::SEE_OTHER };
        }
        let bytes = stored.map_or(Ok(None), |stored| body::decode(stored, &head.headers, http.max_reply_size.0));
        if !status.is_success() {
            let bytes = bytes.ok().flatten().unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let pause = pause(&head.headers, &text);
            let signs = Signs { has_pause: pause.is_some(), ..call.signs(status.as_u16(), &text, http) };
            let error = format!("the service answered {}", describe(status));
            let is_announced = matches!(status.as_u16(), 502..=504);
            return Self::Trouble(Trouble { pause, is_announced, ..Trouble::new(signs.meaning(), error, &text) });
        }
        let trouble = |meaning, error: String| Self::Trouble(Trouble::new(meaning, error, ""));
        match bytes.map(|bytes| bytes.map(String::from_utf8)) {
            Ok(Some(Ok(text))) => {
                let manner = Manner {
                    is_empty: status != StatusCode::NO_CONTENT && text.trim().is_empty(),
                    has_no_content: status == StatusCode::NO_CONTENT,
                    is_accepted: status == StatusCode::ACCEPTED,
                    pause: head.headers.contains_key(RETRY_AFTER).then(|| pause(&head.headers, "")).flatten(),
                };
                match body::json(text, &head.headers) {
                    Ok(reply) => Self::Answer(reply, manner),
                    Err(flaw) => trouble(Meaning::Failed, flaw.into()),
                }
            }
            Ok(Some(Err(_))) => trouble(Meaning::Refused, "the reply is not UTF-8 text".into()),
            Ok(None) => {
                let error = format!("the reply is longer than mapper.http.maxReplySize ({})", http.max_reply_size);
                trouble(Meaning::Refused, error)
            }
            Err(error) => trouble(Meaning::Unavailable, format!("the reply's compressed body is damaged ({error})")),
        }
    }
}

impl Trouble {
    pub fn new(meaning: Meaning, error: impl Into<String>, text: &str) -> Self {
        let reply = serde_json::from_str::<Value>(text).unwrap_or_default();
        let words = one_line(message(&reply).unwrap_or(text), LONGEST_WORDS);
        Self {
            meaning,
            complaint: Complaint { error: error.into(), detail: detail(text) },
            words,
            pause: None,
            is_announced: false,
            has_spent_key: false,
        }
    }

    /// A digest that is the same for refusals that differ only in numbers and ids.
    pub fn kind(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.complaint.error.hash(&mut hasher);
        let words = self.words.split(|letter: char| !letter.is_alphanumeric());
        words.filter(|word| !word.contains(char::is_numeric)).for_each(|word| word.hash(&mut hasher));
        hasher.finish()
    }

    /// What happened, and then the service's own words.
    pub fn quoted(&self) -> String {
        match &*self.words {
            "" => self.complaint.error.clone(),
            words => format!("{}: \"{words}\"", self.complaint.error),
        }
    }
}

/// The sentence in which a reply says what is wrong.
pub(super) fn message(reply: &Value) -> Option<&str> {
    MESSAGES.iter().find_map(|pointer| reply.pointer(pointer)?.as_str())
}

pub(super) fn detail(text: &str) -> String {
    one_line(text, LONGEST_DETAIL)
}

fn one_line(text: &str, longest: usize) -> String {
    clip_end(text.trim(), longest).replace(char::is_control, " ")
}

/// The standard words, since a server's own could be anything.
fn describe(status: StatusCode) -> String {
    format!("{} {}", status.as_u16(), status.canonical_reason().unwrap_or_default()).trim_end().into()
}

/// When to ask again. A date is measured from the server's own clock, if it tells that.
fn pause(headers: &HeaderMap, body: &str) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let now = date(DATE.as_str()).unwrap_or_else(SystemTime::now);
    let until = |time: SystemTime| time.duration_since(now).unwrap_or_default();
    let retry_after = || seconds(text(RETRY_AFTER.as_str())?).or_else(|| date(RETRY_AFTER.as_str()).map(until));
    let github = || {
        text("x-ratelimit-remaining").filter(|left| *left == "0")?;
        let reset = until(UNIX_EPOCH.checked_add(seconds(text("x-ratelimit-reset")?)?)?);
        // Other services count the same header from now, or in milliseconds.
        Some(reset).filter(|reset| !reset.is_zero() && *reset <= LONGEST_PAUSE)
    };
    let google = || {
        let reply = serde_json::from_str::<Value>(body).ok()?;
        let mut details = reply.pointer("/error/details")?.as_array()?.iter();
        seconds(details.find_map(|detail| detail["retryDelay"].as_str())?.strip_suffix('s')?)
    };
    let secondary = || body.contains("secondary rate limit").then_some(SECONDARY_PAUSE);
    retry_after().or_else(github).or_else(google).or_else(secondary).map(|pause| pause.min(LONGEST_PAUSE))
}
