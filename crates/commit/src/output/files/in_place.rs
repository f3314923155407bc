//! A job that reads the files which it replaces. They are the only copy of their records, so it must read them all.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use mapjob_connectors::Store;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};

use super::existing::inputs;
use super::in_place_columns;
use super::inventory::{Inventory, OldFile};
use crate::ledger::{Replaces, RunLedger, StoredPlan};
use crate::output::committer::{Committed, Replacement};
use crate::output::handle::Output;
use crate::output::names::SUCCESS;
use crate::selection::Selection;

/// One spelling for each file, so that a link or a `..` does not hide that an input is an earlier output.
pub fn identity(url: &str) -> PathBuf {
    if url.starts_with("s3://") { url.into() } else { std::fs::canonicalize(url).unwrap_or_else(|_| url.into()) }
}

/// The folder in which a path begins to match, or the file that it names.
fn start_of(path: &str) -> PathBuf {
    let on_disk = Path::new(path).ancestors().find_map(|start| start.canonicalize().ok());
    on_disk.filter(|_| !path.contains("://")).unwrap_or_else(|| path.into())
}

/// Whether one of the job's paths lies in its output `folder`.
pub fn names_output(spec: &MapJobSpec, folder: &dyn Store) -> bool {
    let root = identity(&folder.url(""));
    spec.input.contract().paths.iter().any(|path| start_of(path).starts_with(&root))
}

fn refusal(message: String) -> Error {
    Error::new(Reason::OutputExists, message)
}

/// Whether the job reads some of the `old` parts. It fails if that could lose or double records.
pub async fn check_plan(
    spec: &MapJobSpec,
    output: &Output,
    folder: &dyn Store,
    old: &Inventory,
    replacement: Replacement<'_>,
) -> Result<bool> {
    let parts: HashSet<_> = old.parts().map(|file| identity(&folder.url(&file.name))).collect();
    let mut others = HashSet::from([identity(&folder.url(SUCCESS))]);
    for file in &old.0 {
        if let Some(path) = file.folder.as_ref().filter(|_| replacement.replaces == Replaces::Everything) {
            others.insert(identity(&output.bad_records.folders.open(path).await?.url(&file.name)));
        }
    }
    let root = identity(&folder.url(""));
    let names_output = names_output(spec, folder);
    let may_read_parts = names_output && replacement.is_staged && spec.incremental.is_none();
    let mut read = HashSet::new();
    let mut stranger = None;
    for input in inputs(replacement.plan).filter(|file| file.start == 0) {
        let file = identity(&input.path);
        if others.contains(&file) || parts.contains(&file) && !may_read_parts {
            let way =
                if names_output && !replacement.is_staged { "take out `publish: EachSplit`" } else { "exclude it" };
            return Err(refusal(format!(
                "`ifExists: Replace` would remove {}, which is this job's input; {way}, or write to another folder",
                input.path
            )));
        }
        if parts.contains(&file) {
            read.insert(file);
        } else if file.starts_with(&root) {
            stranger = Some(input.path);
        }
    }
    if read.is_empty() {
        return Ok(false);
    }
    if let Some(path) = stranger {
        return Err(refusal(format!(
            "the job reads both its earlier output and {path}, which no MapJob wrote and which would stay beside its own \
             records; exclude one of them, or write to another folder"
        )));
    }
    if spec.input.limit.is_some() {
        return Err(refusal(
            "with `input.limit`, the job would replace its input by a part of it; write to another folder".into(),
        ));
    }
    if replacement.replaces == Replaces::Everything {
        check_all_read(folder, old.parts(), &read)?;
    }
    if spec.bad_records.max > 0 && spec.bad_records.path.is_none() {
        let message = "the job rewrites its own input, so the bad records that it sets aside would be lost; set \
                       `badRecords.path` to keep them, or have the mapper drop them and take out `badRecords.max`";
        return Err(refusal(message.into()));
    }
    let read: Vec<_> = old.parts().filter(|file| read.contains(&identity(&folder.url(&file.name)))).collect();
    for file in &read {
        in_place_columns::check_read(spec, &replacement.plan.columns.folders, &file.name).map_err(refusal)?;
    }
    if replacement.replaces == Replaces::Partitions {
        check_selection(spec, &read)?;
    }
    Ok(true)
}

/// A filter that tells partitions apart may be meant to choose those to rewrite, or to erase the others.
fn check_selection(spec: &MapJobSpec, read: &[&OldFile]) -> Result<()> {
    let selection = Selection::of(spec);
    let (ruled_out, kept): (Vec<&OldFile>, Vec<_>) = read.iter().partition(|file| selection.rules_out(&file.name));
    let Some((partition, _)) = ruled_out.first().and_then(|file| file.name.rsplit_once('/')) else { return Ok(()) };
    if kept.is_empty() {
        return Ok(());
    }
    Err(refusal(format!(
        "the job rewrites its own input, and would remove each partition that `select` rules out, such as {partition}. \
         To keep them, narrow `paths` to the partitions to rewrite, with a glob such as `KEY={{VALUE}}`. To drop them, \
         use `ifExists: Replace`, or name only them in `paths` and add the condition 'true' to `output.expect`"
    )))
}

fn check_all_read<'a>(
    folder: &dyn Store,
    going: impl Iterator<Item = &'a OldFile>,
    read: &HashSet<PathBuf>,
) -> Result<()> {
    let mut urls = going.filter(|file| file.bytes > 0 && file.records != Some(0)).map(|file| folder.url(&file.name));
    let Some(unread) = urls.find(|url| !read.contains(&identity(url))) else { return Ok(()) };
    Err(refusal(format!(
        "the job rewrites its own input, and would remove {unread} without having read it; read all of the output, or \
         whole partitions with `ifExists: ReplacePartitions`"
    )))
}

/// Before the publication: notes that each file which the run has read goes, even if it wrote nothing to that partition.
pub async fn check_run(
    folder: &dyn Store,
    ledger: &RunLedger,
    plan: &StoredPlan,
    committed: &Committed,
    old: &mut Inventory,
) -> Result<()> {
    if committed.tally.committed.len() < plan.record.summary.splits {
        let message = "the job rewrites its own input, so the records of its failed splits would be lost; mend what \
                       fails, and continue the job";
        return Err(refusal(message.into()));
    }
    if committed.has_dropped_records {
        let message = "the job rewrites its own input, so the bad records that it has set aside would be lost; set \
                       `badRecords.path`, and run the job anew";
        return Err(refusal(message.into()));
    }
    let mut read = HashSet::new();
    let mut splits = plan.splits(ledger);
    while let Some((_, split)) = splits.try_next().await? {
        read.extend(split.extent.files().iter().map(|file| identity(&file.path)));
    }
    for file in &mut old.0 {
        file.may_stay &= !read.contains(&identity(&folder.url(&file.name)));
    }
    let stays = Inventory::stays(&committed.files);
    let going: Vec<_> = old.parts().filter(|file| !stays(file)).collect();
    check_all_read(folder, going.iter().copied(), &read)?;
    in_place_columns::check_written(&going, &committed.files).map_err(refusal)
}
