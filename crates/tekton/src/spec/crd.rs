//! The CRDs of `TektonConfig` and the components.

use serde_json::{Value, json};

use super::kinds::fields_of;
use crate::kinds::Parent;

pub fn crd(parent: Parent) -> Value {
    let (resource, text) = (parent.resource(), json!({ "type": "string" }));
    let kind = &resource.kind.kind;
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let condition = json!({
        "type": "object",
        "required": ["type", "status"],
        "properties": {
            "type": text, "status": text, "reason": text, "message": text, "severity": text,
            "lastTransitionTime": text, "observedGeneration": { "type": "integer" },
        },
    });
    let mut status = json!({
        "observedGeneration": { "type": "integer" },
        "annotations": { "type": "object", "additionalProperties": text },
        "conditions": { "type": "array", "items": condition },
        "version": { "type": "string", "description": "The release that has been rolled out last. For a TektonConfig, that of Pipelines." },
    });
    let description = match parent {
        Parent::Config => {
            status["profile"] = text.clone();
            "A cluster's whole Tekton installation.".into()
        }
        Parent::Component(it) => format!("The installation of {}.", it.title()),
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": resource.qualified_name() },
        "spec": {
            "group": resource.kind.group,
            "scope": "Cluster",
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "plural": resource.plural,
                "singular": kind.to_lowercase(),
            },
            "versions": [{
                "name": resource.version,
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "additionalPrinterColumns": [
                    { "name": "Version", "type": "string", "jsonPath": ".status.version" },
                    { "name": "Ready", "type": "string", "jsonPath": ready("status") },
                    { "name": "Reason", "type": "string", "jsonPath": ready("message") },
                ],
                "schema": { "openAPIV3Schema": {
                    "description": format!("{description} Its name must be {}.", parent.name()),
                    "type": "object",
                    "properties": {
                        "apiVersion": text,
                        "kind": text,
                        "metadata": { "type": "object" },
                        "spec": fields_of(parent).schema(),
                        "status": { "type": "object", "properties": status },
                    },
                } },
            }],
        },
    })
}
