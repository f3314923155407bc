//! Refusing to remove what incremental runs have made of input that the new run does not read, and so cannot make again.
//!
//! The history is read a page at a time, and compared with digests of the plan's input.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use mapjob_mapper::Plan;
use mapjob_model::spec::OnMissingInput;
use mapjob_model::{Error, Reason, Result, clip_start};

use super::commits::draft_history;
use super::plan::Planner;
use super::replaced_input::ReplacedInput;
use crate::digest;
use crate::history::{MappedFile, Pages, without_codec_ending};
use crate::job::Job;
use crate::ledger::{Owner, RunLedger};
use crate::output::Output;

const NAMES_SHOWN: usize = 5;

type Digest = [u8; 16];

/// For a run that replaces all of the output. `found` is the owner that it would follow.
pub async fn check(job: &Job, output: &Output, found: Option<&Owner>, planner: &mut Planner<'_>) -> Result<()> {
    if job.spec.output.on_missing_input == Some(OnMissingInput::Ignore) {
        return Ok(());
    }
    // An incremental job takes a plain job's folder for its history. A table has the rows of all its histories.
    let takes_any = output.writes_files() && job.spec.incremental.is_some();
    let owners =
        if output.writes_files() { found.cloned().into_iter().collect() } else { output.ledger.owners().await? };
    let mut keepers = owners.iter().filter_map(Owner::shown).filter(|owner| takes_any || owner.incremental.is_some());
    let Some(first) = keepers.next() else { return Ok(()) };
    let (plan, record) = planner.plan().await?;
    let mut replaced = ReplacedInput::new(job, plan);
    let leaves_files = record.summary.file_counts().is_some_and(|files| files.left > 0);
    let input = if leaves_files { Input::of(&planner.plan_without_max_files().await?) } else { Input::of(plan) };
    let mut missing = Missing::default();
    for owner in [first].into_iter().chain(keepers).collect::<Vec<_>>() {
        missing.add(&output.run_of(owner), output, &input, &mut replaced).await?;
    }
    missing.refuse(output)
}

/// What the new run reads.
#[derive(Default)]
struct Input {
    names: HashSet<Digest>,
    /// How many files have each size and ETag.
    versions: HashMap<Digest, u32>,
}

fn name_of(url: &str) -> Digest {
    digest::of(without_codec_ending(url))
}

fn version_of(size: u64, etag: &str) -> Digest {
    digest::of(format!("{size}\0{etag}"))
}

impl Input {
    fn of(plan: &Plan) -> Self {
        let mut input = Self::default();
        for split in plan.splits() {
            input.names.extend(split.extent.listed().map(|listed| digest::of(listed.id)));
            for file in split.extent.files().iter().filter(|file| file.start == 0) {
                input.names.insert(name_of(&file.path));
                if !file.etag.is_empty() {
                    *input.versions.entry(version_of(file.size, &file.etag)).or_default() += 1;
                }
            }
        }
        input
    }

    /// `key` is a file's URL, or the id of a custom split.
    fn has(&self, key: &str) -> bool {
        self.names.contains(&name_of(key)) || self.names.contains(&digest::of(key))
    }
}

#[derive(Default)]
struct Missing {
    count: u64,
    first_names: Vec<String>,
}

impl Missing {
    /// A file that is gone counts as renamed if the input has one more with its size and ETag than the history accounts for.
    async fn add(
        &mut self,
        earlier: &RunLedger,
        output: &Output,
        input: &Input,
        replaced: &mut ReplacedInput,
    ) -> Result<()> {
        let pages = Pages::draft(earlier);
        let history = draft_history(earlier, &pages, output.writes_files()).await?;
        let mut spare = input.versions.clone();
        let mut take = |file: &MappedFile| {
            spare.get_mut(&version_of(file.size, &file.etag)).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
        };
        let mut is_any_gone = false;
        let mut mapped = history.inputs.by_page::<MappedFile>(&pages);
        while let Some(page) = mapped.try_next().await? {
            for (key, file) in page {
                if input.has(&key) {
                    take(&file);
                } else {
                    is_any_gone = true;
                }
            }
        }
        let mut mapped = history.inputs.by_page::<MappedFile>(&pages);
        while is_any_gone && let Some(page) = mapped.try_next().await? {
            for (key, file) in page {
                if !input.has(&key) && !take(&file) && may_have_output(&file) && !replaced.contains(&key).await? {
                    self.count += 1;
                    self.first_names.extend((self.first_names.len() < NAMES_SHOWN).then_some(key));
                }
            }
        }
        Ok(())
    }

    fn refuse(self, output: &Output) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let names: Vec<_> = self.first_names.iter().map(|name| clip_start(name, 120).to_string()).collect();
        let more = match self.count - names.len() as u64 {
            0 => String::new(),
            others => format!(" and {others} more"),
        };
        let message = format!(
            "replacing {} would remove for good what earlier runs made of {} {} that this job does not read: {}{more}. \
             Nothing was changed. Restore that input or widen the paths, or write to another output. To lose it, set \
             `output.onMissingInput: Ignore`, as `trigger --start-over --force` does",
            output.name,
            self.count,
            if self.count == 1 { "input" } else { "inputs" },
            names.join(", ")
        );
        Err(Error::new(Reason::InputMissing, message))
    }
}

/// A custom split has neither a size nor an ETag.
fn may_have_output(file: &MappedFile) -> bool {
    file.outputs.as_ref().map_or(file.size > 0 || file.etag.is_empty(), |outputs| !outputs.is_empty())
}
