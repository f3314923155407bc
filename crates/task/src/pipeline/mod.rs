//! A job's spec, compiled into a source, stages and a sink.
//!
//! Only [`compile()`] looks at all three. A mapper gets its stage, which says what it takes and what is wanted of it.

mod chain;
mod compile;
mod compiled;
mod describe;
mod expected;
#[cfg(feature = "jq")]
pub(crate) mod fields;
mod joints;
mod link;
mod text_as_bytes;

pub use self::compile::{check, compile};
pub use self::compiled::{Pipeline, SplitInput};
pub use self::describe::describe;
pub(crate) use self::expected::Expected;
pub use crate::mappers::Site;
