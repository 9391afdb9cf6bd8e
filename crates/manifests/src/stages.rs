//! Arranges a set's objects in the planner's stages.
//!
//! Within one number of `fleetward.io/stage`, the objects are applied one after another, in the order
//! of their [`Role`] and then as they are listed. Only webhooks wait, for the workloads. So nothing
//! depends on whether a custom resource can become ready before its controller's webhook exists.

use std::collections::BTreeMap;

use fleetward_driver::{
    Completion, Context, Desired, Halt, Health, Invalid, ObjectRef, Prune, Readiness, Reason,
    Stage,
    listing::{self, Entry},
    sum_up,
};
use serde_json::json;

use crate::{
    children,
    children::Jobs,
    kinds::{ROLLOUT, Role},
    memory::{Applied, Contents, Memory, Provenance},
    objects::stage_of,
    store::Stored,
};

/// The objects of `stored` should exist, once they are stored.
pub(crate) fn install(
    context: &Context<'_>,
    mut stored: Stored<Contents>,
    provenance: Provenance,
    before: &Memory,
) -> Result<Desired, Halt> {
    // On the way back, what cannot return must not keep the rest broken.
    let completion = if provenance.is_return {
        Completion::Healthy
    } else {
        Completion::AppliedInOrder
    };
    let applied = Applied {
        provenance,
        receipt: stored.receipt,
        objects: stored.contents.objects.len(),
    };
    let entries = distinct(
        context,
        listing::resolve(context, std::mem::take(&mut stored.contents.objects))?,
    )?;
    let served = || {
        entries
            .iter()
            .filter(|it| it.unserved.is_none())
            .map(|it| &it.reference)
    };
    context.admit(served())?;
    context.locate(served())?;
    // The record names the earlier objects until these can take their place in a repair.
    let mut memory = if stored.exists(context)? {
        before.with(applied)
    } else {
        Memory {
            jobs: Jobs::new(),
            ..before.clone()
        }
    };

    let mut stages = vec![Stage::new("store", stored.secrets(context))];
    for mut entries in by_number(entries).into_values() {
        entries.sort_by_key(|it| Role::of(&it.reference.kind));
        let workloads = awaited(
            context,
            entries
                .iter()
                .filter(|it| Role::of(&it.reference.kind) == Role::Workload),
        )?;
        let all = awaited(context, entries.iter())?;
        let (mut objects, mut webhooks) = (Vec::new(), Vec::new());
        for entry in entries.into_iter().filter(|it| it.unserved.is_none()) {
            let is_webhook = Role::of(&entry.reference.kind) == Role::Webhook;
            let child = children::child(
                context,
                entry,
                &stored.contents.rules,
                &before.jobs,
                &mut memory.jobs,
            )?;
            if is_webhook {
                &mut webhooks
            } else {
                &mut objects
            }
            .push(child);
        }
        // Where webhooks do not wait for the workloads, it is enough that the whole stage does.
        let workloads = workloads.filter(|_| !webhooks.is_empty());
        let stage = |name, children, awaited| Stage {
            name,
            children,
            completion,
            awaited,
        };
        stages.extend([
            stage("objects", objects, workloads),
            stage("webhooks", webhooks, all),
        ]);
    }
    let mut desired = Desired::in_stages(context, stages)?;
    // What comes after the first is only its consequence.
    if let Some(first) = desired.blockers().first() {
        desired.readiness = first.readiness.clone();
    }
    if desired.readiness.reason == Reason::Conflict
        && desired
            .readiness
            .message
            .ends_with("not made for this instance")
    {
        desired
            .readiness
            .message
            .push_str("; set spec.adopt to take it over");
    }
    let kept: Vec<_> = memory
        .earlier
        .iter()
        .flat_map(|it| it.receipt.names(context))
        .collect();
    desired.prune(context, |child| match child {
        _ if kept.contains(child) => Prune::Later,
        _ if children::was_adopted_later(context, child) => Prune::Release,
        _ => Prune::DELETE,
    });
    desired.record.state = json!(memory);
    Ok(desired)
}

/// `entries` by the number of their stage.
fn by_number(entries: Vec<Entry>) -> BTreeMap<i32, Vec<Entry>> {
    let mut by_number = BTreeMap::<_, Vec<Entry>>::new();
    for entry in entries {
        // An object of any stage may need a definition that names none.
        let default = if Role::of(&entry.reference.kind) == Role::Definition {
            i32::MIN
        } else {
            0
        };
        let number = stage_of(&entry.manifest).ok().flatten().unwrap_or(default);
        by_number.entry(number).or_default().push(entry);
    }
    by_number
}

/// The listed objects, each once.
pub fn distinct(context: &Context<'_>, listed: Vec<Entry>) -> Result<Vec<Entry>, Halt> {
    let (mut entries, mut positions) = (Vec::<Entry>::new(), BTreeMap::<ObjectRef, usize>::new());
    for entry in listed {
        let (reference, invalid) = (&entry.reference, |problem: String| {
            Invalid::new(&entry.place, problem)
        });
        if *reference == context.instance.reference() {
            return Err(invalid("an instance cannot list itself".into()).into());
        }
        // The hub would act on it with rights that no account in this cluster stands for.
        if reference.kind == ROLLOUT.kind && context.is_confined() {
            return Err(
                invalid("a confined tenant's instance cannot list a FleetRollout".into()).into(),
            );
        }
        match positions.get(reference).map(|it| &entries[*it]) {
            Some(earlier) if earlier.manifest == entry.manifest => {}
            Some(earlier) => {
                return Err(invalid(format!(
                    "{reference} is also at {}, with other content",
                    earlier.place
                ))
                .into());
            }
            None => {
                positions.insert(reference.clone(), entries.len());
                entries.push(entry);
            }
        }
    }
    Ok(entries)
}

/// What is still awaited of `entries`, if anything.
pub fn awaited<'a>(
    context: &Context<'_>,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<Option<Readiness>, Halt> {
    let mut awaited = Vec::new();
    for Entry {
        reference,
        unserved,
        ..
    } in entries
    {
        let waiting = |why: &str| Readiness::waiting(format!("waiting for {reference}: {why}"));
        if unserved.is_some() || context.record.finished.contains(reference) {
            awaited.extend(unserved.clone());
            continue;
        }
        awaited.extend(match context.existing(reference)? {
            None => Some(waiting("it does not exist yet")),
            Some(live) if live.terminating => {
                Some(waiting("it is being deleted, and will be made again"))
            }
            Some(live) => match &live.health {
                Health::Healthy => None,
                Health::Waiting(why) => Some(waiting(why)),
                Health::Failed(why) => Some(Readiness::child_failed(reference, why)),
            },
        });
    }
    Ok(sum_up(awaited))
}
