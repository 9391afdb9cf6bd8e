//! The kinds that a set treats in a way of their own.

use fleetward_driver::{GroupKind, Resource, crd::CRDS};

/// The set itself.
pub const SET: Resource = Resource::namespaced(
    GroupKind::new("fleetward.io", "ManifestSet"),
    "v1alpha1",
    "manifestsets",
);
/// What writes sets. It is no instance, and no confined set may list one.
pub const ROLLOUT: Resource = Resource::namespaced(
    GroupKind::new("fleetward.io", "FleetRollout"),
    "v1alpha1",
    "fleetrollouts",
);
/// A release of a Helm chart.
pub const CHART_RELEASE: Resource = Resource::namespaced(
    GroupKind::new("fleetward.io", "ChartRelease"),
    "v1alpha1",
    "chartreleases",
);
/// Secrets.
pub const SECRETS: Resource = Resource::namespaced(GroupKind::new("", "Secret"), "v1", "secrets");
/// ConfigMaps.
pub const CONFIG_MAPS: Resource =
    Resource::namespaced(GroupKind::new("", "ConfigMap"), "v1", "configmaps");
pub(crate) const JOB: GroupKind = GroupKind::new("batch", "Job");

/// What objects of a kind are to the others, in the order in which they are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// CRDs and Namespaces. They hold others' data, and so are never deleted.
    Definition,
    /// Kubernetes' other kinds, such as accounts, settings and Services.
    Support,
    /// They run once. One may wait for a webhook, so webhooks do not wait for them.
    Job,
    /// They keep pods running.
    Workload,
    /// Custom resources, whose controller may be among the workloads.
    Custom,
    /// They send requests to a workload, and would block the cluster without it.
    Webhook,
}

impl Role {
    /// The role of `kind`.
    pub fn of(kind: &GroupKind) -> Self {
        match (&*kind.group, &*kind.kind) {
            _ if *kind == CRDS.kind => Self::Definition,
            ("", "Namespace") => Self::Definition,
            ("batch", "Job" | "CronJob") | ("", "Pod") => Self::Job,
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => Self::Workload,
            (
                "admissionregistration.k8s.io",
                "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
            )
            | ("apiregistration.k8s.io", "APIService") => Self::Webhook,
            (group, _) if !group.contains('.') || group.ends_with(".k8s.io") => Self::Support,
            _ => Self::Custom,
        }
    }
}
