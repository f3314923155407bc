//! The mappers that a spec can name.

mod built;
mod calls;
mod choice;
mod command;
mod grep;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "jq")]
mod jq;
#[cfg(feature = "jq")]
mod jq_check;
#[cfg(feature = "jq")]
mod mistyped;
mod pass_through;
mod pattern;
mod places;
mod python;
mod replace;
#[cfg(test)]
mod tests;

use mapjob_mapper::internal::Stage;
use mapjob_model::spec::Mapper;
use mapjob_model::{Error, Result};

pub use self::built::Site;
pub(crate) use self::built::{Built, Traits};
pub(crate) use self::command::{Converter, Makes};

/// It starts nothing, so planning calls it to check patterns and filters.
pub(crate) fn build(stage: &Stage, site: &Site<'_>) -> Result<Built> {
    let Some(mapper) = stage.mapper.as_ref().filter(|mapper| mapper.kind().is_some()) else {
        return Ok(Built::choosing(pass_through::PassThrough));
    };
    match mapper {
        Mapper { command: Some(_), .. } => command::build(mapper, stage),
        Mapper { python: Some(python), .. } => Ok(python::build(python, site.scratch)),
        Mapper { grep: Some(pattern), .. } => grep::Grep::new(pattern).map(Built::choosing),
        Mapper { replace: Some(replace), .. } => replace::build(replace),
        #[cfg(feature = "http")]
        Mapper { http: Some(http), .. } => http::build(http, site.secrets),
        #[cfg(feature = "jq")]
        Mapper { jq: Some(filter), .. } => jq::build(filter, &stage.gives),
        _ => {
            let kind = mapper.kind().unwrap_or_default();
            Err(Error::left_out(&format!("mapper.{kind}"), kind))
        }
    }
}

/// Whether [`build`] would find that it only chooses among its records.
pub(crate) fn only_chooses(mapper: &Mapper) -> bool {
    #[cfg(feature = "jq")]
    return mapjob_jq::Choice::of_mapper(mapper).is_some();
    #[cfg(not(feature = "jq"))]
    mapper.grep.is_some()
}
