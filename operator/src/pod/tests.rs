use clap::Parser;

use super::*;

fn build(options: &[&str], fields: Value, memory: Option<u64>) -> Result<Value> {
    let (attempts, near) = ([AttemptId { split: 999_999, attempt: 1000 }], [[("zone".into(), "a".into())].into()]);
    with_blueprint(options, fields, |blueprint| blueprint.task(Ticket::default(), &attempts, memory, &near, None))
}

fn planner(fields: Value) -> Value {
    with_blueprint(&[], fields, |blueprint| blueprint.planner(1, None)).unwrap()["spec"].take()
}

fn with_blueprint(options: &[&str], fields: Value, make: impl Fn(Blueprint) -> Result<Value>) -> Result<Value> {
    let required = ["operator", "--runner-image=runner", "--heartbeat-url=http://operator", "--own-namespace=system"];
    let config = Config::parse_from([&required, options].concat());
    let mut spec = json!({
        "input": { "files": { "paths": ["s3://in/"], "secretName": "s3" } },
        "output": { "files": { "path": "s3://out/", "secretName": "s3" } },
    });
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let job =
        JobId { namespace: "n".into(), name: format!("{}.b", "a".repeat(62)), uid: "u".into(), ..JobId::default() };
    make(Blueprint { config: &config, job: &job, generation: 1, spec: &serde_json::from_value(spec).unwrap() })
}

fn pod(fields: Value) -> Value {
    build(&[], fields, None).unwrap()["spec"].take()
}

#[test]
fn a_python_mapper_gets_the_default_image_the_runner_and_its_gpu() {
    let resources = json!({ "limits": { "nvidia.com/gpu": 1, "memory": "8Gi" } });
    let pod = pod(json!({ "mapper": { "python": { "source": "map = str" }, "resources": resources } }));
    let (mapper, installer) = (&pod["containers"][0], &pod["initContainers"][0]);
    assert_eq!((&mapper["image"], &mapper["resources"]), (&json!("python:3.13-slim"), &resources));
    assert_eq!(installer["resources"], json!({ "limits": { "memory": "8Gi" } }));
}

#[test]
fn only_an_image_without_the_runner_gets_an_init_container() {
    let command = json!({ "mapper": { "image": "busybox", "command": ["cat"] } });
    assert_eq!(pod(command.clone())["initContainers"][0]["name"], "install-runner");
    assert_eq!(pod(json!({ "mapper": { "grep": "x" } })).get("initContainers"), None);

    let own = pod(json!({ "mapper": { "image": "mine", "command": ["cat"], "runnerPath": "/runner" } }));
    assert_eq!((own.get("initContainers"), &own["containers"][0]["command"]), (None, &json!(["/runner"])));

    let mounted = &build(&["--image-volumes"], command, None).unwrap()["spec"];
    assert_eq!((mounted.get("initContainers"), &mounted["volumes"][2]["image"]["reference"]), (None, &json!("runner")));
}

#[test]
fn a_native_command_and_env_values_are_escaped_for_the_kubelet() {
    let env = json!([{ "name": "A", "value": "$$ $(HOME)" }]);
    let pod =
        pod(json!({ "mapper": { "image": "mine", "command": ["/map", "$(A)"], "protocol": "Native", "env": env } }));
    assert_eq!(pod["containers"][0]["command"], json!(["/map", "$$(A)"]));
    assert_eq!(pod["containers"][0]["env"][1], json!({ "name": "A", "value": "$$$$ $$(HOME)" }));
}

#[test]
fn a_long_job_name_still_gives_a_host_name_and_a_label() {
    let metadata = &build(&[], json!({}), None).unwrap()["metadata"];
    assert!(metadata["name"].as_str().unwrap().len() <= 63);
    assert_eq!(metadata["labels"][names::JOB_NAME_LABEL], "a".repeat(62));
}

#[test]
fn a_template_merges_by_name_and_keeps_its_affinity_beside_ours() {
    let mounts = json!([{ "name": "v", "mountPath": "/a" }, { "name": "v", "mountPath": "/b" }]);
    let preferred = "preferredDuringSchedulingIgnoredDuringExecution";
    let pod = pod(json!({ "podTemplate": { "spec": {
        "containers": [{ "name": "side", "image": "x" }, { "name": "mapper", "volumeMounts": mounts }],
        "initContainers": [{ "name": "install-runner", "resources": {} }],
        "securityContext": { "runAsUser": 0, "runAsGroup": null },
        "affinity": { "nodeAffinity": { preferred: [{ "weight": 1 }] } },
    } } }));
    assert_eq!(pod["containers"][0]["volumeMounts"].as_array().unwrap().len(), 4);
    assert_eq!(pod["containers"][1]["name"], "side");
    assert_eq!(pod["initContainers"], json!([]));
    let context = &pod["securityContext"];
    assert_eq!(
        [&context["runAsUser"], &context["runAsNonRoot"], &context["runAsGroup"]],
        [&json!(0), &Value::Null, &Value::Null]
    );
    assert_eq!(pod["affinity"]["nodeAffinity"][preferred][1]["preference"]["matchExpressions"][0]["values"][0], "a");
}

