//! The status of a Deployment, a StatefulSet and a DaemonSet.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::{
    api::{
        apps::v1::{
            DaemonSet, DaemonSetStatus, Deployment, DeploymentCondition, DeploymentStatus,
            StatefulSet, StatefulSetStatus,
        },
        core::v1::PodSpec,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;
use strum::EnumMessage;

use self::Reason::{
    MinimumReplicasAvailable, MinimumReplicasUnavailable, NewReplicaSetAvailable,
    ProgressDeadlineExceeded, ReplicaSetUpdated,
};
use super::workload::{Outcome, Workload, count};

impl Workload for Deployment {
    fn pod_spec(&self) -> Option<&PodSpec> {
        self.spec.as_ref()?.template.spec.as_ref()
    }

    fn settle(&mut self, outcome: Outcome, now: &Time) {
        let wanted = self.spec.as_ref().and_then(|it| it.replicas).unwrap_or(1);
        let ready = ready_pods(wanted, outcome);
        let reasons = if ready == wanted {
            [MinimumReplicasAvailable, NewReplicaSetAvailable]
        } else if outcome == Outcome::Fail {
            [MinimumReplicasUnavailable, ProgressDeadlineExceeded]
        } else {
            [MinimumReplicasUnavailable, ReplicaSetUpdated]
        };
        let before = self.status.take().and_then(|status| status.conditions);
        let before = before.unwrap_or_default();
        self.status = Some(DeploymentStatus {
            observed_generation: self.metadata.generation,
            replicas: count(wanted),
            updated_replicas: count(wanted),
            ready_replicas: count(ready),
            available_replicas: count(ready),
            unavailable_replicas: count(wanted - ready),
            conditions: Some(reasons.map(|it| it.condition(&before, now)).into()),
            ..DeploymentStatus::default()
        });
    }
}

/// The reason of one of a Deployment's conditions.
#[derive(Clone, Copy, strum::IntoStaticStr, EnumMessage)]
enum Reason {
    #[strum(message = "Deployment has minimum availability.")]
    MinimumReplicasAvailable,
    #[strum(message = "Deployment does not have minimum availability.")]
    MinimumReplicasUnavailable,
    #[strum(message = "ReplicaSet has successfully progressed.")]
    NewReplicaSetAvailable,
    #[strum(message = "ReplicaSet is progressing.")]
    ReplicaSetUpdated,
    #[strum(message = "ReplicaSet has timed out progressing.")]
    ProgressDeadlineExceeded,
}

impl Reason {
    /// The condition, keeping the timestamps from `before` for whatever has not changed.
    fn condition(self, before: &[DeploymentCondition], now: &Time) -> DeploymentCondition {
        let reason: &str = self.into();
        let (type_, status) = match self {
            MinimumReplicasAvailable => ("Available", "True"),
            MinimumReplicasUnavailable => ("Available", "False"),
            NewReplicaSetAvailable | ReplicaSetUpdated => ("Progressing", "True"),
            ProgressDeadlineExceeded => ("Progressing", "False"),
        };
        let same_status = (before.iter()).find(|it| it.type_ == type_ && it.status == status);
        let same_reason = same_status.filter(|it| it.reason.as_deref() == Some(reason));
        let transitioned = same_status.and_then(|it| it.last_transition_time.as_ref());
        let updated = same_reason.and_then(|it| it.last_update_time.as_ref());
        DeploymentCondition {
            type_: type_.into(),
            status: status.into(),
            reason: Some(reason.into()),
            message: self.get_message().map(Into::into),
            last_transition_time: Some(transitioned.unwrap_or(now).clone()),
            last_update_time: Some(updated.unwrap_or(now).clone()),
        }
    }
}

impl Workload for StatefulSet {
    fn pod_spec(&self) -> Option<&PodSpec> {
        self.spec.as_ref()?.template.spec.as_ref()
    }

    fn settle(&mut self, outcome: Outcome, _now: &Time) {
        let wanted = self.spec.as_ref().and_then(|it| it.replicas).unwrap_or(1);
        let ready = ready_pods(wanted, outcome);
        let update = revision(self);
        // The current revision catches up only when the rollout is complete.
        let current = self
            .status
            .take()
            .and_then(|status| status.current_revision)
            .filter(|_| ready < wanted)
            .unwrap_or_else(|| update.clone());

        self.status = Some(StatefulSetStatus {
            observed_generation: self.metadata.generation,
            replicas: wanted,
            updated_replicas: count(wanted),
            current_replicas: count(wanted).filter(|_| current == update),
            ready_replicas: count(ready),
            // Unlike the other counts, the server returns this one even when it is zero.
            available_replicas: Some(ready),
            current_revision: Some(current),
            update_revision: Some(update),
            ..StatefulSetStatus::default()
        });
    }
}

/// A name that changes exactly when the pod template does.
fn revision(set: &StatefulSet) -> String {
    let mut hasher = DefaultHasher::new();
    format!("{:?}", set.spec.as_ref().map(|spec| &spec.template)).hash(&mut hasher);
    format!("{}-{:x}", set.name_any(), hasher.finish())
}

impl Workload for DaemonSet {
    fn pod_spec(&self) -> Option<&PodSpec> {
        self.spec.as_ref()?.template.spec.as_ref()
    }

    fn settle(&mut self, outcome: Outcome, _now: &Time) {
        const NODES: i32 = 1;
        let ready = ready_pods(NODES, outcome);
        self.status = Some(DaemonSetStatus {
            observed_generation: self.metadata.generation,
            desired_number_scheduled: NODES,
            current_number_scheduled: NODES,
            updated_number_scheduled: count(NODES),
            number_ready: ready,
            number_available: count(ready),
            number_unavailable: count(NODES - ready),
            ..DaemonSetStatus::default()
        });
    }
}

fn ready_pods(wanted: i32, outcome: Outcome) -> i32 {
    if outcome == Outcome::Succeed {
        wanted
    } else {
        0
    }
}
