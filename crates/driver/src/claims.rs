//! How several instances hold one [shared](crate::Ownership::Share) child.
//!
//! One owns and writes it. Each other one puts a claim on the child itself, so that the last
//! holder is known even when the instances are on different workers. An owner that leaves removes
//! only its own marks; a claimant then finds the child without an owner, and takes it.

use fleetward_model::{Object, ObjectRef};
use serde_json::{Value, json};

use crate::{
    Child, Instance, fields,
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

/// As [`release`], and if no other instance holds `live`, what we applied becomes `manager`'s. That
/// could otherwise change none of it without a conflict.
pub fn hand_over(
    instance: &Instance,
    reference: &ObjectRef,
    live: &Object,
    manager: &str,
) -> Value {
    let mut patch = release(instance, reference, live);
    if !claimants(reference, live).is_empty()
        || Owner::of(reference, live).is_none_or(|it| it.uid != instance.uid())
    {
        return patch;
    }
    let object: Value = live.decode().unwrap_or_default();
    let kept = fields::entries(&object)
        .filter(|it| it["manager"] != manager || it["operation"] != "Apply");
    let mut entries: Vec<Value> = kept.cloned().collect();
    for entry in entries.iter_mut().filter(|it| fields::is_ours(it)) {
        entry["manager"] = manager.into();
    }
    let metadata = &mut patch["metadata"];
    (
        metadata["managedFields"],
        metadata["labels"][marks::SLOT_LABEL],
    ) = (entries.into(), Value::Null);
    for mark in [
        marks::HASH,
        marks::KEEP,
        marks::SHARED,
        marks::CONTENT,
        marks::LEFT_OUT,
    ] {
        metadata["annotations"][mark] = Value::Null;
    }
    patch
}

fn key(instance: &Instance) -> String {
    format!("{CLAIM_PREFIX}{}", instance.uid())
}

fn owners_other_than(instance: &Instance, live: &Object) -> Vec<Value> {
    let others = live.owners().iter().filter(|it| it.uid != instance.uid());
    others.map(|owner| json!(owner)).collect()
}
