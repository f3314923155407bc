//! Finds the columns that all splits are to give: those of partition folders, and those of files that differ.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use mapjob_commit::StoredFile;
use mapjob_formats::typed::Union;
use mapjob_formats::{FileColumns, ReadOptions, hive, inspect_columns};
use mapjob_model::spec::{FileInput, Format, MapJobSpec};
use mapjob_model::{Error, InputColumns, Reason, Result, clip_end};
use tokio::sync::Semaphore;

use super::archives::{self, Listed};
use super::listing::{File, Matched};
use super::packing::Packing;

/// More keys than this are no partitions. They may be names in base64.
const MAX_FOLDER_KEYS: usize = 64;
/// The archives whose first member shows which folders there are in them.
const SAMPLED_ARCHIVES: usize = 8;
/// A trial run reads only its first files.
const TRIAL_FILES: usize = 100;
/// A footer is held whole, so a file counts as one more for each [`LARGE`] bytes of it, up to four.
const AT_ONCE: usize = 32;
const LARGE: u64 = 16 << 20;
const ARCHIVES_AT_ONCE: usize = 4;

/// The keys of the `KEY=VALUE` folders below the job's paths, from the top, after those that earlier runs found.
pub(super) async fn folder_keys(
    input: &FileInput,
    packing: &Packing,
    earlier: &[String],
    notes: &mut Vec<String>,
) -> Result<Vec<String>> {
    if !input.takes_partitions() {
        return Ok(Vec::new());
    }
    let members = archives::first_members(packing.sample_of_archives(SAMPLED_ARCHIVES)).await?;
    let mut keys = earlier.to_vec();
    let mut bare_null = None;
    let mut last_folder = "";
    let files = packing.files().map(|(matched, file)| (file.name(), Some((matched, file))));
    for (name, listed) in files.chain(members.iter().map(|path| (path.as_str(), None))) {
        let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        if std::mem::replace(&mut last_folder, folder) == folder {
            continue;
        }
        if folder.split('/').any(|name| name.ends_with("=NULL")) {
            bare_null.get_or_insert_with(|| listed.map_or(name.into(), |(matched, file)| matched.url(file)));
        }
        for (key, _) in hive::folders_of(name) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        if keys.len() > MAX_FOLDER_KEYS {
            let too_many = format!("the input's folders have more than {MAX_FOLDER_KEYS} different names before a `=`");
            let mut folders = packing.files().flat_map(|(_, file)| hive::folders_of(file.name()));
            if let Some((key, _)) = folders.find(|(_, value)| value.as_deref() != Some("")) {
                let message = format!(
                    "{too_many}, which are too many for columns, so the values of {:?} would be lost. Narrow `paths`, or set \
                     `partitionColumns: false`",
                    clip_end(&key, 100)
                );
                return Err(Error::new(Reason::LimitExceeded, message));
            }
            notes.push(format!("{too_many}, so none becomes a column. `partitionColumns: false` ends this note"));
            return Ok(Vec::new());
        }
    }
    notes.extend(
        bare_null.map(|url| format!("a folder of {url} gives the string \"NULL\". Only {} is null", hive::NULL)),
    );
    Ok(keys)
}

/// A file's `Country` stands for the folder's `country`, so a declared column for each would leave the second null.
pub(super) fn check_declared_folders(spec: &MapJobSpec, input: &FileInput, folders: &[String]) -> Result<()> {
    let declared = || spec.output.contract().declared_columns.iter().map(|column| &column.name);
    for key in folders.iter().filter(|key| input.columns.is_empty() && declared().any(|name| name == *key)) {
        if let Some(other) = declared().find(|name| *name != key && name.eq_ignore_ascii_case(key)) {
            let message = format!(
                "output.files.schema has both {other:?} and the folders' {key:?}, which are read as one column. Leave {key:?} \
                 out, or list both in `input.files.columns`"
            );
            return Err(Error::new(Reason::InvalidSpec, message));
        }
    }
    Ok(())
}

