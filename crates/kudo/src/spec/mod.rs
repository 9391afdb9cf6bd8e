//! KUDO's three resources, as they are stored.
//!
//! Every field is optional, and an empty one is left out when written. What a task or a parameter
//! must have is checked when it is used, so that one mistake fails only the plans that meet it.

mod instance;
mod operator;
mod parameter;
mod status;
mod task;

use fleetward_driver::{GroupKind, Resource};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use self::{
    instance::{InstanceSpec, PlanExecution, Values},
    operator::{Maintainer, OperatorSpec, OperatorVersionSpec, Phase, Plan, Step},
    parameter::{Parameter, ValueError, ValueType, parse_boolean},
    status::{PhaseStatus, PlanStatus, Status, StepStatus},
    task::{PipeEntry, Task, TaskKind, TaskSpec},
};
pub(crate) use self::{
    operator::Place,
    status::{Plans, plans_in},
};

/// The `apiVersion` of all three resources.
pub const API_VERSION: &str = "kudo.dev/v1beta1";

/// Describes an application.
pub const OPERATOR: Resource = resource("Operator", "operators");
/// One version of an application: its templates, parameters and plans.
pub const OPERATOR_VERSION: Resource = resource("OperatorVersion", "operatorversions");
/// One installation of an application.
pub const INSTANCE: Resource = resource("Instance", "instances");

const fn resource(kind: &'static str, plural: &'static str) -> Resource {
    Resource::namespaced(GroupKind::new("kudo.dev", kind), "v1beta1", plural)
}

/// The CRDs of the three resources.
pub fn crds() -> Vec<Value> {
    [
        include_str!("../../crds/operator.yaml"),
        include_str!("../../crds/operatorversion.yaml"),
        include_str!("../../crds/instance.yaml"),
    ]
    .map(|text| serde_saphyr::from_str(text).expect("the CRD is valid YAML"))
    .into()
}

/// Kubernetes' `ObjectReference`, with no difference between an empty field and an absent one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are Kubernetes' own")]
pub struct Reference {
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub field_path: String,
}

impl Reference {
    /// Refers to `name` in the referrer's own namespace.
    pub fn to(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Go writes an empty list or map as null.
fn nullable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    /// A value with every field that `schema` knows.
    fn filled(schema: &Value) -> Value {
        match (schema["type"].as_str().unwrap(), &schema["properties"]) {
            ("object", Value::Object(fields)) => fields
                .iter()
                .map(|(name, schema)| (name.clone(), filled(schema)))
                .collect(),
            ("object", _) => json!({ "key": filled(&schema["additionalProperties"]) }),
            ("array", _) => json!([filled(&schema["items"])]),
            ("boolean", _) => true.into(),
            _ => "COMPLETE".into(),
        }
    }

    fn assert_round_trip<T: Serialize + DeserializeOwned>(crd: &Value) {
        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let spec = filled(&root["properties"]["spec"]);
        assert_eq!(json!(T::deserialize(&spec).unwrap()), spec);
    }

    #[test]
    fn the_types_keep_every_field_that_the_crds_do() {
        let crds = crds();
        assert_round_trip::<OperatorSpec>(&crds[0]);
        assert_round_trip::<OperatorVersionSpec>(&crds[1]);
        assert_round_trip::<InstanceSpec>(&crds[2]);
        for (crd, resource) in crds.iter().zip([OPERATOR, OPERATOR_VERSION, INSTANCE]) {
            assert_eq!(crd["metadata"]["name"], resource.qualified_name());
        }
    }

    #[test]
    fn what_go_writes_as_null_is_empty() {
        let spec = json!({
            "plans": { "deploy": { "phases": null }, "update": null },
            "tasks": [{ "spec": { "resources": null, "pipe": null } }],
        });
        let spec = OperatorVersionSpec::deserialize(spec).unwrap();
        assert_eq!(spec.plans["deploy"], Plan::default());
        assert_eq!(spec.plans["update"], Plan::default());
        assert_eq!(spec.tasks, [Task::default()]);
    }
}
