//! An Instance's plans, as `fleetward describe` shows them.

use std::cmp::Reverse;

use fleetward_driver::{Instance, PlanProgress, State};

use crate::spec::{InstanceStatus, PhaseStatus, PlanStatus, Status, StepStatus};

/// The plans that have run, the latest first. They come from the status and not from the record,
/// so that an Instance which KUDO's own manager runs has them too.
pub fn of(instance: &Instance) -> Vec<PlanProgress> {
    let status: InstanceStatus = serde_json::from_value(instance.status()).unwrap_or_default();
    let mut plans: Vec<_> = status.plan_status.into_values().collect();
    plans.retain(|plan| plan.status != Status::NeverRun);
    // Timestamps have whole seconds, so they alone could put a finished plan before a running one.
    plans.sort_by_key(|plan| {
        (
            plan.status.is_terminal(),
            Reverse(plan.last_updated_timestamp),
        )
    });

    let step = |it: StepStatus| progress(it.name, it.status, it.message, []);
    let phase = |it: PhaseStatus| {
        progress(
            it.name,
            it.status,
            it.message,
            it.steps.into_iter().map(step),
        )
    };
    let plan = |it: PlanStatus| {
        progress(
            it.name,
            it.status,
            it.message,
            it.phases.into_iter().map(phase),
        )
    };
    plans.into_iter().map(plan).collect()
}

fn progress(
    name: String,
    status: Status,
    message: String,
    parts: impl IntoIterator<Item = PlanProgress>,
) -> PlanProgress {
    let state = match status {
        Status::NeverRun | Status::Pending => State::Pending,
        Status::InProgress | Status::Error => State::Progressing,
        Status::Complete => State::Ready,
        Status::FatalError => State::Failed,
    };
    PlanProgress {
        name,
        status: status.to_string(),
        state,
        message,
        parts: parts.into_iter().collect(),
    }
}
