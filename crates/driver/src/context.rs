//! What a driver can look at while it decides.
//!
//! A driver asks for what it needs as it goes. When the engine has not loaded that yet, the answer
//! is a [`Halt`], which the driver passes up with `?`; the engine loads it and decides again. So
//! deciding stays pure, and whatever a driver asked for is exactly what wakes the instance.

use std::{cell::RefCell, collections::BTreeSet};

use fleetward_model::{
    Command, Exit, GroupKind, Object, ObjectRef,
    artifact::{Fetched, Request},
    chart::{Render, Rendered},
};
use jiff::Timestamp;
use rand::{SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::{
    Halt, Health, Instance, MetadataMatches, MetadataQuery, Observed, Query, Readiness, Record,
    Secrets,
    halt::{Need, require},
    patch,
    query::api_service,
    secrets::SharedSecrets,
    snapshot::{Asked, Lookup, Prepared, Snapshot, WantedArtifact},
};

/// A change to an object that is no child; see [`Context::amendment`].
#[derive(Debug)]
pub struct Amendment(pub(crate) ObjectRef, pub(crate) Value);

/// An instance and its surroundings, at one moment.
pub struct Context<'a> {
    /// The instance to decide for.
    pub instance: &'a Instance,
    /// Its record, as stored.
    pub record: &'a Record,
    /// When the reconcile began.
    pub now: Timestamp,
    pub(crate) observe: &'a dyn Fn(&GroupKind, &Value) -> (Health, Value),
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) seed: [u8; 32],
    pub(crate) secrets: &'a SharedSecrets,
    pub(crate) asked: RefCell<Asked>,
}

impl<'a> Context<'a> {
    /// A secure generator that gives the same values each time one reconcile decides.
    pub fn rng(&self) -> StdRng {
        StdRng::from_seed(self.seed)
    }

