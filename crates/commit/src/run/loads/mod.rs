//! Keeping a run from adding to a table what an earlier one has added.

mod openings;
mod starting_over;

use std::collections::{BTreeSet, HashSet};

use mapjob_mapper::Plan;
use mapjob_model::spec::IfExists;
use mapjob_model::{Error, Extent, FileRange, Reason, Result, clip_start};

use self::openings::Openings;
pub use self::starting_over::{check_not_replaced, replaces_own_rows};
use super::commits;
use crate::digest;
use crate::history::{History, MappedFile, Pages};
use crate::job::Job;
use crate::ledger::{Owner, PlanRecord, Replaces, RunLedger, SettingsDigest};
use crate::output::{EarlierRows, OutputCommitter};

/// A finished load keeps only its owner. These few digests in it find a later load that has much of the same input.
const SAMPLE_SIZE: usize = 16;

/// Returns the new run's owner, or `None` if another job came between.
pub async fn found(
    job: &Job,
    committer: &dyn OutputCommitter,
    mut first: Owner,
    planned: &(Plan, PlanRecord),
) -> Result<Option<Owner>> {
    let ledger = committer.output().ledger.clone();
    let mut examined = Vec::new();
    if !committer.output().writes_files() {
        let openings = Openings { job, plan: &planned.0, reading: reading(&first.settings) };
        let (files, described): (Vec<_>, Vec<_>) = openings.sample(SAMPLE_SIZE).await?.into_iter().unzip();
        // A file with no records, such as a header alone, may be the same in loads that share no row.
        let of_file = |file: FileRange| input(&openings.reading, &file.path, Some((file.size, file.etag)));
        let inputs = if files.is_empty() {
            sample(&planned.0, &first.settings)
        } else {
            files.into_iter().map(of_file).collect()
        };
        first = first.with_samples(inputs, described)?;
    }
    if job.spec.output.if_exists != IfExists::Append && first.replaces() == Replaces::Nothing {
        examined = ledger.owners().await?;
        check_is_new(job, committer, &first, &examined, planned).await?;
    }
    Ok(ledger.found(&first, &examined).await?.then_some(first))
}

/// Refuses an incremental run that would take input which a plain load has added. A new history must not repeat another
/// of the same job either.
pub async fn check_increment(
    job: &Job,
    committer: &dyn OutputCommitter,
    next: &Owner,
    planned: &(Plan, PlanRecord),
) -> Result<()> {
    if committer.output().writes_files() || next.started_over_by.is_some() || planned.1.summary.splits == 0 {
        return Ok(());
    }
    let is_first = next.incremental.is_some_and(|run| run.history.is_none());
    let mut owners = committer.output().ledger.owners().await?;
    owners.retain(|owner| match owner.incremental {
        None => !owner.input_sample.is_empty(),
        Some(_) => is_first && owner.run != next.run && owner.job.has_name_of(&job.id) && owner.has_mapper_of(next),
    });
    check_is_new(job, committer, next, &owners, planned).await
}

async fn check_is_new(
    job: &Job,
    committer: &dyn OutputCommitter,
    first: &Owner,
    owners: &[Owner],
    planned: &(Plan, PlanRecord),
) -> Result<()> {
    // A run that the job may continue has appeared since it looked. Founding then fails, and it looks again.
    let resumes = job.spec.output.if_exists == IfExists::Resume && job.spec.incremental.is_none();
    let continues =
        |owner: &Owner| owner.knows(&job.id) || resumes && owner.settings.first_difference(&first.settings).is_none();
    let similar =
        owners.iter().filter(|owner| owner.has_work_of(first) && !continues(owner) && !owner.is_discarded()).collect();
    let mut same = with_same_input(job, committer, first, similar, planned).await?;
    same.sort_by_key(|(earlier, _)| std::cmp::Reverse(earlier.owner.time));
    for (place, (earlier, rewritten)) in same.iter().enumerate() {
        let rows = commits::rows(earlier).await?;
        // A run that was killed stays open. One that a later load has followed is taken to be such.
        let are_coming = place == 0 && !earlier.owner.closed || rows.exist && earlier.owner.is_unpublished();
        if rows.exist || are_coming {
            let doubles = committer.would_double(EarlierRows { have_key: rows.have_key, are_coming }).await?;
            return match rewritten {
                _ if !doubles => Ok(()),
                Some(url) => Err(refusal_of_rewritten(committer, &earlier.owner, url)),
                None => Err(refusal(job, committer, &earlier.owner)),
            };
        }
    }
    Ok(())
}

