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
mod planning;
mod pushdown;
mod source;
mod split_files;
#[cfg(feature = "databases")]
mod table;

use std::sync::Arc;

use mapjob_commit::{IncrementalInput, Job};
use mapjob_mapper::InputFormat;
use mapjob_model::Result;
use mapjob_model::spec::Input;

pub use self::csv_layouts::is_about_plain_commas;
use self::custom::CustomInputFormat;
pub use self::custom::{InputCall, answer};
pub(crate) use self::files::FileInputFormat;
pub(crate) use self::planning::Planning;
pub(crate) use self::split_files::{SplitFile, SplitFiles};

/// An input as a plain run takes it, and as an incremental one does.
pub(crate) type Formats = (Arc<dyn InputFormat>, Arc<dyn IncrementalInput>);

/// The input that the spec names.
pub(crate) fn open(job: &Arc<Job>, planning: Planning<'_>) -> Result<Formats> {
    fn both(input: impl InputFormat + IncrementalInput + 'static) -> Formats {
        let input = Arc::new(input);
        (input.clone(), input)
    }
    match &job.spec.input {
        Input { custom: Some(custom), .. } => CustomInputFormat::new(job.clone(), custom).map(both),
        #[cfg(feature = "databases")]
        Input { database: Some(spec), .. } => {
            let table = |snapshot| table::TableInputFormat::new(job.clone(), spec.clone(), snapshot);
            let new_rows = table::NewRows { table: table(None), waiting: planning.waiting.cloned() };
            Ok((Arc::new(table(planning.snapshot)), Arc::new(new_rows)))
        }
        #[cfg(not(feature = "databases"))]
        Input { database: Some(_), .. } => Err(mapjob_model::Error::left_out("databases", "databases")),
        _ => FileInputFormat::new(job.clone(), planning).map(both),
    }
}

/// The same, for reading splits and for a plain plan. `snapshot` is the one to plan in.
pub fn for_job(job: &Arc<Job>, snapshot: Option<&str>) -> Result<Arc<dyn InputFormat>> {
    Ok(open(job, Planning { snapshot, ..Planning::default() })?.0)
}
