//! One process of the mapper, from its start until it and all that it started are gone.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use mapjob_mapper::Reporter;
use mapjob_model::{Reason, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::end_of_split::Position;
use super::exit::Crash;
use super::launch::Launch;
use super::lines::Lines;
use super::listener::Listener;
use super::oom;
use super::stderr::{Ending, Stderr};
use crate::watchdog::Watched;

/// How long stdout may stay open and silent after the mapper's exit.
const STDOUT_GRACE: Duration = Duration::from_secs(5);
/// How long a process that the mapper left behind may go on printing.
const PRINTING_GRACE: Duration = Duration::from_secs(10);
/// How long stderr is read once nothing else is left to wait for.
const STDERR_GRACE: Duration = Duration::from_secs(1);
/// How soon an exit or a cancellation is noticed while the pipes are silent.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// Where a process's stdout goes.
pub(crate) enum Stdout {
    /// To the [`Listener`].
    Lines,
    /// The same way as stderr.
    Log,
    File(std::fs::File),
}

/// The leader of a process group. Dropping it kills the group.
pub(crate) struct Process {
    child: Child,
    watched: Option<Watched>,
    /// Whether stdout is a file, to which a process that the mapper left behind may still be printing.
    prints_to_file: bool,
    /// Set once the group is killed and the leader reaped. Until then its id cannot pass to another process.
    status: Option<ExitStatus>,
    /// `None` once read to the end.
    stdout: Option<PipeReader>,
    /// Stderr, and stdout if it goes to the log.
    logs: [Option<PipeReader>; 2],
    log: Stderr,
    /// Whether it is Persistent, and has printed the end of its split.
    position: Position,
    oom_kills: u64,
    launch: Launch,
}

impl Process {
    pub(crate) fn start(launch: &Launch, stdin: Stdio, stdout: Stdout) -> Result<Self> {
        let (stderr, to_stderr) = io::pipe()?;
        let prints_to_file = matches!(stdout, Stdout::File(_));
        let (stdout, logged_stdout, to_stdout) = match stdout {
            Stdout::Lines => wide_pipe().map(|(reader, writer)| (Some(reader), None, Stdio::from(writer)))?,
            Stdout::Log => io::pipe().map(|(reader, writer)| (None, Some(reader), Stdio::from(writer)))?,
            Stdout::File(file) => (None, None, file.into()),
        };
        let oom_kills = oom::kills();
        let started = launch.command().stdin(stdin).stdout(to_stdout).stderr(to_stderr).spawn();
        let child = started.map_err(|error| launch.cannot_start(&error))?;
        Ok(Self {
            watched: Some(Watched::group(child.id())),
            child,
            prints_to_file,
            status: None,
            stdout,
            logs: [Some(stderr), logged_stdout],
            log: Stderr::default(),
            position: Position::InSplit,
            oom_kills,
            launch: launch.clone(),
        })
    }

    /// For a caller that reads stdout itself. It then calls [`Self::read_log`] until the process has exited.
    pub(crate) fn take_stdout(&mut self) -> Option<PipeReader> {
        self.stdout.take()
    }

    pub(crate) fn log_pipes(&self) -> impl Iterator<Item = &PipeReader> {
        self.logs.iter().flatten()
    }

    /// Takes in what is in the log's pipes now.
    pub(crate) fn read_log(&mut self, reporter: &Reporter, to: &dyn Listener) -> Result<()> {
        let [_, ready @ ..] = readable([&None, &self.logs[0], &self.logs[1]], Duration::ZERO)?;
        for (pipe, open) in self.logs.iter_mut().enumerate().filter(|(pipe, _)| ready[*pipe]) {
            let Some(from) = open else { continue };
            let waiting = rustix::io::ioctl_fionread(&*from).map_err(io::Error::from)?;
            let mut from = from.take(waiting);
            while self.log.read(pipe, &mut from, reporter, to)? {}
            if waiting == 0 {
                *open = None;
            }
        }
        Ok(())
    }

    /// Ends an attempt of a process that goes on. All that it has logged belongs to that attempt.
    pub(crate) fn pause(&mut self, reporter: &Reporter, to: &dyn Listener) -> Result<()> {
        self.read_log(reporter, to)?;
        std::mem::take(&mut self.log).finish(reporter, to)?;
        self.check_memory()
    }

    /// Readies a process that has waited for another attempt. Returns false if it has exited meanwhile.
    pub(crate) fn resume(&mut self) -> Result<bool> {
        let [has_stdout, ..] = readable([&self.stdout, &None, &None], Duration::ZERO)?;
        if let (true, Some(stdout), Some(end)) = (has_stdout, &mut self.stdout, &self.launch.end_of_split) {
            let mut printed = [0; 4096];
            let length = stdout.read(&mut printed)?;
            end.expect_nothing(&printed[..length])?;
        }
        self.position = Position::InSplit;
        self.oom_kills = oom::kills();
        Ok(!self.has_exited()?)
    }

    /// Whether [`Self::watch`] returned because the process printed the end of its split.
    pub(crate) fn is_paused(&self) -> bool {
        self.position == Position::PastEnd
    }

    pub(crate) fn has_exited(&self) -> io::Result<bool> {
        Ok(self.peek_exit()?.is_some())
    }

    /// Empties the pipes until the process has ended, or has printed the end of its split. `is_wanted` is asked at
    /// every [`TICK`] or sooner; when it says no, nothing is held against the process.
    pub(crate) fn watch(
        &mut self,
        reporter: &Reporter,
        to: &dyn Listener,
        mut is_wanted: impl FnMut() -> bool,
    ) -> Result<Option<Crash>> {
        let mut lines = Lines::new(self.launch.is_lone_cr_text);
        let was_paused = self.is_paused();
        let mut exited_at = None;
        let mut has_succeeded = false;
        // The later of the exit and the last bytes on stdout.
        let mut quiet_since = Instant::now();
        let mut pauses = Pauses::new();
        loop {
            reporter.check()?;
            if !is_wanted() {
                return Ok(None);
            }
            let timeout = if self.stdout.is_none() && !self.has_open_log() { pauses.next() } else { TICK };
            let [has_stdout, has_logs @ ..] = readable([&self.stdout, &self.logs[0], &self.logs[1]], timeout)?;
            let has_stderr = has_logs.contains(&true);
            if has_stdout {
                self.read_stdout(&mut lines, to)?;
                if self.is_paused() && !was_paused {
                    return self.pause(reporter, to).map(|()| None);
                }
                reporter.progress();
                quiet_since = Instant::now();
            }
            for (pipe, open) in self.logs.iter_mut().enumerate().rev() {
                if let Some(from) = open.as_mut().filter(|_| has_logs[pipe])
                    && !self.log.read(pipe, from, reporter, to)?
                {
                    *open = None;
                }
            }
            if has_stdout || has_stderr {
                pauses = Pauses::new();
            }
            if exited_at.is_none()
                && let Some(succeeded) = self.peek_exit()?
            {
                exited_at = Some(Instant::now());
                has_succeeded = succeeded;
                quiet_since = Instant::now();
            }
            // A Persistent mapper may have ended its split just before it failed.
            let grace = if self.launch.end_of_split.is_some() { STDERR_GRACE } else { Duration::ZERO };
            if !has_succeeded && exited_at.is_some_and(|at| at.elapsed() >= grace) {
                self.stdout = None;
            }
            let is_over = match (&self.stdout, self.has_open_log()) {
                (Some(_), _) => !has_stdout && quiet_since.elapsed() >= STDOUT_GRACE,
                (None, true) => {
                    quiet_since.elapsed() >= (if has_stderr { STDOUT_GRACE } else { STDERR_GRACE })
                        && !(has_succeeded && to.is_still_writing())
                }
                (None, false) => true,
            };
            let Some(exited_at) = exited_at else { continue };
            if is_over {
                break;
            }
            if has_succeeded && exited_at.elapsed() >= PRINTING_GRACE && self.is_printed_to(to)? {
                let did = "exited, but a process that it started still held stdout open 10 s later; \
                           wait for that process, or send its output elsewhere";
                return Err(self.launch.error(Reason::MapperFailed, did));
            }
        }
        let status = self.end()?;
        let Ending { tail: stderr, system_error } = std::mem::take(&mut self.log).finish(reporter, to)?;
        self.check_memory()?;
        if !status.success() {
            return Ok(Some(Crash { status, stderr, system_error }));
        }
        if self.stdout.is_some() {
            let did = "exited, but a process that it started held stdout open and silent for 5 s; \
                       wait for that process, or send its output elsewhere";
            return Err(self.launch.error(Reason::MapperFailed, did));
        }
        lines.finish(|last| to.lines(last)).map(|()| None)
    }

    fn read_stdout(&mut self, lines: &mut Lines, to: &dyn Listener) -> Result<()> {
        let Some(stdout) = &mut self.stdout else { return Ok(()) };
        let end = self.launch.end_of_split.as_ref().filter(|_| self.position == Position::InSplit);
        let is_open = match end {
            None => lines.read(stdout, |whole| to.lines(whole))?,
            Some(end) => {
                let is_open = lines.read(stdout, |whole| end.sift(whole, &mut self.position, |own| to.lines(own)))?;
                if self.position == Position::PastEnd || end.ends(lines.unfinished()) {
                    std::mem::take(lines).finish(|last| end.sift(last, &mut self.position, |own| to.lines(own)))?;
                }
                is_open
            }
        };
        if !is_open {
            self.stdout = None;
        }
        Ok(())
    }

    fn check_memory(&self) -> Result<()> {
        if oom::kills() > self.oom_kills {
            let did = "or a process that it started was killed by the kernel for using too much memory";
            return Err(self.launch.error(Reason::OOMKilled, did));
        }
        Ok(())
    }

    /// Whether a process may yet add to stdout. What is left in a pipe with no writer is finite, however slowly it is taken.
    fn is_printed_to(&self, listener: &dyn Listener) -> io::Result<bool> {
        let Some(pipe) = &self.stdout else { return Ok(self.prints_to_file && listener.is_still_writing()) };
        let mut fds = [PollFd::new(pipe, PollFlags::IN)];
        poll(&mut fds, Duration::ZERO)?;
        Ok(!fds[0].revents().contains(PollFlags::HUP))
    }

    fn has_open_log(&self) -> bool {
        self.logs.iter().any(Option::is_some)
    }

    /// Whether the leader succeeded, once it has exited. It is not reaped.
    fn peek_exit(&self) -> io::Result<Option<bool>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = rustix::process::waitid(WaitId::Pid(Pid::from_child(&self.child)), options)?;
        Ok(status.map(|status| status.exit_status() == Some(0)))
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.status {
            return Ok(status);
        }
        let group = Pid::from_child(&self.child);
        // Either fails only if nothing is left to kill. The leader may have moved to another group.
        rustix::process::kill_process_group(group, Signal::KILL).ok();
        self.child.kill().ok();
        self.watched = None;
        let status = *self.status.insert(self.child.wait()?);
        // As the first process of a container, the runner inherits the mapper's orphans and has to reap them.
        while let Ok(Some(_)) = rustix::process::waitpgid(group, WaitOptions::empty()) {}
        Ok(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end().ok();
    }
}

/// Pauses for waiting on what cannot be polled: each a small share of the wait so far.
pub(crate) struct Pauses(Instant);

impl Pauses {
    pub(crate) fn new() -> Self {
        Self(Instant::now())
    }

    pub(crate) fn next(&self) -> Duration {
        (self.0.elapsed() / 8).clamp(Duration::from_micros(50), TICK)
    }
}

/// A pipe that holds enough for both sides to work in long turns. Linux allows each user 64 MiB of pipes before it
/// shrinks all new ones, and a node's tasks share one user, so it is no wider.
pub(crate) fn wide_pipe() -> io::Result<(PipeReader, io::PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    #[cfg(target_os = "linux")]
    rustix::pipe::fcntl_setpipe_size(&writer, 256 << 10).ok();
    Ok((reader, writer))
}

/// Waits until one of `fds` is ready, or for `timeout`.
pub(crate) fn poll(fds: &mut [PollFd<'_>], timeout: Duration) -> io::Result<()> {
    if fds.is_empty() {
        std::thread::sleep(timeout);
        return Ok(());
    }
    let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
    Ok(rustix::io::retry_on_intr(|| rustix::event::poll(fds, Some(&timeout))).map(drop)?)
}

fn readable(pipes: [&Option<PipeReader>; 3], timeout: Duration) -> io::Result<[bool; 3]> {
    let open = pipes.iter().copied().flatten();
    let mut fds: Vec<_> = open.map(|pipe| PollFd::from_borrowed_fd(pipe.as_fd(), PollFlags::IN)).collect();
    poll(&mut fds, timeout)?;
    let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
    Ok(pipes.map(|pipe| pipe.is_some() && ready.next() == Some(true)))
}
