//! The list of engines.

use mapjob_model::{Result, Secret};

use crate::adapter::Adapter;
use crate::database::{Connector, Database};
use crate::dialect::Engine;
use crate::{mysql, postgres};

const ENGINES: &[&dyn Adapter] = &[&postgres::Postgres, &mysql::MySql];

pub(crate) fn adapter(engine: Engine) -> &'static dyn Adapter {
    *ENGINES.iter().find(|adapter| adapter.engine() == engine).expect("each engine has come from the list")
}

impl Database {
    /// What `url` states wins, and the Secret fills in the rest. So a `url` can send the Secret's login to a
    /// replica or a pooler.
    pub fn new(url: Option<&str>, secret: Option<&Secret>) -> Result<Self> {
        Self::among(&Vec::from_iter(ENGINES.iter().map(|adapter| *adapter as &dyn Connector)), url, secret)
    }
}
