//! KUDO marks no parameter as secret, so any value that an Instance sets may be one.

use fleetward_driver::{Instance, Record, Secrets};
use serde_json::json;

use crate::{
    memory::Memory,
    spec::{InstanceSpec, PlanStatus, Values},
};

/// Shorter values are likely to be ordinary words of a message, so they are hidden only if their
/// parameters are named like secrets.
pub const MIN_HIDDEN_BYTES: usize = 6;

/// Adds the values in the spec, and those that plans still run with.
pub fn find(instance: &Instance, record: &Record, secrets: &mut Secrets) {
    let spec: InstanceSpec = instance.spec().unwrap_or_default();
    let accepted = record.state::<Memory>().accepted;
    add(instance, &spec.parameters, secrets);
    add(instance, &accepted.unwrap_or_default().parameters, secrets);
}

/// Hides `values` in the messages of a run, which stay in status after those values have changed.
pub fn hide_in(plan: &mut PlanStatus, instance: &Instance, values: &Values) {
    let mut secrets = Secrets::default();
    add(instance, values, &mut secrets);
    for step in plan.phases.iter_mut().flat_map(|phase| &mut phase.steps) {
        step.message = secrets.hide(&step.message);
    }
    plan.message = secrets.hide(&plan.message);
}

fn add(instance: &Instance, values: &Values, secrets: &mut Secrets) {
    secrets.find_in(&json!(values));
    for value in values.values() {
        let is_public = value == instance.name() || Some(&**value) == instance.namespace();
        if value.len() >= MIN_HIDDEN_BYTES && !is_public {
            secrets.add(value);
        }
    }
}
