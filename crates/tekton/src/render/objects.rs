//! Finds and edits the parts of a release's objects.
//!
//! Indexing assumes their shapes, which [`check_shape`] and the spec's checks have made sure of.

use fleetward_driver::{Child, Invalid};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::ConfigMap,
};
use serde_json::Value;

use crate::spec::is_a;

/// Whether `object` can be edited here.
pub fn check_shape(object: &Value) -> Result<(), Invalid> {
    match &*Child::reference_in(object)?.kind.kind {
        "ConfigMap" => is_a::<ConfigMap>(object),
        "Deployment" => is_a::<Deployment>(object),
        "StatefulSet" => is_a::<StatefulSet>(object),
        "HorizontalPodAutoscaler" => is_a::<HorizontalPodAutoscaler>(object),
        _ => Ok(()),
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn is_workload(object: &Value) -> bool {
    object["kind"] == "Deployment" || object["kind"] == "StatefulSet"
}

pub fn named<'a>(objects: &'a mut [Value], kind: &str, name: &str) -> Option<&'a mut Value> {
    (objects.iter_mut()).find(|it| it["kind"] == kind && name_of(it) == name)
}

pub fn pod_of(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]
}

pub fn container<'a>(workload: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    items_at(pod_of(workload), "/containers").find(|it| it["name"] == name)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn items_at<'a>(
    value: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    (value.pointer_mut(pointer).and_then(Value::as_array_mut))
        .into_iter()
        .flatten()
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// Whether `value` is more than what Go writes for a field that nobody has set.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => true,
    }
}

/// Replaces each of `fields` in `target` that is [set](is_set) in `source`.
pub fn copy(target: &mut Value, source: &Value, fields: &[&str]) {
    for field in fields.iter().filter(|it| is_set(&source[it])) {
        target[field] = source[field].clone();
    }
}

/// Adds the entries of the map `field` of `source` to that of `target`.
pub fn merge(target: &mut Value, source: &Value, field: &str) {
    for (key, value) in entries(&source[field]) {
        target[field][key] = value.clone();
    }
}

/// Adds `data` to the ConfigMap `name`, if the release has it.
pub fn configure(
    objects: &mut [Value],
    name: &str,
    data: impl IntoIterator<Item = (String, String)>,
) {
    if let Some(config_map) = named(objects, "ConfigMap", name) {
        for (key, value) in data {
            config_map["data"][key] = value.into();
        }
    }
}

/// Puts `item` into the list `field` of `parent`, in place of any with the same name.
pub fn put(parent: &mut Value, field: &str, item: Value) {
    let name = |it: &Value| it.get("name").unwrap_or(&it["metadata"]["name"]).clone();
    let mut list: Vec<_> = items(&parent[field]).cloned().collect();
    match list.iter_mut().find(|it| name(it) == name(&item)) {
        Some(earlier) => *earlier = item,
        None => list.push(item),
    }
    parent[field] = list.into();
}
