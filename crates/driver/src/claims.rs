//! How several instances hold one [shared](crate::Ownership::Share) child.
//!
//! One owns and writes it. Each other one puts a claim on the child itself, so that the last
//! holder is known even when the instances are on different workers. An owner that leaves removes
//! only its own marks; a claimant then finds the child without an owner, and takes it.

use fleetward_model::{Object, ObjectRef};
use serde_json::{Value, json};

use crate::{
    Child, Instance,
    marks::{self, CLAIM_PREFIX, Owner},
};

/// The instances whose claims are on `object`.
pub fn claimants(reference: &ObjectRef, object: &Object) -> Vec<Owner> {
    let annotations = object.metadata.annotations.iter().flatten();
    annotations
        .filter(|(key, _)| key.starts_with(CLAIM_PREFIX))
        .filter_map(|(_, mark)| Owner::in_mark(mark, reference))
        .collect()
}

/// The merge patch that adds the claim of `instance` to `live`.
pub fn claim(instance: &Instance, child: &Child, live: &Object) -> Value {
    let mark = marks::mark(instance.kind(), instance.uid(), child.reference());
    let mut owners = owners_other_than(instance, live);
    // Or garbage collection would take the child with its owner, before that could release it.
    if child.is_collected_with(instance) {
        owners.push(instance.owner_reference());
    }
    json!({ "metadata": { "annotations": { key(instance): mark }, "ownerReferences": owners } })
}

/// The merge patch that removes every trace of `instance` from `live`.
pub fn release(instance: &Instance, reference: &ObjectRef, live: &Object) -> Value {
    let mut annotations = json!({ key(instance): null });
    let mark = marks::mark(instance.kind(), instance.uid(), reference);
    if live.annotation(marks::MARK) == Some(&mark) {
        annotations[marks::MARK] = Value::Null;
    }
    let owners = owners_other_than(instance, live);
    json!({ "metadata": { "annotations": annotations, "ownerReferences": owners } })
}

fn key(instance: &Instance) -> String {
    format!("{CLAIM_PREFIX}{}", instance.uid())
}

fn owners_other_than(instance: &Instance, live: &Object) -> Vec<Value> {
    let others = live.owners().iter().filter(|it| it.uid != instance.uid());
    others.map(|owner| json!(owner)).collect()
}
