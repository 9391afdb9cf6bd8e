//! An Instance's plans, as `fleetward describe` shows them.

use std::cmp::Reverse;

use fleetward_driver::{Instance, PlanProgress, State};

use crate::spec::{PhaseStatus, PlanStatus, Status, StepStatus, plans_in};

/// The plans that have run, the latest first. They come from the status and not from the record,
/// so that an Instance which KUDO's own manager runs has them too.
pub fn of(instance: &Instance) -> Vec<PlanProgress> {
    let mut plans: Vec<_> = plans_in(&instance.status()).into_values().collect();
    plans.retain(|plan| plan.status != Status::NeverRun);
    // Timestamps have whole seconds, so they alone could put a finished plan before a running one.
    plans.sort_by_key(|it| (it.status.is_terminal(), Reverse(it.last_updated_timestamp)));

    let step = |it: StepStatus| progress(it.name, it.status, it.message, Vec::new());
    let phase = |it: PhaseStatus| {
        let steps = it.steps.into_iter().map(step);
        progress(it.name, it.status, it.message, steps.collect())
    };
    let plan = |it: PlanStatus| {
        let phases = it.phases.into_iter().map(phase);
        progress(it.name, it.status, it.message, phases.collect())
    };
    plans.into_iter().map(plan).collect()
}

fn progress(
    name: String,
    status: Status,
    message: String,
    parts: Vec<PlanProgress>,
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
        parts,
    }
}
