//! The operator's kinds, and those of their children that have rules of their own.

use fleetward_driver::{GroupKind, ObjectRef, Resource, is_volume};
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

const fn operators(kind: &'static str, plural: &'static str) -> Resource {
    Resource::cluster_scoped(
        GroupKind::new("operator.tekton.dev", kind),
        "v1alpha1",
        plural,
    )
}

pub const SET: Resource = operators("TektonInstallerSet", "tektoninstallersets");

/// One of Tekton's programs, with a kind and releases of its own.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    EnumIter,
    IntoStaticStr,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Component {
    Pipeline,
    Trigger,
    Dashboard,
    Chain,
    Result,
}

/// A kind that makes sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parent {
    Config,
    Component(Component),
}

impl Component {
    /// Of its one instance, and of its section in a `TektonConfig`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Pipeline => "Tekton Pipelines",
            Self::Trigger => "Tekton Triggers",
            Self::Dashboard => "Tekton Dashboard",
            Self::Chain => "Tekton Chains",
            Self::Result => "Tekton Results",
        }
    }

    /// The value of [`OPERAND`] on its objects.
    pub fn operand(self) -> &'static str {
        match self {
            Self::Pipeline => "tektoncd-pipelines",
            Self::Trigger => "tektoncd-triggers",
            Self::Dashboard => "tektoncd-dashboard",
            Self::Chain => "tektoncd-chains",
            Self::Result => "tektoncd-results",
        }
    }

    /// Its one instance.
    pub fn instance(self) -> ObjectRef {
        Parent::Component(self)
            .resource()
            .kind
            .object(None, self.name())
    }
}

impl Parent {
    /// Of its one instance.
    pub fn name(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Component(it) => it.name(),
        }
    }

    pub fn resource(self) -> Resource {
        let (kind, plural, _) = self.names();
        operators(kind, plural)
    }

    /// The operator's, so that either can finish a deletion.
    pub fn finalizer(self) -> &'static str {
        self.names().2
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        macro_rules! named {
            ($kind:literal, $plural:literal) => {
                ($kind, $plural, concat!($plural, ".operator.tekton.dev"))
            };
        }
        match self {
            Self::Config => named!("TektonConfig", "tektonconfigs"),
            Self::Component(Component::Pipeline) => named!("TektonPipeline", "tektonpipelines"),
            Self::Component(Component::Trigger) => named!("TektonTrigger", "tektontriggers"),
            Self::Component(Component::Dashboard) => named!("TektonDashboard", "tektondashboards"),
            Self::Component(Component::Chain) => named!("TektonChain", "tektonchains"),
            Self::Component(Component::Result) => named!("TektonResult", "tektonresults"),
        }
    }
}

/// A ConfigMap that the releases of Pipelines and Chains both have, each with content of its own.
pub const LOGGING: &str = "config-logging";

/// Chains' key.
pub const SIGNING: &str = "signing-secrets";
/// Results' login to its database.
pub const DATABASE: &str = "tekton-results-postgres";
/// Results' certificate.
pub const CERTIFICATE: &str = "tekton-results-tls";

/// The label that says which program an object is part of.
pub const OPERAND: &str = "operator.tekton.dev/operand-name";

pub const CLUSTER_ROLE: GroupKind = GroupKind::new("rbac.authorization.k8s.io", "ClusterRole");
pub const CONFIG_MAP: GroupKind = GroupKind::new("", "ConfigMap");
pub const CRD: GroupKind = GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition");
pub const CRON_JOB: GroupKind = GroupKind::new("batch", "CronJob");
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
