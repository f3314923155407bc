//! One run of the command: up to `mapper.processes` processes, and the dealing of records to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mapjob_mapper::Records;
use mapjob_mapper::internal::{RateLimiter, whole_records};
use mapjob_model::Result;
use rustix::event::{PollFd, PollFlags};

use super::member::{Member, Spawner};
use super::stdin::Stdin;
use crate::subprocess::exit::Crash;
use crate::subprocess::process::{Pauses, TICK, poll};

/// The most that one of several processes is dealt at a time.
const LARGEST_SHARE: usize = 64 << 10;
/// How often a pool with a rate limit looks whether a process has read all that it was given.
const READ_CHECK: Duration = Duration::from_millis(2);

const STARTING: &str = "the mapper has read no input since it started. If it is still loading, print reporter:status: \
                        lines meanwhile, or raise progressTimeout";
const NOT_ENDING: &str = "the mapper has read the line of $MAPJOB_END_OF_SPLIT, and has not printed it back. It must \
                          take each line as it comes, and flush stdout after that one. If it is still at work, print \
                          reporter:status: lines, or raise progressTimeout";

/// Dropping it kills the processes.
pub(super) struct ProcessPool<'scope, 'env, 'w> {
    spawner: Spawner<'scope, 'env, 'w>,
    /// Started as there is input for them. There is at least one until the run is over.
    members: Vec<Member<'scope>>,
    /// The member that is offered the next share.
    next: usize,
    dealt: usize,
    /// The records that the run is the first to get, and their bytes.
    new_input: (u64, u64),
    /// The bytes of the members that have done their part.
    concluded: u64,
    is_stopping: Arc<AtomicBool>,
}

impl<'scope, 'env, 'w> ProcessPool<'scope, 'env, 'w> {
    pub(super) fn start(spawner: Spawner<'scope, 'env, 'w>) -> Result<Self> {
        let is_stopping = Arc::<AtomicBool>::default();
        let members = vec![Member::start(&spawner, is_stopping.clone())?];
        Ok(Self { spawner, members, next: 0, dealt: 0, new_input: (0, 0), concluded: 0, is_stopping })
    }

