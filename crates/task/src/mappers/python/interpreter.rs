//! One Python process, and its pipes.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::ops::Range;
use std::time::Duration;

use mapjob_mapper::Reporter;
use mapjob_model::{Error, Reason, Result};
use memchr::memmem;
use rustix::event::{PollFd, PollFlags};

use super::frame::{Frame, Function, HEADER, Message, Reply, garbled};
use crate::subprocess::launch::Launch;
use crate::subprocess::process::{Process, Stdout, TICK, poll, wide_pipe};

/// The first bytes from the shim. Before them, a wrapper script or a site's customisation may have printed its own.
const GREETING: &[u8] = b"\0mapjob\0";
const READ_SIZE: usize = 256 << 10;

const STARTING_STATUS: &str = "starting Python: imports and setup()";
const STARTING: &str = "Python has not finished its requirements, imports and setup(). If a model takes that long to \
                        load, call mapjob.status() meanwhile, or raise progressTimeout";
pub(super) const IN_A_CALL: &str = "a call of the Python function has not returned. If it takes that long, call mapjob.status() \
                         meanwhile, lower batchSize, or raise progressTimeout";

pub(super) struct Interpreter {
    process: Process,
    launch: Launch,
    /// Neither pipe blocks.
    requests: PipeWriter,
    replies: PipeReader,
    /// Frames to send, and how much of them has gone.
    outgoing: (Vec<u8>, usize),
    incoming: Vec<u8>,
    has_greeted: bool,
    /// Set once it is ready.
    function: Option<Function>,
}

impl From<Interpreter> for Process {
    fn from(interpreter: Interpreter) -> Self {
        interpreter.process
    }
}

impl Interpreter {
    pub(super) fn start(launch: &Launch) -> Result<Self> {
        let (stdin, requests) = wide_pipe()?;
        let mut process = Process::start(launch, stdin.into(), Stdout::Lines).map_err(|mut error| {
            error.message += "; mapper.python needs Python 3.9 or later, named by mapper.python.interpreter";
            error
        })?;
        let replies = process.take_stdout().ok_or_else(|| io::Error::from(ErrorKind::BrokenPipe))?;
        rustix::io::ioctl_fionbio(&requests, true)
            .and(rustix::io::ioctl_fionbio(&replies, true))
            .map_err(io::Error::from)?;
        let outgoing = Default::default();
        let incoming = Vec::new();
        let launch = launch.clone();
        Ok(Self { process, launch, requests, replies, outgoing, incoming, has_greeted: false, function: None })
    }

