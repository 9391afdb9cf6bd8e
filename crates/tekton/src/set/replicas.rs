//! What an autoscaler makes of a workload's replica count.

use fleetward_driver::conditions;
use serde_json::Value;

/// Sets the replica count of `workload`. Even the default is set, or scaling by hand would last.
/// Once `autoscaler` has set the count itself, the engine leaves this one out.
pub fn set(workload: &mut Value, autoscaler: Option<&Value>) {
    let Some(spec) = workload["spec"].as_object_mut() else {
        return;
    };
    let count = spec.entry("replicas").or_insert(Value::Null);
    if count.is_null() {
        *count = 1.into();
    }
    if let Some((listed, autoscaler)) = count.as_i64().zip(autoscaler) {
        let (spec, status) = (&autoscaler["spec"], &autoscaler["status"]);
        let min = spec["minReplicas"].as_i64().unwrap_or(1).max(1);
        let max = spec["maxReplicas"].as_i64().unwrap_or(i64::MAX);
        let active = conditions::find(status, "ScalingActive");
        let is_scaling = !active.is_null() && active["status"] != "False";
        let desired = is_scaling.then(|| status["desiredReplicas"].as_i64().unwrap_or(0));
        *count = desired.unwrap_or(listed.min(max)).max(min).into();
    }
}
