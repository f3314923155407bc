//! Checks a value against the keywords that the spec's schema uses.

use serde_json::Value;

use crate::pattern::matches;

/// Adds a line to `faults` for each bound that `value` breaks. No line quotes a value, which may be a password.
pub fn check(schema: &Value, value: &Value, path: &str, faults: &mut Vec<String>) {
    let mut within = |measure: f64, least: &str, most: &str, unit: &str| {
        if schema[least].as_f64().is_some_and(|least| measure < least) {
            faults.push(match (unit, schema[least].as_u64()) {
                ("", _) | (_, Some(2..)) => format!("{path}: must be at least {}{unit}", schema[least]),
                _ => format!("{path}: cannot be empty"),
            });
        } else if schema[most].as_f64().is_some_and(|most| measure > most) {
            faults.push(format!("{path}: must be at most {}{unit}", schema[most]));
        }
    };
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(number) => {
            within(number.as_f64().unwrap_or_default(), "minimum", "maximum", "");
            if !number.is_i64() {
                faults.push(format!("{path}: must be a whole number below 2^63; put a fraction in quotes"));
            }
            "integer"
        }
        Value::String(text) => {
            within(text.chars().count() as f64, "minLength", "maxLength", " characters");
            if let Some(pattern) = schema["pattern"].as_str().filter(|pattern| !matches(pattern, text)) {
                faults.push(format!("{path}: must match {pattern}"));
            }
            "string"
        }
        Value::Array(items) => {
            within(items.len() as f64, "minItems", "maxItems", " items");
            for (index, item) in items.iter().enumerate().filter(|_| schema["items"].is_object()) {
                check(&schema["items"], item, &format!("{path}[{index}]"), faults);
            }
            "array"
        }
        Value::Object(members) => {
            within(members.len() as f64, "minProperties", "maxProperties", " entries");
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let absent = required.filter(|name| !members.contains_key(*name));
            faults.extend(absent.map(|name| format!("{path}.{name}: is required")));
            for (name, member) in members {
                let declared = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                if declared.is_object() {
                    check(declared, member, &format!("{path}.{name}"), faults);
                }
            }
            "object"
        }
    };
    if let Some(expected) = schema["type"].as_str().filter(|expected| *expected != kind) {
        faults.push(format!("{path}: must be of type {expected}"));
    }
}
