//! A parent's status: the operator's conditions, and the kstatus conventions beside them.

use fleetward_driver::{
    Condition, Instance, Readiness, State,
    conditions::{self, set_standard},
    control::VERSIONS,
};
use jiff::Timestamp;
use serde_json::Value;

/// The status after a reconcile that ended in `readiness`. `steps` are the types of its conditions,
/// in order, which are also the names of its stages.
pub fn after(instance: &Instance, steps: &[&str], readiness: &Readiness, now: Timestamp) -> Value {
    let (mut status, generation) = (instance.status(), instance.generation());
    set_standard(&mut status, readiness, generation, now);
    let reached = match readiness
        .stage
        .and_then(|stage| steps.iter().position(|it| *it == stage))
    {
        _ if readiness.state == State::Ready => steps.len(),
        reached => reached.unwrap_or(0),
    };
    let passed = Readiness::ready();
    for (position, kind) in steps.iter().enumerate() {
        let condition = match position {
            _ if position < reached => Condition::ready(&passed, generation),
            _ if position == reached => Condition::ready(readiness, generation),
            // A step that has not been reached keeps its value.
            _ if conditions::find(&status, kind).is_null() => Condition {
                status: None,
                message: "",
                ..Condition::ready(readiness, generation)
            },
            _ => continue,
        };
        Condition { kind, ..condition }.set(&mut status, now);
    }
    annotate(&mut status, VERSIONS, instance.annotation(VERSIONS));
    status
}

/// Sets or removes an entry of `status.annotations`.
pub fn annotate(status: &mut Value, key: &str, value: Option<&str>) {
    match (value, status.get_mut("annotations")) {
        (Some(value), _) => status["annotations"][key] = value.into(),
        (None, Some(Value::Object(annotations))) => drop(annotations.remove(key)),
        (None, _) => {}
    }
}
