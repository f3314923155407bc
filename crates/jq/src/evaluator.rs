//! Runs a program over records.

use mapjob_text::KeyCache;

use crate::builtins::{Context, Globals};
use crate::column_types::{check_bytes, mark};
use crate::eval::Machine;
use crate::json::{Malformed, Reader, to_text, write_result};
use crate::stop::Stop;
use crate::value::Value;
use crate::{Columns, Host, Program, with_stack};

/// A program with one thread's values.
pub struct Evaluator<'p> {
    pub(crate) program: &'p Program,
    pub(crate) constants: Vec<Value<'p>>,
    pub(crate) globals: Globals,
    /// Where the lines of a batch have had their fields.
    pub(crate) key_cache: KeyCache<Option<usize>>,
    /// How many more batches are deferred without a try.
    pub(crate) pause: u32,
    line: Vec<u8>,
}

/// Why a record has no more results.
#[derive(Debug)]
pub enum Failure<E> {
    /// The record is not JSON, or the filter failed on it. Only `detail` may quote the record.
    BadRecord { error: &'static str, detail: String },
    /// The filter uses a cell in a way that would give a wrong result. The words follow the filter's name.
    Doubtful(String),
    /// [`Host::is_cancelled`] said so.
    Cancelled,
    /// The caller did not take a result.
    Emit(E),
}

impl<'p> Evaluator<'p> {
    /// `environment` becomes `$ENV`, and its `TZ` is the zone of `localtime`.
    pub fn new(program: &'p Program, environment: impl IntoIterator<Item = (String, String)>) -> Self {
        let constants = program.tree.build_constants();
        let globals = Globals::new(environment);
        Self { program, constants, globals, key_cache: KeyCache::default(), pause: 0, line: Vec::new() }
    }

    /// Names the strings of a record that are cells. Two timestamps then compare as times, and a comparison that jq would
    /// decide by type or spelling is a [`Failure::Doubtful`]. Where an argument is given, it is the record.
    #[must_use]
    pub fn with_cells(mut self, columns: Option<Box<dyn Columns>>) -> Self {
        self.globals.cells.columns = columns;
        self
    }

    /// Gives `emit` each result as a line of JSON, without its end. As for the jq program, a blank record holds no
    /// value, and another may hold several.
    pub fn run<E>(
        &mut self,
        record: &str,
        host: &dyn Host,
        emit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), Failure<E>> {
        self.globals.cells.is_argument = false;
        self.run_each(record, record, host, emit)
    }

    /// The same, with the JSON of the variable that [`Program::compile_with_argument`] named.
    pub fn run_with_argument<E>(
        &mut self,
        record: &str,
        argument: &str,
        host: &dyn Host,
        emit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), Failure<E>> {
        self.globals.cells.is_argument = true;
        self.run_each(record, argument, host, emit)
    }

    /// `record` is the argument, or the input itself if there is none.
    fn run_each<E>(
        &mut self,
        input: &str,
        record: &str,
        host: &dyn Host,
        mut emit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), Failure<E>> {
        with_stack(|| {
            let mut reader = Reader::borrowing(input);
            while reader.has_more() {
                self.run_next(&mut reader, record, host, &mut emit)?;
            }
            Ok(())
        })
    }

    fn run_next<'r, E>(
        &mut self,
        reader: &mut Reader<'r, 'r>,
        record: &'r str,
        host: &dyn Host,
        emit: &mut impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), Failure<E>> {
        let Self { program, constants, globals, line, .. } = self;
        let start = reader.position();
        let context = Context { globals, host, record };
        let mut input = reader.value(program.fields.as_deref()).map_err(unreadable)?;
        let mut argument =
            program.has_argument.then(|| Reader::borrowing(record).value(None)).transpose().map_err(unreadable)?;
        let row = if globals.cells.is_argument { argument.as_mut() } else { Some(&mut input) };
        if let Some((row, row_type)) = row.zip(host.row_type()) {
            check_bytes(program, row_type).map_err(Failure::Doubtful)?;
            mark(row, row_type, program.tree.reads_bytes);
        }
        let partial = (program.fields.is_some() && matches!(input, Value::Object(_))).then(|| input.clone());
        let mut failure = None;
        let mut write = |result: Value<'_>| {
            line.clear();
            let written = if partial.as_ref().is_some_and(|partial| result.is_identical(partial)) {
                write_result(&reader.back_at(start).value(None).map_err(unreadable)?, line)
            } else {
                write_result(&result, line)
            };
            written.map_err(|limit| bad_record(limit.message(), String::new()))?;
            emit(line).map_err(Failure::Emit)
        };
        let machine = Machine::new(&program.tree, constants, context);
        let mut sink = |result| {
            failure = write(result).err();
            if failure.is_some() { Err(Box::new(Stop::Enough)) } else { Ok(()) }
        };
        let ran = machine.each_result(program.tree.root, argument.into_iter(), input, &mut sink);
        let Err(stop) = ran else { return Ok(()) };
        let text = |value| to_text(value).map(|text| text.to_string()).unwrap_or_default();
        Err(match *stop {
            Stop::Halt => return Ok(()),
            Stop::Error(error) => bad_record("the jq filter failed", text(error)),
            Stop::HaltError(error) => bad_record("the jq filter called halt_error", text(error)),
            Stop::Limit(limit) => bad_record(limit.message(), String::new()),
            Stop::Doubtful(words) => Failure::Doubtful(words),
            Stop::Cancelled => Failure::Cancelled,
            Stop::Enough | Stop::Break(_) => failure.expect("whoever stops a filter early also ends the stop"),
        })
    }
}

fn bad_record<E>(error: &'static str, detail: String) -> Failure<E> {
    Failure::BadRecord { error, detail }
}

fn unreadable<E>(malformed: Malformed) -> Failure<E> {
    match malformed {
        Malformed::Syntax { .. } => bad_record("the record is not JSON", malformed.to_string()),
        Malformed::TooDeep => bad_record("the record has more than 10,000 levels of nesting", String::new()),
        Malformed::Limit(limit) => bad_record(limit.message(), String::new()),
    }
}
