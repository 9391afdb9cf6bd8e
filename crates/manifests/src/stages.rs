//! Arranges a set's objects in the planner's stages.
//!
//! Within one number of `fleetward.io/stage`, the objects are applied one after another, in the order
//! of their [`Role`] and then as they are listed. Only webhooks wait, for the workloads. So nothing
//! depends on whether a custom resource can become ready before its controller's webhook exists.

use std::collections::BTreeMap;

use fleetward_driver::{
    Completion, Context, Desired, Halt, Health, Invalid, ObjectRef, Prune, Readiness, Stage,
    listing::{self, Entry},
    sum_up,
};
use serde_json::{Value, json};

use crate::{
    children,
    kinds::{ROLLOUT, Role},
    memory::Memory,
    objects::stage_of,
    store::Stored,
};

/// The objects of `stored` should exist, once they are stored.
pub fn install(
    context: &Context<'_>,
    mut stored: Stored,
    before: &Memory,
) -> Result<Desired, Halt> {
    let entries = entries(context, std::mem::take(&mut stored.contents.objects))?;
    let served = || {
        entries
            .iter()
            .filter(|it| it.unserved.is_none())
            .map(|it| &it.reference)
    };
    context.admit(served())?;
    context.locate(served())?;
    // The record names the earlier objects until these can take their place in a repair.
    let exists = stored.exists(context)?;
    let mut memory = Memory {
        applied: exists
            .then(|| stored.applied.clone())
            .or_else(|| before.applied.clone()),
        jobs: BTreeMap::new(),
    };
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

    let mut stages = vec![Stage::new("store", stored.secrets(context))];
    for mut entries in by_number.into_values() {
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
            let child =
                children::child(context, entry, &stored.contents.rules, before, &mut memory)?;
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
            completion: Completion::AppliedInOrder,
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
    desired.prune(context, |_| Prune::DELETE);
    desired.record.state = json!(memory);
    Ok(desired)
}

/// The listed objects, each once.
fn entries(context: &Context<'_>, listed: Vec<(String, Value)>) -> Result<Vec<Entry>, Halt> {
    let (mut entries, mut positions) = (Vec::<Entry>::new(), BTreeMap::<ObjectRef, usize>::new());
    for entry in listing::resolve(context, listed)? {
        let (reference, invalid) = (&entry.reference, |problem: String| {
            Invalid::new(&entry.place, problem)
        });
        if *reference == context.instance.reference() {
            return Err(invalid("a set cannot list itself".into()).into());
        }
        // The hub would act on it with rights that no account in this cluster stands for.
        if reference.kind == ROLLOUT.kind && context.is_confined() {
            return Err(
                invalid("a confined tenant's set cannot list a FleetRollout".into()).into(),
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
fn awaited<'a>(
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
