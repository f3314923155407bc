//! One read-only transaction in which an incremental run looks at its input.

use mapjob_model::spec::DatabaseInput;

use super::plan::QUERY_DEADLINE;
use super::source::{Source, begin};
use crate::database::Database;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Column;

pub(super) struct Look {
    pub session: Session,
    pub source: Source,
    pub cursor: Column,
}

impl Look {
    pub async fn begin(database: &Database, input: &DatabaseInput, cursor: &str) -> Outcome<Self> {
        let mut session = begin(database, input, None).await?;
        let source = Source::find(&mut session, input).await?;
        source.check(&mut session).await?;
        session.deadline = Some(QUERY_DEADLINE);
        let cursor = source.cursor(cursor)?;
        Ok(Self { session, source, cursor })
    }

    /// `cursor OPERATOR value`
    pub fn compare(&self, operator: &str, value: &str) -> String {
        self.source.compare(&self.cursor, operator, value)
    }

    /// The terms for `(low, high]`.
    pub fn between(&self, low: Option<&str>, high: &str) -> Vec<String> {
        low.map(|low| self.compare(">", low)).into_iter().chain([self.compare("<=", high)]).collect()
    }

    /// What follows the columns in a query of the job's rows that meet `terms`.
    pub fn rows(&self, terms: impl IntoIterator<Item = String>) -> String {
        let terms = terms.into_iter().collect::<Vec<_>>().join(" AND ");
        format!("FROM {}{}", self.source.table.sql, self.source.condition(Some(&*terms).filter(|all| !all.is_empty())))
    }

    pub async fn has_row(&mut self, term: String) -> Outcome<bool> {
        Ok(self.session.first(&format!("SELECT 1 {} LIMIT 1", self.rows([term]))).await?.is_some())
    }
}
