//! Rebuilds an inventory from the objects themselves: after a takeover, or when it was lost.

use std::collections::BTreeSet;

use fleetward_driver::{Child, Context, Halt, Object, ObjectRef, is_volume};
use serde_json::{Value, json};

use super::Manifests;
use crate::{decorate, kinds, spec::INSTANCE};

/// What was last applied to those of `candidates` that are the instance's.
pub fn recover(
    context: &Context<'_>,
    mut candidates: BTreeSet<ObjectRef>,
) -> Result<Manifests, Halt> {
    candidates.retain(|candidate| candidate.kind != kinds::JOB && context.may_touch(candidate));
    context.load_inputs(candidates.iter().cloned())?;
    let mut manifests = Manifests::new();
    for reference in candidates {
        let live = context.input(reference.clone())?;
        let live = live.filter(|live| !live.is_terminating() && is_ours(context, &reference, live));
        let manifest = live.and_then(|live| last_applied(&reference, &live.decode().ok()?));
        manifests.extend(manifest.map(|manifest| (reference, manifest)));
    }
    Ok(manifests)
}

/// A label proves nothing, but what is taken on its word is never deleted.
fn is_ours(context: &Context<'_>, reference: &ObjectRef, live: &Object) -> bool {
    let (instance, predecessors) = (context.instance, &context.record.predecessors);
    let owners: Vec<_> = live.metadata.owner_references.iter().flatten().collect();
    let needs_no_owner = reference.namespace.is_none()
        || is_volume(&reference.kind)
        || (owners.is_empty() && !predecessors.is_empty());
    owners.iter().any(|owner| owner.uid == instance.uid())
        || (needs_no_owner && live.label(decorate::INSTANCE) == Some(instance.name()))
}

fn last_applied(reference: &ObjectRef, live: &Value) -> Option<Value> {
    let mut manifest = match decorate::last_applied(live) {
        Some(manifest) => manifest,
        None if reference.kind == INSTANCE.kind => dependency(live),
        None => return None,
    };
    let metadata = manifest["metadata"].as_object_mut()?;
    metadata.remove("ownerReferences");
    if reference.namespace.is_none() {
        metadata.remove("namespace");
    }
    // It may have been scaled since, and a takeover must stop no pod.
    if let Some(applied) = manifest.pointer_mut("/spec/replicas")
        && let Some(now) = live.pointer("/spec/replicas")
    {
        applied.clone_from(now);
    }
    let is_helper = decorate::annotation(&manifest, decorate::PIPE_POD).is_some();
    let is_its_own = Child::reference_in(&manifest).ok()? == *reference;
    (is_its_own && !is_helper).then_some(manifest)
}

/// What a `KudoOperator` task sets of an Instance, which has no annotation that says so.
fn dependency(live: &Value) -> Value {
    let (metadata, spec) = (&live["metadata"], &live["spec"]);
    let mut manifest = json!({
        "apiVersion": INSTANCE.api_version(),
        "kind": INSTANCE.kind.kind,
        "metadata": { "namespace": metadata["namespace"], "name": metadata["name"] },
        "spec": { "operatorVersion": spec["operatorVersion"] },
    });
    if let Some(operator) = metadata["labels"].get(decorate::OPERATOR) {
        manifest["metadata"]["labels"] = json!({ decorate::OPERATOR: operator });
    }
    if let Some(parameters) = spec.get("parameters") {
        manifest["spec"]["parameters"] = parameters.clone();
    }
    manifest
}
