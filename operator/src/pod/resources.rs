//! The requests and limits of a job's containers.

use mapjob_model::Size;
use mapjob_model::spec::{MapJobSpec, Quantity, Resources};
use mapjob_resource::names;
use serde_json::{Value, json};

/// What a LimitRange or a quota may demand of every container.
fn is_basic(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
}

/// A container's requests and limits without those for devices. It is null if the container has none.
pub fn basic(resources: &Value) -> Value {
    let mut resources = resources.clone();
    if let Some(kinds) = resources.as_object_mut() {
        kinds.retain(|_, amounts| amounts.is_object());
        kinds
            .values_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|amounts| amounts.retain(|name, _| is_basic(name)));
    }
    resources
}

/// Mappers run at once, so their amounts add up, as those of a pod's containers do.
fn of_mapper(spec: &MapJobSpec) -> Option<Resources> {
    spec.all_mappers().iter().filter_map(|mapper| mapper.resources.clone()).reduce(|one, other| add(&one, &other))
}

/// A limit stands for an absent request. A resource has a limit only if all who name it give one.
fn add(one: &Resources, other: &Resources) -> Resources {
    let sum = |amounts: Vec<&Quantity>| match amounts[..] {
        [only] => only.clone(),
        _ => Quantity::of_millis(amounts.into_iter().filter_map(Quantity::millis).sum()),
    };
    let both = [one, other];
    let mut all = Resources::default();
    for name in both.iter().flat_map(|own| own.requests.keys().chain(own.limits.keys())) {
        let requests: Vec<_> = both.iter().filter_map(|own| own.requests.get(name).or(own.limits.get(name))).collect();
        let limits: Vec<_> = both.iter().filter_map(|own| own.limits.get(name)).collect();
        if limits.len() == requests.len() {
            all.limits.insert(name.clone(), sum(limits));
        }
        all.requests.insert(name.clone(), sum(requests));
    }
    all
}

fn keeping(mut resources: Resources, is_kept: impl Fn(&str) -> bool) -> Resources {
    resources.requests.retain(|name, _| is_kept(name));
    resources.limits.retain(|name, _| is_kept(name));
    resources
}

/// The mapper's, and the input's for each resource that those do not name.
pub fn of_task(spec: &MapJobSpec) -> Option<Resources> {
    let Some(input) = spec.input.contract().resources.cloned() else { return of_mapper(spec) };
    let mut all = of_mapper(spec).unwrap_or_default();
    let rest = keeping(input, |name| !all.requests.contains_key(name) && !all.limits.contains_key(name));
    all.requests.extend(rest.requests);
    all.limits.extend(rest.limits);
    Some(all)
}

/// The input's, or else the mapper's without its devices, so that a quota which admits a task admits it too.
pub fn of_planner(spec: &MapJobSpec) -> Option<Resources> {
    spec.input.contract().resources.cloned().or_else(|| Some(keeping(of_mapper(spec)?, is_basic)))
}

/// The request rises too: the split is known to need more than half of this.
pub fn raise_memory(resources: &mut Value, memory: Size) {
    for kind in ["limits", "requests"] {
        if let Some(amount) = resources.pointer_mut(&format!("/{kind}/memory")) {
            *amount = json!(memory);
        }
    }
}

/// A quota wants resources on every container. The mapper's own cost nothing more, since the two never overlap.
pub fn size_the_installer(pod: &mut Value) {
    let resources = basic(&pod["containers"][0]["resources"]);
    if let Some(installer) = pod.pointer_mut("/initContainers/0")
        && installer["name"] == names::INSTALL_CONTAINER
        && installer.get("resources").is_none()
        && resources.is_object()
    {
        installer["resources"] = resources;
    }
}
