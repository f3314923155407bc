//! Refuses a filter that reads a column which no file has. A column that only some files have is null in the others.

use futures::{StreamExt, TryStreamExt};
use mapjob_formats::{ReadOptions, is_spelt_alike};
use mapjob_jq::{Choice, Program, Subject};
use mapjob_model::spec::{FileInput, Format, MapJobSpec, Mapper};
use mapjob_model::{ColumnStep, Error, InputColumns, Reason, Result, clip_end};

use super::columns::{inspect, inspect_archives};
use super::packing::Packing;

/// Whether each file's header or footer decides its columns. Otherwise all rows have the same, and tasks check them.
fn has_columns_by_file(input: &FileInput) -> bool {
    matches!(input.format, Format::Csv | Format::Parquet) && input.columns.is_empty()
}

/// `alike` is a column whose name differs from the field's only in case or in spaces.
pub(crate) fn missing_field(setting: &str, field: &str, alike: Option<&str>) -> Error {
    let alike = alike.map(|column| format!(", though {:?} is", clip_end(column, 100))).unwrap_or_default();
    let message = format!(
        "{setting} reads the field {field:?}, which is not among the columns that are read{alike}. Mend the name, or put \
         `?` after it to get null"
    );
    Error::new(Reason::InvalidSpec, message)
}

/// Reads headers or footers until each field has been seen, which mostly takes one.
pub(super) async fn check(
    spec: &MapJobSpec,
    input: &FileInput,
    packing: &Packing,
    planned: &InputColumns,
) -> Result<()> {
    let filters: Vec<_> = readers_of_columns(spec).iter().flat_map(filters).collect();
    let mut unseen = lacked_fields(&filters, &[]);
    if unseen.is_empty() || !has_columns_by_file(input) {
        return Ok(());
    }
    let options = ReadOptions::planned(input, planned)?;
    let files = || packing.plain_files().filter(|(_, file)| file.size > 0);
    let mut inspected = inspect(options.clone(), Box::new(files().take(1)))
        .chain(inspect(options.clone(), Box::new(files().skip(1))))
        .chain(inspect_archives(options, packing, usize::MAX));
    let mut last = None;
    while let Some((url, columns)) = inspected.try_next().await? {
        // A file that tells nothing may have any column.
        let Some(columns) = columns else { return Ok(()) };
        let names: Vec<_> = columns.schema.fields().iter().map(|column| column.name().as_str()).collect();
        let lacked = lacked_fields(&filters, &names);
        unseen.retain(|field| lacked.contains(field));
        if unseen.is_empty() {
            return Ok(());
        }
        if columns.has_rows {
            last = Some((url, columns.schema));
        }
    }
    let (Some((url, schema)), Some((setting, field))) = (last, unseen.first()) else { return Ok(()) };
    let alike = schema.fields().iter().map(|column| column.name().as_str()).find(|name| is_spelt_alike(name, field));
    Err(missing_field(setting, field, alike).about(url))
}

/// The first mappers, as far as their records have no columns but the files' own.
fn readers_of_columns(spec: &MapJobSpec) -> &[Mapper] {
    let only_deletes = |choice: Choice| choice.steps.iter().all(|step| matches!(step, ColumnStep::Delete(_)));
    let passes_them_on =
        |own: &Mapper| own.grep.is_some() || own.jq.as_deref().and_then(Choice::of).is_some_and(only_deletes);
    let all = spec.all_mappers();
    all.iter().position(|mapper| !passes_them_on(mapper)).map_or(all, |last| &all[..=last])
}

/// A filter, with the setting that holds it.
type Filter = (&'static str, Program, Subject);

/// Each field that a filter cannot do without and that `columns` do not give, with the filter's setting.
fn lacked_fields(filters: &[Filter], columns: &[&str]) -> Vec<(&'static str, String)> {
    let mut fields = Vec::new();
    for (setting, program, subject) in filters {
        let lacked = program.expected_fields_of(*subject).into_iter().filter(|field| !columns.contains(&&**field));
        fields.extend(lacked.chain(program.fields_lost_in_renaming(*subject, columns)).map(|field| (*setting, field)));
    }
    fields
}

fn filters(mapper: &Mapper) -> Vec<Filter> {
    let http = mapper.http.as_ref();
    let of_input = Subject { is_argument: false, is_batch: http.is_some_and(|http| http.batch_size > 1) };
    let of_argument = Subject { is_argument: true, ..of_input };
    let filters = [
        ("mapper.jq", mapper.jq.as_deref(), of_input),
        ("mapper.http.urlFrom", http.and_then(|http| http.url_from.as_deref()), of_input),
        ("mapper.http.body", http.map(|http| http.body.as_str()), of_input),
        ("mapper.http.result", http.map(|http| http.result.as_str()), of_argument),
        ("mapper.http.retryIf", http.and_then(|http| http.retry_if.as_deref()), of_argument),
    ];
    let argument = if of_input.is_batch { "records" } else { "record" };
    let compile = |filter: Option<&str>| Program::compile_with_argument(filter?, argument).ok();
    filters.into_iter().filter_map(|(setting, filter, subject)| Some((setting, compile(filter)?, subject))).collect()
}
