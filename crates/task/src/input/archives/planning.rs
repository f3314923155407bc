//! What planning looks into an archive for: where to cut it, and which columns its members have.
//!
//! A damaged archive tells nothing here. It stays whole and fails as a split, where `maxFailedSplits` can let the others go on.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::{NameTemplate, StoredFile};
use mapjob_formats::archive_name::{is_archive, is_plain_tar, is_zip};
use mapjob_formats::{FileColumns, MemberKind, ReadOptions, hive, inspect_columns};
use mapjob_model::spec::{FileInput, Format};
use mapjob_model::{FileRange, Reason, Result};

use super::members::{Members, Selection};
use crate::input::listing::{File, Matched};

/// A tar has no index, so finding its members may take reading all of it. More tars than this keep enough tasks busy whole.
const MOST_TARS_CUT: usize = 64;

/// One archive of a listing.
pub struct Listed {
    selection: Arc<Selection>,
    file: FileRange,
    source: StoredFile,
}

impl Listed {
    /// `None` for any other file.
    pub fn of(selection: Option<&Arc<Selection>>, matched: &Matched, file: &File) -> Option<Self> {
        let selection = selection.filter(|_| is_archive(file.name()))?.clone();
        let path = matched.url(file);
        let etag = file.etag().into();
        let output = Some(NameTemplate::unchanged().apply(file.name()));
        let whole = FileRange { path, start: 0, length: file.size, size: file.size, etag, output };
        Some(Self { selection, file: whole, source: matched.source(file) })
    }

    fn open(self) -> Result<Members> {
        Members::open(&self.selection, self.file, Arc::new(self.source))
    }

    /// It blocks. A zip's directory has all paths, but a tar is read through only if the job asks for that.
    fn first_members(self) -> Result<Vec<String>> {
        let sees_all = self.selection.finds_all_folders || is_zip(&self.file.path);
        let mut members = self.open()?;
        let mut keys = HashSet::new();
        let mut paths = Vec::new();
        while let Some((member, _)) = members.next()? {
            let known = keys.len();
            keys.extend(hive::folders_of(&member.path).map(|(key, _)| key));
            paths.extend((keys.len() > known).then_some(member.path));
            if !sees_all {
                break;
            }
        }
        Ok(paths)
    }
}

/// Which archives are worth looking into for a cut. A small one may hold much work for a command that takes whole files.
pub fn to_cut<'a>(input: &FileInput, files: impl Iterator<Item = &'a File>) -> impl Fn(&File) -> bool {
    let least = if input.format == Format::File { 0 } else { input.split_size.0 };
    let cuts_tars = files.filter(|file| file.size > least && is_plain_tar(file.name())).count() <= MOST_TARS_CUT;
    move |file| file.size > least && (is_zip(file.name()) || cuts_tars && is_plain_tar(file.name()))
}

/// The ranges that tile an archive, each with whole members. It blocks.
pub fn ranges(archive: Listed, split_size: u64, most_members: usize) -> Result<Vec<Range<u64>>> {
    let size = archive.file.size;
    let mut members = archive.open()?;
    let mut ranges = Vec::new();
    let mut start = 0;
    let mut count = 0;
    let mut has_hard_link = false;
    while let Some(least) = members.least_range()
        && let Some((member, _)) = members.next()?
    {
        let length = member.start - start;
        if count > 0
            && !has_hard_link
            && length >= least
            && (length + member.size > split_size || count >= most_members)
        {
            ranges.push(start..member.start);
            start = member.start;
            count = 0;
        }
        count += 1;
        // A split with a hard link reads all of the archive before it, so only one may have any.
        has_hard_link |= matches!(member.kind, MemberKind::HardLink(_));
    }
    ranges.push(start..size);
    Ok(ranges)
}

/// What the headers or footers of up to `most` members tell, each set of columns once. It blocks.
pub fn inspect(archive: Listed, options: &ReadOptions, most: usize) -> Result<Vec<(String, Option<FileColumns>)>> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let read = || {
        let mut members = archive.open()?;
        for _ in 0..most {
            let Some((member, output)) = members.next()? else { break };
            let (file, source) = members.read(&member, output)?;
            if file.size > 0
                && let Some(columns) = inspect_columns(options, &file.path, source)?
                && seen.insert(columns.schema.clone())
            {
                found.push((file.path, Some(columns)));
            }
        }
        Ok(())
    };
    unless_damaged(read()).map(|()| found)
}

/// For each archive and each key of its `KEY=VALUE` folders, the path of the first member that has it.
pub async fn first_members(archives: Vec<Listed>) -> Result<Vec<String>> {
    let first = |archive: Listed| tokio::task::spawn_blocking(move || unless_damaged(archive.first_members()));
    let found: Vec<_> =
        futures::stream::iter(archives).map(first).buffered(4).try_collect().await.map_err(std::io::Error::other)?;
    Ok(found.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// Whether the job reads a member of any of these. It looks no further than the first that it finds.
pub async fn has_members(archives: impl Iterator<Item = Listed>) -> Result<bool> {
    for archive in archives {
        let is_empty = move || unless_damaged(archive.open().and_then(|mut members| Ok(members.next()?.is_none())));
        if !tokio::task::spawn_blocking(is_empty).await.map_err(std::io::Error::other)?? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unless_damaged<T: Default>(read: Result<T>) -> Result<T> {
    read.or_else(|error| if error.reason == Reason::CorruptInput { Ok(T::default()) } else { Err(error) })
}
