//! Has all records of a run find their rows by one key under `onConflict: Update`. Two that reached a row by different keys
//! would not be known for the same, and so the earlier one could win.

use mapjob_model::spec::OnConflict;
use mapjob_model::{Error, Reason};

use super::ledger;
use super::moves::Moves;
use crate::dialect::list;
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::session::Session;

/// `scope` is what the names of the run's values start with.
pub(super) async fn check(session: &mut Session, moves: &Moves<'_>, run: &str, scope: &str) -> Outcome<()> {
    let table = moves.table;
    if moves.on_conflict() != Some(OnConflict::Update) || !moves.carries_key || table.unique_keys().count() < 2 {
        return Ok(());
    }
    let own = list(moves.key().map(|column| &column.name));
    let mut other = ledger::first_value(session, run, &format!("{scope}key"), Some(&own)).await?;
    for key in table.unique_keys() {
        let is_set = key.iter().map(|at| format!("{STAGE_COLUMN}{at} IS NOT NULL")).collect::<Vec<_>>().join(" AND ");
        let rows = format!("FROM {} WHERE layout >= 0 AND ({}) AND {is_set}", moves.stage, moves.lacks_key());
        let names = list(key.iter().map(|&at| &table.columns[at].name));
        if names != own && session.first(&format!("SELECT 1 {rows} LIMIT 1")).await?.is_some() {
            other = Some(names);
        }
    }
    let Some(other) = other.filter(|other| *other != own) else { return Ok(()) };
    let why = format!(
        "onConflict: Update would find some rows by ({own}) and others by ({other}), and could not keep their records in \
         order; have all records of a run carry the same unique key, and take the other out of them in the mapper"
    );
    Err(Error::new(Reason::BadOutput, why).into())
}
