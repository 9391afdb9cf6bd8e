//! The kinds that the driver treats specially, and what workers need to be allowed.

use fleetward_driver::{GroupKind, rule};
use k8s_openapi::api::rbac::v1::PolicyRule;

pub const CONFIG_MAP: GroupKind = GroupKind::new("", "ConfigMap");
pub const CRD: GroupKind = GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition");
pub const JOB: GroupKind = GroupKind::new("batch", "Job");
pub const NAMESPACE: GroupKind = GroupKind::new("", "Namespace");
pub const POD: GroupKind = GroupKind::new("", "Pod");
pub const SECRET: GroupKind = GroupKind::new("", "Secret");

/// A kind's group and name, to match on.
pub fn parts(kind: &GroupKind) -> (&str, &str) {
    (&kind.group, &kind.kind)
}

/// The fields that lead to the pod template, in objects of a kind that has one.
pub fn pod_template(kind: &GroupKind) -> Option<&'static str> {
    match parts(kind) {
        ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some("/spec/template"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

/// A package can hold objects of any kind, roles and their bindings included.
pub fn permissions() -> Vec<PolicyRule> {
    let verbs = ["get", "list", "watch", "create", "patch", "delete"];
    let roles = ["roles", "clusterroles"];
    vec![
        rule("*", &["*"], &verbs),
        rule("rbac.authorization.k8s.io", &roles, &["bind", "escalate"]),
    ]
}
