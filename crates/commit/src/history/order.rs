//! The order of a history's splits, in which `onConflict: Update` lets the later record win.
//!
//! A split keeps the place that it had in the run which first planned it. So one that makes up for a gap still comes
//! before the splits that overtook it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use mapjob_mapper::Plan;
use mapjob_mapper::internal::{SplitSource, Splits};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Extent, FileRange, InputSplit, Result, SplitSet};

use super::done::Done;
use crate::ledger::Increment;

/// How long a gap keeps its place while its input is away. It may be deleted for good, and until then each later split
/// notes its keys.
const ABSENCE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Places sort as their texts do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    run: u64,
    split: u64,
    /// If a later run has cut that split up: which of its files the piece starts in, and at which byte.
    file: u64,
    start: u64,
}

impl Place {
    /// The place of the gap that has this key. Earlier releases kept only the number of its split.
    pub fn of_gap(key: &str) -> Self {
        let (run, rest) = key.split_once('/').unwrap_or(("0", key));
        let mut numbers = std::iter::once(run).chain(rest.split('.')).filter_map(|number| number.parse().ok());
        let mut next = || numbers.next().unwrap_or_default();
        Self { run: next(), split: next(), file: next(), start: next() }
    }
}

impl fmt::Display for Place {
    /// A whole split is its run's [`crate::ledger::Owner::scope`] and its number.
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, split, file, start } = self;
        write!(to, "{run:08}/{split:07}")?;
        if (*file, *start) == (0, 0) { Ok(()) } else { write!(to, ".{file:07}.{start:020}") }
    }
}

/// Moves the splits that make up for gaps to the front, and puts their places into the `increment`.
pub async fn put_gaps_first(spec: &MapJobSpec, done: &Done, plan: Plan, increment: &mut Increment) -> Result<Plan> {
    if !Done::keeps_order(spec) {
        return Ok(plan);
    }
    let places = increment.places.insert(Vec::new());
    let Some(pages) = done.pages.as_ref().filter(|_| done.history.gaps.first_key().is_some()) else { return Ok(plan) };
    let pieces = pieces_of_gaps(done.history.gaps.all(pages).await?);
    let gaps = Gaps::new(&pieces);
    let mut absent: HashSet<String> = pieces.iter().flat_map(|(_, piece)| names_in(piece)).collect();
    let mut first = Vec::new();
    let mut moved = SplitSet::default();
    for (number, split) in (0..).zip(plan.splits()) {
        SplitSet::check_count(number as usize + 1)?;
        for name in names_in(&split) {
            absent.remove(&name);
        }
        if let Some(place) = gaps.place_of(number, &split) {
            first.push((place, split));
            moved.insert(number);
        }
    }
    first.sort_by_key(|(place, _)| *place);
    places.extend(first.iter().map(|(place, _)| place.to_string()));
    let away = pieces.iter().filter(|(_, piece)| names_in(piece).iter().any(|name| absent.contains(name)));
    increment.absent_gaps = still_awaited(away.map(|(place, _)| *place), &done.history.absent_gaps, Timestamp::now());
    let first = first.into_iter().map(|(_, split)| split).collect();
    Ok(plan.with_source(|rest| GapsFirst { first, moved, rest }))
}

/// Those of the `absent` places that are kept, each with the time since when it is away.
fn still_awaited(
    absent: impl Iterator<Item = Place>,
    before: &BTreeMap<String, Timestamp>,
    now: Timestamp,
) -> BTreeMap<String, Timestamp> {
    let with_time = |place: String| {
        let since = before.get(&place).copied().unwrap_or(now);
        (now.duration_since(since) < ABSENCE).then_some((place, since))
    };
    absent.map(|place| place.to_string()).filter_map(with_time).collect()
}

/// A history's gaps with their places, and each range of a file by itself.
pub fn pieces_of_gaps(gaps: Vec<(String, InputSplit)>) -> Vec<(Place, InputSplit)> {
    let mut pieces = Vec::new();
    for (key, split) in gaps {
        let place = Place::of_gap(&key);
        let Extent::Files(ranges) = split.extent else {
            pieces.push((place, split));
            continue;
        };
        for (file, range) in (place.file..).zip(ranges) {
            let start = if file == place.file { place.start } else { 0 };
            pieces.push((Place { file, start, ..place }, Extent::Files(vec![range]).into()));
        }
    }
    pieces
}

