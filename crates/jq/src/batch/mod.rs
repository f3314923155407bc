//! Runs a filter over many records at once, one node at a time, so that typed rows need no text on their way.
//!
//! A record is deferred to [`Evaluator::run`] at an error, at a log line, and where an operand has no result or several.
//! So a batch cannot change what a filter gives. A line that is not JSON is deferred too, so the others need no check.

mod branches;
mod columns;
mod decimals;
mod eval;
mod frame;
mod nested;
mod numbers;
mod operators;
mod results;
mod steps;
mod texts;
mod vector;

use std::cell::Cell;

pub use self::columns::{BatchInput, Encoder};
use self::columns::{Columns, JsonCells};
use self::eval::Batch;
pub use self::results::{BatchResults, Wanted};
use crate::builtins::Context;
use crate::eval::Machine;
use crate::{Evaluator, Host, with_stack};

/// After a batch that is mostly deferred, so many more are deferred without a try.
const PAUSE: u32 = 8;

impl Evaluator<'_> {
    pub fn run_batch(&mut self, input: BatchInput<'_>, wanted: Wanted<'_>, host: &dyn Host) -> BatchResults {
        let (count, width) = match input {
            BatchInput::Lines(lines) => (lines.len(), 0),
            BatchInput::Rows(rows, _) => (rows.num_rows(), rows.num_columns()),
        };
        let rules = &mut self.globals.cells;
        rules.is_argument = false;
        let needs_text = rules.columns.as_ref().is_some_and(|columns| columns.needs_record(host.file_name()));
        let row_type = host.row_type();
        if needs_text || row_type.is_some() && self.program.tree.reads_bytes || self.pause > 0 {
            self.pause = self.pause.saturating_sub(1);
            return BatchResults::deferring(count);
        }
        let results = with_stack(|| {
            let json: Vec<_> = (0..width).map(|_| JsonCells::default()).collect();
            let deferred = vec![Cell::new(false); count];
            let muted = Muted { host, has_logged: Cell::new(false) };
            let context = Context { globals: &self.globals, host: &muted, record: "" };
            let (columns, records) = Columns::of(input, self.program, row_type, &mut self.key_cache, &json, &deferred);
            let batch = Batch {
                tree: &self.program.tree,
                machine: Machine::new(&self.program.tree, &self.constants, context),
                columns,
                deferred: &deferred,
                has_logged: &muted.has_logged,
            };
            let (vector, rows) = batch.run(records);
            BatchResults::of(&batch, vector, rows, wanted)
        });
        if results.deferred.len() > count / 2 + 1 {
            self.pause = PAUSE;
        }
        results
    }
}

/// A deferred record runs again, so one that logs is deferred, and logs then.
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
