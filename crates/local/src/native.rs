//! `protocol: Native` under `mapjob run`: the mapper's program is started as the runner, as it is in a pod.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_commit::Job;
use mapjob_model::spec::Mapper;
use mapjob_model::task::{ASSIGNMENT_VARIABLE, Assignment, Outcome, Receipt, Work};
use mapjob_model::{Error, Reason, Result, Secret};
use mapjob_task::pod::{FOLDER_VARIABLE, Mounts};
use mapjob_task::{Attempt, Run, TaskRunner, Watched};
use rustix::process::{Pid, Signal};
use tokio::process::Command;

/// Set for a preview: `[SPLIT, LIMIT]`, as JSON. The program then prints its lines, and its counters go to a file.
pub(crate) const PREVIEW_VARIABLE: &str = "MAPJOB_PREVIEW";

/// The mapper's program, and a private folder with what a pod would have mounted.
pub(crate) struct Launch {
    pub command: Command,
    pub folder: tempfile::TempDir,
    program: String,
    watched: Option<Watched>,
    /// Each Secret as the program has it, and where.
    secrets: Vec<(PathBuf, Secret)>,
}

impl Launch {
    pub fn new(job: &Job, mapper: &Mapper, work: Work, scratch: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in(scratch)?;
        let mounts = Mounts::in_folder(folder.path());
        for claim in job.spec.input.contract().claims() {
            fs::create_dir_all(&mounts.volumes)?;
            std::os::unix::fs::symlink(mapjob_commit::volume_folder(claim)?, mounts.volumes.join(claim))?;
        }
        let mut secrets = Vec::new();
        for name in job.spec.mounted_secret_names() {
            let Ok(secret) = job.secrets.get(name) else { continue };
            let place = mounts.secrets.join(name);
            mount(secret, &place)?;
            secrets.push((place, secret.clone()));
        }
        let assignment = Assignment { job: job.id.clone(), spec: job.spec.clone(), work, report: None };
        let assignment = BASE64_STANDARD.encode(serde_json::to_vec(&assignment).map_err(std::io::Error::from)?);
        let (program, arguments) = mapper.command.as_deref().and_then(<[_]>::split_first).ok_or_else(|| {
            Error::new(Reason::InvalidSpec, "mapper.command must name the program of a Native mapper")
        })?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(mapper.env.iter().filter_map(|variable| Some((&variable.name, variable.value.as_ref()?))));
        command.env(ASSIGNMENT_VARIABLE, assignment).env(FOLDER_VARIABLE, folder.path());
        command.stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true);
        Ok(Self { command, folder, program: program.clone(), watched: None, secrets })
    }

    pub fn spawn(&mut self) -> Result<tokio::process::Child> {
        let child = self.command.spawn();
        let child = child.map_err(|error| Error::from_io(error, Reason::MapperNotFound).about(&self.program))?;
        self.watched = child.id().map(Watched::process);
        Ok(child)
    }

    /// Brings changed Secrets to the program, as the kubelet would.
    fn renew_secrets(&mut self) -> Result<()> {
        for (place, secret) in &mut self.secrets {
            if let Some(renewed) = secret.renewed() {
                mount(&renewed, place)?;
                *secret = renewed;
            }
        }
        Ok(())
    }

    /// The error that the program left, or one that tells how it ended.
    pub fn failure(&self, status: std::process::ExitStatus) -> Error {
        let outcome = fs::read(Mounts::in_folder(self.folder.path()).outcome).unwrap_or_default();
        serde_json::from_slice::<Outcome>(&outcome).ok().and_then(|outcome| outcome.error).unwrap_or_else(|| {
            let message = format!(
                "{} ended ({status}) without finishing its split; a Native mapper calls mapjob_engine::main",
                self.program
            );
            Error::new(Reason::MapperFailed, message)
        })
    }
}

/// `place` is a link, so that all keys change at once.
fn mount(secret: &Secret, place: &Path) -> Result<()> {
    let all = place.parent().unwrap_or(place);
    fs::create_dir_all(all)?;
    let keys = tempfile::tempdir_in(all)?.keep();
    secret.pairs().try_for_each(|(key, value)| fs::write(keys.join(key), value))?;
    let link = keys.with_added_extension("link");
    std::os::unix::fs::symlink(&keys, &link)?;
    Ok(fs::rename(link, place)?)
}

/// The processes cannot share a limiter, so each of `most_tasks` gets an even part of `rateLimit`.
pub(crate) async fn run(
    tasks: &TaskRunner,
    mapper: &Mapper,
    run: &Run,
    attempt: &Attempt,
    most_tasks: u32,
) -> Result<Receipt> {
    let mut job = Job::clone(&tasks.job);
    job.spec.rate_limit.iter_mut().for_each(|limit| limit.per.0 *= most_tasks);
    let work = Work::Map { ticket: run.ticket(), attempts: vec![attempt.id] };
    let mut launch = Launch::new(&job, mapper, work, &tasks.scratch)?;
    let mut child = launch.spawn()?;
    let wait = async {
        loop {
            match tokio::time::timeout(std::time::Duration::from_millis(100), child.wait()).await {
                Ok(status) => return Ok(status?),
                Err(_) if attempt.reporter.check().is_ok() => launch.renew_secrets()?,
                Err(_) => {
                    let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
                    pid.map(|pid| rustix::process::kill_process(pid, Signal::TERM));
                }
            }
        }
    };
    let status = attempt.unless_cancelled(wait).await?;
    launch.watched = None;
    run.settle(attempt.id.split).await?.ok_or_else(|| launch.failure(status))
}
