//! The fields that a job's filters cannot do without, traced back through the filters before them.
//!
//! jq takes a missing field for null, so a mistyped one would choose no row and still succeed.

use mapjob_formats::is_spelt_alike;
use mapjob_jq::{Program, Subject};
use mapjob_model::spec::{Http, MapJobSpec, Mapper};
use mapjob_model::{Error, Reason, Result, clip_end};

/// Stands for a value of which nothing is known.
const UNKNOWN: &str = "null";

pub(crate) struct ReadFields(Vec<Filter>);

struct Filter {
    setting: &'static str,
    /// Set among several mappers.
    mapper: Option<String>,
    /// It takes a record of the input, and ends with the setting's own filter.
    program: Program,
}

/// A field that a filter reads, and the input's columns do not give.
#[derive(PartialEq)]
pub(crate) struct Lacked {
    filter: usize,
    field: String,
}

impl ReadFields {
    pub fn of(spec: &MapJobSpec) -> Self {
        let all = spec.all_mappers();
        let mut filters = Vec::new();
        let mut record = String::from(".");
        for (place, mapper) in all.iter().enumerate() {
            let name = (all.len() > 1).then(|| MapJobSpec::name_of_mapper(place));
            let mut result = None;
            for (setting, filter) in filters_of(mapper) {
                let traced = format!("{record} | {filter}");
                let Ok(program) = Program::compile(&traced) else { continue };
                result = Some(traced).filter(|_| !program.calls_raw());
                filters.push(Filter { setting, mapper: name.clone(), program });
            }
            if mapper.grep.is_none() {
                record = result.unwrap_or(UNKNOWN.into());
            }
        }
        Self(filters)
    }

    /// Refuses a field of an object that a filter has built without one.
    pub fn check_built_objects(&self) -> Result<()> {
        let dropped = self.0.iter().find_map(|filter| Some((filter, filter.program.dropped_field()?)));
        let Some((filter, field)) = dropped else { return Ok(()) };
        let message = format!(
            "{} reads the field {field:?} of an object that was built without one, and so gets null. Mend the name, keep the \
             field in that object, or put `?` after it",
            filter.setting
        );
        Err(filter.naming(Error::new(Reason::InvalidSpec, message)))
    }

    pub fn lacked_by(&self, columns: &[&str]) -> Vec<Lacked> {
        let mut lacked = Vec::new();
        for (filter, Filter { program, .. }) in self.0.iter().enumerate() {
            let mut fields = program.expected_fields_of(Subject::default());
            fields.retain(|field| !columns.contains(&field.as_str()));
            fields.extend(program.fields_lost_in_renaming(columns));
            lacked.extend(fields.into_iter().map(|field| Lacked { filter, field }));
        }
        lacked
    }

    pub fn refusal(&self, Lacked { filter, field }: &Lacked, columns: &[&str]) -> Error {
        let filter = &self.0[*filter];
        let alike = columns.iter().copied().find(|column| column != field && is_spelt_alike(column, field));
        filter.naming(missing_field(filter.setting, field, alike))
    }
}

impl Filter {
    fn naming(&self, error: Error) -> Error {
        self.mapper.iter().fold(error, Error::about)
    }
}

/// Each filter of a mapper as one over a record, with its setting. The last gives the mapper's results.
fn filters_of(mapper: &Mapper) -> Vec<(&'static str, String)> {
    let Some(Http { url_from, body, result, retry_if, batch_size, .. }) = &mapper.http else {
        return mapper.jq.iter().map(|filter| ("mapper.jq", format!("({filter}\n)"))).collect();
    };
    let (records, name) = if *batch_size > 1 { ("[.]", "$records") } else { (".", "$record") };
    let of_request = |filter: &String| format!("{records} | ({filter}\n)");
    let of_reply = |filter: &String| format!("({records} as {name} | {UNKNOWN} | ({filter}\n))");
    let filters = [
        ("mapper.http.urlFrom", url_from.as_ref().map(of_request)),
        ("mapper.http.body", Some(of_request(body))),
        ("mapper.http.retryIf", retry_if.as_ref().map(of_reply)),
        ("mapper.http.result", Some(of_reply(result))),
    ];
    filters.into_iter().filter_map(|(setting, filter)| Some((setting, filter?))).collect()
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
