//! Where a task stands in a plan, and the names that follow from that.

use fleetward_driver::Reason;
use serde_json::{Map, Value};

use super::TaskError;
use crate::{
    spec::{OperatorVersionSpec, PipeEntry},
    tasks::{Plan, TaskKind},
};

/// A task in a step of a plan.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub phase: &'a str,
    pub step: &'a str,
    pub task: &'a str,
}

impl<'a> Place<'a> {
    pub fn all(plan: &'a Plan) -> impl Iterator<Item = Self> {
        plan.phases.iter().flat_map(|phase| {
            phase.steps.iter().flat_map(|step| {
                step.tasks.iter().map(|task| Self {
                    phase: &phase.name,
                    step: &step.name,
                    task,
                })
            })
        })
    }
}

/// The object of each pipe key in a plan.
pub fn pipe_names(
    instance: &str,
    plan: &str,
    version: &OperatorVersionSpec,
) -> Result<Map<String, Value>, TaskError> {
    let mut names = Map::new();
    for place in version.plans.get(plan).into_iter().flat_map(Place::all) {
        let task = version.task(place.task);
        let pipes = task.filter(|task| TaskKind::named(&task.kind) == Some(TaskKind::Pipe));
        for PipeEntry { key, .. } in pipes.iter().flat_map(|task| &task.spec.pipe) {
            let name = pipe_name(instance, plan, place, key);
            if names.insert(key.clone(), name.into()).is_some() {
                return Err(TaskError::fatal(
                    Reason::InvalidPlan,
                    format!("it has the pipe key {key} twice"),
                ));
            }
        }
    }
    Ok(names)
}

pub fn pipe_name(instance: &str, plan: &str, place: Place<'_>, key: &str) -> String {
    let parts = [instance, plan, place.phase, place.step, place.task, key];
    let plain = |part: &str| {
        part.to_lowercase()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "")
    };
    parts.map(plain).join(".")
}