#[test]
fn what_is_reserved_is_refused_by_name() {
    for (template, named) in [
        (json!({ "metadata": { "labels": { "mapjob.dev/split": "1" } } }), "mapjob.dev/split"),
        (json!({ "metadata": { "namespace": "other" } }), "metadata.namespace"),
        (json!({ "spec": { "restartPolicy": "Always" } }), "restartPolicy"),
        (json!({ "spec": { "containers": null } }), "spec.containers"),
        (json!({ "spec": { "containers": [{ "name": "mapper", "args": [] }] } }), "[mapper].args"),
        (json!({ "spec": { "initContainers": [{ "name": "install-runner", "command": [] }] } }), "command"),
    ] {
        let error = build(&[], json!({ "podTemplate": template }), None).unwrap_err();
        assert!(error.reason == Reason::InvalidSpec && error.message.contains(named), "{error}");
    }
}

#[test]
fn raised_memory_reaches_both_containers_and_a_gpu_only_the_mapper() {
    let resources = json!({ "limits": { "memory": "64Mi", "nvidia.com/gpu": 1 }, "requests": { "memory": "16Mi" } });
    let fields = json!({ "mapper": { "image": "x", "command": ["cat"], "resources": resources } });
    let pod = &build(&[], fields, Some(128 << 20)).unwrap()["spec"];
    assert_eq!(pod["containers"][0]["resources"]["limits"], json!({ "memory": "128Mi", "nvidia.com/gpu": 1 }));
    let raised = json!({ "memory": "128Mi" });
    assert_eq!(pod["initContainers"][0]["resources"], json!({ "requests": raised, "limits": raised }));
}

#[test]
fn orders_too_large_for_a_variable_are_refused() {
    let mapper = json!({ "image": "x", "command": vec!["a".repeat(16_000); 8] });
    assert_eq!(build(&[], json!({ "mapper": mapper }), None).unwrap_err().reason, Reason::LimitExceeded);
}

#[test]
fn a_planning_pod_has_the_inputs_needs_and_not_the_mappers_gpu() {
    let mapper =
        json!({ "python": { "source": "a" }, "resources": { "limits": { "nvidia.com/gpu": 1, "memory": "8Gi" } } });
    let template = json!({ "spec": { "containers": [{ "name": "mapper", "image": "patched" }] } });
    let input = json!({ "files": { "paths": ["volume://scans/a", "volume://scans/b"] } });
    let of_files = planner(json!({ "input": input, "mapper": mapper, "podTemplate": template }));
    let container = &of_files["containers"][0];
    assert_eq!(
        (&container["image"], &container["resources"]),
        (&json!("runner"), &json!({ "limits": { "memory": "8Gi" } }))
    );
    assert_eq!(of_files["volumes"][2]["persistentVolumeClaim"], json!({ "claimName": "scans", "readOnly": true }));

    let resources = json!({ "requests": { "cpu": 1, "memory": "9Gi" } });
    let fields = json!({ "input": { "custom": { "image": "mine", "command": ["a"], "resources": resources } }, "mapper": mapper });
    let (planning, task) = (planner(fields.clone())["containers"][0].take(), pod(fields)["containers"][0].take());
    assert_eq!(
        (&planning["image"], &task["image"], &planning["resources"]),
        (&json!("mine"), &json!("mine"), &resources)
    );
    assert_eq!(task["resources"], json!({ "requests": { "cpu": 1 }, "limits": mapper["resources"]["limits"] }));
}

#[test]
fn the_resources_of_several_mappers_add_up() {
    let first = json!({ "requests": { "cpu": "250m" }, "limits": { "memory": "512Mi", "nvidia.com/gpu": 1 } });
    let second = json!({ "requests": { "cpu": 1, "memory": "1Gi" }, "limits": { "cpu": 2, "memory": "1.5Gi" } });
    let mappers =
        json!([{ "python": { "source": "" }, "resources": first }, { "jq": "." }, { "jq": ".", "resources": second }]);
    let expected = json!({
        "requests": { "cpu": "1250m", "memory": "1536Mi", "nvidia.com/gpu": 1 },
        "limits": { "memory": "2Gi", "nvidia.com/gpu": 1 },
    });
    assert_eq!(pod(json!({ "mappers": mappers }))["containers"][0]["resources"], expected);
}

#[test]
fn a_python_journal_is_told_which_variables_come_from_a_config_map() {
    let env = json!([{ "name": "MODEL", "valueFrom": { "configMapKeyRef": { "name": "settings", "key": "model" } } }]);
    let pod = pod(json!({ "mapper": { "python": { "source": "" }, "journal": true, "env": env } }));
    let orders = BASE64_STANDARD.decode(pod["containers"][0]["env"][0]["value"].as_str().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&orders).unwrap()["spec"]["mapper"]["env"], env);
}
