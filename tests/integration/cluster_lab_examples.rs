//! The examples that need an image of their own, which is loaded straight into the lab's node.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::cluster_mappers::{example, kept};
use crate::examples::{PYTHON_TOTALS, RUST_TOTALS};
use crate::python::OLDEST;
use crate::support::cluster::{Namespace, output};
use crate::support::images::{install, load_image};
use crate::support::repository;

/// Loads the root file system that `fill` makes, and puts the example's `input` in the bucket.
fn prepare(image: &str, input: &str, fill: impl FnOnce(&Path)) -> Namespace {
    load_image(image, fill);
    let namespace = Namespace::new();
    namespace.bucket.put("in/orders", std::fs::read(repository(input)).unwrap());
    namespace
}

#[test]
fn the_python_mapper_runs_from_a_config_map() {
    let image = "lab.local/python:1";
    let namespace = prepare(image, "examples/python-mapper/orders.csv", |root| {
        output(Command::new(repository("tests/lab/python-root")).arg(root).arg(OLDEST.path()), "").unwrap();
    });
    let script = format!("--from-file={}", repository("examples/python-mapper/map.py").display());
    namespace.kubectl(&["create", "configmap", "python-mapper", &script]);
    let mut changes = example("python-mapper", image);
    changes["badRecords"]["path"] = json!(namespace.bucket.url("bad/"));
    let job = namespace.submit("python", changes);

    let status = job.succeeds();

    assert_eq!(String::from_utf8(job.parts()).unwrap(), PYTHON_TOTALS);
    assert_eq!(status["counters"]["user"], json!({"orders": {"pieces": 6}}));
    assert!(kept(&namespace)[0]["record"].as_str().unwrap().contains("Chair"));
}

#[test]
fn the_rust_mapper_is_its_own_runner_in_an_otherwise_empty_image() {
    let image = "lab.local/order-totals:1";
    let namespace = prepare(image, "examples/rust-mapper/orders.jsonl", |root| {
        install("examples/order_totals", &root.join("order_totals"))
    });
    let job = namespace.submit("rust", example("rust-mapper", image));

    let status = job.succeeds();

    assert_eq!(job.parts(), RUST_TOTALS);
    assert_eq!(status["counters"]["badRecords"], 1);
}