    /// With room for whole requests and replies, Python works on while the runner encodes. All of a user's pipes on a
    /// node share one allowance, so only typed rows get this.
    fn widen_pipes(&self) {
        #[cfg(target_os = "linux")]
        for pipe in [rustix::fd::AsFd::as_fd(&self.requests), rustix::fd::AsFd::as_fd(&self.replies)] {
            rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20).ok();
        }
    }

    /// Returns false if it has exited since its last attempt.
    pub(super) fn resume(&mut self) -> Result<bool> {
        self.process.resume()
    }

    pub(super) fn pause(&mut self, reporter: &Reporter) -> Result<()> {
        self.outgoing = Default::default();
        self.incoming = Vec::new();
        self.process.pause(reporter, reporter)
    }

    /// Starts sending a frame, whose body `fill` appends.
    pub(super) fn send(&mut self, kind: u8, count: u32, fill: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let (frames, sent) = &mut self.outgoing;
        frames.drain(..std::mem::take(sent));
        let start = frames.len();
        frames.push(kind);
        frames.extend(count.to_le_bytes());
        frames.resize(start + HEADER, 0);
        fill(frames)?;
        let length = (frames.len() - start - HEADER) as u64;
        frames[start + 5..start + HEADER].copy_from_slice(&length.to_le_bytes());
        self.write()
    }

    fn write(&mut self) -> Result<()> {
        let (frames, sent) = &mut self.outgoing;
        if *sent < frames.len() {
            match self.requests.write(&frames[*sent..]) {
                Ok(length) => *sent += length,
                // Its end shows when its reply is due.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => *sent = frames.len(),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Reads what has come. Returns `None` at the end of the pipe.
    fn read(&mut self) -> Result<Option<usize>> {
        let before = self.incoming.len();
        let outcome = (&self.replies).take(READ_SIZE as u64).read_to_end(&mut self.incoming);
        match outcome {
            Ok(0) => Ok(None),
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(Some(self.incoming.len() - before)),
        }
    }

    /// The next frame that has come whole. A failure that Python tells of is an error.
    pub(super) fn take_frame(&mut self, reporter: &Reporter) -> Result<Option<Vec<u8>>> {
        if !self.has_greeted {
            let Some(start) = memmem::find(&self.incoming, GREETING) else { return Ok(None) };
            crate::process::Log.write_all(&self.incoming[..start]).ok();
            self.incoming.drain(..start + GREETING.len());
            self.has_greeted = true;
        }
        let Some(frame) = Frame::first(&self.incoming) else { return Ok(None) };
        reporter.progress();
        reporter.set_wait(None);
        if let Reply::Message(Message::Failure(error)) = frame.reply()? {
            self.process.read_log(reporter, reporter)?;
            return Err(error);
        }
        let frame = frame.0.to_vec();
        self.incoming.drain(..frame.len());
        Ok(Some(frame))
    }

    /// Why a process whose replies have ended has stopped.
    fn failure(&mut self, reporter: &Reporter) -> Error {
        let how = match self.process.watch(reporter, reporter, || true) {
            Ok(crash) => crash.map_or("exited with code 0".into(), |crash| crash.with_stderr()),
            Err(error) => return error,
        };
        match self.has_greeted {
            true => self.launch.error(Reason::MapperFailed, &format!("did not finish, since Python {how}")),
            false => {
                let did = format!("needs Python 3.9 or later as mapper.python.interpreter, and that program {how}");
                self.launch.error(Reason::MapperNotFound, &did)
            }
        }
    }
}

/// Waits for the next frame of one interpreter.
pub(super) fn next_frame(all: &mut [Interpreter], index: usize, reporter: &Reporter) -> Result<Vec<u8>> {
    loop {
        if let Some(frame) = all[index].take_frame(reporter)? {
            return Ok(frame);
        }
        reporter.check()?;
        reporter.set_wait(Some(if all[index].function.is_some() { IN_A_CALL } else { STARTING }));
        listen(all, index..index + 1, TICK, reporter)?;
    }
}

/// Reads what those that are `heard` send within `time`. Meanwhile all get their requests, and have their logs read.
pub(super) fn listen(all: &mut [Interpreter], heard: Range<usize>, time: Duration, reporter: &Reporter) -> Result<()> {
    let mut fds: Vec<_> = all[heard.clone()].iter().map(|one| PollFd::new(&one.replies, PollFlags::IN)).collect();
    for interpreter in &*all {
        let (frames, sent) = &interpreter.outgoing;
        fds.extend((*sent < frames.len()).then(|| PollFd::new(&interpreter.requests, PollFlags::OUT)));
        fds.extend(interpreter.process.log_pipes().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
    }
    poll(&mut fds, time)?;
    for interpreter in &mut *all {
        interpreter.write()?;
        interpreter.process.read_log(reporter, reporter)?;
    }
    for interpreter in &mut all[heard] {
        // A child that it forked may hold the pipe open after it has gone.
        let has_exited = interpreter.process.has_exited()?;
        let read = interpreter.read()?;
        if read.is_none() || has_exited && read == Some(0) {
            return Err(interpreter.failure(reporter));
        }
    }
    Ok(())
}

/// Waits until each has loaded the user's module, and tells which function that has.
pub(super) fn await_ready(all: &mut [Interpreter], reporter: &Reporter) -> Result<Function> {
    for index in 0..all.len() {
        if all[index].function.is_none() {
            reporter.set_status(STARTING_STATUS);
            let function = loop {
                match Frame(&next_frame(all, index, reporter)?).reply()? {
                    Reply::Message(Message::Ready(function)) => break function,
                    Reply::Message(Message::Counters(counters)) => count(&counters, reporter)?,
                    _ => return Err(garbled()),
                }
            };
            all[index].function = Some(function);
            if function == Function::MapArrow {
                all[index].widen_pipes();
            }
            all[index].process.read_log(reporter, reporter)?;
            reporter.set_status("");
        }
    }
    all.first().and_then(|interpreter| interpreter.function).ok_or_else(garbled)
}

pub(super) fn count(counters: &[(String, String, i64)], reporter: &Reporter) -> Result<()> {
    counters.iter().try_for_each(|(group, name, by)| reporter.increment(group, name, *by))
}
