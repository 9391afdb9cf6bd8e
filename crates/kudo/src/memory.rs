//! What the driver keeps in an Instance's record.
//!
//! The record and the spec change in one write, and status only mirrors the record. So whatever in
//! the spec disagrees with the record is a user's doing, and a worker can die between any two writes.

use std::collections::BTreeSet;

use fleetward_driver::{Invalid, Record};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::spec::{InstanceSpec, PlanStatus, Plans, Reference, Values, is_default};

/// All of an object's annotations must fit in 256 KiB.
const MAX_BYTES: usize = 160 * 1024;

/// The driver's state of one Instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// `None` until a first spec has been found valid.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted: Option<Accepted>,
    #[serde(skip_serializing_if = "is_default")]
    pub running: Option<Run>,
    /// The plans that were asked for while another one ran.
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Vec<Request>,
    /// What `status.planStatus` shows.
    #[serde(skip_serializing_if = "is_default")]
    pub plans: Plans,
    /// The revision that the inventory has reached. An earlier one is not to be trusted.
    #[serde(skip_serializing_if = "is_default")]
    pub inventory: u64,
}

/// The spec that plans render from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub operator_version: Reference,
    pub parameters: Values,
}

/// One run of a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub plan: String,
    pub uid: String,
    pub started: Timestamp,
}

/// A plan that awaits its turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub plan: String,
    /// Whether an upgrade, or a change that is not valid yet, was waiting before it.
    pub after_change: bool,
    /// The parameters whose change selected it. None if it was asked for by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: BTreeSet<String>,
}

/// State that a later release stored. Overwriting it would lose some.
#[derive(Debug, PartialEq, Eq)]
pub struct NewerFormat;

impl Accepted {
    pub fn of(spec: &InstanceSpec) -> Self {
        Self {
            operator_version: spec.operator_version.clone(),
            parameters: spec.parameters.clone(),
        }
    }
}

impl Memory {
    pub fn store(&self, record: &mut Record) -> Result<(), Invalid> {
        if is_default(self) {
            return Ok(());
        }
        record.state = json!(self);
        if record.state.to_string().len() > MAX_BYTES {
            let limit = MAX_BYTES / 1024;
            let problem = format!("its parameters and its plans' status exceed {limit} KiB");
            return Err(Invalid::new("spec", problem));
        }
        Ok(())
    }

    /// Whether `spec` is the one that plans render from.
    pub fn has_accepted(&self, spec: &InstanceSpec) -> bool {
        self.accepted == Some(Accepted::of(spec))
    }

    /// Whether no plan runs, and `spec` asks for none.
    pub fn is_at_rest(&self, spec: &InstanceSpec) -> bool {
        self.has_accepted(spec)
            && self.running.is_none()
            && self.queue.is_empty()
            && spec.plan_execution.plan_name.is_empty()
    }

    pub fn is_running(&self, plan: &str) -> bool {
        self.running.as_ref().is_some_and(|run| run.plan == plan)
    }

    /// The plan that made progress last.
    pub fn latest(&self) -> Option<&PlanStatus> {
        let plans = self.plans.values();
        plans.max_by_key(|plan| plan.last_updated_timestamp)
    }

    /// Notes that `plan` has made progress, and returns its status. Clients find the latest plan by
    /// these times, so they never tie or go back, whatever the workers' clocks say.
    pub fn touch(&mut self, plan: &str, now: Timestamp) -> &mut PlanStatus {
        let latest = self.latest().and_then(|plan| plan.last_updated_timestamp);
        let next = latest.and_then(|time| time.checked_add(SignedDuration::from_millis(1)).ok());
        let now = Timestamp::from_millisecond(now.as_millisecond()).ok();
        let status = self.plans.entry(plan.into()).or_default();
        plan.clone_into(&mut status.name);
        status.last_updated_timestamp = now.max(next);
        status
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn record(state: Value) -> Record {
        Record {
            state,
            ..Record::default()
        }
    }

    #[test]
    fn format_1_opens_whole() {
        let format_1 = record(json!({
            "format": 1,
            "accepted": { "operatorVersion": { "name": "db-1" }, "parameters": { "size": "3" } },
            "running": { "plan": "deploy", "uid": "u1", "started": "2026-01-01T00:00:00Z" },
            "queue": [{ "plan": "backup", "afterChange": true }, { "plan": "update", "afterChange": false, "parameters": ["size"] }],
            "plans": { "deploy": { "name": "deploy", "status": "PENDING", "uid": "u1" } },
            "inventory": 2,
        }));
        let mut stored = Record::default();
        format_1.state::<Memory>().store(&mut stored).unwrap();
        stored.state["format"] = 1.into();
        assert_eq!(stored, format_1);
    }
}
