//! What a step can do.

use serde::{Deserialize, Serialize};

use super::{is_default, nullable};

/// A named task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// The name by which steps run it.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Its kind, as it was written; see [`Task::kind`].
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// The fields of its kind.
    #[serde(deserialize_with = "nullable")]
    pub spec: TaskSpec,
}

impl Task {
    /// The kind that has exactly the name that was written.
    pub fn kind(&self) -> Option<TaskKind> {
        self.kind.parse().ok()
    }
}

/// The kinds of task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum TaskKind {
    /// Applies objects, and awaits their health.
    Apply,
    /// Deletes objects, and awaits their end.
    Delete,
    /// Applies or deletes, going by a parameter.
    Toggle,
    /// Does nothing, with a chosen outcome.
    Dummy,
    /// Runs a pod, and keeps its files in Secrets or ConfigMaps.
    Pipe,
    /// Installs another operator.
    KudoOperator,
}

/// The fields of every kind of task, side by side.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskSpec {
    /// `Apply`, `Delete` and `Toggle`: the names of templates.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub resources: Vec<String>,
    /// `Toggle`: the boolean parameter.
    #[serde(skip_serializing_if = "is_default")]
    pub parameter: String,
    /// `Dummy`: it fails.
    #[serde(skip_serializing_if = "is_default")]
    pub want_err: bool,
    /// `Dummy`: its failure is fatal.
    #[serde(skip_serializing_if = "is_default")]
    pub fatal: bool,
    /// `Dummy`: it is done.
    #[serde(skip_serializing_if = "is_default")]
    pub done: bool,
    /// `Pipe`: the template of the pod.
    #[serde(skip_serializing_if = "is_default")]
    pub pod: String,
    /// `Pipe`: the files to keep.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub pipe: Vec<PipeEntry>,
    /// `KudoOperator`: the operator's name.
    #[serde(skip_serializing_if = "is_default")]
    pub package: String,
    /// `KudoOperator`: the version of its package.
    #[serde(skip_serializing_if = "is_default")]
    pub operator_version: String,
    /// `KudoOperator`: the version of its application.
    #[serde(skip_serializing_if = "is_default")]
    pub app_version: String,
    /// `KudoOperator`: the name of the child Instance.
    #[serde(skip_serializing_if = "is_default")]
    pub instance_name: String,
    /// `KudoOperator`: the template of the child's parameters.
    #[serde(skip_serializing_if = "is_default")]
    pub parameter_file: String,
}

/// One file that a `Pipe` task keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PipeEntry {
    /// Its key in `.Pipes`.
    #[serde(skip_serializing_if = "is_default")]
    pub key: String,
    /// `Secret` or `ConfigMap`.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// A file that is kept whole.
    #[serde(skip_serializing_if = "is_default")]
    pub file: String,
    /// A file of `NAME=value` lines.
    #[serde(skip_serializing_if = "is_default")]
    pub env_file: String,
}
