//! The pipeline in words, for `mapjob plan`.

use mapjob_mapper::internal::{Feed, RecordKind};
use mapjob_model::Result;
use mapjob_model::spec::{Format, MapJobSpec, Mapper};

use super::compile::check;

/// The source, each mapper with what it takes, and the sink.
pub fn describe(spec: &MapJobSpec) -> Result<Vec<String>> {
    let pipeline = check(spec)?;
    let source = match &spec.input.files {
        Some(files) => of_format(files.format),
        None if spec.input.custom.is_some() => "a custom input",
        None => "a table",
    };
    let mut parts = vec![source.to_owned()];
    for stage in pipeline.steps.iter().map(|step| &step.stage) {
        let records = if pipeline.keeps_types { "typed rows" } else { records(&stage.takes) };
        parts.extend(stage.mapper.as_ref().and_then(Mapper::kind).map(|kind| format!("{kind} over {records}")));
    }
    let sink = spec.output_format().map_or("a table", of_format);
    parts.push(if pipeline.keeps_types { format!("{sink} with the input's types") } else { sink.into() });
    Ok(parts)
}

fn of_format(format: Format) -> &'static str {
    match format {
        Format::Lines => "lines",
        Format::Json => "JSON",
        Format::Jsonl => "JSON lines",
        Format::Csv => "CSV",
        Format::Parquet => "Parquet",
        Format::File => "whole files",
    }
}

fn records(feed: &Feed) -> &'static str {
    match feed.kind {
        RecordKind::Line => "lines",
        RecordKind::Row if feed.has_cells => "rows of strings",
        RecordKind::Row if feed.has_columns => "typed rows",
        RecordKind::Row => "JSON values",
        RecordKind::Path => "files",
        RecordKind::LineOrRow => "lines or rows",
    }
}
