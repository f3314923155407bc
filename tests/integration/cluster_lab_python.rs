//! Python mappers in pods, in images that hold nothing of MapJob's.

use std::path::Path;
use std::process::Command;
use std::sync::Once;

use serde_json::json;

use crate::python::examples::{assert_embedded, example, reviews};
use crate::python::{CURRENT, OLDEST, installed};
use crate::support::cluster::{Namespace, merged, output, secret};
use crate::support::images::load_image;
use crate::support::repository;
use crate::tables::server::{Db, Server};

fn python_root(root: &Path) -> Command {
    let mut command = Command::new(repository("tests/lab/python-root"));
    command.arg(root);
    command
}

/// It is loaded once for all tests.
fn oldest_python_image() -> &'static str {
    static LOADED: Once = Once::new();
    let image = "lab.local/oldest-python:1";
    LOADED.call_once(|| load_image(image, |root| drop(output(python_root(root).arg(OLDEST.path()), "").unwrap())));
    image
}

#[test]
fn the_readmes_function_runs_in_the_charts_image_and_a_syntax_error_spends_no_split() {
    let image = oldest_python_image();
    let namespace = Namespace::with_operator(&["--set", &format!("pythonImage={image}")]);
    (0..5).for_each(|n| namespace.bucket.put(&format!("in/{n}"), format!("{{\"text\":\"two words\",\"id\":{n}}}\n")));
    let broken = json!({ "python": { "source": "import json\ndef map(record)\n" } });
    let job = namespace
        .submit("words", json!({ "input": { "files": { "format": "jsonl" } }, "mapper": broken, "parallelism": 2 }));
    assert_eq!(job.fails("InvalidSpec", "syntax error at line 2")["splits"]["failed"], 0);

    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let block =
        readme.split("```yaml\n").find(|block| block.contains("python:\n")).unwrap().split("```").next().unwrap();
    let mut mapper = serde_saphyr::from_str::<serde_json::Value>(block).unwrap()["mapper"].take();
    mapper["python"]["requirements"].take();
    job.edit(json!({ "mapper": mapper, "rerun": 1 }));
    job.succeeds();
    let expected: String = (0..5).map(|n| format!("{{\"text\":\"two words\",\"id\":{n},\"words\":2}}\n")).collect();
    assert_eq!(String::from_utf8(job.parts()).unwrap(), expected);
}

#[test]
fn a_python_syntax_error_leaves_the_old_output_and_the_mended_function_replaces_it() {
    let namespace = Namespace::new();
    let input = namespace.lines(1);
    let first = namespace.submit("first", json!({}));
    first.succeeds();
    let manifest = first.manifest();
    let mapper = json!({ "image": oldest_python_image(), "python": { "source": "def map(line)\n" } });
    let output = json!({ "files": { "path": namespace.bucket.url("first/") }, "ifExists": "Replace" });
    let job = namespace.submit("second", json!({ "mapper": mapper, "output": output }));
    job.fails("InvalidSpec", "syntax error at line 1");
    assert_eq!((first.parts(), first.manifest()), (input, manifest));
    job.edit(json!({ "rerun": 1, "mapper": { "python": { "source": "def map(line):\n    return line.upper()\n" } } }));
    job.until("success", |status| status["phase"] == "Succeeded");
    assert_eq!(first.parts(), b"LINE 0\n");
}

#[test]
fn the_embedding_example_loads_its_model_once_a_pod() {
    let image = "lab.local/minilm:1";
    load_image(image, |root| {
        output(python_root(root).arg(CURRENT.path()).arg(installed("for-model")), "").unwrap();
        std::fs::create_dir(root.join("models")).unwrap();
        let model = installed("models/models--Xenova--all-MiniLM-L6-v2");
        output(Command::new("cp").args(["-r", "--no-preserve=mode"]).arg(model).arg(root.join("models")), "").unwrap();
    });
    let (db, namespace) = (Db::new(Server::Postgres), Namespace::new());
    namespace.apply(secret("shop", json!({ "uri": db.uri_for_pods() })));
    let mut spec = merged(example("embed-table", "python3".as_ref(), "/models".as_ref()), reviews(&db));
    spec = merged(spec, json!({ "mapper": { "image": image, "resources": { "requests": null } } }));
    (spec["input"]["files"], spec["output"]["files"]) = Default::default();
    assert_embedded(&db, &namespace.submit("embed", spec).succeeds());
}
