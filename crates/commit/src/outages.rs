//! Which jobs of this process wait out outages.
//!
//! A [`Job`] is plain data that programs build field by field, so its waits are kept here, by its uid.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Mutex;

use mapjob_mapper::internal::lock;
use mapjob_model::outage::{Outages, Trusted};

use crate::job::Job;

static WATCHED: Mutex<BTreeMap<String, Outages>> = Mutex::new(BTreeMap::new());

/// While it lives, the stores and databases that the job opens wait for an outage to end.
pub struct OutageWatch {
    uid: String,
    outages: Outages,
}

impl OutageWatch {
    pub fn start(job: &Job, trusted: Trusted) -> Self {
        let (uid, outages) = (job.id.uid.clone(), Outages::new(job.spec.outage_wait(), trusted));
        lock(&WATCHED).insert(uid.clone(), outages.clone());
        Self { uid, outages }
    }
}

impl Deref for OutageWatch {
    type Target = Outages;

    fn deref(&self) -> &Outages {
        &self.outages
    }
}

impl Drop for OutageWatch {
    fn drop(&mut self) {
        self.outages.stop_waiting();
        lock(&WATCHED).remove(&self.uid);
    }
}

impl Job {
    /// Without an [`OutageWatch`] a call fails soon, and waiting is left to its caller, such as the operator.
    #[doc(hidden)]
    pub fn outages(&self) -> Outages {
        // A tenant's job runs under the operator, which keeps trying for as long as an error is transient.
        let trusted = if self.is_tenant() { Trusted::Addresses } else { Trusted::Nothing };
        lock(&WATCHED).get(&self.id.uid).cloned().unwrap_or_else(|| Outages::new(Default::default(), trusted))
    }
}
