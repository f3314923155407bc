//! The CustomResourceDefinitions, and the same schemas as editors want them.

use k8s_openapi::Resource;
use mapjob_model::cron::{CronMapJobSpec, CronMapJobStatus};
use mapjob_model::spec::validate::{
    Rule, rules, rules_of_each_mapper, rules_outside_schedules, schema_of, spec_schema,
};
use mapjob_model::status::{MapJobStatus, UNOBSERVED};
use serde_json::{Map, Value, json};

use crate::cron::CRON_KIND;
use crate::fixed::transition_rules;
use crate::job::MapJob;

pub const CRON_CRD_NAME: &str = "cronmapjobs.mapjob.dev";

pub fn crd() -> Value {
    let columns = [
        ("Phase", "string", ".status.phase"),
        ("Splits", "string", ".status.progress"),
        ("Running", "integer", ".status.splits.running"),
        ("Failed", "integer", ".status.splits.failed"),
        ("Records", "integer", ".status.counters.inputRecords"),
        ("ETA", "string", ".status.eta"),
        ("Reason", "string", ".status.reason"),
    ];
    let own_rules = rules_outside_schedules().into_iter().map(in_cel).chain(transition_rules()).collect();
    definition(MapJob::KIND, "mj", root(spec_with_rules(own_rules), schema_of::<MapJobStatus>()), &columns)
}

pub fn cron_crd() -> Value {
    let columns = [
        ("Schedule", "string", ".spec.schedule"),
        ("Timezone", "string", ".spec.timeZone"),
        ("Suspend", "boolean", ".spec.suspend"),
        ("Active", "integer", ".status.activeCount"),
        ("Last schedule", "date", ".status.lastScheduleTime"),
        ("Last success", "date", ".status.lastSuccessfulTime"),
        ("Reason", "string", ".status.reason"),
    ];
    // All of a template may change, so it gets no transition rules.
    let mut spec = cron_spec(spec_with_rules(Vec::new()));
    let rule = json!({
        "rule": r"self.matches('^\\s*(@[a-z]+|[^\\s=]+(\\s+\\S+){4})\\s*$')",
        "message": "must be five cron fields, such as */10 * * * *, or a word such as @hourly; a zone belongs in timeZone",
    });
    spec["properties"]["schedule"]["x-kubernetes-validations"] = json!([rule]);
    let mut root = root(spec, schema_of::<CronMapJobStatus>());
    let message = "the name must be at most 52 characters, so that those of its jobs fit a label";
    root["x-kubernetes-validations"] = json!([{"rule": "size(self.metadata.name) <= 52", "message": message}]);
    definition(CRON_KIND, "cmj", root, &columns)
}

fn cron_spec(mut job_spec: Value) -> Value {
    let mut spec = schema_of::<CronMapJobSpec>();
    let template = &mut spec["properties"]["jobTemplate"]["properties"]["spec"];
    job_spec["description"] = template["description"].take();
    *template = job_spec;
    spec
}

fn root(spec: Value, mut status: Value) -> Value {
    each_schema(&mut status, &|schema| drop(schema.shift_remove("default")));
    status["default"] = json!({"observedGeneration": UNOBSERVED});
    let mut root = json!({
        "description": spec["description"],
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec, "status": status},
    });
    // The API server refuses unknown fields by itself, and a CRD may not say so.
    each_schema(&mut root, &|schema| schema.retain(|key, value| key != "additionalProperties" || *value != false));
    root
}

/// Each column is a name, a type and a JSON path.
fn definition(kind: &str, short_name: &str, root: Value, columns: &[(&str, &str, &str)]) -> Value {
    let (singular, plural) = (kind.to_lowercase(), kind.to_lowercase() + "s");
    let columns = columns.iter().chain(&[("Age", "date", ".metadata.creationTimestamp")]);
    let columns: Vec<_> =
        columns.map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path})).collect();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{}", MapJob::GROUP)},
        "spec": {
            "group": MapJob::GROUP,
            "names": {"kind": kind, "plural": plural, "singular": singular, "shortNames": [short_name]},
            "scope": "Namespaced",
            "versions": [{
                "name": MapJob::VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": root},
            }],
        },
    })
}

/// The rule, with the JSON pointer of the schema that holds it.
fn in_cel(rule: Rule) -> (String, Value) {
    let check = json!({"rule": (!rule.fault).cel(), "fieldPath": format!(".{}", rule.field), "message": rule.message});
    (String::new(), check)
}

/// The same for each entry of `mappers`.
fn in_cel_of_entry(rule: Rule) -> (String, Value) {
    let field = rule.field_of_mapper();
    let mut check = json!({"rule": (!rule.fault).cel_of_entry("self"), "message": rule.message});
    if !field.is_empty() {
        check["fieldPath"] = field.into();
    }
    ("/properties/mappers/items".into(), check)
}

fn spec_with_rules(more_rules: Vec<(String, Value)>) -> Value {
    let mut spec = spec_schema().clone();
    let of_entries = rules_of_each_mapper().into_iter().map(in_cel_of_entry);
    for (pointer, rule) in rules().into_iter().map(in_cel).chain(of_entries).chain(more_rules) {
        let holder = spec.pointer_mut(&pointer).expect("the pointers come from this schema");
        match &mut holder["x-kubernetes-validations"] {
            Value::Array(rules) => rules.push(rule),
            none => *none = json!([rule]),
        }
    }
    let column = &mut spec["properties"]["output"]["properties"]["files"]["properties"]["schema"]["items"];
    column["properties"]["type"]["pattern"] = type_pattern().into();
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
    for_editors(MapJob::KIND, spec_schema().clone())
}

/// The same for a CronMapJob file.
pub fn cron_editor_schema() -> Value {
    for_editors(CRON_KIND, cron_spec(spec_schema().clone()))
}

fn for_editors(kind: &str, mut spec: Value) -> Value {
    each_schema(&mut spec, &|schema| {
        if schema.contains_key("x-kubernetes-int-or-string") {
            schema.insert("type".into(), json!(["integer", "string"]));
        }
        schema.retain(|key, _| key != "format" && !key.starts_with("x-kubernetes-"));
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": kind,
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "additionalProperties": false,
        "properties": {
            "apiVersion": {"const": MapJob::API_VERSION},
            "kind": {"const": kind},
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
