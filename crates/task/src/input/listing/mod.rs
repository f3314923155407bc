//! From the paths of a spec to the files that they mean.

mod budget;
mod cold_storage;
mod folders;
mod links;
mod marked_folders;
mod markers;
mod matched;
mod new_file_filter;
mod upstream;

use std::collections::HashSet;
use std::ops::ControlFlow;

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::{Job, Stores, filter};
use mapjob_connectors::{Listed, Location, Object, Store};
use mapjob_model::spec::{FileInput, Format, IfExists, MapJobSpec};
use mapjob_model::{Error, Reason, Result, clip_start};

pub(super) use self::budget::{Budget, Reservation};
use self::filter::WILDCARDS;
pub(super) use self::filter::{Filter, Pattern, glob, hidden_parts, is_bookkeeping, missed_by_case};
use self::folders::{folder_url, local_folder, with_slash};
use self::marked_folders::TablesAbove;
pub(super) use self::markers::{Marker, Markers};
pub(super) use self::matched::{File, Matched};
pub(super) use self::new_file_filter::{NewFileFilter, NewFiles};
use self::upstream::{Gate, Upstream};
use crate::waiting::Waiting;

/// A listing is made again when it meets another job's output, and when that job moves on meanwhile.
const MOST_LISTINGS: u32 = 20;

pub(super) struct Listing {
    pub matched: Vec<Matched>,
    /// What the filter of new files found, if there was one.
    pub news: NewFiles,
    /// The files count against the budget until this is dropped.
    pub reservation: Reservation,
}

/// Where the files that one path matches go.
#[derive(Clone, Copy)]
enum Intake<'a> {
    All(&'a Reservation),
    /// With the path's place among the job's.
    New(&'a NewFileFilter, usize),
}

impl Intake<'_> {
    fn add(self, matched: &mut Matched, folder_url: &str, object: &Object) -> Result<()> {
        let name = &object.key[matched.folder.len()..];
        matched.listed += 1;
        match self {
            Self::All(room) => room.add_file().map(|()| matched.files.push(File::new("", name, object)))?,
            Self::New(new_files, path) => new_files.add(path, folder_url, name, object),
        }
        Ok(())
    }
}

/// Lists every path within `budget`. With a `new_files`, only the files that it lets through are kept. With a place to
/// tell of its `waiting`, it waits for the jobs that write the input.
pub(super) async fn list(
    job: &Job,
    input: &FileInput,
    stores: &Stores,
    budget: &Budget,
    new_files: Option<&NewFileFilter>,
    waiting: Option<&Waiting>,
) -> Result<Listing> {
    let mut upstream = Upstream::new(job, stores, waiting);
    for _ in 0..MOST_LISTINGS {
        let listing = list_once(&job.spec, input, stores, budget, new_files, &upstream).await;
        if upstream.confirms().await? {
            return listing;
        }
        drop(listing);
        upstream.read_news().await?;
    }
    let message = format!(
        "other jobs have changed their output during each of {MOST_LISTINGS} listings of input.files.paths; run this \
         job after them, or exclude their folders"
    );
    Err(Error::new(Reason::InputChanged, message))
}

async fn list_once(
    spec: &MapJobSpec,
    input: &FileInput,
    stores: &Stores,
    budget: &Budget,
    new_files: Option<&NewFileFilter>,
    upstream: &Upstream<'_>,
) -> Result<Listing> {
    let reservation = budget.reserve();
    match list_paths(spec, input, stores, &reservation, new_files, upstream).await {
        Err(_) if reservation.was_crowded_out() => drop(reservation),
        listed => return listed.map(|(matched, news)| Listing { matched, news, reservation }),
    }
    let reservation = budget.reserve_all().await;
    let (matched, news) = list_paths(spec, input, stores, &reservation, new_files, upstream).await?;
    reservation.shrink();
    Ok(Listing { matched, news, reservation })
}

/// The folders that the job has written to before, which may lie below its input and are no part of it.
fn own_outputs(spec: &MapJobSpec) -> Result<Vec<String>> {
    let goes_on = spec.incremental.is_some() || spec.output.if_exists == IfExists::Resume;
    let parts = spec.output.contract().folder.filter(|_| goes_on);
    let bad_records = spec.bad_records.path.as_deref().filter(|_| spec.incremental.is_some());
    parts.into_iter().chain(bad_records).map(folder_url).collect()
}

