//! The jq language, with the results of the jq program 1.8.2.
//!
//! A [`Program`] is compiled once and shared between threads. Each thread runs records through an [`Evaluator`] of
//! its own. Values differ from jq's in one way: integers and decimal columns are exact, and a number that passes through keeps its text.
//!
//! ```
//! use mapjob_jq::{Evaluator, Host, Program};
//!
//! struct Quiet;
//! impl Host for Quiet {}
//!
//! let program = Program::compile("select(.total > 100) | {id}").unwrap();
//! let mut lines = Vec::new();
//! let emit = |line: &[u8]| Ok::<_, ()>(lines.push(line.to_vec()));
//! Evaluator::new(&program, []).run(r#"{"id": 7, "total": 250}"#, &Quiet, emit).unwrap();
//! assert_eq!(lines, [br#"{"id":7}"#]);
//! ```

mod arithmetic;
mod batch;
mod builtins;
mod cells;
mod choice;
mod column_types;
mod comparer;
mod condition;
mod eval;
mod evaluator;
mod expected;
mod fields;
mod host;
mod json;
mod limits;
mod node;
mod parse;
mod path;
mod positions;
mod predicate;
mod program;
mod reads;
mod renaming;
mod results;
mod shape;
mod stop;
#[cfg(test)]
mod tests;
mod value;

pub use batch::{BatchInput, BatchResults, Encoder, Wanted};
pub use cells::Columns;
pub use choice::Choice;
pub use condition::{Condition, Field};
pub use evaluator::{Evaluator, Failure};
pub use expected::Subject;
pub use host::Host;
pub use limits::with_stack;
pub use positions::{IndexField, Kept, Positions};
pub use program::Program;
pub use reads::PathStep;
pub use value::text::replace_malformed;
