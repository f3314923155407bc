//! Tries a filter's [`Flat`] plan on records, for as long as that pays.

use std::cell::Cell;

use mapjob_text::Leads;

use crate::builtins::Context;
use crate::eval::{Machine, Outcome};
use crate::flat::Flat;
use crate::json::{Reader, write_result};
use crate::value::Value;
use crate::{Host, Program};

/// After this many records in a row that the plan gave up on, it is not tried on the next [`PAUSE`].
const MOST_MISSES: u32 = 4;
const PAUSE: u32 = 256;

pub(crate) struct FlatRunner<'p> {
    program: &'p Program,
    flat: &'p Flat,
    names: &'p [String],
    leads: Leads<Option<usize>>,
    /// It is empty between records, and kept for its memory.
    fields: Vec<Value<'static>>,
    misses: u32,
    pause: u32,
}

impl<'p> FlatRunner<'p> {
    pub fn new(program: &'p Program) -> Option<Self> {
        let (flat, names) = (program.flat.as_ref()?, program.fields.as_deref()?);
        Some(Self { program, flat, names, leads: Leads::default(), fields: Vec::new(), misses: 0, pause: 0 })
    }

    /// Reads one value, and tells whether it has a result, which is then in `line`. After `None`, only `reader` and `line`
    /// have changed, and the value is for the evaluator.
    #[inline]
    pub fn run<'r>(
        &mut self,
        reader: &mut Reader<'r, 'r>,
        constants: &[Value<'p>],
        context: &Context<'_>,
        line: &mut Vec<u8>,
    ) -> Option<bool> {
        if self.pause > 0 {
            self.pause -= 1;
            return None;
        }
        line.clear();
        let (start, host) = (reader.position(), Muted { host: context.host, has_logged: Cell::new(false) });
        let mut fields: Vec<Value<'_>> = std::mem::take(&mut self.fields);
        fields.resize_with(self.names.len(), Value::default);
        let machine = Machine::new(&self.program.tree, constants, Context { host: &host, ..*context });
        let read = reader.fields(self.names, &mut self.leads, &mut fields);
        let has_result = match read.and_then(|()| machine.run_flat(self.flat, &fields, line)) {
            Some(_) if host.has_logged.get() => None,
            Some(Outcome::Nothing) => Some(false),
            Some(Outcome::Written) => Some(true),
            Some(Outcome::Record) => {
                reader.back_at(start).value(None).ok().and_then(|all| write_result(&all, line).ok()).map(|()| true)
            }
            None => None,
        };
        fields.clear();
        // Collecting a vector into one with items of the same size reuses its memory.
        self.fields = fields.into_iter().map(|_| Value::Null).collect();
        self.misses = if has_result.is_some() { 0 } else { MOST_MISSES.min(self.misses + 1) };
        self.pause = if self.misses == MOST_MISSES { PAUSE } else { 0 };
        has_result
    }
}

/// A record that the plan gives up on is run again, so one that logs is left to the evaluator.
struct Muted<'h> {
    host: &'h dyn Host,
    has_logged: Cell<bool>,
}

impl Host for Muted<'_> {
    fn file_name(&self) -> Option<&str> {
        self.host.file_name()
    }

    fn is_cancelled(&self) -> bool {
        self.host.is_cancelled()
    }

    fn warn(&self, doubt: &str) {
        self.host.warn(doubt);
    }

    fn log(&self, _: &str) {
        self.has_logged.set(true);
    }
}
