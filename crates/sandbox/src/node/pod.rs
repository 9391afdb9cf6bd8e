//! The status of Pods, and what a scheduler and a kubelet would do about them.

use k8s_openapi::{
    api::core::v1::{Pod, PodCondition, PodSpec},
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::workload::{Action, Outcome, Workload};

impl Workload for Pod {
    fn pod_spec(&self) -> Option<&PodSpec> {
        self.spec.as_ref()
    }

    fn action(&self) -> Option<Action> {
        match self.metadata.deletion_grace_period_seconds {
            Some(0) => None,
            Some(_) => Some(Action::Remove),
            None => (self.spec.as_ref()?.node_name.is_none()).then_some(Action::Bind),
        }
    }

    /// It gets no IP address, so that the API server has nothing to dial but the kubelet.
    fn settle(&mut self, outcome: Outcome, now: &Time) {
        let status = self.status.get_or_insert_default();
        let (phase, ready) = match outcome {
            Outcome::Succeed => ("Running", "True"),
            Outcome::Hang => ("Pending", "False"),
            Outcome::Fail => ("Failed", "False"),
        };
        let conditions = status.conditions.get_or_insert_default();
        let is_settled = status.phase.as_deref() == Some(phase)
            && (conditions.iter()).any(|it| it.type_ == "Ready" && it.status == ready);
        if is_settled || matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
            return;
        }
        conditions.retain(|it| it.type_ != "Ready");
        conditions.push(PodCondition {
            type_: "Ready".into(),
            status: ready.into(),
            last_transition_time: Some(now.clone()),
            ..PodCondition::default()
        });
        status.phase = Some(phase.into());
    }
}
