//! Finding what earlier runs have loaded among a plan's files or custom splits: in the same version, in a later one, or
//! under another name.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_mapper::Plan;
use mapjob_model::{Extent, Result};

use super::inputs;
use crate::digest;
use crate::job::Job;
use crate::ledger::{LoadedInput, RunLedger};
use crate::openings::Openings;
use crate::stored_file::{FirstRecords, StoredFile};
use crate::stores::Stores;

/// What a run has in common with an earlier one.
pub enum Shared {
    /// A table's rows, custom splits, or files of which no names were kept.
    Input,
    /// One version of the file at this URL.
    File(String),
    /// The file at `url` has records of one that was loaded.
    Records { url: String, loaded_as: String },
}

pub struct Comparison<'a> {
    plan: &'a Plan,
    stores: Stores,
    /// `None` unless the input is files.
    openings: Option<Openings>,
    /// Once all have been read: the [`LoadedInput::start`] of each of the plan's inputs.
    starts: Option<Vec<Option<u64>>>,
}

/// A file, or a custom split, which has no size and no ETag.
#[derive(Default)]
struct Planned {
    name: String,
    size: u64,
    etag: String,
}

/// An input of an earlier run that has the name of one of the plan's.
struct Namesake {
    name: u64,
    run: usize,
    version: u64,
    start: Option<u64>,
}

/// What is held of earlier runs while the plan's files are read. Both lists are sorted.
#[derive(Default)]
struct Loaded {
    namesakes: Vec<Namesake>,
    starts: Vec<u64>,
}

impl Loaded {
    fn named(&self, name: &str) -> impl Iterator<Item = &Namesake> {
        let name = digest::number(name);
        let first = self.namesakes.partition_point(|namesake| namesake.name < name);
        self.namesakes[first..].iter().take_while(move |namesake| namesake.name == name)
    }
}

impl<'a> Comparison<'a> {
    pub fn new(job: &Job, plan: &'a Plan) -> Result<Self> {
        Ok(Self {
            plan,
            stores: Stores::of_input(Arc::new(job.clone())),
            openings: Openings::of(&job.spec)?,
            starts: None,
        })
    }

