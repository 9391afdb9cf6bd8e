//! What a driver can look at while it decides.
//!
//! A driver asks for what it needs as it goes. When the engine has not loaded that yet, the answer
//! is a [`Halt`], which the driver passes up with `?`; the engine loads it and decides again. So
//! deciding stays pure, and whatever a driver asked for is exactly what wakes the instance.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleetward_model::{Command, Exit, GroupKind, Object, ObjectRef};
use jiff::Timestamp;
use rand::{SeedableRng, rngs::StdRng};
use serde_json::Value;

use super::{
    confinement::Confinement,
    halt::{Need, Needs, require},
    patch,
};
use crate::{Action, Driver, Halt, Instance, Observed, Record, Sightings, Survey, Verdict};

/// Every served group version has one of these, named `<version>.<group>`.
pub(super) const API_SERVICE: GroupKind = GroupKind::new("apiregistration.k8s.io", "APIService");

/// Objects that a driver reads, in the version that the cluster prefers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    /// Their kind.
    pub kind: GroupKind,
    /// `None` for every namespace, or a cluster-scoped kind.
    pub namespace: Option<String>,
    /// `None` for every name.
    pub name: Option<String>,
}

impl From<ObjectRef> for Query {
    fn from(
        ObjectRef {
            kind,
            namespace,
            name,
        }: ObjectRef,
    ) -> Self {
        Self {
            kind,
            namespace,
            name: Some(name),
        }
    }
}

impl Query {
    /// Whether the answer includes `object`.
    pub(crate) fn finds(&self, object: &ObjectRef) -> bool {
        self.kind == object.kind
            && (self.name.is_none() && self.namespace.is_none()
                || self.namespace == object.namespace)
            && self.name.as_ref().is_none_or(|name| *name == object.name)
    }

    /// The queries whose answer includes `object`.
    pub(crate) fn matching(object: ObjectRef) -> [Self; 3] {
        let exact = Self::from(object);
        let in_namespace = Self {
            name: None,
            ..exact.clone()
        };
        let anywhere = Self {
            namespace: None,
            ..in_namespace.clone()
        };
        [exact, in_namespace, anywhere]
    }
}

/// How far a slow computation has come.
#[derive(Clone, Debug)]
pub(crate) enum Prepared {
    Pending,
    Done(String),
    Panicked,
}

/// All that one reconcile has learnt of the cluster.
#[derive(Debug, Default)]
pub(crate) struct World {
    /// The kinds whose watch has put all of the instance's children into `children`.
    pub watched: BTreeSet<GroupKind>,
    /// `None` is an object that was read and not found.
    pub children: BTreeMap<ObjectRef, Option<Arc<Observed>>>,
    pub inputs: BTreeMap<Query, Arc<[Object]>>,
    pub surveys: BTreeMap<Survey, Arc<Sightings>>,
    pub prepared: BTreeMap<String, Prepared>,
    /// Whether kinds have namespaces. `None` is one that is not served.
    pub scopes: BTreeMap<GroupKind, Option<bool>>,
    /// Whether kinds are served in certain versions.
    pub versions: BTreeMap<(GroupKind, String), bool>,
    pub exits: BTreeMap<Command, Result<Exit, Verdict>>,
    /// The children whose creation has passed a dry run.
    pub accepted: BTreeSet<ObjectRef>,
    /// The objects that this reconcile has written.
    pub applied: BTreeSet<ObjectRef>,
    /// The children that the record listed when this reconcile began.
    pub applied_before: BTreeSet<ObjectRef>,
    /// The objects that this reconcile could not read or write, and does not try again.
    pub failures: BTreeMap<ObjectRef, Verdict>,
    /// In a rehearsal: whatever a stage awaits counts as having come.
    pub skips_waits: bool,
    pub confinement: Confinement,
    /// The instance's own children, from before its tenant was narrowed to exclude them.
    pub left_behind: BTreeSet<ObjectRef>,
    /// The tenant may not do all that the driver would for this deleted instance, which is to go
    /// with what clean-up it may do.
    pub cuts_clean_up_short: bool,
}

impl World {
    /// Takes in as much of a survey's result as the instance may see.
    pub fn add_survey(&mut self, survey: Survey, mut found: Arc<Sightings>) {
        if !survey.spans_tenants {
            found = self.confinement.narrow(found);
        }
        self.surveys.insert(survey, found);
    }
}

/// What a decision looked at besides its children, and so what must wake its instance.
#[derive(Debug, Default)]
pub(crate) struct Asked {
    pub queries: BTreeSet<Query>,
    pub surveys: BTreeSet<Survey>,
    pub preparations: BTreeSet<String>,
}

