//! Edits of a running instance.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{change, contents, field, names, selects};
use crate::support::{Space, container, production, shared};

/// A new namespace in which the Jaeger `app` is ready with `spec`.
async fn running(prefix: &str, spec: &Value) -> Space {
    let space = shared().await.members[0].namespace(prefix).await;
    space.jaeger("app", spec).await;
    space.until_ready("app").await;
    space
}

async fn assert_services_find_their_pods(space: &Space) {
    let deployments = space.list("Deployment").await;
    for service in space.list("Service").await {
        let found = deployments.iter().filter(|it| selects(&service, it));
        assert_eq!(found.count(), 1, "{service:#}");
    }
}

#[tokio::test]
async fn an_edit_updates_every_kind_of_child_and_prunes_what_it_turns_off() {
    let mut spec = production();
    spec["agent"] = json!({ "strategy": "DaemonSet" });
    spec["ui"] = json!({ "options": { "archiveEnabled": true } });
    let space = running("edits", &spec).await;

    let edit = json!({
        "collector": { "maxReplicas": 7, "options": { "admin.http.host-port": ":15000" } },
        "agent": { "options": { "http-server.host-port": ":15001" } },
        "sampling": { "options": { "default_strategy": { "type": "ratelimiting", "param": 5 } } },
        "ingress": { "hosts": ["traces.test"] },
        "storage": { "esIndexCleaner": { "schedule": "0 4 * * *" } },
    });
    change(&space, "app", edit).await;
    let ports = "/spec/template/spec/containers/0/ports";
    let (admin, sampling) = (
        format!("{ports}/3/containerPort"),
        format!("{ports}/1/hostPort"),
    );
    let strategy = r#"{"default_strategy":{"param":5,"type":"ratelimiting"}}"#;
    #[rustfmt::skip]
    let expected = [
        ("Service", "app-collector", "/spec/ports/4/port", json!(15000)),
        ("Service", "app-collector-headless", "/spec/ports/4/port", json!(15000)),
        ("Deployment", "app-collector", &admin, json!(15000)),
        ("DaemonSet", "app-agent-daemonset", &sampling, json!(15001)),
        ("HorizontalPodAutoscaler", "app-collector", "/spec/maxReplicas", json!(7)),
        ("ConfigMap", "app-sampling-configuration", "/data/sampling", json!(strategy)),
        ("Ingress", "app-query", "/spec/rules/0/host", json!("traces.test")),
        ("Ingress", "app-query", "/spec/defaultBackend", Value::Null),
        ("CronJob", "app-es-index-cleaner", "/spec/schedule", json!("0 4 * * *")),
    ];
    for (kind, name, pointer, value) in expected {
        let found = field(&space, kind, name, pointer).await;
        assert_eq!(found, value, "{kind} {name} {pointer}");
    }

    let off = json!({
        "collector": { "autoscale": false, "options": { "collector.otlp.enabled": false, "sampling.strategies-file": "/mine.json" } },
        "agent": null,
        "ingress": { "enabled": false },
        "storage": { "esIndexCleaner": { "enabled": false }, "dependencies": { "enabled": false } },
    });
    change(&space, "app", off).await;
    for kind in ["DaemonSet", "HorizontalPodAutoscaler", "Ingress", "CronJob"] {
        assert_eq!(names(&space, kind).await, [""; 0], "{kind}");
    }
    assert_eq!(names(&space, "ConfigMap").await, ["app-ui-configuration"]);
    let ports = field(&space, "Service", "app-collector", "/spec/ports").await;
    assert!(!ports.to_string().contains("otlp"), "{ports}");
    assert_eq!(shared().await.resync(&space).await, 0);
}

#[tokio::test]
async fn new_labels_reach_the_pods_while_selectors_stay_and_services_still_match() {
    let space = running("labels", &production()).await;
    let selector = async || field(&space, "Deployment", "app-query", "/spec/selector").await;
    let before = selector().await;

    let labels = json!({ "team": "search", "app.kubernetes.io/name": "tracing" });
    change(&space, "app", json!({ "labels": labels })).await;
    assert_eq!(selector().await, before);
    let team = "/spec/template/metadata/labels/team";
    assert_eq!(
        field(&space, "Deployment", "app-query", team).await,
        "search"
    );
    assert_services_find_their_pods(&space).await;

    space.jaeger("born-so", &json!({ "labels": labels })).await;
    space.until_ready("born-so").await;
    assert_services_find_their_pods(&space).await;
}

