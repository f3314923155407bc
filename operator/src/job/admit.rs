//! What the operator keeps in a MapJob's metadata: its finalizer and the mapper in force.

use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};
use mapjob_resource::names;
use serde_json::json;

use super::driver::{Driver, PAUSE};
use crate::observe::PinnedMapper;

/// A resource's annotations may total 256 KiB, and `kubectl apply` keeps its own copy of the spec there.
const LARGEST_MAPPER: usize = 100 << 10;

impl Driver {
    /// Returns the spec with the mappers in force, which are its own if this run has none yet.
    pub(super) async fn admit(&self, offered: &MapJobSpec) -> Result<MapJobSpec> {
        let PinnedMapper { mapper, mappers, .. } = self.pin(offered).await?;
        Ok(MapJobSpec { mapper, mappers, ..offered.clone() })
    }

    async fn pin(&self, offered: &MapJobSpec) -> Result<PinnedMapper> {
        loop {
            let job = self.latest.get();
            let kept = job.pinned.clone().filter(|_| !job.was_corrected());
            let pinned = kept.unwrap_or_else(|| PinnedMapper {
                uid: job.id.uid.clone(),
                rerun: job.id.rerun,
                mapper: offered.mapper.clone(),
                mappers: offered.mappers.clone(),
            });
            if job.has_finalizer() && job.pinned.as_ref() == Some(&pinned) {
                return Ok(pinned);
            }
            let annotation = json!(pinned).to_string();
            if annotation.len() > LARGEST_MAPPER {
                let message = "mapper is larger than 100 KiB; mount long scripts and values from a ConfigMap";
                return Err(Error::new(Reason::LimitExceeded, message));
            }
            let mut finalizers = job.finalizers.clone();
            finalizers.extend((!job.has_finalizer()).then(|| names::FINALIZER.to_owned()));
            let metadata = json!({ "finalizers": finalizers, "annotations": { names::MAPPER_ANNOTATION: annotation } });
            match self.take_answer(self.context.api.patch_job(&job, metadata).await).await {
                Ok(()) => return Ok(pinned),
                Err(refusal) if refusal.code == 422 => return Err(Error::new(Reason::InvalidSpec, refusal.message)),
                Err(refusal) if refusal.code == 409 && self.latest.get().resource_version != job.resource_version => {}
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Once its output is closed, a job can be deleted with no operator running.
    pub(super) async fn drop_finalizer(&self) {
        loop {
            let job = self.latest.get();
            if !job.has_finalizer() {
                return;
            }
            let others: Vec<_> = job.finalizers.iter().filter(|finalizer| *finalizer != names::FINALIZER).collect();
            match self.take_answer(self.context.api.patch_job(&job, json!({ "finalizers": others })).await).await {
                Err(refusal) if refusal.code == 409 && self.latest.get().resource_version != job.resource_version => {}
                Err(refusal) if refusal.code != 404 => tokio::time::sleep(PAUSE).await,
                _ => return,
            }
        }
    }
}
