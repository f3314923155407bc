//! What an attempt does about a reply on which `result` fails. To halve a batch is to pay for its records again, so that is
//! done for only one batch at a time until `result` is seen to work.

use std::sync::atomic::Ordering::Relaxed;

use mapjob_mapper::internal::FirstFailures;
use mapjob_model::{Error, Reason, Result};

use super::Session;
use crate::mappers::http::batch::Batch;
use crate::mappers::http::reply::Complaint;

impl Session<'_, '_> {
    pub(super) fn cope_with_failed_result(&mut self, batch: Batch, mut complaint: Complaint) -> Result<()> {
        if batch.members.len() == 1 {
            self.failed_results += 1;
            return self.pass_over(&batch, complaint);
        }
        // The job fails whichever record it is, and the halves would be paid for again.
        if !self.task.reporter.allows_bad_records() {
            complaint.error += &format!(", for the batch of {} records that starts here", batch.members.len());
            return self.pass_over(&batch, complaint);
        }
        if self.service.has_mapped.load(Relaxed) || self.probed.contains(&batch.first) {
            return self.halve(batch, false);
        }
        if self.unread.is_empty() {
            tracing::warn!("{}: {}", complaint.error, complaint.detail);
        }
        self.unread.push_back(batch);
        Ok(())
    }

    /// Goes on with the batches that wait for `result` to work. It is true if it has started one.
    pub(super) fn halve_unread(&mut self) -> Result<bool> {
        let has_mapped = self.service.has_mapped.load(Relaxed);
        let Some(batch) = self.unread.pop_front_if(|_| has_mapped || self.open.0 == 0) else { return Ok(false) };
        if !has_mapped {
            self.filters.finish()?;
            if self.failed_results >= FirstFailures::SMALLEST_SPLIT_OF_CALLS {
                let message = format!(
                    "mapper.http.result failed on every reply, also for {} single records; the log has the details. Mend \
                     it, and it gets the replies that the journal has kept",
                    self.failed_results
                );
                return Err(Error::new(Reason::MapperFailed, message));
            }
        }
        self.probed = batch.range().0..batch.range().1;
        self.halve(batch, false).map(|()| true)
    }
}
