//! The rules for `mapper` and `mappers`, and what other rules ask about them.

use super::Condition::{self, Any, Disagree, Entry, Is, Like, Set, Several};
use super::condition::Which;
use super::rule::{BOTH_VALUES, Rule, exactly_one, has_both_values, only, reads, reads_columns, refuse, size, writes};

const READS_STDIN: &str = "applies only to a command that reads records on stdin";

/// The condition, which speaks of `mapper`, holds for that or for the first of `mappers`.
pub(super) fn first(condition: Condition) -> Condition {
    condition.clone() | Entry(Which::First, condition.into())
}

pub(super) fn last(condition: Condition) -> Condition {
    condition.clone() | Entry(Which::Last, condition.into())
}

pub(super) fn any(condition: Condition) -> Condition {
    condition.clone() | Entry(Which::Any, condition.into())
}

fn native() -> Condition {
    Is("mapper.protocol", "Native".into())
}

fn streams() -> Condition {
    Set("mapper.command") & !native()
}

pub(super) fn python() -> Condition {
    Set("mapper.python")
}

pub(super) fn makes_records() -> Condition {
    Set("mapper.command") | Set("mapper.replace") | Set("mapper.jq") | Set("mapper.http")
}

pub(super) fn names_a_mapper() -> Condition {
    makes_records() | python() | Set("mapper.grep")
}

/// The first mapper is started for each file. Other mappers of whole files get paths.
pub(super) fn runs_per_file() -> Condition {
    reads("file") & !first(python() | Is("mapper.protocol", "Persistent".into()))
}

/// Each input file becomes an output file, or a folder of them.
pub(super) fn converts_files() -> Condition {
    runs_per_file() & !Several("mappers") & !Set("output.database") & (!Set("output.files.format") | writes("file"))
}

/// A mapper is named that is neither a filter nor `grep`.
pub(super) fn makes_own_rows() -> Condition {
    any(Set("mapper.command") | Set("mapper.replace") | Set("mapper.http") | python())
}

/// The mappers may do no more than choose among the input's rows and columns. Planning finds out whether a filter does.
pub(super) fn may_choose() -> Condition {
    let filters_a_table = Set("input.database") & writes("parquet") & !any(Set("mapper.grep"));
    any(Set("mapper.jq") | Set("mapper.grep")) & !makes_own_rows() & (reads_columns() | filters_a_table)
}

/// Those that speak of `mapper` alone, and so hold for each entry of `mappers` too.
pub fn rules_of_each_mapper() -> Vec<Rule> {
    [kinds(), http()].concat()
}

/// Those that tie mappers to each other and to the rest of the job.
pub(super) fn rules() -> Vec<Rule> {
    let is_listed = || Set("mappers");
    let of_first = |condition: Condition| Entry(Which::First, condition.into());
    let of_any = |condition: Condition| Entry(Which::Any, condition.into());
    let keeps_types = || !Set("output.files.schema") & writes("parquet") & may_choose();
    vec![
        refuse(
            "mapper.command",
            !is_listed() & runs_per_file() & !streams(),
            "format file needs python, or a command with protocol Stream or Persistent",
        ),
        only("mapper.keys", !runs_per_file(), READS_STDIN),
        only("mapper.perFile", !runs_per_file(), READS_STDIN),
        only(
            "mapper.processes",
            !keeps_types(),
            "does not apply where Parquet parts keep the input's types; lower splitSize instead",
        ),
        only("mappers", !Set("mapper"), "set either mapper or mappers, not both"),
        refuse("mappers", of_any(!names_a_mapper()), "each needs one of command, python, http, grep, replace and jq"),
        refuse("mappers", Disagree("mappers", "image"), "must have one image among them, since they share a container"),
        refuse(
            "mappers",
            Disagree("mappers", "runnerPath") | (of_any(native()) & of_any(Set("mapper.runnerPath"))),
            "must have one runner among them: one runnerPath, or a Native command",
        ),
        refuse(
            "mappers",
            runs_per_file() & of_first(!streams()),
            "with format file, the first must be python, or a command with protocol Stream or Persistent",
        ),
        refuse(
            "mappers",
            runs_per_file() & of_first(Set("mapper.keys") | Set("mapper.perFile")),
            "keys and perFile apply only to a command that reads records on stdin",
        ),
        refuse(
            "mappers",
            keeps_types() & of_any(Set("mapper.processes")),
            "processes does not apply where Parquet parts keep the input's types; lower splitSize instead",
        ),
        refuse(
            "output.files.format",
            writes("file") & Several("mappers"),
            "several mappers make lines or rows; to make a file of each file, use one",
        ),
    ]
}

