//! The labels and annotations that KUDO puts on what it applies.

use fleetward_driver::GroupKind;
use serde_json::Value;

use crate::{
    kinds,
    memory::Run,
    spec::{OperatorVersionSpec, Place},
};

pub const OPERATOR: &str = "kudo.dev/operator";
pub const INSTANCE: &str = "kudo.dev/instance";
pub const RUN: &str = "kudo.dev/last-plan-execution-uid";
pub const LAST_APPLIED: &str = "kudo.dev/last-applied-configuration";
pub const DEPENDENCIES_HASH: &str = "kudo.dev/dependencies-hash";
/// Marks the pod of a `Pipe` task.
pub const PIPE_POD: &str = "kudo.dev/pipepod";
const VERSION: &str = "kudo.dev/operator-version";

/// Says on `object` who applies it, and at which point of which plan. Pod templates get nothing that
/// changes from run to run, which would restart their pods.
pub fn apply(
    object: &mut Value,
    kind: &GroupKind,
    instance: &str,
    version: &OperatorVersionSpec,
    run: &Run,
    place: Place<'_>,
) -> Result<(), String> {
    let labels = [
        ("heritage", "kudo"),
        (OPERATOR, &version.operator.name),
        (INSTANCE, instance),
    ];
    let position = [
        ("kudo.dev/plan", &*run.plan),
        ("kudo.dev/phase", place.phase),
        ("kudo.dev/step", place.step),
        (RUN, &run.uid),
    ];
    set(object, "labels", &labels)?;
    set(object, "annotations", &position)?;
    if let Some(pod) = kinds::pod_template(kind).and_then(|path| object.pointer_mut(path)) {
        set(pod, "labels", &labels)?;
        set(pod, "annotations", &[(VERSION, &version.version)])?;
    }
    if kinds::parts(kind) == ("apps", "StatefulSet")
        && let Some(Value::Array(claims)) = object.pointer_mut("/spec/volumeClaimTemplates")
    {
        for claim in claims {
            set(claim, "labels", &labels)?;
        }
    }
    Ok(())
}

/// Adds `entries` to the labels or annotations of `owner`.
pub fn set(owner: &mut Value, field: &str, entries: &[(&str, &str)]) -> Result<(), String> {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !is_map(owner) || !is_map(&owner["metadata"]) {
        return Err("metadata must be a map".into());
    }
    let map = &mut owner["metadata"][field];
    if !is_map(map) {
        return Err(format!("{field} must be a map"));
    }
    for (key, value) in entries {
        map[key] = (*value).into();
    }
    Ok(())
}

/// The value of an annotation of `object`.
pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// What a plan applied to `object`, going by its annotation.
pub fn last_applied(object: &Value) -> Option<Value> {
    let manifest: Value = serde_json::from_str(annotation(object, LAST_APPLIED)?).ok()?;
    manifest.is_object().then_some(manifest)
}
