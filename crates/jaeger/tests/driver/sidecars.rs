//! Which Deployments get a sidecar, and what keeps it as it is.

use fleetward_driver::GroupKind;
use serde_json::{Value, json};

use crate::rig::{Rig, column, driver, manifest};

const ORIGIN: &str = "fleetward.io/sidecar-origin";

/// A Deployment of the namespace `web` that asks for `jaeger`.
pub fn application(name: &str, jaeger: &str) -> Value {
    let annotations = json!({ "sidecar.jaegertracing.io/inject": jaeger });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": { "namespace": "web", "name": name, "annotations": annotations },
        "spec": { "template": { "spec": { "containers": [{ "name": "server" }] } } },
    })
}

fn live(rig: &Rig) -> Value {
    let deployment = GroupKind::new("apps", "Deployment").object(Some("web"), "app");
    rig.0.provided(&deployment).unwrap()
}

fn containers(rig: &Rig) -> Value {
    column(&live(rig)["spec"]["template"]["spec"]["containers"], "name")
}

fn jaeger(namespace: &str, uid: &str) -> Value {
    let mut jaeger = manifest("traces", json!({}));
    jaeger["metadata"]["namespace"] = namespace.into();
    jaeger["metadata"]["uid"] = uid.into();
    jaeger
}

fn injected() -> Value {
    let rig = Rig::of(driver(), jaeger("shop", "first"));
    let rig = rig.beside(&application("app", "traces")).reconciled();
    assert_eq!(containers(&rig), json!(["server", "jaeger-agent"]));
    live(&rig)
}

#[test]
fn a_restored_jaeger_keeps_its_sidecar_and_a_namesake_that_is_restored_first_does_not_get_it() {
    let before = injected();
    let early = Rig::of(driver(), jaeger("aaa", "other"))
        .beside(&before)
        .reconciled();
    assert_eq!(live(&early), before);
    assert!(early.0.readiness().message.ends_with("to aaa/traces"));

    let restored = Rig::of(driver(), jaeger("shop", "second")).beside(&jaeger("aaa", "other"));
    let after = live(&restored.beside(&before).reconciled());
    assert_eq!(after["spec"], before["spec"]);
    let mark = after["metadata"]["annotations"]["fleetward.io/sidecar"].as_str();
    assert!(mark.unwrap().starts_with("v1:second:"));
}

#[test]
fn a_sidecar_that_has_only_its_mark_gains_its_origin_and_no_other_change() {
    let mut before = injected();
    before["metadata"]["annotations"]
        .as_object_mut()
        .unwrap()
        .remove(ORIGIN);
    // An admission webhook has rewritten the image.
    before["metadata"]["generation"] = 1.into();
    before["spec"]["template"]["spec"]["containers"][1]["image"] = "mirror.test/agent".into();
    let rig = Rig::of(driver(), jaeger("shop", "first")).beside(&jaeger("aaa", "other"));
    let mut rig = rig.beside(&before).reconciled();
    assert_eq!(live(&rig)["spec"], before["spec"]);
    assert_eq!(
        live(&rig)["metadata"]["annotations"][ORIGIN],
        "v1:shop/traces"
    );

    let mut stored = live(&rig);
    stored["metadata"]["generation"] = 2.into();
    rig = rig.beside(&stored);
    assert_eq!(rig.reconcile(), [""; 0]);
}

#[test]
fn the_operators_own_deployment_gets_no_sidecar() {
    let mut operator = application("app", "true");
    operator["metadata"]["labels"] = json!({ "name": "jaeger-operator" });
    let rig = Rig::new(json!({})).beside(&operator).reconciled();
    assert_eq!(live(&rig), operator);
}
