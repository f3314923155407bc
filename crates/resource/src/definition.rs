//! The CustomResourceDefinition, and the same schema as editors want it.

use k8s_openapi::Resource;
use mapjob_model::spec::validate::{rules, schema_of, spec_schema};
use mapjob_model::status::MapJobStatus;
use serde_json::{Map, Value, json};

use crate::MapJob;
use crate::fixed::transition_rules;

pub const CRD_NAME: &str = "mapjobs.mapjob.dev";

/// Fields of `input.files.csv` whose defaults the API server must not write into jobs. The first release's operator
/// still runs for a moment after an upgrade has changed the CRD, and it fails a job that holds what it cannot read.
const UNFILLED_CSV_DEFAULTS: [&str; 2] = ["separator", "quote"];

pub fn crd() -> Value {
    let column = |name, kind, path| json!({"name": name, "type": kind, "jsonPath": path});
    let mut status = schema_of::<MapJobStatus>();
    each_schema(&mut status, &|schema| drop(schema.shift_remove("default")));
    let mut root = json!({
        "description": spec_schema()["description"],
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec_with_rules(), "status": status},
    });
    // The API server refuses unknown fields by itself, and a CRD may not say so.
    each_schema(&mut root, &|schema| schema.retain(|key, value| key != "additionalProperties" || *value != false));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD_NAME},
        "spec": {
            "group": MapJob::GROUP,
            "names": {"kind": MapJob::KIND, "plural": MapJob::URL_PATH_SEGMENT, "singular": "mapjob", "shortNames": ["mj"]},
            "scope": "Namespaced",
            "versions": [{
                "name": MapJob::VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Phase", "string", ".status.phase"),
                    column("Splits", "string", ".status.progress"),
                    column("Running", "integer", ".status.splits.running"),
                    column("Failed", "integer", ".status.splits.failed"),
                    column("Records", "integer", ".status.counters.inputRecords"),
                    column("ETA", "string", ".status.eta"),
                    column("Reason", "string", ".status.reason"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": root},
            }],
        },
    })
}

fn spec_with_rules() -> Value {
    let mut spec = spec_schema().clone();
    let checks = rules().into_iter().map(|rule| {
        let check =
            json!({"rule": (!rule.fault).cel(), "fieldPath": format!(".{}", rule.field), "message": rule.message});
        (String::new(), check)
    });
    for (pointer, rule) in checks.chain(transition_rules()) {
        let holder = spec.pointer_mut(&pointer).expect("the pointers come from this schema");
        match &mut holder["x-kubernetes-validations"] {
            Value::Array(rules) => rules.push(rule),
            none => *none = json!([rule]),
        }
    }
    let column = &mut spec["properties"]["output"]["properties"]["files"]["properties"]["schema"]["items"];
    column["properties"]["type"]["pattern"] = type_pattern().into();
    let csv = &mut spec["properties"]["input"]["properties"]["files"]["properties"]["csv"]["properties"];
    for name in UNFILLED_CSV_DEFAULTS {
        csv[name].as_object_mut().expect("the field is in this schema").shift_remove("default");
    }
    spec
}

/// Lets the API server refuse a wrong name in a column's type. Planning checks that its brackets match. A CEL rule could
/// give a better message, but would pass the API server's limit on cost.
fn type_pattern() -> String {
    let plain =
        r"string|bool|u?int(8|16|32|64)|float(32|64)|decimal\([^()]*\)|date|time|timestamp|timestamp_local|binary|json";
    let lead = r#"(list|struct|map)<|([^\s:,<>"]+|"([^"\\]|\\.)*")\s*:"#;
    format!(r"^(\s*(({lead})\s*)*({plain})[\s>]*(,|$))+$")
}

/// A JSON Schema of a MapJob file, for completion and checks in an editor.
pub fn editor_schema() -> Value {
    let mut spec = spec_schema().clone();
    each_schema(&mut spec, &|schema| {
        if schema.contains_key("x-kubernetes-int-or-string") {
            schema.insert("type".into(), json!(["integer", "string"]));
        }
        schema.retain(|key, _| key != "format" && !key.starts_with("x-kubernetes-"));
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": MapJob::KIND,
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "additionalProperties": false,
        "properties": {
            "apiVersion": {"const": MapJob::API_VERSION},
            "kind": {"const": MapJob::KIND},
            "metadata": {"type": "object", "properties": {"name": {"type": "string"}, "namespace": {"type": "string"}}},
            "spec": spec,
            "status": {"type": "object"},
        },
    })
}

fn each_schema(schema: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    let Value::Object(schema) = schema else { return };
    change(schema);
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|field| each_schema(field, change)),
            ("items" | "additionalProperties", inner) => each_schema(inner, change),
            _ => {}
        }
    }
}
