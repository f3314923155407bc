//! One schedule: who competes, and whose turn it is.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use mapjob_model::task::JobId;

use super::actors::{Coordinator, Kind, Publishing, Stage};
use super::growing::{self, Growth};
use super::invariants::{self, FOREIGN, FOREIGN_FILE, FOREIGN_UPLOADS, UNEXPECTED};
use super::network::{MANIFEST, Network, Object, Unfinished};
use super::reader::{self, Reader};
use crate::ledger::PublicationState;
use crate::run::Run;

type Outcome = mapjob_model::Result<Option<Run>>;

fn id(uid: &str) -> JobId {
    JobId { uid: uid.into(), ..JobId::default() }
}

pub struct World {
    pub network: Arc<Network>,
    stage: Rc<Stage>,
    random: fastrand::Rng,
    /// Each with the turn until which it is stalled.
    actors: Vec<(u32, LocalBoxFuture<'static, ()>)>,
    reader: Reader,
    turn: u32,
    /// Without it, no actor stalls or dies and no upload expires.
    is_stormy: bool,
    uploads_expire: bool,
    has_foreign_row: bool,
    /// What the invariants were last checked on.
    checked: Option<(u64, usize, usize)>,
}

impl World {
    pub fn new(kind: Kind, publishing: Publishing, growth: Option<Growth>, seed: u64) -> Self {
        // The commit draws names from the thread's own generator.
        fastrand::seed(seed);
        let mut random = fastrand::Rng::with_seed(seed);
        let network = Network::new(random.u64(..), [0, 10, 40, 80][random.usize(..4)]);
        for key in FOREIGN_UPLOADS {
            let upload = Unfinished { key: key.into(), bytes: "theirs".into(), epoch: 0 };
            network.state().uploads.insert(format!("{FOREIGN}{key}"), upload);
        }
        network.state().objects.insert(FOREIGN_FILE.into(), Object { tag: FOREIGN.into(), ..Object::default() });
        let stage = Rc::new(Stage {
            kind,
            publishing,
            growth,
            network: network.clone(),
            random: RefCell::new(random.fork()),
            started: RefCell::default(),
            attempts: Cell::new(1),
            sources: if kind == Kind::Table && growth.is_some() { random.u32(1..4) } else { 1 },
            was_contested: Cell::new(false),
        });
        let uploads_expire = publishing != Publishing::AtEnd || random.bool();
        let reader = Reader::new(&network, seed);
        Self {
            network,
            stage,
            random,
            actors: Vec::new(),
            reader,
            turn: 0,
            is_stormy: true,
            uploads_expire,
            has_foreign_row: false,
            checked: None,
        }
    }

    /// The table has a row of another program's, which only `Replace` removes.
    pub fn with_foreign_row(self) -> Self {
        self.network.state().rows.push((FOREIGN.into(), 0));
        Self { has_foreign_row: true, ..self }
    }

    /// Returns whether a job succeeded on an output that it had taken over, or else the invariant that was broken.
    pub fn play(mut self) -> Result<bool, String> {
        let mut coordinators: Vec<Coordinator> = Vec::new();
        for number in 0..self.random.u32(if self.stage.growth.is_some() { 3..9 } else { 2..5 }) {
            if let Some(growth) = self.stage.growth {
                (0..self.random.u32(1..3)).for_each(|_| growth.grow(&mut self.network.state(), &mut self.random));
            }
            let earlier = self.random.choice(&coordinators).cloned();
            let coordinator = match (earlier, self.random.u32(..12)) {
                (Some(earlier), 0) => {
                    self.actors.push((0, earlier.finalize().map(drop).boxed_local()));
                    continue;
                }
                (Some(same_job), 1..=2) => same_job,
                (Some(earlier), 3..=4) => earlier.rerun(),
                _ => self.new_job(number),
            };
            coordinators.push(coordinator.clone());
            self.actors.push((0, coordinator.run(true).map(drop).boxed_local()));
            let longest = [10, 200, 600][self.random.usize(..3)] * if self.stage.growth.is_some() { 3 } else { 1 };
            for _ in 0..self.random.u32(..longest) {
                self.step()?;
            }
        }
        self.run_out()?;
        self.is_stormy = false;
        self.network.end_faults();
        if self.stage.growth.is_some() {
            self.follow_in_calm()?
        } else if self.has_foreign_row {
            self.replace_in_calm()?
        } else if self.stage.publishing == Publishing::AtEnd && self.random.bool() {
            self.fail_in_calm()?
        } else {
            self.resume_in_calm()?
        }
        invariants::check_swept(&self.network.state())?;
        Ok(self.stage.was_contested.get())
    }

