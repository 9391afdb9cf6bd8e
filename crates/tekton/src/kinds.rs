//! The kinds that have rules of their own.

use fleetward_driver::{GroupKind, Resource, is_volume};

pub const SET: Resource = Resource::cluster_scoped(
    GroupKind::new("operator.tekton.dev", "TektonInstallerSet"),
    "v1alpha1",
    "tektoninstallersets",
);

pub const CLUSTER_ROLE: GroupKind = GroupKind::new("rbac.authorization.k8s.io", "ClusterRole");
pub const CONFIG_MAP: GroupKind = GroupKind::new("", "ConfigMap");
pub const CRD: GroupKind = GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition");
pub const DEPLOYMENT: GroupKind = GroupKind::new("apps", "Deployment");
pub const JOB: GroupKind = GroupKind::new("batch", "Job");
pub const NAMESPACE: GroupKind = GroupKind::new("", "Namespace");
pub const REPLICA_SET: GroupKind = GroupKind::new("apps", "ReplicaSet");
pub const SECRET: GroupKind = GroupKind::new("", "Secret");
pub const STATEFUL_SET: GroupKind = GroupKind::new("apps", "StatefulSet");

const ADMISSION: &str = "admissionregistration.k8s.io";
pub const MUTATING_WEBHOOKS: GroupKind = GroupKind::new(ADMISSION, "MutatingWebhookConfiguration");
pub const VALIDATING_WEBHOOKS: GroupKind =
    GroupKind::new(ADMISSION, "ValidatingWebhookConfiguration");

/// Whether deleting such an object would take data with it. It is then never deleted.
pub fn is_protected(kind: &GroupKind) -> bool {
    [CRD, NAMESPACE].contains(kind) || is_volume(kind)
}

pub fn is_webhook_configuration(kind: &GroupKind) -> bool {
    [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].contains(kind)
}

pub fn is_workload(kind: &GroupKind) -> bool {
    [DEPLOYMENT, STATEFUL_SET].contains(kind)
}
