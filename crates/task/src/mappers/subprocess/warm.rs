//! Processes that wait between two attempts.

use std::io::PipeWriter;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mapjob_mapper::Reporter;
use mapjob_mapper::internal::lock;
use mapjob_model::Result;

use super::listener::Listener;
use super::process::Process;

/// How long the processes get to exit by themselves, once their stdin is closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(3);

pub(crate) trait Warm {
    /// The process, and the pipe whose end tells it to exit.
    fn into_parts(self) -> (Process, PipeWriter);
}

/// Dropping it ends the processes.
pub(crate) struct Idle<T: Warm>(Mutex<Vec<T>>);

impl<T: Warm> Default for Idle<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Warm> Idle<T> {
    pub(crate) fn take(&self) -> Option<T> {
        lock(&self.0).pop()
    }

    pub(crate) fn put(&self, process: T) {
        lock(&self.0).push(process);
    }
}

impl<T: Warm> Drop for Idle<T> {
    fn drop(&mut self) {
        let closed: Vec<_> = lock(&self.0).drain(..).map(|warm| warm.into_parts().0).collect();
        let (deadline, last_words) = (Instant::now() + TIME_TO_EXIT, LastWords::default());
        for mut process in closed {
            process.watch(&Reporter::new(0, None), &last_words, || Instant::now() < deadline).ok();
        }
        if last_words.were_said.into_inner() {
            tracing::warn!(
                "the mapper printed lines or counters as it exited; they belong to no split, and are dropped"
            );
        }
    }
}

#[derive(Default)]
struct LastWords {
    were_said: AtomicBool,
}

impl Listener for LastWords {
    fn lines(&self, lines: &[u8]) -> Result<()> {
        self.were_said.fetch_or(!lines.trim_ascii().is_empty(), Relaxed);
        Ok(())
    }

    fn increment(&self, _: &str, _: &str, _: i64) -> Result<()> {
        self.were_said.store(true, Relaxed);
        Ok(())
    }
}
