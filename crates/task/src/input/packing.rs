//! From files to splits: large files are cut, and small neighbours are packed together.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::NameTemplate;
use mapjob_formats::{ReadOptions, archive_name};
use mapjob_mapper::internal::{SplitSource, Splits};
use mapjob_model::spec::{FileInput, Format, MapJobSpec, OnChange};
use mapjob_model::{Error, Extent, FileRange, InputSplit, Reason, Result, SplitSet};

use super::archives::{self, Listed, Selection};
use super::listing::{File, Listing, Matched, Reservation};
use super::locality::Locality;

/// A trial run is one split, and a split is read into memory whole.
const MAX_TRIAL_FILES: usize = 10_000;

pub(super) struct Packing {
    matched: Vec<Matched>,
    /// The memory that `matched` takes.
    _reservation: Reservation,
    /// The ranges of the files that are cut, by their places in `files()`.
    cuts: HashMap<usize, Vec<Range<u64>>>,
    /// Files that come first, and are packed only with others of the same number. By URL.
    pub groups: HashMap<String, usize>,
    locality: Locality,
    names: Option<NameTemplate>,
    /// Set if archives are read.
    selection: Option<Arc<Selection>>,
    whole_files: bool,
    split_size: u64,
    max_files: usize,
    trial: bool,
    /// Some writers leave an empty object where a Parquet file would have had no rows. It has no columns either.
    leaves_out_empty_files: bool,
}

impl Packing {
    pub async fn new(
        spec: &MapJobSpec,
        input: &FileInput,
        options: &ReadOptions,
        selection: Option<Arc<Selection>>,
        Listing { matched, news, reservation }: Listing,
    ) -> Result<Self> {
        let whole_files = input.format == Format::File;
        let mut packing = Self {
            matched,
            _reservation: reservation,
            cuts: HashMap::new(),
            groups: HashMap::new(),
            locality: Locality::new(&spec.input.locality)?,
            names: spec.output_names().map(NameTemplate::new).transpose()?,
            selection,
            whole_files,
            split_size: input.split_size.0,
            max_files: input.max_files_per_split as usize,
            trial: spec.input.limit.is_some(),
            leaves_out_empty_files: false,
        };
        packing.leaves_out_empty_files =
            input.format == Format::Parquet && packing.files().any(|(_, file)| file.size == 0);
        // A file's parts can be removed only if they hold no other file's records.
        if spec.incremental.as_ref().is_some_and(|incremental| incremental.on_change == OnChange::Replace) {
            packing.max_files = 1;
        }
        match spec.input.limit {
            Some(limit) if whole_files => packing.max_files = MAX_TRIAL_FILES.min(limit as usize),
            Some(_) => packing.max_files = MAX_TRIAL_FILES,
            None => packing.cuts = packing.cut(input, options, news.remainders).await?,
        }
        packing.check_names()?;
        Ok(packing)
    }

    pub fn files(&self) -> impl Iterator<Item = (&Matched, &File)> {
        self.matched.iter().flat_map(|matched| matched.files.iter().map(move |file| (matched, file)))
    }

    /// Whether the file of this name is read as an archive.
    pub fn is_archive(&self, name: &str) -> bool {
        self.selection.is_some() && archive_name::is_archive(name)
    }

    fn archive(&self, matched: &Matched, file: &File) -> Option<Listed> {
        Listed::of(self.selection.as_ref(), matched, file)
    }