    fn new_job(&mut self, number: u32) -> Coordinator {
        let choices: &[&str] = match self.stage.kind {
            Kind::Table if self.has_foreign_row => &["Resume", "Replace"],
            Kind::Table if self.stage.growth.is_some() => &["Fail", "Fail", "Resume", "Resume", "Resume", "Replace"],
            Kind::Table if self.stage.publishing != Publishing::EachSplit => {
                &["Fail", "Resume", "Resume", "Replace", "Replace", "Replace"]
            }
            Kind::Table => &["Fail", "Fail", "Resume", "Resume", "Resume"],
            _ if self.stage.growth.is_some() => &["Fail", "Fail", "Fail", "Fail", "Fail", "Resume", "Replace"],
            Kind::Partitions => &["Resume", "Replace", "ReplacePartitions", "ReplacePartitions"],
            _ => &["Fail", "Resume", "Resume", "Replace", "Replace", "Replace"],
        };
        let if_exists = choices[self.random.usize(..choices.len())];
        let has_more = self.stage.kind == Kind::Parts && if_exists == "Replace" && self.random.u32(..4) == 0;
        let source = self.random.u32(..self.stage.sources);
        let may_fail = self.stage.publishing != Publishing::EachSplit;
        let name = if may_fail && self.random.u32(..6) == 0 { UNEXPECTED } else { "" };
        let id = JobId { uid: number.to_string(), name: name.into(), ..JobId::default() };
        let job = self.job(id, if_exists, 2 + u32::from(has_more), source);
        if self.stage.kind == Kind::Partitions { job.at_partition(self.random.u32(..3)) } else { job }
    }

    fn job(&self, id: JobId, if_exists: &str, splits: u32, source: u32) -> Coordinator {
        let job = Coordinator::new(&self.stage, id, if_exists, splits);
        if self.stage.sources > 1 { job.of_source(source) } else { job }
    }

    fn run_out(&mut self) -> Result<(), String> {
        while !self.actors.is_empty() || !self.stage.started.borrow().is_empty() {
            self.step()?;
        }
        while self.network.deliver_late() {
            self.check()?;
        }
        Ok(())
    }

    /// Whatever came before, a `Resume` with the right input finishes the job.
    fn resume_in_calm(&mut self) -> Result<(), String> {
        let mut refusals = Vec::new();
        for (splits, partition) in [(2, 0), (3, 0), (2, 1), (2, 2)] {
            match self.run_alone(self.job(id("last"), "Resume", splits, 0).at_partition(partition))? {
                Some(Ok(Some(run))) => {
                    let (state, run) = (self.network.state(), run.ticket().run);
                    let rows = state.rows.iter().filter(|row| row.0 == run).count();
                    let is_whole = rows == splits as usize || state.objects.contains_key(MANIFEST);
                    return if is_whole { Ok(()) } else { Err("the last Resume succeeded with output missing".into()) };
                }
                other => refusals.extend(other.and_then(Result::err)),
            }
        }
        Err(format!("the output cannot be resumed: {refusals:?}"))
    }

    /// Whatever came before, a `Replace` leaves the table with its own rows alone.
    fn replace_in_calm(&mut self) -> Result<(), String> {
        let run = match self.run_alone(self.job(id("last"), "Replace", 2, 0))? {
            Some(Ok(Some(run))) => run.ticket().run,
            other => return Err(format!("the last rebuild failed: {:?}", other.and_then(Result::err))),
        };
        let mut rows = self.network.state().rows.clone();
        rows.sort();
        if rows == [(run.clone(), 0), (run, 1)] { Ok(()) } else { Err(format!("the last rebuild left {rows:?}")) }
    }

