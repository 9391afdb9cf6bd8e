//! How a parent and its child Instance get on.

use fleetward_driver::{Driver, GroupKind, Health};
use fleetward_kudo::Kudo;
use serde_json::{Value, json};

use crate::{
    rig::Rig,
    shorthand::{parent_of, resource, version},
};

const KIND: GroupKind = GroupKind::new("kudo.dev", "Instance");

/// `app-<n>`, which installs `db-<n>` with the parameter file `values`.
fn parent(n: u8, values: &str) -> Value {
    let mut parent = parent_of(&format!("app-{n}"), "db");
    parent["spec"]["tasks"][0]["spec"]["operatorVersion"] = n.to_string().into();
    parent["spec"]["templates"]["values"] = values.into();
    parent
}

fn databases() -> [Value; 2] {
    [("db-1", "old"), ("db-2", "new")].map(|(name, own)| {
        let parameters = format!("[{{ name: size, value-type: integer }}, {{ name: {own} }}]");
        let yaml = format!("{{ parameters: {parameters}, plans: {{ deploy: [], update: [] }} }}");
        version(name, &yaml)
    })
}

/// A parent, and its child in a rig of its own.
struct Family {
    parent: Rig,
    child: Rig,
}

impl Family {
    fn new(first: &str, second: &str) -> Self {
        let others = [
            parent(1, first),
            parent(2, second),
            resource("Operator", "db", &json!({})),
        ];
        let mut family = Self {
            parent: Rig::new(&[&others[..], &databases()].concat(), &json!({})),
            child: Rig::new(&databases(), &json!({})),
        };
        family.run();
        family
    }

    fn upgrade(&mut self) {
        self.parent
            .edit(&json!({ "spec": { "operatorVersion": { "name": "app-2" } } }));
        self.run();
    }

    /// The parent applies its child, the child acts, and the parent sees how that went.
    fn run(&mut self) {
        let reference = KIND.object(Some("default"), "app-db");
        self.parent
            .set_health(reference.clone(), Health::Waiting("it is new".into()));
        self.parent.run();
        self.child
            .set_spec(self.parent.child("Instance", "app-db")["spec"].take());
        self.child.run();
        self.parent.set_health(reference, health(&self.child));
        self.parent.run();
    }

    fn assert_refused(&self, why: &str) {
        let plan = self.parent.plan("deploy");
        let step = &plan["phases"][0]["steps"][0];
        assert_eq!([&plan["status"], &step["status"]], ["IN_PROGRESS", "ERROR"]);
        let message = step["message"].as_str().unwrap();
        assert!(
            message.starts_with("A transient error") && message.contains(why),
            "{message}"
        );
        assert!(self.parent.readiness().message.contains(why));
    }
}

fn health(instance: &Rig) -> Health {
    Kudo.observe(&KIND, &instance.instance().decode().unwrap())
        .0
}

#[test]
fn a_parent_tells_why_its_child_refuses_a_value_and_goes_on_once_that_is_mended() {
    let mut family = Family::new("size: big", "");
    family.assert_refused("app-db: its spec is invalid: spec.parameters.size: must be an integer");
    family.parent.add(parent(1, "size: 1"));
    family.run();
    assert_eq!(family.parent.plan("deploy")["status"], "COMPLETE");
}

#[test]
fn a_child_tells_of_its_missing_version_but_not_of_an_earlier_spec() {
    let mut child = Rig::settled(&databases(), &json!({}));
    child.change(&json!({ "operatorVersion": { "name": "db-3" } }));
    let missing = "OperatorVersion default/db-3 does not exist";
    assert_eq!(health(&child), Health::Waiting(missing.into()));
    child.edit(&json!({ "metadata": { "generation": 7 } }));
    assert_eq!(
        health(&child),
        Health::Waiting("its spec has not been accepted".into())
    );
}

#[test]
fn a_childs_upgrade_is_refused_together_with_a_change_that_selects_another_plan() {
    let mut family = Family::new("size: 1", "size: 2");
    family.upgrade();
    family.assert_refused("selects the plan update");
}

#[test]
fn a_parameter_that_is_no_longer_rendered_stays_unless_the_childs_upgrade_drops_it() {
    let mut family = Family::new("{ size: 1, old: a }", "new: b");
    family.upgrade();
    assert_eq!(
        family.parent.child("Instance", "app-db")["spec"]["parameters"],
        json!({ "size": "1", "new": "b" })
    );
    assert_eq!(family.child.started, ["update"]);
    assert_eq!(family.parent.plan("deploy")["status"], "COMPLETE");
}
