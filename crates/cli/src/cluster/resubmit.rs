//! What it comes to when a file is submitted over a MapJob that is already there.

use kube::ResourceExt;
use mapjob_model::spec::Mapper;
use mapjob_model::status::Phase;
use mapjob_resource::names;
use serde::Deserialize;
use serde_json::Value;

use super::job::Job;
use crate::stop::Stop;

/// The parts of a spec that decide the result.
const WORK: [&str; 4] = ["input", "mapper", "output", "incremental"];

/// A change that the job will not act on by itself.
pub(super) enum Ignored {
    /// The job has nothing left to run.
    ForGood(Stop),
    /// It takes a higher `rerun`.
    UntilRetry(Stop),
}

/// `spec` is as the API server would store it.
pub(super) fn ignored_change(stored: &Job, spec: &Value) -> Option<Ignored> {
    let name = stored.name_any();
    let status = stored.status.as_ref()?;
    let is_rerun = spec["rerun"].as_u64().unwrap_or(0) > u64::from(status.observed_rerun);
    let is_changed = |part: &&str| match *part {
        "mapper" => mapper_differs(stored, spec),
        part => status.phase.has_ended() && spec[part] != stored.spec[part],
    };
    let part = WORK.into_iter().find(is_changed)?;
    if status.phase == Phase::Succeeded && status.splits.failed == 0 {
        return Some(Ignored::ForGood(Stop::failed(format!(
            "{name} has already succeeded with another `{part}`, and does not run again, so nothing was applied. \
             Delete it first, or give the job another name"
        ))));
    }
    let was_planned = status.conditions.iter().any(|own| own.kind == "Planned" && own.status == "True");
    let starts_again = status.phase == Phase::Failed && status.reason.as_deref() == Some("InvalidSpec") && !was_planned;
    let message = format!("{name} does not use its new `{part}` until `rerun` rises: kubectl mapjob retry {name}");
    (!is_rerun && !starts_again).then(|| Ignored::UntilRetry(Stop::failed(message)))
}

/// Whether `spec` has another mapper than the one in force. A job that has none in force yet takes its spec's.
fn mapper_differs(stored: &Job, spec: &Value) -> bool {
    let in_force = stored.annotations().get(names::MAPPER_ANNOTATION);
    let in_force = in_force.and_then(|text| serde_json::from_str::<Value>(text).ok());
    let mapper_of = |holder: &Value| {
        let several = Vec::<Mapper>::deserialize(&holder["mappers"]).unwrap_or_default();
        Mapper::deserialize(&holder["mapper"]).into_iter().chain(several).collect::<Vec<_>>()
    };
    in_force.is_some_and(|in_force| mapper_of(&in_force) != mapper_of(spec))
}
