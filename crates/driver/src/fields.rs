//! Finds drift without comparing values.
//!
//! The API server rewrites values (`0.5` becomes `500m`), so a live object never equals its
//! manifest. But whoever changes or removes a field takes it out of our `managedFields` entry.
//! A child is as we applied it while that entry still has every path of the manifest.

use fleetward_model::FIELD_MANAGER;
use serde_json::{Map, Value, json};

/// Paths that the API server never records as anyone's.
const UNTRACKED: &[&str] = &["apiVersion", "kind", "status"];
const TRACKED_METADATA: &[&str] = &["labels", "annotations", "ownerReferences", "finalizers"];

/// The `FieldsV1` tree of what we applied to `object` and still own.
pub fn managed(object: &Value) -> Option<Value> {
    let entries = object["metadata"]["managedFields"].as_array()?.iter();
    let (ours, others): (Vec<&Value>, Vec<&Value>) = entries.partition(|entry| is_ours(entry));
    let mut tree = ours.first()?["fieldsV1"].clone();
    let others: Vec<&Value> = others.iter().map(|entry| &entry["fieldsV1"]).collect();
    expose_hollow_maps(&mut tree, object, &others);
    Some(tree)
}

/// The `managedFields` of `object`.
pub fn entries(object: &Value) -> impl Iterator<Item = &Value> + Clone {
    let entries = object["metadata"]["managedFields"].as_array();
    entries.into_iter().flatten()
}

/// The field manager that last changed `object`, apart from Fleetward and from its status.
pub fn last_writer(object: &Value) -> Option<&str> {
    let others = entries(object)
        .filter(|entry| entry["manager"] != FIELD_MANAGER && entry["subresource"] != "status");
    others.max_by_key(|entry| entry["time"].as_str())?["manager"].as_str()
}

/// Whether an entry of `managedFields` is the one that our applies make.
pub fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER
        && entry["operation"] == "Apply"
        && entry["subresource"].is_null()
}

/// Such an entry for `object`, which owns the `FieldsV1` tree `fields`.
pub(crate) fn our_entry(object: &Value, fields: Value) -> Value {
    let mut entry =
        json!({ "manager": FIELD_MANAGER, "operation": "Apply", "fieldsType": "FieldsV1" });
    (entry["apiVersion"], entry["fieldsV1"]) = (object["apiVersion"].clone(), fields);
    entry
}

/// Whether others own something in the `spec` of `object` that we do not, replicas apart.
pub fn has_additions(object: &Value) -> bool {
    let Some(ours) = entries(object).find(|entry| is_ours(entry)) else {
        return false;
    };
    let mut theirs = entries(object)
        .filter(|entry| entry["apiVersion"] == ours["apiVersion"])
        .filter_map(|entry| entry["fieldsV1"]["f:spec"].as_object())
        .flatten();
    let ours = &ours["fieldsV1"]["f:spec"];
    theirs.any(|(member, node)| member != "f:replicas" && exceeds(member, node, ours))
}

fn exceeds(member: &str, node: &Value, ours: &Value) -> bool {
    let mut members = node.as_object().into_iter().flatten();
    member != "."
        && ours
            .get(member)
            .is_none_or(|ours| members.any(|(member, node)| exceeds(member, node, ours)))
}

/// In a schemaless object, a map that has lost its last member is recorded like an atomic map,
/// which we would own whole. It gives itself away by being empty, or by others owning its members.
fn expose_hollow_maps(node: &mut Value, live: &Value, others: &[&Value]) {
    let has_members = |node: &Value| node.as_object().is_some_and(|members| !members.is_empty());
    if !has_members(node) {
        if live.is_object() && (!has_members(live) || others.iter().any(|other| has_members(other)))
        {
            *node = json!({ ".": {} });
        }
        return;
    }
    for (member, node) in node.as_object_mut().into_iter().flatten() {
        let live = match member.split_once(':') {
            Some(("f", name)) => live.get(name),
            Some(("k", key)) => {
                let key = serde_json::from_str(key).unwrap_or_default();
                live.as_array()
                    .and_then(|items| items.iter().find(|item| has_key(item, &key)))
            }
            _ => None,
        };
        if let Some(live) = live.filter(|live| live.is_object() || live.is_array()) {
            let others: Vec<&Value> = others
                .iter()
                .filter_map(|other| other.get(member))
                .collect();
            expose_hollow_maps(node, live, &others);
        }
    }
}

