//! Helpers for the lists and strings of a pod's JSON.

use serde_json::{Value, json};

/// The kubelet expands `$(NAME)` and turns `$$` into `$`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        other => *other = json!([item]),
    }
}

/// None if it is no list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Adds a volume to a pod's spec, which its first container may read at `folder`.
pub fn mount(pod: &mut Value, volume: Value, folder: &str) {
    let mount = json!({ "name": volume["name"], "mountPath": folder, "readOnly": true });
    push(&mut pod["containers"][0]["volumeMounts"], mount);
    push(&mut pod["volumes"], volume);
}