/// Lists several paths at a time. A file that two paths match belongs to the first.
async fn list_paths(
    spec: &MapJobSpec,
    input: &FileInput,
    stores: &Stores,
    room: &Reservation,
    new_files: Option<&NewFileFilter>,
    upstream: &Upstream<'_>,
) -> Result<(Vec<Matched>, NewFiles)> {
    let own_outputs = own_outputs(spec)?;
    let filter = Filter::new(&input.exclude, own_outputs.clone())?;
    let tables = TablesAbove::default();
    let intake = |place| new_files.map_or(Intake::All(room), |new_files| Intake::New(new_files, place));
    let list = |(place, path)| list_path(String::as_str(path), &filter, &tables, upstream, stores, intake(place));
    let listings: Vec<_> = input.paths.iter().enumerate().map(list).collect();
    let listing = async {
        let all: Vec<Matched> = futures::stream::iter(listings).buffered(16).try_collect().await?;
        // Paths share what is known of the folders above them, so only now is all of that in.
        for matched in all.iter().filter(|matched| matched.markers.is_walked) {
            meet_ledgers_above(&*matched.store, &matched.folder, &tables, upstream);
        }
        meet_closed_outputs(&all, &tables, upstream).await?;
        if upstream.has_news() {
            Err(Error::new(Reason::InputChanged, "the listing is to be made again"))
        } else {
            Ok(all)
        }
    };
    let (mut all, news): (Vec<Matched>, _) = match new_files {
        Some(new_files) => new_files.filter(listing, stores, room).await?,
        None => (listing.await?, NewFiles::default()),
    };
    for (path, matched) in input.paths.iter().zip(&all).filter(|_| new_files.is_some()) {
        if own_outputs.contains(&matched.store.url(&matched.folder)) {
            let message = format!(
                "{path} is in a folder that the job writes to, so each run would map the last one's output; write to another folder"
            );
            return Err(Error::new(Reason::InvalidSpec, message));
        }
    }
    if let Some(new_files) = new_files {
        new_files.check_none_is_replaced(upstream, &filter, &all, &news).await?;
    }
    let mut notes = marked_folders::check(&input.paths, &all, &filter, &tables).await?;
    notes.extend(upstream.note());
    if all.len() > 1 {
        let mut seen = HashSet::new();
        for matched in &mut all {
            let mut files = std::mem::take(&mut matched.files);
            files.retain(|file| seen.insert(mapjob_commit::digest::of(matched.url(file))));
            matched.files = files;
        }
    }
    // Whole files are mapped by name, and one may well be meant to have two.
    if input.format != Format::File {
        links::check_repeats(&all)?;
    }
    notes.extend(cold_storage::check(spec, &all).await?);
    notes.extend(all.iter().find_map(|matched| matched.hidden_data.as_ref()).map(|url| {
        format!(
            "names that start with _ or . are passed over, such as {}; to read one, give a path that spells out its \
             start, and to silence this, add it to `exclude`",
            clip_start(url, 300)
        )
    }));
    if let Some(first) = all.first_mut() {
        first.notes.append(&mut notes);
    }
    Ok((all, news))
}

fn meet_ledgers_above(store: &dyn Store, folder: &str, tables: &TablesAbove, upstream: &Upstream<'_>) {
    for (url, is_from_aside) in tables.ledgers(store, folder) {
        upstream.meet(url, is_from_aside);
    }
}

/// Keys that open only some of an output's files do not show its ledger, so one file of each path is asked who wrote it.
async fn meet_closed_outputs(all: &[Matched], tables: &TablesAbove, upstream: &Upstream<'_>) -> Result<()> {
    let mut looks = Vec::new();
    for Matched { store, sample, .. } in all.iter().filter(|_| !upstream.has_news()) {
        let unexplained = sample.as_ref().filter(|key| !upstream.has_source_of(&store.url(key)));
        looks.extend(unexplained.map(|key| tables.closed_output(&**store, key)));
    }
    let outputs: Vec<_> = futures::stream::iter(looks).buffered(16).try_collect().await?;
    for url in outputs.into_iter().flatten() {
        upstream.meet(url, false);
    }
    Ok(())
}

