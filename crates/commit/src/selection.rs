//! What the `select` at the start of a job's mappers says of rows before any is read.

use mapjob_formats::hive;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Predicate, Scalar};

/// The conditions that a row of the input must meet to be kept.
pub struct Selection(Vec<Predicate>);

impl Selection {
    #[cfg(feature = "jq")]
    pub fn of(spec: &MapJobSpec) -> Self {
        use mapjob_jq::{Choice, Program};

        let mut predicates = Vec::new();
        for mapper in spec.all_mappers() {
            let program = mapper.jq.as_deref().and_then(|filter| Program::compile(filter).ok());
            predicates.extend(program.and_then(|program| program.pushdown().predicate));
            if Choice::of_mapper(mapper).is_none_or(|choice| !choice.steps.is_empty()) {
                break;
            }
        }
        Self(predicates)
    }

    #[cfg(not(feature = "jq"))]
    pub fn of(_: &MapJobSpec) -> Self {
        Self(Vec::new())
    }

    /// Whether no row of this part is kept, by its `KEY=VALUE` folders alone. A row of JSON may hold a value as a number.
    pub fn rules_out(&self, part: &str) -> bool {
        let bounds = |column: &str, has_numbers: bool| {
            let (_, text) = hive::folders_of(part).rfind(|(key, _)| key == column)?;
            let number = text.as_deref().filter(|_| has_numbers).and_then(|text| text.parse().ok()).map(Scalar::Int);
            let value = number.or(text.map(|text| Scalar::Text(text.into_bytes().into()))).unwrap_or(Scalar::Null);
            Some(vec![(value.clone(), value)])
        };
        let with = |has_numbers| self.0.iter().any(|own| own.rules_out(&|column| bounds(column, has_numbers)));
        with(false) || with(true)
    }

    /// Whether tasks may pass over rows without counting them, by statistics or by the columns of these `folders`.
    pub fn may_pass_over_rows(spec: &MapJobSpec, folders: &[String]) -> bool {
        let is_bounded = |column: &str| spec.input.has_bounds_of(column, folders);
        Self::of(spec).0.iter().any(|predicate| predicate.columns().into_iter().any(is_bounded))
    }
}
