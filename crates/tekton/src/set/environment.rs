//! The environment of a workload's containers, as the operator would write it.

use std::collections::BTreeMap;

use fleetward_driver::is_same_environment;
use serde_json::{Value, json};

/// Gives each container of `workload` the cluster's `proxy` variables, and sorts its environment
/// unless one variable depends on another's place.
pub fn complete(workload: &mut Value, proxy: &BTreeMap<&str, String>) {
    let containers = workload.pointer_mut("/spec/template/spec/containers");
    let containers = containers.and_then(Value::as_array_mut).into_iter();
    for container in containers.flatten().filter_map(Value::as_object_mut) {
        let mut listed = match container.remove("env") {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(listed)) => listed,
            // It is for the server to say what is wrong with it.
            Some(malformed) => {
                container.insert("env".into(), malformed);
                continue;
            }
        };
        listed.retain(|variable| !proxy.contains_key(name(variable)));
        let added = (proxy.iter()).map(|(name, value)| json!({ "name": name, "value": value }));
        listed.splice(..0, added);

        let by_name: BTreeMap<_, _> = listed.iter().map(|it| (name(it), it)).collect();
        let sorted: Vec<Value> = by_name.into_values().cloned().collect();
        if is_same_environment(&listed, &sorted) {
            listed = sorted;
        }
        if !listed.is_empty() {
            container.insert("env".into(), listed.into());
        }
    }
}

fn name(variable: &Value) -> &str {
    variable["name"].as_str().unwrap_or_default()
}
