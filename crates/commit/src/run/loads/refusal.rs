//! Telling a job that it would add rows twice, and what it can do instead.

use mapjob_model::{Error, Reason, Result, clip_start};

use super::comparison::Shared;
use crate::job::Job;
use crate::ledger::{Owner, PlanRecord, RunLedger};
use crate::output::Output;

/// `first` and `plan` are the new run's.
pub async fn refusal(
    job: &Job,
    output: &Output,
    (first, plan): (&Owner, &PlanRecord),
    earlier: &RunLedger,
    shared: &Shared,
) -> Result<Error> {
    let owner = &earlier.owner;
    let who = owner.who();
    let table = &output.name;
    let has_loaded = match (&owner.incremental, &owner.summary) {
        (Some(_), _) => "keeps loading",
        (None, Some(_)) => "has loaded",
        (None, None) => "has begun to load",
    };
    let what = match shared {
        Shared::Input => format!("{who} {has_loaded} this input, or a part of it, into {table}"),
        Shared::File(url) => format!("{who} {has_loaded} {} into {table}", clip_start(url, 300)),
        Shared::Records { url, loaded_as } if url == loaded_as => format!(
            "{} has grown or was written again, and has the records that {who} took from it for {table}",
            clip_start(url, 300)
        ),
        Shared::Records { url, loaded_as } => format!(
            "{} starts with the records of {}, which is gone, and which {who} {has_loaded} into {table}",
            clip_start(url, 200),
            clip_start(loaded_as, 200)
        ),
    };
    let advice = match shared {
        _ if owner.incremental.is_some() && first.incremental.is_some() => "To go on, state its `incremental.name`",
        _ if owner.incremental.is_some() => "To add only what is new, set `incremental` as it did",
        _ if first.incremental.is_none() && would_resume(job, output, (first, plan), earlier).await? => {
            if owner.summary.is_some() {
                "To add nothing, set `ifExists: Resume`"
            } else {
                "To add only the rest, set `ifExists: Resume`"
            }
        }
        _ if owner.summary.is_none() => {
            "To finish that load, run it again as it was, with `ifExists: Resume`; to load all anew, empty the table"
        }
        Shared::Records { .. } => {
            "To add only what is new, put that in a file of its own and add this one to input.files.exclude, or set \
             `onConflict` if the rows have a unique key; to load all anew, empty the table"
        }
        _ if job.spec.input.contract().has_versions && first.incremental.is_some() => {
            "To add only the other files, add the loaded ones to input.files.exclude; to load all anew, empty the table"
        }
        _ if job.spec.input.contract().has_versions => {
            "To add only the other files, name them in input.files.paths, or add the loaded ones to input.files.exclude; \
             to have each run find the new ones, empty the table and set `incremental: {}`"
        }
        _ => "To add only the rest, leave that input out; to load all anew, empty the table",
    };
    let message =
        format!("{what}, so those rows would be there twice. {advice}; to have them twice, set `ifExists: Append`");
    Ok(Error::new(Reason::OutputExists, message))
}

/// Whether `Resume` would find the `earlier` run, and go on with it.
async fn would_resume(
    job: &Job,
    output: &Output,
    (first, plan): (&Owner, &PlanRecord),
    earlier: &RunLedger,
) -> Result<bool> {
    let found = output.ledger.find_owner(&job.id, Some(&first.settings)).await?;
    let is_found = found.is_some_and(|found| found.run == earlier.owner.run);
    let has_settings = earlier.owner.settings.first_difference(&first.settings).is_none();
    Ok(is_found && has_settings && earlier.plan().await?.is_none_or(|its| its.digest == plan.digest))
}
