//! `mapper.python`: a user's function, in interpreters that serve split after split.
//!
//! The runner carries the program that they run, which is in `crates/task/python`. Python's own JSON is slow, so the
//! runner parses and prints: records go in as [`marshal`] data, and results come back as pickles ([`pickle`]).

mod batch_starts;
mod frame;
mod interpreter;
mod marks;
mod marshal;
mod metered;
mod pickle;
mod request;
mod results;
mod row_type;
mod session;
mod shim;
mod typed_rows;

use std::path::Path;

use mapjob_mapper::{Input, MapRunner, Output, Reporter, TaskContext};
use mapjob_model::Result;
use mapjob_model::spec::Python;

use self::frame::Function;
use self::interpreter::Interpreter;
use self::metered::Metered;
use self::session::Session;
use self::shim::{Purpose, Shim, is_metered};
use super::built::{Built, Traits};
use crate::subprocess::warm::Idle;

pub(super) struct PythonRunner {
    /// It comes first, so that the interpreters end before their files go.
    idle: Idle<Interpreter>,
    shim: Shim,
}

impl PythonRunner {
    /// As many interpreters as `mapper.processes` asks for, each with the user's module loaded and set up.
    fn lease(&self, task: &TaskContext) -> Result<(Vec<Interpreter>, Function)> {
        let mut interpreters = Vec::new();
        while interpreters.len() < task.processes() {
            match self.idle.take() {
                Some(mut idle) => interpreters.extend(idle.resume()?.then_some(idle)),
                None => interpreters.push(Interpreter::start(&self.shim.launch(task, Purpose::Serve)?)?),
            }
        }
        let function = interpreter::await_ready(&mut interpreters, &task.reporter)?;
        Ok((interpreters, function))
    }

    fn release(&self, interpreters: Vec<Interpreter>, reporter: &Reporter) -> Result<()> {
        for mut interpreter in interpreters {
            interpreter.pause(reporter)?;
            self.idle.put(interpreter);
        }
        Ok(())
    }
}

pub(super) fn build(python: &Python, scratch: &Path) -> Built {
    let runner = PythonRunner { idle: Idle::default(), shim: Shim::new(python, scratch) };
    Built::printing(runner).with(Traits { needs_keys: true, keeps_nan: true, ..Traits::default() })
}

impl MapRunner for PythonRunner {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let (mut interpreters, function) = self.lease(task)?;
        let meter = input.take_meter();
        let metered = is_metered(&task.stage).then(|| Metered::new(task, meter, function, interpreters.len()));
        let mut session = Session::new(task, &self.shim.python, function, &mut interpreters, metered, output);
        let mut map_all = || {
            while input.next_origin()?.is_some() {
                session.begin_piece(input.row_type())?;
                input.read_with_keys(|origin, block, keys| session.add(origin, block, keys))?;
                session.end_piece()?;
            }
            session.finish()
        };
        map_all().inspect_err(|_| session.stop())?;
        self.release(interpreters, &task.reporter)
    }

    fn prefers_typed_rows(&self, task: &TaskContext) -> Result<bool> {
        let (interpreters, function) = self.lease(task)?;
        self.release(interpreters, &task.reporter)?;
        Ok(function == Function::MapArrow)
    }

    /// A journal knows a call by the JSON of its records.
    fn takes_rows(&self, task: &TaskContext, _: bool) -> bool {
        !is_metered(&task.stage)
    }

    /// Finds a syntax error or a missing function.
    fn check_on_host(&self, task: &TaskContext) -> Result<()> {
        let interpreter = Interpreter::start(&self.shim.launch(task, Purpose::Check)?)?;
        interpreter::await_ready(&mut [interpreter], &task.reporter).map(drop)
    }
}