fn kinds() -> Vec<Rule> {
    let [command, grep, replace, jq] =
        ["mapper.command", "mapper.grep", "mapper.replace", "mapper.jq"].map(|path| move || Set(path));
    let several = (command() & (grep() | replace() | jq()))
        | (grep() & (replace() | jq()))
        | (replace() & jq())
        | (Set("mapper.http") & (command() | grep() | replace() | jq()))
        | (python() & (makes_records() | grep()));
    vec![
        refuse("mapper", several, "set only one of command, python, http, grep, replace and jq"),
        only(
            "mapper",
            names_a_mapper() | Set("mapper.resources") | Set("mapper.env"),
            "set one of command, python, http, grep, replace and jq, or leave mapper out to pass records through",
        ),
        exactly_one(
            "mapper.python",
            "mapper.python.source",
            "mapper.python.file",
            "set exactly one of source and file",
        ),
        only(
            "mapper.image",
            command() | python(),
            "needs a command or python; built-in mappers run in MapJob's own image",
        ),
        only("mapper.processes", names_a_mapper(), "needs a mapper; records that pass through take one thread"),
        only("mapper.journal", python() | Set("mapper.http"), "applies to http and python only"),
        only("mapper.protocol", command(), "Native and Persistent need a command"),
        only("mapper.runnerPath", streams() | python(), "applies to python, and to a command that is not Native"),
        only("mapper.keys", streams(), READS_STDIN),
        only("mapper.perFile", streams(), READS_STDIN),
        refuse("mapper.env", has_both_values("mapper.env"), BOTH_VALUES),
    ]
}

fn http() -> Vec<Rule> {
    let has_no_body = || Is("mapper.http.method", "GET".into()) | Is("mapper.http.method", "DELETE".into());
    let has_both_or_neither = (Set("value") & Set("valueFrom")) | (!Set("value") & !Set("valueFrom"));
    let is_ours = Like("name", "^(?i:content-length|transfer-encoding|connection|accept-encoding|idempotency-key)$");
    let url = "mapper.http.url";
    vec![
        only(url, Like(url, "^(?i:https?)://[^/?#][^#]*$"), "must start with http:// or https://, and hold no #"),
        refuse(url, Like(url, "^[^/]*//[^/?]*@"), "cannot hold a user or a password; send a header from a Secret"),
        only("mapper.http.body", !has_no_body(), "does not apply to GET and DELETE; put the record in urlFrom"),
        refuse(
            "mapper.http.urlFrom",
            has_no_body() & !Set("mapper.http.urlFrom"),
            "is required for GET and DELETE, or every request would be the same",
        ),
        refuse(
            "mapper.http.headers",
            Any("mapper.http.headers", has_both_or_neither.into()),
            "a header has exactly one of value and valueFrom",
        ),
        refuse(
            "mapper.http.headers",
            Any("mapper.http.headers", is_ours.into()),
            "Content-Length, Transfer-Encoding, Connection, Accept-Encoding and Idempotency-Key are set by MapJob",
        ),
        exactly_one(
            "mapper.http.ca",
            "mapper.http.ca.value",
            "mapper.http.ca.valueFrom",
            "set exactly one of value and valueFrom",
        ),
        only("mapper.http.ca", Like(url, "^(?i:https)://"), "applies to an https:// url only"),
        size("mapper.http.maxReplySize"),
        only("mapper.processes", !Set("mapper.http"), "does not apply to http; set mapper.http.concurrency"),
    ]
}
