//! An application and its versions.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{Parameter, Reference, Task, TaskSpec, is_default, nullable};

/// The spec of an `Operator`. None of it affects a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorSpec {
    /// What the application is.
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// The release of KUDO that it was written for.
    #[serde(skip_serializing_if = "is_default")]
    pub kudo_version: String,
    /// The release of Kubernetes that it was written for.
    #[serde(skip_serializing_if = "is_default")]
    pub kubernetes_version: String,
    /// Its home page.
    #[serde(skip_serializing_if = "is_default")]
    pub url: String,
    /// The template from which a client can make the namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_manifest: String,
    /// Who looks after the package.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub maintainers: Vec<Maintainer>,
}

/// Someone who looks after a package.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintainer {
    /// Their name.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Their address.
    #[serde(skip_serializing_if = "is_default")]
    pub email: String,
}

/// The spec of an `OperatorVersion`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorVersionSpec {
    /// The `Operator` that this is a version of.
    #[serde(skip_serializing_if = "is_default")]
    pub operator: Reference,
    /// The version of the package.
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    /// The version of the application in it.
    #[serde(skip_serializing_if = "is_default")]
    pub app_version: String,
    /// Go templates, by name.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub templates: BTreeMap<String, String>,
    /// What steps can run.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub tasks: Vec<Task>,
    /// What an Instance can set.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub parameters: Vec<Parameter>,
    /// The plans, by name.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "plans")]
    pub plans: BTreeMap<String, Plan>,
    /// Stored, and not used.
    #[serde(skip_serializing_if = "is_default")]
    pub connection_string: String,
    /// Stored, and not used.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub upgradable_from: Vec<Reference>,
}

impl OperatorVersionSpec {
    /// The name that the `OperatorVersion` of a package has. `app_version` may be empty.
    pub fn name_of(operator: &str, app_version: &str, version: &str) -> String {
        if app_version.is_empty() {
            format!("{operator}-{version}")
        } else {
            format!("{operator}-{app_version}-{version}")
        }
    }

    /// The name of the one that a `KudoOperator` task installs.
    pub(crate) fn name_in(task: &TaskSpec) -> String {
        Self::name_of(&task.package, &task.app_version, &task.operator_version)
    }

    /// The task of that name.
    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name == name)
    }

    /// The parameter of that name.
    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|it| it.name == name)
    }

    /// The variables that all of its templates have.
    pub(crate) fn variables(
        &self,
        instance: &str,
        namespace: Option<&str>,
        values: &Value,
    ) -> Value {
        json!({
            "Name": instance,
            "Namespace": namespace,
            "OperatorName": self.operator.name,
            "OperatorVersion": self.version,
            "AppVersion": self.app_version,
            "Params": values,
        })
    }
}

fn plans<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Plan>, D::Error> {
    let plans: BTreeMap<String, Option<Plan>> = nullable(deserializer)?;
    let or_empty = |(name, plan): (_, Option<_>)| (name, plan.unwrap_or_default());
    Ok(plans.into_iter().map(or_empty).collect())
}

/// One thing that can be done to an Instance, such as `deploy`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// The phases wait for each other only if this is exactly `serial`.
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: String,
    /// Its phases.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub phases: Vec<Phase>,
}

/// A part of a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phase {
    /// Its name in status.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The steps wait for each other only if this is exactly `serial`.
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: String,
    /// Its steps.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub steps: Vec<Step>,
}

/// Tasks that run together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// Its name in status.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The names of its tasks.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub tasks: Vec<String>,
}

/// A task in a step of a plan.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub phase: &'a str,
    pub step: &'a str,
    pub task: &'a str,
}

impl Plan {
    pub(crate) fn places(&self) -> impl Iterator<Item = Place<'_>> {
        self.phases.iter().flat_map(|Phase { name, steps, .. }| {
            steps.iter().flat_map(|step| {
                let (phase, step, tasks) = (&**name, &*step.name, step.tasks.iter());
                tasks.map(move |task| Place { phase, step, task })
            })
        })
    }
}
