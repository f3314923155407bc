//! Reading a MapJob or a CronMapJob from a YAML file.

use std::path::Path;

use jiff::Timestamp;
use mapjob_model::cron::CronMapJobSpec;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_path_to_error::Segment;

const API_VERSION: &str = "mapjob.dev/v1alpha1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document<Spec = MapJobSpec> {
    api_version: String,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(default)]
    metadata: Value,
    spec: Spec,
    #[serde(default, rename = "status")]
    _status: IgnoredAny,
}

/// Read straight from YAML, a name such as `2026` or `no` is the text that was written.
#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

/// The name and the validated spec of the one MapJob in a file, which may hold other objects too.
///
/// A CronMapJob gives the job that it would start now.
pub fn read_job(path: &Path) -> Result<(String, MapJobSpec)> {
    let (name, spec, _) = read_changed_job(path, None, |_| {})?;
    if !spec.after.is_empty() {
        let message =
            "spec.after: a program that runs one job cannot wait for others; take it out, or use `mapjob run`";
        return Err(Error::new(Reason::InvalidSpec, message).about(path.display()));
    }
    Ok((name, spec))
}

/// A job's name and spec, with the spec of the CronMapJob that would start it, if there is one.
type Found = (String, MapJobSpec, Option<CronMapJobSpec>);

/// The same, of the job with this `name` if one is given, and with the spec changed before it is validated.
#[doc(hidden)]
pub fn read_changed_job(path: &Path, name: Option<&str>, change: impl FnOnce(&mut MapJobSpec)) -> Result<Found> {
    let (mut document, cron) =
        with_text(path, |text| name.map_or_else(|| parse(text), |name| parse_named(text, name)))?;
    change(&mut document.spec);
    validated(document, cron).map_err(|error| error.about(path.display()))
}

/// All the MapJobs and CronMapJobs of a file, of which there is at least one.
#[doc(hidden)]
pub fn read_jobs(path: &Path) -> Result<Vec<Found>> {
    let parse_all = |text: &str| match jobs_in(text)? {
        jobs if jobs.is_empty() => Err(wrong_count(0)),
        jobs => jobs.into_iter().map(parse_job).collect::<Result<Vec<_>, _>>(),
    };
    all_validated(path, with_text(path, parse_all)?)
}

/// The MapJobs of a file, or else its one CronMapJob.
#[doc(hidden)]
pub fn read_jobs_to_run(path: &Path) -> Result<Vec<Found>> {
    let parse_all = |text: &str| {
        let mut jobs = jobs_in(text)?;
        jobs.retain(|(_, value)| value["kind"] == "MapJob");
        if jobs.is_empty() { Ok(vec![parse(text)?]) } else { jobs.into_iter().map(parse_job).collect() }
    };
    all_validated(path, with_text(path, parse_all)?)
}

fn all_validated(path: &Path, jobs: Vec<(Document, Option<CronMapJobSpec>)>) -> Result<Vec<Found>> {
    let are_several = jobs.len() > 1;
    let check = |(document, cron): (Document, _)| {
        let which = if are_several { format!(", job {}", name_of(&document)) } else { String::new() };
        validated(document, cron).map_err(|error| error.about(format_args!("{}{which}", path.display())))
    };
    jobs.into_iter().map(check).collect()
}

fn with_text<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let parsed = text.and_then(|text| parse(text.trim_start_matches('\u{feff}')));
    parsed.map_err(|message| Error::new(Reason::InvalidSpec, message).about(path.display()))
}

fn name_of(document: &Document) -> &str {
    document.metadata["name"].as_str().or(document.metadata["generateName"].as_str()).unwrap_or("job")
}

fn validated(document: Document, cron: Option<CronMapJobSpec>) -> Result<Found> {
    document.spec.validate()?;
    Ok((name_of(&document).into(), document.spec, cron))
}

