//! An instance's status: the operator's two fields, and a `Ready` condition that says why.

use fleetward_driver::{Condition, Instance, Readiness, Record, State};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::images::Pins;

/// The status after a reconcile that ended in `readiness`. It never reads the spec, which may be
/// what is wrong.
pub fn after(instance: &Instance, record: &Record, readiness: &Readiness, now: Timestamp) -> Value {
    let mut status = instance.status();
    Condition::ready(readiness, instance.generation()).set(&mut status, now);
    status["phase"] = match readiness.state {
        State::Ready => "Running",
        State::Failed => "Failed",
        _ => "",
    }
    .into();
    status["version"] = record.state::<Pins>().version().into();
    status["observedGeneration"] = instance.generation().into();
    let waiting = waiting(&status["waiting"], readiness, now);
    if let Value::Object(fields) = &mut status {
        fields.remove("waiting");
        fields.extend(waiting.map(|waiting| ("waiting".into(), waiting)));
    }
    status
}

/// The stage that holds the instance up, and since when it has.
fn waiting(before: &Value, readiness: &Readiness, now: Timestamp) -> Option<Value> {
    let stage = readiness.stage?;
    Some(if before["stage"] == stage {
        before.clone()
    } else {
        json!({ "stage": stage, "since": now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string() })
    })
}
