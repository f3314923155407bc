//! What passes from the input to the first mapper, from each mapper to the next, and from the last to the output.

use mapjob_mapper::internal::{Demand, Feed, KeyKind, RecordKind};
use mapjob_model::ColumnStep;
use mapjob_model::spec::{CustomFormat, FileInput, Format, MapJobSpec, Mapper};

use crate::mappers::{Built, only_chooses};

pub(super) fn of_input(spec: &MapJobSpec) -> Feed {
    let input = &spec.input;
    let feed = Feed { keeps_lone_cr: input.contract().keeps_lone_cr, ..Feed::default() };
    if let Some(files) = &input.files {
        return of_files(files, feed);
    }
    let has_columns = input.database.is_some();
    let has_rows = has_columns || input.custom.as_ref().is_some_and(|custom| custom.format == CustomFormat::Jsonl);
    let kind = if has_rows { RecordKind::Row } else { RecordKind::Line };
    Feed { kind, has_columns, stems_from_columns: has_columns, keys: KeyKind::OfSplit, ..feed }
}

fn of_files(files: &FileInput, feed: Feed) -> Feed {
    Feed {
        kind: match files.format {
            Format::File => RecordKind::Path,
            _ if files.has_rows() => RecordKind::Row,
            _ => RecordKind::Line,
        },
        has_columns: files.has_columns(),
        stems_from_columns: files.has_columns(),
        has_cells: files.has_cells(),
        has_columns_by_file: files.has_columns_by_file(),
        has_folder_fields: files.takes_partitions(),
        is_unparsed: files.format == Format::Jsonl,
        delimiter: files.delimiter.clone(),
        ..feed
    }
}

/// What the next mapper takes, after one that took `before`.
pub(super) fn after(before: &Feed, mapper: &Built) -> Feed {
    let kind = mapper.gives.unwrap_or(before.kind);
    let mut feed = Feed { kind, delimiter: None, keys: KeyKind::Inherited, ..before.clone() };
    feed.has_lost_files |= mapper.traits.mixes_files;
    let Some(choice) = &mapper.choice else {
        let is_unparsed = kind != RecordKind::Line;
        return Feed { has_columns: false, has_columns_by_file: false, deleted: Vec::new(), is_unparsed, ..feed };
    };
    for step in choice {
        match step {
            ColumnStep::Keep(_) => feed.has_columns_by_file = false,
            ColumnStep::Delete(names) => feed.deleted.extend_from_slice(names),
        }
    }
    feed
}

/// What the `later` mappers want.
pub(super) fn for_mappers(spec: &MapJobSpec, later: &[Mapper]) -> Demand {
    let names_file = |mapper: &Mapper| serde_json::json!(mapper).to_string().contains("input_file");
    let has_unseen_code = |mapper: &Mapper| mapper.command.is_some() || mapper.python.is_some();
    let needs_files = spec.input.contract().is_listed && later.iter().any(names_file);
    let next_maker = later.iter().find(|mapper| !only_chooses(mapper));
    Demand {
        is_for_mapper: true,
        is_for_python: next_maker.is_some_and(|mapper| mapper.python.is_some()),
        may_mark: later[0].python.is_some(),
        needs_files,
        may_need_files: needs_files || spec.input.contract().is_listed && later.iter().any(has_unseen_code),
        needs_keys: true,
        keeps_columns: spec.keeps_input_columns(),
        ..Demand::default()
    }
}

pub(super) fn of_output(spec: &MapJobSpec) -> Demand {
    let declared = spec.output.files.as_ref().map(|files| files.schema.clone());
    let has_types = declared.as_ref().is_none_or(|declared| !declared.is_empty());
    Demand {
        needs_keys: spec.bad_records.max > 0,
        keeps_columns: spec.keeps_input_columns(),
        takes_types: spec.output_format() == Some(Format::Parquet) && !has_types,
        has_types,
        declared: declared.unwrap_or_default(),
        makes_cells: spec.output_format() == Some(Format::Csv),
        ..Demand::default()
    }
}
