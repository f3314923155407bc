use std::path::PathBuf;
use std::sync::Arc;

use mapjob_model::spec::MapJobSpec;
use mapjob_model::task::{AttemptId, JobId};
use mapjob_model::{Error, Reason, Result};

use crate::reporter::Reporter;
use crate::stage::Stage;

/// What an attempt knows of itself.
#[derive(Clone)]
pub struct TaskContext {
    pub job: JobId,
    pub attempt: AttemptId,
    pub spec: Arc<MapJobSpec>,
    /// A writable folder for temporary files.
    pub scratch: PathBuf,
    pub reporter: Reporter,
    #[doc(hidden)]
    pub stage: Arc<Stage>,
}

impl TaskContext {
    /// How many mappers the job wants at work in this attempt: `mapper.processes`.
    pub fn processes(&self) -> usize {
        self.stage.mapper.as_ref().map_or(1, |mapper| mapper.processes.max(1) as usize)
    }

    /// The variables that `mapper.env` adds to those of this process. In a pod the kubelet has set each `valueFrom`.
    #[doc(hidden)]
    pub fn literal_env(&self) -> Result<Vec<(String, String)>> {
        let mut literal = Vec::new();
        for variable in self.stage.env() {
            let name = &variable.name;
            if variable.value_from.is_none() {
                literal.push((name.clone(), variable.value.clone().unwrap_or_default()));
            } else if self.job.is_local() && std::env::var_os(name).is_none() {
                let message = format!("mapper.env {name} has valueFrom, which needs a cluster; export {name} instead");
                return Err(Error::new(Reason::InvalidSpec, message));
            }
        }
        Ok(literal)
    }
}
