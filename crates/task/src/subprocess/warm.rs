//! Processes that wait between two attempts.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mapjob_mapper::Reporter;
use mapjob_mapper::internal::lock;
use mapjob_model::{Error, Reason, Result};

use super::end_of_split::VARIABLE;
use super::listener::Listener;
use super::process::Process;

/// How long the processes get to exit by themselves, once their stdin is closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(3);

/// Dropping it ends the processes. Turning a `T` into its process closes the pipe whose end tells that to exit.
pub(crate) struct Idle<T: Into<Process>>(Mutex<Vec<T>>);

impl<T: Into<Process>> Default for Idle<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Into<Process>> Idle<T> {
    pub(crate) fn take(&self) -> Option<T> {
        lock(&self.0).pop()
    }

    pub(crate) fn put(&self, process: T) {
        lock(&self.0).push(process);
    }

    /// Lets the processes exit. Fails if they print lines as they do, since no part can take those.
    pub(crate) fn end(&self) -> Result<()> {
        let closed: Vec<Process> = lock(&self.0).drain(..).map(T::into).collect();
        let deadline = Instant::now() + TIME_TO_EXIT;
        let last_words = LastWords::default();
        for mut process in closed {
            process.watch(&Reporter::new(0, None), &last_words, || Instant::now() < deadline).ok();
        }
        let count @ 1.. = last_words.lines.into_inner() else { return Ok(()) };
        let message = format!(
            "the mapper printed as it exited, and no part has those lines ({count}); it must write out all that it \
             holds before each line of ${VARIABLE}. Correct it, and run the job from the start"
        );
        Err(Error::new(Reason::BadOutput, message))
    }
}

impl<T: Into<Process>> Drop for Idle<T> {
    fn drop(&mut self) {
        self.end().ok();
    }
}

#[derive(Default)]
struct LastWords {
    lines: AtomicUsize,
}

impl Listener for LastWords {
    fn lines(&self, lines: &[u8]) -> Result<()> {
        let count = lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).count();
        self.lines.fetch_add(count, Relaxed);
        Ok(())
    }

    fn increment(&self, group: &str, name: &str, _: i64) -> Result<()> {
        tracing::warn!("the counter {group:?} {name:?} came as the mapper exited, and so belongs to no split");
        Ok(())
    }
}