/// Unites the columns of the files, if parts take theirs from the input. The note tells of a difference.
///
/// An incremental run passes the columns of the `earlier` ones, and gets its own added.
pub(super) async fn unite(
    spec: &MapJobSpec,
    input: &FileInput,
    packing: &Packing,
    planned: &mut InputColumns,
    earlier: Option<&mut InputColumns>,
) -> Result<Option<String>> {
    let has_types = input.format == Format::Parquet && spec.keeps_input_types();
    let has_names = input.format == Format::Parquet || input.format == Format::Csv && input.csv.header;
    let may_differ = has_types || has_names && input.columns.is_empty();
    let files = || packing.plain_files().filter(|(_, file)| file.size > 0);
    let has_archives = packing.files().any(|(_, file)| packing.is_archive(file.name()));
    let has_several = has_archives || files().nth(usize::from(earlier.is_none())).is_some();
    if !may_differ || !spec.keeps_input_columns() || !has_several {
        return Ok(None);
    }
    let union = union_of(spec, input, packing, planned, has_types, earlier.as_deref()).await?;
    if let Some(earlier) = earlier {
        *earlier = union.so_far()?;
    }
    union.finish(planned)
}

/// The columns of all files together, if the job makes those of its table from them.
pub(super) async fn of_new_table(
    spec: &MapJobSpec,
    input: &FileInput,
    packing: &Packing,
    planned: &InputColumns,
) -> Result<InputColumns> {
    if !spec.output.contract().is_made_from_input {
        return Ok(InputColumns::default());
    }
    union_of(spec, input, packing, planned, input.format == Format::Parquet, None).await?.of_one_table()
}

async fn union_of(
    spec: &MapJobSpec,
    input: &FileInput,
    packing: &Packing,
    planned: &InputColumns,
    has_types: bool,
    earlier: Option<&InputColumns>,
) -> Result<Union> {
    let mut union = Union::new(has_types, planned.folders.iter().chain(&input.path_column).cloned().collect());
    earlier.iter().try_for_each(|earlier| union.add_earlier(earlier))?;
    let most = if spec.input.limit.is_some() { TRIAL_FILES } else { usize::MAX };
    let options = ReadOptions::planned(input, planned)?;
    let files = packing.plain_files().filter(|(_, file)| file.size > 0).take(most);
    let mut inspected = inspect(options.clone(), Box::new(files)).chain(inspect_archives(options, packing, most));
    while let Some((url, columns)) = inspected.try_next().await? {
        columns.map_or(Ok(()), |columns| union.add(&url, columns))?;
    }
    Ok(union)
}

/// Each file's URL, with what its header or footer tells, in order.
pub(super) fn inspect<'a>(
    options: ReadOptions,
    files: Box<dyn Iterator<Item = (&'a Matched, &'a File)> + Send + 'a>,
) -> impl Stream<Item = Result<(String, Option<FileColumns>)>> + Send + Unpin + 'a {
    let room = Arc::new(Semaphore::new(AT_ONCE));
    let stored = |(matched, file): (&'a Matched, &'a File)| (matched.url(file), matched.source(file));
    let inspect = move |(url, source): (String, StoredFile)| {
        let options = options.clone();
        let room = room.clone();
        async move {
            let _held = room.acquire_many((source.object.size / LARGE + 1).min(4) as u32).await;
            let inspect = move || inspect_columns(&options, &url, Arc::new(source)).map(|columns| (url, columns));
            tokio::task::spawn_blocking(inspect).await.map_err(std::io::Error::other)?
        }
    };
    futures::stream::iter(files.map(stored)).map(inspect).buffered(AT_ONCE).boxed()
}

/// The same for up to `most` members of as many archives.
pub(super) fn inspect_archives(
    options: ReadOptions,
    packing: &Packing,
    most: usize,
) -> BoxStream<'_, Result<(String, Option<FileColumns>)>> {
    let inspect = move |archive: Listed| {
        let options = options.clone();
        async move {
            let inspected = tokio::task::spawn_blocking(move || archives::inspect(archive, &options, most)).await;
            Result::<_>::Ok(futures::stream::iter(inspected.map_err(std::io::Error::other)??.into_iter().map(Ok)))
        }
    };
    futures::stream::iter(packing.archives().take(most)).map(inspect).buffered(ARCHIVES_AT_ONCE).try_flatten().boxed()
}
