//! What must hold for any spec, checked on generated ones.

use std::collections::BTreeSet;

use fleetward_driver::{Invalid, State};
use proptest::{prelude::*, sample::subsequence, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::rig::{ELASTICSEARCH_OPERATOR, OPENSHIFT, Rig, STRIMZI, driver, items, manifest, merge};

/// The lists that server-side apply merges by key, with the fields of each one's key.
const KEYED_LISTS: [(&str, &[&str]); 6] = [
    ("containers", &["name"]),
    ("env", &["name"]),
    ("imagePullSecrets", &["name"]),
    ("ports", &["port", "containerPort", "protocol"]),
    ("volumeMounts", &["mountPath"]),
    ("volumes", &["name"]),
];

/// Valid instance names, most of them long enough to be cut somewhere.
fn names() -> impl Strategy<Value = String> {
    prop_oneof![
        "[a-y1]([a-z0-9]{1,6}[-.]){0,16}[a-z0-9]{0,3}z",
        "[a-z][a-z-]{0,45}z"
    ]
}

/// A mix of features that interfere with each other.
fn specs() -> impl Strategy<Value = Value> {
    let volume = |name: &str, path: &str| {
        json!({
            "volumes": [{ "name": name, "emptyDir": {} }],
            "volumeMounts": [{ "name": name, "mountPath": path }],
            "imagePullSecrets": [{ "name": "pull" }, { "name": "pull" }],
        })
    };
    let features = vec![
        json!({ "strategy": "production" }),
        json!({ "strategy": "streaming" }),
        json!({ "ingester": { "options": { "kafka.consumer.brokers": "kafka" }, "kafkaSecretName": "login" } }),
        json!({ "storage": { "options": { "es.server-urls": null, "es.num-shards": 2 } } }),
        json!({ "storage": { "elasticsearch": { "name": "spans", "nodeCount": 5, "useCertManagement": true } } }),
        json!({ "ingress": { "openshift": { "delegateUrls": "{}", "htpasswdFile": "/data/users" } } }),
        json!({ "labels": { "app": "mine", "app.kubernetes.io/name": "mine" } }),
        json!({ "collector": { "labels": { "app.kubernetes.io/instance": "mine" }, "replicas": 2 } }),
        json!({ "agent": { "strategy": "DaemonSet", "hostNetwork": false } }),
        json!({ "ingress": { "hosts": ["a.test", ""], "tls": [{ "hosts": ["a.test"] }] } }),
        json!({ "query": { "serviceType": "NodePort", "options": { "admin-http-port": ":14271" } } }),
        json!({ "storage": { "secretName": "login", "grpcPlugin": { "image": "plugin" } } }),
        json!({ "storage": { "options": { "es.use-aliases": true, "es.tls.ca": "/ca" } } }),
        json!({ "ui": { "options": { "dependencies": false } } }),
        volume("data", "/data"),
        json!({ "agent": volume("data", "/agent"), "query": volume("other", "/data") }),
        json!({ "allInOne": volume("plugin-volume", "/plugin") }),
    ];
    let storage = prop::sample::select(
        &[
            "memory",
            "badger",
            "cassandra",
            "elasticsearch",
            "kafka",
            "elasticsearch",
            "grpc-plugin",
        ][..],
    );
    let any_number = 0..=features.len();
    (storage, subsequence(features, any_number)).prop_map(|(storage, features)| {
        let mut spec =
            json!({ "storage": { "type": storage, "options": { "es.server-urls": "http://es", "grpc-storage.server": "store:1" } } });
        for feature in features {
            merge(&mut spec, feature);
        }
        spec
    })
}

fn is_made_of(text: &str, limit: usize, punctuation: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= limit
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || punctuation.contains(c))
}

fn check_name(kind: &str, name: &str) {
    let is_valid = match kind {
        "Service" => is_made_of(name, 63, "-") && name.starts_with(char::is_alphabetic),
        "CronJob" => name.len() <= 52,
        "Job" | "Route" | "Kafka" | "Elasticsearch" => name.len() <= 63,
        _ => name.len() <= 253,
    };
    assert!(
        is_valid && name.split('.').all(|part| is_made_of(part, 253, "-")),
        "{kind} {name}"
    );
}

/// Checks the value of the field `name`, and everything in it.
fn check_field(name: &str, value: &Value) {
    assert!(!value.is_null(), "{name} is null");
    if let Some((_, key)) = KEYED_LISTS.iter().find(|(list, _)| *list == name) {
        let key_of = |item: &Value| {
            key.iter()
                .map(|field| item[field].to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            items(value).map(key_of).collect::<BTreeSet<_>>().len(),
            items(value).count(),
            "{value}"
        );
    }
    for item in items(value) {
        // Kafka's disks are numbered instead.
        if ["containers", "volumes"].contains(&name) && item["id"].is_null() {
            assert!(
                is_made_of(item["name"].as_str().unwrap(), 63, "-"),
                "{item}"
            );
        }
        check_field("", item);
    }
    for (field, value) in value.as_object().into_iter().flatten() {
        if ["labels", "matchLabels"].contains(&name) {
            assert!(
                is_made_of(value.as_str().unwrap(), 63, "-_."),
                "{field}={value}"
            );
        }
        check_field(field, value);
    }
}

fn is_justified(refusal: &Invalid, name: &str, spec: &Value, version: &str) -> bool {
    if refusal.field != "metadata.name" {
        // Jaeger 2 cannot be queried through Kafka.
        return version == "2" && spec["storage"]["type"] == "kafka";
    }
    let suits_kafka = is_made_of(name, 47, "-");
    // Otherwise only a leading digit, or a cut right after a dot, spoils one of these names.
    name.starts_with('1')
        || refusal.problem.contains(".-")
        || spec["strategy"] == "streaming" && !suits_kafka
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_edit_settles_on_valid_children_or_is_refused(
        name in names(),
        edits in [specs(), specs()],
        on_openshift: bool,
        version in "[12]",
    ) {
        let mut instance = manifest(&name, json!({}));
        instance["metadata"]["annotations"] = json!({ "fleetward.io/jaeger-version": version });
        let mut rig = Rig::of(driver(), instance)
            .serving(if on_openshift { OPENSHIFT } else { &[] })
            .serving(ELASTICSEARCH_OPERATOR)
            .serving(STRIMZI)
            .impatient();
        for spec in edits {
            rig.0.set_spec(spec.clone());
            if let Err(refusal) = rig.0.reconcile() {
                let saves_data = refusal.field == "spec.strategy"
                    && ["memory", "badger"].map(Value::from).contains(&spec["storage"]["type"])
                    && rig.names().iter().any(|it| it.starts_with("Kafka/") || it.starts_with("Elasticsearch/"));
                prop_assert!(saves_data || is_justified(&refusal, &name, &spec, &version), "{}", refusal);
                continue;
            }
            prop_assert_eq!(rig.0.readiness().state, State::Ready);
            for child in rig.names() {
                let (kind, name) = child.split_once('/').unwrap();
                check_name(kind, name);
                check_field("", rig.get(&child));
                if kind == "Service" {
                    prop_assert_eq!(rig.backends(&child).len(), 1, "{}", child);
                }
            }
            prop_assert_eq!(rig.reconcile(), [""; 0]);
        }
    }
}