    /// The plan's inputs, as later loads will know them.
    pub async fn describe(&mut self) -> Result<Box<dyn Iterator<Item = LoadedInput> + Send + '_>> {
        if self.starts.is_none() {
            self.read_against(&Loaded::default(), &mut HashMap::new()).await?;
        }
        let described = planned(self.plan).zip(self.starts.iter().flatten()).map(|(input, start)| LoadedInput {
            version: LoadedInput::version_of(input.size, &input.etag),
            name: input.name,
            start: *start,
        });
        Ok(Box::new(described))
    }

    /// By their places: what the `earlier` runs share with the plan. They read files as this job does.
    pub async fn with(&mut self, earlier: &[RunLedger]) -> Result<HashMap<usize, Shared>> {
        let mut shared = HashMap::new();
        if earlier.is_empty() {
            return Ok(shared);
        }
        let loaded = self.loaded_by(earlier).await?;
        let alike = self.read_against(&loaded, &mut shared).await?;
        for (run, ledger) in earlier.iter().enumerate() {
            if !alike.is_empty()
                && !shared.contains_key(&run)
                && let Some(moved) = self.one_moved(ledger, &alike).await?
            {
                shared.insert(run, moved);
            }
        }
        Ok(shared)
    }

    async fn loaded_by(&self, earlier: &[RunLedger]) -> Result<Loaded> {
        let mut names: Vec<_> = planned(self.plan).map(|input| digest::number(input.name)).collect();
        names.sort_unstable();
        let mut loaded = Loaded::default();
        for (run, ledger) in earlier.iter().enumerate() {
            let mut add = |LoadedInput { name, version, start }| {
                let name = digest::number(name);
                loaded.starts.extend(start);
                if names.binary_search(&name).is_ok() {
                    loaded.namesakes.push(Namesake { name, run, version, start });
                }
            };
            inputs::for_each(ledger, &mut add).await?;
        }
        loaded.namesakes.sort_unstable_by_key(|namesake| namesake.name);
        loaded.starts.sort_unstable();
        Ok(loaded)
    }

    /// Adds to `shared` what the plan's inputs have in common with their namesakes. Returns the URLs of the files that
    /// start as a loaded one does, by the digest of that start.
    ///
    /// Only the first call reads every file. Later ones are for runs that have begun since, so they read only namesakes.
    async fn read_against(
        &mut self,
        loaded: &Loaded,
        shared: &mut HashMap<usize, Shared>,
    ) -> Result<HashMap<u64, String>> {
        let mut starts = Vec::new();
        let mut alike = HashMap::new();
        let mut opened = self.open(self.starts.is_some().then_some(loaded));
        while let Some((input, first)) = opened.try_next().await? {
            starts.push(first.as_ref().map(FirstRecords::digest));
            for namesake in loaded.named(&input.name) {
                if !shared.contains_key(&namesake.run) {
                    shared
                        .extend(self.in_common(&input, first.as_ref(), namesake).map(|common| (namesake.run, common)));
                }
            }
            for start in first.iter().flat_map(FirstRecords::earlier_digests) {
                if loaded.starts.binary_search(&start).is_ok() {
                    alike.insert(start, input.name.clone());
                }
            }
        }
        drop(opened);
        self.starts.get_or_insert(starts);
        Ok(alike)
    }

    fn in_common(&self, input: &Planned, first: Option<&FirstRecords>, namesake: &Namesake) -> Option<Shared> {
        if self.openings.is_none() {
            return Some(Shared::Input);
        }
        // A header alone may be the same in loads that share no row.
        let first = first?;
        if namesake.version == LoadedInput::version_of(input.size, &input.etag) {
            return Some(Shared::File(input.name.clone()));
        }
        let has_records = first.contains(namesake.start?);
        has_records.then(|| Shared::Records { url: input.name.clone(), loaded_as: input.name.clone() })
    }

    /// The plan's inputs with their first records: all, or `only` those that have a namesake.
    fn open<'b>(&'b self, only: Option<&'b Loaded>) -> BoxStream<'b, Result<(Planned, Option<FirstRecords>)>> {
        let is_wanted = move |input: &Planned| only.is_none_or(|loaded| loaded.named(&input.name).next().is_some());
        let read = move |input: Planned| async move {
            let Some(openings) = &self.openings else { return Ok((input, None)) };
            let file = StoredFile::at(&self.stores, &input.name, input.size, &input.etag).await?;
            openings.read(file).await.map(|first| (input, first))
        };
        futures::stream::iter(planned(self.plan).filter(is_wanted)).map(read).buffered(Openings::AT_ONCE).boxed()
    }

    /// Two files that both exist are both input, though they start `alike`.
    async fn one_moved(&self, earlier: &RunLedger, alike: &HashMap<u64, String>) -> Result<Option<Shared>> {
        let mut suspects = Vec::new();
        let mut add = |input: LoadedInput| {
            suspects.extend(input.start.and_then(|start| alike.get(&start)).map(|url| (url.clone(), input)));
        };
        inputs::for_each(earlier, &mut add).await?;
        let look = |(url, input): (String, LoadedInput)| async move {
            let is_gone = self.is_gone(&input).await?;
            Result::<_>::Ok(is_gone.then_some(Shared::Records { url, loaded_as: input.name }))
        };
        let mut looks = futures::stream::iter(suspects).map(look).buffered(Openings::AT_ONCE);
        while let Some(moved) = looks.try_next().await? {
            if moved.is_some() {
                return Ok(moved);
            }
        }
        Ok(None)
    }

    async fn is_gone(&self, input: &LoadedInput) -> Result<bool> {
        let now = StoredFile::find(&self.stores, &input.name).await?;
        let Some((now, openings)) = now.zip(self.openings.as_ref()) else { return Ok(true) };
        if LoadedInput::version_of(now.object.size, &now.object.etag) == input.version {
            return Ok(false);
        }
        let first = openings.read(now).await?;
        Ok(!first.iter().flat_map(FirstRecords::earlier_digests).any(|start| Some(start) == input.start))
    }
}

/// A table's rows are none of them.
fn planned(plan: &Plan) -> impl Iterator<Item = Planned> + Send {
    plan.splits().flat_map(|split| match split.extent {
        Extent::Files(files) => {
            let starts = files.into_iter().filter(|file| file.start == 0 && file.size > 0);
            starts.map(|file| Planned { name: file.path, size: file.size, etag: file.etag }).collect()
        }
        other => Vec::from_iter(other.listed().map(|listed| Planned { name: listed.id, ..Planned::default() })),
    })
}
