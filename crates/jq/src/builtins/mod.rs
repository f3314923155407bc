//! The built-in functions that are written in Rust. `prelude.jq` has the others.
//!
//! To add one, put a line into the table of its file.

mod collections;
mod context;
mod formats;
mod math;
mod native;
mod ordering;
mod plain_pattern;
mod regex;
mod search;
mod strings;
mod time;

pub(crate) use self::context::{Context, Globals};
pub(crate) use self::formats::format;
use self::native::Table;
pub(crate) use self::native::{Arguments, Native};
pub(crate) use self::search::Search;
use crate::json::to_text;
use crate::stop::{Stop, fail_on};
use crate::value::Value;

const CONTROL: Table = &[
    ("error", Native::Of0(|error| Err(Box::new(Stop::Error(error))))),
    ("error", Native::Of1(|_, error| Err(Box::new(Stop::Error(error.clone()))))),
    ("halt", Native::Of0(|_| Err(Box::new(Stop::Halt)))),
    (
        "halt_error",
        Native::Of1(|input, code| match code {
            Value::Number(_) => Err(Box::new(Stop::HaltError(input))),
            _ => fail_on(&input, "halt_error/1: number required"),
        }),
    ),
    (
        "input_filename",
        Native::General(0, |_, _, context| Ok(context.host.file_name().map_or(Value::Null, Value::from))),
    ),
    (
        "_log",
        Native::General(1, |input, [message, ..], context| {
            context.host.log(&to_text(message.clone())?);
            Ok(input)
        }),
    ),
];

fn all() -> impl Iterator<Item = &'static (&'static str, Native)> {
    [CONTROL, collections::TABLE, ordering::TABLE, strings::TABLE, regex::TABLE, math::TABLE, time::TABLE]
        .into_iter()
        .flatten()
}

pub(crate) fn function(name: &str, arity: usize) -> Option<Native> {
    all().find(|(known, native)| *known == name && native.arity() == arity).map(|(_, native)| *native)
}

/// Each function's name and arity.
pub(crate) fn signatures<'s>() -> impl Iterator<Item = (&'s str, usize)> {
    all().map(|(name, native)| (*name, native.arity()))
}
