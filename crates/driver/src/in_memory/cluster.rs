//! A cluster in which every write succeeds and every child is healthy at once, unless it is told
//! otherwise.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use fleetward_model::{
    ApiError, Cause, Exit, FIELD_MANAGER, GroupKind, Object, ObjectRef, Reason, chart::Rendered,
    labels::LabelSelector, tenancy::Tenancy,
};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    inputs::{SharedInputs, to_object},
    scope::looks_namespaced,
    setup::Setup,
};
use crate::{
    Child, Drivers, Event, Health, Instance, Invalid, Kind, Observed, Readiness, Record,
    action::Action,
    confinement::Confinement,
    halt::Need,
    marks, patch,
    query::api_service,
    reconcile::{ClusterIo, Interrupt, Loaded, Observation, Reconcile, Written},
    secrets::SharedSecrets,
    snapshot::{Asked, Lookup, Prepared, Snapshot},
};

/// No driver needs this many steps; one that does never settles.
const MAX_RECONCILES: usize = 1000;

/// A cluster that holds one instance.
pub struct InMemoryCluster {
    /// What the driver meets there.
    pub setup: Setup,
    drivers: Drivers,
    kind: Arc<Kind>,
    /// The instance, with everything that reconciles have stored on it.
    manifest: Value,
    inputs: SharedInputs,
    /// The live children, in the order of their creation.
    children: Vec<Child>,
    readiness: Readiness,
    wake_at: Option<Timestamp>,
    events: Vec<Event>,
    confinement: Confinement,
    concealed: SharedSecrets,
    /// Since the last call of `reconcile`.
    written: Vec<Action>,
}

