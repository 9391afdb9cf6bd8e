//! The streaming strategy, its Kafka, and the moves to and from it.

use fleetward_driver::{Health, Reason, State};
use serde_json::{Value, json};

use crate::rig::{Rig, STRIMZI, column, driver, manifest, merge, production, starting};

const COLLECTOR: &str = "Deployment/traces-collector";
const INGESTER: &str = "Deployment/traces-ingester";
const QUERY: &str = "Deployment/traces-query";

fn streaming(overrides: Value) -> Value {
    let mut spec = production(json!({ "strategy": "streaming" }));
    merge(&mut spec, overrides);
    spec
}

fn external() -> Value {
    streaming(json!({ "collector": { "options": { "kafka.producer.brokers": "theirs:9092" } } }))
}

fn rollouts(rig: &Rig) -> [Value; 2] {
    [COLLECTOR, QUERY].map(|name| rig.get(name)["spec"]["strategy"].clone())
}

#[test]
fn kafka_is_ready_before_its_user_and_the_user_before_everything_else() {
    let mut rig = Rig::new(streaming(json!({}))).reconciled();
    let readiness = rig.0.readiness();
    assert_eq!(
        (readiness.state, readiness.reason),
        (State::Failed, Reason::MissingApi)
    );
    assert_eq!(rig.names(), [""; 0]);

    rig = rig.serving(STRIMZI);
    rig.set_health("Kafka/traces", starting());
    rig.set_health("KafkaUser/traces", starting());
    for (second, child, stage) in [
        (1, "Kafka/traces", "kafka"),
        (3, "KafkaUser/traces", "kafka-user"),
    ] {
        rig.0.setup.now = jiff::Timestamp::from_second(second).unwrap();
        assert_eq!(rig.reconcile().last(), Some(&format!("create {child}")));
        assert!(
            rig.0
                .readiness()
                .message
                .contains(&child.replace('/', " shop/"))
        );
        // Kafka has been awaited since before its API was there.
        let since = format!(
            "1970-01-01T00:00:0{}Z",
            if second == 1 { 0 } else { second }
        );
        assert_eq!(
            rig.0.instance().status()["waiting"],
            json!({ "stage": stage, "since": since })
        );
        rig.set_health(child, Health::Healthy);
    }
    rig.reconcile();
    assert!(rig.has(INGESTER));
    assert_eq!(rig.0.instance().status().get("waiting"), None);
}

#[test]
fn the_brokers_of_either_side_mean_an_external_kafka() {
    let consumer =
        json!({ "ingester": { "options": { "kafka.consumer.brokers": "theirs:9092" } } });
    for spec in [external(), streaming(consumer)] {
        let rig = Rig::running(spec);
        assert_eq!(rig.0.readiness().state, State::Ready);
        assert!(!rig.has("Kafka/traces"));
    }
}

#[test]
fn a_spec_that_the_operator_wrote_its_kafka_into_renders_the_same() {
    let fresh = Rig::new(streaming(json!({}))).serving(STRIMZI).reconciled();
    let options = |child| {
        let flags = fresh.flags(child, "--kafka").into_iter();
        flags
            .map(|flag| flag[2..].split_once('=').unwrap())
            .collect::<Value>()
    };
    let mut rewritten = manifest(
        "traces",
        streaming(json!({
            "collector": { "options": options(COLLECTOR) },
            "ingester": { "options": options(INGESTER) },
            "volumes": fresh.pod(INGESTER)["volumes"],
            "volumeMounts": fresh.container(INGESTER)["volumeMounts"],
        })),
    );
    rewritten["metadata"]["annotations"] = json!({ "jaegertracing.io/kafka-provisioned": "true" });
    let adopted = Rig::of(driver(), rewritten).serving(STRIMZI).reconciled();
    assert_eq!(adopted.0.children(), fresh.0.children());
}

#[test]
fn each_side_gets_its_own_storage_options_and_secrets() {
    let mut spec = external();
    merge(
        &mut spec,
        json!({
            "collector": { "kafkaSecretName": "producer" },
            "ingester": { "kafkaSecretName": "consumer", "replicas": 2, "nodeSelector": { "disk": "ssd" } },
            "storage": { "secretName": "login", "options": { "kafka.producer.topic": "spans" } },
        }),
    );
    let mut rig = Rig::running(spec);
    let secrets = |child| {
        column(
            &column(&rig.container(child)["envFrom"], "secretRef"),
            "name",
        )
    };
    assert_eq!(
        [COLLECTOR, INGESTER, QUERY].map(secrets),
        [
            json!(["login", "producer"]),
            json!(["login", "consumer"]),
            json!(["login"])
        ]
    );
    assert_eq!(rig.flags(COLLECTOR, "--kafka.producer.topic").len(), 1);
    assert_eq!(
        [rig.flags(COLLECTOR, "--es"), rig.flags(INGESTER, "--kafka")],
        [[""; 0]; 2]
    );
    assert_eq!(rig.pod(INGESTER)["nodeSelector"], json!({ "disk": "ssd" }));
    assert!(!rig.has("HorizontalPodAutoscaler/traces-ingester"));

    let mut set = |name: &str, value: &str| {
        let metadata = json!({ "namespace": "shop", "name": name });
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": { "KEY": value } });
        rig.0.provide(&secret).unwrap();
        rig.reconcile()
    };
    for name in ["login", "producer", "consumer"] {
        set(name, "b2xk");
    }
    assert_eq!(set("consumer", "bmV3"), [format!("update {INGESTER}")]);
}

#[test]
fn the_deployments_that_two_strategies_share_roll_over_without_a_gap() {
    let recreate = json!({ "type": "Recreate" });
    let surge = json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": "25%", "maxUnavailable": 0 } });
    let mut rig = Rig::running(production(json!({}))).serving(STRIMZI);
    rig.set_health(INGESTER, starting());
    rig.edit(streaming(json!({})));
    assert_eq!(rig.env(COLLECTOR)[0], "SPAN_STORAGE_TYPE=elasticsearch");

    rig.set_health(INGESTER, Health::Healthy);
    for (spec, storage) in [
        (streaming(json!({})), "kafka"),
        (production(json!({})), "elasticsearch"),
    ] {
        rig.set_health(COLLECTOR, starting());
        rig.edit(spec);
        assert_eq!(
            rig.env(COLLECTOR)[0],
            format!("SPAN_STORAGE_TYPE={storage}")
        );
        assert_eq!(rollouts(&rig), [surge.clone(), surge.clone()]);
        assert!(rig.has(INGESTER) && rig.has("Kafka/traces"));

        let template = rig.template(COLLECTOR).clone();
        rig.set_health(COLLECTOR, Health::Healthy);
        rig.reconcile();
        assert_eq!(rollouts(&rig), [recreate.clone(), recreate.clone()]);
        assert_eq!(*rig.template(COLLECTOR), template);
    }
    assert!(!rig.has(INGESTER) && !rig.has("Kafka/traces"));
}

#[test]
fn a_mistyped_strategy_does_not_delete_kafka() {
    let mistyped = streaming(json!({ "strategy": "streamign" }));
    let mut rig = Rig::new(streaming(json!({}))).serving(STRIMZI).reconciled();
    assert_eq!(rig.refuse(mistyped.clone()).field, "spec.strategy");
    assert!(rig.has("Kafka/traces"));
    assert!(Rig::running(mistyped).has("Deployment/traces"));
}
