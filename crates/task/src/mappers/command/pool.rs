//! One run of the command: up to `mapper.processes` processes, and the feeding of their stdin.

use std::io::{self, ErrorKind, IoSlice, PipeReader, PipeWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use mapjob_mapper::TaskContext;
use mapjob_mapper::internal::whole_records;
use mapjob_model::{Reason, Result};
use rustix::event::{PollFd, PollFlags};

use super::exit::Crash;
use super::launch::Launch;
use super::process::{Pauses, Process, Stdout, TICK, poll, wide_pipe};
use super::sink::Sink;

/// The most that one of several processes is dealt at a time.
const LARGEST_SHARE: usize = 64 << 10;

/// All that it takes to start a process.
#[derive(Clone)]
pub(super) struct Spawner<'scope, 'env, 'w> {
    pub(super) scope: &'scope Scope<'scope, 'env>,
    pub(super) sink: &'env Mutex<Sink<'env, 'w>>,
    pub(super) task: &'env TaskContext,
    pub(super) launch: Launch,
}

/// Dropping it kills the processes.
pub(super) struct ProcessPool<'scope, 'env, 'w> {
    spawner: Spawner<'scope, 'env, 'w>,
    /// Started as there is input for them. There is at least one until the run is over.
    members: Vec<Member<'scope>>,
    /// The member that is offered the next share.
    next: usize,
    dealt: usize,
    is_stopping: Arc<AtomicBool>,
}

struct Member<'scope> {
    /// Never blocks. `None` once all input is written.
    stdin: Option<PipeWriter>,
    /// The mapper's end of stdin, kept to see how much it has not read.
    unread: PipeReader,
    /// Input not yet written. Its last byte is written only when the mapper has read all before it. A mapper such
    /// as `head`, which fills its buffer once and exits, thus leaves a byte unread however short the input is.
    waiting: Vec<u8>,
    /// Reaches its end when `watcher` does.
    ended: PipeReader,
    watcher: ScopedJoinHandle<'scope, Result<Option<Crash>>>,
}

impl Member<'_> {
    fn is_free(&self) -> bool {
        self.waiting.len() <= 1
    }

    /// Writes what the pipe takes of `waiting` and then of `share`, short of the last byte. Returns the rest of `share`.
    fn write<'a>(&mut self, share: &'a [u8]) -> io::Result<&'a [u8]> {
        let parts = match share.split_last() {
            Some((_, most)) => [&self.waiting[..], most],
            None => [&self.waiting[..self.waiting.len().saturating_sub(1)], &[]],
        };
        let Some(stdin) = self.stdin.as_mut().filter(|_| parts != [b"", b""]) else { return Ok(share) };
        let written = match stdin.write_vectored(&parts.map(IoSlice::new)) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => 0,
            other => other?,
        };
        let of_waiting = written.min(self.waiting.len());
        self.waiting.drain(..of_waiting);
        Ok(&share[written - of_waiting..])
    }

    fn unread(&self) -> io::Result<u64> {
        Ok(rustix::io::ioctl_fionread(&self.unread)?)
    }

    /// Takes a step towards closing stdin.
    fn wind_up(&mut self) -> io::Result<()> {
        self.write(&[])?;
        if self.is_free()
            && self.unread()? == 0
            && let Some(mut stdin) = self.stdin.take()
        {
            stdin.write_all(&std::mem::take(&mut self.waiting))?;
        }
        Ok(())
    }
}

impl<'scope, 'env, 'w> ProcessPool<'scope, 'env, 'w> {
    pub(super) fn start(spawner: Spawner<'scope, 'env, 'w>) -> Result<Self> {
        let mut pool = Self { spawner, members: Vec::new(), next: 0, dealt: 0, is_stopping: Arc::default() };
        pool.add_member()?;
        Ok(pool)
    }

