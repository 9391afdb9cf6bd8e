//! A cluster in which every write succeeds and every child is healthy at once, unless it is told
//! otherwise.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleetward_model::{
    ApiError, Cause, Command, Exit, FIELD_MANAGER, GroupKind, Object, ObjectRef, Reason,
    tenancy::Tenancy,
};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    inputs::{SharedInputs, to_object},
    scope::looks_namespaced,
};
use crate::{
    Child, Drivers, Event, Health, Instance, Invalid, Kind, Observed, Readiness, Record, Source,
    action::Action,
    confinement::Confinement,
    halt::Need,
    marks, patch,
    query::api_service,
    reconcile::{ClusterIo, Interrupt, Loaded, Observation, Reconcile, Written},
    snapshot::{Asked, Prepared, Snapshot},
};

/// No driver needs this many steps; one that does never settles.
const MAX_RECONCILES: usize = 1000;

/// A cluster that holds one instance.
pub struct InMemoryCluster {
    drivers: Drivers,
    kind: Arc<Kind>,
    /// The instance, with everything that reconciles have stored on it.
    manifest: Value,
    inputs: SharedInputs,
    /// Those that `inputs` has no object in place of.
    shared_inputs: Arc<SharedInputs>,
    /// The live children, in the order of their creation.
    children: Vec<Child>,
    unhealthy: BTreeMap<ObjectRef, Health>,
    readiness: Readiness,
    now: Timestamp,
    seed: [u8; 32],
    skips_waits: bool,
    wake_at: Option<Timestamp>,
    unserved: BTreeSet<GroupKind>,
    exec: fn(&Command) -> Exit,
    events: Vec<Event>,
    confinement: Confinement,
    drifted: BTreeSet<ObjectRef>,
    refusals: BTreeMap<ObjectRef, Cause>,
    /// Since the last call of `reconcile`.
    written: Vec<Action>,
}

impl InMemoryCluster {
    /// An empty cluster that holds only the instance `manifest`. A namespaced instance that names
    /// no namespace is put into `default`.
    pub fn new(drivers: &Drivers, mut manifest: Value) -> Result<Self, Invalid> {
        let reference = Child::reference_in(&manifest)?;
        let driver = drivers
            .for_kind(&reference.kind.kind)
            .filter(|driver| driver.resource().kind == reference.kind);
        let driver = driver
            .ok_or_else(|| Invalid::new("kind", format!("no driver handles {}", reference.kind)))?;
        let resource = driver.resource();
        if manifest["apiVersion"] != resource.api_version() {
            return Err(Invalid::new(
                "apiVersion",
                format!("must be {}", resource.api_version()),
            ));
        }
        if resource.namespaced && reference.namespace.is_none() {
            manifest["metadata"]["namespace"] = "default".into();
        }
        if let Some(metadata) = manifest["metadata"]
            .as_object_mut()
            .filter(|_| !resource.namespaced)
        {
            metadata.remove("namespace");
        }
        if manifest["metadata"]["uid"].is_null() {
            manifest["metadata"]["uid"] = "rehearsal".into();
        }
        to_object(&manifest)?;
        Ok(Self {
            drivers: drivers.clone(),
            kind: driver.clone(),
            manifest,
            inputs: SharedInputs::default(),
            shared_inputs: Arc::default(),
            children: Vec::new(),
            unhealthy: BTreeMap::new(),
            readiness: Readiness::ready(),
            now: Timestamp::UNIX_EPOCH,
            seed: [0; 32],
            skips_waits: false,
            wake_at: None,
            unserved: BTreeSet::new(),
            exec: |_| Exit::Printed(Vec::new()),
            events: Vec::new(),
            confinement: Confinement::default(),
            drifted: BTreeSet::new(),
            refusals: BTreeMap::new(),
            written: Vec::new(),
        })
    }

    /// Replaces the instance's spec.
    pub fn set_spec(&mut self, spec: Value) {
        self.manifest["spec"] = spec;
    }

    /// Changes the instance with a merge patch. A `deletionTimestamp` deletes it.
    pub fn edit(&mut self, changes: &Value) {
        patch::merge(&mut self.manifest, changes);
    }

