use std::time::Duration;

use mapjob_model::spec::{IfExists, Publish};
use mapjob_model::status::IncrementalStatus;
use mapjob_model::{Error, InputSplit, Size, Warning};
use mapjob_task::{DryRun, Forecast, Removes};
use serde::{Serialize, Serializer};

use crate::arguments::JobFile;
use crate::show::{self, bar, count, grouped, period};
use crate::stop::Done;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Plan<'a> {
    #[serde(serialize_with = "one_by_one")]
    splits: &'a mapjob_engine::Plan,
    /// What `size` counts: bytes, estimated rows, or splits where a custom input tells no length.
    unit: &'static str,
    size: u64,
    /// The largest split over the mean.
    skew: f64,
    files: u64,
    passed_over: u64,
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    incremental: Option<&'a IncrementalStatus>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [Warning],
    #[serde(skip_serializing_if = "Option::is_none")]
    forecast: Option<Forecast>,
    pipeline: Vec<String>,
    publish: Publish,
    #[serde(skip_serializing_if = "Option::is_none")]
    removes: Option<&'a Removes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<&'a Error>,
}

#[derive(Serialize)]
struct Split {
    split: usize,
    size: u64,
    #[serde(flatten)]
    input: InputSplit,
}

fn numbered(plan: &mapjob_engine::Plan) -> impl Iterator<Item = Split> {
    plan.splits().enumerate().map(|(split, input)| Split { split, size: input.weight(), input })
}

/// A plan of a million files is never held whole, as splits or as text.
fn one_by_one<S: Serializer>(plan: &mapjob_engine::Plan, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(numbered(plan))
}

pub async fn plan(job: &JobFile, json: bool) -> Done {
    let job = super::load(job)?;
    let DryRun { summary, plan: splits, publish, refusal } = mapjob_task::plan(job.job()).await?;
    let (forecast, splits) = mapjob_task::forecast(job.job(), splits).await?;
    let input = job.job().spec.input.contract();
    let has_no_sizes = input.runs_a_program() && summary.weight == u64::from(summary.splits);
    let mut sizes: Vec<u64> = splits.splits().map(|split| split.weight()).collect();
    sizes.sort_unstable();
    let (total, largest) = (summary.weight, sizes.last().copied().unwrap_or(0));
    let plan = Plan {
        splits: &splits,
        unit: if input.weighs_rows {
            "rows"
        } else if has_no_sizes {
            "splits"
        } else {
            "bytes"
        },
        size: total,
        skew: if total == 0 { 1.0 } else { largest as f64 * sizes.len() as f64 / total as f64 },
        files: summary.files,
        passed_over: summary.passed_over,
        notes: &summary.notes,
        incremental: summary.increment.as_ref().map(|increment| &increment.status),
        warnings: summary.increment.as_ref().map_or(&[], |increment| &increment.warnings),
        forecast,
        pipeline: mapjob_task::pipeline::describe(&job.job().spec)?,
        publish,
        removes: summary.removes.as_deref(),
        refusal: refusal.as_ref(),
    };
    // A job that replaces nothing is often planned once it has run, to see its splits.
    let replaces = matches!(job.job().spec.output.if_exists, IfExists::Replace | IfExists::ReplacePartitions);
    let verdict = refusal.clone().filter(|_| replaces).map_or(Ok(()), |error| Err(error.into()));
    if json {
        return show::json(&plan).and(verdict);
    }

    let amount = |size: u64| match input.weighs_rows {
        true => format!("~{} rows", grouped(size)),
        false if has_no_sizes => "size unknown".into(),
        false => Size(size).rounded(),
    };
    let width = amount(largest).len().max(10);
    show::line(format!("SPLIT  {:>width$}  {:10}  INPUT", "SIZE", ""))?;
    for Split { split, size, input } in numbered(&splits) {
        show::line(show::printable(&format!(
            "{split:>5}  {:>width$}  {:10}  {input}",
            amount(size),
            bar(if has_no_sizes { 0 } else { size }, largest, 10)
        )))?;
    }
    let files = if input.paths.is_empty() { String::new() } else { format!(" in {}", count(plan.files, "file")) };
    let mut lines = vec![format!("\n{}, {}{files}", count(sizes.len() as u64, "split"), amount(total))];
    lines.extend(plan.incremental.map(|status| format!("Next is {status}")));
    if sizes.len() > 1 && !has_no_sizes {
        let [smallest, median, largest] = [sizes[0], sizes[sizes.len() / 2], largest].map(amount);
        lines.push(format!("Smallest {smallest}, median {median}, largest {largest}"));
        lines.push(format!("Skew: the largest split is {:.2} times the mean", plan.skew));
    }
    lines.push(format!("Pipeline: {}", plan.pipeline.join(" -> ")));
    if let Some(Forecast { records, requests, least_seconds, is_exact }) = forecast {
        let about = if is_exact { "" } else { "about " };
        let requests = requests.map(|requests| count(requests, "request"));
        lines.extend(requests.map(|requests| format!("Calls: {about}{requests} for {}", count(records, "record"))));
        let times = job.job().spec.rate_limit.zip(least_seconds.map(Duration::from_secs).map(period));
        lines.extend(times.map(|(limit, time)| format!("Least time: {about}{time}, at {limit}")));
    }
    if plan.passed_over > 0 {
        lines.push(format!("Passed over: {} (names that start with _ or ., and folder markers)", plan.passed_over));
    }
    lines.extend(plan.removes.map(|removes| format!("Removes {removes}")));
    lines.push(match publish {
        Publish::AtEnd => "Publishes at the end, once every split is committed and the output is checked".into(),
        Publish::EachSplit if replaces && plan.removes.is_some() => {
            "Publishes each split, after it has removed that".into()
        }
        Publish::EachSplit => "Publishes each split as it is committed".into(),
    });
    lines.extend(plan.refusal.filter(|_| !replaces).map(|error| format!("A run would be refused as {error}")));
    lines.extend(plan.notes.iter().map(|note| format!("Note: {note}")));
    lines.extend(plan.warnings.iter().map(|warning| format!("Warning: {warning}")));
    show::line(show::printable(&lines.join("\n"))).and(verdict)
}