/// The documents of our two kinds, as text and as a value.
fn jobs_in(text: &str) -> Result<Vec<(String, Value)>, String> {
    let all = documents(text).into_iter().map(|document| from_yaml(&document).map(|value| (document, value)));
    let mut all: Vec<(String, Value)> = all.collect::<Result<_, _>>()?;
    all.retain(|(_, value)| value["kind"] == "MapJob" || value["kind"] == "CronMapJob");
    Ok(all)
}

fn wrong_count(count: usize) -> String {
    let advice = if count > 1 { "; choose one with `--job NAME`" } else { "" };
    format!("expected one document with `kind: MapJob` or `kind: CronMapJob`, and found {count}{advice}")
}

/// A file that holds one MapJob means that one, whatever else it holds.
fn parse(text: &str) -> Result<(Document, Option<CronMapJobSpec>), String> {
    let (jobs, crons): (Vec<_>, _) = jobs_in(text)?.into_iter().partition(|(_, value)| value["kind"] == "MapJob");
    let [only] =
        <[_; 1]>::try_from(if jobs.is_empty() { crons } else { jobs }).map_err(|all| wrong_count(all.len()))?;
    parse_job(only)
}

fn parse_named(text: &str, name: &str) -> Result<(Document, Option<CronMapJobSpec>), String> {
    let mut jobs = jobs_in(text)?.into_iter().map(parse_job).collect::<Result<Vec<_>, _>>()?;
    let names = jobs.iter().map(|(document, _)| name_of(document)).collect::<Vec<_>>().join(", ");
    jobs.retain(|(document, _)| name_of(document) == name);
    let [only] = <[_; 1]>::try_from(jobs)
        .map_err(|all| format!("expected one job named {name:?}, and found {} among: {names}", all.len()))?;
    Ok(only)
}

fn parse_job((text, value): (String, Value)) -> Result<(Document, Option<CronMapJobSpec>), String> {
    let is_cron = value["kind"] == "CronMapJob";
    // A bare `incremental:` is null, and would pass for a job that maps everything.
    let switch = value.pointer(if is_cron { "/spec/jobTemplate/spec/incremental" } else { "/spec/incremental" });
    if switch.is_some_and(|switch| !switch.is_object()) {
        return Err("write `incremental: {}` to map only what is new, or leave the field out".into());
    }
    if !is_cron {
        return Ok((parse_one(&text, value)?, None));
    }
    let Document { api_version, _kind, metadata, spec: cron, _status } = parse_one::<CronMapJobSpec>(&text, value)?;
    let spec = cron.job_at(Timestamp::now()).map_err(|error| error.message)?;
    Ok((Document { api_version, _kind, metadata, spec, _status }, Some(cron)))
}

fn parse_one<Spec: DeserializeOwned>(text: &str, value: Value) -> Result<Document<Spec>, String> {
    // Straight from YAML, an error has its line. Through JSON, a number does not pass for a string, as in the cluster.
    from_yaml::<Document<Spec>>(text)?;
    let mut document: Document<Spec> = serde_path_to_error::deserialize(&value).map_err(|error| {
        let found = error.path().iter().fold(&value, |parent, segment| match segment {
            Segment::Seq { index } => &parent[index],
            Segment::Map { key } => &parent[key],
            _ => parent,
        });
        format!("{error}; {}", if found.is_string() { "take the quotes away" } else { "put text in quotes" })
    })?;
    if document.api_version != API_VERSION {
        return Err(format!("apiVersion is {:?}; write {API_VERSION}", document.api_version));
    }
    if let Ok(Named { metadata }) = from_yaml(text) {
        document.metadata["name"] = metadata.name.into();
    }
    Ok(document)
}

/// Each YAML document, behind as many blank lines as keep its line numbers true.
fn documents(text: &str) -> Vec<String> {
    let mut documents = vec![String::new()];
    for (number, line) in text.split_inclusive('\n').enumerate() {
        if line.strip_prefix("---").is_some_and(|rest| rest.starts_with(char::is_whitespace) || rest.is_empty()) {
            documents.push("\n".repeat(number));
        }
        if let Some(document) = documents.last_mut() {
            document.push_str(line);
        }
    }
    documents
}

fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut track = serde_path_to_error::Track::new();
    let read = serde_saphyr::with_deserializer_from_str(text, |yaml| {
        T::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    });
    read.map_err(|error| {
        // Without the snippet: the lines around a fault may be a Secret's.
        let error = error.without_snippet();
        let serde_saphyr::Error::SerdeUnknownField { field, expected, .. } = error else {
            let path = track.path();
            return if path.iter().len() == 0 { error.to_string() } else { format!("{path}: {error}") };
        };
        let line = error.location().map(|location| format!("line {}: ", location.line())).unwrap_or_default();
        let likeness = |name: &str| strsim::jaro_winkler(&field.to_lowercase(), &name.to_lowercase());
        match expected.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|name| likeness(name) > 0.75) {
            Some(nearest) => format!("{line}unknown field `{field}`; did you mean `{nearest}`?"),
            None => format!("{line}unknown field `{field}`; the fields here are {}", expected.join(", ")),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &str = "apiVersion: mapjob.dev/v1alpha1\nkind: MapJob\nmetadata: {name: j}\nspec:\n  \
                       input: {files: {paths: [in], splitSize: 4096}}\n  output: {files: {path: out}}\n";

    #[test]
    fn the_job_is_found_among_other_documents_with_any_line_end() {
        let text = format!("# a comment\n---\nkind: ConfigMap\n---\n{JOB}---\n").replace('\n', "\r\n");
        assert_eq!(parse(&text).unwrap().0.spec.input.files.unwrap().split_size.0, 4096);
        assert!(parse(&format!("{JOB}---\n{JOB}")).err().unwrap().contains("found 2"));
    }

    #[test]
    fn one_of_several_jobs_is_chosen_by_its_name() {
        let text = format!("{JOB}---\n{}", JOB.replace("name: j", "name: k").replace("4096", "8192"));
        assert_eq!(parse_named(&text, "k").unwrap().0.spec.input.files.unwrap().split_size.0, 8192);
        assert_eq!(parse_named(&text, "l").err().unwrap(), "expected one job named \"l\", and found 0 among: j, k");
    }

    #[test]
    fn a_mistyped_field_gets_its_line_and_the_nearest_name() {
        let error = parse(&format!("kind: Secret\n---\n{JOB}  paralelism: 3\n")).err().unwrap();
        assert_eq!(error, "line 9: unknown field `paralelism`; did you mean `parallelism`?");
    }

    #[test]
    fn a_wrong_value_gets_its_field_and_its_line() {
        let error = parse(&JOB.replace("4096", "1.5")).err().unwrap();
        assert!(error.starts_with("spec.input.files.splitSize: 1.5") && error.contains("line 5"), "{error}");
    }

    #[test]
    fn a_name_that_looks_like_a_number_or_a_boolean_is_kept() {
        for name in ["2026", "no"] {
            assert_eq!(parse(&JOB.replace("name: j", &format!("name: {name}"))).unwrap().0.metadata["name"], name);
        }
    }

    #[test]
    fn a_number_does_not_pass_for_text() {
        let error = parse(&format!("{JOB}  mapper: {{command: [sleep, 30]}}\n")).err().unwrap();
        assert!(error.contains("spec.mapper.command[1]") && error.ends_with("put text in quotes"), "{error}");
    }

    #[test]
    fn text_does_not_pass_for_a_number_or_a_boolean() {
        for field in ["parallelism: \"2\"", "suspend: 'true'"] {
            let error = parse(&format!("{JOB}  {field}\n")).err().unwrap();
            assert!(error.starts_with("spec.") && error.ends_with("take the quotes away"), "{error}");
        }
    }
}
