//! One limit on the files that all plans of a process hold in memory together.
//!
//! A listing takes room as it grows. If there is none, it gives up what it has, waits until the other listings are
//! done, and starts again with all the room. So two large listings never each wait for the other's half.

use std::sync::{Arc, LazyLock, Mutex};

use mapjob_mapper::internal::lock;
use mapjob_model::{Error, Reason, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bounds the planner's memory, at about 150 bytes a file.
const MAX_FILES: u32 = 5_000_000;
/// Room is taken for this many files at a time. The first are free, so that a small job never waits for a large one.
const STEP: u32 = 1000;

#[derive(Clone)]
pub struct Budget {
    files: u32,
    room: Arc<Semaphore>,
}

impl Budget {
    /// For a process that plans the jobs of many users.
    pub fn shared() -> Self {
        static SHARED: LazyLock<Budget> = LazyLock::new(Budget::own);
        SHARED.clone()
    }

    pub fn own() -> Self {
        Self::of(MAX_FILES)
    }

    fn of(files: u32) -> Self {
        Self { files, room: Arc::new(Semaphore::new(files as usize)) }
    }

    /// A reservation that grows for as long as there is room.
    pub fn reserve(&self) -> Reservation {
        Reservation { budget: self.clone(), state: Mutex::default() }
    }

    /// Waits until all the room is free, and takes it.
    pub async fn reserve_all(&self) -> Reservation {
        let room = self.room.clone().acquire_many_owned(self.files).await.ok();
        Reservation { budget: self.clone(), state: Mutex::new(State { room, ..State::default() }) }
    }
}

/// One plan's share of a budget. Dropping it frees the room.
pub struct Reservation {
    budget: Budget,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    files: u32,
    room: Option<OwnedSemaphorePermit>,
    was_crowded_out: bool,
}

impl Reservation {
    /// Counts one more file, or fails if there is no room for it.
    pub fn add_file(&self) -> Result<()> {
        let state = &mut *lock(&self.state);
        if state.files == self.budget.files {
            let message = format!("the input has over {} files; divide it between jobs", self.budget.files);
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        if state.files as usize == STEP as usize + state.room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits) {
            let Ok(more) = self.budget.room.clone().try_acquire_many_owned(STEP) else {
                state.was_crowded_out = true;
                return Err(Error::new(Reason::LimitExceeded, "other jobs' plans fill the planner's memory"));
            };
            match &mut state.room {
                Some(room) => room.merge(more),
                none => *none = Some(more),
            }
        }
        state.files += 1;
        Ok(())
    }

    /// Whether a file was refused for the sake of other plans.
    pub fn was_crowded_out(&self) -> bool {
        lock(&self.state).was_crowded_out
    }

    /// Frees the room that its files do not take.
    pub fn shrink(&self) {
        let state = &mut *lock(&self.state);
        if let Some(room) = &mut state.room {
            drop(room.split(room.num_permits().saturating_sub(state.files as usize)));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn fill(reservation: &Reservation, files: u32) -> Result<()> {
        (0..files).try_for_each(|_| reservation.add_file())
    }

    #[test]
    fn a_second_large_plan_waits_for_the_first_and_a_small_one_does_not() {
        let budget = Budget::of(10 * STEP);
        let (first, second) = (budget.reserve(), budget.reserve());
        fill(&first, 8 * STEP).unwrap();
        assert!(fill(&second, 8 * STEP).is_err() && second.was_crowded_out());
        drop(second);

        let mut waiting = Box::pin(budget.reserve_all());
        assert!((&mut waiting).now_or_never().is_none());
        fill(&budget.reserve(), STEP).unwrap();
        drop(first);
        let second = waiting.now_or_never().unwrap();
        fill(&second, 8 * STEP).unwrap();
        second.shrink();
        fill(&budget.reserve(), 3 * STEP).unwrap();
    }

    #[test]
    fn one_plan_may_take_the_whole_budget_and_no_more() {
        let reservation = Budget::of(10 * STEP).reserve();
        fill(&reservation, 10 * STEP).unwrap();
        assert!(reservation.add_file().unwrap_err().message.contains("over 10000 files"));
        assert!(!reservation.was_crowded_out());
    }
}
