//! What an autoscaler makes of a workload's replica count.

use fleetward_driver::{Context, Halt, ObjectRef};
use serde_json::Value;

use crate::workload::condition;

/// The autoscaler that targets a workload.
pub struct Autoscaler {
    min: i64,
    max: i64,
    /// The count that it asks for, if it is scaling.
    desired: Option<i64>,
}

impl Autoscaler {
    pub fn of(context: &Context<'_>, workload: &ObjectRef) -> Result<Option<Self>, Halt> {
        Ok(context.autoscaler_of(workload)?.as_ref().map(Self::read))
    }

    fn read(autoscaler: &Value) -> Self {
        let (spec, status) = (&autoscaler["spec"], &autoscaler["status"]);
        let is_scaling =
            condition(autoscaler, "ScalingActive").is_some_and(|it| it["status"] != "False");
        Self {
            min: spec["minReplicas"].as_i64().unwrap_or(1).max(1),
            max: spec["maxReplicas"].as_i64().unwrap_or(i64::MAX),
            desired: is_scaling.then(|| status["desiredReplicas"].as_i64().unwrap_or(0)),
        }
    }
}

/// Sets the replica count of `workload`. Even the default is set, or scaling by hand would last.
/// Once the autoscaler has set the count itself, the engine leaves this one out.
pub fn set(workload: &mut Value, autoscaler: Option<&Autoscaler>) {
    let Some(spec) = workload["spec"].as_object_mut() else {
        return;
    };
    let count = spec.entry("replicas").or_insert(Value::Null);
    if count.is_null() {
        *count = 1.into();
    }
    if let (Some(listed), Some(Autoscaler { min, max, desired })) = (count.as_i64(), autoscaler) {
        *count = desired.unwrap_or(listed.min(*max)).max(*min).into();
    }
}
