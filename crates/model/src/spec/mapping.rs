//! What a job's mappers mean for the job as a whole: for its plan, its pods and its ledger.

use super::{FileInput, Format, Http, MapJobSpec, Mapper, Object};

impl MapJobSpec {
    pub const MOST_MAPPERS: usize = 8;

    /// How messages name one of several mappers.
    pub fn name_of_mapper(place: usize) -> String {
        format!("mappers[{place}]")
    }

    /// Those of `mappers`, or `mapper`.
    pub fn all_mappers(&self) -> &[Mapper] {
        if self.mappers.is_empty() { self.mapper.as_slice() } else { &self.mappers }
    }

    /// The same spec with the mappers of `other`.
    #[must_use]
    pub fn with_mappers_of(&self, other: &Self) -> Self {
        Self { mapper: other.mapper.clone(), mappers: other.mappers.clone(), ..self.clone() }
    }

    /// Each `valueFrom` of the mappers and of a custom input, with the name of its variable if it is one's.
    pub fn value_sources(&self) -> Vec<(Option<&str>, &Object)> {
        let variables = self.all_mappers().iter().flat_map(|mapper| &mapper.env).chain(self.input.contract().env);
        let variables = variables.filter_map(|own| Some((Some(own.name.as_str()), own.value_from.as_ref()?)));
        let headers = self.services().flat_map(|http| http.references(0)).map(|(_, from)| (None, from));
        variables.chain(headers).collect()
    }

    /// Each line of the mappers' source, arguments and requirements, and of a custom input's arguments.
    pub fn program_lines(&self) -> impl Iterator<Item = &str> {
        let mappers = self.all_mappers().iter();
        let commands = mappers.clone().filter_map(|own| own.command.as_deref()).chain([self.input.contract().command]);
        let arguments = commands.flat_map(|words| words.iter().skip(1));
        let python =
            mappers.clone().flat_map(|own| &own.python).flat_map(|own| own.source.iter().chain(&own.requirements));
        arguments.chain(python).chain(mappers.flat_map(|own| &own.jq)).flat_map(|text| text.lines()).map(str::trim)
    }

    /// The format of output files, or `None` for a table.
    pub fn output_format(&self) -> Option<Format> {
        let converts_files = self.reads_whole_files() && !self.has_warm_mapper() && self.all_mappers().len() < 2;
        let default = if converts_files { Format::File } else { Format::Lines };
        Some(self.output.files.as_ref()?.format.unwrap_or(default))
    }

    /// Whether each output record must be a JSON object.
    pub fn writes_rows(&self) -> bool {
        let is_partitioned = self.output.files.as_ref().is_some_and(|files| !files.partition_by.is_empty());
        self.output_format() != Some(Format::Lines) || is_partitioned
    }

    pub fn reads_whole_files(&self) -> bool {
        self.input.files.as_ref().is_some_and(|files| files.format == Format::File)
    }

    /// Whether CSV or Parquet parts take their columns from the input, which built-in mappers may only choose from.
    pub fn keeps_input_columns(&self) -> bool {
        let are_on_offer = match self.output_format() {
            Some(Format::Parquet) if self.input.database.is_some() => true,
            Some(Format::Csv | Format::Parquet) => self.input.files.as_ref().is_some_and(FileInput::has_columns),
            _ => false,
        };
        let chooses = self.all_mappers().iter().all(|own| matches!(own.kind(), None | Some("jq" | "grep")));
        are_on_offer && chooses && self.output.contract().declared_columns.is_empty()
    }

    /// Whether Parquet parts take their types from the input.
    pub fn keeps_input_types(&self) -> bool {
        self.output_format() == Some(Format::Parquet) && self.keeps_input_columns()
    }

    /// Whether no mapper is named. `mapper` may still hold what concerns the pod.
    pub fn passes_through(&self) -> bool {
        self.all_mappers().iter().all(|mapper| mapper.kind().is_none())
    }

    /// Whether the last mapper is a Python function, whose rows may have types of their own.
    pub fn ends_in_python(&self) -> bool {
        self.all_mappers().last().is_some_and(Mapper::runs_python)
    }

    pub fn has_warm_mapper(&self) -> bool {
        self.all_mappers().iter().any(Mapper::is_warm)
    }

    /// The mapper whose program takes the runner's place.
    pub fn native_mapper(&self) -> Option<&Mapper> {
        self.all_mappers().iter().find(|mapper| mapper.is_native())
    }

    /// The services that the mappers call, in order.
    pub fn services(&self) -> impl Iterator<Item = &Http> {
        self.all_mappers().iter().flat_map(|mapper| &mapper.http)
    }

    pub fn calls_a_service(&self) -> bool {
        self.services().next().is_some()
    }

    /// Whether attempts keep what a mapper has answered, for later attempts.
    pub fn keeps_journal(&self) -> bool {
        self.all_mappers().iter().any(Mapper::keeps_journal)
    }

    /// Whether `rateLimit` holds for the mapper at this place. It holds for the services together. Without one it
    /// holds for the first program of the user's, or else for the input.
    pub fn limits_rate_of(&self, place: usize) -> bool {
        let mappers = self.all_mappers();
        if self.calls_a_service() {
            return mappers[place].http.is_some();
        }
        place == mappers.iter().position(|own| own.python.is_some() || own.command.is_some()).unwrap_or(0)
    }

    /// How many records one unit of `rateLimit` stands for, at most.
    pub fn records_per_call(&self) -> u32 {
        self.services().map(|http| http.batch_size).max().unwrap_or(1)
    }

    /// Whether an empty input gets no split. Any other job is run on it, since a command may print all the same.
    pub fn passes_over_empty_input(&self) -> bool {
        let may_print = self.all_mappers().iter().any(|own| own.command.is_some() && !own.is_warm());
        !may_print && (self.has_warm_mapper() || self.calls_a_service()) || self.reuse_pods == Some(true)
    }

    pub fn reuses_pods(&self) -> bool {
        self.splits_per_pod == 1 && self.reuse_pods.unwrap_or(self.has_warm_mapper() || self.calls_a_service())
    }
}
