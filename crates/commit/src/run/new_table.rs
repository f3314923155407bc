//! `output.database.create`: the last step of planning makes the table, or adds the columns that it lacks.

use std::sync::Arc;

use mapjob_databases::{TableDesign, design_of};
use mapjob_formats::{declared_fields, typed};
use mapjob_jq::Choice;
use mapjob_mapper::Plan;
use mapjob_model::spec::DatabaseOutput;
use mapjob_model::{ColumnStep, Error, Reason, Result, clip_end};

use super::dropped_table;
use crate::history::Done;
use crate::job::Job;

/// Returns a note of what was done or, unless the plan `is_for_run`, of what would be.
pub async fn prepare(job: &Job, plan: &Plan, done: Option<&Done>, is_for_run: bool) -> Result<Option<String>> {
    let Some(output) = job.spec.output.database.as_ref().filter(|output| output.create) else { return Ok(None) };
    let design = design(job, output, plan).await?;
    let mut table = match dropped_table::connect(job, output).await {
        Err(error) if !is_for_run && error.reason == Reason::SecretMissing => {
            return Ok(Some(format!("what `create` would do is not known: {}", error.message)));
        }
        table => table?,
    };
    if !table.exists().await? {
        if done.is_some_and(|done| done.history.has_commits) {
            return Err(dropped_table::refusal(job, output));
        }
        if design.is_empty() && done.is_some() && plan.splits().next().is_none() {
            return Ok(None);
        }
        if design.is_empty() {
            let how = "the input's files are empty or unreadable, and tell no columns";
            return Err(needs_schema(how));
        }
        if is_for_run && table.statement(&design).await?.is_some() {
            let committer = crate::output::connect(&Arc::new(job.clone())).await?;
            dropped_table::mark_runs(&committer.output().ledger, &mut table).await?;
        }
    }
    Ok(match is_for_run {
        false => table.statement(&design).await?.map(|sql| format!("the job would run: {sql}")),
        true => table.apply(&design).await?.map(|sql| format!("the job ran: {}", clip_end(&sql, 900))),
    })
}

async fn design(job: &Job, output: &DatabaseOutput, plan: &Plan) -> Result<TableDesign> {
    let chosen = chosen_columns(job, plan).await?;
    if output.schema.is_empty() {
        let how = "mapper.jq does more than choose rows and columns with select, del, pick and {a, b: .c}";
        return chosen.ok_or_else(|| needs_schema(how));
    }
    let declared = TableDesign::of_fields(&declared_fields("output.database", &output.schema)?);
    Ok(declared.with_key_of(chosen.unwrap_or_default()))
}

/// What is left of the input's columns and key after the mapper. `None` if that makes rows of its own.
async fn chosen_columns(job: &Job, plan: &Plan) -> Result<Option<TableDesign>> {
    let Some(choices) = job.spec.all_mappers().iter().map(Choice::of_mapper).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let input = match job.spec.input.contract().table {
        Some(input) => {
            design_of(&job.database(input.url.as_deref(), input.secret_name.as_deref()).await?, input).await?
        }
        None => typed::united_columns(&plan.all_columns, None)?
            .map_or_else(TableDesign::default, |rows| TableDesign::of_fields(rows.schema_ref().fields())),
    };
    if input.is_empty() {
        return Ok(Some(input));
    }
    let input = if choices.iter().any(|choice| choice.may_repeat) { input.without_key() } else { input };
    Ok(Some(choices.iter().flat_map(|choice| &choice.steps).fold(input, |design, step| match step {
        ColumnStep::Keep(pairs) => design.keeping(pairs),
        ColumnStep::Delete(names) => design.deleting(names),
    })))
}

fn needs_schema(why: &str) -> Error {
    Error::new(
        Reason::InvalidSpec,
        format!("output.database.schema is required, since {why}. `mapjob infer` prints one"),
    )
}
