//! The labels and annotations that KUDO puts on what it applies.

use fleetward_driver::GroupKind;
use serde_json::Value;

use crate::kinds;

pub const OPERATOR: &str = "kudo.dev/operator";
pub const INSTANCE: &str = "kudo.dev/instance";
pub const RUN: &str = "kudo.dev/last-plan-execution-uid";
pub const LAST_APPLIED: &str = "kudo.dev/last-applied-configuration";
pub const DEPENDENCIES_HASH: &str = "kudo.dev/dependencies-hash";

/// Who applies an object, and at which point of which plan.
pub struct Decoration<'a> {
    pub instance: &'a str,
    pub operator: &'a str,
    pub version: &'a str,
    pub plan: &'a str,
    pub run: &'a str,
    pub phase: &'a str,
    pub step: &'a str,
}

impl Decoration<'_> {
    /// Pod templates get nothing that changes from run to run, which would restart their pods.
    /// Fails with the name of a field that should be a map and is not.
    pub fn apply(&self, kind: &GroupKind, object: &mut Value) -> Result<(), &'static str> {
        let labels = [
            ("heritage", "kudo"),
            (OPERATOR, self.operator),
            (INSTANCE, self.instance),
        ];
        let position = [
            ("kudo.dev/plan", self.plan),
            ("kudo.dev/phase", self.phase),
            ("kudo.dev/step", self.step),
            (RUN, self.run),
        ];
        set(object, "labels", &labels)?;
        set(object, "annotations", &position)?;
        if let Some(pod) = kinds::pod_template(kind).and_then(|path| object.pointer_mut(path)) {
            set(pod, "labels", &labels)?;
            set(
                pod,
                "annotations",
                &[("kudo.dev/operator-version", self.version)],
            )?;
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
}

/// Adds `entries` to the labels or annotations of `owner`.
pub fn set(
    owner: &mut Value,
    field: &'static str,
    entries: &[(&str, &str)],
) -> Result<(), &'static str> {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !is_map(owner) || !is_map(&owner["metadata"]) {
        return Err("metadata");
    }
    let map = &mut owner["metadata"][field];
    if !is_map(map) {
        return Err(field);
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
