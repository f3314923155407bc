//! What a mapper is made with, and what it then says of itself.

use std::path::Path;
use std::sync::Arc;

use mapjob_mapper::MapRunner;
use mapjob_mapper::internal::RecordKind;
use mapjob_model::{ColumnStep, Secrets};

/// What the mappers have where they run.
pub struct Site<'a> {
    pub secrets: &'a Secrets,
    /// For the files that outlast an attempt.
    pub scratch: &'a Path,
    /// A library user's own mapper. It takes the place of the spec's, or of the Native one among several.
    pub runner: Option<&'a Arc<dyn MapRunner>>,
}

pub(crate) struct Built {
    pub runner: Arc<dyn MapRunner>,
    /// What its results are, unless they are what its records were.
    pub gives: Option<RecordKind>,
    /// Set if it only chooses among its records, and does this to their columns.
    pub choice: Option<Vec<ColumnStep>>,
}

impl Built {
    /// One that keeps some of its records as they are.
    pub fn choosing(runner: impl MapRunner + 'static) -> Self {
        Self { runner: Arc::new(runner), gives: None, choice: Some(Vec::new()) }
    }

    /// One whose results may be any lines.
    pub fn printing(runner: impl MapRunner + 'static) -> Self {
        Self::of_user(Arc::new(runner))
    }

    pub fn of_user(runner: Arc<dyn MapRunner>) -> Self {
        Self { runner, gives: Some(RecordKind::LineOrRow), choice: None }
    }

    /// One whose results are those of a filter.
    #[cfg(feature = "jq")]
    pub fn filtering(runner: impl MapRunner + 'static, gives_raw_text: bool) -> Self {
        let kind = if gives_raw_text { RecordKind::LineOrRow } else { RecordKind::Row };
        Self { gives: Some(kind), ..Self::printing(runner) }
    }
}
