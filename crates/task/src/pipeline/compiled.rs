//! A pipeline, and how an attempt runs it.

use std::sync::Arc;

use mapjob_formats::typed;
use mapjob_mapper::internal::{Meter, Stage};
use mapjob_mapper::{Origin, Pieces, Reading, RecordWriter, Shape, TaskContext};
use mapjob_model::{Pushdown, Result};

use super::chain::{self, Step};
use super::text_as_bytes;

pub struct Pipeline {
    pub(super) source: Source,
    /// There is at least one.
    pub(super) steps: Vec<Step>,
    /// Whether the output keeps the types of the input's columns, which all mappers then only choose from.
    pub(super) keeps_types: bool,
}

/// What the input is asked for.
pub(super) struct Source {
    /// Whether each record is a whole file, given as the path of a copy.
    pub gives_paths: bool,
    pub needs_keys: bool,
    pub expects_json: bool,
    pub keeps_nan: bool,
    pub pushdown: Pushdown,
}

/// What one attempt maps.
pub struct SplitInput<'a> {
    /// It stands for the source of results that cannot be laid to one piece of the split.
    pub origin: Origin,
    /// The pipeline adds the form in which it wants the records.
    pub reading: Reading,
    pub open: &'a dyn Fn(&Reading) -> Result<Pieces>,
    pub meter: &'a Meter,
}

impl Pipeline {
    pub fn gives_paths(&self) -> bool {
        self.source.gives_paths
    }

    /// What of the input no mapper needs.
    pub fn pushdown(&self) -> &Pushdown {
        &self.source.pushdown
    }

    pub fn keeps_journal(&self) -> bool {
        self.steps.iter().any(|step| step.stage.keeps_journal() && !step.is_own)
    }

    /// Whether the rows reach the writer as they were read, with their types.
    pub fn copies_typed_rows(&self) -> bool {
        self.keeps_types && self.passes_through()
    }

    fn passes_through(&self) -> bool {
        !self.steps[0].is_own && self.first().mapper.as_ref().is_none_or(|mapper| mapper.kind().is_none())
    }

    /// Whether nothing but the input and the output sets its pace.
    pub fn never_waits(&self) -> bool {
        self.steps.iter().all(|step| step.traits.is_quick && step.stage.rate_limit.is_none())
    }

    pub fn first(&self) -> &Stage {
        &self.steps[0].stage
    }

    /// Finds what would keep a mapper from starting on this machine. It blocks, and maps nothing.
    pub fn check_on_host(&self, task: &TaskContext) -> Result<()> {
        let check = |step: &Step| {
            let task = chain::context_of(task, step.stage.clone(), self.steps.len());
            step.runner.check_on_host(&task).or_else(|error| chain::fail(&task, error))
        };
        self.steps.iter().try_for_each(check)
    }

    /// Maps a split into `writer`, which the caller finishes.
    pub fn run(
        &self,
        task: &TaskContext,
        input: SplitInput<'_>,
        writer: &mut dyn RecordWriter,
        takes_rows: bool,
    ) -> Result<()> {
        let SplitInput { origin, mut reading, open, meter } = input;
        let mut steps = self.steps.clone();
        let mut united = typed::united_columns(&reading.columns, steps[0].runner.pushdown().columns.as_deref())?;
        self.keep_rows_typed(&mut steps, task, takes_rows)?;
        for step in &mut steps {
            step.stage.takes.united = united.clone().map(Arc::new);
            united = united.zip(step.choice.as_ref()).map(|(rows, choice)| typed::choose(rows, choice)).transpose()?;
        }
        reading.shape =
            if steps[0].stage.takes.is_typed { Shape::Rows } else { Shape::Text { keys: self.source.needs_keys } };
        let written = writer.columns().filter(|_| steps.len() == 1);
        let first = chain::context_of(task, steps[0].stage.clone(), steps.len());
        reading.takes_rows = steps[0].runner.takes_rows(&first, written.is_some());
        reading.checks_syntax = steps[0].runner.checks_syntax(&first);
        reading.written_columns = written.filter(|_| self.passes_through()).map(Arc::new);
        reading.expects_json = self.source.expects_json;
        reading.keeps_nan = self.source.keeps_nan;
        reading.pushdown = self.source.pushdown.clone();
        let pieces = text_as_bytes::refuse(open(&reading)?, &steps, writer.row_type());
        chain::run(&steps, task, pieces, origin, meter, writer)
    }

    /// Typed rows stay so through the mappers that only choose, if whoever comes after those would have them so. A
    /// mapper that prefers typed rows also gives them.
    fn keep_rows_typed(&self, steps: &mut [Step], task: &TaskContext, writer_takes_rows: bool) -> Result<()> {
        if self.steps.iter().all(|step| step.choice.is_some()) {
            let is_typed = writer_takes_rows || self.keeps_types && !self.copies_typed_rows();
            steps.iter_mut().for_each(|step| step.stage.takes.is_typed = is_typed);
        }
        let mut are_on_offer = self.first().takes.has_columns;
        let mut giver: Option<usize> = None;
        for (place, step) in self.steps.iter().enumerate().filter(|(_, step)| step.choice.is_none()) {
            let task = chain::context_of(task, step.stage.clone(), steps.len());
            let prefers =
                !step.is_own && step.runner.prefers_typed_rows(&task).or_else(|why| chain::fail(&task, why))?;
            if prefers && are_on_offer {
                let first = giver.map_or(0, |giver| giver + 1);
                steps[first..=place].iter_mut().for_each(|step| step.stage.takes.is_typed = true);
                giver.into_iter().for_each(|giver| steps[giver].stage.gives.is_typed = true);
            }
            are_on_offer = prefers;
            giver = Some(place);
        }
        Ok(())
    }

    /// Ends the processes that the mappers have kept between attempts. It may block, and an error means that output was lost.
    pub fn end_processes(&self) -> Result<()> {
        let ends: Vec<_> = self.steps.iter().map(|step| step.runner.end_processes()).collect();
        ends.into_iter().collect()
    }
}
