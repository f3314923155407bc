//! Coordinators and attempts, which call the commit as the operator and a pod do.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use mapjob_databases::{Database, TableOutput};
use mapjob_mapper::{InputFormat, Pieces, Plan, Reading, RecordWriter, Reporter};
use mapjob_model::spec::IfExists;
use mapjob_model::task::{JobId, Receipt, Ticket};
use mapjob_model::{Extent, FileRange, InputSplit, Result, Secrets, SplitSet};
use serde_json::json;

use super::folder::{BAD_RECORDS, Folder, OUTPUT};
use super::growing::{GrowingInput, Growth, record_of};
use super::invariants::UNEXPECTED;
use super::network::{Network, turn};
use super::table::{PendingRow, Table};
use crate::job::{Access, Job};
use crate::ledger::{BadRecordsFile, Replaces, Slot};
use crate::output::{
    BadRecordsOutput, Destination, Emit, FileOutputCommitter, MapOutput, OutputCommitter, OutputMeter, PendingSplit,
    Settled, TableOutputCommitter,
};
use crate::run::{self, Run, intent};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Parts,
    /// `format: file`, with two files a split.
    WholeFiles,
    /// The same in folders, of which each job writes two out of three.
    Partitions,
    Table,
}

/// When the jobs of a schedule publish.
#[derive(Clone, Copy, PartialEq)]
pub enum Publishing {
    EachSplit,
    Either,
    AtEnd,
}

/// What the actors of one schedule share.
pub struct Stage {
    pub kind: Kind,
    pub publishing: Publishing,
    /// Set if the jobs are incremental.
    pub growth: Option<Growth>,
    pub network: Arc<Network>,
    pub random: RefCell<fastrand::Rng>,
    /// Actors that the world has yet to take on.
    pub started: RefCell<Vec<LocalBoxFuture<'static, ()>>>,
    /// Attempts are numbered across all jobs, so a file's contents tell who wrote it.
    pub attempts: Cell<u32>,
    /// How many sources the incremental jobs of a table read.
    pub sources: u32,
    /// Whether a job has succeeded on an output that it took over.
    pub was_contested: Cell<bool>,
}

/// One coordinator's job.
#[derive(Clone)]
pub struct Coordinator {
    pub stage: Rc<Stage>,
    pub job: Arc<Job>,
    pub splits: u32,
    /// It stands beside each record in a table. Of partitions, it is the first that the job writes.
    source: u32,
}

impl Stage {
    fn one_in(&self, odds: u32) -> bool {
        self.random.borrow_mut().u32(..odds) == 0
    }
}

impl Coordinator {
    pub fn new(stage: &Rc<Stage>, id: JobId, if_exists: &str, splits: u32) -> Self {
        let mut spec = json!({
            "input": {"files": {"paths": ["in"]}}, "output": {"files": {"path": OUTPUT}, "ifExists": if_exists},
            "badRecords": {"max": 1, "path": BAD_RECORDS}, "maxFailedSplits": u32::from(stage.one_in(3)),
        });
        match stage.kind {
            Kind::Parts => {}
            Kind::WholeFiles | Kind::Partitions => spec["input"]["files"]["format"] = "file".into(),
            Kind::Table => {
                // A load of files would read their starts.
                spec["input"] = json!({"custom": {"command": ["read"]}});
                spec["output"] = json!({"database": {"table": "t"}, "ifExists": if_exists});
            }
        }
        if stage.growth.is_some() {
            spec["incremental"] = json!({});
        }
        if matches!(stage.growth, Some(Growth::ChangingFiles { .. })) {
            spec["incremental"]["onChange"] = "Replace".into();
        }
        let is_at_end = match stage.publishing {
            Publishing::EachSplit => false,
            Publishing::Either if stage.kind == Kind::Table && if_exists == "Replace" => true,
            Publishing::Either => if_exists == "ReplacePartitions" || stage.one_in(2),
            Publishing::AtEnd => true,
        };
        // A `Resume` that does not say goes on in the way of the run that it finds.
        if if_exists != "Resume" || stage.growth.is_some() {
            spec["output"]["publish"] = if is_at_end { "AtEnd" } else { "EachSplit" }.into();
        }
        if is_at_end {
            spec["output"]["expect"] = json!([if id.name == UNEXPECTED { "false" } else { "true" }]);
        }
        if stage.publishing == Publishing::AtEnd {
            spec["maxFailedSplits"] = 0.into();
        }
        // Several jobs have each name, and all have one mapper, so that none may be refused for another's work.
        let name = stage.random.borrow_mut().u32(..5).to_string();
        let id = JobId { cron_map_job: Some(name), ..id };
        let job =
            Job { id, spec: serde_json::from_value(spec).unwrap(), secrets: Secrets::default(), access: Access::Host };
        Self { stage: stage.clone(), job: Arc::new(job), splits, source: 0 }
    }

