//! The commands that need no cluster.

mod env_file;
mod infer;
mod plan;
mod run;

use std::io::Write;
use std::path::Path;

use mapjob_engine::local::LocalJob;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Result, Secret, Secrets};

pub use self::infer::infer;
pub use self::plan::plan;
pub use self::run::{preview, run};
use crate::arguments::JobFile;
use crate::job_file;
use crate::show;
use crate::stop::{Done, Stop};

pub fn init(file: Option<&Path>, python: bool) -> Done {
    let starter = if python { include_str!("python-starter.yaml") } else { include_str!("starter.yaml") };
    let Some(file) = file else { return show::line(starter.trim_end()) };
    let written = std::fs::File::create_new(file).and_then(|mut new| new.write_all(starter.as_bytes()));
    written.map_err(|error| Stop::failed(format!("{}: {error}", file.display())))?;
    show::note(format!("Wrote {0}. Set its paths, then try: mapjob run {0} --limit 20", file.display()));
    Ok(())
}

fn load(job: &JobFile) -> Result<LocalJob> {
    load_changed(job, |_| {})
}

fn load_changed(job: &JobFile, change: impl Fn(&mut MapJobSpec)) -> Result<LocalJob> {
    Ok(local_job(job_file::read(job, change)?, stand_ins(job)?))
}

/// Mounts each `--volume`, and returns each `--secret`.
fn stand_ins(job: &JobFile) -> Result<Secrets> {
    let mut secrets = Secrets::default();
    for (name, path) in &job.secrets {
        let (own, is_stored) = (path.clone(), path.is_file() || path.is_dir());
        // A pipe can be read only once.
        let secret = if is_stored { Secret::renewable(move || env_file::read(&own)) } else { env_file::read(path) };
        secrets.insert(name, secret.map_err(|error| error.about(format_args!("--secret {name}")))?);
    }
    for (claim, folder) in &job.volumes {
        mapjob_engine::mount_volume(claim, folder).map_err(|error| error.about(format_args!("--volume {claim}")))?;
    }
    Ok(secrets)
}

fn local_job(job_file::Found { name, spec, is_of_cron_map_job }: job_file::Found, secrets: Secrets) -> LocalJob {
    let for_s3 = [spec.input.contract().store.secret_name, spec.output.contract().store.secret_name];
    for name in spec.secret_names() {
        if secrets.get(name).is_err() && for_s3.contains(&Some(name)) {
            show::note(format!("No --secret {name}=ENVFILE was given, so S3 uses the standard AWS environment."));
        }
    }
    let local = LocalJob::new(&name, spec, secrets);
    if is_of_cron_map_job { local.of_cron_map_job() } else { local }
}
