//! The statuses of a plan's phases and steps, and which steps they let run.

use crate::spec::{PhaseStatus, Plan, PlanStatus, Status, StepStatus};

/// Any other strategy is parallel, even none.
const SERIAL: &str = "serial";

/// A step, by the index of its phase and its own.
pub type Position = (usize, usize);

/// Makes `status` list the phases and steps of `plan`, keeping what it knows of each.
pub fn conform(status: &mut PlanStatus, plan: &Plan) {
    let initial = match status.status {
        Status::Pending | Status::InProgress => Status::Pending,
        _ => Status::NeverRun,
    };
    let mut known = std::mem::take(&mut status.phases);
    for phase in &plan.phases {
        let new = PhaseStatus {
            name: phase.name.clone(),
            status: initial,
            ..PhaseStatus::default()
        };
        let mut phase_status = take(&mut known, |it| it.name == phase.name).unwrap_or(new);
        let mut known = std::mem::take(&mut phase_status.steps);
        let steps = phase.steps.iter().map(|step| {
            take(&mut known, |it| it.name == step.name).unwrap_or_else(|| StepStatus {
                name: step.name.clone(),
                status: initial,
                message: String::new(),
            })
        });
        phase_status.steps = steps.collect();
        status.phases.push(phase_status);
    }
}

/// Counts the plan as complete, with all its phases and steps.
pub fn complete(status: &mut PlanStatus) {
    status.status = Status::Complete;
    for phase in &mut status.phases {
        phase.status = Status::Complete;
        for step in &mut phase.steps {
            step.status = Status::Complete;
        }
    }
}

fn take<T>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) -> Option<T> {
    items.iter().position(test).map(|index| items.remove(index))
}

/// Brings the statuses of the plan and its phases up to those of its steps, and returns the steps
/// that run now. `status` must [`conform`] to `plan`.
pub fn advance(status: &mut PlanStatus, plan: &Plan) -> Vec<Position> {
    let mut running = Vec::new();
    for (index, (phase, phase_status)) in plan.phases.iter().zip(&mut status.phases).enumerate() {
        if phase_status.status != Status::Complete {
            let steps = phase_status.steps.iter().map(|step| step.status);
            phase_status.status = sum(steps.clone());
            for (step, _) in steps.enumerate().filter(|(_, it)| *it != Status::Complete) {
                running.push((index, step));
                if phase.strategy == SERIAL {
                    break;
                }
            }
        }
        if plan.strategy == SERIAL && phase_status.status != Status::Complete {
            break;
        }
    }
    status.status = sum(status.phases.iter().map(|phase| phase.status));
    running
}

/// The status of a whole that has begun, from those of its parts.
fn sum(mut parts: impl Iterator<Item = Status> + Clone) -> Status {
    if parts.clone().any(|part| part == Status::FatalError) {
        Status::FatalError
    } else if parts.all(|part| part == Status::Complete) {
        Status::Complete
    } else {
        Status::InProgress
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::spec::{Phase, Step};

    fn strategy(serial: bool) -> String {
        if serial { "serial" } else { "" }.into()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_step_runs_exactly_when_all_that_it_must_follow_is_complete(
            serial: bool,
            phases in prop::collection::vec((any::<bool>(), 0..4_usize), 0..5),
            choices in prop::collection::vec(any::<prop::sample::Index>(), 16),
        ) {
            let phase = |&(serial, steps)| Phase {
                strategy: strategy(serial),
                steps: vec![Step::default(); steps],
                ..Phase::default()
            };
            let plan = Plan { strategy: strategy(serial), phases: phases.iter().map(phase).collect() };
            let mut left: Vec<Position> = (0..phases.len())
                .flat_map(|phase| (0..phases[phase].1).map(move |step| (phase, step)))
                .collect();
            let mut status = PlanStatus { status: Status::Pending, ..PlanStatus::default() };
            for choice in choices {
                conform(&mut status, &plan);
                let follows = |step: &Position, other: &Position| {
                    other < step && if other.0 == step.0 { phases[step.0].0 } else { serial }
                };
                let mut free = left.clone();
                free.retain(|step| !left.iter().any(|other| follows(step, other)));
                prop_assert_eq!(&advance(&mut status, &plan), &free);
                prop_assert_eq!(status.status == Status::Complete, left.is_empty());
                if !free.is_empty() {
                    let (phase, step) = *choice.get(&free);
                    status.phases[phase].steps[step].status = Status::Complete;
                    left.retain(|other| *other != (phase, step));
                }
            }
        }
    }
}
