//! What the engine needs to know of an instance's CRD, which may be someone else's.

use fleetward_driver::conditions;
use fleetward_model::{
    Object,
    control::{self, Control},
};
use serde::Deserialize;
use serde_json::Value;

/// The CRD of one kind of instance.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Definition {
    /// Instances can be listed in the driver's version.
    pub served: bool,
    pub control: Control,
    /// If every instance is paused, the note on that.
    pub pause_note: Option<String>,
    /// `None` if the CRD keeps no status.
    status_schema: Option<Value>,
}

// The spec's schema can be a megabyte, so only these parts are decoded.
#[derive(Default, Deserialize)]
struct Crd {
    spec: CrdSpec,
    #[serde(default)]
    status: Value,
}

#[derive(Default, Deserialize)]
struct CrdSpec {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
    #[serde(default)]
    subresources: Value,
    schema: Validation,
}

#[derive(Deserialize)]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    root: RootSchema,
}

#[derive(Deserialize)]
struct RootSchema {
    #[serde(default)]
    properties: RootProperties,
    #[serde(default, rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
}

#[derive(Default, Deserialize)]
struct RootProperties {
    status: Option<Value>,
}

impl Definition {
    pub fn of(object: &Object, version: &str) -> Self {
        let crd: Crd = object.decode().unwrap_or_default();
        let established = conditions::find(&crd.status, "Established")["status"] == "True";
        let mut versions = crd.spec.versions.into_iter();
        let version = versions.find(|found| found.name == version && found.served);
        let served = established && version.is_some();
        let root = version
            .filter(|version| version.subresources["status"].is_object())
            .map(|version| version.schema.root);
        let status_schema = root.and_then(|root| {
            root.properties
                .status
                .or(root.preserves_unknown.then_some(Value::Bool(true)))
        });
        Self {
            served,
            control: Control::of(object),
            pause_note: control::pause_note(object),
            status_schema,
        }
    }

    /// `status` as the API server would store it. Comparing with anything more would make every
    /// reconcile write.
    pub fn storable(&self, mut status: Value) -> Option<Value> {
        prune(&mut status, self.status_schema.as_ref()?);
        Some(status)
    }
}

/// Drops what a structural schema does not know. The schema `true` knows everything.
fn prune(value: &mut Value, schema: &Value) {
    match value {
        _ if *schema == true => {}
        Value::Object(fields) => fields.retain(|name, value| {
            let known = schema["properties"]
                .get(name)
                .or_else(|| schema.get("additionalProperties"));
            if let Some(schema) = known {
                prune(value, schema);
            }
            known.is_some() || schema["x-kubernetes-preserve-unknown-fields"] == true
        }),
        Value::Array(items) if schema["items"].is_object() => {
            for item in items {
                prune(item, &schema["items"]);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn storable(root: &Value, subresources: &Value) -> Option<Value> {
        let version = json!({ "name": "v1", "served": true, "subresources": subresources, "schema": { "openAPIV3Schema": root } });
        let crd = Object::try_from(&json!({ "metadata": {}, "spec": { "versions": [version] } }))
            .unwrap();
        Definition::of(&crd, "v1").storable(
            json!({ "phase": "Running", "conditions": [{ "type": "Ready", "reason": "Ready" }] }),
        )
    }

    #[test]
    fn status_is_cut_down_to_what_the_crd_keeps() {
        let with_status = json!({ "status": {} });
        let under = |status: Value| {
            storable(&json!({ "properties": { "status": status } }), &with_status).unwrap()
        };
        assert_eq!(
            under(json!({ "properties": { "phase": {} } })),
            json!({ "phase": "Running" })
        );
        let types_only = json!({ "properties": { "conditions": { "items": { "properties": { "type": {} } } } } });
        assert_eq!(
            under(types_only),
            json!({ "conditions": [{ "type": "Ready" }] })
        );

        let open = json!({ "x-kubernetes-preserve-unknown-fields": true });
        assert_eq!(under(open.clone())["conditions"][0]["reason"], "Ready");
        assert_eq!(storable(&open, &with_status), Some(under(open.clone())));
        assert_eq!(storable(&open, &json!({})), None);
    }
}
