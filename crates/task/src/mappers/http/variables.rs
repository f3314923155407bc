//! The mapper's environment, and the values that stand in it for each `valueFrom`.

use std::collections::BTreeMap;

use mapjob_model::spec::{EnvVar, Http, Object};
use mapjob_model::task::{ASSIGNMENT_VARIABLE, JobId};
use mapjob_model::{Error, Reason, Result, Secrets};

pub(super) struct Variables<'a> {
    all: BTreeMap<String, String>,
    secrets: &'a Secrets,
    is_in_pod: bool,
}

impl<'a> Variables<'a> {
    /// The process's own, with `mapper.env`.
    pub fn new(env: &[EnvVar], job: &JobId, secrets: &'a Secrets) -> Result<Self> {
        let own = std::env::vars_os();
        let all = own.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect();
        let mut variables = Self { all, secrets, is_in_pod: !job.is_local() };
        for variable in env {
            let value = match &variable.value_from {
                Some(from) => variables.value_from(from, &variable.name, &format!("mapper.env {}", variable.name))?,
                None => Some(variable.value.clone().unwrap_or_default()),
            };
            variables.all.extend(value.map(|value| (variable.name.clone(), value)));
        }
        Ok(variables)
    }

    /// The value that is not empty of the first of `names` that has one.
    pub fn first_of(&self, names: &[&str]) -> Option<&str> {
        names.iter().filter_map(|name| self.all.get(*name)).map(String::as_str).find(|value| !value.is_empty())
    }

    /// In a pod the kubelet has put the value into `variable`. Elsewhere it comes from `--secret`, or from a variable
    /// that is named as the key. `None` if it is optional and absent.
    pub fn value_from(&self, from: &Object, variable: &str, setting: &str) -> Result<Option<String>> {
        let reference = from.0.values().next().unwrap_or(&serde_json::Value::Null);
        let given = from.secret_key().and_then(|(secret, key)| self.secrets.get(secret).ok()?.get(key));
        let key = reference["key"].as_str().filter(|_| variable.starts_with(Http::VARIABLE_PREFIX)).unwrap_or(variable);
        let value = match self.is_in_pod {
            true => self.first_of(&[variable]),
            false => given.or(self.first_of(&[variable, key])),
        };
        let advice = match from.secret_key() {
            _ if value.is_some() || reference["optional"] == true => {
                return Ok(value.map(|value| value.trim_end_matches(['\r', '\n']).into()));
            }
            _ if self.is_in_pod => "its key is empty".into(),
            Some((secret, name)) => format!("give --secret {secret}=ENVFILE with a line for {name}, or export {key}"),
            None => format!("export {key}"),
        };
        Err(Error::new(Reason::InvalidSpec, format!("{setting} gets no value from its valueFrom: {advice}")))
    }

    /// `$ENV`.
    pub fn for_filters(self) -> Vec<(String, String)> {
        let is_ours = |name: &str| name == ASSIGNMENT_VARIABLE || name.starts_with(Http::VARIABLE_PREFIX);
        self.all.into_iter().filter(|(name, _)| !is_ours(name)).collect()
    }
}
