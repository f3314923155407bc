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
    pub traits: Traits,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    /// Whether it asks for the keys of its records.
    pub needs_keys: bool,
    /// Whether it hands on lines as they are, and leaves their parsing to the next mapper.
    pub keeps_text: bool,
    /// Whether it takes each line for JSON.
    pub expects_json: bool,
    /// Whether it reads the bare words `NaN` and `Infinity` in JSON.
    pub keeps_nan: bool,
    /// Whether it keeps the pace of its input, and runs no code of the user's.
    pub is_quick: bool,
    /// Whether it may be asked to slow down, even with no `rateLimit`.
    pub is_throttled: bool,
    /// Whether no one can tell which file a result stems from.
    pub mixes_files: bool,
}

impl Built {
    /// One that keeps some of its records as they are.
    pub fn choosing(runner: impl MapRunner + 'static) -> Self {
        Self {
            runner: Arc::new(runner),
            gives: None,
            choice: Some(Vec::new()),
            traits: Traits { keeps_text: true, is_quick: true, ..Traits::default() },
        }
    }

    /// One whose results may be any lines.
    pub fn printing(runner: impl MapRunner + 'static) -> Self {
        Self { traits: Traits::default(), ..Self::of_user(Arc::new(runner)) }
    }

    pub fn of_user(runner: Arc<dyn MapRunner>) -> Self {
        Self {
            runner,
            gives: Some(RecordKind::LineOrRow),
            choice: None,
            traits: Traits { needs_keys: true, ..Traits::default() },
        }
    }

    #[must_use]
    pub fn with(self, traits: Traits) -> Self {
        Self { traits, ..self }
    }

    /// One whose results are those of a filter.
    #[cfg(feature = "jq")]
    pub fn filtering(runner: impl MapRunner + 'static, gives_raw_text: bool) -> Self {
        let kind = if gives_raw_text { RecordKind::LineOrRow } else { RecordKind::Row };
        Self { gives: Some(kind), ..Self::printing(runner) }
    }
}
