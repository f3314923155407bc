//! What a 2xx reply says about the call itself, beside any data.

use serde_json::Value;

use super::meaning::tells_of_nothing_found;
use super::paths::has_content;

/// Where services put a sentence. Names are compared in lower case, without `_` and `-`.
const SENTENCES: [&str; 14] = [
    "message",
    "msg",
    "note",
    "notice",
    "info",
    "information",
    "detail",
    "reason",
    "description",
    "error",
    "errors",
    "errormessage",
    "errormsg",
    "statusmessage",
];
/// Where they say whether the call has worked.
const STATES: [&str; 7] = ["success", "ok", "status", "state", "response", "code", "statuscode"];
/// What any reply may have.
const TAGS: [&str; 8] =
    ["id", "requestid", "traceid", "timestamp", "errorcode", "type", "documentationurl", "retryafter"];

#[derive(Default)]
pub(super) struct Notice<'r> {
    /// The fields that hold a sentence, or say that the call has failed.
    pub fields: Vec<&'r str>,
    /// The fields that hold something else.
    pub data: Vec<&'r str>,
    pub sentence: Option<&'r str>,
    pub says_failed: bool,
    /// It says that the call has worked, or that there is nothing to find.
    pub says_done: bool,
}

impl<'r> Notice<'r> {
    pub fn of(reply: &'r Value) -> Self {
        let mut notice = Self::default();
        for (field, value) in reply.as_object().into_iter().flatten().filter(|(_, value)| has_content(value)) {
            let name = field.to_ascii_lowercase().replace(['_', '-'], "");
            let text = value.as_str().or_else(|| value["message"].as_str().filter(|_| name == "error"));
            let is_plain = !value.is_object() && !value.is_array();
            let is_state = STATES.contains(&&*name) && is_plain;
            if let Some(text) = text.filter(|text| SENTENCES.contains(&&*name) && !text.is_empty()) {
                notice.fields.push(field);
                notice.says_failed |= name.starts_with("error");
                notice.sentence = notice.sentence.or(Some(text).filter(|text| text.contains(' ')));
            } else if is_state {
                notice.read_state(field, value);
            } else if !(is_plain && (TAGS.contains(&&*name) || SENTENCES.contains(&&*name))) {
                notice.data.push(field);
                continue;
            }
            notice.says_done |= text.is_some_and(tells_of_nothing_found);
        }
        notice
    }

    fn read_state(&mut self, field: &'r str, value: &Value) {
        let word = value.as_str().map_or_else(|| value.to_string(), str::to_ascii_lowercase);
        let is_flag = ["success", "ok"].iter().any(|flag| field.eq_ignore_ascii_case(flag));
        if matches!(&*word, "error" | "fail" | "failure") || is_flag && word == "false" {
            self.fields.push(field);
            self.says_failed = true;
        }
        self.says_done |= matches!(&*word, "ok" | "success") || is_flag && word == "true";
    }
}
