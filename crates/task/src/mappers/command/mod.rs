//! `mapper.command`: any program, spoken to in Hadoop Streaming's protocol.
//!
//! The attempt's thread feeds the processes ([`pool`]), and each has a thread that empties its pipes ([`process`]).

mod convert;
mod exit;
mod keys;
mod launch;
mod lines;
mod listener;
mod machine;
mod narrow;
mod oom;
mod pool;
mod process;
mod session;
mod sink;
mod spool;
mod stderr;

use std::sync::Mutex;
use std::thread;

use mapjob_mapper::{Input, MapRunner, Origin, Output, Records, TaskContext};
use mapjob_model::Result;

pub use self::convert::convert_file;
use self::keys::with_keys;
use self::launch::Launch;
use self::narrow::Narrowing;
use self::pool::{ProcessPool, Spawner};
use self::session::Session;
use self::sink::Sink;

pub(super) struct Streaming;

impl MapRunner for Streaming {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let (mapper, _) = launch::command_of(task)?;
        let may_narrow = task.reporter.allows_bad_records();
        let sink = Mutex::new(Sink::new(output, may_narrow.then_some(&task.scratch))?);
        let mut keyed = Vec::new();
        let mut feed = |session: &mut dyn Session, origin: &Origin, records: Records<'_>| {
            session.feed(origin, records, if mapper.keys { with_keys(records, &mut keyed) } else { records.bytes })
        };
        thread::scope(|scope| {
            let mut verdict = narrow::Verdict::default();
            while let Some(origin) = input.next_origin()? {
                let launch = Launch::new(task, mapper.per_file.then_some(origin))?;
                let spawner = Spawner { scope, sink: &sink, task, launch };
                let mut session: Box<dyn Session> = match may_narrow {
                    true => Box::new(Narrowing::new(spawner, mapper.keys, &mut verdict)?),
                    false => Box::new(ProcessPool::start(spawner)?),
                };
                match mapper.per_file {
                    true => input.read_text(|origin, records| feed(&mut *session, origin, records))?,
                    false => input.for_each_block(|origin, records| feed(&mut *session, origin, records))?,
                }
                session.end()?;
            }
            Ok(())
        })
    }
}

/// Without a budget for bad records, any failure of the command is the attempt's.
impl Session for ProcessPool<'_, '_, '_> {
    fn feed(&mut self, _: &Origin, records: Records<'_>, stdin: &[u8]) -> Result<()> {
        if self.deal(stdin, records.terminator)? { Ok(()) } else { self.end() }
    }

    fn end(&mut self) -> Result<()> {
        self.finish()?.map_or(Ok(()), |crash| Err(self.spawner().launch.failure(&crash)))
    }
}
