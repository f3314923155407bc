//! Which fields cannot change once a job exists: those that decide the plan or the output's form.

use mapjob_model::spec::validate::spec_schema;
use serde_json::{Value, json};

/// Every field of these is fixed, a new one too, unless [`CHANGEABLE`] names it.
const SECTIONS: [&str; 8] = [
    "input",
    "input.files",
    "input.database",
    "input.custom",
    "output",
    "output.files",
    "output.database",
    "incremental",
];

const CSV: &str = "input.files.csv";

const CHANGEABLE: &[&str] = &[
    "secretName",
    "endpoint",
    "region",
    "anonymous",
    "requesterPays",
    "addressing",
    "kmsKeyId",
    "storageClass",
    "maxRecordSize",
    "planInPod",
    "image",
    "command",
    "env",
    "resources",
    "ifExists",
    "expect",
    "onMissingInput",
    "onConflict",
    "onChange",
    "onRename",
    "maxFiles",
    "lag",
    "onLateRows",
    "loneCr",
    "trustHeader",
    "trustQuotes",
    "repeatedHeader",
    "unitsRow",
    "totalsRow",
];

const FIXED: &str = "cannot change, since it decides the plan or the output's form; delete the job and apply it again";

/// Parquet's codec is no part of an output's form. For other formats an absent one is `none`, which stored jobs hold.
const CODEC_IS_UNCHANGED: &str = "has(self.format) && self.format == 'parquet' || \
    (has(self.compression) ? self.compression : 'none') == (has(oldSelf.compression) ? oldSelf.compression : 'none')";

/// `path` starts below `spec`, as in `input.files.splitSize`.
pub fn is_fixed(path: &str) -> bool {
    let has_fixed_fields = |section| SECTIONS.contains(&section) || section == CSV;
    path.rsplit_once('.').is_some_and(|(section, name)| has_fixed_fields(section) && !CHANGEABLE.contains(&name))
}

/// CEL rules that compare a spec with its stored form, each with the JSON pointer of the schema that holds it.
pub fn transition_rules() -> Vec<(String, Value)> {
    let rerun = json!({"rule": "self.rerun >= oldSelf.rerun", "fieldPath": ".rerun", "message": "can only rise"});
    let incremental = json!({"rule": "has(self.incremental) == has(oldSelf.incremental)", "fieldPath": ".incremental", "message": FIXED});
    let mut rules = vec![(String::new(), rerun), (String::new(), incremental)];
    for section in SECTIONS {
        let pointer = format!("/properties/{}", section.replace('.', "/properties/"));
        let fields = spec_schema().pointer(&format!("{pointer}/properties")).and_then(Value::as_object);
        for (name, schema) in fields.into_iter().flatten() {
            let path = format!("{section}.{name}");
            let rule = match schema["type"].as_str() {
                _ if !is_fixed(&path) => continue,
                _ if SECTIONS.contains(&path.as_str()) => format!("has(self.{name}) == has(oldSelf.{name})"),
                // A client may write an empty list back as an absent one.
                Some("array") => {
                    format!("(has(self.{name}) ? self.{name} : []) == (has(oldSelf.{name}) ? oldSelf.{name} : [])")
                }
                _ if path == CSV => csv_is_unchanged(schema),
                _ if path == "output.files.compression" => CODEC_IS_UNCHANGED.into(),
                _ => is_unchanged(name),
            };
            rules.push((pointer.clone(), json!({"rule": rule, "fieldPath": format!(".{name}"), "message": FIXED})));
        }
    }
    rules
}

fn is_unchanged(name: &str) -> String {
    format!("has(self.{name}) ? has(oldSelf.{name}) && self.{name} == oldSelf.{name} : !has(oldSelf.{name})")
}

/// An absent field equals its default. A job that was stored while the separator's default was `,` may be written again
/// from its manifest, which now means `auto`. Its plan keeps it reading by the comma.
fn csv_is_unchanged(schema: &Value) -> String {
    let rule = |(name, field): (&String, &Value)| {
        let [new, old] = ["self", "oldSelf"]
            .map(|object| format!("(has({object}.csv.{name}) ? {object}.csv.{name} : {})", field["default"]));
        match name.as_str() {
            _ if field["default"].is_null() => format!("({})", is_unchanged(&format!("csv.{name}"))),
            "separator" => format!("({new} == {old} || {new} == 'auto' && {old} == ',')"),
            _ => format!("{new} == {old}"),
        }
    };
    let fields = schema["properties"].as_object().into_iter().flatten();
    fields.filter(|(name, _)| is_fixed(&format!("{CSV}.{name}"))).map(rule).collect::<Vec<_>>().join(" && ")
}
