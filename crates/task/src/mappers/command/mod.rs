//! `mapper.command`: any program, spoken to in Hadoop Streaming's protocol.
//!
//! The attempt's thread feeds the processes ([`pool`]), and each has a thread that empties its pipes ([`member`]).

mod convert;
mod file_lines;
mod keys;
mod member;
mod narrow;
mod pool;
mod session;
mod sink;
mod spool;
mod stdin;

use std::sync::Mutex;
use std::thread;

use mapjob_mapper::internal::{RecordKind, Stage, lock};
use mapjob_mapper::{Input, MapRunner, Origin, Output, Records, TaskContext};
use mapjob_model::spec::Mapper;
use mapjob_model::{Error, Reason, Result};

pub(crate) use self::convert::{Converter, Makes};
use self::file_lines::FileLines;
use self::keys::with_keys;
use self::member::{Paused, Spawner};
use self::narrow::Narrowing;
use self::pool::ProcessPool;
use self::session::Session;
use self::sink::Sink;
use super::built::{Built, Traits};
use crate::subprocess::end_of_split::EndOfSplit;
use crate::subprocess::launch::{self, Launch};
use crate::subprocess::warm::Idle;

struct Streaming {
    /// Set if the protocol is Persistent.
    end_of_split: Option<EndOfSplit>,
    idle: Idle<Paused>,
}

pub(super) fn build(mapper: &Mapper, stage: &Stage) -> Result<Built> {
    let traits = Traits { needs_keys: mapper.keys, ..Traits::default() };
    if stage.takes.kind == RecordKind::Path && !mapper.is_warm() {
        return Ok(Built::printing(FileLines).with(traits));
    }
    let mixes_files = mapper.is_warm() || !mapper.per_file;
    if stage.gives.needs_files && mixes_files {
        let message = "a later mapper asks for a record's file, which is not known after a command that reads several; \
                       take out `protocol: Persistent` and `perFile: false`, or put the name into the record before it";
        return Err(Error::new(Reason::InvalidSpec, message));
    }
    let end_of_split = mapper.is_warm().then(|| EndOfSplit::new(stage.takes.delimiter.as_deref()));
    Ok(Built::printing(Streaming { end_of_split, idle: Idle::default() }).with(Traits { mixes_files, ..traits }))
}

impl MapRunner for Streaming {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let (mapper, _) = launch::command_of(task)?;
        let per_file = mapper.per_file && self.end_of_split.is_none() && !task.stage.takes.has_lost_files;
        let may_narrow = task.reporter.allows_bad_records();
        let sink = Mutex::new(Sink::new(output, may_narrow.then_some(&task.scratch))?);
        let mut keyed = Vec::new();
        let limiter = input.take_meter().limiter;
        let mut feed = |session: &mut dyn Session, origin: &Origin, records: Records<'_>| {
            session.feed(origin, records, if mapper.keys { with_keys(records, &mut keyed) } else { records.bytes })
        };
        thread::scope(|scope| {
            let mut verdict = narrow::Verdict::NONE;
            while let Some(origin) = input.next_origin()? {
                lock(&sink).set_source(per_file.then_some(&origin.source))?;
                let launch = match &self.end_of_split {
                    Some(end) => Launch::persistent(task, end)?,
                    None => Launch::new(task, per_file.then_some(origin))?,
                };
                let spawner =
                    Spawner { scope, sink: &sink, task, launch, idle: &self.idle, limiter: limiter.as_deref() };
                let mut session: Box<dyn Session> = match may_narrow {
                    true => Box::new(Narrowing::new(spawner, mapper.keys, &mut verdict)?),
                    false => Box::new(ProcessPool::start(spawner)?),
                };
                match per_file {
                    true => input.read_text(|origin, records| feed(&mut *session, origin, records))?,
                    false => input.for_each_block(|origin, records| feed(&mut *session, origin, records))?,
                }
                session.end()?;
            }
            Ok(())
        })
    }

    fn end_processes(&self) -> Result<()> {
        self.idle.end()
    }
}

/// Without a budget for bad records, any failure of the command is the attempt's.
impl Session for ProcessPool<'_, '_, '_> {
    fn feed(&mut self, _: &Origin, records: Records<'_>, stdin: &[u8]) -> Result<()> {
        if self.deal_new(records, stdin)? { Ok(()) } else { self.end() }
    }

    fn end(&mut self) -> Result<()> {
        self.finish()?.map_or(Ok(()), |crash| Err(self.spawner().launch.failure(&crash)))
    }
}
