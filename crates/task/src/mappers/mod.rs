//! The mappers that a spec can name.

mod command;
mod grep;
#[cfg(feature = "jq")]
mod jq;
mod pass_through;
mod pattern;
mod replace;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use mapjob_mapper::MapRunner;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};

pub use self::command::convert_file;

/// The runner for the spec's mapper. It starts nothing, so planning calls it to check patterns and filters.
pub fn runner_for(spec: &MapJobSpec) -> Result<Arc<dyn MapRunner>> {
    let Some(mapper) = &spec.mapper else { return Ok(Arc::new(pass_through::PassThrough)) };
    Ok(if mapper.command.is_some() {
        Arc::new(command::Streaming)
    } else if let Some(pattern) = &mapper.grep {
        Arc::new(grep::Grep::new(pattern)?)
    } else if let Some(replace) = &mapper.replace {
        Arc::new(replace::Replace::new(&replace.pattern, &replace.with)?)
    } else if let Some(filter) = &mapper.jq {
        jq_runner(filter)?
    } else {
        return Err(Error::new(Reason::InvalidSpec, "mapper needs one of command, grep, replace and jq"));
    })
}

#[cfg(feature = "jq")]
fn jq_runner(filter: &str) -> Result<Arc<dyn MapRunner>> {
    Ok(Arc::new(jq::Jq::new(filter)?))
}

#[cfg(not(feature = "jq"))]
fn jq_runner(_: &str) -> Result<Arc<dyn MapRunner>> {
    Err(Error::left_out("jq", "jq"))
}
