//! Specs that are wrong.

use fleetward_driver::State;
use fleetward_jaeger::Jaeger;
use serde_json::json;

use crate::rig::{Rig, manifest, production, provisioned};

#[test]
fn a_tool_may_have_a_2_x_tag() {
    let rig = Rig::running(production(
        json!({ "storage": { "esIndexCleaner": { "image": "cleaner:2.14.0" } } }),
    ));
    assert_eq!(rig.0.readiness().state, State::Ready);
}

#[test]
fn an_invalid_spec_names_the_field() {
    let mut rig = Rig::running(json!({}));
    let messages = [
        json!({ "storage": { "type": "elastic" } }),
        json!({ "storage": { "esRollover": { "readTTL": "7d" } } }),
        json!({ "storage": { "options": { "es": { "password": ["hunter2", 2] } } } }),
        json!({ "query": { "options": "--es.password=hunter2" } }),
        json!({ "labels": { "team": "two words" } }),
        json!({ "ingress": { "annotations": { "a/b/c": "" } } }),
        json!({ "agent": { "resources": { "limits": { "memory": "1GB" } } } }),
        json!({ "collector": { "volumeMounts": [{ "name": "a", "readOnly": "yes" }] } }),
        json!({ "volumeMounts": [{ "name": "mine", "mountPath": "/etc/jaeger/sampling" }] }),
        json!({ "allInOne": { "options": { "admin.http.host-port": ":16686" } } }),
        json!({ "imagePullPolicy": "always" }),
        json!({ "query": { "serviceType": "Nodeport" } }),
        json!({ "query": { "nodePort": 70000 } }),
        json!({ "allInOne": { "strategy": { "type": "Rolling" } } }),
        json!({ "ingress": { "hosts": ["a.test"], "pathType": "Suffix" } }),
        json!({ "ingress": { "hosts": "a.test" } }),
        production(json!({ "storage": { "esIndexCleaner": { "schedule": "daily" } } })),
        production(json!({ "collector": { "minReplicas": 0 } })),
        production(json!({ "query": { "replicas": -1 } })),
        production(json!({ "collector": { "minReplicas": 3, "maxReplicas": 2 } })),
        production(json!({ "strategy": "streaming", "ingester": { "replicas": -1 } })),
        provisioned(json!({ "elasticsearch": { "name": "Spans" } })),
        provisioned(json!({ "elasticsearch": { "nodeCount": -1 } })),
        provisioned(json!({ "elasticsearch": { "redundancyPolicy": "Some" } })),
        json!({ "ingress": { "openshift": { "timeout": "1d" } } }),
        production(json!({ "query": { "image": "jaeger:2.20.0" }, "collector": { "image": "collector:1.65.0" } })),
    ]
    .map(|spec| rig.refuse(spec).to_string())
    .join("\n");
    assert!(!messages.contains("hunter2"));
    insta::assert_snapshot!(messages);
}

#[test]
fn what_is_written_to_no_effect_is_warned_of() {
    for (spec, warning) in [
        (
            json!({ "colector": {}, "volumes": [{ "name": "a", "emptydir": {} }], "ui": { "options": { "any": 1 } } }),
            "unknown fields are ignored: spec.colector, spec.volumes[0].emptydir",
        ),
        (
            json!({ "strategy": "production" }),
            "spec.strategy: production needs storage that pods can share, which memory is not, so the instance runs as allInOne",
        ),
        (
            production(json!({ "strategy": "prod" })),
            "spec.strategy: \"prod\" is not one of allInOne, production, streaming, so the instance runs as allInOne",
        ),
        (
            json!({ "storage": { "options": { "es.server-urls": "http://es", "memory.max-traces": 9 } } }),
            "spec.storage.options: memory storage ignores es.server-urls",
        ),
        (
            json!({ "agent": { "strategy": "deamonset" } }),
            "spec.agent.strategy: \"deamonset\" is not one of sidecar, DaemonSet, so there is no DaemonSet",
        ),
        (
            json!({ "storage": { "type": "cassandra", "cassandraCreateSchema": { "traceTTL": "7d" } } }),
            "spec.storage.cassandraCreateSchema.traceTTL: must be a duration such as 90s, 1h30m or 168h, so the default is used",
        ),
        (
            json!({ "strategy": "AllInOne", "agent": { "strategy": "Sidecar" }, "ingress": { "security": "none" } }),
            "",
        ),
        (
            production(
                json!({ "storage": { "options": { "skip-dependencies": true, "es-archive.enabled": true } } }),
            ),
            "",
        ),
    ] {
        let rig = Rig::running(spec);
        let readiness = rig.0.readiness();
        assert_eq!(
            (readiness.state, &*readiness.message),
            (State::Ready, warning)
        );
    }
}

#[test]
fn a_schedule_may_have_any_form_that_kubernetes_knows() {
    for schedule in [
        "@daily",
        "@every 6h",
        "CRON_TZ=UTC 0 3 * * MON",
        "*/5  * * * *",
    ] {
        let cleaner = json!({ "esIndexCleaner": { "schedule": schedule } });
        let rig = Rig::running(production(json!({ "storage": cleaner })));
        assert_eq!(
            rig.get("CronJob/traces-es-index-cleaner")["spec"]["schedule"],
            schedule
        );
    }
}

#[test]
fn a_name_that_gives_a_child_an_invalid_one_is_refused() {
    for name in ["1st".into(), "n".repeat(240)] {
        let refusal = Rig::of(Jaeger::default(), manifest(&name, json!({}))).refuse(json!({}));
        assert_eq!(refusal.field, "metadata.name");
    }
}
