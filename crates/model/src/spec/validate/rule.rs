//! A rule, and the phrases that several are made of.

use super::Condition::{self, Any, Is, NoSize, Set};

/// One way for a spec to be wrong.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The field to blame, below `spec`.
    pub field: &'static str,
    pub fault: Condition,
    pub message: &'static str,
    /// `mapjob run` accepts such a spec.
    pub cluster_only: bool,
}

impl Rule {
    /// What follows `mapper` in the field.
    pub fn field_of_mapper(&self) -> &'static str {
        self.field.trim_start_matches("mapper")
    }
}

pub(super) fn refuse(field: &'static str, fault: Condition, message: &'static str) -> Rule {
    Rule { field, fault, message, cluster_only: false }
}

/// `field` may be set only where `applies`.
pub(super) fn only(field: &'static str, applies: Condition, message: &'static str) -> Rule {
    refuse(field, Set(field) & !applies, message)
}

pub(super) fn exactly_one(parent: &'static str, one: &'static str, other: &'static str, message: &'static str) -> Rule {
    refuse(parent, (Set(one) & Set(other)) | (Set(parent) & !Set(one) & !Set(other)), message)
}

pub(super) fn size(field: &'static str) -> Rule {
    refuse(field, NoSize(field), "must be a size of at least 1 byte, such as 128Mi")
}

pub(super) fn reads(format: &str) -> Condition {
    Is("input.files.format", format.into())
}

pub(super) fn writes(format: &str) -> Condition {
    Is("output.files.format", format.into())
}

/// All rows of a file have the same columns.
pub(super) fn reads_columns() -> Condition {
    reads("csv") | reads("parquet") | Set("input.files.pattern")
}

pub(super) const BOTH_VALUES: &str = "a variable has either value or valueFrom, not both";

pub(super) fn has_both_values(env: &'static str) -> Condition {
    Any(env, (Set("value") & Set("valueFrom")).into())
}
