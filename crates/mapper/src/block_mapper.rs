use mapjob_model::{Result, ValueType};

use crate::input::Origin;
use crate::output::Output;
use crate::record::Records;

/// A mapper as the loop sees it. Built-in ones implement this to work on whole blocks.
pub trait BlockMapper {
    /// Is told the types of the rows that come next, where it is one of several on threads.
    fn set_row_type(&mut self, _row_type: Option<&ValueType>) {}

    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()>;

    fn close(&mut self, _output: &mut Output<'_>) -> Result<()> {
        Ok(())
    }
}

/// Runs `work`, then closes the mapper whatever came of it.
pub(crate) fn drive<'w, M: BlockMapper>(
    mut mapper: M,
    output: &mut Output<'w>,
    work: impl FnOnce(&mut M, &mut Output<'w>) -> Result<()>,
) -> Result<()> {
    let Err(error) = work(&mut mapper, output) else { return mapper.close(output) };
    if let Err(also) = mapper.close(&mut Output::discarding(output.reporter().clone())) {
        tracing::debug!("closing the mapper after a failure: {also}");
    }
    Err(error)
}
