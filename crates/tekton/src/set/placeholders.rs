//! Takes out of a manifest what stands for no value.
//!
//! The operator creates an object once, and others then fill it in. An apply would claim these
//! fields, and wipe what the others have put there.

use fleetward_driver::GroupKind;
use serde_json::Value;

use crate::kinds;

/// In these maps of text, a create reads a null as an empty string.
const TEXT_MAPS: &[&str] = &[
    "annotations",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
    "selector",
    "stringData",
];

/// Nothing, and the line break that generators write where a value is required.
const EMPTY_BUNDLES: &[&str] = &["", "Cg=="];

pub fn remove(kind: &GroupKind, manifest: &mut Value) {
    remove_blanks(manifest, false);
    // Kubernetes overwrites the rules of such a role, whatever they are.
    if *kind == kinds::CLUSTER_ROLE
        && let Value::Object(role) = manifest
        && role.contains_key("aggregationRule")
    {
        role.remove("rules");
    }
    if kinds::is_webhook_configuration(kind) {
        let webhooks = manifest.get_mut("webhooks").and_then(Value::as_array_mut);
        let webhooks = webhooks.into_iter().flatten();
        for webhook in webhooks.filter_map(Value::as_object_mut) {
            webhook.retain(|_, field| !field.as_array().is_some_and(Vec::is_empty));
        }
    }
}

fn remove_blanks(value: &mut Value, is_text_map: bool) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            remove_blanks(field, TEXT_MAPS.contains(&&**name));
            let is_empty_bundle = name == "caBundle" && EMPTY_BUNDLES.iter().any(|it| field == it);
            is_text_map || !(field.is_null() || is_empty_bundle)
        }),
        Value::Array(items) => items.iter_mut().for_each(|it| remove_blanks(it, false)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn blanks_that_mean_something_stay() {
        let meant = json!({
            "data": { "empty": null, "caBundle": "" },
            "rules": [],
            "spec": { "volumes": [{ "emptyDir": {} }], "caBundle": "YQ==" },
        });
        let mut manifest = meant.clone();
        manifest["spec"]["volumes"][0]["secret"] = Value::Null;
        remove(&kinds::CLUSTER_ROLE, &mut manifest);
        assert_eq!(manifest, meant);
    }
}
