//! What a client can tell of an Instance: whether a change will start a plan, and how that has ended.
//!
//! It uses the driver's own rules, so the two cannot disagree.

use std::collections::BTreeSet;

use fleetward_driver::{Invalid, Record, conditions};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    memory::{Accepted, Memory},
    schedule::{Refusal, Schedule},
    spec::{
        InstanceSpec, OPERATOR_VERSION, OperatorVersionSpec, PlanStatus, Reference, Status,
        plans_in,
    },
    status,
    version::Version,
};

/// How far an Instance has come with its spec.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is at rest, and this plan was the last to run.
    Complete(String),
    /// Its plan has failed, or its spec was refused, for this reason.
    Failed(String),
    /// It waits for this.
    Pending(String),
}

/// The OperatorVersion that the Instance's plans run from. Its spec may refer to another, if an
/// upgrade waits or was refused.
pub fn accepted_version(instance: &Value) -> Option<Reference> {
    Some(memory(instance).accepted?.operator_version)
}

/// Whether a plan has yet to end once the `live` Instance, or a new one, is given `spec`. The spec
/// refers to the version `wanted`, and `accepted` is the [`accepted_version`], if that exists.
pub fn foresee(
    live: Option<&Value>,
    accepted: Option<&OperatorVersionSpec>,
    spec: &InstanceSpec,
    wanted: &OperatorVersionSpec,
) -> Result<bool, Invalid> {
    let version = |reference: &Reference, spec: &OperatorVersionSpec| Version {
        reference: OPERATOR_VERSION.kind.object(None, &reference.name),
        spec: spec.clone(),
    };
    let memory = live.map(memory).unwrap_or_default();
    let current = match memory.accepted.as_ref().map(|it| &it.operator_version) {
        Some(before) if *before != spec.operator_version => accepted
            .map(|accepted| version(before, accepted))
            .ok_or_else(|| format!("OperatorVersion {} does not exist", before.name)),
        _ => Ok(version(&spec.operator_version, wanted)),
    };
    let wanted = Ok(version(&spec.operator_version, wanted));
    let mut schedule = Schedule::new(spec.clone(), memory, Timestamp::UNIX_EPOCH, 0);
    match schedule.follow_spec(&wanted, &current) {
        Ok(()) => Ok(!schedule.memory.is_at_rest(&schedule.spec)),
        Err(Refusal::Invalid(invalid)) => Err(invalid),
        Err(Refusal::NoVersion(why)) => Err(Invalid::new("spec.operatorVersion", why)),
    }
}

/// The latest run of each plan, as the Instance's status shows it, in the order of their progress.
pub fn plans(instance: &Value) -> Vec<PlanStatus> {
    let mut plans: Vec<_> = plans_in(&instance["status"]).into_values().collect();
    plans.sort_by_key(|plan| plan.last_updated_timestamp);
    plans
}

/// The UIDs of the runs that have ended.
pub fn finished_runs(instance: &Value) -> BTreeSet<String> {
    let plans = memory(instance).plans.into_values();
    let finished = plans.filter(|plan| plan.status.is_terminal());
    finished.map(|plan| plan.uid).collect()
}

/// How far the Instance has come, taking no run among `superseded` for an answer.
pub fn outcome(instance: &Value, superseded: &BTreeSet<String>) -> Outcome {
    let ready = conditions::find(&instance["status"], "Ready");
    let message = ready["message"].as_str().filter(|it| !it.is_empty());
    let is_current = ready["observedGeneration"] == instance["metadata"]["generation"];
    if is_current && ready["reason"] == "InvalidSpec" {
        return Outcome::Failed(message.unwrap_or_default().into());
    }

    let memory = memory(instance);
    // Status is written after the record, and is what the caller's next command reads.
    let is_settled =
        memory.is_at_rest(&spec_of(instance)) && memory.plans == plans_in(&instance["status"]);
    match memory.latest() {
        Some(plan) if is_settled && !superseded.contains(&plan.uid) => match status::failed(plan) {
            Some(readiness) => Outcome::Failed(readiness.message),
            None => Outcome::Complete(plan.name.clone()),
        },
        _ => Outcome::Pending(message.unwrap_or(UNTOUCHED).into()),
    }
}

const UNTOUCHED: &str = "no plan has begun; see `fleetward get instances`";

/// The driver's memory. One that has not managed the Instance would take it over as it stands.
fn memory(instance: &Value) -> Memory {
    let mut memory = Record::on(instance).state::<Memory>();
    let history = plans_in(&instance["status"]);
    if memory.accepted.is_none() && history.values().any(|it| it.status != Status::NeverRun) {
        memory.accepted = Some(Accepted::of(&spec_of(instance)));
        memory.plans = history;
    }
    memory
}

fn spec_of(instance: &Value) -> InstanceSpec {
    InstanceSpec::deserialize(&instance["spec"]).unwrap_or_default()
}
