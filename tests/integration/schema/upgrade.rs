//! An upgrade changes the CRD while the earlier operator still runs, and under the jobs that it stored.

use serde_json::Value;

use super::{CRD, Definition, cases, spec};
use crate::support::wait_for;

const RELEASED_CRD: &str = "tests/released/mapjobs.mapjob.dev.yaml";

/// The paths at which `new` holds something that `old` does not.
fn additions(new: &Value, old: &Value, path: &str) -> Vec<String> {
    match (new, old) {
        (Value::Object(members), Value::Object(_)) => {
            members.iter().flat_map(|(name, value)| additions(value, &old[name], &format!("{path}.{name}"))).collect()
        }
        _ if new == old => Vec::new(),
        _ => vec![format!("{path}: {new}")],
    }
}

#[test]
fn an_upgrade_adds_nothing_to_a_job_that_the_released_operator_could_not_read() {
    let definition = Definition::install_from(RELEASED_CRD);
    let mut jobs = Vec::new();
    for (index, patch) in ["", "input: {files: {format: csv}}"].iter().chain(cases::RIGHT).enumerate() {
        let mut manifest = definition.object(&spec(patch));
        manifest["metadata"]["name"] = format!("job-{index}").into();
        // Some of the cases use what the release did not have.
        let stored = definition.send("create", "?fieldValidation=Strict", &manifest);
        jobs.extend((stored.code == 0).then_some((manifest, stored.status)));
    }
    assert!(jobs.len() > 10, "the released CRD took only {} jobs", jobs.len());

    definition.apply(CRD);
    let later = spec("input: {files: {format: jsonl}}");
    wait_for("the new CRD to be served", || (definition.try_out(&later).code == 0).then_some(()));
    for (manifest, stored) in jobs {
        let path = format!("/{}?dryRun=All", stored["metadata"]["name"].as_str().unwrap());
        let mut from_manifest = stored.clone();
        from_manifest["spec"] = manifest["spec"].clone();
        for written in [
            definition.try_out(&manifest["spec"]),
            definition.send("replace", &path, &stored),
            definition.send("replace", &path, &from_manifest),
        ] {
            assert_eq!(written.code, 0, "{manifest}: {written}");
            assert_eq!(additions(&written.status["spec"], &stored["spec"], "spec"), [""; 0], "{manifest}");
        }
    }
}
