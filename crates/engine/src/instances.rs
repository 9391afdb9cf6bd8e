//! Follows one kind of instance, from the moment that its CRD is served.
//!
//! The CRD says whether its instances are paused or adopted. So they are watched only while it is,
//! and are listed again whenever it has been.

use std::sync::Arc;

use fleetward_cluster::Change;
use fleetward_model::{InstanceKey, Object, Resource, Scope, crd::CRDS};
use futures::{StreamExt, future::OptionFuture};

use crate::{
    definition::Definition,
    shard::Shard,
    shared::Shared,
    slot_updates::Update,
    slot_watch::{SlotBy, SlotWatch},
};

/// What is known of a CRD.
#[derive(Clone, Copy, Default)]
struct Crd {
    is_in_step: bool,
    is_served: bool,
}

pub(crate) async fn follow(shared: Arc<Shared>, resource: Resource) {
    let kind = &*resource.kind.kind;
    let name = Some(resource.qualified_name());
    let its_crd = Scope {
        name,
        ..Scope::default()
    };
    let mut definitions = shared.watch(CRDS, its_crd);
    let (mut crd, mut instances) = (Crd::default(), None);
    loop {
        if !crd.is_in_step || !crd.is_served {
            instances = None;
        } else if instances.is_none() {
            instances = Some(SlotWatch::new(
                shared.clone(),
                resource.clone(),
                SlotBy::Name,
            ));
        }
        tokio::select! {
            Some(change) = definitions.next() => crd.take_in(&shared, &resource, change),
            Some((generation, update)) = OptionFuture::from(instances.as_mut().map(SlotWatch::next)) => {
                shared.update(|shard| apply(&shared, shard, kind, generation, update));
            }
        }
    }
}

impl Crd {
    fn take_in(&mut self, shared: &Shared, resource: &Resource, change: Change) {
        let kind = &*resource.kind.kind;
        match change {
            Change::Listing | Change::Failed(_) => {
                *self = Self::default();
                shared.update(|shard| apply(shared, shard, kind, 0, Update::Change(change)));
            }
            Change::Seen(crd) => {
                let definition = Definition::of(&crd, &resource.version);
                self.is_served = definition.served;
                shared.update(|shard| shard.define(kind, definition));
            }
            Change::Listed => self.is_in_step = true,
            Change::Gone(_) => self.is_served = false,
        }
        if self.is_in_step && !self.is_served {
            shared.update(|shard| {
                shard.begin_list(kind);
                // Whichever slots come, they have none.
                shard.end_list(kind, u64::MAX);
            });
        }
    }
}

fn apply(shared: &Shared, shard: &mut Shard, kind: &str, generation: u64, update: Update) {
    let key = |object: &Object| {
        let namespace = object.namespace().unwrap_or_default();
        InstanceKey::new(
            shared.settings.cluster.clone(),
            kind,
            namespace,
            object.name(),
        )
    };
    match update {
        Update::Change(Change::Listing) => shard.begin_list(kind),
        Update::Change(Change::Seen(object)) | Update::Gained(object) => {
            shard.seen(&key(&object), object);
        }
        Update::Change(Change::Listed) => shard.end_list(kind, generation),
        Update::CaughtUp => shard.catch_up(kind, generation),
        Update::Change(Change::Gone(object)) => shard.deleted(&key(&object)),
        Update::Change(Change::Failed(error)) => {
            shard.lose_track(kind, &error);
            shared.suspicion.notify_one();
        }
        Update::Keep(slots) => shard.keep(kind, slots),
        Update::Overtaken(_) => {}
    }
}
