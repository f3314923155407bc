//! What an incremental run checks and tells of the files that it takes.

use std::collections::{BTreeMap, HashMap, HashSet};

use mapjob_commit::{Done, Increment};
use mapjob_model::spec::{FileInput, MapJobSpec};
use mapjob_model::status::IncrementalStatus;
use mapjob_model::{Error, Reason, Result, Warning, clip_start};

use super::listing::{Matched, NewFiles};
use super::packing::Packing;

/// A split that was given up is offered again as so many.
const PIECES: usize = 8;

pub(super) fn increment(input: &FileInput, all: &[Matched], news: &NewFiles, done: &Done) -> Result<Increment> {
    let inherited_splits = news.remainders.values().map(Vec::len).sum::<usize>() as u32;
    let status = IncrementalStatus { files: Some(news.counts), inherited_splits, ..IncrementalStatus::default() };
    let mut warnings = Vec::new();
    if let Some(url) = &news.ignored {
        let message = format!(
            "files that have changed since they were read are passed over ({}), such as {}, since incremental.onChange is Ignore",
            news.counts.changed,
            clip_start(url, 600)
        );
        warnings.push(Warning::new("ChangeIgnored", message));
    }
    warnings.extend(news.ignored_partial.iter().map(|url| {
        let message = "has changed while only some of its splits were committed, so the output holds a part of it; \
                       `onChange: Replace` maps it anew";
        Warning::new("PartlyMapped", format!("{} {message}", clip_start(url, 600)))
    }));
    warnings.extend(news.vanished.iter().take(3).map(|url| {
        let message = "is no longer in the input, and only some of its splits were committed; the others are mapped if it comes back";
        Warning::new("PartlyMapped", format!("{} {message}", clip_start(url, 600)))
    }));
    if !done.history.has_commits {
        let unmatched = input.paths.iter().zip(all).find(|(_, matched)| matched.listed == 0);
        warnings.extend(unmatched.map(|(path, _)| {
            Warning::new(
                "NoInputYet",
                format!("{} matches no files; if it should, check its spelling", clip_start(path, 600)),
            )
        }));
    }
    Ok(Increment { status, warnings, folders: local_folders(input, all, done)?, ..news.increment.clone() })
}

/// A mistyped path must not empty the output.
pub(super) fn check_start_over(all: &[Matched], done: &Done) -> Result<()> {
    if done.starts_over && all.iter().all(|matched| matched.listed == 0) {
        let message = "input.files.paths match no files, so starting over would leave no output; check their spelling";
        return Err(Error::new(Reason::NoInput, message));
    }
    Ok(())
}

/// A file is known by its whole path, so all files of a folder that has moved would be mapped again.
fn local_folders(input: &FileInput, all: &[Matched], done: &Done) -> Result<BTreeMap<String, String>> {
    let mut folders = BTreeMap::new();
    for (path, matched) in input.paths.iter().zip(all) {
        let now =
            (matched.listed > 0 && matched.folder.starts_with('/') && !matched.store.url("").starts_with("s3://"))
                .then_some(&matched.folder);
        let before = done.history.folders.get(path);
        if let Some((before, now)) = before.zip(now).filter(|(before, now)| before != now && done.history.has_commits) {
            let message = format!(
                "{path} leads to {now}, and led earlier runs to {before}, so every file there would count as new. Run the \
                 job where it ran before, write the path in full if these are other files, or start over with \
                 `output.ifExists: Replace`"
            );
            return Err(Error::new(Reason::InputChanged, message));
        }
        folders.extend(now.or(before).map(|folder| (path.clone(), folder.clone())));
    }
    Ok(folders)
}

/// A number for each whole file of the splits that earlier runs left. Only files with the same one are packed together.
///
/// A saved reply to a batch serves only a split that has all of its records, so the files of a journal stay together.
/// But where splits may fail, one that makes no headway is cut up: a bad file then holds back no new ones, and fewer of
/// its old neighbours with each run. Where order counts, a split is also cut at each file that is away, which keeps its place.
pub(super) async fn retried_groups(
    spec: &MapJobSpec,
    packing: &Packing,
    done: &Done,
) -> Result<HashMap<String, usize>> {
    let journaled = if spec.has_batches_across_files() { done.journaled().await? } else { Vec::new() };
    let may_fail = spec.max_failed_splits.of(u32::MAX) > 0;
    let gaps = if may_fail || Done::keeps_order(spec) { done.gaps().await? } else { Vec::new() };
    let (older, latest) = journaled.split_at(journaled.partition_point(|(run, _)| run + 1 < done.run));
    let splits = (older.iter().map(|(_, extent)| (extent, 1)))
        .chain(gaps.iter().map(|gap| (&gap.extent, if may_fail { PIECES } else { 1 })))
        .chain(latest.iter().map(|(_, extent)| (extent, 1)));
    let ordered = gaps.iter().filter(|_| Done::keeps_order(spec)).flat_map(|gap| gap.extent.files());
    let mut absent: HashSet<_> = ordered.map(|file| file.path.as_str()).collect();
    for (matched, file) in packing.files() {
        if absent.is_empty() {
            break;
        }
        absent.remove(matched.url(file).as_str());
    }
    let mut groups = HashMap::new();
    let mut group = 0;
    for (extent, pieces) in splits {
        let files = extent.files();
        let size = files.len().div_ceil(pieces);
        for (place, file) in files.iter().enumerate() {
            group += usize::from(place.is_multiple_of(size) || absent.contains(file.path.as_str()));
            groups.extend(file.is_whole().then(|| (file.path.clone(), group)));
        }
    }
    Ok(groups)
}

/// With `format: file`: refuses to write over what an earlier run made from another file.
pub(super) async fn check_names(packing: &Packing, done: &Done) -> Result<()> {
    let mut outputs: Vec<(String, String)> = packing.output_names().collect();
    outputs.sort_unstable();
    let (names, mut taken): (Vec<_>, _) = (outputs.iter().map(|(name, _)| name.as_str()).collect(), None);
    done.look_up_outputs(&names, |place, earlier| {
        if let Some(source) = earlier.source.filter(|source| *source != outputs[place].1) {
            taken.get_or_insert((place, source));
        }
    })
    .await?;
    let Some((place, source)) = taken else { return Ok(()) };
    let (name, url) = &outputs[place];
    let message = format!(
        "{url} would be written to {name:?}, which an earlier run made from {source}; rename or exclude the new file, or \
         give a path above both and put {{dir}} in output.files.name"
    );
    Err(Error::new(Reason::OutputExists, message))
}
