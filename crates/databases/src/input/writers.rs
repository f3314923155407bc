//! Waiting for the open transactions that may hold a cursor value which no one else can see yet.

use std::time::{Duration, Instant};

use mapjob_model::status::WAITING_FOR_TRANSACTION;
use mapjob_model::{Warning, clip_end};

use crate::database::Database;
use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;

/// A wait is told of once it has lasted this long.
const BRIEF: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Takes the reason and the message of a wait, and `None` at its end.
pub type Tell<'a> = &'a (dyn Fn(Option<Warning>) + Sync);

/// Returns once the transactions that `queries` give have ended. `tell` gets the first that has not.
pub(super) async fn wait(database: &Database, queries: &[String], tell: Tell<'_>) -> Outcome<()> {
    let session = &mut Session::connect(database).await?;
    for query in queries {
        wait_for(session, query, tell).await?;
    }
    Ok(())
}

/// Waits until `query` gives none of the ids that it gives now.
async fn wait_for(session: &mut Session, query: &str, tell: Tell<'_>) -> Outcome<()> {
    let started = Instant::now();
    let mut open = session.run(query).await?.rows;
    while let Some(first) = open.first() {
        let is_long = started.elapsed() > BRIEF;
        if is_long && !first.flag(3) {
            let message = format!(
                "the run waits for {}, which may yet commit rows below the cursor's highest value",
                clip_end(first.text(2), 300)
            );
            tell(Some(Warning::new(&format!("{WAITING_FOR_TRANSACTION}:{}", first.text(1)), message)));
        }
        tokio::time::sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), LONGEST_PAUSE)).await;
        let ids = list(open.iter().map(|row| session.engine().literal(row.text(0))));
        let writes = if is_long { " AND NOT is_reader" } else { "" };
        open = session
            .run(&format!("SELECT * FROM ({query}) AS open WHERE id IN ({ids}){writes} ORDER BY name"))
            .await?
            .rows;
    }
    Ok(())
}
