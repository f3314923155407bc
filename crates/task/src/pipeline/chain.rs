//! Runs an attempt's mappers at once, each but the last on a thread of its own.

use std::sync::Arc;
use std::thread;

use mapjob_mapper::internal::{Meter, Stage, run_metered};
use mapjob_mapper::{MapRunner, Origin, Pieces, RecordWriter, TaskContext};
use mapjob_model::{ColumnStep, Error, Result};
use tokio::runtime::Handle;

use super::link::{self, Origins};
use crate::attempt::LOOP_STACK;
use crate::mappers::Traits;

/// One mapper of a pipeline.
#[derive(Clone)]
pub(super) struct Step {
    pub stage: Stage,
    pub runner: Arc<dyn MapRunner>,
    /// Set if it only chooses among rows, and does this to their columns.
    pub choice: Option<Arc<[ColumnStep]>>,
    /// Whether it is a library user's.
    pub is_own: bool,
    pub traits: Traits,
}

/// The context of one of `count` mappers.
pub(super) fn context_of(task: &TaskContext, stage: Stage, count: usize) -> TaskContext {
    let reporter = match count {
        1 => task.reporter.clone(),
        _ => task.reporter.of_member(stage.place, stage.place + 1 == count),
    };
    TaskContext { reporter, stage: Arc::new(stage), ..task.clone() }
}

/// Stops the attempt, and returns the first failure of any of its mappers.
pub(super) fn fail<T>(task: &TaskContext, error: Error) -> Result<T> {
    task.reporter.cancel(error.clone());
    Err(task.reporter.check().err().unwrap_or(error))
}

pub(super) fn run(
    steps: &[Step],
    task: &TaskContext,
    pieces: Pieces,
    split: Origin,
    meter: &Meter,
    writer: &mut dyn RecordWriter,
) -> Result<()> {
    let map = |step: &Step, pieces, writer: &mut dyn RecordWriter| {
        let task = context_of(task, step.stage.clone(), steps.len());
        let ran = run_metered(&*step.runner, &task, pieces, writer, meter_of(step, meter));
        if steps.len() == 1 { ran } else { ran.or_else(|error| fail(&task, error)) }
    };
    let [earlier @ .., last] = steps else { unreachable!("a pipeline has a step") };
    if earlier.is_empty() {
        return map(last, pieces, writer);
    }
    let origins = Origins::new(split);
    let runtime = Handle::try_current().ok();
    let span = tracing::Span::current();
    let ran = thread::scope(|scope| {
        let mut pieces = origins.noting(pieces);
        for (place, step) in earlier.iter().enumerate() {
            let choices = steps[..=place].iter().map(|step| step.choice.clone()).collect();
            let is_typed = steps[place + 1].stage.takes.is_typed;
            let (mut link, next) = link::open(&origins, choices, is_typed, &task.reporter);
            let own = std::mem::replace(&mut pieces, next);
            let map = &map;
            let runtime = &runtime;
            let span = &span;
            let work = move || {
                let _entered = (runtime.as_ref().map(Handle::enter), span.enter());
                // A failure has stopped the attempt, which the other mappers notice.
                map(step, own, &mut link).and_then(|()| link.finish()).ok();
            };
            let started = thread::Builder::new().name("map".into()).stack_size(LOOP_STACK).spawn_scoped(scope, work);
            started.map(drop).or_else(|error| fail(task, error.into()))?;
        }
        map(last, pieces, writer)
    });
    task.reporter.check().and(ran)
}

fn meter_of(step: &Step, job: &Meter) -> Meter {
    let stage = &step.stage;
    let mut meter = job.clone();
    meter.limiter.take_if(|_| stage.rate_limit.is_none() && !step.traits.is_throttled);
    meter.journal.take_if(|_| !stage.keeps_journal());
    if stage.place > 0 {
        // Its records' keys may come again in another split, and before another mapper.
        meter.run = format!("{}/{}/{}", job.run, stage.place, job.first_split);
    }
    meter
}