    pub(super) fn spawner(&self) -> &Spawner<'scope, 'env, 'w> {
        &self.spawner
    }

    /// [`Self::deal`] for records that no run has had, and that so count towards progress. `stdin` is `records` as
    /// the command is to see them.
    pub(super) fn deal_new(&mut self, records: Records<'_>, stdin: &[u8]) -> Result<bool> {
        self.new_input = (self.new_input.0 + records.count, self.new_input.1 + stdin.len() as u64);
        self.report()?;
        self.deal(stdin, records.terminator)
    }

    /// Hands out whole records. Returns false if a process has ended, after which [`Self::finish`] says why.
    pub(super) fn deal(&mut self, mut records: &[u8], terminator: &[u8]) -> Result<bool> {
        if let Some(limiter) = self.spawner.limiter {
            return self.deal_slowly(records, terminator, limiter);
        }
        let size = self.spawner.task.processes();
        let reporter = &self.spawner.task.reporter;
        // Otherwise the rest of the pool could carry on for long without one that has ended.
        if size > 1 && self.has_lost_member(|_| true, Duration::ZERO)? {
            return Ok(false);
        }
        while !records.is_empty() {
            let left = records.len();
            if size == 1 {
                let stdin = &mut self.members[0].stdin;
                records = stdin.write(records)?;
                if !stdin.is_waiting() && records.len() == 1 {
                    stdin.hold(std::mem::take(&mut records));
                }
            } else if let Some(index) = self.free_member(size, |stdin| Ok(stdin.is_free()))? {
                // Shares start at one record, so that a few slow records still keep every process busy.
                let length = whole_records(records, terminator, (self.dealt / (16 * size)).min(LARGEST_SHARE));
                records = self.hand_out(index, records, length)?;
                self.dealt += length;
                continue;
            }
            if records.len() < left {
                reporter.progress();
            }
            if !records.is_empty() && self.has_lost_member(|_| true, TICK)? {
                return Ok(false);
            }
        }
        reporter.set_wait(None);
        Ok(true)
    }

    /// Only a process that has read all it was given gets more. Records that gathered in a pipe, as while a model
    /// loads, would be mapped in one burst.
    fn deal_slowly(&mut self, mut records: &[u8], terminator: &[u8], limiter: &RateLimiter) -> Result<bool> {
        let size = self.spawner.task.processes();
        let reporter = &self.spawner.task.reporter;
        let mut left = memchr::memmem::find_iter(records, terminator).count() as u64;
        while !records.is_empty() {
            let mut pause = READ_CHECK;
            if let Some(index) = self.free_member(size, |stdin| Ok(stdin.left()? <= 1))? {
                match limiter.try_take(left.max(1), reporter) {
                    Ok(count) => {
                        left = left.saturating_sub(count);
                        let last = memchr::memmem::find_iter(records, terminator).nth(count as usize - 1);
                        let length = last.filter(|_| left > 0).map_or(records.len(), |last| last + terminator.len());
                        records = self.hand_out(index, records, length)?;
                        pause = Duration::ZERO;
                    }
                    Err(wait) => pause = wait,
                }
            }
            if self.has_lost_member(|stdin| !stdin.is_free(), pause)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives a member the first `length` bytes of `records`, and returns the others.
    fn hand_out<'r>(&mut self, index: usize, records: &'r [u8], length: usize) -> Result<&'r [u8]> {
        let stdin = &mut self.members[index].stdin;
        let unwritten = stdin.write(&records[..length])?;
        stdin.hold(unwritten);
        self.next = index + 1;
        self.spawner.task.reporter.progress();
        Ok(&records[length..])
    }

    /// Waits for room in a stdin. A process that ends while there is more to deal fails the run, whatever it has read.
    fn has_lost_member(&mut self, needs_room: impl Fn(&Stdin) -> bool, timeout: Duration) -> Result<bool> {
        let Some(ended) = self.wait(needs_room, timeout)? else { return Ok(false) };
        self.members[ended].stdin.abandon();
        Ok(true)
    }

    fn free_member(&mut self, size: usize, is_free: impl Fn(&Stdin) -> Result<bool>) -> Result<Option<usize>> {
        for index in (self.next..self.next + size).map(|index| index % size) {
            if index == self.members.len() {
                self.members.push(Member::start(&self.spawner, self.is_stopping.clone())?);
            }
            let stdin = &mut self.members[index].stdin;
            stdin.write(&[])?;
            if is_free(stdin)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Waits for room in a stdin that `needs_room`. Returns a member whose process has ended, if any.
    fn wait(&mut self, needs_room: impl Fn(&Stdin) -> bool, timeout: Duration) -> Result<Option<usize>> {
        self.report()?;
        let ends = self.members.iter().map(|member| PollFd::new(&member.ended, PollFlags::IN));
        let stdins = self.members.iter().map(|member| &member.stdin).filter(|stdin| needs_room(stdin));
        let pipes = stdins.filter_map(Stdin::pipe).map(|pipe| PollFd::new(pipe, PollFlags::OUT));
        let mut fds: Vec<_> = ends.chain(pipes).collect();
        poll(&mut fds, timeout)?;
        Ok(fds[..self.members.len()].iter().position(|fd| !fd.revents().is_empty()))
    }

    /// Tells how far the processes are behind their input, and what they may be doing if they take long.
    fn report(&mut self) -> Result<()> {
        let mut finished = self.concluded;
        for member in &mut self.members {
            finished += member.stdin.finished()?;
        }
        let reporter = &self.spawner.task.reporter;
        let (records, bytes) = self.new_input;
        if bytes > 0 {
            reporter.set_backlog((records as f64 * bytes.saturating_sub(finished) as f64 / bytes as f64).ceil() as u64);
        }
        let is_starting = self.members.iter().any(|member| !member.is_resumed && !member.stdin.has_been_read());
        let is_fed = self.members.iter().all(|member| member.stdin.pipe().is_none());
        reporter.set_wait(match self.spawner.launch.end_of_split {
            _ if is_starting && bytes > 0 => Some(STARTING),
            Some(_) if is_fed => Some(NOT_ENDING),
            _ => None,
        });
        Ok(())
    }

    /// Ends the input and waits for the processes. The first to fail ends the others.
    pub(super) fn finish(&mut self) -> Result<Option<Crash>> {
        let outcome = self.wind_up();
        self.kill_all();
        let reporter = &self.spawner.task.reporter;
        reporter.set_wait(None);
        if matches!(outcome, Ok(None)) && self.new_input.0 > 0 {
            reporter.set_backlog(0);
        }
        outcome
    }

    fn wind_up(&mut self) -> Result<Option<Crash>> {
        if let Some(end) = &self.spawner.launch.end_of_split {
            self.members.iter_mut().for_each(|member| member.stdin.hold(&end.record()));
        }
        let pauses = Pauses::new();
        let mut least_left = u64::MAX;
        while !self.members.is_empty() {
            let mut left = 0;
            for member in &mut self.members {
                member.wind_up(&self.spawner.launch)?;
                left += member.stdin.left()?;
            }
            if left < least_left {
                least_left = left;
                self.spawner.task.reporter.progress();
            }
            let is_feeding = self.members.iter().any(|member| member.stdin.pipe().is_some());
            let timeout = if is_feeding { pauses.next() } else { TICK };
            let Some(index) = self.wait(|stdin| !stdin.is_free(), timeout)? else { continue };
            let member = self.members.swap_remove(index);
            self.concluded += member.stdin.gauge.taken()?;
            if let Some(crash) = member.conclude(&self.spawner)? {
                return Ok(Some(crash));
            }
        }
        Ok(None)
    }

    fn kill_all(&mut self) {
        self.is_stopping.store(true, Relaxed);
        self.members.drain(..).for_each(Member::join);
    }
}

impl Drop for ProcessPool<'_, '_, '_> {
    fn drop(&mut self) {
        self.kill_all();
    }
}
