//! The steps of an installation, in their order.

use fleetward_driver::GroupKind;
use strum::{EnumIter, EnumString, IntoStaticStr};

use crate::kinds;

/// Installed ahead of whatever lives in a namespace. A ClusterRoleBinding is not, so that it comes
/// with the accounts that it names.
const INSTALLED_EARLY: &[&str] = &[
    "APIService",
    "CertificateSigningRequest",
    "ClusterRole",
    "ComponentStatus",
    "MeshPolicy",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "SelfSubjectAccessReview",
    "SelfSubjectRulesReview",
    "StorageClass",
    "SubjectAccessReview",
    "TokenReview",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

/// The first six apply objects, the next five await them, and the last removes what is left over.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Step {
    Crds,
    ClusterScoped,
    Namespaced,
    Jobs,
    Deployments,
    StatefulSets,
    WebhooksReady,
    ControllersReady,
    JobsComplete,
    DeploymentsReady,
    RolledOut,
    Prune,
}

impl Step {
    /// The step that applies objects of `kind`.
    pub fn applying(kind: &GroupKind) -> Self {
        match kind {
            _ if *kind == kinds::CRD => Self::Crds,
            _ if *kind == kinds::JOB => Self::Jobs,
            _ if *kind == kinds::DEPLOYMENT => Self::Deployments,
            _ if *kind == kinds::STATEFUL_SET => Self::StatefulSets,
            _ if INSTALLED_EARLY.contains(&&*kind.kind) => Self::ClusterScoped,
            _ => Self::Namespaced,
        }
    }

    /// The first step that awaits the Deployment `name`.
    pub fn awaiting_deployment(name: &str) -> Self {
        if name.contains("webhook") {
            Self::WebhooksReady
        } else if name.contains("controller") {
            Self::ControllersReady
        } else {
            Self::DeploymentsReady
        }
    }

    /// The name of its stage, as readiness and traces give it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The type of its condition, if it has one.
    pub fn condition(self) -> Option<&'static str> {
        Some(match self {
            Self::Crds => "CrdsInstalled",
            Self::ClusterScoped => "ClusterScopedResourcesInstalled",
            Self::Namespaced => "NamespaceScopedResourcesInstalled",
            Self::Jobs => "JobsInstalled",
            Self::Deployments => "DeploymentsAvailable",
            Self::StatefulSets => "StatefulSetReady",
            Self::WebhooksReady => "WebhooksReady",
            Self::ControllersReady => "ControllersReady",
            Self::DeploymentsReady => "AllDeploymentsReady",
            Self::JobsComplete | Self::RolledOut | Self::Prune => return None,
        })
    }

    /// The message of its condition when it fails because of `cause`.
    pub fn failure(self, cause: &str) -> String {
        let prefix = match self {
            Self::WebhooksReady => "Webhook",
            Self::ControllersReady => "Controller",
            Self::DeploymentsReady => "Deployment",
            _ => "Install failed with message",
        };
        format!("{prefix}: {cause}")
    }
}
