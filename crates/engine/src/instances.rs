//! Follows one kind of instance, from the moment that its CRD is served.
//!
//! The CRD says whether its instances are paused or adopted. So they are watched only while it is,
//! and are listed again whenever it has been.

use std::sync::Arc;

use fleetward_cluster::Change;
use fleetward_model::{InstanceKey, Object, Resource, Scope, crd::CRDS};
use futures::{StreamExt, future::OptionFuture};

use crate::{definition::Definition, shard::Shard, shared::Shared};

/// What is known of a CRD.
#[derive(Clone, Copy, Default)]
struct Crd {
    is_in_step: bool,
    is_served: bool,
}

pub(crate) async fn follow(shared: Arc<Shared>, resource: Resource) {
    let kind = &*resource.kind.kind;
    let mut assignments = shared.assignment.subscribe();
    let mut assignment = *assignments.borrow_and_update();
    let name = Some(resource.qualified_name());
    let its_crd = Scope {
        name,
        ..Scope::default()
    };
    let mut definitions = shared.watch(CRDS, its_crd);
    let (mut crd, mut instances) = (Crd::default(), None);
    loop {
        if !crd.is_in_step || !crd.is_served || assignment.slots.is_empty() {
            instances = None;
        } else if instances.is_none() {
            instances = Some(shared.watch(resource.clone(), Scope::default()));
        }
        tokio::select! {
            Ok(()) = assignments.changed() => {
                assignment = *assignments.borrow_and_update();
                instances = None;
            }
            Some(change) = definitions.next() => crd.take_in(&shared, &resource, change),
            Some(Some(change)) = OptionFuture::from(instances.as_mut().map(StreamExt::next)) => {
                shared.update(|shard| {
                    if shard.is_current(assignment) {
                        apply(&shared, shard, kind, change);
                    }
                });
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
                shared.update(|shard| apply(shared, shard, kind, change));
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
                shard.end_list(kind);
            });
        }
    }
}

fn apply(shared: &Shared, shard: &mut Shard, kind: &str, change: Change) {
    let key = |object: &Object| {
        let namespace = object.namespace().unwrap_or_default();
        InstanceKey::new(
            shared.settings.cluster.clone(),
            kind,
            namespace,
            object.name(),
        )
    };
    match change {
        Change::Listing => shard.begin_list(kind),
        Change::Seen(object) => shard.seen(&key(&object), object),
        Change::Listed => shard.end_list(kind),
        Change::Gone(object) => shard.deleted(&key(&object)),
        Change::Failed(error) => {
            shard.lose_track(kind, &error);
            shared.suspicion.notify_one();
        }
    }
}
