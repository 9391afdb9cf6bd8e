//! A set's conditions, as the operator writes them. Its parents read only `Ready`.

use std::collections::BTreeMap;

use fleetward_driver::{Instance, Readiness, Reason, State};
use jiff::Timestamp;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::{protocol, step::Step};

const READY: &str = "Ready";

/// The status after a reconcile that ended in `readiness`.
pub fn after(instance: &Instance, readiness: &Readiness, now: Timestamp) -> Value {
    let before = Conditions::of(&instance.status());
    let mut conditions = before.clone();
    for kind in steps().chain([READY]) {
        let unknown = || json!({ "type": kind, "status": "Unknown" });
        conditions.0.entry(kind.into()).or_insert_with(unknown);
    }
    let step = readiness.stage.and_then(|name| name.parse().ok());
    match step {
        Some(step) => conditions.reach(step, readiness),
        None if readiness.state == State::Ready => conditions.reach(Step::Prune, readiness),
        // The spec as a whole is at fault, and no step was tried.
        None if readiness.state == State::Failed => {
            conditions.fail(READY, &Step::Crds.failure(&readiness.message));
        }
        None => {}
    }
    let mut status = json!({});
    if protocol::has_our_parent(instance) {
        // A request that has failed before the first step says nothing of this generation.
        status["observedGeneration"] = if step.is_none() && readiness.state == State::Progressing {
            instance.status()["observedGeneration"]
                .as_i64()
                .unwrap_or(0)
                .into()
        } else {
            conditions.set(protocol::ROLLED_OUT, rolled_out(step, readiness));
            instance.generation().into()
        };
    } else {
        conditions.0.remove(protocol::ROLLED_OUT);
    }
    status["conditions"] = conditions.stamped(&before, now).into();
    status
}

fn rolled_out(step: Option<Step>, readiness: &Readiness) -> Value {
    match readiness.state {
        state if state == State::Ready || step == Some(Step::Prune) => json!({ "status": "True" }),
        State::Failed => json!({ "status": "False", "message": readiness.message }),
        _ => json!({ "status": "Unknown", "message": readiness.message }),
    }
}

/// The types of the steps' conditions, in the steps' order.
fn steps() -> impl Iterator<Item = &'static str> {
    Step::iter().filter_map(Step::condition)
}

/// By type, which is also their order in status.
#[derive(Clone)]
struct Conditions(BTreeMap<String, Value>);

impl Conditions {
    fn of(status: &Value) -> Self {
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let typed = conditions.filter_map(|it| Some((it["type"].as_str()?.into(), it.clone())));
        Self(typed.collect())
    }

    /// The steps before `reached` have passed, and those after it keep their value.
    fn reach(&mut self, reached: Step, readiness: &Readiness) {
        let passed = Step::iter().filter(|step| *step < reached);
        for kind in passed.filter_map(Step::condition) {
            self.set(kind, json!({ "status": "True" }));
        }
        let waiting = json!({ "status": "Unknown", "message": readiness.message });
        let ready = match reached.condition() {
            Some(kind) if readiness.reason == Reason::AwaitingCrd => self.set(kind, waiting),
            Some(kind) => self.fail(kind, &reached.failure(&readiness.message)),
            None => match steps()
                .map(|kind| &self.0[kind])
                .find(|it| it["status"] != "True")
            {
                // Parents act on `False`, and what is installed works even if a leftover cannot go.
                None if readiness.warnings.is_empty() && readiness.state != State::Failed => {
                    json!({ "status": "True" })
                }
                None => json!({ "status": "True", "message": readiness.message }),
                Some(failed) if failed["status"] == "False" => failed.clone(),
                Some(_) => waiting,
            },
        };
        self.set(READY, ready);
    }

    fn fail(&mut self, kind: &str, message: &str) -> Value {
        let reason = Reason::Error.as_str();
        let failed = json!({ "status": "False", "reason": reason, "message": message });
        self.set(kind, failed)
    }

    fn set(&mut self, kind: &str, mut condition: Value) -> Value {
        condition["type"] = kind.into();
        self.0.insert(kind.into(), condition.clone());
        condition
    }

    /// Each keeps its time from `before` for as long as its status is the same.
    fn stamped(self, before: &Self, now: Timestamp) -> Vec<Value> {
        const TIME: &str = "lastTransitionTime";
        let stamp = |(kind, mut condition): (String, Value)| {
            let same = before
                .0
                .get(&kind)
                .filter(|it| it["status"] == condition["status"]);
            let time = same.and_then(|it| it.get(TIME)).cloned();
            condition[TIME] =
                time.unwrap_or_else(|| now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into());
            condition
        };
        self.0.into_iter().map(stamp).collect()
    }
}
