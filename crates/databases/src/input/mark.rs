//! How far the runs have read, with what later runs need to find the rows that came late.
//!
//! Rows may leave the values below a mark, by a DELETE or as their cursor rises, but none may enter. A list of all of
//! them would grow with the table. So the newest are listed, and all are counted in ever wider bands.

mod census;
mod generation;
mod roll;
mod witnesses;
mod writes;

use mapjob_model::spec::OnLateRows;
use serde::{Deserialize, Serialize};

use self::census::{Band, census};
use self::roll::{RECENT_ROWS, Roll};
use self::witnesses::Witnesses;
use super::clock::Clock;
use super::look::Look;
use crate::failure::Outcome;
use crate::table::Origin;

/// A band holds up to one row for each so many above it, so the number of bands grows with the logarithm of the rows.
const NARROWNESS: u64 = 2;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Mark {
    pub high: String,
    /// In rising order. Each ends where the next starts, and the last with `high`.
    #[serde(default)]
    bands: Vec<Band>,
    #[serde(default)]
    roll: Option<Roll>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    witnesses: Option<Witnesses>,
    /// A mark of format version 1 has, in place of both, the number of rows in `[watched_from, high]`.
    #[serde(default, skip_serializing)]
    watched_rows: Option<u64>,
    #[serde(default, skip_serializing)]
    watched_from: Option<String>,
}

/// The rows above a mark that a run takes.
pub(super) struct NewRows {
    pub high: String,
    bands: Vec<Band>,
}

impl NewRows {
    pub async fn count(look: &mut Look, low: Option<&str>, high: &str) -> Outcome<Self> {
        let terms = look.between(low, high);
        let cursor = look.cursor.sql.clone();
        let rows = look.rows(terms.clone());
        let recent = format!("SELECT {cursor} {rows} ORDER BY {cursor} DESC LIMIT {RECENT_ROWS}");
        let recent = look.session.run(&recent).await?.rows;
        let places = std::iter::successors(Some(0), |place| Some(place + 1 + place / NARROWNESS as usize));
        let mut starts: Vec<_> = places.map_while(|place| Some(recent.get(place)?.0[0].clone())).collect();
        let lowest = look.session.first(&format!("SELECT min({cursor}) {rows}")).await?;
        // The new rows may all have gone again since `high` was taken.
        let lowest = lowest.and_then(|mut row| row.0.pop()?).unwrap_or_else(|| high.into());
        starts.push(Some(lowest));
        starts.extend(low.is_none().then_some(None));
        starts.dedup();
        starts.reverse();
        Ok(Self { high: high.into(), bands: census(look, starts, terms).await? })
    }

    /// Those of them that lie below every row that only `dirty` sees, which is a look that shows uncommitted rows too.
    pub async fn below_uncommitted(
        mut self,
        look: &mut Look,
        dirty: &mut Look,
        low: Option<&str>,
    ) -> Outcome<Option<Self>> {
        let all = census(dirty, starts(&self.bands), look.between(low, &self.high)).await?;
        let first_open = all.iter().zip(&self.bands).position(|(all, committed)| all.entered_since(committed) > 0);
        let Some(first_open) = first_open else { return Ok(Some(self)) };
        self.bands.truncate(first_open);
        let Some(end) = &all[first_open].from else { return Ok(None) };
        let terms = low.map(|low| look.compare(">", low)).into_iter().chain([look.compare("<", end)]);
        let high = format!("SELECT max({}) {}", look.cursor.sql, look.rows(terms));
        let high = look.session.first(&high).await?.and_then(|mut row| row.0.pop()?);
        Ok(high.map(|high| Self { high, ..self }))
    }
}

impl Mark {
    /// Moves the mark over the `new` rows. Returns the fewest rows that can have entered below where it was.
    pub async fn advance(&mut self, look: &mut Look, new: Option<NewRows>, policy: OnLateRows) -> Outcome<u64> {
        // The old roll is checked after the new one is taken, so that no row can slip in between the two.
        let roll = Roll::take(look, new.as_ref().map_or(&self.high, |new| &new.high)).await?;
        let strangers = match self.roll.replace(roll) {
            Some(earlier) => earlier.strangers(look).await?,
            None => 0,
        };
        let entered = self.recount(look).await?;
        if let Some(NewRows { high, bands }) = new {
            self.high = high;
            self.bands.extend(bands);
            self.merge_bands();
        }
        match policy {
            OnLateRows::Fail => self.watch_all(look).await?,
            OnLateRows::Ignore => self.watch_recent(),
        }
        Ok(entered.max(strangers))
    }

    /// Takes new witnesses. Returns whether other rows have the numbers that the earlier ones had.
    pub async fn renew_witnesses(
        &mut self,
        look: &mut Look,
        origins: &[Origin],
        has_own_writes: bool,
    ) -> Outcome<bool> {
        // A clock does not begin again.
        if Clock::fits(&look.cursor.kind) {
            return Ok(false);
        }
        let earlier = self.witnesses.take();
        let rows = self.bands.iter().map(Band::rows).sum();
        let later = self.witnesses.insert(Witnesses::take(look, origins, &self.high, rows).await?);
        match earlier {
            Some(earlier) => earlier.are_replaced(look, origins, later, has_own_writes).await,
            None => Ok(false),
        }
    }

    /// Counts the bands anew. Returns the fewest rows that can have entered them.
    async fn recount(&mut self, look: &mut Look) -> Outcome<u64> {
        let starts = match self.watched_rows {
            Some(_) => vec![self.watched_from.take()],
            None => starts(&self.bands),
        };
        let Some(floor) = starts.first() else { return Ok(0) };
        let floor = floor.as_ref().map(|floor| look.compare(">=", floor));
        let terms = floor.into_iter().chain([look.compare("<=", &self.high)]).collect();
        let earlier = std::mem::replace(&mut self.bands, census(look, starts, terms).await?);
        Ok(match self.watched_rows.take() {
            Some(rows) => self.bands[0].rows().saturating_sub(rows),
            None => self.bands.iter().zip(&earlier).map(|(now, then)| now.entered_since(then)).sum(),
        })
    }

    fn merge_bands(&mut self) {
        let mut merged: Vec<Band> = Vec::new();
        let mut rows_above_last = 0;
        for mut band in std::mem::take(&mut self.bands).into_iter().rev() {
            let fits = |last: &mut Band| last.rows() + band.rows() <= rows_above_last / NARROWNESS;
            match merged.pop_if(fits) {
                Some(last) => band.absorb(&last),
                None => rows_above_last += merged.last().map_or(0, Band::rows),
            }
            merged.push(band);
        }
        self.bands.extend(merged.into_iter().rev());
    }

    /// Has later runs count every row below the mark.
    async fn watch_all(&mut self, look: &mut Look) -> Outcome<()> {
        if let Some(floor) = self.bands.first().and_then(|band| band.from.as_deref()) {
            let terms = vec![look.compare("<", floor)];
            let below = census(look, vec![None], terms).await?;
            self.bands.splice(..0, below);
        }
        Ok(())
    }

    /// Has later runs count only the rows near the mark, so that their time does not follow the table's size.
    fn watch_recent(&mut self) {
        let mut rows: u64 = self.bands.iter().map(Band::rows).sum();
        while rows > RECENT_ROWS as u64 && self.bands.len() > 1 {
            rows -= self.bands.remove(0).rows();
        }
    }
}

fn starts(bands: &[Band]) -> Vec<Option<String>> {
    bands.iter().map(|band| band.from.clone()).collect()
}
