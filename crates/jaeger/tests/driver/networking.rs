//! Services and the Ingress.

use fleetward_driver::Reason;
use serde_json::{Value, json};

use crate::rig::{Rig, column, production};

const INGRESS: &str = "Ingress/traces-query";

fn ingress(spec: Value) -> Value {
    Rig::running(spec).get(INGRESS)["spec"].clone()
}

#[test]
fn services_match_their_pods_when_labels_override_the_base_ones() {
    let labels = json!({ "app.kubernetes.io/name": "mine", "app.kubernetes.io/component": "mine" });
    let rig = Rig::running(production(json!({ "labels": labels })));
    assert_eq!(
        rig.backends("Service/traces-collector"),
        ["Deployment/traces-collector"]
    );
    assert_eq!(
        rig.backends("Service/traces-query"),
        ["Deployment/traces-query"]
    );
    assert_eq!(
        rig.get("Deployment/traces-query")["metadata"]["labels"]["app.kubernetes.io/name"],
        "mine"
    );
    assert_eq!(
        Rig::running(json!({ "labels": labels })).backends("Service/traces-agent"),
        ["Deployment/traces"]
    );
}

#[test]
fn node_ports_apply_only_to_that_type() {
    for (kind, expected) in [
        ("NodePort", json!([30001, 30002, null])),
        ("LoadBalancer", json!([null, null, null])),
    ] {
        let rig = Rig::running(
            json!({ "query": { "serviceType": kind, "nodePort": 30001, "grpcNodePort": 30002 } }),
        );
        let spec = &rig.get("Service/traces-query")["spec"];
        assert_eq!(spec["type"], kind);
        assert_eq!(column(&spec["ports"], "nodePort"), expected);
    }
}

#[test]
fn the_collectors_annotations_and_tls_show_on_its_service() {
    let collector = json!({ "annotations": { "lb": "internal" }, "options": { "collector.grpc.tls.cert": "/cert" } });
    let rig = Rig::running(production(json!({ "collector": collector })));
    let service = rig.get("Service/traces-collector");
    assert_eq!(
        service["metadata"]["annotations"],
        json!({ "lb": "internal" })
    );
    assert_eq!(service["spec"]["ports"][1]["name"], "tls-grpc-jaeger");
}

#[test]
fn the_ingress_has_a_rule_for_each_host_or_one_for_a_path_alone() {
    let rules = &ingress(json!({ "ingress": { "hosts": ["a.test", "b.test"] } }))["rules"];
    assert_eq!(column(rules, "host"), json!(["a.test", "b.test"]));
    assert_eq!(rules[0]["http"]["paths"][0].get("path"), None);

    let rules = &ingress(production(
        json!({ "query": { "options": { "query.base-path": "/ui" } } }),
    ))["rules"];
    assert_eq!(column(rules, "host"), json!([null]));
    assert_eq!(rules[0]["http"]["paths"][0]["path"], "/ui");

    let rules =
        &ingress(json!({ "ingress": { "hosts": ["a.test"], "pathType": "Prefix" } }))["rules"];
    assert_eq!(rules[0]["http"]["paths"][0]["path"], "/");
}

#[test]
fn tls_outranks_the_secret_name() {
    assert_eq!(
        ingress(json!({ "ingress": { "secretName": "old" } }))["tls"],
        json!([{ "secretName": "old" }])
    );
    let tls = json!([{ "hosts": ["a.test"], "secretName": "new" }]);
    assert_eq!(
        ingress(json!({ "ingress": { "secretName": "old", "tls": tls } }))["tls"],
        tls
    );
}

#[test]
fn the_class_defaults_to_the_clusters_newest_default() {
    let mut rig = Rig::running(json!({}));
    for (name, default, year) in [
        ("a", "true", 2020),
        ("b", "true", 2021),
        ("c", "false", 2022),
    ] {
        let metadata = json!({
            "name": name,
            "creationTimestamp": format!("{year}-01-01T00:00:00Z"),
            "annotations": { "ingressclass.kubernetes.io/is-default-class": default },
        });
        let class = json!({ "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": metadata });
        rig.0.provide(&class).unwrap();
    }
    for (block, expected) in [
        (json!({}), json!("b")),
        (json!({ "ingressClassName": "mine" }), json!("mine")),
        (
            json!({ "annotations": { "kubernetes.io/ingress.class": "mine" } }),
            Value::Null,
        ),
    ] {
        rig.edit(json!({ "ingress": block }));
        assert_eq!(rig.get(INGRESS)["spec"]["ingressClassName"], expected);
    }
}

#[test]
fn a_ui_that_cannot_have_its_login_is_not_exposed() {
    for login in [
        json!({ "security": "oauth-proxy" }),
        json!({ "openshift": { "delegateUrls": "{}" } }),
    ] {
        let mut spec = json!({ "query": { "serviceType": "LoadBalancer" } });
        let mut rig = Rig::running(spec.clone());
        assert!(rig.has("Ingress/traces-query"));
        spec["ingress"] = login;
        rig.edit(spec);
        assert!(!rig.has("Ingress/traces-query"));
        assert_eq!(rig.get("Service/traces-query")["spec"]["type"], "ClusterIP");
        assert_eq!(
            rig.0.readiness().warnings[0].reason,
            Reason::LoginUnavailable
        );
    }
}
