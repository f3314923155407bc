//! `_SUCCESS`.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use mapjob_connectors::{Fill, Listed, Store};
use mapjob_model::{Error, Reason, Result};
use serde_json::{Value, json};

use super::deleted_parts;
use super::finished_runs::{self, Writer};
use super::inventory::OldFile;
use super::stored_manifest::StoredManifest;
use crate::ledger::{RunLedger, Start, StoredPlan, VERSION};
use crate::output::committer::{Committed, CommittedFile};
use crate::output::names::SUCCESS;
use crate::output::uploads::{Uploads, where_allowed};

/// Fails unless each file is in the folder, at its size. A listing asks about a thousand of them in one request.
pub async fn check_files(folder: &dyn Store, files: &[CommittedFile]) -> Result<()> {
    let Some(first) = files.first() else { return Ok(()) };
    let prefix = files.iter().fold(&*first.name, |prefix, file| common_start(prefix, &file.name));
    let mut unseen: HashMap<&str, u64> = files.iter().map(|file| (&*file.name, file.bytes)).collect();
    let folders: HashSet<&str> =
        files.iter().flat_map(|file| file.name.match_indices('/').map(|(at, _)| &file.name[..=at])).collect();
    let mut visit = |entry| match entry {
        Listed::Folder(key) => ControlFlow::Continue(folders.contains(key.as_str())),
        Listed::Object(object) => {
            if unseen.get(object.key.as_str()) == Some(&object.size) {
                unseen.remove(object.key.as_str());
            }
            if unseen.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(true) }
        }
    };
    folder.list(prefix, &mut visit).await?;
    for file in files {
        // A file system may list a name in another case or Unicode form than it was written in.
        if unseen.contains_key(&*file.name)
            && folder.head(&file.name).await?.is_none_or(|found| found.size != file.bytes)
        {
            let message = format!(
                "{} was removed or changed after split {} committed it; raise `rerun`, or set `ifExists: Resume`, to \
                 write it again",
                folder.url(&file.name),
                file.split
            );
            return Err(Error::new(Reason::Superseded, message));
        }
    }
    Ok(())
}

fn common_start<'a>(one: &'a str, other: &str) -> &'a str {
    let length = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    &one[..one.floor_char_boundary(length)]
}

/// Declares the run finished. `kept` are the parts of partitions that it has not replaced.
pub async fn publish(
    folder: &Arc<dyn Store>,
    ledger: &RunLedger,
    plan: &StoredPlan,
    committed: Committed,
    mut kept: Vec<OldFile>,
    gaps: &[u32],
) -> Result<()> {
    deleted_parts::record(ledger, &mut kept).await?;
    kept.extend(finished_runs::unlisted(&**folder, ledger, &committed.files).await?);
    let incremental = ledger.owner.incremental;
    let is_idle = incremental.is_some() && plan.record.summary.splits == 0 && kept.is_empty();
    if !is_idle || StoredManifest::find(&**folder).await?.is_none_or(|last| last.has_mapper_text) {
        let fields = fields(ledger, plan, &committed, gaps).await?;
        upload(folder, ledger, Box::new(move |to| write(to, &fields, &committed.files, &kept))).await?;
    }
    match incremental {
        Some(_) => finished_runs::mark(ledger, Writer::of_owner(&ledger.owner)).await,
        None => Ok(()),
    }
}

/// Publishes `_SUCCESS` as a part is published, so that an operator that has lost the output cannot.
async fn upload(folder: &Arc<dyn Store>, ledger: &RunLedger, contents: Fill) -> Result<()> {
    let staged = folder.stage(SUCCESS, contents).await?;
    ledger.check().await?;
    if !folder.publish(&staged).await? {
        return Err(Error::new(Reason::StoreUnreachable, format!("the upload of {} was lost", folder.url(SUCCESS))));
    }
    // A request whose reply was lost may have begun a second upload, after the run's other uploads were aborted.
    let mut left = where_allowed(folder.unfinished(SUCCESS).await)?;
    left.retain(|upload| upload.key == SUCCESS);
    if left.is_empty() || ledger.check().await.is_err() {
        return Ok(());
    }
    where_allowed(Uploads::in_folder(folder, left).abort().await)
}

async fn fields(ledger: &RunLedger, plan: &StoredPlan, committed: &Committed, gaps: &[u32]) -> Result<Value> {
    let mut mappers = serde_json::Map::new();
    for id in &committed.mappers {
        let start = ledger.read::<Start>(&Start::name(id)).await?.unwrap_or_default();
        mappers.insert(id.to_string(), json!({ "job": start.job, "mapper": start.mapper }));
    }
    let mut failed = Vec::new();
    for &split in gaps {
        let input = plan.split(ledger, split).await?.to_string();
        failed.push(json!({ "split": split, "input": input }));
    }
    let mut fields = json!({
        "job": ledger.owner.job, "completionTime": ledger.owner.time, "splits": plan.record.summary.splits,
        "counters": committed.tally.counters, "failedSplits": failed, "mappers": mappers,
    });
    if let Some(increment) = &plan.record.summary.increment {
        fields["incremental"] = json!(increment.status);
    }
    if let warnings @ [_, ..] = committed.warnings.as_slice() {
        fields["warnings"] = json!(warnings);
    }
    Ok(fields)
}

/// A line for each field and each part.
fn write(to: &mut dyn Write, fields: &Value, parts: &[CommittedFile], kept: &[OldFile]) -> io::Result<()> {
    let mut to = BufWriter::new(to);
    write!(to, "{{\"version\":{VERSION},")?;
    for (name, value) in fields.as_object().into_iter().flatten() {
        to.write_all(format!("\n\"{name}\":{value},").as_bytes())?;
    }
    to.write_all(b"\n\"parts\":[")?;
    let mut separator: &[u8] = b"\n";
    for part in parts {
        to.write_all(std::mem::replace(&mut separator, b",\n"))?;
        serde_json::to_writer(&mut to, part)?;
    }
    for part in kept {
        to.write_all(std::mem::replace(&mut separator, b",\n"))?;
        serde_json::to_writer(&mut to, &json!({ "name": part.name, "bytes": part.bytes, "records": part.records }))?;
    }
    to.write_all(b"\n]}\n")?;
    to.flush()
}
