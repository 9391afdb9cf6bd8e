//! Instances that run Jaeger 2.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleetward_driver::{Health, State};
use serde_json::{Value, json};

use crate::rig::{
    ELASTICSEARCH_OPERATOR, OPENSHIFT, Rig, STRIMZI, column, driver, manifest, merge, production,
    provisioned, starting,
};

const COLLECTOR: &str = "Deployment/traces-collector";
const QUERY: &str = "Deployment/traces-query";
const IMAGE: &str = "mirror.test/jaeger:2.19.0";

fn annotated(version: &str, spec: Value) -> Rig {
    let mut instance = manifest("traces", spec);
    instance["metadata"]["annotations"] = json!({ "fleetward.io/jaeger-version": version });
    Rig::of(driver(), instance)
}

fn config(rig: &Rig, deployment: &str) -> Value {
    let config_map = rig.get(&format!(
        "{}-configuration",
        deployment.replace("Deployment", "ConfigMap")
    ));
    serde_saphyr::from_str(config_map["data"]["config.yaml"].as_str().unwrap()).unwrap()
}

#[test]
fn one_image_moves_the_instance_without_a_gap_and_keeps_names_selectors_and_data_ports() {
    let mut rig = Rig::running(production(json!({})));
    let (names, selector) = (rig.names(), rig.get(QUERY)["spec"]["selector"].clone());
    rig.set_health(QUERY, starting());
    rig.edit(production(json!({ "collector": { "image": IMAGE } })));
    assert_eq!(
        rig.get(QUERY)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"],
        0
    );
    assert_eq!(rig.get(QUERY)["spec"]["selector"], selector);
    assert_eq!(rig.container(COLLECTOR)["image"], IMAGE);
    assert_eq!(
        column(&rig.pod(QUERY)["containers"], "image"),
        json!(["jaegertracing/jaeger:2.20.0"])
    );
    assert_eq!(rig.0.instance().status()["version"], "2.20.0");
    let ports = column(
        &rig.get("Service/traces-collector")["spec"]["ports"],
        "port",
    );
    assert_eq!(ports, json!([9411, 14250, 14268, 4317, 4318]));

    rig.set_health(QUERY, Health::Healthy);
    rig.edit(production(json!({})));
    assert_eq!(rig.names(), names);
    assert_eq!(rig.0.instance().status()["version"], "1.65.0");
}

#[test]
fn a_choice_that_makes_no_sense_is_refused() {
    let image = |image| json!({ "allInOne": { "image": image } });
    for (version, spec, field) in [
        (
            "3",
            json!({}),
            "metadata.annotations[fleetward.io/jaeger-version]",
        ),
        ("1", image(IMAGE), "spec.allInOne.image"),
        ("2", image("all-in-one:1.65.0"), "spec.allInOne.image"),
    ] {
        assert_eq!(annotated(version, json!({})).refuse(spec).field, field);
    }
}

#[test]
fn a_new_option_rolls_only_the_pods_whose_file_changes() {
    let mut rig = annotated("2", production(json!({}))).reconciled();
    let writes = rig.edit(production(
        json!({ "query": { "options": { "log-level": "debug" } } }),
    ));
    assert_eq!(
        writes,
        [
            "update ConfigMap/traces-query-configuration",
            "update Deployment/traces-query"
        ]
    );
}

#[test]
fn every_option_without_an_equivalent_is_named_in_status() {
    let names: Vec<String> = (0..60)
        .map(|n| format!("collector.option-that-is-unknown-{n:02}"))
        .collect();
    let options: Value = names.iter().map(|name| (name.clone(), "hunter2")).collect();
    let rig = annotated("2", json!({ "allInOne": { "options": options } })).reconciled();
    assert_eq!(rig.0.readiness().state, State::Ready);
    let status = rig.0.instance().status().to_string();
    assert!(
        names.iter().all(|name| status.contains(name)) && !status.contains("hunter2"),
        "{status}"
    );
}

#[test]
fn the_file_refers_to_a_secrets_variables_and_outlasts_its_loss() {
    let with = |secret| production(json!({ "storage": { "secretName": secret } }));
    let mut rig = annotated("2", with("login"));
    let metadata = json!({ "namespace": "shop", "name": "login" });
    let data = json!({ "ES_USERNAME": "bWU=", "ES_PASSWORD": "b2xk" });
    rig.0
        .provide(
            &json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data }),
        )
        .unwrap();
    rig.reconcile();
    assert!(
        config(&rig, QUERY)
            .to_string()
            .contains("${env:ES_PASSWORD}")
    );
    assert_eq!(rig.edit(with("absent")), [""; 0]);
    assert_eq!(
        rig.0.readiness().message,
        "waiting for Secret shop/absent: it does not exist"
    );
}

#[test]
fn a_secrets_value_that_jaeger_2_would_expand_reaches_it_escaped() {
    let with = |secret| production(json!({ "storage": { "secretName": secret } }));
    let secret = |name, password| {
        let metadata = json!({ "namespace": "shop", "name": name });
        let data = json!({ "ES_USERNAME": "m$e", "ES_PASSWORD": password, "OTHER": "$$" });
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data })
    };
    let sources = |rig: &Rig| column(&rig.container(QUERY)["envFrom"], "secretRef");
    let mut rig = annotated("2", with("odd"))
        .beside(&secret("odd", "a$$b${c}"))
        .beside(&secret("plain", "a$b"))
        .reconciled();
    let escaped = BASE64_STANDARD.encode("a$$$$b$${c}");
    assert_eq!(
        rig.get("Secret/traces-query.escaped")["data"],
        json!({ "ES_PASSWORD": escaped })
    );
    assert_eq!(
        sources(&rig),
        json!([{ "name": "odd" }, { "name": "traces-query.escaped" }])
    );

    let writes = rig.edit(with("plain"));
    assert!(writes.contains(&"delete Secret/traces-query.escaped".into()));
    assert_eq!(sources(&rig), json!([{ "name": "plain" }]));
}

#[test]
fn what_is_provisioned_and_openshifts_tls_reach_the_files() {
    let mut spec = provisioned(json!({}));
    merge(&mut spec, json!({ "strategy": "streaming" }));
    let rig = annotated("2", spec)
        .serving(OPENSHIFT)
        .serving(ELASTICSEARCH_OPERATOR)
        .serving(STRIMZI);
    let rig = rig.impatient().reconciled();
    assert_eq!(rig.0.readiness().warnings, []);

    let collector = config(&rig, COLLECTOR);
    assert_eq!(
        collector["receivers"]["jaeger"]["protocols"]["grpc"]["tls"]["cert_file"],
        "/etc/tls-config/tls.crt"
    );
    assert_eq!(
        collector["exporters"]["kafka"]["brokers"],
        json!(["traces-kafka-bootstrap.shop.svc.cluster.local:9093"])
    );
    let store = &config(&rig, "Deployment/traces-ingester")["extensions"]["jaeger_storage"]["backends"]
        ["primary"];
    assert_eq!(store["elasticsearch"]["tls"]["key_file"], "/certs/key");
    assert_eq!(
        column(&rig.pod(QUERY)["containers"], "name"),
        json!(["jaeger-query", "oauth-proxy"])
    );
}
