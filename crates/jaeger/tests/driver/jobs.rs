//! The Jobs that come before the workloads, and the CronJobs.

use fleetward_driver::{Health, State};
use serde_json::{Value, json};

use crate::rig::{Rig, merge, production, starting};

const SCHEMA: &str = "Job/traces-cassandra-schema-job";
const CLEANER: &str = "CronJob/traces-es-index-cleaner";
const LOOKBACK: &str = "CronJob/traces-es-lookback";
const SPARK: &str = "CronJob/traces-spark-dependencies";

fn cassandra(overrides: Value) -> Value {
    let mut storage = json!({ "type": "cassandra" });
    merge(&mut storage, overrides);
    json!({ "strategy": "production", "storage": storage })
}

#[test]
fn workloads_follow_the_schema_job_whenever_it_succeeds() {
    let mut rig = Rig::new(cassandra(json!({})));
    for (health, state) in [
        (starting(), State::Progressing),
        (Health::Failed("it failed".into()), State::Failed),
    ] {
        rig.set_health(SCHEMA, health);
        rig.reconcile();
        assert_eq!(rig.names(), ["ServiceAccount/traces", SCHEMA]);
        assert_eq!(rig.0.readiness().state, state);
        assert!(
            rig.0
                .readiness()
                .message
                .contains("traces-cassandra-schema-job")
        );
    }
    rig.set_health(SCHEMA, Health::Healthy);
    rig.reconcile();
    assert!(rig.has("Deployment/traces-collector"));
}

#[test]
fn a_finished_job_is_not_updated_pruned_or_run_again() {
    let mut rig = Rig::running(cassandra(json!({})));
    assert_eq!(
        rig.edit(cassandra(
            json!({ "cassandraCreateSchema": { "mode": "test" } })
        )),
        [""; 0]
    );
    assert_eq!(
        rig.edit(cassandra(
            json!({ "cassandraCreateSchema": { "enabled": false } })
        )),
        [""; 0]
    );
    assert_eq!(rig.edit(cassandra(json!({}))), [""; 0]);
    rig.remove(SCHEMA);
    assert_eq!(rig.reconcile(), [""; 0]);
}

#[test]
fn an_edit_that_a_job_cannot_take_is_explained() {
    let mut rig = Rig::new(cassandra(json!({})));
    rig.set_health(SCHEMA, starting());
    rig.reconcile();
    assert_eq!(rig.0.readiness().warnings, []);

    let edited = cassandra(json!({ "options": { "cassandra.keyspace": "other" } }));
    assert_eq!(rig.edit(edited), [""; 0]);
    assert!(
        rig.0
            .readiness()
            .message
            .ends_with("delete it to run it with the new ones")
    );
    rig.remove(SCHEMA);
    rig.reconcile();
    assert!(rig.env(SCHEMA).contains(&"KEYSPACE=other".into()));

    rig.set_health(SCHEMA, Health::Healthy);
    rig.edit(cassandra(json!({})));
    assert_eq!(rig.0.readiness().state, State::Ready);
    assert!(rig.0.readiness().message.contains("it does not run again"));
}

#[test]
fn the_schema_job_leaves_credentials_to_the_secret_and_forgives_bad_durations() {
    let rig = Rig::running(cassandra(json!({
        "secretName": "login",
        "options": { "cassandra.servers": "c1,c2", "cassandra.username": "hidden" },
        "cassandraCreateSchema": { "traceTTL": "7d", "timeout": "soon" },
    })));
    let expected = [
        "MODE=prod",
        "DATACENTER=test",
        "CQLSH_HOST=c1",
        "CQLSH_PORT=9042",
        "KEYSPACE=jaeger_v1_test",
        "TRACE_TTL=172800",
    ];
    assert_eq!(rig.env(SCHEMA), expected);
    assert_eq!(
        rig.container(SCHEMA)["envFrom"],
        json!([{ "secretRef": { "name": "login" } }])
    );
    assert_eq!(rig.get(SCHEMA)["spec"]["activeDeadlineSeconds"], 86400);
}

#[test]
fn dependencies_are_off_by_default_over_tls() {
    for (enabled, expected) in [(Value::Null, false), (json!(true), true)] {
        let storage =
            json!({ "options": { "es.tls.ca": "/ca" }, "dependencies": { "enabled": enabled } });
        assert_eq!(
            Rig::running(production(json!({ "storage": storage }))).has(SPARK),
            expected
        );
    }
}

#[test]
fn the_lookback_is_in_the_largest_whole_unit() {
    for (read_ttl, unit, count) in [
        ("48h", "hours", 48),
        ("1h30m", "minutes", 90),
        ("61s", "seconds", 61),
    ] {
        let storage =
            json!({ "options": { "es.use-aliases": true }, "esRollover": { "readTTL": read_ttl } });
        let rig = Rig::running(production(json!({ "storage": storage })));
        assert_eq!(
            rig.env(LOOKBACK),
            [format!("UNIT={unit}"), format!("UNIT_COUNT={count}")]
        );
    }
}

#[test]
fn cron_jobs_differ_in_what_they_take_from_the_top_level() {
    let rig = Rig::running(production(json!({
        "labels": { "team": "a" },
        "imagePullPolicy": "Always",
        "volumes": [{ "name": "certs", "emptyDir": {} }],
        "storage": { "options": { "es.use-aliases": true } },
    })));
    let taken = |job| {
        (
            rig.container(job).get("imagePullPolicy").is_some(),
            rig.pod(job).get("volumes").is_some(),
        )
    };
    assert_eq!(
        [CLEANER, LOOKBACK, SPARK].map(taken),
        [(false, true), (true, true), (true, false)]
    );
    assert_eq!(
        rig.template(LOOKBACK)["metadata"]["labels"],
        json!({ "team": "a" })
    );
    assert_eq!(rig.get(LOOKBACK)["metadata"]["labels"].get("team"), None);
}