/// A path is an object if there is one, else a folder if there is one, else a glob.
async fn list_path(
    path: &str,
    filter: &Filter,
    tables: &TablesAbove,
    upstream: &Upstream<'_>,
    stores: &Stores,
    intake: Intake<'_>,
) -> Result<Matched> {
    let (store, Location { bucket, key, .. }) = stores.root(path).await?;
    let in_folder = |folder: &str| -> Result<Matched> {
        let folder = if bucket.is_some() { with_slash(folder) } else { local_folder(folder)? };
        let (region, files, listed, passed_over, notes, markers, hidden_data, links) = Default::default();
        Ok(Matched {
            store: store.clone(),
            region,
            folder,
            files,
            listed,
            passed_over,
            sample: None,
            notes,
            markers,
            hidden_data,
            links,
        })
    };

    let (folder, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
    let mut matched = in_folder(folder)?;
    // A refused HEAD has no body to say why, so the listing gets its turn, and a chance to tell.
    let head = if name.is_empty() { Ok(None) } else { store.head(&format!("{}{name}", matched.folder)).await };
    // Some programs mark a folder by an empty object of the same name.
    let head = match head {
        Ok(Some(object)) if object.size == 0 && store.has_folder(&with_slash(&object.key)).await == Ok(true) => {
            Ok(None)
        }
        head => head,
    };
    match &head {
        Ok(Some(_)) if filter.excludes(&store.url(&matched.folder), name) => matched.passed_over += 1,
        Ok(Some(object)) => {
            let folder_url = store.url(&matched.folder);
            intake.add(&mut matched, &folder_url, object)?;
            matched.links.extend((bucket.is_none() && std::path::Path::new(key).is_symlink()).then(|| name.into()));
        }
        Err(error) if error.reason != Reason::AccessDenied => return Err(error.clone()),
        _ => {
            let (folder, pattern) = key.split_at(literal_length(&*store, key).await?);
            let pattern = (!pattern.is_empty()).then(|| Pattern::new(pattern, "input.files.paths")).transpose()?;
            matched = in_folder(folder)?;
            walk(&mut matched, pattern.as_ref(), filter, tables, upstream, intake).await?;
        }
    }
    if matched.listed == 0 && !upstream.has_news() {
        head?;
        // The files of earlier runs may have been deleted, and new ones may be yet to come.
        if matches!(intake, Intake::New(..)) {
            return Ok(matched);
        }
        let why = match matched.passed_over {
            _ if !matched.notes.is_empty() => matched.notes.join("; "),
            0 if key.contains("!/") => "give the archive's own path, and choose from it with `members`".into(),
            0 => "check its spelling".into(),
            n => format!("{n} were passed over, being excluded or having names that start with _ or ."),
        };
        return Err(Error::new(Reason::NoInput, format!("{path} matches no files; {why}")));
    }
    matched.sort();
    matched.region = store.region().await;
    Ok(matched)
}

/// How much of a path is the names of folders. A part that has wildcards is one if a folder of that very name exists.
async fn literal_length(store: &dyn Store, key: &str) -> Result<usize> {
    let mut length = 0;
    for part in key.split_inclusive('/') {
        if part.contains(WILDCARDS) {
            match store.has_folder(&with_slash(&key[..length + part.len()])).await {
                Ok(true) => {}
                // The keys may allow only the glob's own prefix, or the store may have no such names.
                Err(error) if !matches!(error.reason, Reason::AccessDenied | Reason::InvalidSpec) => return Err(error),
                _ => break,
            }
        }
        length += part.len();
    }
    Ok(length)
}

async fn walk(
    matched: &mut Matched,
    pattern: Option<&Pattern>,
    filter: &Filter,
    tables: &TablesAbove,
    upstream: &Upstream<'_>,
    intake: Intake<'_>,
) -> Result<()> {
    let store = matched.store.clone();
    let folder = matched.folder.clone();
    let folder_url = store.url(&folder);
    let asked_for = |part: &str| pattern.is_some_and(|pattern| pattern.asks_for(part));
    let unwanted = |name: &str| !hidden_parts(name).all(asked_for) || filter.excludes(&folder_url, name);
    let mut hidden_data = None;
    let mut pass_over = |name: &str| {
        let mut hidden = hidden_parts(name).filter(|part| !asked_for(part)).peekable();
        if hidden_data.is_none()
            && hidden.peek().is_some()
            && !hidden.any(is_bookkeeping)
            && !filter.excludes(&folder_url, name)
        {
            hidden_data = Some(name.to_owned());
        }
    };
    let is_reached =
        |root: &str| root.is_empty() || !unwanted(root) && pattern.is_none_or(|pattern| pattern.reaches_into(root));
    let mut gate = Gate::new(upstream, pattern.is_none());
    let mut outcome = Ok(());
    let mut visit = |entry: Listed| {
        let (Listed::Folder(key) | Listed::Object(Object { key, .. })) = &entry;
        if let Some(root) = matched.markers.observe(&key[folder.len()..]).filter(|root| is_reached(root))
            && upstream.meet(format!("{folder_url}{root}"), false)
            && root.is_empty()
        {
            // The walk's own folder is an output, so the rest of it would be listed for nothing.
            return ControlFlow::Break(());
        }
        match entry {
            Listed::Folder(key) => {
                let name = &key[folder.len()..];
                let reached = pattern.is_none_or(|pattern| pattern.may_match_below(name));
                let passed_over = reached && unwanted(name);
                if passed_over {
                    matched.passed_over += 1;
                    pass_over(name);
                }
                return ControlFlow::Continue(reached && !passed_over);
            }
            Listed::Object(object) => {
                let name = &object.key[folder.len()..];
                let marker = object.size == 0 && (object.key.ends_with('/') || name.ends_with("_$folder$"));
                match pattern.is_none_or(|pattern| pattern.matches(name)) {
                    true if marker || unwanted(name) => {
                        matched.passed_over += 1;
                        if object.size > 0 {
                            pass_over(name);
                        }
                    }
                    true => match gate.admits(&folder_url, name, object.size) {
                        Ok(true) => {
                            if matched.sample.is_none() && object.size > 0 {
                                matched.sample = Some(object.key.clone());
                            }
                            outcome = intake.add(matched, &folder_url, &object);
                        }
                        left_out => outcome = left_out.map(drop),
                    },
                    false if pattern.is_some_and(|pattern| pattern.misses_by_case(name)) && !unwanted(name) => {
                        outcome = Err(missed_by_case(&format!("{folder_url}{name}"), "input.files.paths"));
                    }
                    false => {}
                }
            }
        }
        if outcome.is_err() { ControlFlow::Break(()) } else { ControlFlow::Continue(true) }
    };
    let start = pattern.map_or("", Pattern::start);
    let prefix = format!("{folder}{start}");
    // A walk that starts as a glob does cannot see its own folder's markers.
    let above = async {
        tables.look_above(&*store, &folder, !start.is_empty()).await?;
        meet_ledgers_above(&*store, &folder, tables, upstream);
        Result::<_>::Ok(())
    };
    let (irregular, looked) = futures::join!(store.list_with_irregular(&prefix, &mut visit), above);
    let irregular = irregular?;
    looked?;
    matched.markers.is_walked = true;
    matched.links.extend(irregular.links.iter().map(|key| key[folder.len()..].to_owned()));
    let is_matched = |name: &str| pattern.is_none_or(|pattern| pattern.matches(name));
    let special =
        irregular.special.iter().find(|key| is_matched(&key[folder.len()..]) && !unwanted(&key[folder.len()..]));
    matched.notes.extend(
        special.map(|key| format!("pipes, sockets and devices are passed over, such as {}", clip_start(key, 300))),
    );
    matched.hidden_data = hidden_data.map(|name| format!("{folder_url}{name}"));
    outcome?;
    if !upstream.has_news() {
        matched.notes.extend(gate.close()?);
    }
    Ok(())
}
