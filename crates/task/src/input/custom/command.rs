//! The command of a custom input, with its environment.

use std::ffi::OsString;

use mapjob_commit::{Access, Job};
use mapjob_model::spec::{CustomInput, Object};
use mapjob_model::{Error, Reason, Result};

use crate::subprocess::launch::Launch;

pub(super) struct InputCommand {
    words: Vec<String>,
    env: Vec<(String, String)>,
}

impl InputCommand {
    pub fn new(job: &Job, custom: &CustomInput) -> Result<Self> {
        if matches!(job.access, Access::Tenant { .. }) {
            return Err(Error::new(Reason::NotAllowed, "input.custom runs a user's code, which only a job's pods do"));
        }
        let mut env = Vec::new();
        for (index, variable) in custom.env.iter().enumerate() {
            let value = match &variable.value_from {
                None => Some(variable.value.clone().unwrap_or_default()),
                // The kubelet leaves it unset only if it is optional.
                Some(_) if !job.id.is_local() => std::env::var(CustomInput::variable(index)).ok(),
                Some(from) => on_host(job, &variable.name, from)?,
            };
            env.extend(value.map(|value| (variable.name.clone(), value)));
        }
        Ok(Self { words: custom.command.clone(), env })
    }

    pub fn launch(&self, arguments: &[&str]) -> Launch {
        let words = self.words.iter().map(String::as_str).chain(arguments.iter().copied());
        Launch::of_input(words.map(OsString::from).collect(), self.env.clone())
    }
}

/// The value of a `valueFrom`, from `--secret` or from a variable of the same name. `None` if it is optional and absent.
fn on_host(job: &Job, name: &str, from: &Object) -> Result<Option<String>> {
    let given = from.secret_key().and_then(|(secret, key)| job.secrets.get(secret).ok()?.get(key));
    let value = given.map(String::from).or_else(|| std::env::var(name).ok());
    if value.is_some() || from.0.values().any(|reference| reference["optional"] == true) {
        return Ok(value);
    }
    let by_secret =
        from.secret_key().map(|(secret, key)| format!("give --secret {secret}=ENVFILE with a line for {key}, or "));
    let message = format!(
        "input.custom.env {name} gets no value from its valueFrom: {}export {name}",
        by_secret.unwrap_or_default()
    );
    Err(Error::new(Reason::InvalidSpec, message))
}