    pub fn archives(&self) -> Box<dyn Iterator<Item = Listed> + Send + '_> {
        Box::new(self.files().filter_map(|(matched, file)| self.archive(matched, file)))
    }

    /// Up to `most` of them, evenly spread, or all if the job asks for the folders of all.
    pub fn sample_of_archives(&self, most: usize) -> Vec<Listed> {
        if self.selection.as_ref().is_some_and(|selection| selection.finds_all_folders) {
            return self.archives().collect();
        }
        let count = self.files().filter(|(_, file)| self.is_archive(file.name())).count();
        self.archives().step_by(count.div_ceil(most).max(1)).collect()
    }

    /// The files that are read as they are.
    pub fn plain_files(&self) -> impl Iterator<Item = (&Matched, &File)> {
        self.files().filter(|(_, file)| !self.is_archive(file.name()))
    }

    /// The deepest folder that each path spells out.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.matched.iter().map(|matched| matched.folder.as_str())
    }

    /// Tells of the empty files that are left out. It is an error if there are no others.
    pub fn note_empty_files(&self) -> Result<Option<String>> {
        let mut empty = self.files().filter(|(_, file)| self.leaves_out_empty_files && file.size == 0);
        let Some(first) = empty.next().map(|(matched, file)| matched.url(file)) else { return Ok(None) };
        if self.files().all(|(_, file)| file.size == 0) {
            let message = format!("{first}: the file is empty, and so is not Parquet; the input has no file that is");
            return Err(Error::new(Reason::CorruptInput, message));
        }
        Ok(Some(match empty.count() {
            0 => format!("{first} is empty, and so is not Parquet; it is passed over"),
            more => format!("{first} and {more} more files are empty, and so are not Parquet; they are passed over"),
        }))
    }

    /// The files in `remainders` were cut by an earlier run, which left those ranges of them.
    async fn cut(
        &self,
        input: &FileInput,
        options: &ReadOptions,
        mut remainders: HashMap<String, Vec<Range<u64>>>,
    ) -> Result<HashMap<usize, Vec<Range<u64>>>> {
        let cuts_archive = archives::to_cut(input, self.files().map(|(_, file)| file));
        let mut cuts = HashMap::new();
        let mut large = Vec::new();
        for (place, (matched, file)) in self.files().enumerate() {
            let is_large = match self.is_archive(file.name()) {
                true => cuts_archive(file),
                false => !self.whole_files && file.size > self.split_size,
            };
            match (!remainders.is_empty()).then(|| remainders.remove(&matched.url(file))).flatten() {
                Some(ranges) => drop(cuts.insert(place, ranges)),
                None => large.extend(is_large.then_some((place, matched, file))),
            }
        }
        let split_size = self.split_size;
        let most_members = input.max_files_per_split as usize;
        let cut = |index: usize| {
            let (place, matched, file) = large[index];
            let options = options.clone();
            let url = matched.url(file);
            let source = matched.source(file);
            let archive = self.archive(matched, file);
            tokio::task::spawn_blocking(move || match archive {
                Some(archive) => (place, archives::ranges(archive, split_size, most_members)),
                None => (place, mapjob_formats::cut(&options, &url, &source)),
            })
        };
        let mut results = futures::stream::iter(0..large.len()).map(cut).buffer_unordered(8);
        let mut count = 0;
        while let Some((place, ranges)) = results.try_next().await.map_err(std::io::Error::other)? {
            let ranges = match ranges {
                // The file stays whole and fails as a split, where `maxFailedSplits` can let the others go on.
                Err(error) if error.reason == Reason::CorruptInput => continue,
                ranges => ranges?,
            };
            count += ranges.len();
            SplitSet::check_count(count)?;
            if ranges.len() > 1 {
                cuts.insert(place, ranges);
            }
        }
        Ok(cuts)
    }

    /// With `format: file`: the name of a file's output. For an archive it is the folder of its members' outputs.
    fn output_name(&self, file: &File) -> Option<String> {
        let template = self.names.as_ref()?;
        Some(if self.is_archive(file.name()) {
            NameTemplate::unchanged().apply(file.name())
        } else {
            template.apply(file.name())
        })
    }

    /// Each such name, and its file's URL.
    pub fn output_names(&self) -> impl Iterator<Item = (String, String)> {
        self.files().map_while(|(matched, file)| Some((self.output_name(file)?, matched.url(file))))
    }

    fn check_names(&self) -> Result<()> {
        let mut taken = HashMap::new();
        for (matched, file) in self.files() {
            let Some(name) = self.output_name(file) else { break };
            NameTemplate::check(&name).map_err(|error| error.about(matched.url(file)))?;
            if let Some((first_matched, first)) = taken.insert(mapjob_commit::digest::of(&name), (matched, file)) {
                let message = format!(
                    "{} and {} would both be written to {name:?}; put {{dir}} and {{name}} in output.files.name",
                    first_matched.url(first),
                    matched.url(file)
                );
                return Err(Error::new(Reason::InvalidSpec, message));
            }
        }
        Ok(())
    }

    /// Each range as a split of its own, in input order.
    fn ranges(&self) -> impl Iterator<Item = (FileRange, Vec<mapjob_model::NodeLabels>)> {
        self.files().enumerate().flat_map(|(place, (matched, file))| {
            let path = matched.url(file);
            let locations = self.locality.of(&path, matched.region.as_deref());
            let output = self.output_name(file);
            let whole =
                FileRange { path, start: 0, length: file.size, size: file.size, etag: file.etag().into(), output };
            let cuts = self.cuts.get(&place);
            let ranges = cuts.into_iter().flatten().cloned().chain(cuts.is_none().then_some(0..file.size));
            ranges.map(move |range| {
                (FileRange { start: range.start, length: range.end - range.start, ..whole.clone() }, locations.clone())
            })
        })
    }

    fn pack(&self, with_empty_files: bool) -> impl Iterator<Item = InputSplit> {
        let group = |range: &FileRange| self.groups.get(&range.path);
        let grouped = (!self.groups.is_empty()).then(|| self.ranges().filter(move |(range, _)| group(range).is_some()));
        let ranges =
            grouped.into_iter().flatten().chain(self.ranges().filter(move |(range, _)| group(range).is_none()));
        let mut ranges = ranges.filter(move |(range, _)| with_empty_files || range.size > 0).peekable();
        let splits = std::iter::from_fn(move || {
            let (first, locations) = ranges.next()?;
            let mut bytes = first.length;
            let mut files = vec![first];
            // Each member is a run of the command, so an archive of any size may be a split's worth of work.
            let is_packed = |range: &FileRange| range.is_whole() && !(self.whole_files && self.is_archive(&range.path));
            while (self.trial || is_packed(&files[0]))
                && files.len() < self.max_files
                && let Some((next, _)) = ranges.next_if(|(next, near)| {
                    let is_alike = *near == locations && group(next) == group(&files[0]);
                    self.trial || is_packed(next) && is_alike && bytes + next.length <= self.split_size
                })
            {
                bytes += next.length;
                files.push(next);
            }
            Some(InputSplit { extent: Extent::Files(files), locations })
        });
        splits.take(if self.trial { 1 } else { usize::MAX })
    }
}

impl SplitSource for Packing {
    fn splits(&self) -> Splits<'_> {
        Box::new(self.pack(!self.leaves_out_empty_files))
    }

    fn with_empty_files(&self) -> Option<Splits<'_>> {
        self.leaves_out_empty_files.then(|| Box::new(self.pack(true)) as Splits)
    }
}
