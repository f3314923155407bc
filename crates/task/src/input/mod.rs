//! The inputs that a spec can name.

mod archives;
mod columns;
mod csv_layouts;
mod csv_start;
mod custom;
mod empty;
mod files;
#[cfg(feature = "jq")]
mod filter_fields;
mod hints;
mod listing;
mod locality;
mod new_files;
mod packing;
mod pushdown;
mod source;
mod split_files;
#[cfg(feature = "databases")]
mod table;

use std::sync::Arc;

use mapjob_commit::{IncrementalInput, Job};
use mapjob_mapper::InputFormat;
use mapjob_model::Result;

pub use self::csv_layouts::is_about_plain_commas;
use self::custom::CustomInputFormat;
pub use self::custom::{InputCall, answer};
pub(crate) use self::files::FileInputFormat;
pub(crate) use self::split_files::{SplitFile, SplitFiles};
use crate::waiting::Waiting;

/// The input that the spec names. `snapshot` is the one to plan in.
#[cfg_attr(not(feature = "databases"), expect(unused_variables))]
pub fn for_job(job: &Arc<Job>, snapshot: Option<&str>) -> Result<Arc<dyn InputFormat>> {
    if let Some(custom) = &job.spec.input.custom {
        return Ok(Arc::new(CustomInputFormat::new(job.clone(), custom)?));
    }
    match &job.spec.input.database {
        #[cfg(feature = "databases")]
        Some(spec) => Ok(Arc::new(table::TableInputFormat::new(job.clone(), spec.clone(), snapshot))),
        #[cfg(not(feature = "databases"))]
        Some(_) => Err(mapjob_model::Error::left_out("databases", "databases")),
        None => Ok(Arc::new(FileInputFormat::new(job.clone())?)),
    }
}

/// The same, for planning a run. It tells in `waiting` of the jobs whose output it waits for.
pub(crate) fn for_planning(job: &Arc<Job>, snapshot: Option<&str>, waiting: &Waiting) -> Result<Arc<dyn InputFormat>> {
    if job.spec.input.files.is_none() {
        return for_job(job, snapshot);
    }
    Ok(Arc::new(FileInputFormat::new(job.clone())?.waiting(Some(waiting))))
}

/// The same for an incremental job. With no place to tell of its `waiting`, its plans are only to be looked at.
pub(crate) fn incremental_for_job(job: &Arc<Job>, waiting: Option<&Waiting>) -> Result<Box<dyn IncrementalInput>> {
    if let Some(custom) = &job.spec.input.custom {
        return Ok(Box::new(CustomInputFormat::new(job.clone(), custom)?));
    }
    match &job.spec.input.database {
        #[cfg(feature = "databases")]
        Some(spec) => Ok(Box::new(table::NewRows {
            table: table::TableInputFormat::new(job.clone(), spec.clone(), None),
            waiting: waiting.cloned(),
        })),
        #[cfg(not(feature = "databases"))]
        Some(_) => Err(mapjob_model::Error::left_out("databases", "databases")),
        None => Ok(Box::new(FileInputFormat::new(job.clone())?.waiting(waiting))),
    }
}
