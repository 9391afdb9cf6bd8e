//! Jobs work with the storage settings that spans are written with, wherever those are set.

use serde_json::{Value, json};

use crate::rig::{Rig, items, merge, production};

const CLEANER: &str = "CronJob/traces-es-index-cleaner";
const SPARK: &str = "CronJob/traces-spark-dependencies";
const SCHEMA: &str = "Job/traces-cassandra-schema-job";
const COLLECTOR: &str = "Deployment/traces-collector";

fn secret(name: &str, entries: &Value) -> Value {
    let metadata = json!({ "namespace": "shop", "name": name });
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries })
}

/// A production instance with `overrides`, whose storage Secret has `entries`.
fn with_secret(overrides: Value, entries: &Value) -> Rig {
    let mut spec = production(json!({ "storage": { "secretName": "login" } }));
    merge(&mut spec, overrides);
    Rig::new(spec)
        .beside(&secret("login", entries))
        .reconciled()
}

/// A variable's value, or the `secret/key` that it refers to.
fn variable(rig: &Rig, child: &str, name: &str) -> Option<String> {
    let found = items(&rig.container(child)["env"]).find(|it| it["name"] == name)?;
    let entry = &found["valueFrom"]["secretKeyRef"];
    Some(match found["value"].as_str() {
        Some(value) => value.into(),
        None => format!("{}/{}", entry["name"].as_str()?, entry["key"].as_str()?),
    })
}

#[test]
fn every_index_tool_gets_the_prefix_that_spans_are_written_with() {
    let prefix = |value| json!({ "options": { "es.index-prefix": value } });
    let streaming = json!({ "kafka.consumer.brokers": "k", "es.index-prefix": "ingested" });
    for (mut spec, expected) in [
        (json!({}), "login/ES_INDEX_PREFIX"),
        (json!({ "storage": prefix("stored") }), "stored"),
        (json!({ "collector": prefix("collected") }), "collected"),
        (
            json!({ "storage": prefix("a"), "collector": prefix("b") }),
            "b",
        ),
        (
            json!({ "strategy": "allInOne", "allInOne": prefix("one") }),
            "one",
        ),
        (
            json!({ "strategy": "streaming", "ingester": { "options": streaming } }),
            "ingested",
        ),
        (
            json!({ "storage": { "secretName": "absent" } }),
            "absent/ES_INDEX_PREFIX",
        ),
    ] {
        spec["storage"]["options"]["es.use-aliases"] = true.into();
        let rig = with_secret(spec, &json!({ "ES_INDEX_PREFIX": "hidden" }));
        for tool in [
            CLEANER,
            "CronJob/traces-es-rollover",
            "CronJob/traces-es-lookback",
            "Job/traces-es-rollover-create-mapping",
        ] {
            assert_eq!(
                variable(&rig, tool, "INDEX_PREFIX").unwrap(),
                expected,
                "{tool}"
            );
        }
        // Spark reads the Secret's variable under its own name.
        let flagged = Some(expected).filter(|it| !it.contains('/'));
        assert_eq!(variable(&rig, SPARK, "ES_INDEX_PREFIX").as_deref(), flagged);
        assert!(!format!("{:?}", rig.0.children()).contains("hidden"));
    }
}

#[test]
fn a_secret_with_only_a_login_adds_nothing_to_a_job() {
    let rig = with_secret(
        json!({}),
        &json!({ "ES_USERNAME": "me", "ES_PASSWORD": "mine" }),
    );
    assert_eq!(rig.env(CLEANER), [""; 0]);
}

#[test]
fn the_cleaner_follows_the_secrets_server_separator_and_aliases() {
    let spec =
        json!({ "strategy": "allInOne", "storage": { "options": { "es.server-urls": null } } });
    let entries = json!({ "ES_SERVER_URLS": "http://es", "ES_INDEX_DATE_SEPARATOR": ".", "ES_USE_ALIASES": "true" });
    let rig = with_secret(spec, &entries);
    assert_eq!(rig.container(CLEANER)["args"][1], "$(ES_SERVER_URLS)");
    assert_eq!(
        ["INDEX_DATE_SEPARATOR", "ROLLOVER"].map(|name| variable(&rig, CLEANER, name).unwrap()),
        ["login/ES_INDEX_DATE_SEPARATOR", "login/ES_USE_ALIASES"]
    );
}

#[test]
fn cassandras_jobs_follow_the_secret_and_the_collectors_options() {
    let spec = json!({
        "storage": { "type": "cassandra" },
        "collector": { "options": { "cassandra.username": "writer", "cassandra.port": 9043 } },
    });
    let entries = json!({ "CASSANDRA_KEYSPACE": "spans", "CASSANDRA_SERVERS": "ring", "CASSANDRA_PASSWORD": "mine" });
    let rig = with_secret(spec, &entries);
    for (job, name, expected) in [
        (SCHEMA, "KEYSPACE", Some("login/CASSANDRA_KEYSPACE")),
        (SCHEMA, "CQLSH_HOST", Some("$(CASSANDRA_SERVERS)")),
        (SCHEMA, "CQLSH_PORT", Some("9043")),
        (SCHEMA, "CASSANDRA_USERNAME", Some("writer")),
        (
            SPARK,
            "CASSANDRA_CONTACT_POINTS",
            Some("login/CASSANDRA_SERVERS"),
        ),
        (SPARK, "CASSANDRA_KEYSPACE", None),
    ] {
        assert_eq!(variable(&rig, job, name).as_deref(), expected, "{name}");
    }
}

#[test]
fn spark_runs_a_pinned_build_for_the_storage_in_use() {
    let version = |version| json!({ "options": { "es.version": version } });
    for (storage, ending) in [
        (
            json!({ "type": "cassandra" }),
            "/spark-dependencies:v0.7.2-cassandra",
        ),
        (json!({}), "/spark-dependencies:v0.7.2-elasticsearch8"),
        (version(7), "/spark-dependencies:v0.7.2-elasticsearch7"),
        (version(9), "/spark-dependencies:v0.7.2-elasticsearch9"),
        (
            json!({ "dependencies": { "image": "mirror.test/spark" } }),
            "mirror.test/spark",
        ),
    ] {
        let rig = Rig::running(production(json!({ "storage": storage })));
        let image = rig.container(SPARK)["image"].as_str().unwrap();
        assert!(image.ends_with(ending), "{image}");
    }
}

#[test]
fn pods_that_restart_with_a_secret_roll_unless_their_storage_is_their_own() {
    let rolling = |surge: Value, unavailable: u8| json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": surge, "maxUnavailable": unavailable } });
    let recreate = json!({ "type": "Recreate" });
    let claim = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }]);
    for (spec, deployment, expected) in [
        (json!({}), COLLECTOR, rolling("25%".into(), 0)),
        (
            json!({ "strategy": "allInOne" }),
            "Deployment/traces",
            rolling("25%".into(), 0),
        ),
        (json!({ "volumes": claim }), COLLECTOR, rolling(0.into(), 1)),
        (
            json!({ "collector": { "strategy": recreate } }),
            COLLECTOR,
            recreate.clone(),
        ),
        (
            json!({ "storage": { "type": "badger" } }),
            "Deployment/traces",
            recreate.clone(),
        ),
    ] {
        let rig = with_secret(spec, &json!({ "ES_PASSWORD": "mine" }));
        assert_eq!(rig.get(deployment)["spec"]["strategy"], expected);
    }
}
