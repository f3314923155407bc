//! Adding a run's committed splits to the history of the runs before it.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::TryStreamExt;
use mapjob_model::{Extent, FileRange, InputSplit, Result};

use super::planned_starts::PlannedStarts;
use crate::history::{Author, History, Kind, MappedFile, OutputFile, Overtaken, Pages, SortedMap, pieces_of_gaps};
use crate::ledger::{PlanRecord, RunLedger, StoredPlan, all_have_key};
use crate::output::{Committed, CommittedFile, with_its_folders};

/// How many entries are gathered before their pages are written.
const BATCH: usize = if cfg!(test) { 3 } else { 50_000 };
/// An input file with more outputs than this cannot be replaced, since its record would outgrow a page.
const MAX_OUTPUTS: usize = 10_000;
/// More uncommitted splits of files than this are not due to a few bad files, and are simply planned anew.
const MAX_FILE_GAPS: u32 = 16;
const MAX_PARTIAL: usize = 100;

pub struct Folded {
    pub history: History,
    /// The outputs of files that this run has mapped in a later version.
    pub replaced: Vec<String>,
}

/// The result follows from the ledger alone, so whoever works it out comes to the same.
pub async fn fold(ledger: &RunLedger, pages: &Pages, committed: &Committed, writes_files: bool) -> Result<Folded> {
    let mut history = History { committed: committed.tally.committed.clone(), ..History::before(ledger).await? };
    let Some(plan) = ledger.plan().await? else { return Ok(Folded { history, replaced: Vec::new() }) };
    let owner = &ledger.owner;
    // A rerun of an earlier release that died before its start has no mapper on record.
    let mapper = ledger.start().await?.map(|start| start.mapper).or(owner.mapper.clone());
    let mapper = mapper.unwrap_or(history.mapper.clone());
    let author = match history.committed.is_empty() {
        true => 0,
        false => Author::new(&owner.job, mapper.clone(), &owner.settings).add_to(&mut history.authors),
    };
    if !history.committed.is_empty() {
        history.counters = Some(committed.tally.counters.clone());
    }
    history.output_records =
        history.records().map(|earlier| earlier.saturating_add(committed.tally.counters.output_records));
    history.rows_have_key = all_have_key(history.rows_have_key, committed.rows_have_key);
    let increment = plan.summary.increment.clone().unwrap_or_default();
    let renamed = increment.renamed.into_iter().map(|(url, file)| {
        (url, MappedFile { size: file.size, etag: file.etag, author: file.author, ..MappedFile::default() })
    });
    let mut fold = Fold {
        folded: Folded { history: History { mapper, partial: Vec::new(), ..history }, replaced: Vec::new() },
        pages,
        writes_files,
        author,
        run: owner.incremental.map_or(0, |run| run.number),
        cut_by: ledger.owner.settings.of_cuts(),
        file: None,
        inputs: renamed.collect(),
        starts: PlannedStarts::read(ledger, &plan).await?,
        outputs: BTreeMap::new(),
    };
    let plan = StoredPlan::new(plan);
    let (mut splits, mut files) = (plan.splits(ledger), committed.files.as_slice());
    let (mut gaps, uncommitted) =
        (Vec::new(), plan.record.summary.splits.saturating_sub(committed.tally.committed.len()));
    let mut overtaken = Overtaken::new(increment.places.as_ref(), &committed.tally.committed);
    while let Some((number, split)) = splits.try_next().await? {
        let is_committed = committed.tally.committed.contains(number);
        let (own, later) = files.split_at(files.partition_point(|file| file.split <= number));
        files = later;
        fold.add_outputs(&split, own);
        let listed = split.extent.listed();
        let is_kept = if let Extent::Files(_) = split.extent { uncommitted <= MAX_FILE_GAPS } else { listed.is_none() };
        if is_committed {
            fold.inputs.extend(listed.map(|listed| (listed.id, MappedFile { author, ..MappedFile::default() })));
        } else if overtaken.includes(number, &split) || is_kept {
            gaps.push((number, split.clone()));
        }
        fold.add_ranges(split.extent.into_files(), is_committed, own);
        if fold.inputs.len() + fold.outputs.len() >= BATCH {
            fold.flush().await?;
        }
    }
    fold.end_file();
    for kept in committed.bad_records.iter().filter(|_| writes_files) {
        fold.outputs
            .insert(kept.file.key.clone(), OutputFile { folder: Some(kept.folder.clone()), ..OutputFile::default() });
    }
    fold.flush().await?;
    fold.keep_increment(&plan.record, &owner.scope(), gaps).await?;
    Ok(fold.folded)
}

