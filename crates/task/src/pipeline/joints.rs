//! What passes from the input to the first mapper, from each mapper to the next, and from the last to the output.

use mapjob_mapper::internal::{Demand, Feed, KeyKind, RecordKind};
use mapjob_model::ColumnStep;
use mapjob_model::spec::{CustomFormat, FileInput, Format, MapJobSpec};

use crate::mappers::Built;

pub(super) fn of_input(spec: &MapJobSpec) -> Feed {
    let input = &spec.input;
    let feed = Feed { keeps_lone_cr: input.keeps_lone_cr(), ..Feed::default() };
    if let Some(files) = &input.files {
        return of_files(files, feed);
    }
    let has_columns = input.database.is_some();
    let has_rows = has_columns || input.custom.as_ref().is_some_and(|custom| custom.format == CustomFormat::Jsonl);
    let kind = if has_rows { RecordKind::Row } else { RecordKind::Line };
    Feed { kind, has_columns, keys: KeyKind::OfSplit, ..feed }
}

fn of_files(files: &FileInput, feed: Feed) -> Feed {
    Feed {
        kind: match files.format {
            Format::File => RecordKind::Path,
            _ if files.has_rows() => RecordKind::Row,
            _ => RecordKind::Line,
        },
        has_columns: files.has_columns(),
        has_cells: files.has_cells(),
        has_columns_by_file: matches!(files.format, Format::Csv | Format::Parquet) && files.columns.is_empty(),
        has_folder_fields: files.takes_partitions(),
        is_unparsed: files.format == Format::Jsonl,
        delimiter: files.delimiter.clone(),
        ..feed
    }
}

/// What the next mapper takes, after one that took `before`.
pub(super) fn after(before: &Feed, mapper: &Built) -> Feed {
    let kind = mapper.gives.unwrap_or(before.kind);
    let keys = KeyKind::Inherited;
    let Some(choice) = &mapper.choice else {
        let is_unparsed = kind != RecordKind::Line;
        return Feed { kind, is_unparsed, keeps_lone_cr: before.keeps_lone_cr, keys, ..Feed::default() };
    };
    let has_own_columns = choice.iter().any(|step| matches!(step, ColumnStep::Keep(_)));
    let has_columns_by_file = before.has_columns_by_file && !has_own_columns;
    Feed { kind, has_columns_by_file, delimiter: None, keys, ..before.clone() }
}

pub(super) fn for_mapper(spec: &MapJobSpec) -> Demand {
    Demand { is_for_mapper: true, keeps_columns: spec.keeps_input_columns(), ..Demand::default() }
}

pub(super) fn of_output(spec: &MapJobSpec) -> Demand {
    let declared = spec.output.files.as_ref().map(|files| files.schema.clone());
    let has_types = declared.as_ref().is_none_or(|declared| !declared.is_empty());
    Demand {
        is_for_mapper: false,
        keeps_columns: spec.keeps_input_columns(),
        takes_types: spec.output_format() == Some(Format::Parquet) && !has_types,
        has_types,
        declared: declared.unwrap_or_default(),
        makes_cells: spec.output_format() == Some(Format::Csv),
    }
}