    /// Drops the instance's record and status, if its driver would take work for done by them.
    pub fn forget_history(&mut self) {
        if self.kind.info.source == Source::History {
            let annotations = json!({ marks::RECORD: null });
            self.edit(&json!({ "metadata": { "annotations": annotations }, "status": null }));
        }
    }

    /// Puts the tenants file `text` in force. The cluster's name is `cluster`.
    pub fn set_tenants(&mut self, text: &str) -> Result<(), Invalid> {
        let tenancy = Tenancy::parse(text).map_err(|it| Invalid::new("tenants", it.to_string()))?;
        self.confinement = Confinement::new(
            &Arc::new(tenancy),
            &"rehearsal".into(),
            self.instance().namespace().unwrap_or_default(),
            self.kind.info.allowances.clone(),
        );
        Ok(())
    }

    /// Makes the cluster lack `kind`. It serves every other.
    pub fn withdraw(&mut self, kind: GroupKind) {
        self.unserved.insert(kind);
    }

    /// Sets how commands in pods end. By default they succeed and print nothing.
    pub fn set_exec(&mut self, exec: fn(&Command) -> Exit) {
        self.exec = exec;
    }

    /// The Events that decisions have asked for since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Sets the clock, which starts at the Unix epoch and never moves by itself.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// Seeds [`Context::rng`], whose values are otherwise the same in every such cluster.
    pub fn set_seed(&mut self, seed: [u8; 32]) {
        self.seed = seed;
    }

    /// Takes whatever a stage awaits to have come, as children are taken to be healthy. A failure
    /// still holds back the later stages.
    pub fn skip_waits(&mut self) {
        self.skips_waits = true;
    }

    /// Adds or replaces an object that the driver can read.
    pub fn provide(&mut self, manifest: &Value) -> Result<(), Invalid> {
        self.inputs.add(manifest)
    }

    /// Provides all of `inputs`, without copying them. Amendments stay within this cluster.
    pub fn share(&mut self, inputs: Arc<SharedInputs>) {
        self.shared_inputs = inputs;
    }

    /// An object that was provided, with the driver's amendments.
    pub fn provided(&self, reference: &ObjectRef) -> Option<Value> {
        let layers = [&self.inputs, &self.shared_inputs];
        let object = layers.iter().find_map(|it| it.objects.get(reference));
        object?.decode().ok()
    }

    /// Makes the cluster serve this version of an API group.
    pub fn serve(&mut self, group: &str, version: &str) {
        let reference = api_service(group, version);
        let object = to_object(&json!({ "metadata": { "name": reference.name } }));
        self.inputs
            .objects
            .insert(reference, object.expect("a name is valid metadata"));
    }

    /// Sets the health that a child has, now or once it is made.
    pub fn set_health(&mut self, child: ObjectRef, health: Health) {
        self.unhealthy.insert(child, health);
    }

    /// Deletes a child behind the driver's back.
    pub fn remove(&mut self, child: &ObjectRef) {
        self.children.retain(|live| live.reference() != child);
    }

    /// Has someone change a field of a child that the driver has set.
    pub fn drift(&mut self, child: ObjectRef) {
        self.drifted.insert(child);
    }

    /// Has every write to `object` fail with `cause`, or succeed again.
    pub fn refuse(&mut self, object: ObjectRef, cause: Option<Cause>) {
        match cause {
            Some(cause) => self.refusals.insert(object, cause),
            None => self.refusals.remove(&object),
        };
    }

