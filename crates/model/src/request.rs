//! The parts of requests to an API server, as values.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Serialize;
use serde_json::Value;

use crate::ObjectRef;

/// The field manager of everything that Fleetward writes.
pub const FIELD_MANAGER: &str = "fleetward";

/// A change to part of an object.
#[derive(Clone, Copy, Debug)]
pub enum Patch<'a> {
    /// A server-side apply that takes over the fields that it sets.
    Apply(&'a Value),
    /// A JSON merge patch.
    Merge(&'a Value),
    /// A JSON merge patch to the status subresource.
    MergeStatus(&'a Value),
}

impl Patch<'_> {
    /// As an apply's resourceVersion: creates an absent object, and conflicts with an existing one.
    pub const CREATE_ONLY: &'static str = "1";
}

/// When a deleted object's dependents go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Propagation {
    /// After it.
    #[default]
    Background,
    /// Before it: it stays until they are gone.
    Foreground,
    /// Never: they stay, without their reference to it.
    Orphan,
}

/// What to watch of a kind.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Only this namespace, and not every one.
    pub namespace: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// Only the object of this name.
    pub name: Option<String>,
    /// Deliver metadata and nothing else.
    pub metadata_only: bool,
}

impl Scope {
    /// The metadata of one object.
    pub fn metadata_of(namespace: Option<&str>, name: &str) -> Self {
        Self {
            namespace: namespace.map(Into::into),
            labels: None,
            name: Some(name.into()),
            metadata_only: true,
        }
    }
}

/// A command for a container. No shell reads it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command {
    /// The pod.
    pub pod: ObjectRef,
    /// The container in it.
    pub container: String,
    /// The program and its arguments.
    pub arguments: Vec<String>,
    /// How many bytes it may print.
    pub output_limit: u64,
}

/// How a command ended.
#[derive(Clone, PartialEq, Eq)]
pub enum Exit {
    /// It succeeded, and printed this.
    Printed(Vec<u8>),
    /// Its exit code was not zero.
    Failed,
    /// It printed more than it may, and was left.
    Overflowed,
}

/// Leaves the output out, since it may be a secret.
impl std::fmt::Debug for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Printed(_) => "Printed(..)",
            Self::Failed => "Failed",
            Self::Overflowed => "Overflowed",
        })
    }
}

/// A rule that allows `verbs` on some resources of one API group.
pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let strings = |items: &[&str]| items.iter().map(ToString::to_string).collect();
    PolicyRule {
        api_groups: Some(strings(&[group])),
        resources: Some(strings(resources)),
        verbs: strings(verbs),
        ..PolicyRule::default()
    }
}