/// With `format: file`: what was written at or below each range's output name. A file belongs to the nearest.
fn outputs_by_name(ranges: &[FileRange], written: &[CommittedFile]) -> HashMap<String, Vec<String>> {
    let names: HashSet<&str> = ranges.iter().filter_map(|range| range.output.as_deref()).collect();
    let mut made = HashMap::<_, Vec<_>>::new();
    for file in written {
        if let Some(name) = with_its_folders(&file.name).find(|name| names.contains(name)) {
            made.entry(name.to_owned()).or_default().push(file.name.to_string());
        }
    }
    made
}

struct Fold<'a> {
    folded: Folded,
    pages: &'a Pages,
    writes_files: bool,
    author: usize,
    run: u64,
    cut_by: String,
    /// The file whose ranges are coming, and whether one of them is committed.
    file: Option<(String, MappedFile, bool)>,
    inputs: BTreeMap<String, MappedFile>,
    starts: PlannedStarts,
    outputs: BTreeMap<String, OutputFile>,
}

impl Fold<'_> {
    fn add_outputs(&mut self, split: &InputSplit, written: &[CommittedFile]) {
        let output = |file: &CommittedFile| OutputFile {
            records: Some(file.records),
            run: Some(self.run),
            since: file.mapper.parse().ok(),
            ..OutputFile::default()
        };
        self.outputs.extend(written.iter().map(|file| (file.name.to_string(), output(file))));
        let ranges = split.extent.files();
        let made = outputs_by_name(ranges, written);
        for range in ranges {
            let Some((name, files)) = range.output.as_ref().and_then(|name| Some((name, made.get(name)?))) else {
                continue;
            };
            let output = self.outputs.entry(name.clone()).or_default();
            output.source = Some(range.path.clone());
            output.is_folder = !files.contains(name);
        }
    }

    fn add_ranges(&mut self, ranges: Vec<FileRange>, is_committed: bool, written: &[CommittedFile]) {
        let is_alone = ranges.len() == 1;
        let mut made = outputs_by_name(&ranges, written);
        for range in ranges {
            if self.file.as_ref().is_some_and(|(path, ..)| *path != range.path) {
                self.end_file();
            }
            let has_own_outputs = self.writes_files && (is_alone || range.output.is_some());
            let (_, file, has_commit) = self.file.get_or_insert_with(|| {
                let (size, etag, outputs) = (range.size, range.etag.clone(), has_own_outputs.then(Vec::new));
                (range.path.clone(), MappedFile { size, etag, outputs, ..MappedFile::default() }, false)
            });
            *has_commit |= is_committed;
            match (&mut file.outputs, &range.output) {
                _ if !is_committed => file.missing.push(range.range()),
                (Some(outputs), Some(name)) => outputs.extend(made.remove(name).unwrap_or_default()),
                (Some(outputs), None) => outputs.extend(written.iter().map(|file| file.name.to_string())),
                (None, _) => {}
            }
        }
    }

    fn end_file(&mut self) {
        let Some((path, mut file, has_commit)) = self.file.take() else { return };
        let partial = &mut self.folded.history.partial;
        let is_a_remainder = file.missing.iter().map(|range| range.end - range.start).sum::<u64>() < file.size;
        if !file.missing.is_empty() && is_a_remainder && partial.len() < MAX_PARTIAL {
            partial.push(path.clone());
        }
        if has_commit {
            file.cut_by = (!file.missing.is_empty()).then(|| self.cut_by.clone());
            file.author = self.author;
            file.first_records = self.starts.of(&path);
            self.inputs.insert(path, file);
        }
    }

    async fn flush(&mut self) -> Result<()> {
        let (history, mut inputs) = (&mut self.folded.history, std::mem::take(&mut self.inputs));
        let (urls, mut known): (Vec<_>, _) = (inputs.keys().map(String::as_str).collect(), Vec::new());
        let keep = |place: usize, earlier: MappedFile| known.push((urls[place].to_owned(), earlier));
        history.inputs.look_up(self.pages, &urls, keep).await?;
        for (url, earlier) in known {
            let Some(file) = inputs.get_mut(&url) else { continue };
            if (earlier.size, &earlier.etag) == (file.size, &file.etag) {
                file.first_records = file.first_records.or(earlier.first_records);
                file.outputs = earlier.outputs.zip(file.outputs.take()).map(|(earlier, own)| [earlier, own].concat());
            } else {
                // With `format: file`, the new output has taken the old one's place.
                let own: HashSet<_> = file.outputs.iter().flatten().collect();
                for name in earlier.outputs.into_iter().flatten().filter(|name| !own.contains(name)) {
                    self.outputs
                        .entry(name.clone())
                        .or_insert(OutputFile { is_replaced: true, ..OutputFile::default() });
                    self.folded.replaced.push(name);
                }
                history.replaced_in = Some(self.run);
            }
        }
        inputs.values_mut().for_each(|file| drop(file.outputs.take_if(|outputs| outputs.len() > MAX_OUTPUTS)));
        history.inputs.insert(self.pages, Kind::Inputs, &inputs).await?;
        history.outputs.insert(self.pages, Kind::Outputs, &std::mem::take(&mut self.outputs)).await
    }

    /// `gaps` are uncommitted splits, with their numbers.
    async fn keep_increment(&mut self, plan: &PlanRecord, scope: &str, mut gaps: Vec<(u32, InputSplit)>) -> Result<()> {
        let history = &mut self.folded.history;
        history.has_commits |= !history.committed.is_empty();
        let Some(increment) = plan.summary.increment.as_deref() else {
            history.columns = plan.columns.clone();
            return Ok(());
        };
        history.folders = increment.folders.clone();
        if !history.committed.is_empty() {
            history.columns = increment.columns.clone();
        }
        // A run that commits none of its new rows leaves the mark, so that failing runs do not pile up gaps. One with
        // a journal does not, since its saved batches fit only its own splits.
        let first_new = increment.status.inherited_splits;
        let has_advanced = first_new == plan.summary.splits || history.committed.iter().any(|split| split >= first_new);
        if has_advanced || increment.keeps_splits || increment.mark.is_none() {
            history.mark = increment.mark.clone();
        } else {
            gaps.retain(|(number, _)| *number < first_new);
        }
        let inherited = |number: u32| increment.places.as_ref()?.get(number as usize).cloned();
        let place = |number: u32| inherited(number).unwrap_or(format!("{scope}{number:07}"));
        let mut gaps: BTreeMap<_, _> = gaps.into_iter().map(|(number, split)| (place(number), split)).collect();
        history.absent_gaps = increment.absent_gaps.clone();
        if !history.absent_gaps.is_empty() {
            let earlier = pieces_of_gaps(history.gaps.all(self.pages).await?);
            let earlier = earlier.into_iter().map(|(place, piece)| (place.to_string(), piece));
            gaps.extend(earlier.filter(|(place, _)| history.absent_gaps.contains_key(place)));
        }
        history.gaps = SortedMap::default();
        history.gaps.insert(self.pages, Kind::Gaps, &gaps).await
    }
}
