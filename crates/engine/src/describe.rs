//! Tells what an engine knows of one instance, from its caches alone.

use std::collections::BTreeSet;

use fleetward_driver::{
    Drivers, Health, Instance, MAX_CHILDREN, PlanProgress, Record, Secrets,
    reconcile::{guarded, secrets_of},
};
use fleetward_model::{InstanceKey, ObjectRef, State};
use serde_json::Value;

use crate::{
    cache::{Cache, WatchKey},
    history::History,
    shared::Shared,
};

/// An instance and all around it. No text in it shows one of the instance's secrets.
#[derive(Debug)]
pub struct Description {
    /// Its children, in the order of their names.
    pub children: Vec<DescribedChild>,
    /// The conditions in its status, as JSON.
    pub conditions: Vec<Value>,
    /// Its plans, if its kind has any.
    pub plans: Vec<PlanProgress>,
    /// Its last reconciles, and what holds it up.
    pub history: History,
}

/// A child that an instance has, or has asked for.
#[derive(Debug)]
pub struct DescribedChild {
    /// Names it.
    pub reference: ObjectRef,
    /// What is known of it.
    pub presence: Presence,
    /// Whether a driver reconciles it in turn.
    pub is_instance: bool,
}

/// Whether a child is there.
#[derive(Debug)]
pub enum Presence {
    /// It is.
    Live(Health),
    /// It is not, and should be.
    Missing,
    /// The engine cannot tell, for this reason.
    Unseen(&'static str),
}

pub(crate) fn describe(shared: &Shared, key: &InstanceKey) -> Option<Description> {
    let drivers = &shared.settings.drivers;
    let driver = drivers.for_kind(&key.kind)?;
    let (object, state, history) = shared.shard.lock().look_up(key)?;
    let instance = Instance::new(driver.resource(), object);
    let record = Record::of(&instance).unwrap_or_default();
    let secrets = secrets_of(driver, &instance, &record);

    let mut children = list_children(&shared.cache.lock(), drivers, &instance, &record, state);
    for child in &mut children {
        child.reference.name = secrets.hide(&child.reference.name);
        if let Presence::Live(Health::Waiting(why) | Health::Failed(why)) = &mut child.presence {
            *why = secrets.hide(why);
        }
    }
    let mut status = instance.status();
    secrets.hide_in_messages(&mut status);
    let plans = (driver.info.plans).and_then(|plans| guarded(|| plans(&instance)).ok());
    let mut plans = plans.unwrap_or_default();
    hide_in(&mut plans, &secrets);
    Some(Description {
        children,
        conditions: status["conditions"].as_array().cloned().unwrap_or_default(),
        plans,
        history,
    })
}

fn list_children(
    cache: &Cache,
    drivers: &Drivers,
    instance: &Instance,
    record: &Record,
    state: State,
) -> Vec<DescribedChild> {
    let held = |child: &_| (cache.children.get(child)).filter(|it| it.is_held_by(instance));
    let presence = |child: &ObjectRef| match held(child) {
        None if record.finished.contains(child) => Presence::Live(Health::Healthy),
        _ if !cache.is_in_step(&WatchKey::Children(child.kind.clone())) => {
            Presence::Unseen("its kind is not watched")
        }
        Some(live) if live.terminating => {
            Presence::Live(Health::Waiting("it is being deleted".into()))
        }
        Some(live) => Presence::Live(live.health.clone()),
        // A ready instance lacks nothing, so this one carries the slot of a fellow claimant.
        None if state == State::Ready => Presence::Unseen("another instance writes it"),
        None => Presence::Missing,
    };
    let owned = cache.children.owned_by(instance.uid());
    let references: BTreeSet<_> = owned.chain(&record.children).collect();
    let describe = |reference: &ObjectRef| DescribedChild {
        presence: presence(reference),
        is_instance: (drivers.iter()).any(|it| it.resource().kind == reference.kind),
        reference: reference.clone(),
    };
    // A true record has at most the old children and the new, but anyone can lengthen it.
    let references = references.into_iter().take(2 * MAX_CHILDREN);
    references.map(describe).collect()
}

fn hide_in(parts: &mut [PlanProgress], secrets: &Secrets) {
    for part in parts {
        part.message = secrets.hide(&part.message);
        hide_in(&mut part.parts, secrets);
    }
}
