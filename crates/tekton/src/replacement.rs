//! Keeps a Deployment's pods serving while it is replaced for a new selector.
//!
//! The Deployment is deleted without its `ReplicaSets`, which the set owns from then on. They go
//! when every workload has rolled out, unless the new Deployment has adopted them.

use std::collections::BTreeSet;

use fleetward_engine::{
    Action, Context, Decision, Halt, ObjectRef, Propagation, Query, Standing, State, Verdict,
};
use serde_json::Value;

use crate::{children::live, kinds, listing::Entry, stages, step::Step, workload::Facts};

/// Adds to `decision` what a replacement takes. `outgoing` are the `ReplicaSets` that earlier ones
/// left; returns those that are left after this decision.
pub fn hand_over(
    context: &Context<'_>,
    entries: &[Entry],
    mut outgoing: BTreeSet<ObjectRef>,
    decision: &mut Decision,
) -> Result<BTreeSet<ObjectRef>, Halt> {
    let is_deletion = |action: &&Action| matches!(action, Action::Delete(..));
    let deletions: Vec<Action> = decision
        .actions
        .iter()
        .filter(is_deletion)
        .cloned()
        .collect();
    for action in deletions {
        if let Action::Delete(deployment, _) = &action
            && deployment.kind == kinds::DEPLOYMENT
            && entries.iter().any(|entry| entry.reference == *deployment)
            && let Some(live) = live(context, deployment)?
            && !Facts::of(live).has_only_refused_pods
        {
            // What is listed before it comes first, and a propagation holds for a whole decision.
            let place = decision.actions.iter().position(|it| *it == action);
            decision.actions.truncate(place.unwrap_or_default());
            if !decision.actions.is_empty() {
                return Ok(outgoing);
            }
            decision.actions.push(action.clone());
            decision.propagation = Propagation::Orphan;
            outgoing.extend(take_replica_sets(
                context,
                deployment,
                live.uid(),
                decision,
            )?);
            return Ok(outgoing);
        }
    }
    let is_settled = decision.actions.is_empty() && decision.verdict.state == State::Ready;
    if outgoing.is_empty() || !is_settled {
        return Ok(outgoing);
    }
    if let Some(workload) = stages::rolling_out(context, entries)? {
        let why = format!("the old pods serve until {workload} has rolled out");
        hold_up(decision, &Verdict::new(State::Progressing, "Waiting", why));
        return Ok(outgoing);
    }
    let mut left = BTreeSet::new();
    for replica_set in outgoing {
        if !retire(context, &replica_set, decision)? {
            left.insert(replica_set);
        }
    }
    Ok(left)
}

/// Makes the set an owner of the `ReplicaSets` of `deployment`, before `decision` may delete that.
fn take_replica_sets(
    context: &Context<'_>,
    deployment: &ObjectRef,
    uid: &str,
    decision: &mut Decision,
) -> Result<Vec<ObjectRef>, Halt> {
    let beside = context.inputs(Query {
        kind: kinds::REPLICA_SET,
        namespace: deployment.namespace.clone(),
        name: None,
    })?;
    let (mut names, mut amendments) = (Vec::new(), Vec::new());
    for object in beside {
        let mut its_owners = object.metadata.owner_references.iter().flatten();
        if !its_owners.any(|owner| owner.uid == uid) {
            continue;
        }
        let name = kinds::REPLICA_SET.object(object.namespace(), object.name());
        // Only the input of this very name shows what an amendment has done.
        let live = read(context, &name)?;
        if let Some(failure) = context.failure(&name) {
            hold_up(decision, failure);
            return Ok(names);
        }
        if !live.is_null() && !owners(&live).any(|it| it["uid"] == context.instance.uid()) {
            let with_set = owners(&live).cloned();
            let with_set = with_set.chain([context.instance.owner_reference()]);
            amendments.extend(set_owners(context, &name, &live, with_set));
        }
        names.push(name);
    }
    if !amendments.is_empty() {
        decision.actions = amendments;
    }
    Ok(names)
}

/// Deletes a `ReplicaSet` that only the set owns, or leaves it to its new controller. Returns whether
/// that is done.
fn retire(context: &Context<'_>, name: &ObjectRef, decision: &mut Decision) -> Result<bool, Halt> {
    let live = read(context, name)?;
    let is_set = |owner: &Value| owner["uid"] == context.instance.uid();
    if !owners(&live).any(is_set) {
        return Ok(true);
    }
    if !owners(&live).all(is_set) {
        let others = owners(&live).filter(|owner| !is_set(owner)).cloned();
        decision
            .actions
            .extend(set_owners(context, name, &live, others));
        return Ok(false);
    }
    match context.ensure_absent(name)? {
        Standing::Due { action, .. } => decision.actions.push(*action),
        Standing::Stuck(why) if !why.is_wait() => hold_up(decision, &why),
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
) -> Option<Action> {
    let mut wanted = live.clone();
    wanted["metadata"]["ownerReferences"] = owners.collect();
    context.amendment(name, live, &wanted)
}

fn hold_up(decision: &mut Decision, why: &Verdict) {
    decision.actions.clear();
    decision.verdict = Verdict {
        stage: Some(Step::Prune.name()),
        ..why.clone()
    };
}
