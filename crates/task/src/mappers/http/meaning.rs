//! What a reply that is no answer means. The manual's table of replies follows [`TABLE`].

use std::ops::RangeInclusive;

use self::Meaning::{Busy, Conflict, Denied, Doubtful, Exhausted, Failed, Forbidden, Refused, Throttled, Unavailable};
use self::Sign::{All, Any, OwnUrl, Pause, Wordless, Words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// The account's credit or quota is used up.
    Exhausted,
    /// The service asks for fewer requests.
    Throttled,
    /// The credentials are wrong.
    Denied,
    /// The same, unless other requests are answered. Then it is about what the record asks for.
    Forbidden,
    /// The service is still at work on an earlier try of the same request.
    Busy,
    /// The same if this is a repeat. Else the request clashes with what the service holds, and then counts as a 422.
    Conflict,
    /// The service is at fault.
    Unavailable,
    /// The service has failed on the request. The record is at fault if that lasts while others are answered.
    Failed,
    /// The service has turned the request down. The record is at fault unless all others are turned down too.
    Doubtful,
    /// The record is at fault.
    Refused,
}

enum Sign {
    Any,
    /// The reply says when to ask again.
    Pause,
    /// The URL is made from the record.
    OwnUrl,
    /// The reply has one of these, in any case and with `_` for a space, and does not merely quote the request.
    Words(&'static [&'static str]),
    Wordless,
    All(&'static [Sign]),
}

const NOTHING_FOUND: &[&str] =
    &["not found", "notfound", "nothing found", "no result", "zero results", "no match", "no such", "not exist"];
/// What may run out. A record may be about these too, so they only cast doubt on a refusal.
const OF_ACCOUNT: &[&str] =
    &["quota", "credit", "balance", "wallet", "billing", "subscription", "trial", "plan ", " plan", " left", "upgrade"];
const OWN_ACCOUNT: &[&str] =
    &["your quota", "your credits", "your balance", "your wallet", "your subscription", "your trial", "your plan"];
const RUN_OUT: &[&str] = &["is empty", "exhausted", "used up", "depleted", "run out", "left on", " ended", "expired"];
/// How services say what is wrong with a request.
const OF_RECORD: &[&str] = &[
    "valid",
    "required",
    "missing",
    "must ",
    "should ",
    "cannot ",
    "could not",
    "unable",
    "unknown",
    "unsupported",
    "unprocessable",
    "malformed",
    "too long",
    "too short",
    "too large",
    "empty",
    "exist",
    "already",
    "duplicate",
    "conflict",
];

/// What the table goes by.
pub(super) struct Signs<'a> {
    /// 200 for a 2xx that reports a failure, and names no other status.
    pub status: u16,
    pub text: &'a str,
    pub has_pause: bool,
    pub has_own_url: bool,
    /// The path and the body.
    pub request: [&'a [u8]; 2],
}

/// The first row that fits decides. A reply that fits none is [`Doubtful`].
const TABLE: &[(&[RangeInclusive<u16>], Sign, Meaning)] = &[
    (&[402..=402], Any, Exhausted),
    // OpenAI
    (&[200..=499], Words(&["insufficient quota", "billing hard limit", "billing not active"]), Exhausted),
    // Anthropic
    (&[200..=499], Words(&["credit balance", "api usage limits", "spend limit", "billing error"]), Exhausted),
    // Gemini, whose quotas have names such as `GenerateRequestsPerDayPerProject`, and Google Maps
    (&[200..=499], Words(&["perdayper", "enable billing", "over daily limit"]), Exhausted),
    (&[200..=499], Words(&["no credit", "out of credit", "insufficient credit", "insufficient balance"]), Exhausted),
    (&[200..=499], All(&[Words(OWN_ACCOUNT), Words(RUN_OUT)]), Exhausted),
    // OpenAI, for a request that is larger than a whole minute's allowance
    (&[429..=429], Words(&["request too large"]), Refused),
    (&[429..=429, 529..=529], Any, Throttled),
    (&[403..=403, 408..=409, 500..=599], Pause, Throttled),
    // GitHub and Google Maps
    (&[200..=200, 403..=403], Words(&["rate limit", "ratelimitexceeded", "over query limit"]), Throttled),
    (&[200..=403], Words(&["quota exceeded", "quotaexceeded", "exceeded your current quota"]), Exhausted),
    // GitHub, of one repository
    (&[403..=403, 451..=451], Words(&["access blocked", "too large"]), Refused),
    (&[200..=200], Words(&["could not resolve to"]), Refused),
    (&[401..=401, 407..=407], Any, Denied),
    (&[403..=403], Any, Forbidden),
    // Gemini and Google Maps
    (&[400..=400], Words(&["api key invalid", "api key expired"]), Denied),
    (&[200..=200], Words(&["request denied"]), Denied),
    (&[409..=409], Words(&["idempoten", "in progress"]), Busy),
    (&[409..=409], Any, Conflict),
    (&[404..=404, 410..=410], All(&[OwnUrl, Words(NOTHING_FOUND)]), Refused),
    (&[404..=404, 410..=410, 422..=422], Words(OF_ACCOUNT), Doubtful),
    (&[404..=404, 410..=410], OwnUrl, Refused),
    (&[413..=414], Any, Refused),
    (&[422..=422], Wordless, Refused),
    (&[422..=422], Words(NOTHING_FOUND), Refused),
    (&[422..=422], Words(OF_RECORD), Refused),
    (&[200..=400], Words(&["too long", "context length", "context size", "content policy", "content filter"]), Refused),
    (&[200..=200, 500..=500], Any, Failed),
    (&[408..=408, 425..=425, 501..=599], Any, Unavailable),
];

impl Signs<'_> {
    pub fn meaning(&self) -> Meaning {
        let text = plain(self.text.as_bytes());
        let mut rows = TABLE.iter().filter(|(statuses, ..)| statuses.iter().any(|range| range.contains(&self.status)));
        rows.find(|(_, sign, _)| self.show(sign, &text)).map_or(Doubtful, |(.., meaning)| *meaning)
    }

    fn show(&self, sign: &Sign, text: &str) -> bool {
        let is_quoted = |words: &str| self.request.iter().any(|part| plain(part).contains(words));
        match sign {
            Any => true,
            Pause => self.has_pause,
            OwnUrl => self.has_own_url,
            Words(all) => all.iter().any(|words| text.contains(words) && !is_quoted(words)),
            Wordless => !text.contains(char::is_alphabetic),
            All(signs) => signs.iter().all(|sign| self.show(sign, text)),
        }
    }
}

pub(super) fn tells_of_nothing_found(text: &str) -> bool {
    let text = plain(text.as_bytes());
    NOTHING_FOUND.iter().any(|words| text.contains(words)) || text.starts_with("no ") && text.contains(" found")
}

fn plain(text: &[u8]) -> String {
    String::from_utf8_lossy(text).to_ascii_lowercase().replace("%20", " ").replace(['_', '+'], " ")
}