/// The URLs of its files, or the id of a custom split.
fn names_in(split: &InputSplit) -> Vec<String> {
    match &split.extent {
        Extent::Files(ranges) => ranges.iter().map(|range| range.path.clone()).collect(),
        extent => extent.listed().map(|listed| listed.id).into_iter().collect(),
    }
}

/// Tells which of a run's uncommitted splits must keep their places. It is asked about each of them, in order.
pub struct Overtaken {
    /// Those below it are overtaken, or were gaps before.
    end: u32,
    /// The file of the last such split. Its other ranges must stay beside that one.
    file: Option<String>,
}

impl Overtaken {
    pub fn new(places: Option<&Vec<String>>, committed: &SplitSet) -> Self {
        let end = places.map_or(0, |places| committed.iter().max().unwrap_or(0).max(places.len() as u32));
        Self { end, file: None }
    }

    pub fn includes(&mut self, number: u32, split: &InputSplit) -> bool {
        let file = split.extent.files().first().map(|range| &range.path);
        if number < self.end {
            self.file = file.cloned();
            return true;
        }
        file.is_some() && file == self.file.as_ref()
    }
}

/// A history's gaps, by what a new plan's splits are known by.
#[derive(Default)]
struct Gaps<'a> {
    /// A table's are the first splits of the plan.
    of_table: Vec<Place>,
    by_id: HashMap<String, Place>,
    by_path: HashMap<&'a str, Vec<(Place, &'a FileRange)>>,
}

impl<'a> Gaps<'a> {
    fn new(pieces: &'a [(Place, InputSplit)]) -> Self {
        let mut gaps = Self::default();
        for &(place, ref split) in pieces {
            match &split.extent {
                Extent::Table(_) => gaps.of_table.push(place),
                Extent::Custom(_) => gaps.by_id.extend(split.extent.listed().map(|listed| (listed.id, place))),
                Extent::Files(ranges) => {
                    for range in ranges {
                        gaps.by_path.entry(&range.path).or_default().push((place, range));
                    }
                }
            }
        }
        gaps
    }

    fn place_of(&self, number: u32, split: &InputSplit) -> Option<Place> {
        match &split.extent {
            Extent::Table(_) => self.of_table.get(number as usize).copied(),
            Extent::Custom(_) => self.by_id.get(&split.extent.listed()?.id).copied(),
            Extent::Files(ranges) => self.place_of_range(ranges.first()?),
        }
    }

    /// A file of which nothing is committed keeps its place when it is mended. Any other is new input once it changes.
    fn place_of_range(&self, range: &FileRange) -> Option<Place> {
        let missing = self.by_path.get(range.path.as_str())?;
        let (first, earlier) = missing.first()?;
        if missing.iter().map(|(_, gap)| gap.length).sum::<u64>() == earlier.size {
            return Some(Place { start: range.start, ..*first });
        }
        let (place, gap) = missing[missing.binary_search_by_key(&range.start, |(_, gap)| gap.start).ok()?];
        (gap.size == range.size && gap.etag == range.etag).then_some(place)
    }
}

struct GapsFirst {
    first: Vec<InputSplit>,
    /// The numbers that those have in `rest`.
    moved: SplitSet,
    rest: Box<dyn SplitSource>,
}

impl SplitSource for GapsFirst {
    fn splits(&self) -> Splits<'_> {
        let rest = (0..).zip(self.rest.splits()).filter(|(number, _)| !self.moved.contains(*number));
        Box::new(self.first.iter().cloned().chain(rest.map(|(_, split)| split)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_whose_input_stays_away_is_given_up() {
        let absent = || std::iter::once(Place::of_gap("00000001/0000002"));
        let start = Timestamp::UNIX_EPOCH;
        let first = still_awaited(absent(), &BTreeMap::new(), start);
        assert_eq!(first, BTreeMap::from([("00000001/0000002".to_owned(), start)]));
        assert_eq!(still_awaited(absent(), &first, start + ABSENCE / 2), first);
        assert!(still_awaited(absent(), &first, start + ABSENCE).is_empty());
    }
}