    /// The same job on one of several sources, whose splits have the same names.
    pub fn of_source(mut self, source: u32) -> Self {
        let job = Arc::make_mut(&mut self.job);
        let secret =
            json!({"name": "SOURCE", "valueFrom": {"secretKeyRef": {"name": source.to_string(), "key": "url"}}});
        job.spec.input = serde_json::from_value(json!({"custom": {"command": ["read"], "env": [secret]}})).unwrap();
        job.id.cron_map_job = Some(format!("{source}-{}", job.id.lasting_name()));
        Self { source, ..self }
    }

    pub fn at_partition(self, source: u32) -> Self {
        Self { source, ..self }
    }

    /// Some reruns bring another mapper. The files of a third split are gone by then.
    pub fn rerun(&self) -> Self {
        let mut job = Job::clone(&self.job);
        job.id.rerun += 1;
        if self.stage.kind != Kind::Table && self.stage.growth.is_none() && self.stage.one_in(3) {
            job.spec.mapper = serde_json::from_value(json!({"grep": job.id.rerun.to_string()})).unwrap();
        }
        Self { job: Arc::new(job), splits: self.splits.min(2), ..self.clone() }
    }

    fn committer(&self, epoch: u64) -> Arc<dyn OutputCommitter> {
        let (job, network) = (self.job.clone(), self.stage.network.clone());
        let folder = Arc::new(Folder { network: network.clone(), root: OUTPUT, job: job.id.clone(), epoch });
        let bad_records = BadRecordsOutput { path: job.spec.bad_records.path.clone(), folders: folder.clone() };
        let Some(spec) = &job.spec.output.database else {
            return Arc::new(FileOutputCommitter::new(
                &job,
                job.spec.output.files.as_ref().unwrap(),
                folder,
                bad_records,
            ));
        };
        // It is never connected to, since simulated attempts stage their own rows.
        let table = TableOutput::new(Database::new(Some("postgres://nobody@127.0.0.1:1/none"), None).unwrap(), spec);
        let server = Arc::new(Table(network));
        Arc::new(TableOutputCommitter::new(&job, spec, table, server.clone(), server, bad_records))
    }

    /// Runs the job, and returns its run if it succeeded. An `impatient` one may give up on splits, or on the job.
    pub async fn run(self, impatient: bool) -> Result<Option<Run>> {
        let input = Input { kind: self.stage.kind, splits: self.splits, first_partition: self.source };
        let growing = self.stage.growth.map(|growth| GrowingInput(growth, self.stage.network.clone()));
        let input = growing.as_ref().map_or(run::Input::Whole(&input), |growing| run::Input::Incremental(growing));
        if self.stage.kind == Kind::Table && self.stage.growth.is_none() {
            self.note_intent().await?;
        }
        let run = retry(async || Run::open_on(&self.job, self.committer(0), input, None).await).await?;
        let mut settled = run.inherited().committed.clone();
        let is_rerun = self.job.id.rerun > 0 && Replaces::of(&self.job.spec) != Replaces::Nothing && growing.is_none();
        if is_rerun && run.is_unpublished() && run.plan().splits > self.splits {
            self.stage.network.state().misdeed = Some("a rerun goes on with input that is gone".into());
        }
        let rounds = if impatient { self.stage.random.borrow_mut().u32(1..6) } else { 20 };
        for _ in 0..rounds {
            let open: Vec<_> = (0..run.plan().splits).filter(|&split| !settled.contains(split)).collect();
            for &split in &open {
                let attempt = self.clone().attempt(run.ticket(), split);
                self.stage.started.borrow_mut().push(attempt.map(drop).boxed_local());
            }
            for split in open {
                for _ in 0..15 {
                    turn().await;
                }
                if retry(async || run.settle(split).await).await?.is_some() {
                    settled.insert(split);
                }
            }
            if settled.len() == run.plan().splits {
                let Some(survivors) = retry(async || run.survivors(&settled).await).await? else { break };
                settled = survivors.committed;
            }
        }
        if impatient && self.stage.one_in(6) {
            return retry(async || run.close(&settled).await).await.map(|_| None);
        }
        retry(async || run.succeed(&settled).await).await?;
        if impatient && run.destination().ledger.owner.since > 1 {
            self.stage.was_contested.set(true);
        }
        Ok(Some(run))
    }

