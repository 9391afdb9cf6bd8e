//! Runs a driver against an imaginary cluster, where every write succeeds and every child is
//! healthy at once unless it is told otherwise.

mod inputs;

use std::{
    cell::{LazyCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleetward_model::{
    Command, Exit, FIELD_MANAGER, GroupKind, Object, ObjectRef, tenancy::Tenancy,
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::inputs::RehearsalInputs;
use crate::{
    Action, Child, Context, Decision, Driver, Drivers, Event, Halt, Health, Instance, Invalid,
    Observed, Record, Verdict,
    decide::{
        confinement::Confinement,
        context::{Prepared, World, api_service},
        halt::Need,
        marks, patch,
    },
};

/// No driver needs this many steps; one that does never settles.
const MAX_STEPS: usize = 1000;

/// Guesses, where there is no cluster to ask, whether objects of the kind named `kind` live in
/// namespaces.
pub fn looks_namespaced(kind: &str) -> bool {
    const CLUSTER_SCOPED: &[&str] = &[
        "APIService",
        "CSIDriver",
        "CustomResourceDefinition",
        "FlowSchema",
        "Namespace",
        "Node",
        "PersistentVolume",
        "PriorityLevelConfiguration",
    ];
    const ENDINGS: &[&str] = &[
        "AdmissionPolicy",
        "AdmissionPolicyBinding",
        "Class",
        "WebhookConfiguration",
    ];
    !(CLUSTER_SCOPED.contains(&kind)
        || kind.starts_with("Cluster")
        || ENDINGS.iter().any(|ending| kind.ends_with(ending)))
}

/// One instance in an imaginary cluster.
pub struct Rehearsal {
    drivers: Drivers,
    driver: Arc<dyn Driver>,
    /// The instance, with everything that reconciles have stored on it.
    manifest: Value,
    inputs: RehearsalInputs,
    /// Those that `inputs` has no object in place of.
    shared_inputs: Arc<RehearsalInputs>,
    /// The live children, in the order of their creation.
    children: Vec<Child>,
    unhealthy: BTreeMap<ObjectRef, Health>,
    verdict: Verdict,
    now: Timestamp,
    seed: [u8; 32],
    skips_waits: bool,
    wake_at: Option<Timestamp>,
    unserved: BTreeSet<GroupKind>,
    exec: fn(&Command) -> Exit,
    events: Vec<Event>,
    confinement: Confinement,
}

impl Rehearsal {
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
            driver: driver.clone(),
            manifest,
            inputs: RehearsalInputs::default(),
            shared_inputs: Arc::default(),
            children: Vec::new(),
            unhealthy: BTreeMap::new(),
            verdict: Verdict::ready(),
            now: Timestamp::UNIX_EPOCH,
            seed: [0; 32],
            skips_waits: false,
            wake_at: None,
            unserved: BTreeSet::new(),
            exec: |_| Exit::Printed(Vec::new()),
            events: Vec::new(),
            confinement: Confinement::default(),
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
        if self.driver.depends_on_history() {
            let annotations = json!({ marks::RECORD: null });
            self.edit(&json!({ "metadata": { "annotations": annotations }, "status": null }));
        }
    }

    /// Puts the tenants file `text` in force. The cluster's name is `rehearsal`.
    pub fn set_tenants(&mut self, text: &str) -> Result<(), Invalid> {
        let tenancy = Tenancy::parse(text).map_err(|it| Invalid::new("tenants", it.to_string()))?;
        self.confinement = Confinement::new(
            &Arc::new(tenancy),
            &"rehearsal".into(),
            self.instance().namespace().unwrap_or_default(),
            self.driver.allowances(),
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

    /// Seeds [`Context::rng`], whose values are otherwise the same in every rehearsal.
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

    /// Provides all of `inputs`, without copying them. Amendments stay within this rehearsal.
    pub fn share(&mut self, inputs: Arc<RehearsalInputs>) {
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

    /// Reconciles until the driver waits for something, and returns the actions that were carried
    /// out, in order.
    pub fn reconcile(&mut self) -> Result<Vec<Action>, Invalid> {
        let mut done = Vec::new();
        for _ in 0..MAX_STEPS {
            if !self.reconcile_once(&mut done)? {
                return Ok(done);
            }
        }
        Err(unsettled())
    }

    /// Returns whether the driver has more to do at once.
    fn reconcile_once(&mut self, done: &mut Vec<Action>) -> Result<bool, Invalid> {
        let mut continues = false;
        let mut world = World {
            applied_before: self.record().children,
            skips_waits: self.skips_waits,
            confinement: self.confinement.clone(),
            left_behind: self
                .children
                .iter()
                .map(Child::reference)
                .cloned()
                .collect(),
            ..World::default()
        };
        for _ in 0..MAX_STEPS {
            let Some(decision) = self.decide(&mut world)? else {
                continue;
            };
            let stored = self.record();
            if let Some(changes) = decision.patch(&self.instance(), &stored) {
                self.edit(&changes);
            }
            if decision.record != stored {
                continues |= decision.continues;
                self.events.extend(decision.events);
            }
            if decision.actions.is_empty() {
                (self.verdict, self.wake_at) = (decision.verdict, decision.wake_at);
                self.manifest["status"] =
                    self.driver
                        .status(&self.instance(), &self.record(), &self.verdict, self.now);
                return Ok(continues);
            }
            for action in decision.actions {
                self.carry_out(&action)?;
                let target = action.target().clone();
                if matches!(action, Action::Amend(..)) {
                    world.inputs.remove(&target.clone().into());
                    world.applied.insert(target);
                } else {
                    world.children.insert(target, None);
                }
                done.push(action);
            }
        }
        Err(unsettled())
    }

    /// The live children, in the order of their creation.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// How the latest reconcile that met no invalid spec ended.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// When that reconcile asked for the next one, if it did.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    /// The instance, with the labels, finalizers, record and status that it has by now.
    pub fn instance(&self) -> Instance {
        Instance::new(
            self.driver.resource(),
            to_object(&self.manifest).expect("checked on creation"),
        )
    }

    /// The instance's record.
    pub fn record(&self) -> Record {
        Record::of(&self.instance()).unwrap_or_default()
    }

    /// Returns `None` when the driver needed something, which is then in `world`.
    fn decide(&self, world: &mut World) -> Result<Option<Decision>, Invalid> {
        let instance = self.instance();
        for child in &self.children {
            world.children.insert(
                child.reference().clone(),
                Some(Arc::new(self.observe(&instance, child)?)),
            );
            world.applied.insert(child.reference().clone());
        }
        let context = Context {
            instance: &instance,
            record: &self.record(),
            now: self.now,
            driver: &*self.driver,
            world,
            seed: self.seed,
            asked: RefCell::default(),
        };
        let needs = match context.decide() {
            Ok(decision) => return Ok(Some(decision)),
            Err(Halt::Invalid(invalid)) => return Err(invalid),
            Err(Halt::Refused(_)) if instance.is_terminating() && !world.cuts_clean_up_short => {
                world.cuts_clean_up_short = true;
                return Ok(None);
            }
            Err(Halt::Refused(why)) => return Ok(Some(Decision::new(self.record(), why.into()))),
            Err(Halt::Needs(needs)) => needs.0,
        };
        let objects = LazyCell::new(|| self.objects());
        for need in needs {
            match need {
                Need::Child(reference) | Need::Read(reference) => {
                    world.children.insert(reference, None);
                }
                Need::Input(query) => {
                    let mut found: BTreeMap<_, _> = self.shared_inputs.find(&query).collect();
                    found.extend(objects.iter().filter(|(name, _)| query.finds(name)));
                    let found = found.into_values().cloned().collect();
                    world.inputs.insert(query, found);
                }
                Need::Preparation(name, work) => {
                    world.prepared.insert(name, Prepared::Done(work()));
                }
                Need::Scope(kind) => {
                    let namespaced = self.is_namespaced(&kind);
                    let served = !self.unserved.contains(&kind);
                    world.scopes.insert(kind, served.then_some(namespaced));
                }
                Need::Version(kind, version) => {
                    let served = !self.unserved.contains(&kind);
                    world.versions.insert((kind, version), served);
                }
                Need::Trial(child) => {
                    world.accepted.insert(child.reference().clone());
                }
                Need::Exec(command) => {
                    let exit = (self.exec)(&command);
                    world.exits.insert(command, Ok(exit));
                }
                Need::Survey(survey) => {
                    let mut found = self.shared_inputs.survey(&survey);
                    for (name, object) in objects.iter().filter(|(it, _)| it.kind == survey.kind) {
                        if let Some(sighting) = survey.sight(object) {
                            Arc::make_mut(&mut found).insert(name.clone(), sighting);
                        } else if found.contains_key(name) {
                            Arc::make_mut(&mut found).remove(name);
                        }
                    }
                    world.add_survey(survey, found);
                }
            }
        }
        Ok(None)
    }

    fn is_namespaced(&self, kind: &GroupKind) -> bool {
        let layers = [&self.inputs, &self.shared_inputs];
        let defined = layers.iter().find_map(|it| it.scopes.get(kind).copied());
        defined.unwrap_or_else(|| looks_namespaced(&kind.kind))
    }

    /// All that the cluster holds besides the shared inputs: the instance, its children, and what
    /// was provided.
    fn objects(&self) -> BTreeMap<ObjectRef, Object> {
        let instance = self.instance();
        let children = self.children.iter().filter_map(|child| {
            let object = to_object(&child.stamp(&instance).manifest).ok()?;
            Some((child.reference().clone(), object))
        });
        let mut objects = self.inputs.objects.clone();
        objects.extend(children);
        objects.insert(instance.reference(), Object::clone(&instance));
        objects
    }

    fn observe(&self, instance: &Instance, child: &Child) -> Result<Observed, Invalid> {
        let mut manifest = child.stamp(instance).manifest;
        // The stamp is ours, as it would be on a real server, so a new hash means a new spec.
        let stamp =
            json!({ "f:metadata": { "f:annotations": { format!("f:{}", marks::HASH): {} } } });
        manifest["metadata"]["managedFields"] =
            json!([{ "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": stamp }]);
        let mut observed = Observed::new(&self.drivers, child.reference(), &to_object(&manifest)?);
        observed.health = self
            .unhealthy
            .get(child.reference())
            .cloned()
            .unwrap_or(Health::Healthy);
        Ok(observed)
    }

    fn carry_out(&mut self, action: &Action) -> Result<(), Invalid> {
        let position = self
            .children
            .iter()
            .position(|live| live.reference() == action.target());
        match (action, position) {
            (Action::Create(child) | Action::Update(child, _), Some(index)) => {
                self.children[index] = child.clone();
            }
            (Action::Create(child) | Action::Update(child, _), None) => {
                self.children.push(child.clone());
            }
            (Action::Delete(reference, _) | Action::Release(reference, _), _) => {
                self.remove(reference);
            }
            (Action::Claim(..), _) => unreachable!("every child here is this instance's own"),
            (Action::Amend(reference, changes), _) => {
                let mut object = self.provided(reference).unwrap_or_default();
                patch::merge(&mut object, changes);
                self.provide(&object)?;
            }
        }
        Ok(())
    }
}

fn unsettled() -> Invalid {
    Invalid::new(
        "spec",
        format!("the driver did not settle in {MAX_STEPS} steps"),
    )
}

fn to_object(manifest: &Value) -> Result<Object, Invalid> {
    Object::try_from(manifest).map_err(|error| Invalid::new(error.field, error.problem))
}
