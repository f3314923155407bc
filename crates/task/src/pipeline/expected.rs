//! What the first mapper, or else the output, seems to expect of the input's records.

use mapjob_model::spec::MapJobSpec;

/// How a filter starts that was written for a whole array.
const ARRAY_WORDS: [&str; 9] = ["add", "group_by", "length", "map", "max_by", "min_by", "sort", "sort_by", "unique_by"];

pub(crate) struct Expected {
    pub json: bool,
    /// Whether it would take a line of JSON or CSV for a string.
    pub rows: bool,
    /// Whether it has no other way to learn of `KEY=VALUE` folders than as fields.
    pub folder_fields: bool,
    pub whole_array: bool,
}

impl Expected {
    pub fn of(spec: &MapJobSpec) -> Self {
        let first = spec.all_mappers().first();
        let filter = first.and_then(|mapper| mapper.jq.as_deref());
        Self {
            json: filter.is_some() || spec.passes_through() && spec.writes_rows(),
            rows: first.is_some_and(|mapper| mapper.http.is_some()),
            folder_fields: filter.is_some_and(|filter| !filter.contains("input_filename")),
            whole_array: filter.is_some_and(takes_an_array),
        }
    }
}

fn takes_an_array(filter: &str) -> bool {
    let filter = filter.trim_start_matches(|mark: char| mark.is_whitespace() || "[(".contains(mark));
    let word = filter.split(|mark: char| !mark.is_alphanumeric() && mark != '_').next().unwrap_or_default();
    filter.starts_with(".[]") || ARRAY_WORDS.contains(&word)
}