    /// What [`Run::open`] does before it claims a table.
    async fn note_intent(&self) -> Result<()> {
        let network = &self.stage.network;
        let name = self.job.id.lasting_name().to_owned();
        let is_noted = network.state().noted.contains(&name);
        network.state().began_after_note.entry(self.job.id.uid.clone()).or_insert(is_noted);
        let forgets = network.state().forgets_intent;
        if !forgets {
            retry(async || intent::note(&self.job, self.committer(0).output()).await).await?;
        }
        if self.job.spec.output.if_exists == IfExists::Replace {
            network.state().noted.insert(name);
        }
        Ok(())
    }

    /// What the operator does when the job is deleted.
    pub async fn finalize(mut self) -> Result<()> {
        // It acts for every rerun.
        Arc::make_mut(&mut self.job).id.rerun = u32::MAX;
        let Some(run) = Run::find_on(&self.job, self.committer(0)).await? else { return Ok(()) };
        run.discard(&SplitSet::default()).await
    }

    async fn attempt(self, ticket: Ticket, split: u32) -> Result<Receipt> {
        let stage = &self.stage;
        let to = Destination::of_ticket(self.committer(ticket.epoch), &ticket).await?;
        let generation = match to.settle(split).await? {
            Settled::Committed(slot) => return Ok(slot.receipt),
            Settled::Open(generation) => generation,
        };
        let attempt = stage.attempts.replace(stage.attempts.get() + 1);
        let mut bad_records = None;
        if stage.one_in(2)
            && let Some(mut upload) = to.begin_bad_records(split).await?
        {
            bad_records = Some(BadRecordsFile { folder: BAD_RECORDS.into(), file: upload.finish()? });
        }
        let names = match to.split(split).await?.extent {
            Extent::Files(files) => files.into_iter().filter_map(|file| file.output).collect(),
            _ => Vec::new(),
        };
        let mapped = match stage.growth {
            Some(_) => {
                let (text, name) = record_of(to.split(split).await?);
                Mapped { text, names: name.into_iter().collect() }
            }
            // A file is left out as if it were a bad record.
            None => Mapped {
                text: contents(split.into(), attempt.into()),
                names: names.into_iter().skip(stage.one_in(4).into()).collect(),
            },
        };
        let pending: Box<dyn PendingSplit> = match stage.kind {
            Kind::Table => {
                Box::new(PendingRow(stage.network.clone(), stage.growth.map(|_| (mapped.text, self.source))))
            }
            _ => to.write_split(split, &mapped)?,
        };
        let mut receipt = Receipt { split, attempt, mapper: to.ledger.owner.since.to_string(), ..Receipt::default() };
        receipt.counters.output_records = 1;
        to.commit(pending, Slot { receipt, generation, bad_records, ..Slot::default() }).await
    }
}

async fn retry<T>(mut call: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    for _ in 0..3 {
        match call().await {
            Err(error) if error.is_transient() => {}
            outcome => return outcome,
        }
    }
    call().await
}

/// The contents of every file of an attempt.
pub fn contents(split: u64, attempt: u64) -> String {
    format!("{split} {attempt:05}\n")
}

struct Input {
    kind: Kind,
    splits: u32,
    first_partition: u32,
}

impl Input {
    fn names(&self, split: u32) -> [String; 2] {
        let partition = (self.first_partition + split) % 3;
        ["a", "b"].map(|file| match self.kind {
            Kind::Partitions => format!("whole-{partition}/{split}{file}"),
            _ => format!("whole-{split}{file}"),
        })
    }
}

#[async_trait::async_trait]
impl InputFormat for Input {
    async fn splits(&self) -> Result<Plan> {
        let file = |name: String| {
            let output = matches!(self.kind, Kind::WholeFiles | Kind::Partitions).then(|| name.clone());
            FileRange { path: format!("s3://in/{name}"), start: 0, length: 1, size: 1, etag: String::new(), output }
        };
        Ok(Plan::new((0..self.splits).map(|split| Extent::Files(self.names(split).map(file).into()).into()).collect()))
    }

    fn open(&self, _: &InputSplit, _: &Reading) -> Result<Pieces> {
        unreachable!("simulated attempts read nothing")
    }
}

struct Mapped {
    text: String,
    /// For `format: file`.
    names: Vec<String>,
}

impl MapOutput for Mapped {
    fn folder_columns(&self) -> &[String] {
        &[]
    }

    fn scratch(&self) -> &std::path::Path {
        unreachable!("no simulated output is partitioned")
    }

    fn write_records(&self, writer: &mut dyn RecordWriter, _: bool) -> Result<()> {
        writer.write_lines(self.text.as_bytes())?;
        writer.finish()
    }

    fn write_files(&self, emit: Emit<'_>) -> Result<()> {
        self.names.iter().try_for_each(|name| emit(name, &mut self.text.as_bytes()))
    }

    fn meter(&self) -> OutputMeter {
        OutputMeter { bytes: Arc::default(), reporter: Reporter::new(0, None) }
    }
}