/// An instance and its surroundings, at one moment.
pub struct Context<'a> {
    /// The instance to decide for.
    pub instance: &'a Instance,
    /// Its record, as stored.
    pub record: &'a Record,
    /// When the reconcile began.
    pub now: Timestamp,
    pub(crate) driver: &'a dyn Driver,
    pub(crate) world: &'a World,
    pub(crate) seed: [u8; 32],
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
            return Err(Halt::Needs(Needs(vec![Need::Child(reference.clone())])));
        }
        Ok(self
            .live(reference)
            .filter(|observed| observed.is_held_by(self.instance)))
    }

    /// Reads these children from the API server, unless they are known to exist. Only that finds one
    /// without Fleetward's label, such as another controller's. Those that are this instance's and
    /// are not wanted get pruned.
    pub fn look_for(&self, children: impl IntoIterator<Item = ObjectRef>) -> Result<(), Halt> {
        let unread = children
            .into_iter()
            .filter(|child| !self.world.children.contains_key(child));
        require(unread.map(Need::Read))
    }

    /// The action that turns someone else's object, an [`input`](Self::input), from `live` into
    /// `wanted`. `None` if they are the same, or this reconcile has already tried.
    pub fn amendment(&self, reference: &ObjectRef, live: &Value, wanted: &Value) -> Option<Action> {
        if self.world.applied.contains(reference) || self.failure(reference).is_some() {
            return None;
        }
        let mut patch = patch::between(live, wanted)?;
        patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        Some(Action::Amend(reference.clone(), patch))
    }

    /// Why this reconcile could not read or write an object, if it could not.
    pub fn failure(&self, reference: &ObjectRef) -> Option<&'a Verdict> {
        self.world.failures.get(reference)
    }

    /// The objects that `query` finds; none if the cluster does not serve their kind.
    /// The instance wakes when one appears, changes or goes.
    pub fn inputs(&self, query: Query) -> Result<&'a [Object], Halt> {
        self.world.confinement.may_read(&query)?;
        let Some(objects) = self.world.inputs.get(&query) else {
            return Err(Halt::Needs(Needs(vec![Need::Input(query)])));
        };
        self.asked.borrow_mut().queries.insert(query);
        Ok(objects)
    }

    /// Loads all of these [`input`](Self::input)s at once.
    pub fn load_inputs(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Query>>,
    ) -> Result<(), Halt> {
        let queries: BTreeSet<Query> = inputs.into_iter().map(Into::into).collect();
        let unread = queries
            .into_iter()
            .filter(|query| !self.world.inputs.contains_key(query));
        require(unread.map(Need::Input))
    }

    /// One object, if it exists. The instance wakes when it appears, changes or goes.
    pub fn input(&self, reference: ObjectRef) -> Result<Option<&'a Object>, Halt> {
        Ok(self.inputs(reference.into())?.first())
    }

    /// The objects that `survey` finds, apart from other tenants'; none if the cluster does not
    /// serve their kind. The instance wakes when that changes.
    pub fn survey(&self, survey: Survey) -> Result<&'a Sightings, Halt> {
        let Some(sightings) = self.world.surveys.get(&survey) else {
            return Err(Halt::Needs(Needs(vec![Need::Survey(survey)])));
        };
        self.asked.borrow_mut().surveys.insert(survey);
        Ok(sightings)
    }

    /// The result of `work`, which is too slow to do while deciding. It runs in the background,
    /// once for each `name`: until it is done the answer is `None`, and then the instance wakes.
    /// The result is kept in memory until a reconcile ends without asking for it.
    pub fn prepare(&self, name: String, work: fn() -> String) -> Result<Option<&'a str>, Halt> {
        let result = match self.world.prepared.get(&name) {
            None => return Err(Halt::Needs(Needs(vec![Need::Preparation(name, work)]))),
            Some(Prepared::Pending) => None,
            Some(Prepared::Done(result)) => Some(result.as_str()),
            Some(Prepared::Panicked) => panic!("preparing {name} panicked"),
        };
        self.asked.borrow_mut().preparations.insert(name);
        Ok(result)
    }

    /// Whether the cluster serves this version of an API group. The instance wakes when that changes.
    pub fn serves(&self, group: &str, version: &str) -> Result<bool, Halt> {
        Ok(self.input(api_service(group, version))?.is_some())
    }

    /// Whether objects of `kind` live in namespaces. `None` if the cluster does not serve it, of
    /// which nothing tells the instance when it changes.
    pub fn is_namespaced(&self, kind: &GroupKind) -> Result<Option<bool>, Halt> {
        let known = self.world.scopes.get(kind).copied();
        known.ok_or_else(|| Halt::Needs(Needs(vec![Need::Scope(kind.clone())])))
    }

    /// Whether the cluster serves `kind` in this very version. Nothing tells the instance when that
    /// changes.
    pub fn serves_kind(&self, kind: &GroupKind, version: &str) -> Result<bool, Halt> {
        let key = (kind.clone(), version.to_owned());
        let known = self.world.versions.get(&key).copied();
        known.ok_or_else(|| Halt::Needs(Needs(vec![Need::Version(key.0, key.1)])))
    }

    /// How `command` ended, or why it could not be run, which is retried. It runs once in each
    /// reconcile that asks, so it must only read.
    pub fn exec(&self, command: Command) -> Result<Result<&'a Exit, &'a Verdict>, Halt> {
        let known = self.world.exits.get(&command).map(Result::as_ref);
        known.ok_or_else(|| Halt::Needs(Needs(vec![Need::Exec(command)])))
    }

    pub(crate) fn has_looked_for(&self, reference: &ObjectRef) -> bool {
        self.world.watched.contains(&reference.kind) || self.world.children.contains_key(reference)
    }

    /// The object of that name, whoever owns it.
    pub(crate) fn live(&self, reference: &ObjectRef) -> Option<&'a Observed> {
        let live = self.world.children.get(reference)?.as_deref();
        live.filter(|_| self.may_touch(reference))
    }
}

pub(crate) fn api_service(group: &str, version: &str) -> ObjectRef {
    API_SERVICE.object(None, &format!("{version}.{group}"))
}
