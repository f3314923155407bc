//! Which nodes are near which data.

use globset::GlobMatcher;
use mapjob_model::spec::LocalityRule;
use mapjob_model::{NodeLabels, Result};

use super::listing::glob;

const REGION_LABEL: &str = "topology.kubernetes.io/region";

pub(super) struct Locality {
    rules: Vec<(GlobMatcher, NodeLabels)>,
}

impl Locality {
    pub fn new(rules: &[LocalityRule]) -> Result<Self> {
        let rule = |rule: &LocalityRule| Ok((glob(&rule.pattern, "input.locality")?, rule.node_labels.clone()));
        Ok(Self { rules: rules.iter().map(rule).collect::<Result<_>>()? })
    }

    /// The labels of every rule that matches, or else the bucket's region.
    pub fn of(&self, path: &str, region: Option<&str>) -> Vec<NodeLabels> {
        let matching = self.rules.iter().filter(|(pattern, _)| pattern.is_match(path));
        let mut locations: Vec<_> = matching.map(|(_, labels)| labels.clone()).collect();
        if locations.is_empty() {
            locations.extend(region.map(|region| NodeLabels::from([(REGION_LABEL.into(), region.into())])));
        }
        locations
    }
}