    /// Reconciles until the driver waits for something, and returns the writes to children that took
    /// effect, in order. Panics if the driver does.
    pub fn reconcile(&mut self) -> Result<Vec<Action>, Invalid> {
        for _ in 0..MAX_RECONCILES {
            let known = Observation {
                instance: self.instance(),
                record: self.record(),
                snapshot: self.first_snapshot(),
                asked: Asked::default(),
                has_made_children: true,
            };
            let (kind, clock) = (self.kind.clone(), (self.now, self.seed));
            let io = Port(RefCell::new(self));
            let mut reconcile = Reconcile::new(io, kind, known, Arc::default(), clock);
            reconcile.io.reveal(&mut reconcile.known);
            let run = async {
                let readiness = reconcile.settle().await?;
                if reconcile.changes.invalid.is_none() {
                    reconcile.write_status(&readiness).await?;
                }
                Ok::<_, Interrupt>(readiness)
            };
            let ended = run.now_or_never().expect("nothing here waits");
            let readiness = ended.map_err(|it| Invalid::new("spec", format!("{it:?}")))?;
            let changes = reconcile.changes;
            assert!(
                readiness.reason != Reason::DriverError,
                "{}",
                readiness.message
            );
            if let Some(invalid) = changes.invalid {
                self.written.clear();
                return Err(invalid);
            }
            (self.readiness, self.wake_at) = (readiness, changes.wake_at);
            if !changes.continues {
                return Ok(std::mem::take(&mut self.written));
            }
        }
        let why = format!("the driver did not settle in {MAX_RECONCILES} steps");
        Err(Invalid::new("spec", why))
    }

    fn first_snapshot(&self) -> Snapshot {
        Snapshot {
            applied_before: self.record().children,
            skips_waits: self.skips_waits,
            confinement: self.confinement.clone(),
            left_behind: self
                .children
                .iter()
                .map(Child::reference)
                .cloned()
                .collect(),
            ..Snapshot::default()
        }
    }

    /// The live children, in the order of their creation.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// How the latest reconcile that met no invalid spec ended.
    pub fn readiness(&self) -> &Readiness {
        &self.readiness
    }

    /// When that reconcile asked for the next one, if it did.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    /// The instance, with the labels, finalizers, record and status that it has by now.
    pub fn instance(&self) -> Instance {
        Instance::new(
            self.kind.resource(),
            to_object(&self.manifest).expect("checked on creation"),
        )
    }

    /// The instance's record.
    pub fn record(&self) -> Record {
        Record::of(&self.instance()).unwrap_or_default()
    }

    fn answer(&self, need: &Need) -> Loaded {
        let is_served = |kind| !self.unserved.contains(kind);
        match need {
            Need::Child(name) | Need::Read(name) => Loaded::Object(name.clone(), None),
            Need::Input(query) => {
                let own = self.objects_of(&query.kind);
                let mut found: BTreeMap<_, _> = self.shared_inputs.find(query).collect();
                found.extend(own.iter().filter(|(name, _)| query.finds(name)));
                Loaded::Input(query.clone(), found.into_values().cloned().collect())
            }
            Need::Preparation(name, work) => {
                Loaded::Preparation(name.clone(), Prepared::Done(work()))
            }
            Need::Scope(kind) => {
                let namespaced = is_served(kind).then(|| self.is_namespaced(kind));
                Loaded::Scope(kind.clone(), namespaced, Vec::new())
            }
            Need::Version(kind, version) => {
                Loaded::Version((kind.clone(), version.clone()), is_served(kind))
            }
            Need::Trial(child) => Loaded::Accepted(child.reference().clone()),
            Need::Exec(command) => Loaded::Exit(command.clone(), Ok((self.exec)(command))),
            Need::MetadataQuery(query) => {
                let mut found = self.shared_inputs.metadata_query(query);
                for (name, object) in self.objects_of(&query.kind) {
                    if let Some(matched) = query.find_in(&object) {
                        Arc::make_mut(&mut found).insert(name, matched);
                    } else if found.contains_key(&name) {
                        Arc::make_mut(&mut found).remove(&name);
                    }
                }
                Loaded::Metadata(query.clone(), found)
            }
        }
    }

    fn is_namespaced(&self, kind: &GroupKind) -> bool {
        let layers = [&self.inputs, &self.shared_inputs];
        let defined = layers.iter().find_map(|it| it.scopes.get(kind).copied());
        defined.unwrap_or_else(|| looks_namespaced(&kind.kind))
    }

