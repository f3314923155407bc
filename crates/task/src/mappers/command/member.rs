//! One process of a run, with the thread that empties its pipes.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope, ScopedJoinHandle};

use mapjob_mapper::TaskContext;
use mapjob_mapper::internal::RateLimiter;
use mapjob_model::{Reason, Result};

use super::sink::Sink;
use super::stdin::{Gauge, Stdin};
use crate::subprocess::end_of_split::{EndOfSplit, VARIABLE};
use crate::subprocess::exit::Crash;
use crate::subprocess::launch::Launch;
use crate::subprocess::listener::Listener;
use crate::subprocess::process::{Process, Stdout};
use crate::subprocess::warm::Idle;

/// All that it takes to start a process.
#[derive(Clone)]
pub(super) struct Spawner<'scope, 'env, 'w> {
    pub(super) scope: &'scope Scope<'scope, 'env>,
    pub(super) sink: &'env Mutex<Sink<'env, 'w>>,
    pub(super) task: &'env TaskContext,
    pub(super) launch: Launch,
    pub(super) idle: &'env Idle<Paused>,
    pub(super) limiter: Option<&'env RateLimiter>,
}

/// A Persistent process between two runs.
pub(super) struct Paused {
    process: Process,
    pipe: PipeWriter,
    gauge: Arc<Gauge>,
}

impl From<Paused> for Process {
    fn from(paused: Paused) -> Self {
        paused.process
    }
}

/// Listens to a process that has served an earlier run. What it prints before it reads again belongs to that run.
struct Resumed<'a> {
    sink: &'a dyn Listener,
    gauge: &'a Gauge,
    end: &'a EndOfSplit,
}

impl Listener for Resumed<'_> {
    fn lines(&self, lines: &[u8]) -> Result<()> {
        if self.gauge.taken()? == 0 { self.end.expect_nothing(lines) } else { self.sink.lines(lines) }
    }

    fn increment(&self, group: &str, name: &str, by: i64) -> Result<()> {
        self.sink.increment(group, name, by)
    }
}

enum Ending {
    Exited(Option<Crash>),
    Paused(Box<Process>),
}

pub(super) struct Member<'scope> {
    pub(super) stdin: Stdin,
    /// The pipe of a Persistent process that has been given all of the run.
    kept_open: Option<PipeWriter>,
    pub(super) is_resumed: bool,
    /// Reaches its end when `watcher` does.
    pub(super) ended: PipeReader,
    watcher: ScopedJoinHandle<'scope, Result<Ending>>,
}

impl<'scope> Member<'scope> {
    /// Resumes a process if one is idle. It is killed soon after `is_stopping` is set.
    pub(super) fn start(spawner: &Spawner<'scope, '_, '_>, is_stopping: Arc<AtomicBool>) -> Result<Self> {
        let Spawner { scope, sink, task, idle, .. } = *spawner;
        let mut resumed = None;
        while resumed.is_none()
            && let Some(mut paused) = idle.take()
        {
            resumed = paused.process.resume()?.then_some(paused);
        }
        let is_resumed = resumed.is_some();
        let launch = spawner.launch.clone();
        let start = move |gauge: &Gauge| Process::start(&launch, gauge.reader.try_clone()?.into(), Stdout::Lines);
        let (mut process, stdin) = match resumed {
            Some(Paused { process, pipe, gauge }) => (process, Stdin::of(pipe, gauge)),
            None => Stdin::new().map(|stdin| start(&stdin.gauge).map(|process| (process, stdin)))??,
        };
        let (ended, ending) = io::pipe()?;
        let gauge = stdin.gauge.clone();
        let end = spawner.launch.end_of_split.clone().filter(|_| is_resumed);
        let runtime = tokio::runtime::Handle::try_current().ok();
        let watcher = thread::Builder::new().name("mapper-output".into()).spawn_scoped(scope, move || {
            let _ending = ending;
            let _context = runtime.as_ref().map(tokio::runtime::Handle::enter);
            let is_wanted = || !is_stopping.load(Relaxed);
            let resumed = end.as_ref().map(|end| Resumed { sink, gauge: &gauge, end });
            let listener = resumed.as_ref().map_or(sink as &dyn Listener, |resumed| resumed);
            let mut crash = process.watch(&task.reporter, listener, is_wanted)?;
            // It was on its way out after its last split. This one is still whole in the pipe.
            if is_resumed && is_wanted() && !process.is_paused() && gauge.taken()? == 0 {
                process = start(&gauge)?;
                crash = process.watch(&task.reporter, sink, is_wanted)?;
            }
            Ok(if process.is_paused() { Ending::Paused(process.into()) } else { Ending::Exited(crash) })
        })?;
        Ok(Self { stdin, kept_open: None, is_resumed, ended, watcher })
    }

    /// Takes a step towards the end of the input, which closes the stdin of a process that is not Persistent.
    pub(super) fn wind_up(&mut self, launch: &Launch) -> io::Result<()> {
        if let Some(pipe) = self.stdin.wind_up()? {
            self.kept_open = launch.end_of_split.is_some().then_some(pipe);
        }
        Ok(())
    }

    /// Judges a process whose watcher has ended. One that is Persistent and has done its part waits for the next run.
    pub(super) fn conclude(self, Spawner { launch, idle, .. }: &Spawner<'_, '_, '_>) -> Result<Option<Crash>> {
        let has_read_all = self.stdin.left()? == 0;
        let ending = self.watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let did = match (ending, self.kept_open) {
            (Ending::Exited(Some(crash)), _) => return Ok(Some(crash)),
            (Ending::Paused(process), Some(pipe)) if has_read_all => {
                idle.put(Paused { process: *process, pipe, gauge: self.stdin.gauge });
                return Ok(None);
            }
            (Ending::Paused(_), _) => format!("printed the line of ${VARIABLE} before it had read that line"),
            _ if launch.end_of_split.is_some() => {
                format!(
                    "exited with code 0 before it printed the line of ${VARIABLE}, which follows a split's last record"
                )
            }
            _ if has_read_all => return Ok(None),
            _ => "exited with code 0 but left input unread; it must read stdin to the end (for a trial on a few \
                  records, set input.limit)"
                .into(),
        };
        Err(launch.error(Reason::MapperFailed, &did))
    }

    /// Waits for a process that has been told to stop. Its stdin stays open until it is dead, so that no mapper takes
    /// a failure for the end of its input.
    pub(super) fn join(self) {
        drop(self.watcher.join());
    }
}
