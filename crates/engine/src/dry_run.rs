//! The port that reads a live cluster, and sends every write there as a dry run.

use std::sync::Arc;

use fleetward_driver::{
    Event, Instance,
    action::Action,
    halt::Need,
    patch,
    reconcile::{ClusterIo, Loaded, Observation, Written},
};
use fleetward_model::{ApiError, Object, ObjectRef};
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Span;

use crate::{
    background,
    diff::Revision,
    job::Job,
    live::{Live, LiveIo},
    shared::Shared,
};

/// It stores nothing, in the cluster or in the cache of children.
pub(crate) struct DryRun {
    live: Live,
    /// The objects that it has written to, in the order of their first write.
    revisions: Mutex<Vec<Revision>>,
}

impl DryRun {
    pub fn new(shared: Arc<Shared>, job: Job) -> Self {
        Self {
            live: Live::new(shared, job, Span::none(), true),
            revisions: Mutex::default(),
        }
    }

    pub fn into_revisions(self) -> Vec<Revision> {
        self.revisions.into_inner()
    }

    fn has_created(&self, test: impl Fn(&ObjectRef) -> bool) -> bool {
        (self.revisions.lock().iter()).any(|it| it.before.is_none() && test(&it.reference))
    }

    fn note(&self, revision: Revision) {
        let mut revisions = self.revisions.lock();
        match (revisions.iter_mut()).find(|it| it.reference == revision.reference) {
            Some(earlier) => earlier.after = revision.after,
            None => revisions.push(revision),
        }
    }
}

impl LiveIo for DryRun {
    fn live(&self) -> &Live {
        &self.live
    }
}

impl ClusterIo for DryRun {
    async fn load(&self, known: &Observation, need: &Need) -> Result<Loaded, ApiError> {
        // Someone waits for the answer, and nothing would wake a dry run.
        let Live {
            shared,
            job,
            access,
            ..
        } = &self.live;
        Ok(match need {
            Need::Artifact(wanted) => {
                let reach = access.confinement.sources();
                let fetched = background::fetch(shared, &job.key, &wanted.request, &reach).await;
                Loaded::Artifact((**wanted).clone(), Some(fetched))
            }
            Need::Render(render) => {
                let rendered =
                    background::render(shared, &job.key, render, &access.for_render()).await;
                Loaded::Render((**render).clone(), Some(rendered))
            }
            _ => self.live.load(known, need).await?,
        })
    }

    /// A dry run trusts no cache.
    fn reveal(&self, _: &mut Observation) {}

    async fn write(&self, known: &Observation, action: &Action) -> Result<Written, ApiError> {
        let (reference, child) = (action.target(), action.applied());
        let target = self.live.target(&known.instance, reference, child).await?;
        let is_its_namespace = |it: &ObjectRef| {
            it.kind.to_string() == "Namespace" && reference.namespace.as_ref() == Some(&it.name)
        };
        // To the server, what this dry run has created still does not exist.
        let is_new = matches!(action, Action::Create(_)) || self.has_created(|it| it == reference);
        let (mut before, mut caveat) = (None, None);
        let after = match child {
            _ if !is_new => {
                before = target.get().await?;
                let live = known.snapshot.child(reference);
                if (child.zip(live)).is_some_and(|(child, live)| live.would_remove_fields(child)) {
                    caveat = Some("fields that others have set may be removed too");
                }
                self.live.send(known, &target, action).await?
            }
            Some(child)
                if self.has_created(is_its_namespace)
                    && let Ok(object) =
                        Object::try_from(&child.stamp(&known.instance).manifest) =>
            {
                caveat = Some("the server could not check it, as its namespace is new");
                Some(object)
            }
            Some(child) => Some(target.apply(child, None, None).await?),
            None => None,
        };
        let decoded = |object: &Option<Object>| object.as_ref()?.decode().ok();
        self.note(Revision {
            reference: reference.clone(),
            before: decoded(&before),
            after: decoded(&after),
            caveat,
        });
        Ok(self.live.written(known, action, after))
    }

    /// In memory: later decisions must see earlier ones' writes, which dry runs would not add up.
    async fn patch_instance(&self, instance: &Instance, patch: Value) -> Result<Object, ApiError> {
        let amended = instance.decode().and_then(|mut instance| {
            patch::merge(&mut instance, &patch);
            Object::try_from(&instance)
        });
        Ok(amended.unwrap_or_else(|_| Object::clone(instance)))
    }

    async fn emit(&self, _: &Instance, _: &Event) {}

    fn storable_status(&self, status: Value) -> Option<Value> {
        self.live.storable_status(status)
    }

    async fn decide<T: Send + 'static>(
        &self,
        instance: &Instance,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.live.decide(instance, work).await
    }

    fn has_room_for(&self, instance: &Instance, actions: &[Action]) -> bool {
        self.live.has_room_for(instance, actions)
    }

    async fn make_room(&self) {
        self.live.make_room().await;
    }

    fn notice(&self, error: &ApiError) -> bool {
        self.live.notice(error)
    }
}
