//! What a sample of the CSV files shows: whether they have headers, and what `separator: auto` chooses. Each task makes
//! that choice again for its own files.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::StoredFile;
use mapjob_formats::{CsvLayout, ReadOptions};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result, clip_start};

use super::packing::Packing;

const SAMPLED_FILES: usize = 8;
/// Two files may well be two tables.
const FEWEST_WITHOUT_HEADER: usize = 3;
const AT_ONCE: usize = 4;
const CHOSE: &str = "csv.separator: auto chose";

/// Whether a planning note says no more than that files have the commas that anyone expects.
pub fn is_about_plain_commas(note: &str) -> bool {
    note.strip_prefix(CHOSE).is_some_and(|choice| choice.starts_with(" \",\" for "))
}

/// The URLs and the bytes of a few files, evenly spread, and the number of all.
fn sample(packing: &Packing) -> (Vec<(String, StoredFile)>, usize) {
    let files = || packing.plain_files().filter(|(_, file)| file.size > 0);
    let total = files().count();
    let sampled = files().step_by(total.div_ceil(SAMPLED_FILES).max(1));
    (sampled.map(|(matched, file)| (matched.url(file), matched.source(file))).collect(), total)
}

/// Refuses files whose first rows have one width and nothing else in common, unless one is plainly a header.
pub(super) async fn check_headers(options: &ReadOptions, packing: &Packing) -> Result<()> {
    let (files, _) = sample(packing);
    if files.len() < FEWEST_WITHOUT_HEADER {
        return Ok(());
    }
    let message = format!(
        "{} and {} start with different rows of the same width, as do the other files that planning looked at, so those \
         rows may be records. If the files have no header, set `csv.header: false`, and name the cells in `columns`. \
         If each has a header of its own, set `csv.trustHeader: true`",
        clip_start(&files[0].0, 300),
        clip_start(&files[1].0, 300)
    );
    let options = options.clone();
    let all_differ = tokio::task::spawn_blocking(move || {
        let mut seen = HashSet::new();
        let mut width = None;
        files.iter().all(|(url, source)| {
            // A file that cannot be read fails as a split.
            let Ok(Some(names)) = mapjob_formats::unproven_header(&options, url, source) else { return false };
            *width.get_or_insert(names.len()) == names.len()
                && names.into_iter().filter(|name| !name.is_empty()).all(|name| seen.insert(name))
        })
    });
    match all_differ.await.map_err(std::io::Error::other)? {
        true => Err(Error::new(Reason::CorruptInput, message)),
        false => Ok(()),
    }
}

/// A note for each layout that the sample has, and for each file of it that cannot be read.
pub(super) async fn notes(spec: &MapJobSpec, options: &ReadOptions, packing: &Packing) -> Result<Vec<String>> {
    let (inspections, total) = sample(packing);
    let sampled = inspections.len();
    let options = options.clone();
    let inspect = move |(url, source): (String, StoredFile)| {
        let options = options.clone();
        tokio::task::spawn_blocking(move || (mapjob_formats::inspect_csv(&options, &url, &source), url))
    };
    let mut results = futures::stream::iter(inspections).map(inspect).buffered(AT_ONCE);

    let needs_every_file = spec.max_failed_splits.of(u32::MAX) == 0 && spec.input.limit.is_none();
    let mut layouts = Vec::<(String, Vec<String>)>::new();
    let mut notes = Vec::new();
    while let Some((layout, url)) = results.try_next().await.map_err(std::io::Error::other)? {
        match layout {
            Ok(CsvLayout::Found(layout)) => match layouts.iter_mut().find(|(known, _)| *known == layout) {
                Some((_, urls)) => urls.push(url),
                None => layouts.push((layout, vec![url])),
            },
            Ok(CsvLayout::Ambiguous(error)) if needs_every_file => return Err(error),
            // The file fails as a split, where `maxFailedSplits` can let the others go on.
            Ok(CsvLayout::Ambiguous(error) | CsvLayout::Unreadable(error)) => {
                notes.push(format!("a file cannot be read as it is: {}", error.message));
            }
            // If the store fails again for the split, it is retried and reported there.
            Ok(CsvLayout::Unknown) | Err(_) => {}
        }
    }
    let rest = if sampled < total { format!(", in a sample of {sampled} of the {total} files") } else { String::new() };
    let chosen = layouts.iter().map(|(layout, urls)| match urls.len() - 1 {
        0 => format!("{CHOSE} {layout} for {}{rest}", urls[0]),
        more => format!("{CHOSE} {layout} for {} and {more} more{rest}", urls[0]),
    });
    Ok(chosen.chain(notes).collect())
}
