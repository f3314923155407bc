use mapjob_mapper::Plan;

/// The plan that spares a pod and a model's loading for an input with nothing in it.
pub(super) fn plan() -> Plan {
    let mut plan = Plan::new(Vec::new());
    plan.notes.push("the input is empty, so the mapper is not started and no part is written".into());
    plan
}