impl InMemoryCluster {
    /// An empty cluster that holds only the instance `manifest`. A namespaced instance that names
    /// no namespace is put into `default`.
    pub fn new(drivers: &Drivers, mut manifest: Value) -> Result<Self, Invalid> {
        let reference = Child::reference_in(&manifest)?;
        let unknown = || Invalid::new("kind", format!("no driver handles {}", reference.kind));
        let driver = (drivers
            .iter()
            .find(|it| it.resource().kind == reference.kind))
        .ok_or_else(unknown)?;
        let resource = driver.resource();
        if manifest["apiVersion"] != resource.api_version() {
            let problem = format!("must be {}", resource.api_version());
            return Err(Invalid::new("apiVersion", problem));
        }
        if resource.namespaced && reference.namespace.is_none() {
            manifest["metadata"]["namespace"] = "default".into();
        }
        if !resource.namespaced {
            patch::merge(&mut manifest, &json!({ "metadata": { "namespace": null } }));
        }
        if manifest["metadata"]["uid"].is_null() {
            // `render` derives values from this, so its output would change with it.
            manifest["metadata"]["uid"] = "rehearsal".into();
        }
        to_object(&manifest)?;
        Ok(Self {
            setup: Setup::default(),
            drivers: drivers.clone(),
            kind: driver.clone(),
            manifest,
            inputs: SharedInputs::default(),
            children: Vec::new(),
            readiness: Readiness::ready(),
            wake_at: None,
            events: Vec::new(),
            confinement: Confinement::default(),
            concealed: SharedSecrets::default(),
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

    /// Drops the instance's record and status, by which a driver with plans takes work for done.
    pub fn forget_history(&mut self) {
        if self.kind.info.plans.is_some() {
            let annotations = json!({ marks::RECORD: null });
            self.edit(&json!({ "metadata": { "annotations": annotations }, "status": null }));
        }
    }

    /// Puts the tenants file `text` in force. The cluster's name is `cluster`.
    pub fn set_tenants(&mut self, text: &str) -> Result<(), Invalid> {
        let tenancy = Tenancy::parse(text).map_err(|it| Invalid::new("tenants", it.to_string()))?;
        self.confinement = Confinement::new(
            &Arc::new(tenancy),
            &"cluster".into(),
            self.instance().namespace().unwrap_or_default(),
            self.kind.info.allowances.clone(),
        );
        Ok(())
    }

    /// `text` without what the driver has [concealed](crate::Context::conceal).
    pub fn hide(&self, text: &str) -> String {
        self.concealed.read().hide(text)
    }

    /// The Events that decisions have asked for since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Adds or replaces an object that the driver can read.
    pub fn provide(&mut self, manifest: &Value) -> Result<(), Invalid> {
        self.inputs.add(manifest)
    }

    /// An object that was provided, with the driver's amendments.
    pub fn provided(&self, reference: &ObjectRef) -> Option<Value> {
        let layers = [&self.inputs, &self.setup.shared_inputs];
        let object = layers.iter().find_map(|it| it.objects.get(reference));
        object?.decode().ok()
    }

    /// Makes the cluster serve this version of an API group.
    pub fn serve(&mut self, group: &str, version: &str) {
        let reference = api_service(group, version);
        let object = to_object(&json!({ "metadata": { "name": reference.name } }));
        let object = object.expect("a name is valid metadata");
        self.inputs.objects.insert(reference, object);
    }

    /// Sets the health that a child has, now or once it is made.
    pub fn set_health(&mut self, child: ObjectRef, health: Health) {
        self.setup.health.insert(child, health);
    }

    /// Deletes a child behind the driver's back.
    pub fn remove(&mut self, child: &ObjectRef) {
        self.children.retain(|live| live.reference() != child);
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
            let (kind, clock) = (self.kind.clone(), (self.setup.now, self.setup.seed));
            let secrets = self.concealed.clone();
            let io = Port(RefCell::new(self));
            let mut reconcile = Reconcile::new(io, kind, known, secrets, clock);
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
        let children = self.children.iter().map(Child::reference);
        Snapshot {
            applied_before: self.record().children,
            settings: self.setup.settings.clone(),
            skips_waits: self.setup.skips_waits,
            confinement: self.confinement.clone(),
            left_behind: children.cloned().collect(),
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
        let object = to_object(&self.manifest).expect("checked on creation");
        Instance::new(self.kind.resource(), object)
    }

    /// The instance's record.
    pub fn record(&self) -> Record {
        Record::of(&self.instance()).unwrap_or_default()
    }

    fn answer(&self, need: &Need) -> Loaded {
        let is_served = |kind| !self.setup.unserved.contains(kind);
        match need {
            Need::Child(name) | Need::Read(name) => Loaded::Object(name.clone(), None),
            Need::Input(query) => {
                let own = self.objects_of(&query.kind);
                let mut found: BTreeMap<_, _> = self.setup.shared_inputs.find(query).collect();
                found.extend(own.iter().filter(|(name, _)| query.finds(name)));
                Loaded::Input(query.clone(), found.into_values().cloned().collect())
            }
            Need::Preparation(name, work) => {
                Loaded::Preparation(name.clone(), Prepared::Done(work()))
            }
            Need::Artifact(wanted) => {
                let fetched = self
                    .setup
                    .tools
                    .as_ref()
                    .map(|it| it.fetch(&wanted.request));
                let absent = || Err("nothing is fetched here".into());
                Loaded::Artifact((**wanted).clone(), Some(fetched.unwrap_or_else(absent)))
            }
            Need::Render(render) => {
                let rendered = self.setup.tools.as_ref().map(|it| it.render(render));
                let absent =
                    || Rendered::failed(Reason::HelmUnavailable, "nothing is rendered here");
                Loaded::Render((**render).clone(), Some(rendered.unwrap_or_else(absent)))
            }
            Need::Lookup(lookup) => {
                let (query, labels) = (
                    lookup.query(),
                    if let Lookup::Labelled(_, labels) = lookup {
                        labels.parse::<LabelSelector>().ok()
                    } else {
                        None
                    },
                );
                let has_labels = |it: &Object| {
                    labels.as_ref().is_none_or(|labels| {
                        labels.matches(&it.metadata.labels.clone().unwrap_or_default())
                    })
                };
                let own = self.objects_of(&query.kind).into_iter();
                let found = own.filter(|(name, it)| query.finds(name) && has_labels(it));
                Loaded::Lookup(lookup.clone(), found.map(|(_, it)| it).collect())
            }
            Need::Scope(kind) => {
                let namespaced = is_served(kind).then(|| self.is_namespaced(kind));
                Loaded::Scope(kind.clone(), namespaced, Vec::new())
            }
            Need::Version(kind, version) => {
                Loaded::Version((kind.clone(), version.clone()), is_served(kind))
            }
            Need::Trial(child) => Loaded::Accepted(child.reference().clone()),
            Need::Exec(command) => {
                let exit = self
                    .setup
                    .exec
                    .map_or(Exit::Printed(Vec::new()), |it| it(command));
                Loaded::Exit(command.clone(), Ok(exit))
            }
            Need::MetadataQuery(query) => {
                let mut found = self.setup.shared_inputs.metadata_query(query);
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
        let layers = [&self.inputs, &self.setup.shared_inputs];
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
        let health = self.setup.health.get(child.reference());
        observed.health = health.cloned().unwrap_or(Health::Healthy);
        Ok(observed.into())
    }

    fn carry_out(&mut self, instance: &Instance, action: &Action) -> Result<Written, Invalid> {
        let target = action.target();
        Ok(match action {
            Action::Create(child) | Action::Update(child, _) => {
                let observed = self.observe(instance, child)?;
                self.setup.drifted.remove(target);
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

    fn reveal(&self, known: &mut Observation) {
        let (instance, snapshot) = (&known.instance, &mut known.snapshot);
        let cluster = self.0.borrow();
        for child in &cluster.children {
            let name = child.reference();
            if snapshot.child(name).is_none() {
                let live = cluster.observe(instance, child).ok();
                snapshot.children.insert(name.clone(), live);
                // No field but the stamp is recorded as ours, so any other child counts as drifted.
                if !cluster.setup.drifted.contains(name) {
                    snapshot.applied.insert(name.clone());
                }
            }
        }
    }

    async fn write(&self, known: &Observation, action: &Action) -> Result<Written, ApiError> {
        let mut cluster = self.0.borrow_mut();
        let failed = |cause| ApiError::new(format!("write {}", action.target()), cause);
        if let Some(cause) = cluster.setup.refusals.get(action.target()) {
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
