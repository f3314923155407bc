use std::cell::Cell;
use std::io::{BufWriter, Read, Seek};

use mapjob_model::spec::{EnvVar, InputContract, MapJobSpec};
use serde_json::{Value, json};

use crate::arguments::JobFile;
use crate::show::{self, count};
use crate::stop::{Done, Stop};

/// The records of a sample, and of one whose calls may be paid for.
const SAMPLES: (u64, u64) = (10_000, 20);
/// It makes a Python mapper add lines that tell which values are bytes and decimals.
const INFERRING: &str = "MAPJOB_INFERRING";

pub async fn infer(job: &JobFile, limit: Option<u64>, json: bool) -> Done {
    // The job's own output may lack the very schema that is asked for. Nothing is written to this one.
    let section = Cell::new("");
    let to_lines = |spec: &mut MapJobSpec| {
        section.set(spec.output.contract().kind);
        spec.incremental = None;
        let last = spec.mapper.iter_mut().chain(&mut spec.mappers).last();
        if let Some(mapper) = last.filter(|mapper| mapper.runs_python()) {
            mapper.env.push(EnvVar { name: INFERRING.into(), value: Some("1".into()), value_from: None });
        }
        spec.output = serde_json::from_value(json!({"files": {"path": "unused", "format": "lines"}}))
            .expect("it is a valid output");
    };
    let job = super::load_changed(job, to_lines)?;
    let spec = &job.job().spec;
    let may_cost = spec.calls_a_service() || spec.keeps_journal() || spec.rate_limit.is_some();
    let limit = limit.unwrap_or(if may_cost { SAMPLES.1 } else { SAMPLES.0 });
    let InputContract { has_cells, has_types, .. } = spec.input.contract();
    let may_pass_base64_on = has_types && !spec.ends_in_python();
    let input = if may_pass_base64_on { job.input_row_type().await? } else { None };
    let (mut sample, mut lines) = (tempfile::tempfile()?, Vec::new());
    let counters = job.preview(None, Some(limit), Box::new(BufWriter::new(sample.try_clone()?))).await?;
    sample.rewind().and_then(|()| sample.read_to_end(&mut lines))?;
    let columns = mapjob_formats::infer_schema(&lines, has_cells, input.as_ref())?;
    if columns.is_empty() {
        let read = count(counters.input_records, "record");
        return Err(Stop::failed(format!("the mapper gave no columns for the first {read}; raise --limit")));
    }
    let records = count(counters.input_records, "record");
    show::note(format!(
        "These types hold the rows of the first {records}. Check them, and put them under output.{}.",
        section.get()
    ));
    if json {
        return show::json(&json!({"schema": columns}));
    }
    let columns =
        columns.iter().map(|column| format!("\n- {{name: {}, type: {}}}", yaml(&column.name), yaml(&column.kind)));
    show::line(format!("schema:{}", columns.collect::<String>()))
}

/// Bare where every version of YAML reads it as that string.
fn yaml(text: &str) -> String {
    const WORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|mark| mark.is_ascii_alphanumeric() || mark == '_');
    if is_word && !WORDS.contains(&&*text.to_lowercase()) { text.into() } else { Value::from(text).to_string() }
}
