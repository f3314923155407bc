//! What a command prints, as a file that ends only once the command has exited 0.

use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use mapjob_formats::Source;
use mapjob_mapper::Reporter;
use mapjob_model::{Error, Reason, Result};

use crate::subprocess::launch::Launch;
use crate::subprocess::listener::Listener;
use crate::subprocess::process::{Process, Stdout};

/// Each opening runs the command.
pub(super) struct Printed {
    pub launch: Launch,
    pub reporter: Reporter,
}

impl Source for Printed {
    /// It is not known, and a reader takes the end of the bytes for the end.
    fn size(&self) -> u64 {
        u64::MAX
    }

    fn open(&self, _: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let mut process = Process::start(&self.launch, Stdio::null(), Stdout::Lines)?;
        let ((to, blocks), wanted) = (mpsc::sync_channel(2), Arc::new(()));
        let launch = self.launch.clone();
        let relay = Relay { to, reporter: self.reporter.clone(), wanted: Arc::downgrade(&wanted) };
        let watch = move || {
            let crash = process.watch(&relay.reporter, &relay, || relay.wanted.strong_count() > 0)?;
            crash.map_or(Ok(()), |crash| Err(launch.failure(&crash)))
        };
        let watcher = std::thread::Builder::new().name("input".into()).spawn(watch)?;
        Ok(Box::new(Output {
            from: Some((blocks, wanted)),
            watcher: Some(watcher),
            block: Cursor::default(),
            ending: Ok(()),
        }))
    }
}

struct Relay {
    to: SyncSender<Vec<u8>>,
    reporter: Reporter,
    wanted: Weak<()>,
}

impl Listener for Relay {
    fn lines(&self, lines: &[u8]) -> Result<()> {
        self.to.send(lines.into()).map_err(|_| Error::new(Reason::Interrupted, "the input is no longer read"))
    }

    fn increment(&self, group: &str, name: &str, by: i64) -> Result<()> {
        self.reporter.increment(group, name, by)
    }
}

/// Dropping it kills the command.
struct Output {
    /// With what tells the watcher that someone still reads.
    from: Option<(Receiver<Vec<u8>>, Arc<()>)>,
    watcher: Option<JoinHandle<Result<()>>>,
    block: Cursor<Vec<u8>>,
    ending: Result<()>,
}

impl Output {
    fn end(&mut self) -> Result<()> {
        self.from = None;
        if let Some(watcher) = self.watcher.take() {
            self.ending =
                watcher.join().unwrap_or_else(|_| Err(Error::new(Reason::PodFailed, "the input's watcher panicked")));
        }
        self.ending.clone()
    }
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 {
            match self.from.as_ref().and_then(|(blocks, _)| blocks.recv().ok()) {
                Some(block) => self.block = Cursor::new(block),
                None => return Ok(self.end().map(|()| 0)?),
            }
        }
        self.block.read(buffer)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.end().ok();
    }
}
