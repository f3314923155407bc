//! The mappers that a spec can name.

mod choice;
mod command;
mod grep;
#[cfg(feature = "jq")]
mod jq;
#[cfg(feature = "jq")]
mod jq_check;
mod pass_through;
mod pattern;
mod python;
mod replace;
mod subprocess;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use mapjob_mapper::MapRunner;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};

pub use self::command::convert_file;
pub use self::python::check_on_host;

/// The runner for the spec's mapper. It starts nothing, so planning calls it to check patterns and filters.
pub fn runner_for(spec: &MapJobSpec) -> Result<Arc<dyn MapRunner>> {
    runner_in(spec, &std::env::temp_dir())
}

/// The same, for a runner that keeps in `scratch` the files which outlast an attempt.
pub(crate) fn runner_in(spec: &MapJobSpec, scratch: &Path) -> Result<Arc<dyn MapRunner>> {
    let Some(mapper) = &spec.mapper else { return Ok(Arc::new(pass_through::PassThrough)) };
    Ok(if mapper.command.is_some() {
        Arc::new(command::Streaming::new(spec))
    } else if let Some(python) = &mapper.python {
        Arc::new(python::PythonRunner::new(python, scratch))
    } else if let Some(pattern) = &mapper.grep {
        Arc::new(grep::Grep::new(pattern)?)
    } else if let Some(replace) = &mapper.replace {
        Arc::new(replace::Replace::new(&replace.pattern, &replace.with)?)
    } else if let Some(filter) = &mapper.jq {
        jq_runner(filter, spec)?
    } else {
        return Err(Error::new(Reason::InvalidSpec, "mapper needs one of command, python, grep, replace and jq"));
    })
}

#[cfg(feature = "jq")]
fn jq_runner(filter: &str, spec: &MapJobSpec) -> Result<Arc<dyn MapRunner>> {
    Ok(Arc::new(jq::Jq::new(filter, spec)?))
}

#[cfg(not(feature = "jq"))]
fn jq_runner(_: &str, _: &MapJobSpec) -> Result<Arc<dyn MapRunner>> {
    Err(Error::left_out("jq", "jq"))
}
