//! Keeping a run from adding to a table what an earlier one has added.

mod openings;
mod refusal;
mod starting_over;

use std::collections::{BTreeSet, HashSet};

use mapjob_mapper::Plan;
use mapjob_model::spec::IfExists;
use mapjob_model::{Extent, Result};

use self::openings::{Openings, input};
use self::refusal::{Shared, refusal};
pub use self::starting_over::{check_not_replaced, replaces_own_rows};
use super::commits;
use crate::history::{History, MappedFile, Pages};
use crate::job::Job;
use crate::ledger::{Owner, PlanRecord, Replaces, RunLedger, SettingsDigest};
use crate::output::{EarlierRows, OutputCommitter};

/// A finished load keeps only its owner. So many digests in it find a later load that has some of the same input.
const SAMPLE_SIZE: usize = 1000;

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
        let inputs = sample(&planned.0, &first.settings);
        first = first.with_samples(inputs, openings.sample().await?)?;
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

/// Whether [`check_increment`] can tell if a job with these `settings` would double the rows of the plain load `earlier`:
/// that remembers all its files, or nothing could be doubled.
pub async fn is_told_by_files(
    committer: &dyn OutputCommitter,
    earlier: &Owner,
    settings: &SettingsDigest,
) -> Result<bool> {
    if earlier.file_sample.is_empty() || reading(&earlier.settings) != reading(settings) {
        return Ok(false);
    }
    let rows = EarlierRows { have_key: Some(false), are_coming: !earlier.closed };
    Ok(earlier.input_sample.len() < SAMPLE_SIZE || !committer.would_double(rows).await?)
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
    for (place, (earlier, shared)) in same.iter().enumerate() {
        let rows = commits::rows(earlier).await?;
        // A run that was killed stays open. One that a later load has followed is taken to be such.
        let are_coming = place == 0 && !earlier.owner.closed || rows.exist && earlier.owner.is_unpublished();
        if rows.exist || are_coming {
            let doubles = committer.would_double(EarlierRows { have_key: rows.have_key, are_coming }).await?;
            if !doubles {
                return Ok(());
            }
            return Err(refusal(job, committer.output(), (first, &planned.1), earlier, shared).await?);
        }
    }
    Ok(())
}

/// The runs of those `owners` that read some of what `first` is to read.
async fn with_same_input(
    job: &Job,
    committer: &dyn OutputCommitter,
    first: &Owner,
    owners: Vec<&Owner>,
    (plan, record): &(Plan, PlanRecord),
) -> Result<Vec<(RunLedger, Shared)>> {
    let sampled: HashSet<&String> = owners.iter().flat_map(|owner| &owner.input_sample).collect();
    let mut shared = HashSet::new();
    if !sampled.is_empty() {
        shared.extend(inputs(plan, &first.settings).filter(|input| sampled.contains(input)));
    }
    let openings = Openings { job, plan, reading: reading(&first.settings) };
    let reads_alike = |owner: &Owner| reading(&owner.settings) == openings.reading;
    let alike: Vec<_> = owners.iter().copied().filter(|owner| reads_alike(owner)).collect();
    let mut repeats = openings.repeats(&alike).await?;
    let reads_files = job.spec.input.files.is_some();
    let mut same = Vec::new();
    for owner in owners {
        let earlier = RunLedger::new(committer.output().ledger.clone(), owner.clone());
        let has_same_records = owner.settings.has_records_of(&first.settings);
        let common = if owner.incremental.is_some() {
            let mapped = if reads_alike(owner) { one_mapped(&earlier, plan).await? } else { None };
            let named = mapped.map(|name| if reads_files { Shared::File(name) } else { Shared::Input });
            named.or(has_same_records.then_some(Shared::Input))
        } else if owner.input_sample.is_empty() {
            let is_same = has_same_records && earlier.plan().await?.is_none_or(|plan| plan.digest == record.digest);
            is_same.then_some(Shared::Input)
        } else if !owner.input_sample.iter().any(|input| shared.contains(input)) {
            None
        } else if !owner.file_sample.is_empty() {
            openings.one_with_records(&owner.input_sample).await?.map(Shared::File)
        } else {
            Some(Shared::Input)
        };
        let common = common.or_else(|| repeats.remove(&owner.run).map(Shared::Records));
        same.extend(common.map(|common| (earlier, common)));
    }
    Ok(same)
}

/// One of the plan's files, in that version, or of its custom splits, that the history of an incremental run holds.
async fn one_mapped(earlier: &RunLedger, plan: &Plan) -> Result<Option<String>> {
    let history = match History::after(earlier).await? {
        Some(history) => history,
        None => History::before(earlier).await?,
    };
    let mut versions: Vec<_> = versions(plan).collect();
    versions.sort_unstable();
    let names: Vec<_> = versions.iter().map(|(name, _)| name.as_str()).collect();
    let mut found = None;
    let compare = |place: usize, mapped: MappedFile| {
        if versions[place].1.as_ref().is_none_or(|version| *version == (mapped.size, mapped.etag)) {
            found.get_or_insert(place);
        }
    };
    history.inputs.look_up(&Pages::stored(earlier), &names, compare).await?;
    Ok(found.map(|place| names[place].to_owned()))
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
