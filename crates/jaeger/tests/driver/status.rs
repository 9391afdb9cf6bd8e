//! What is stored on an instance: its status, the claim and the pinned images.

use fleetward_driver::{
    Driver, Health, Instance, Object, Readiness, Reason, State,
    steer::{self, Control},
};
use fleetward_jaeger::Jaeger;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::rig::{Rig, manifest, merge, production, starting};

const CLAIM: &str = "jaegertracing.io/operated-by";

fn instance_with(fields: Value) -> Rig {
    let mut instance = manifest("traces", json!({}));
    merge(&mut instance, fields);
    Rig::of(Jaeger::default(), instance)
}

fn with_state(state: &Value) -> Rig {
    let record = json!({ "format": 1, "uid": "uid-1", "state": state }).to_string();
    instance_with(
        json!({ "metadata": { "uid": "uid-1", "annotations": { "fleetward.io/record": record } } }),
    )
}

#[test]
fn the_phase_follows_the_readiness() {
    let mut rig = Rig::new(json!({}));
    for (health, phase) in [
        (starting(), ""),
        (Health::Healthy, "Running"),
        (Health::Failed("no".into()), "Failed"),
    ] {
        rig.set_health("Deployment/traces", health);
        rig.reconcile();
        assert_eq!(rig.0.instance().status()["phase"], phase);
    }
}

#[test]
fn status_needs_no_spec_keeps_foreign_fields_and_is_stable() {
    let status_at = |second, status: Value| {
        let rig = instance_with(
            json!({ "metadata": { "generation": 3 }, "spec": { "query": 7 }, "status": status }),
        );
        let readiness = Readiness::new(State::Failed, Reason::InvalidSpec, "spec.query: wrong");
        Jaeger::default().status(
            &rig.0.instance(),
            &rig.0.record(),
            &readiness,
            Timestamp::from_second(second).unwrap(),
        )
    };
    let first = status_at(0, json!({ "audited": true }));
    let ready = json!({
        "type": "Ready", "status": "False", "reason": "InvalidSpec", "message": "spec.query: wrong",
        "observedGeneration": 3, "lastTransitionTime": "1970-01-01T00:00:00Z",
    });
    let expected = json!({
        "audited": true, "phase": "Failed", "version": "1.65.0", "observedGeneration": 3, "conditions": [ready],
    });
    assert_eq!(first, expected);
    assert_eq!(status_at(60, first), expected);
}

#[test]
fn an_unclaimed_instance_is_claimed_and_anothers_is_left_alone() {
    let ours = Rig::running(json!({})).0.instance();
    assert_eq!(ours.label(CLAIM), Some("fleetward-system.fleetward"));
    let drivers = fleetward_driver::Drivers::default().with(Jaeger::default());
    let adoption = |instance: &Instance| {
        let kind = drivers.for_kind("Jaeger").unwrap();
        steer::adoption(kind, Object::clone(instance), Control::Managed)
    };
    assert_eq!(adoption(&ours), None);

    let theirs = instance_with(
        json!({ "metadata": { "labels": { CLAIM: "observability.jaeger-operator" } } }),
    );
    let reason = adoption(&theirs.0.instance()).unwrap().summary;
    assert!(reason.contains("observability.jaeger-operator"), "{reason}");
}

#[test]
fn an_instance_keeps_the_default_images_that_it_started_with() {
    assert_eq!(
        Rig::running(json!({})).0.record().state,
        json!({ "format": 1, "jaeger": "1.65.0", "agent": "1.62.0" })
    );

    let mut older = with_state(&json!({ "format": 1, "jaeger": "1.61.0", "agent": "1.60.0" }));
    older.edit(production(json!({})));
    let containers = &older.pod("Deployment/traces-query")["containers"];
    assert_eq!(containers[0]["image"], "jaegertracing/jaeger-query:1.61.0");
    assert_eq!(containers[1]["image"], "jaegertracing/jaeger-agent:1.60.0");
    assert_eq!(older.0.instance().status()["version"], "1.61.0");
}

#[test]
fn the_state_of_a_later_release_is_not_overwritten() {
    let state = json!({ "format": 2 });
    let mut rig = with_state(&state);
    assert_eq!(rig.reconcile(), [""; 0]);
    assert_eq!(
        (rig.0.readiness().state, rig.0.record().state),
        (State::Failed, state)
    );
}
