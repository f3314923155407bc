//! Keeps a `result` that pairs `$records` with a reply by position in step with what the request holds.

use mapjob_jq::{Kept, Program};
use mapjob_model::spec::Http;
use mapjob_model::{Error, Reason, Result};

/// The filter that narrows a batch to the records that are sent, if `result` needs one.
pub(super) fn selection(http: &Http, result: &Program) -> Result<Option<Program>> {
    if http.batch_size == 1 || !result.uses_positions_of_argument() {
        return Ok(None);
    }
    let mut selection = None;
    for (setting, filter) in [("urlFrom", http.url_from.as_ref()), ("body", Some(&http.body))] {
        let Some(filter) = filter else { continue };
        match Program::kept_by(filter).map_err(|why| Error::new(Reason::InvalidSpec, why))? {
            Kept::All => {}
            Kept::Selected(program) if selection.is_none() => selection = Some(program),
            _ => {
                let message = format!(
                    "mapper.http.result pairs $records with the reply by position, but mapper.http.{setting} may drop \
                     or reorder records, so answers would go to the wrong ones. Keep their order, and leave records \
                     out with one map(select(...)) at the start of {setting}; or send an id, and join by it in result"
                );
                return Err(Error::new(Reason::InvalidSpec, message));
            }
        }
    }
    Ok(selection)
}