/// The runs of those `owners` that read some of what `first` is to read. Where that shows only in a file that has
/// changed since, its URL comes with the run.
async fn with_same_input(
    job: &Job,
    committer: &dyn OutputCommitter,
    first: &Owner,
    owners: Vec<&Owner>,
    (plan, record): &(Plan, PlanRecord),
) -> Result<Vec<(RunLedger, Option<String>)>> {
    let sampled: HashSet<&String> = owners.iter().flat_map(|owner| &owner.input_sample).collect();
    let mut shared = HashSet::new();
    if !sampled.is_empty() {
        shared.extend(inputs(plan, &first.settings).filter(|input| sampled.contains(input)));
    }
    let openings = Openings { job, plan, reading: reading(&first.settings) };
    let sampled_files = owners.iter().flat_map(|owner| &owner.file_sample).collect();
    let alike = openings.find(sampled_files).await?;
    let mut same = Vec::new();
    for owner in owners {
        let earlier = RunLedger::new(committer.output().ledger.clone(), owner.clone());
        let has_same_records = owner.settings.has_records_of(&first.settings);
        let is_same = if owner.incremental.is_some() {
            has_same_records
                || reading(&owner.settings) == reading(&first.settings) && has_mapped(&earlier, plan).await?
        } else if owner.input_sample.is_empty() {
            has_same_records && earlier.plan().await?.is_none_or(|plan| plan.digest == record.digest)
        } else {
            owner.input_sample.iter().any(|input| shared.contains(input))
        };
        let rewritten = owner.file_sample.iter().find_map(|file| alike.get(file)).filter(|_| !is_same).cloned();
        same.extend((is_same || rewritten.is_some()).then_some((earlier, rewritten)));
    }
    Ok(same)
}

/// Whether the history of an incremental run holds one of the plan's files, in that version, or of its custom splits.
async fn has_mapped(earlier: &RunLedger, plan: &Plan) -> Result<bool> {
    let history = match History::after(earlier).await? {
        Some(history) => history,
        None => History::before(earlier).await?,
    };
    let mut versions: Vec<_> = versions(plan).collect();
    versions.sort_unstable();
    let names: Vec<_> = versions.iter().map(|(name, _)| name.as_str()).collect();
    let mut is_mapped = false;
    let compare = |place: usize, mapped: MappedFile| {
        is_mapped |= versions[place].1.as_ref().is_none_or(|version| *version == (mapped.size, mapped.etag));
    };
    history.inputs.look_up(&Pages::stored(earlier), &names, compare).await?;
    Ok(is_mapped)
}

fn refusal(job: &Job, committer: &dyn OutputCommitter, earlier: &Owner) -> Error {
    let (state, advice) = match (&earlier.incremental, &earlier.summary) {
        (Some(_), _) if job.spec.incremental.is_some() => ("keeps loading", "To go on, state its `incremental.name`"),
        (None, _) if job.spec.incremental.is_some() => ("has loaded", "To add only the rest, leave that input out"),
        (Some(_), _) => ("keeps loading", "To add only what is new, set `incremental` as it did"),
        (None, Some(_)) => ("has loaded", "To add nothing, set `ifExists: Resume`"),
        (None, None) => ("has begun to load", "To add only the rest, set `ifExists: Resume`"),
    };
    let message = format!(
        "{} {state} this input, or a part of it, into {}, so its rows would be there twice. {advice}; to add the rows \
         again, set `ifExists: Append`",
        earlier.who(),
        committer.output().name
    );
    Error::new(Reason::OutputExists, message)
}

fn refusal_of_rewritten(committer: &dyn OutputCommitter, earlier: &Owner, url: &str) -> Error {
    let message = format!(
        "{} has grown or was written again, and starts with the records that {} took from it for {}, so their rows would \
         be there twice. To add only what is new, put that in a file of its own, or set `onConflict` if the rows have a \
         unique key; to load it anew, empty the table; to add the rows again, set `ifExists: Append`",
        clip_start(url, 300),
        earlier.who(),
        committer.output().name
    );
    Error::new(Reason::OutputExists, message)
}

/// The URL of each file with its size and ETag, and the id of each custom split. A table's rows have none.
fn versions(plan: &Plan) -> impl Iterator<Item = (String, Option<(u64, String)>)> {
    plan.splits().flat_map(|split| match &split.extent {
        Extent::Files(files) => {
            let starts = files.iter().filter(|file| file.start == 0 && file.size > 0);
            starts.map(|file| (file.path.clone(), Some((file.size, file.etag.clone())))).collect()
        }
        other => Vec::from_iter(other.listed().map(|listed| (listed.id, None))),
    })
}

/// Two runs with the same of this get the same records from one file or custom split.
fn reading(settings: &SettingsDigest) -> String {
    settings.of_reading() + &settings.of_secrets().unwrap_or_default()
}

/// A digest for each of the plan's [`versions`].
fn inputs<'a>(plan: &'a Plan, settings: &SettingsDigest) -> impl Iterator<Item = String> + use<'a> {
    let reading = reading(settings);
    versions(plan).map(move |(name, version)| input(&reading, &name, version))
}

fn input(reading: &str, name: &str, version: Option<(u64, String)>) -> String {
    let version = version.map(|(size, etag)| format!("\0{size}\0{etag}")).unwrap_or_default();
    digest::short(format!("{reading}{name}{version}"))
}

/// The lowest digests are spread evenly over the input, and two inputs that are much alike share some.
fn sample(plan: &Plan, settings: &SettingsDigest) -> Vec<String> {
    let mut lowest = BTreeSet::new();
    for input in inputs(plan, settings) {
        lowest.insert(input);
        if lowest.len() > SAMPLE_SIZE {
            lowest.pop_last();
        }
    }
    lowest.into_iter().collect()
}