#[tokio::test]
async fn a_secret_that_comes_late_or_changes_rolls_its_readers_once_and_shows_nowhere() {
    let mut spec = production();
    spec["agent"] = json!({ "strategy": "DaemonSet" });
    let space = running("secret", &spec).await;
    spec["storage"]["secretName"] = "credentials".into();
    space.jaeger("reader", &spec).await;
    space.until_ready("reader").await;

    for (generation, password) in [(2, "first-marker"), (3, "second-marker")] {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "credentials" },
            "stringData": { "ES_PASSWORD": password },
        });
        space.apply(secret).await;
        for reader in ["reader-collector", "reader-query"] {
            let has_rolled = |it: &Value| it["metadata"]["generation"] == generation;
            let rolled = space.until("Deployment", reader, has_rolled).await;
            assert_eq!(
                rolled["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"],
                0
            );
        }
    }
    let relabel = json!({ "metadata": { "labels": { "team": "search" } } });
    space.edit("Secret", "credentials", &relabel).await;
    let fleet = shared().await;
    fleet.resync(&space).await;
    for (kind, name, generation) in [
        ("Deployment", "reader-collector", 3),
        ("Deployment", "reader-query", 3),
        ("DaemonSet", "reader-agent-daemonset", 1),
        ("Deployment", "app-collector", 1),
        ("Deployment", "app-query", 1),
    ] {
        let found = field(&space, kind, name, "/metadata/generation").await;
        assert_eq!(found, generation, "{name}");
    }
    let visible = json!([
        space.get("Jaeger", "reader").await,
        space.list("Deployment").await,
        space.list("Event").await,
        fleet.logs()
    ]);
    assert!(!visible.to_string().contains("-marker"));
}

#[tokio::test]
async fn grpc_storage_reaches_the_container_under_the_name_that_jaeger_knows() {
    for kind in ["grpc", "grpc-plugin"] {
        let space = running("grpc", &json!({ "storage": { "type": kind } })).await;
        let deployment = space.get("Deployment", "app").await.unwrap();
        assert_eq!(
            container(&deployment)["env"][0],
            json!({ "name": "SPAN_STORAGE_TYPE", "value": "grpc" })
        );
    }
}

#[tokio::test]
async fn a_count_that_leaves_the_spec_stays_until_the_autoscaler_chooses_another() {
    let mut spec = production();
    spec["collector"] = json!({ "replicas": 3 });
    let space = running("replicas", &spec).await;
    let replicas = async || field(&space, "Deployment", "app-collector", "/spec/replicas").await;

    change(&space, "app", json!({ "collector": { "replicas": null } })).await;
    assert_eq!(replicas().await, 3);

    let (params, scale) = (
        PatchParams::default(),
        Patch::Merge(json!({ "spec": { "replicas": 5 } })),
    );
    let deployments = space.api("Deployment");
    let scaled = deployments.patch_scale("app-collector", &params, &scale);
    scaled.await.unwrap();
    let edit = json!({ "collector": { "options": { "log-level": "debug" } } });
    change(&space, "app", edit).await;
    assert_eq!(replicas().await, 5);
}

/// Each of these is refused by the API server if it is applied with less care.
#[tokio::test]
async fn fields_that_cannot_simply_be_overwritten_are_changed_in_place() {
    let space = running("immutable", &production()).await;
    let address = async || field(&space, "Service", "app-query", "/spec/clusterIP").await;
    let first_address = address().await;
    let empty = json!([{ "name": "extra", "emptyDir": {} }]);
    let secret = json!([{ "name": "extra", "secret": { "secretName": "extra" } }]);
    let command = json!({ "exec": { "command": ["true"] } });

    #[rustfmt::skip]
    let steps = [
        (json!({ "serviceType": "LoadBalancer" }), "Service", "/spec/type", json!("LoadBalancer")),
        (json!({ "serviceType": "NodePort", "nodePort": 30086 }), "Service", "/spec/ports/0/nodePort", json!(30086)),
        (json!({ "options": { "admin.http.host-port": ":15000" } }), "Service", "/spec/ports/2/port", json!(15000)),
        (json!({ "serviceType": null }), "Service", "/spec/ports/1/nodePort", Value::Null),
        (json!({ "strategy": { "type": "RollingUpdate" } }), "Deployment", "/spec/strategy/type", json!("RollingUpdate")),
        (json!({ "strategy": null }), "Deployment", "/spec/strategy", json!({ "type": "Recreate" })),
        (json!({ "volumes": empty }), "Deployment", "/spec/template/spec/volumes/0/emptyDir", json!({})),
        (json!({ "volumes": secret }), "Deployment", "/spec/template/spec/volumes/0/secret/secretName", json!("extra")),
        (json!({ "livenessProbe": command }), "Deployment", "/spec/template/spec/containers/0/livenessProbe/httpGet", Value::Null),
        (json!({ "livenessProbe": null }), "Deployment", "/spec/template/spec/containers/0/livenessProbe/exec", Value::Null),
    ];
    for (query, kind, pointer, value) in steps {
        change(&space, "app", json!({ "query": query })).await;
        let found = field(&space, kind, "app-query", pointer).await;
        assert_eq!(found, value, "after {query}");
    }
    assert_eq!(address().await, first_address);
    assert_eq!(shared().await.resync(&space).await, 0);
}

#[tokio::test]
async fn a_move_to_jaeger_2_and_back_keeps_the_services_and_ends_where_it_began() {
    let space = running("version", &production()).await;
    let kinds = ["Service", "Deployment", "ConfigMap"];
    let before = contents(&space, &kinds).await;

    let image = json!({ "image": "jaegertracing/jaeger:2.20.0" });
    change(&space, "app", json!({ "collector": image })).await;
    let query = space.get("Deployment", "app-query").await.unwrap();
    assert_eq!(container(&query)["image"], image["image"]);
    assert_services_find_their_pods(&space).await;

    change(&space, "app", json!({ "collector": null })).await;
    assert_eq!(contents(&space, &kinds).await, before);
}