    /// All of `kind` that the cluster holds besides the shared inputs: the instance, its children,
    /// and what was provided.
    fn objects_of(&self, kind: &GroupKind) -> BTreeMap<ObjectRef, Object> {
        let instance = self.instance();
        let children = self
            .children
            .iter()
            .filter(|it| it.reference().kind == *kind);
        let children = children.filter_map(|child| {
            let object = to_object(&child.stamp(&instance).manifest).ok()?;
            Some((child.reference().clone(), object))
        });
        let mut objects = self.inputs.objects.clone();
        objects.extend(children);
        objects.insert(instance.reference(), Object::clone(&instance));
        objects.retain(|name, _| name.kind == *kind);
        objects
    }

    fn observe(&self, instance: &Instance, child: &Child) -> Result<Arc<Observed>, Invalid> {
        let mut manifest = child.stamp(instance).manifest;
        // The stamp is ours, as it would be on a real server, so a new hash means a new spec.
        let stamp =
            json!({ "f:metadata": { "f:annotations": { format!("f:{}", marks::HASH): {} } } });
        manifest["metadata"]["managedFields"] =
            json!([{ "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": stamp }]);
        let mut observed = Observed::new(&self.drivers, child.reference(), &to_object(&manifest)?);
        let health = self.unhealthy.get(child.reference());
        observed.health = health.cloned().unwrap_or(Health::Healthy);
        Ok(observed.into())
    }

    fn carry_out(&mut self, instance: &Instance, action: &Action) -> Result<Written, Invalid> {
        let target = action.target();
        Ok(match action {
            Action::Create(child) | Action::Update(child, _) => {
                let observed = self.observe(instance, child)?;
                self.drifted.remove(target);
                match self.children.iter_mut().find(|it| it.reference() == target) {
                    Some(live) => live.clone_from(child),
                    None => self.children.push(child.clone()),
                }
                Written::Child(Some(observed))
            }
            Action::Delete(..) | Action::Release(..) => {
                self.remove(target);
                Written::Child(None)
            }
            Action::Claim(..) => unreachable!("every child here is this instance's own"),
            Action::Amend(_, changes) => {
                let mut object = self.provided(target).unwrap_or_default();
                patch::merge(&mut object, changes);
                self.provide(&object)?;
                Written::Input(to_object(&object)?.into())
            }
        })
    }
}

/// The cluster, for one reconcile.
struct Port<'a>(RefCell<&'a mut InMemoryCluster>);

impl ClusterIo for Port<'_> {
    async fn load(&self, _: &Observation, need: &Need) -> Result<Loaded, ApiError> {
        Ok(self.0.borrow().answer(need))
    }

    fn reveal(
        &self,
        Observation {
            instance, snapshot, ..
        }: &mut Observation,
    ) {
        let cluster = self.0.borrow();
        for child in &cluster.children {
            let name = child.reference();
            if snapshot.children.get(name).is_none_or(Option::is_none) {
                snapshot
                    .children
                    .insert(name.clone(), cluster.observe(instance, child).ok());
                // No field but the stamp is recorded as ours, so any other child counts as drifted.
                if !cluster.drifted.contains(name) {
                    snapshot.applied.insert(name.clone());
                }
            }
        }
    }

    async fn write(&self, known: &Observation, action: &Action) -> Result<Written, ApiError> {
        let mut cluster = self.0.borrow_mut();
        let failed = |cause| ApiError::new(format!("write {}", action.target()), cause);
        if let Some(cause) = cluster.refusals.get(action.target()) {
            return Err(failed(cause.clone()));
        }
        let written = cluster.carry_out(&known.instance, action).map_err(|it| {
            let (message, fields) = (it.to_string(), vec![it.field]);
            failed(Cause::Invalid { message, fields })
        })?;
        cluster.written.push(action.clone());
        Ok(written)
    }

    async fn patch_instance(&self, _: &Instance, patch: Value) -> Result<Object, ApiError> {
        let mut cluster = self.0.borrow_mut();
        cluster.edit(&patch);
        Ok(Object::clone(&cluster.instance()))
    }

    async fn emit(&self, _: &Instance, event: &Event) {
        self.0.borrow_mut().events.push(event.clone());
    }
}
