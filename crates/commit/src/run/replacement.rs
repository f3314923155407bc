//! What a new run will remove from its output: checking that it may, and noting it in the plan.

use futures::{StreamExt, TryStreamExt};
use mapjob_model::spec::OnChange;
use mapjob_model::{Error, Reason, Result};

use super::plan::Planner;
use super::{expect, missing_input, staging};
use crate::job::Job;
use crate::ledger::{Owner, PlanSummary, Replaces};
use crate::output::{Output, OutputCommitter, Replaced, Replacement, inputs};
use crate::removes::{Removes, Scope};

const AT_ONCE: usize = 16;

/// For a run that begins anew in place of the owner that was `found`. Nothing is written.
pub async fn check(
    job: &Job,
    committer: &dyn OutputCommitter,
    found: Option<&Owner>,
    planner: &mut Planner<'_>,
) -> Result<Replaced> {
    let output = committer.output();
    let replaces = Replaces::of(&job.spec);
    let (plan, record) = planner.plan().await?;
    let is_staged = staging::is_wanted(&job.spec, &record.summary);
    let replaced =
        committer.check_existing(Some(Replacement { replaces, plan, is_staged, had_owner: found.is_some() })).await?;
    let Replaced { files, bytes, records, kept_files, is_in_place: in_place, .. } = replaced;
    planner.note(match replaces {
        Replaces::Nothing => return Ok(replaced),
        Replaces::Partitions => {
            Removes { scope: Scope::WrittenPartitions, files: Some(kept_files), in_place, ..Removes::default() }
        }
        _ if output.writes_files() => Removes { files: Some(files), bytes, records, in_place, ..Removes::default() },
        _ => Removes { rows: records.or(Some(0)), in_place, ..Removes::default() },
    });
    // A rewrite in place makes the output again from the output itself.
    if replaces == Replaces::Everything && !in_place && expect::has_records(replaced) {
        check_takes_all(job, output, &planner.plan().await?.1.summary)?;
        missing_input::check(job, output, found, planner).await?;
    }
    Ok(replaced)
}

/// Refuses to publish the first files of a start-over as if they were the whole output.
fn check_takes_all(job: &Job, output: &Output, plan: &PlanSummary) -> Result<()> {
    let left = plan.file_counts().map_or(0, |files| files.left);
    if left == 0 || !staging::is_wanted(&job.spec, plan) {
        return Ok(());
    }
    let message = format!(
        "starting over would replace all of {} by a part of it, since incremental.maxFiles leaves {left} of the files to \
         later runs; take `maxFiles` out for this run, or set `output.publish: EachSplit` to rebuild over several runs",
        output.name
    );
    Err(Error::new(Reason::OutputExists, message))
}

/// For an incremental run that goes on from a history: the parts that `onChange: Replace` removes.
pub async fn note_changed_files(job: &Job, output: &Output, planner: &mut Planner<'_>) -> Result<()> {
    let replaces = job.spec.incremental.as_ref().is_some_and(|incremental| incremental.on_change == OnChange::Replace);
    let Some((folder, done)) = output.folder.as_ref().zip(planner.done.clone().filter(|_| replaces)) else {
        return Ok(());
    };
    let (plan, record) = planner.plan().await?;
    if record.summary.file_counts().is_none_or(|files| files.changed == 0) {
        return Ok(());
    }
    let mut files: Vec<_> = inputs(plan).filter(|range| range.start == 0).collect();
    files.sort_unstable_by(|one, other| one.path.cmp(&other.path));
    let urls: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
    let mut parts: Vec<String> = Vec::new();
    done.look_up_inputs(&urls, |place, mapped| {
        if mapped.size != files[place].size || mapped.etag != files[place].etag {
            parts.extend(mapped.outputs.into_iter().flatten());
        }
    })
    .await?;
    parts.sort_unstable();
    let names: Vec<&str> = parts.iter().map(String::as_str).collect();
    let mut records = vec![None; names.len()];
    done.look_up_outputs(&names, |place, part| records[place] = part.records).await?;

    // The user may have moved or deleted some.
    let head = |place: usize| folder.head(names[place]);
    let objects: Vec<_> = futures::stream::iter(0..names.len()).map(head).buffered(AT_ONCE).try_collect().await?;
    let there = || objects.iter().zip(&records).filter_map(|(object, records)| Some((object.as_ref()?.size, *records)));
    planner.note(Removes {
        scope: Scope::ChangedFiles,
        files: Some(there().count() as u64),
        bytes: Some(there().map(|(bytes, _)| bytes).sum()),
        records: there().map(|(_, records)| records).sum(),
        ..Removes::default()
    });
    Ok(())
}
