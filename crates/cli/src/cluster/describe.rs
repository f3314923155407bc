use std::collections::BTreeMap;
use std::time::Duration;

use console::style;
use mapjob_model::status::{Failure, MapJobStatus, Phase};
use mapjob_model::{Reason, SplitTimes};
use serde::Serialize;
use serde_json::{Value, json};

use super::ledger::Ledger;
use super::{Cluster, notices};
use crate::show;
use crate::show::printable;
use crate::show::{Place, count, grouped, paragraph, period};
use crate::stop::Done;

/// How many of a cause's splits are shown in full.
const EXAMPLES: usize = 3;

/// The failed attempts that share a reason.
#[derive(Serialize)]
struct Cause {
    reason: String,
    cause: Option<&'static str>,
    fix: Option<&'static str>,
    attempts: Vec<Failure>,
}

pub async fn describe(cluster: &Cluster, name: &str, json: bool) -> Done {
    let job = cluster.job(name).await?;
    let status = job.status.clone().unwrap_or_default();
    let ledger = Ledger::open(cluster, &job).await;
    let causes = by_cause(ledger.failures(&job).await);
    let slowest = status.split_times.slowest.iter().map(|slow| ledger.input_of(slow.split));
    let inputs = futures::future::join_all(slowest).await;
    let notices = notices::list(cluster, &job).await;
    if json {
        let slowest = status.split_times.slowest.iter().zip(inputs).map(|(slow, input)| {
            json!({"split": slow.split, "millis": slow.millis, "records": slow.records, "input": input})
        });
        return show::json(&json!({
            "name": name,
            "namespace": cluster.namespace,
            "status": job.status,
            "fix": status.reason.as_deref().and_then(Reason::from_name).map(Reason::fix),
            "slowest": slowest.collect::<Vec<_>>(),
            "failures": causes,
            "warnings": notices,
        }));
    }

    let unseen = super::watch::current_status(&job).is_none();
    let columns = console::Term::stdout().size().1.into();
    let mut map = show::split_map(&status, columns);
    map.push(format!("  {}", show::split_counts(&status)));
    let planned = status.splits.total > 0;
    let sections = [
        heading(name, &cluster.namespace, &job.spec, &status),
        if unseen { vec![paragraph(0, super::watch::UNSEEN)] } else { show::problem(&status, Place::Cluster) },
        titled("Splits", if planned { map } else { Vec::new() }),
        titled("Running", running(&status)),
        titled("Counters", if planned { show::counters(&status.counters) } else { Vec::new() }),
        titled("Split times", histogram(&status.split_times)),
        titled("Slowest splits", slowest_splits(&status.split_times, &inputs)),
        titled("Warnings and notes", notices::lines(&notices)),
        titled("Failed attempts", causes.iter().flat_map(|cause| failures(cause, status.phase)).collect()),
        titled("Next", next_steps(name, &cluster.namespace, &status, &causes)),
    ];
    let sections: Vec<_> = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    show::line(sections.join("\n\n"))
}

fn titled(title: &str, mut lines: Vec<String>) -> Vec<String> {
    if !lines.is_empty() {
        lines.insert(0, style(title).bold().to_string());
    }
    lines
}

fn heading(name: &str, namespace: &str, spec: &Value, status: &MapJobStatus) -> Vec<String> {
    let words = |value: &Value| match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => other.as_str().unwrap_or_default().into(),
    };
    let first_in = |holder: &Value, choices: &[(&str, &str)]| {
        choices.iter().find_map(|(label, pointer)| Some(format!("{label}{}", words(holder.pointer(pointer)?))))
    };
    let first = |choices: &[(&str, &str)]| first_in(spec, choices);
    let input = first(&[
        ("", "/input/files/paths"),
        ("table ", "/input/database/table"),
        ("", "/input/database/query"),
        ("custom ", "/input/custom/command"),
    ]);
    let mappers: Vec<_> =
        spec.get("mapper").into_iter().chain(spec["mappers"].as_array().into_iter().flatten()).collect();
    let in_words = |mapper: &&Value| {
        let kinds = [
            ("", "/command"),
            ("python ", "/python/file"),
            ("python ", "/python/source"),
            ("grep ", "/grep"),
            ("replace ", "/replace/pattern"),
            ("jq ", "/jq"),
        ];
        // The query may hold a key.
        let service = mapper.pointer("/http/url").and_then(|url| url.as_str()?.split('?').next());
        ("Mapper:", first_in(mapper, &kinds).or(service.map(|url| format!("http {url}"))))
    };
    let image = mappers.iter().find_map(|mapper| first_in(mapper, &[("", "/image")]));
    let image = image.or_else(|| first(&[("", "/input/custom/image")]));
    let output = first(&[("", "/output/files/path"), ("table ", "/output/database/table")]);

    let mut state = show::phase(status.phase);
    let verb = if status.phase.has_ended() { " after" } else { ", age" };
    state.extend(show::elapsed(status).map(|elapsed| format!("{verb} {}", period(elapsed))));
    state.extend(status.eta.iter().map(|eta| format!(", ETA {}", printable(eta))));
    state.extend((status.observed_rerun > 0).then(|| format!(" (rerun {})", status.observed_rerun)));
    let mut lines = vec![format!("Job:     {}/{}", namespace, style(name).bold()), format!("Phase:   {state}")];
    let parts = [("Input:", input)].into_iter().chain(mappers.iter().map(in_words));
    for (label, text) in parts.chain([("Image:", image), ("Output:", output)]) {
        let one_line = text.map(|text| printable(&text).split_whitespace().collect::<Vec<_>>().join(" "));
        lines.extend(one_line.map(|text| format!("{label:8} {}", console::truncate_str(&text, 71, "..."))));
    }
    lines.extend(status.incremental.iter().map(|incremental| printable(&format!("Takes:   {incremental}"))));
    lines
}

