//! From a spec to its pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use mapjob_formats::WriteOptions;
use mapjob_mapper::internal::Stage;
use mapjob_model::spec::{MapJobSpec, Mapper};
use mapjob_model::{Error, Pushdown, Reason, Result, Secrets};

use super::chain::Step;
use super::compiled::{Pipeline, Source};
use super::joints;
use crate::mappers::{self, Built, Site};

/// Finds a bad pattern, filter or schema. The pipeline is only to be looked at.
pub fn check(spec: &MapJobSpec) -> Result<Pipeline> {
    let pipeline = compile(spec, &Site { secrets: &Secrets::default(), scratch: &std::env::temp_dir(), runner: None })?;
    if spec.output.files.is_some() {
        WriteOptions::new(spec)?;
    }
    #[cfg(feature = "jq")]
    super::fields::ReadFields::of(spec).check_built_objects()?;
    Ok(pipeline)
}

/// It starts nothing.
pub fn compile(spec: &MapJobSpec, site: &Site<'_>) -> Result<Pipeline> {
    let all = spec.all_mappers();
    let is_chain = all.len() > 1;
    if is_chain {
        check_chain(all, site)?;
    }
    let mut steps = Vec::new();
    let mut takes = joints::of_input(spec);
    for place in 0..all.len().max(1) {
        let mapper = all.get(place);
        let stage = Stage {
            place,
            mapper: mapper.cloned(),
            takes,
            gives: if place + 1 < all.len() {
                joints::for_mappers(spec, &all[place + 1..])
            } else {
                joints::of_output(spec)
            },
            rate_limit: spec.rate_limit.filter(|_| spec.limits_rate_of(place)),
        };
        let own = site.runner.filter(|_| !is_chain || mapper.is_some_and(Mapper::is_native));
        let built = own.map_or_else(|| mappers::build(&stage, site), |runner| Ok(Built::of_user(runner.clone())));
        let built =
            built.map_err(|error| if is_chain { error.about(MapJobSpec::name_of_mapper(place)) } else { error })?;
        takes = joints::after(&stage.takes, &built);
        takes.has_marks = stage.gives.may_mark && all[place].python.is_some();
        steps.push(Step {
            stage,
            runner: built.runner,
            choice: built.choice.map(Arc::from),
            is_own: own.is_some(),
            traits: built.traits,
        });
    }
    Ok(Pipeline { source: source(spec, &steps), steps, keeps_types: spec.keeps_input_types() })
}

fn check_chain(all: &[Mapper], site: &Site<'_>) -> Result<()> {
    let invalid = |message: String| Err(Error::new(Reason::InvalidSpec, message));
    match all.iter().filter(|mapper| mapper.is_native()).count() {
        0 if site.runner.is_some() => {
            return invalid("mappers: give `protocol: Native` to the one whose place this program is to take".into());
        }
        2.. => return invalid("mappers: only one may be Native, since its program is the task's runner".into()),
        _ => {}
    }
    let mut sources = BTreeMap::new();
    for variable in all.iter().flat_map(|mapper| &mapper.env) {
        let Some(from) = &variable.value_from else { continue };
        if sources.insert(&variable.name, from).is_some_and(|other| other != from) {
            let name = &variable.name;
            return invalid(format!(
                "mappers: {name} has two different valueFrom, and they share one container; rename one of the variables"
            ));
        }
    }
    Ok(())
}

fn source(spec: &MapJobSpec, steps: &[Step]) -> Source {
    let first = &steps[0];
    let parser = steps.iter().find(|step| !step.traits.keeps_text).unwrap_or(first);
    Source {
        gives_paths: spec.reads_whole_files() && !spec.passes_through(),
        needs_keys: first.traits.needs_keys || steps.len() > 1 || spec.bad_records.max > 0,
        expects_json: parser.traits.expects_json || spec.passes_through() && spec.writes_rows() && !parser.is_own,
        keeps_nan: parser.traits.keeps_nan,
        pushdown: pushdown(spec, first),
    }
}

/// What the first mapper can do without, as far as leaving it out changes nothing else.
fn pushdown(spec: &MapJobSpec, first: &Step) -> Pushdown {
    if spec.input.files.is_none() || !first.stage.takes.has_columns {
        return Pushdown::default();
    }
    let Pushdown { columns, predicate, adds_absent_columns } = first.runner.pushdown();
    // A bad record is kept whole, and a limit counts the rows that are ruled out too.
    Pushdown {
        columns: columns.filter(|_| spec.bad_records.path.is_none()),
        predicate: predicate.filter(|_| spec.input.limit.is_none()),
        adds_absent_columns,
    }
}
