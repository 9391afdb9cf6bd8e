//! The Kafka that each release of Strimzi gets, and what becomes of a store that is not wanted.

use fleetward_driver::{GroupKind, Reason};
use serde_json::{Value, json};

use crate::rig::{ELASTICSEARCH_OPERATOR, Rig, STRIMZI, merge, production, provisioned};

const KAFKA: &str = "Kafka/traces";
const POOL: GroupKind = GroupKind::new("kafka.strimzi.io", "KafkaNodePool");

fn streaming() -> Rig {
    Rig::new(production(json!({ "strategy": "streaming" })))
}

fn pool(rig: &Rig) -> Option<String> {
    rig.names()
        .into_iter()
        .find(|name| name.starts_with("KafkaNodePool/"))
}

#[test]
fn a_new_kafka_has_a_node_pool_and_no_zookeeper_in_whichever_version_is_served() {
    for api in [STRIMZI[0], "kafka.strimzi.io/v1"] {
        let rig = streaming().serving(&[api]).reconciled();
        let (kafka, pool) = (rig.get(KAFKA), rig.get(&pool(&rig).unwrap()));
        assert_eq!(
            kafka["metadata"]["annotations"]["strimzi.io/kraft"],
            "enabled"
        );
        assert_eq!(kafka["spec"].get("zookeeper"), None);
        assert_eq!(pool["metadata"]["labels"]["strimzi.io/cluster"], "traces");
        assert_eq!(pool["spec"]["roles"], json!(["controller", "broker"]));
        for child in [kafka, pool, rig.get("KafkaUser/traces")] {
            assert_eq!(child["apiVersion"], api);
        }
    }
}

#[test]
fn a_kafka_with_zookeeper_is_left_as_it_is_when_node_pools_arrive() {
    let mut old = streaming().serving(STRIMZI);
    old.0.setup.unserved.insert(POOL);
    old.reconcile();
    assert_eq!(pool(&old), None);
    let mut kafka = old.get(KAFKA).clone();
    assert_eq!(kafka["spec"]["zookeeper"]["replicas"], 3);

    kafka["spec"]["kafka"]["replicas"] = 5.into();
    let new = streaming().serving(STRIMZI).beside(&kafka).reconciled();
    assert_eq!(pool(&new), None);
    assert_eq!(*new.get(KAFKA), kafka);
}

#[test]
fn no_kafka_is_made_while_strimzis_crds_are_only_half_installed() {
    let status = json!({ "properties": { "kafkaNodePools": {} } });
    let schema = json!({ "openAPIV3Schema": { "properties": { "status": status } } });
    let mut rig = streaming().serving(STRIMZI).beside(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": { "name": "kafkas.kafka.strimzi.io" },
        "spec": { "versions": [{ "schema": schema }] },
    }));
    rig.0.setup.unserved.insert(POOL);
    assert_eq!(rig.reconcile(), [""; 0]);
    assert_eq!(rig.0.readiness().reason, Reason::MissingApi);
}

#[test]
fn an_address_of_ones_own_releases_the_store_and_its_secrets() {
    let spec = |overrides: Value| {
        let mut spec = provisioned(json!({}));
        spec["strategy"] = "streaming".into();
        merge(&mut spec, overrides);
        spec
    };
    let rig = Rig::new(spec(json!({})))
        .serving(STRIMZI)
        .serving(ELASTICSEARCH_OPERATOR);
    let mut rig = rig.impatient().reconciled();
    let mut stores = rig.names();
    stores.retain(|name| {
        ["Kafka", "Elasticsearch", "Secret"]
            .iter()
            .any(|it| name.starts_with(it))
    });
    assert_eq!(stores.len(), 8);

    let writes = rig.edit(spec(json!({
        "storage": { "options": { "es.server-urls": "http://theirs" } },
        "collector": { "options": { "kafka.producer.brokers": "theirs:9092" } },
    })));
    for store in stores {
        assert!(
            writes.contains(&format!("release {store}")),
            "{store}: {writes:?}"
        );
    }
}
