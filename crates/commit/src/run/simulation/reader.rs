//! The next job in a row, which lists the folder again and again through its ledger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use mapjob_model::task::JobId;

use super::folder::{Folder, OUTPUT};
use super::network::{Network, State, turn};
use crate::output::{OutputFolder, OutputState};

/// The tag of each file that the reader takes, unless it is told to wait or to list again.
type Reading = LocalBoxFuture<'static, Result<Option<BTreeMap<String, String>>, String>>;

/// It draws its own numbers, and so leaves the schedule as it would be without it.
pub struct Reader {
    network: Arc<Network>,
    random: fastrand::Rng,
    reading: Reading,
    /// The reading moves on in one of so many turns.
    slowness: u32,
}

impl Reader {
    pub fn new(network: &Network, seed: u64) -> Self {
        let network = network.calm();
        Self { reading: read(network.clone()), network, random: fastrand::Rng::with_seed(seed), slowness: 16 }
    }

    pub fn step(&mut self) -> Result<(), String> {
        if self.random.u32(..self.slowness) == 0
            && let Poll::Ready(outcome) = self.reading.poll_unpin(&mut Context::from_waker(Waker::noop()))
        {
            outcome?;
            self.reading = read(self.network.clone());
            self.slowness = [1, 4, 16, 32][self.random.usize(..4)];
        }
        Ok(())
    }
}

/// For a folder whose last run has finished.
pub fn check_sees_all(network: &Arc<Network>) -> Result<(), String> {
    let mut reading = read(network.calm());
    loop {
        if let Poll::Ready(seen) = reading.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            let (seen, all) = (seen?, network.state().outputs());
            return if seen.as_ref() == Some(&all) {
                Ok(())
            } else {
                Err(format!("a reader sees {seen:?} of {all:?}"))
            };
        }
    }
}

fn read(network: Arc<Network>) -> Reading {
    let reading = async move {
        let folder = Folder { network: network.clone(), root: OUTPUT, job: JobId::default(), epoch: 0 };
        let written_before = network.state().manifests.len();
        let (folder, OutputState::Published(published)) = OutputFolder::open(Arc::new(folder)).await?.state().await?
        else {
            return Ok(None);
        };
        turn().await;
        let mut seen = network.state().outputs();
        seen.retain(|key, _| published.contains(&key[OUTPUT.len()..]));
        Ok(folder.still_has(&published).await?.then(|| check(&network.state(), written_before, seen)))
    };
    let failed = |error: mapjob_model::Error| format!("a reader fails: {error}");
    reading.map(move |outcome| outcome.map_err(failed)?.transpose()).boxed_local()
}

/// What was `seen` is the folder as it was under one `_SUCCESS`: the last of those that were `written_before` the reading
/// began, or a later one.
fn check(
    state: &State,
    written_before: usize,
    seen: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, String> {
    let is_seen = |whole: &BTreeMap<String, String>| {
        // A late DELETE can take a file whose name the user chose.
        whole.iter().filter(|(key, _)| seen.contains_key(*key) || !state.deleted.contains(*key)).eq(&seen)
    };
    let finished = state.manifests[written_before.saturating_sub(1)..].iter().map(|manifest| &manifest.outputs);
    if finished.clone().any(is_seen) {
        return Ok(seen);
    }
    Err(format!("a reader sees {seen:?}, and finished runs left {:?}", finished.collect::<Vec<_>>()))
}
