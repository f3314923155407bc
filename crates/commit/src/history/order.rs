//! The order of a history's splits, in which `onConflict: Update` lets the later record win.
//!
//! A split keeps the place that it had in the run which first planned it. So one that makes up for a gap still comes
//! before the splits that overtook it.

use std::collections::HashMap;
use std::fmt;

use mapjob_mapper::Plan;
use mapjob_mapper::internal::{SplitSource, Splits};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Extent, FileRange, InputSplit, Result, SplitSet};

use super::done::Done;
use crate::ledger::Increment;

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
    let gaps = done.history.gaps.all(pages).await?;
    let gaps = Gaps::new(&gaps);
    let mut first = Vec::new();
    let mut moved = SplitSet::default();
    for (number, split) in (0..).zip(plan.splits()) {
        SplitSet::check_count(number as usize + 1)?;
        if let Some(place) = gaps.place_of(number, &split) {
            first.push((place, split));
            moved.insert(number);
        }
    }
    first.sort_by_key(|(place, _)| *place);
    places.extend(first.iter().map(|(place, _)| place.to_string()));
    let first = first.into_iter().map(|(_, split)| split).collect();
    Ok(plan.with_source(|rest| GapsFirst { first, moved, rest }))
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
        let file =
            if let Extent::Files(ranges) = &split.extent { ranges.first().map(|range| &range.path) } else { None };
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
    fn new(all: &'a [(String, InputSplit)]) -> Self {
        let mut gaps = Self::default();
        for (key, split) in all {
            let place = Place::of_gap(key);
            match &split.extent {
                Extent::Table(_) => gaps.of_table.push(place),
                Extent::Custom(_) => gaps.by_id.extend(split.extent.listed().map(|listed| (listed.id, place))),
                Extent::Files(ranges) => {
                    for (file, range) in (place.file..).zip(ranges) {
                        let start = if file == place.file { place.start } else { 0 };
                        gaps.by_path.entry(&range.path).or_default().push((Place { file, start, ..place }, range));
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