    /// The live child, if it exists and this instance holds it. If it cannot be read, the reconcile
    /// ends with that failure.
    pub fn child(&self, reference: &ObjectRef) -> Result<Option<&'a Observed>, Halt> {
        if !self.has_looked_for(reference) {
            return Err(Need::Child(reference.clone()).into());
        }
        let live = self.live(reference);
        Ok(live.filter(|it| it.is_held_by(self.instance)))
    }

    /// Reads these children from the API server, unless they are known to exist. Only that finds one
    /// without Fleetward's label, such as another controller's. Those that are this instance's and
    /// are not wanted get pruned. It opens no watch, so drivers have [`locate`](Self::locate).
    pub(crate) fn look_for(
        &self,
        children: impl IntoIterator<Item = ObjectRef>,
    ) -> Result<(), Halt> {
        let is_unread = |child: &ObjectRef| !self.snapshot.children.contains_key(child);
        require(children.into_iter().filter(is_unread).map(Need::Read))
    }

    /// The change that turns someone else's object, an [`input`](Self::input), from `live` into
    /// `wanted`. `None` if they are the same, or this reconcile has already tried.
    pub fn amendment(
        &self,
        reference: &ObjectRef,
        live: &Value,
        wanted: &Value,
    ) -> Option<Amendment> {
        if self.snapshot.applied.contains(reference) || self.failure(reference).is_some() {
            return None;
        }
        let mut patch = patch::between(live, wanted)?;
        patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        Some(Amendment(reference.clone(), patch))
    }

    /// Why this reconcile could not read or write an object, if it could not.
    pub fn failure(&self, reference: &ObjectRef) -> Option<&'a Readiness> {
        self.snapshot.failures.get(reference)
    }

    /// The objects that `query` finds; none if the cluster does not serve their kind.
    /// The instance wakes when one appears, changes or goes.
    pub fn inputs(&self, query: Query) -> Result<&'a [Object], Halt> {
        self.snapshot.confinement.may_read(&query)?;
        let Some(objects) = self.snapshot.inputs.get(&query) else {
            return Err(Need::Input(query).into());
        };
        self.asked.borrow_mut().queries.insert(query);
        Ok(objects)
    }

    /// Loads all of these [`input`](Self::input)s at once.
    pub fn load_inputs(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Query>>,
    ) -> Result<(), Halt> {
        let mut queries: BTreeSet<Query> = inputs.into_iter().map(Into::into).collect();
        queries.retain(|query| !self.snapshot.inputs.contains_key(query));
        require(queries.into_iter().map(Need::Input))
    }

    /// One object, if it exists. The instance wakes when it appears, changes or goes.
    pub fn input(&self, reference: ObjectRef) -> Result<Option<&'a Object>, Halt> {
        Ok(self.inputs(reference.into())?.first())
    }

    /// The objects that `query` finds, apart from other tenants'; none if the cluster does not serve
    /// their kind. The instance wakes when that changes.
    pub fn metadata_query(&self, query: MetadataQuery) -> Result<&'a MetadataMatches, Halt> {
        let Some(matches) = self.snapshot.metadata_queries.get(&query) else {
            return Err(Need::MetadataQuery(query).into());
        };
        self.asked.borrow_mut().metadata_queries.insert(query);
        Ok(matches)
    }

    /// The result of `work`, which is too slow to do while deciding. It runs in the background,
    /// once for each `name`: until it is done the answer is `None`, and then the instance wakes.
    /// The result is kept in memory until a reconcile ends without asking for it.
    pub fn prepare(&self, name: String, work: fn() -> String) -> Result<Option<&'a str>, Halt> {
        let result = match self.snapshot.prepared.get(&name) {
            None => return Err(Need::Preparation(name, work).into()),
            Some(Prepared::Pending) => None,
            Some(Prepared::Done(result)) => Some(result.as_str()),
            Some(Prepared::Panicked) => panic!("preparing {name} panicked"),
        };
        self.asked.borrow_mut().preparations.insert(name);
        Ok(result)
    }

    /// An artifact, or why it cannot be had. It is fetched in the background: until that has ended
    /// the answer is `None`, and then the instance wakes. A fetch that fails is tried again for as
    /// long as the instance asks. One with no digest is fetched once for each generation, and again
    /// after a handover unless the driver keeps its digest.
    pub fn artifact(&self, request: Request) -> Result<Option<&'a Fetched>, Halt> {
        self.snapshot.confinement.may_fetch(&request.location)?;
        let generation = self.instance.generation();
        let wanted = WantedArtifact {
            request,
            generation,
        };
        let Some(fetched) = self.snapshot.artifacts.get(&wanted) else {
            return Err(Need::Artifact(wanted.into()).into());
        };
        self.asked.borrow_mut().artifacts.insert(wanted);
        Ok(fetched.as_ref())
    }

    /// What `helm` makes of a chart, or why it cannot. That happens in the background, as for an
    /// [`artifact`](Self::artifact), and once for as long as the instance asks for the same.
    pub fn render(&self, render: Render) -> Result<Option<&'a Rendered>, Halt> {
        let Some(rendered) = self.snapshot.renders.get(&render) else {
            return Err(Need::Render(render.into()).into());
        };
        self.asked.borrow_mut().renders.insert(render);
        Ok(rendered.as_ref())
    }

    /// The whole of an object that is too large to cache, such as a Secret with a driver's state. It is
    /// read once in each reconcile that asks, and wakes the instance only if it is a child.
    pub fn read(&self, object: &ObjectRef) -> Result<Option<&'a Object>, Halt> {
        Ok(self.look_up(Lookup::One(object.clone()))?.first())
    }

    /// As [`read`](Self::read), for the objects of `query` that match the label selector `labels`.
    pub fn read_labelled(&self, query: Query, labels: String) -> Result<&'a [Object], Halt> {
        self.look_up(Lookup::Labelled(query, labels))
    }

    fn look_up(&self, lookup: Lookup) -> Result<&'a [Object], Halt> {
        self.snapshot.confinement.may_read(&lookup.query())?;
        let found = self.snapshot.lookups.get(&lookup).map(AsRef::as_ref);
        found.ok_or_else(|| Need::Lookup(lookup).into())
    }

    /// Adds to what no message or diff of this reconcile may show, for what a spec only refers to.
    pub fn conceal(&self, add: impl FnOnce(&mut Secrets)) {
        add(&mut self.secrets.write());
    }

    /// What `make` returns. It is called once for each `key` in a reconcile, however many decisions that takes.
    pub fn memoize<T: Send + Sync + 'static>(
        &self,
        key: String,
        make: impl FnOnce() -> T,
    ) -> std::sync::Arc<T> {
        self.snapshot.memo.get_or_make(key, make)
    }

    /// The value that a flag of the hub has given to the setting `name`.
    pub fn setting(&self, name: &str) -> Option<&'a str> {
        self.snapshot.settings.get(name).map(String::as_str)
    }

    /// Whether nothing that is written will ever run.
    pub fn is_dry_run(&self) -> bool {
        self.snapshot.is_dry_run
    }

    /// `text` without what has been [concealed](Self::conceal).
    pub fn hide(&self, text: &str) -> String {
        self.secrets.read().hide(text)
    }

    /// Whether the cluster serves this version of an API group. The instance wakes when that changes.
    pub fn serves(&self, group: &str, version: &str) -> Result<bool, Halt> {
        Ok(self.input(api_service(group, version))?.is_some())
    }

    /// Whether objects of `kind` live in namespaces. `None` if the cluster does not serve it. No event
    /// tells when that changes, so an instance that gives the reason `NotServed` or `AwaitingCrd` is retried.
    pub fn is_namespaced(&self, kind: &GroupKind) -> Result<Option<bool>, Halt> {
        let known = self.snapshot.scopes.get(kind).copied();
        known.ok_or_else(|| Need::Scope(kind.clone()).into())
    }

    /// Whether the cluster serves `kind` in this very version. No event tells of that either.
    pub fn serves_kind(&self, kind: &GroupKind, version: &str) -> Result<bool, Halt> {
        let key = (kind.clone(), version.to_owned());
        let known = self.snapshot.versions.get(&key).copied();
        known.ok_or_else(|| Need::Version(key.0, key.1).into())
    }

    /// How `command` ended, or why it could not be run, which is retried. It runs once in each
    /// reconcile that asks, so it must only read.
    pub fn exec(&self, command: Command) -> Result<Result<&'a Exit, &'a Readiness>, Halt> {
        let known = self.snapshot.exits.get(&command).map(Result::as_ref);
        known.ok_or_else(|| Need::Exec(command).into())
    }

    pub(crate) fn has_looked_for(&self, reference: &ObjectRef) -> bool {
        self.snapshot.watched.contains(&reference.kind)
            || self.snapshot.children.contains_key(reference)
    }

    /// The object of that name, whoever owns it.
    pub(crate) fn live(&self, reference: &ObjectRef) -> Option<&'a Observed> {
        let live = self.snapshot.child(reference);
        live.filter(|_| self.may_touch(reference))
    }
}
