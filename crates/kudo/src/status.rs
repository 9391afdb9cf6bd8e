//! An Instance's status, and the readiness that it comes from.

use fleetward_driver::{Condition, Instance, Readiness, Reason, Record, State, conditions};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    memory::Memory,
    schedule::{DEPLOY, UPDATE, UPGRADE},
    spec::{PlanStatus, Status},
};

pub fn ready() -> Readiness {
    Readiness::new(State::Ready, Reason::ResourcesReady, "")
}

/// `plan` runs, and has come as far as `detail` says.
pub fn running(plan: &str, detail: &str) -> Readiness {
    let changes_application = [DEPLOY, UPDATE, UPGRADE].contains(&plan);
    let reason = if changes_application {
        Reason::PlanInProgress
    } else {
        Reason::OtherPlanInProgress
    };
    Readiness::new(State::Progressing, reason, format!("plan {plan}: {detail}"))
}

/// The readiness of `plan`, if it has failed.
pub fn failed(plan: &PlanStatus) -> Option<Readiness> {
    let mut steps = plan.phases.iter().flat_map(|phase| &phase.steps);
    let step = steps.find(|step| step.status == Status::FatalError);
    let why = step.map_or(&plan.message, |step| &step.message);
    let message = format!("plan {} failed: {why}", plan.name);
    let readiness = Readiness::new(State::Failed, Reason::PlanInFatalError, message);
    (plan.status == Status::FatalError).then_some(readiness)
}

/// There is no OperatorVersion to go on with, for the reason `why`.
pub fn no_version(why: &str) -> Readiness {
    let mut readiness = Readiness::new(State::Progressing, Reason::InvalidOperatorVersion, "");
    readiness.warn(Reason::InvalidOperatorVersion, why);
    readiness
}

/// The whole status after a reconcile that ended in `readiness`.
pub fn after(instance: &Instance, record: &Record, readiness: &Readiness, now: Timestamp) -> Value {
    let mut status = instance.status();
    if !status.is_object() {
        status = json!({});
    }
    let plans = record.state::<Memory>().plans;
    if !plans.is_empty() {
        status["planStatus"] = json!(plans);
    }
    status["observedGeneration"] = instance.generation().into();

    // A backup, say, tells nothing of whether the application is ready.
    let before = &conditions::find(&status, "Ready")["reason"];
    let judgements = [
        Reason::ResourcesReady,
        Reason::ResourceNotReady,
        Reason::PlanInFatalError,
    ];
    let is_judged = judgements.iter().any(|it| before == it.as_str());
    if !(readiness.reason == Reason::OtherPlanInProgress && is_judged) {
        let mut ready = Condition::ready(readiness, instance.generation());
        if let Reason::PlanInProgress | Reason::OtherPlanInProgress | Reason::PlanInFatalError =
            readiness.reason
        {
            ready.status = None;
        }
        ready.set(&mut status, now);
    }
    status
}
