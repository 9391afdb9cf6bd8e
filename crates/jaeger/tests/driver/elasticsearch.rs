//! The provisioned Elasticsearch, and how clients are pointed to it.

use fleetward_driver::{Reason, State};
use serde_json::{Value, json};

use crate::rig::{ELASTICSEARCH_OPERATOR, Rig, column, merge, provisioned};

const RESOURCE: &str = "Elasticsearch/elasticsearch";
const QUERY: &str = "Deployment/traces-query";

fn new(storage: Value) -> Rig {
    Rig::new(provisioned(storage)).serving(ELASTICSEARCH_OPERATOR)
}

fn running(storage: Value) -> Rig {
    new(storage).impatient().reconciled()
}

fn node(kind: &str, name: &str, cluster: &str, status: &Value) -> Value {
    let labels = json!({ "cluster-name": cluster, "component": "elasticsearch" });
    let metadata = json!({ "namespace": "shop", "name": name, "labels": labels });
    json!({ "apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "status": status })
}

#[test]
fn a_missing_api_is_reported_and_what_runs_keeps_running() {
    let mut rig = Rig::running(json!({}));
    assert_eq!(rig.edit(provisioned(json!({}))), [""; 0]);
    let readiness = rig.0.readiness();
    assert_eq!(
        (readiness.state, readiness.reason),
        (State::Failed, Reason::MissingApi)
    );
    assert!(readiness.message.contains("logging.openshift.io/v1"));
}

#[test]
fn nothing_starts_until_every_node_is_ready_and_then_they_are_not_counted_again() {
    let mut rig = new(json!({ "options": { "es.use-aliases": true } }));
    let up = json!({ "replicas": 1, "availableReplicas": 1 });
    let mut elsewhere = node("Deployment", "far", "elasticsearch", &up);
    elsewhere["metadata"]["namespace"] = "other".into();
    for (workload, ready) in [
        (node("Deployment", "data", "elasticsearch", &json!({})), 0),
        (node("Deployment", "logs", "other", &up), 0),
        (elsewhere, 0),
        (
            node(
                "StatefulSet",
                "masters",
                "elasticsearch",
                &json!({ "readyReplicas": 2 }),
            ),
            2,
        ),
    ] {
        rig.0.provide(&workload).unwrap();
        rig.reconcile();
        let message =
            format!("waiting for Elasticsearch shop/elasticsearch: {ready} of 3 nodes are ready");
        assert_eq!(rig.0.readiness().message, message);
        assert_eq!(rig.names().last().unwrap(), RESOURCE);
    }
    rig.0
        .provide(&node("Deployment", "data", "elasticsearch", &up))
        .unwrap();
    rig.reconcile();
    assert!(rig.has("Job/traces-es-rollover-create-mapping") && rig.has(QUERY));

    let writes = rig.edit(provisioned(json!({ "elasticsearch": { "nodeCount": 5 } })));
    assert_eq!(writes[0], format!("update {RESOURCE}"));
    assert_eq!(rig.flags(QUERY, "--es.num-shards"), ["--es.num-shards=5"]);
}

#[test]
fn nodes_beyond_three_are_no_masters_and_the_policy_sets_the_replicas() {
    for (nodes, policy, counts, replicas) in [
        (1, "", json!([1]), 0),
        (3, "", json!([3]), 1),
        (6, "MultipleRedundancy", json!([3, 3]), 2),
        (4, "FullRedundancy", json!([3, 1]), 3),
    ] {
        let rig =
            running(json!({ "elasticsearch": { "nodeCount": nodes, "redundancyPolicy": policy } }));
        let groups = &rig.get(RESOURCE)["spec"]["nodes"];
        assert_eq!(column(groups, "nodeCount"), counts);
        assert_eq!(
            rig.flags(QUERY, "--es.num-replicas"),
            [format!("--es.num-replicas={replicas}")]
        );
        if nodes > 3 {
            assert_eq!(
                column(groups, "genUUID"),
                json!(["shoptracesmaster", "shoptraces"])
            );
            assert_eq!(groups[1]["roles"], json!(["client", "data"]));
        }
    }
}

#[test]
fn flags_follow_the_sorted_ones_yield_to_the_users_and_repeat_for_the_archive() {
    let rig = running(
        json!({ "options": { "es.timeout": "1m", "es-archive.enabled": true, "es-archive.num-shards": 1 } }),
    );
    let names = rig
        .flags(QUERY, "--")
        .into_iter()
        .map(|flag| flag[2..].split_once('=').unwrap().0);
    assert_eq!(
        names.collect::<Vec<_>>().join(" "),
        "es-archive.enabled es-archive.num-shards es.timeout query.ui-config \
         es.server-urls es.tls.enabled es.tls.ca es.tls.cert es.tls.key es.num-shards es.num-replicas \
         es-archive.server-urls es-archive.tls.enabled es-archive.tls.ca es-archive.tls.cert \
         es-archive.tls.key es-archive.timeout es-archive.num-replicas"
    );
}

#[test]
fn when_streaming_the_ingester_is_the_client_and_not_the_collector() {
    let mut spec = provisioned(json!({}));
    merge(
        &mut spec,
        json!({ "strategy": "streaming", "ingester": { "options": { "kafka.consumer.brokers": "k" } } }),
    );
    let mut rig = running(json!({}));
    rig.edit(spec);
    let is_client = |name| {
        rig.pod(name)["volumes"]
            .to_string()
            .contains("traces-jaeger-elasticsearch")
    };
    assert_eq!(
        [
            "Deployment/traces-collector",
            "Deployment/traces-ingester",
            QUERY
        ]
        .map(is_client),
        [false, true, true]
    );
}

#[test]
fn the_elasticsearch_operator_can_be_left_to_make_the_certificates() {
    let rig = running(json!({ "elasticsearch": { "useCertManagement": true } }));
    assert_eq!(rig.names()[0], RESOURCE);
    let expected = json!({
        "logging.openshift.io/elasticsearch-cert-management": "true",
        "logging.openshift.io/elasticsearch-cert.jaeger-elasticsearch": "user.jaeger",
        "logging.openshift.io/elasticsearch-cert.curator-elasticsearch": "system.logging.curator",
    });
    assert_eq!(rig.get(RESOURCE)["metadata"]["annotations"], expected);
    assert_eq!(
        rig.flags(QUERY, "--es.tls.ca"),
        ["--es.tls.ca=/certs/ca-bundle.crt"]
    );
    let cleaner = rig.pod("CronJob/traces-es-index-cleaner");
    assert_eq!(
        cleaner["volumes"][0]["secret"]["secretName"],
        "curator-elasticsearch"
    );
}

#[test]
fn one_that_is_not_to_be_provisioned_is_awaited_and_gives_its_node_count() {
    let mut rig =
        new(json!({ "elasticsearch": { "doNotProvision": true, "useCertManagement": true } }))
            .reconciled();
    assert!(rig.0.readiness().message.contains("it does not exist"));
    let existing = json!({
        "apiVersion": ELASTICSEARCH_OPERATOR[0],
        "kind": "Elasticsearch",
        "metadata": { "namespace": "shop", "name": "elasticsearch" },
        "spec": { "nodes": [{ "nodeCount": 3 }, { "nodeCount": 4 }] },
    });
    rig.0.provide(&existing).unwrap();
    rig.reconcile();
    assert!(!rig.has(RESOURCE));
    assert_eq!(rig.flags(QUERY, "--es.num-shards"), ["--es.num-shards=7"]);
}

#[test]
fn it_is_released_only_when_the_spec_has_no_more_use_for_it() {
    let mut rig = running(json!({}));
    assert_eq!(
        rig.edit(provisioned(
            json!({ "elasticsearch": { "doNotProvision": true } })
        )),
        [""; 0]
    );
    rig.refuse(provisioned(json!({ "type": "elasticsaerch" })));
    rig.refuse(json!({ "strategy": "prod", "storage": { "type": "elasticsearch" } }));
    rig.refuse(json!({ "strategy": "production" }));
    assert!(rig.has(RESOURCE));
    rig.edit(provisioned(
        json!({ "options": { "es.server-urls": "http://theirs" } }),
    ));
    assert!(!rig.has(RESOURCE) && !rig.has("Secret/traces-master-certs"));
}
