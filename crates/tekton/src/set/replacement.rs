//! Keeps a Deployment's pods serving while it is replaced for a new selector.
//!
//! The Deployment is deleted without its `ReplicaSets`, which the set owns from then on. They go
//! when every workload has rolled out, unless the new Deployment has adopted them.

use std::collections::BTreeSet;

use fleetward_driver::{
    Amendment, ChildState, Context, Desired, Halt, Object, ObjectRef, Propagation, Query,
    Readiness, listing::Entry,
};
use serde_json::Value;

use super::stages;
use crate::kinds;

/// Makes the set an owner of the `ReplicaSets` of `deployments`, and adds those to `outgoing`.
/// Returns what is desired until that is so: none of these Deployments may be deleted before.
pub fn take_replica_sets(
    context: &Context<'_>,
    deployments: &[(ObjectRef, String)],
    outgoing: &mut BTreeSet<ObjectRef>,
) -> Result<Option<Desired>, Halt> {
    let mut amendments = Vec::new();
    for (deployment, uid) in deployments {
        let beside = Query::all(kinds::REPLICA_SET, deployment.namespace.as_deref());
        let is_its = |it: &&Object| it.owners().iter().any(|owner| owner.uid == *uid);
        for object in context.inputs(beside)?.iter().filter(is_its) {
            let name = kinds::REPLICA_SET.object(object.namespace(), object.name());
            // Only the input of this very name shows what an amendment has done.
            let live = read(context, &name)?;
            if let Some(why) = context.failure(&name).cloned().map(stages::in_last_step) {
                return Ok(Some(Desired::unchanged(context, why)));
            }
            if !live.is_null() && !owners(&live).any(|it| it["uid"] == context.instance.uid()) {
                let with_set = owners(&live)
                    .cloned()
                    .chain([context.instance.owner_reference()]);
                amendments.extend(set_owners(context, &name, &live, with_set));
            }
            outgoing.insert(name);
        }
    }
    Ok((!amendments.is_empty()).then(|| {
        let mut desired = Desired::unchanged(context, Readiness::ready());
        for amendment in amendments {
            desired.want_amended(amendment);
        }
        desired
    }))
}

/// Once all else is as `desired`, lets the `outgoing` ones go, and forgets those that have.
pub fn retire_replica_sets(
    context: &Context<'_>,
    entries: &[Entry],
    outgoing: &mut BTreeSet<ObjectRef>,
    desired: &mut Desired,
) -> Result<(), Halt> {
    if outgoing.is_empty() || !desired.is_settled() {
        return Ok(());
    }
    if let Some(workload) = stages::rolling_out(context, entries)? {
        let why = format!("the old pods serve until {workload} has rolled out");
        desired.readiness = stages::in_last_step(Readiness::waiting(why));
        return Ok(());
    }
    for replica_set in std::mem::take(outgoing) {
        if !retire(context, &replica_set, desired)? {
            outgoing.insert(replica_set);
        }
    }
    Ok(())
}

/// Deletes a `ReplicaSet` that only the set owns, or leaves it to its new controller. Returns whether
/// that is done.
fn retire(context: &Context<'_>, name: &ObjectRef, desired: &mut Desired) -> Result<bool, Halt> {
    let live = read(context, name)?;
    let is_set = |owner: &Value| owner["uid"] == context.instance.uid();
    if !owners(&live).any(is_set) {
        return Ok(true);
    }
    if !owners(&live).all(is_set) {
        let others = owners(&live).filter(|owner| !is_set(owner)).cloned();
        if let Some(amendment) = set_owners(context, name, &live, others) {
            desired.want_amended(amendment);
        }
        return Ok(false);
    }
    match desired.want_gone(context, name, Propagation::Background)? {
        ChildState::Due(()) => {}
        ChildState::Stuck(why) if !why.is_wait() => desired.readiness = stages::in_last_step(why),
        _ => return Ok(true),
    }
    Ok(false)
}

/// The object, or null.
fn read(context: &Context<'_>, name: &ObjectRef) -> Result<Value, Halt> {
    let object = context.input(name.clone())?;
    Ok(object.and_then(|it| it.decode().ok()).unwrap_or_default())
}

fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    let owners = object["metadata"]["ownerReferences"].as_array();
    owners.into_iter().flatten()
}

fn set_owners(
    context: &Context<'_>,
    name: &ObjectRef,
    live: &Value,
    owners: impl Iterator<Item = Value>,
) -> Option<Amendment> {
    let mut wanted = live.clone();
    wanted["metadata"]["ownerReferences"] = owners.collect();
    context.amendment(name, live, &wanted)
}