/// Whether `managed`, a `FieldsV1` tree, has every path of `manifest`.
pub fn covers(managed: &Value, manifest: &Value) -> bool {
    let mut fields = manifest.as_object().into_iter().flatten();
    fields.all(|(name, value)| match name.as_str() {
        "metadata" => TRACKED_METADATA
            .iter()
            .all(|name| covers_field(&managed["f:metadata"], name, &value[name])),
        name => UNTRACKED.contains(&name) || covers_field(managed, name, value),
    })
}

fn covers_field(parent: &Value, name: &str, value: &Value) -> bool {
    is_blank(value)
        || parent
            .get(format!("f:{name}"))
            .is_some_and(|node| covers_value(node, value))
}

fn covers_value(node: &Value, value: &Value) -> bool {
    // A node with no members stands for the whole value: a scalar, or an atomic list or map.
    let Some(members) = node.as_object().filter(|members| !members.is_empty()) else {
        return true;
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .all(|(name, value)| covers_field(node, name, value)),
        Value::Array(items) => items.iter().all(|item| covers_item(members, item)),
        _ => true,
    }
}

/// List items are recorded by their key fields (`k:{"name":"x"}`) or, in a set, by value (`v:"x"`).
fn covers_item(members: &Map<String, Value>, item: &Value) -> bool {
    members.iter().any(|(member, node)| {
        let parse = |json| serde_json::from_str::<Value>(json).ok();
        match member.split_once(':') {
            Some(("v", json)) => parse(json).as_ref() == Some(item),
            Some(("k", json)) => {
                parse(json).is_some_and(|key| has_key(item, &key)) && covers_value(node, item)
            }
            _ => false,
        }
    })
}

/// A key field that the item leaves out was defaulted by the server, like a port's protocol.
pub fn has_key(item: &Value, key: &Value) -> bool {
    let mut fields = key.as_object().into_iter().flatten();
    fields.all(|(name, value)| item[name].is_null() || item[name] == *value)
}

/// A value that says nothing leaves no dependable trace in the entry.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PORT: &str = r#"k:{"port":80,"protocol":"TCP"}"#;

    fn manifest() -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": { "name": "web", "labels": { "app": "web" }, "finalizers": ["a"] },
            "spec": { "selector": { "app": "web" }, "ports": [{ "port": 80, "name": "http" }], "externalIPs": [] },
        })
    }

    fn managed() -> Value {
        json!({
            "f:metadata": { "f:labels": { "f:app": {} }, "f:finalizers": { r#"v:"a""#: {} } },
            "f:spec": { "f:selector": {}, "f:ports": { PORT: { ".": {}, "f:port": {}, "f:name": {} } } },
        })
    }

    #[test]
    fn defaulted_keys_atomic_maps_and_blanks_are_no_drift() {
        assert!(covers(&managed(), &manifest()));
    }

    #[test]
    fn losing_any_path_is_drift() {
        let port = format!("/f:spec/f:ports/{PORT}");
        for (parent, member) in [
            ("/f:metadata", "f:labels"),
            ("/f:metadata", "f:finalizers"),
            ("/f:spec", "f:selector"),
            ("/f:spec", "f:ports"),
            (&port, "f:name"),
        ] {
            let mut managed = managed();
            managed
                .pointer_mut(parent)
                .unwrap()
                .as_object_mut()
                .unwrap()
                .remove(member)
                .unwrap();
            assert!(!covers(&managed, &manifest()), "{parent}/{member}");
        }
        assert!(!covers(&Value::Null, &manifest()));
    }

    #[test]
    fn a_map_that_has_lost_its_last_member_is_not_taken_for_an_atomic_one() {
        let is_intact = |live: Value, theirs: Value| {
            let entries = json!([
                { "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": { "f:size": {} } },
                { "manager": "someone", "operation": "Update", "fieldsV1": theirs },
            ]);
            let object = json!({ "metadata": { "managedFields": entries }, "size": live });
            covers(
                &super::managed(&object).unwrap(),
                &json!({ "size": { "x": 1 } }),
            )
        };
        assert!(is_intact(json!({ "x": 1 }), json!({})));
        assert!(!is_intact(
            json!({ "x": 2 }),
            json!({ "f:size": { "f:x": {} } })
        ));
        assert!(!is_intact(json!({}), json!({})));
    }

    #[test]
    fn a_list_item_under_another_key_is_drift() {
        let mut manifest = manifest();
        manifest["spec"]["ports"][0]["protocol"] = "UDP".into();
        assert!(!covers(&managed(), &manifest));
    }
}
