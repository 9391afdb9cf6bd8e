//! Status conditions that keep their timestamps while their status stays the same.

use fleetward_model::State;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Readiness;

/// A standard Kubernetes condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition<'a> {
    /// The condition's `type`.
    pub kind: &'a str,
    /// `None` stands for `Unknown`.
    pub status: Option<bool>,
    /// The cause in one CamelCase word.
    pub reason: &'a str,
    /// The cause, for people.
    pub message: &'a str,
    /// The generation that the condition describes.
    pub observed_generation: i64,
}

impl<'a> Condition<'a> {
    /// The `Ready` condition that states `readiness`.
    pub fn ready(readiness: &'a Readiness, observed_generation: i64) -> Self {
        Self {
            kind: "Ready",
            status: Some(readiness.state == State::Ready),
            reason: readiness.reason.as_str(),
            message: &readiness.message,
            observed_generation,
        }
    }

    /// Puts the condition into `status.conditions`, leaving conditions of other types alone.
    pub fn set(&self, status: &mut Value, now: Timestamp) {
        let mut condition = json!({
            "type": self.kind,
            "status": self.status.map_or("Unknown", |status| if status { "True" } else { "False" }),
            "reason": self.reason,
            "message": self.message,
            "observedGeneration": self.observed_generation,
            "lastTransitionTime": now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        });
        if !status.is_object() {
            *status = json!({});
        }
        let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
        match conditions.iter_mut().find(|old| old["type"] == self.kind) {
            Some(old) => {
                if old["status"] == condition["status"] && old["lastTransitionTime"].is_string() {
                    condition["lastTransitionTime"] = old["lastTransitionTime"].take();
                }
                *old = condition;
            }
            None => conditions.push(condition),
        }
        status["conditions"] = conditions.into();
    }
}

/// Puts `readiness` into `status` as the kstatus conventions have it, which Flux and others read:
/// the generation, `Ready`, and `Reconciling` or `Stalled` for as long as either is true.
pub fn set_standard(status: &mut Value, readiness: &Readiness, generation: i64, now: Timestamp) {
    let ready = Condition::ready(readiness, generation);
    ready.set(status, now);
    status["observedGeneration"] = generation.into();
    let is_stalled = readiness.state == State::Failed;
    let is_reconciling = !is_stalled && readiness.state != State::Ready;
    for (kind, is_true) in [("Reconciling", is_reconciling), ("Stalled", is_stalled)] {
        if is_true {
            Condition {
                kind,
                status: Some(true),
                ..ready
            }
            .set(status, now);
        } else if let Some(conditions) = status["conditions"].as_array_mut() {
            conditions.retain(|it| it["type"] != kind);
        }
    }
}

/// The condition of the type `kind` in `status`, or null.
pub fn find<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    (conditions.find(|it| it["type"] == kind)).unwrap_or(&Value::Null)
}

/// What a condition says of its cause.
pub fn explanation(condition: &Value) -> &str {
    let text = |field| condition[field].as_str().filter(|text| !text.is_empty());
    text("message")
        .or_else(|| text("reason"))
        .unwrap_or("no reason given")
}

/// Since when `status` has said that its instance is ready, or that it is not.
pub fn ready_since(status: &Value, is_ready: bool) -> Option<Timestamp> {
    let ready = find(status, "Ready");
    let since = ready["lastTransitionTime"].as_str()?.parse().ok();
    since.filter(|_| (ready["status"] == "True") == is_ready)
}

#[cfg(test)]
mod tests {
    use fleetward_model::Reason;

    use super::*;

    #[test]
    fn the_timestamp_moves_only_with_the_status() {
        let mut status = json!({ "conditions": [{ "type": "Backup", "status": "True" }] });
        let mut set = |readiness: Readiness, second| {
            Condition::ready(&readiness, 1)
                .set(&mut status, Timestamp::from_second(second).unwrap());
            assert_eq!(status["conditions"][0]["type"], "Backup");
            status["conditions"][1]["lastTransitionTime"].clone()
        };
        assert_eq!(
            set(Readiness::new(State::Progressing, Reason::Waiting, "a"), 1),
            "1970-01-01T00:00:01Z"
        );
        assert_eq!(
            set(Readiness::new(State::Failed, Reason::Conflict, "b"), 2),
            "1970-01-01T00:00:01Z"
        );
        assert_eq!(set(Readiness::ready(), 3), "1970-01-01T00:00:03Z");
    }
}