    /// Whatever came before, a rebuild that fails and is deleted finishes what was decided, and leaves nothing staged.
    fn fail_in_calm(&mut self) -> Result<(), String> {
        let job = self.job(JobId { name: UNEXPECTED.into(), ..id("last") }, "Replace", 2, 0);
        match self.run_alone(job.clone())? {
            Some(Err(error)) if error.reason == mapjob_model::Reason::ExpectationFailed => {}
            other => return Err(format!("the last rebuild ended otherwise: {:?}", other.and_then(Result::err))),
        }
        self.actors.push((0, job.finalize().map(drop).boxed_local()));
        self.run_out()?;
        let state = self.network.state();
        if self.stage.kind == Kind::Table {
            return Ok(());
        }
        let is_left = |id: &&String| !id.starts_with(FOREIGN) && state.uploads[*id].key.starts_with("out/");
        if let Some(left) = state.uploads.keys().find(is_left) {
            return Err(format!("the upload of {} is left", state.uploads[left].key));
        }
        let owner = state.owners().next().unwrap();
        let is_concluded = !owner.is_unpublished() && !owner.is(PublicationState::Decided);
        let has_manifest = state.objects.contains_key(MANIFEST)
            || state.manifests.last().is_none_or(|last| last.outputs.is_empty())
            || state.may_lack_manifest;
        if is_concluded && has_manifest {
            invariants::check_whole(&state)
        } else {
            Err("a publication is not finished".into())
        }
    }

    /// Whatever came before, one more incremental run completes the output, and the next finds nothing to do. That holds
    /// even if every record of the ledger that is older than the first of them expires.
    fn follow_in_calm(&mut self) -> Result<(), String> {
        for source in 0..self.stage.sources {
            let old: Vec<String> = self.network.state().objects.keys().cloned().collect();
            for uid in ["last", "idle"] {
                let manifests = self.network.state().manifests.len();
                match self.run_alone(self.job(id(&format!("{uid} {source}")), "Fail", 0, source))? {
                    Some(Ok(Some(run))) if uid == "last" || run.plan().splits == 0 => {}
                    other => {
                        return Err(format!("the {uid} run failed or had work: {:?}", other.and_then(Result::err)));
                    }
                }
                if self.stage.kind != Kind::Table {
                    reader::check_sees_all(&self.network)?;
                }
                let mut state = self.network.state();
                growing::check_complete(&state, source)?;
                growing::check_listed(&state)?;
                if uid == "idle" && state.manifests.len() > manifests {
                    return Err("an idle run has written _SUCCESS".into());
                }
                state.objects.retain(|key, _| !(key.contains("/history/") && old.contains(key)));
            }
        }
        growing::check_pruned(&self.network.state(), self.stage.sources)
    }

    fn run_alone(&mut self, job: Coordinator) -> Result<Option<Outcome>, String> {
        let outcome = Rc::new(RefCell::new(None));
        let keep = outcome.clone();
        self.actors.push((0, job.run(false).map(move |ended| *keep.borrow_mut() = Some(ended)).boxed_local()));
        self.run_out().map(|()| outcome.take())
    }

    fn step(&mut self) -> Result<(), String> {
        self.turn += 1;
        self.actors.extend(self.stage.started.take().into_iter().map(|actor| (0, actor)));
        match self.random.u32(..1000) {
            0..3 => drop(self.network.deliver_late()),
            3..6 if self.is_stormy && self.uploads_expire => {
                let mut state = self.network.state();
                let own: Vec<_> = state.uploads.keys().filter(|id| !id.starts_with(FOREIGN)).cloned().collect();
                if let Some(expired) = self.random.choice(own) {
                    state.uploads.remove(&expired);
                    state.has_expired = true;
                }
            }
            _ => self.advance_one(),
        }
        if self.stage.kind != Kind::Table {
            self.reader.step()?;
        }
        self.check()
    }

    fn advance_one(&mut self) {
        let Some(chosen) = self.random.choice(0..self.actors.len()) else { return };
        let (stalled_until, actor) = &mut self.actors[chosen];
        let has_ended = match self.random.u32(..1000) {
            _ if *stalled_until > self.turn => false,
            0..2 if self.is_stormy => true,
            2..12 if self.is_stormy => {
                *stalled_until = self.turn + self.random.u32(..1200);
                false
            }
            _ => actor.poll_unpin(&mut Context::from_waker(Waker::noop())).is_ready(),
        };
        if has_ended {
            drop(self.actors.swap_remove(chosen));
        }
    }

    fn check(&mut self) -> Result<(), String> {
        let state = self.network.state();
        let seen = Some((state.version, state.uploads.len(), state.rows.len()));
        if std::mem::replace(&mut self.checked, seen) == seen && state.misdeed.is_none() {
            return Ok(());
        }
        if self.stage.publishing == Publishing::AtEnd && self.stage.growth.is_none() {
            match self.stage.kind {
                Kind::Table => invariants::check_whole_table(&state, 2)?,
                _ => invariants::check_whole(&state)?,
            }
        }
        invariants::check(&state)
    }
}
