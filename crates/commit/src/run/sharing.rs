//! Which of an output's histories an incremental job continues, and what it may take from other jobs.

use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};

use crate::history::{Author, History};
use crate::job::Job;
use crate::ledger::{Ledger, MapperDigest, Owner, SettingsDigest, history_name};
use crate::output::Output;

pub struct Found {
    /// The owner of the run that the job would follow.
    pub owner: Option<Owner>,
    /// Where an output has histories side by side: the name of the job's.
    pub run: Option<String>,
    /// See [`crate::ledger::IncrementalRun::is_one_of_several`].
    pub is_one_of_several: bool,
}

/// How a history bears on a job, from the weakest tie to the strongest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    /// The job has read another source, or the same by another way. It must be asked, not begin again unseen.
    NameOnly,
    /// Nothing says that the sources differ.
    UnknownSource,
    Source,
    /// The job owns it, or did.
    Own,
}

pub async fn find(job: &Job, settings: &SettingsDigest, ledger: &dyn Ledger) -> Result<Found> {
    let Some((owners, unused)) = ledger.histories(&key_of(&job.spec)).await? else {
        return Ok(Found { owner: ledger.find_owner(&job.id, None).await?, run: None, is_one_of_several: false });
    };
    let tie = |owner: &Owner| match owner.settings.has_source_of(settings) {
        _ if owner.knows(&job.id) => Some(Tie::Own),
        Some(true) => Some(Tie::Source),
        None => Some(Tie::UnknownSource),
        Some(false) => owner.jobs().any(|earlier| earlier.has_name_of(&job.id)).then_some(Tie::NameOnly),
    };
    let count = owners.len();
    let tied = owners.into_iter().filter_map(|owner| Some((tie(&owner)?, owner)));
    let owner = tied.max_by(|one, other| one.0.cmp(&other.0)).map(|(_, owner)| owner);
    Ok(Found {
        run: Some(owner.as_ref().map_or(unused, |owner| owner.run.clone())),
        is_one_of_several: history_name(&job.spec).is_some() || count > usize::from(owner.is_some()),
        owner,
    })
}

/// Jobs that may be reading the same records for one history get the same key.
fn key_of(spec: &MapJobSpec) -> String {
    let source = spec.input.identity();
    match history_name(spec) {
        Some(name) => format!("{source}\0{name}"),
        None => source,
    }
}

/// Whether the job says which history it means, and so may go on from any job's work there.
pub fn states_name(job: &Job) -> bool {
    job.spec.incremental.as_ref().is_some_and(|incremental| incremental.name.is_some())
}

/// For each author of `history`: why the job must not pass over its work, if so.
pub fn conflicts(job: &Job, settings: &SettingsDigest, output: &Output, history: &History) -> Vec<Option<Error>> {
    if states_name(job) {
        return Vec::new();
    }
    let own = Author::new(&job.id, MapperDigest::of(&job.spec), settings);
    let apart = match output.writes_files() {
        true => "Give this job a folder of its own",
        false => "Give this job an `incremental.name` of its own, under which it maps all of its input",
    };
    let conflict = |author: &Author| {
        let message = format!(
            "the history of {} holds input that {}, which this job would pass over. {apart}; or state \
             `incremental.name: default` to go on from that work",
            output.name,
            author.conflict_with(&own, output.writes_files())?
        );
        Some(Error::new(Reason::HistoryConflict, message))
    };
    history.authors.iter().map(conflict).collect()
}
