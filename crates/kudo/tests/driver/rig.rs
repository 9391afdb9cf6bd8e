//! One Instance, `default/app`, and what a user does to it.

use std::ops::{Deref, DerefMut};

use fleetward_driver::{
    Drivers, GroupKind, Health, InMemoryCluster, ObjectRef, Reason, action::Action,
};
use fleetward_kudo::Kudo;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::shorthand::instance;

pub struct Rig {
    cluster: InMemoryCluster,
    /// The plans that started in the latest reconcile.
    pub started: Vec<String>,
    /// The reason and message of each of its Warning Events.
    pub warnings: Vec<(&'static str, String)>,
}

pub fn job(name: &str) -> ObjectRef {
    GroupKind::new("batch", "Job").object(Some("default"), name)
}

impl Rig {
    /// An Instance of the first of `objects`, which has yet to be reconciled.
    pub fn new(objects: &[Value], parameters: &Value) -> Self {
        let version = objects[0]["metadata"]["name"].as_str().unwrap();
        let drivers = Drivers::default().with(Kudo);
        let mut rig = Self {
            cluster: InMemoryCluster::new(&drivers, instance("app", version, parameters)).unwrap(),
            started: Vec::new(),
            warnings: Vec::new(),
        };
        for object in objects {
            rig.add(object.clone());
        }
        rig
    }

    /// The same, once it has come as far as it can.
    pub fn settled(objects: &[Value], parameters: &Value) -> Self {
        let mut rig = Self::new(objects, parameters);
        rig.run();
        rig
    }

    pub fn add(&mut self, mut object: Value) {
        object["metadata"]["namespace"] = "default".into();
        self.provide(&object).unwrap();
    }

    /// Reconciles, checks that doing so again changes nothing, and returns what was written.
    pub fn run(&mut self) -> Vec<String> {
        let actions = self.reconcile().unwrap();
        let settled = self.instance().json().to_owned();
        assert_eq!(self.reconcile().unwrap(), []);
        assert_eq!(self.instance().json(), settled);

        let events = self.take_events();
        let started = events
            .iter()
            .filter(|event| event.reason == Reason::PlanStarted);
        self.started = started
            .map(|event| event.message.split(' ').nth(1).unwrap().into())
            .collect();
        let warnings = events.into_iter().filter(|event| event.is_warning);
        self.warnings = warnings
            .map(|event| (event.reason.as_str(), event.message))
            .collect();

        let describe = |action: &Action| {
            let verb = match action {
                Action::Create(_) => "create",
                Action::Update(..) => "update",
                _ => "delete",
            };
            format!(
                "{verb} {} {}",
                action.target().kind.kind,
                action.target().name
            )
        };
        let writes = actions.iter().map(describe);
        writes
            .filter(|write| !write.contains("fleetward-kudo-"))
            .collect()
    }

    /// Patches the spec, and returns the plans that this starts.
    pub fn change(&mut self, spec: &Value) -> Vec<String> {
        self.edit(&json!({ "spec": spec }));
        self.run();
        self.started.clone()
    }

    pub fn set(&mut self, parameters: &Value) -> Vec<String> {
        self.change(&json!({ "parameters": parameters }))
    }

    pub fn request(&mut self, plan: &str) -> Vec<String> {
        self.change(&json!({ "planExecution": { "planName": plan } }))
    }

    pub fn delete(&mut self) {
        self.edit(&json!({ "metadata": { "deletionTimestamp": "2026-01-01T00:00:00Z" } }));
        self.run();
    }

    pub fn hold(&mut self, name: &str) {
        self.set_health(job(name), Health::Waiting("it is held".into()));
    }

    pub fn release(&mut self, name: &str) -> Vec<String> {
        self.set_health(job(name), Health::Healthy);
        self.run()
    }

    /// Lets enough time pass for whatever is missing to count as such.
    pub fn wait(&mut self) {
        self.setup.now = Timestamp::from_second(60).unwrap();
        self.run();
    }

    pub fn spec(&self) -> Value {
        self.instance().spec().unwrap()
    }

    pub fn plan(&self, name: &str) -> Value {
        self.instance().status()["planStatus"][name].take()
    }

    /// The status and reason of the `Ready` condition.
    pub fn ready(&self) -> String {
        let status = self.instance().status();
        let field = |name| status["conditions"][0][name].as_str().unwrap();
        format!("{} {}", field("status"), field("reason"))
    }

    pub fn child(&self, kind: &str, name: &str) -> Value {
        let mut children = self.children().iter();
        let child =
            children.find(|it| it.reference().kind.kind == kind && it.reference().name == name);
        child
            .map(|child| child.manifest().clone())
            .unwrap_or_default()
    }
}

impl Deref for Rig {
    type Target = InMemoryCluster;

    fn deref(&self) -> &InMemoryCluster {
        &self.cluster
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut InMemoryCluster {
        &mut self.cluster
    }
}
