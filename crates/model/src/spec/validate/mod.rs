//! What a spec must meet beyond its types.
//!
//! Bounds are stated once, in the schema, and rules once, as [`Condition`]s. The API server gets both through the
//! CRD, and [`MapJobSpec::validate`] checks the same ones here.

mod bounds;
mod condition;
mod mappers;
mod rule;
mod rules;
mod schema;

use super::MapJobSpec;
use crate::{Error, Reason, Result};
pub use condition::Condition;
pub use mappers::rules_of_each_mapper;
pub use rule::Rule;
pub use rules::{rules, rules_outside_schedules};
pub use schema::{schema_of, spec_schema};

impl MapJobSpec {
    /// Refuses a spec that the API server would refuse, but for the rules that hold in the cluster alone.
    pub fn validate(&self) -> Result<()> {
        let spec = serde_json::to_value(self).map_err(|error| Error::new(Reason::InvalidSpec, error.to_string()))?;
        let mut faults = Vec::new();
        bounds::check(spec_schema(), &spec, "spec", &mut faults);
        // As in the API server, rules speak only of values that are within bounds.
        if faults.is_empty() {
            let all = rules().into_iter().chain(rules_outside_schedules());
            let broken = all.filter(|rule| !rule.cluster_only && rule.fault.holds(&spec));
            faults.extend(broken.map(|rule| format!("spec.{}: {}", rule.field, rule.message)));
            for (place, mapper) in self.mappers.iter().enumerate() {
                let alone = serde_json::json!({ "mapper": mapper });
                let broken = rules_of_each_mapper().into_iter().filter(|rule| rule.fault.holds(&alone));
                faults.extend(
                    broken.map(|rule| format!("spec.mappers[{place}]{}: {}", rule.field_of_mapper(), rule.message)),
                );
            }
        }
        faults.truncate(10);
        if faults.is_empty() { Ok(()) } else { Err(Error::new(Reason::InvalidSpec, faults.join("\n"))) }
    }
}
