//! What a server shows of whether a table was emptied, or its numbering begun again.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::dialect::list;
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Origin;

/// Each part is a digest, and is missing where the server does not show it to the user.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Generation {
    /// PostgreSQL's file nodes, or InnoDB's ids. TRUNCATE renews them, and so do VACUUM FULL and OPTIMIZE TABLE.
    storage: Option<String>,
    /// The file nodes of the tables' own sequences on PostgreSQL, which RESTART renews.
    sequences: Option<String>,
    /// MySQL's time of creation, which OPTIMIZE TABLE and ALTER TABLE renew, and TRUNCATE does not.
    created: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    None,
    /// The numbering has begun again, unless this is another server.
    Restarted,
    /// The rows may have been moved, or replaced.
    Unclear,
}

impl Generation {
    pub async fn of(session: &mut Session, origins: &[Origin]) -> Outcome<Self> {
        if origins.is_empty() {
            return Ok(Self::default());
        }
        let [storage, sequences, created] = adapter(session.engine()).generation_queries(origins);
        Ok(Self {
            storage: digest_of(session, storage).await?,
            sequences: digest_of(session, sequences).await?,
            created: digest_of(session, created).await?,
        })
    }

    pub fn since(&self, earlier: &Self) -> Change {
        if self.storage.is_none() || earlier.storage.is_none() {
            return Change::Unclear;
        }
        let is_truncated = self.created.is_some() && self.created == earlier.created;
        match self == earlier {
            true => Change::None,
            false if is_truncated || self.sequences != earlier.sequences => Change::Restarted,
            false => Change::Unclear,
        }
    }
}

/// `None` if the query gives no row, or is not allowed.
async fn digest_of(session: &mut Session, sql: Option<String>) -> Outcome<Option<String>> {
    let Some(sql) = sql else { return Ok(None) };
    let values = list(session.if_allowed(async |session| session.texts(&sql).await).await?.unwrap_or_default());
    Ok((!values.is_empty()).then(|| hex::encode(&Sha256::digest(values)[..8])))
}