fn running(status: &MapJobStatus) -> Vec<String> {
    let line = |active: &mapjob_model::status::ActiveAttempt| {
        let [pod, text] = [&active.pod, &active.status].map(|text| text.as_deref().unwrap_or_default());
        paragraph(2, &format!("split {:<5} {:>3}%  {pod}  {text}", active.split, active.progress))
    };
    status.active.iter().map(line).collect()
}

fn histogram(times: &SplitTimes) -> Vec<String> {
    let tallest = times.histogram.iter().copied().max().unwrap_or(0).into();
    let entries = times.histogram.iter().enumerate().skip_while(|(_, splits)| **splits == 0);
    let line = |(entry, splits): (usize, &u32)| {
        let bound = period(Duration::from_millis(SplitTimes::bound(entry)));
        let line = format!(
            "  under {bound:>8} {:>8}  {}",
            grouped((*splits).into()),
            show::bar((*splits).into(), tallest, 40)
        );
        line.trim_end().to_owned()
    };
    entries.map(line).collect()
}

fn slowest_splits(times: &SplitTimes, inputs: &[Option<String>]) -> Vec<String> {
    let line = |(slow, input): (&mapjob_model::SlowSplit, &Option<String>)| {
        let (time, records) = (period(Duration::from_millis(slow.millis)), count(slow.records, "record"));
        let input = printable(input.as_deref().unwrap_or_default());
        format!("  split {:<5} {time:>7}  {records}  {input}", slow.split).trim_end().to_owned()
    };
    times.slowest.iter().zip(inputs).map(line).collect()
}

/// The most frequent cause first.
fn by_cause(failures: Vec<Failure>) -> Vec<Cause> {
    let mut groups = BTreeMap::<String, Vec<Failure>>::new();
    for failure in failures {
        groups.entry(failure.reason.clone()).or_default().push(failure);
    }
    let cause = |(reason, attempts): (String, _)| {
        let known = Reason::from_name(&reason);
        Cause { reason, cause: known.map(Reason::cause), fix: known.map(Reason::fix), attempts }
    };
    let mut causes: Vec<_> = groups.into_iter().map(cause).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.attempts.len()));
    causes
}

fn failures(cause: &Cause, phase: Phase) -> Vec<String> {
    let latest: BTreeMap<u32, &Failure> = cause.attempts.iter().map(|failure| (failure.split, failure)).collect();
    let extent =
        format!("{} at {}", count(cause.attempts.len() as u64, "attempt"), count(latest.len() as u64, "split"));
    let mut lines = vec![format!("  {}: {extent}", style(printable(&cause.reason)).red())];
    for failure in latest.values().take(EXAMPLES) {
        lines.push(paragraph(4, &format!("split {}, attempt {}: {}", failure.split, failure.attempt, failure.input)));
        lines.push(paragraph(6, &failure.message));
    }
    let others: Vec<_> = latest.keys().skip(EXAMPLES).map(u32::to_string).collect();
    lines.extend((!others.is_empty()).then(|| paragraph(4, &format!("Other splits: {}", others.join(", ")))));
    let is_over = phase.has_ended() && Reason::outage_named(&cause.reason).is_some();
    lines.extend(cause.fix.filter(|_| !is_over).map(|fix| paragraph(4, &format!("Fix: {fix}"))));
    lines
}

fn next_steps(name: &str, namespace: &str, status: &MapJobStatus, causes: &[Cause]) -> Vec<String> {
    let command = |verb: &str, flags: &str| format!("  kubectl mapjob {verb} {name} -n {namespace}{flags}");
    let mut lines = Vec::new();
    let unsolved = status.phase != Phase::Succeeded || status.splits.failed > 0;
    if let Some(failure) = causes.first().and_then(|cause| cause.attempts.last()).filter(|_| unsolved) {
        lines.push(command("logs", " --failed"));
        lines.push(format!("  mapjob run JOB.yaml --split {}", failure.split));
    }
    let fix = status.reason.as_deref().and_then(Reason::from_name).map_or("", Reason::fix);
    match status.phase {
        Phase::Suspended => lines.push(command("resume", "")),
        _ if status.reason.as_deref() == Some(Reason::OOMKilled.name()) => {
            lines.push(command("retry", " --memory SIZE"))
        }
        _ if status.reason.as_deref() == Some(Reason::ImagePullFailed.name()) => {
            lines.push(command("retry", " --image IMAGE"))
        }
        _ if status.mapper_change_waits
            || status.phase.has_ended() && (fix.contains("`rerun`") || status.splits.failed > 0) =>
        {
            lines.push(command("retry", ""))
        }
        _ => {}
    }
    lines
}
