//! Ends the processes that this one started, if it is killed before it can do so itself.
//!
//! A small shell script reads their ids from a pipe. The kernel closes the pipe however this process ends, and the
//! script then kills those that are still listed. Linux's parent-death signal would reach a mapper, but not the
//! processes that the mapper started.

use std::io::{PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use mapjob_model::task::SCRATCH_FOLDER;

const SCRIPT: &str = r#"
targets=' '
while read -r change target; do
  case $change$targets in
    add*) targets="$targets$target " ;;
    *" $target "*) targets="${targets%% "$target" *} ${targets#* "$target" }" ;;
  esac
done
for target in $targets; do kill -s KILL -- "$target"; done
"#;

/// `None` where there is no watchdog. In a pod none is needed, since the container ends with the runner.
static WATCHDOG: LazyLock<Option<PipeWriter>> = LazyLock::new(|| {
    if std::path::Path::new(SCRATCH_FOLDER).exists() {
        return None;
    }
    start().inspect_err(|error| tracing::debug!(%error, "mappers will outlive this process if it is killed")).ok()
});

fn start() -> std::io::Result<PipeWriter> {
    let (reader, writer) = std::io::pipe()?;
    let mut shell = Command::new("/bin/sh");
    // In a group of its own, it is spared a signal that is sent to this process's group.
    shell.args(["-c", SCRIPT, "mapjob-watchdog"]).env_clear().current_dir("/").process_group(0);
    // It ends only after this process, so there is no waiting for it.
    drop(shell.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    Ok(writer)
}

/// A process, or a process group, that ends with this process. Drop it before its id can pass to another.
pub struct Watched(i64);

impl Watched {
    pub fn process(id: u32) -> Self {
        Self::new(id.into())
    }

    pub fn group(leader: u32) -> Self {
        Self::new(-i64::from(leader))
    }

    fn new(target: i64) -> Self {
        tell("add", target);
        Self(target)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        tell("remove", self.0);
    }
}

/// A short write to a pipe is never mixed with another thread's.
fn tell(change: &str, target: i64) {
    if let Some(mut pipe) = WATCHDOG.as_ref() {
        pipe.write_all(format!("{change} {target}\n").as_bytes()).ok();
    }
}
