//! The tables of the reference pages: one for each object of the spec and the status.

use mapjob_model::cron::{CronMapJobSpec, CronMapJobStatus};
use mapjob_model::spec::validate::{rules, rules_outside_schedules, schema_of, spec_schema};
use mapjob_model::status::MapJobStatus;
use mapjob_resource::is_fixed;
use serde_json::Value;

use crate::table;

pub fn tables() -> String {
    let mut page = section("spec", spec_schema(), false);
    page += "\n## Rules\n\nA spec that breaks one of these is refused with its message. Those for `mapper` hold for each of `mappers`.\n";
    let mut rules = [rules(), rules_outside_schedules()].concat();
    rules.sort_by_key(|rule| rule.field);
    page += &table(["Field", "Rule"], rules.iter().map(|rule| [format!("`{}`", rule.field), rule.message.into()]));
    page + &section("status", &schema_of::<MapJobStatus>(), false)
}

/// The template's spec is left to the MapJob's page.
pub fn cron_tables() -> String {
    let mut spec = schema_of::<CronMapJobSpec>();
    spec["properties"]["jobTemplate"]["properties"]["spec"]["properties"] = Value::Null;
    section("spec", &spec, false) + &section("status", &schema_of::<CronMapJobStatus>(), false)
}

fn section(path: &str, schema: &Value, all_fixed: bool) -> String {
    let Some(fields) = schema["properties"].as_object() else { return String::new() };
    let in_spec = path.starts_with("spec");
    let (mut rows, mut below) = (Vec::new(), String::new());
    for (name, field) in fields {
        let path = format!("{path}.{name}");
        let holds_sections = matches!(name.as_str(), "files" | "database" | "custom") || path == "spec.input.files.csv";
        let fixed = all_fixed || (!holds_sections && path.strip_prefix("spec.").is_some_and(is_fixed));
        let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        let default = match &field["default"] {
            _ if required => "required".into(),
            Value::Null | Value::Object(_) => String::new(),
            Value::String(text) => format!("`{text}`"),
            other => format!("`{other}`"),
        };
        let meaning =
            format!("{}{}", field["description"].as_str().unwrap_or_default(), if fixed { " *Fixed.*" } else { "" });
        rows.push([format!("`{name}`"), kind(field, in_spec), default, meaning]);
        // The rest of a pod is Kubernetes' to describe, and each of `mappers` is a `mapper`.
        if !matches!(name.as_str(), "podTemplate" | "mappers") {
            below += &section(&path, field, fixed);
            below += &section(&format!("{path}[]"), &field["items"], fixed);
        }
    }
    let rows = match in_spec {
        true => table(["Field", "Type", "Default", "Meaning"], rows),
        false => {
            table(["Field", "Type", "Meaning"], rows.into_iter().map(|[name, kind, _, meaning]| [name, kind, meaning]))
        }
    };
    format!("\n{} {path}\n{rows}{below}", if path.contains('.') { "###" } else { "##" })
}

fn kind(field: &Value, with_bounds: bool) -> String {
    if let Some(names) = field["enum"].as_array() {
        return names.iter().filter_map(Value::as_str).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    }
    match field["type"].as_str() {
        Some("integer") if with_bounds && field["maximum"].is_number() => {
            format!("{} to {}", field["minimum"], field["maximum"])
        }
        Some("integer") if with_bounds => format!("{} or more", field["minimum"]),
        Some("array") if field["maxItems"].is_number() => format!("list of up to {}", field["maxItems"]),
        Some("array") => "list".into(),
        Some("object") if field["additionalProperties"].is_object() => "map".into(),
        Some(kind) => kind.into(),
        None => "integer or string".into(),
    }
}