    pub(super) fn spawner(&self) -> &Spawner<'scope, 'env, 'w> {
        &self.spawner
    }

    fn add_member(&mut self) -> Result<()> {
        let Spawner { scope, sink, task, ref launch } = self.spawner;
        let (unread, stdin) = wide_pipe()?;
        rustix::io::ioctl_fionbio(&stdin, true).map_err(io::Error::from)?;
        let (ended, ending) = io::pipe()?;
        let process = Process::start(launch, unread.try_clone()?.into(), Stdout::Lines)?;
        let is_stopping = self.is_stopping.clone();
        let runtime = tokio::runtime::Handle::try_current().ok();
        let watcher = thread::Builder::new().name("mapper-output".into()).spawn_scoped(scope, move || {
            let (_ending, _context) = (ending, runtime.as_ref().map(tokio::runtime::Handle::enter));
            process.watch(&task.reporter, sink, || !is_stopping.load(Relaxed))
        })?;
        self.members.push(Member { stdin: Some(stdin), unread, waiting: Vec::new(), ended, watcher });
        Ok(())
    }

    /// Hands out whole records. Returns false if a process has ended, after which [`Self::finish`] says why.
    pub(super) fn deal(&mut self, mut records: &[u8], terminator: &[u8]) -> Result<bool> {
        let size = self.spawner.task.processes();
        // Otherwise the rest of the pool could carry on for long without one that has ended.
        if size > 1 && self.has_lost_member(Duration::ZERO)? {
            return Ok(false);
        }
        while !records.is_empty() {
            let left = records.len();
            if size == 1 {
                let member = &mut self.members[0];
                records = member.write(records)?;
                if member.waiting.is_empty() && records.len() == 1 {
                    member.waiting.extend_from_slice(std::mem::take(&mut records));
                }
            } else if let Some(index) = self.free_member(size)? {
                // Shares start at one record, so that a few slow records still keep every process busy.
                let length = whole_records(records, terminator, (self.dealt / (16 * size)).min(LARGEST_SHARE));
                let member = &mut self.members[index];
                let rest = member.write(&records[..length])?;
                member.waiting.extend_from_slice(rest);
                (records, self.dealt, self.next) = (&records[length..], self.dealt + length, index + 1);
                self.spawner.task.reporter.progress();
                continue;
            }
            if records.len() < left {
                self.spawner.task.reporter.progress();
            }
            if !records.is_empty() && self.has_lost_member(TICK)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Waits for room in any stdin. A process that ends while there is more to deal fails the run, whatever it has read.
    fn has_lost_member(&mut self, timeout: Duration) -> Result<bool> {
        let Some(ended) = self.wait(|_| true, timeout)? else { return Ok(false) };
        self.members[ended].waiting.push(b'\n');
        self.members[ended].stdin = None;
        Ok(true)
    }

    fn free_member(&mut self, size: usize) -> Result<Option<usize>> {
        for index in (self.next..self.next + size).map(|index| index % size) {
            if index == self.members.len() {
                self.add_member()?;
            }
            let member = &mut self.members[index];
            member.write(&[])?;
            if member.is_free() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Waits for room in the stdin of a member that `needs_room`. Returns a member whose process has ended, if any.
    fn wait(&self, needs_room: impl Fn(&Member) -> bool, timeout: Duration) -> Result<Option<usize>> {
        let ends = self.members.iter().map(|member| PollFd::new(&member.ended, PollFlags::IN));
        let stdins = self.members.iter().filter(|member| needs_room(member)).flat_map(|member| &member.stdin);
        let mut fds: Vec<_> = ends.chain(stdins.map(|stdin| PollFd::new(stdin, PollFlags::OUT))).collect();
        poll(&mut fds, timeout)?;
        Ok(fds[..self.members.len()].iter().position(|fd| !fd.revents().is_empty()))
    }

    /// Ends the input and waits for the processes. The first to fail ends the others.
    pub(super) fn finish(&mut self) -> Result<Option<Crash>> {
        let outcome = self.wind_up();
        self.kill_all();
        outcome
    }

    fn wind_up(&mut self) -> Result<Option<Crash>> {
        let pauses = Pauses::new();
        let mut least_left = u64::MAX;
        while !self.members.is_empty() {
            let mut left = 0;
            for member in &mut self.members {
                member.wind_up()?;
                left += member.unread()? + member.waiting.len() as u64;
            }
            if left < least_left {
                least_left = left;
                self.spawner.task.reporter.progress();
            }
            let is_feeding = self.members.iter().any(|member| member.stdin.is_some());
            let timeout = if is_feeding { pauses.next() } else { TICK };
            let Some(index) = self.wait(|member| !member.is_free(), timeout)? else { continue };
            let member = self.members.swap_remove(index);
            let has_read_all = member.waiting.is_empty() && member.unread()? == 0;
            let crash = member.watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            if crash.is_some() {
                return Ok(crash);
            }
            if !has_read_all {
                let did = "exited with code 0 but left input unread; it must read stdin to the end \
                           (for a trial on a few records, set input.limit)";
                return Err(self.spawner.launch.error(Reason::MapperFailed, did));
            }
        }
        Ok(None)
    }

    /// Stdin stays open until its process is dead, so that no mapper takes a failure for the end of its input.
    fn kill_all(&mut self) {
        self.is_stopping.store(true, Relaxed);
        for member in self.members.drain(..) {
            member.watcher.join().ok();
        }
    }
}

impl Drop for ProcessPool<'_, '_, '_> {
    fn drop(&mut self) {
        self.kill_all();
    }
}
