//! The order, the health and the repair of a set's objects.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{SET, apply, assert_says, delete, space};
use crate::support::{
    Space, crd, log_level,
    objects::{config_map, declared, deployment, namespace},
    shared,
};

fn in_stage(mut object: Value, stage: &str) -> Value {
    object["metadata"]["annotations"] = json!({ "fleetward.io/stage": stage });
    object
}

/// The kind is made by the same set, and no other test has it in this cluster.
fn sprocket(name: &str) -> Value {
    json!({ "apiVersion": "example.test/v1", "kind": "Sprocket", "metadata": { "name": name } })
}

async fn set_status(space: &Space, name: &str, status: Value) {
    let patch = Patch::Merge(json!({ "status": status }));
    space
        .api("Sprocket")
        .patch_status(name, &PatchParams::default(), &patch)
        .await
        .unwrap();
}

#[tokio::test]
async fn webhooks_wait_for_workloads_and_a_stage_for_the_lower_ones() {
    let (fleet, space) = (shared().await, space("order").await);
    let (other, node) = (format!("{}-made", space.namespace), fleet.members[0].node());
    let webhook = json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": { "name": other } });
    let mut elsewhere = config_map("settings", &json!({ "level": "info" }));
    elsewhere["metadata"]["namespace"] = other.clone().into();
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": "data" },
        "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } },
    });
    let spec = json!({
        "resources": [in_stage(config_map("last", &json!({})), "1"), webhook, deployment("app", "1.2.3", &[]), elsewhere, claim, namespace(&other)],
        "health": [{ "kind": "PersistentVolumeClaim", "pointer": "/metadata/name", "value": "data" }],
    });
    node.hold(&space.namespace, "app");
    space.apply(declared(SET, "set", &spec)).await;
    fleet
        .until_instance(&space, "set", |it| {
            it.message.contains("Deployment") && it.message.contains("0 of 1")
        })
        .await;
    let other = fleet.members[0].space(&other);
    assert!(other.get("ConfigMap", "settings").await.is_some());
    assert_eq!(
        space
            .get("ValidatingWebhookConfiguration", &other.namespace)
            .await,
        None
    );
    assert_eq!(space.get("ConfigMap", "last").await, None);

    node.release(&space.namespace, "app");
    space.until_condition(SET, "set", "Ready").await;
    assert!(
        space
            .get("ValidatingWebhookConfiguration", &other.namespace)
            .await
            .is_some()
    );
    fleet
        .until_instance(&space, "set", |it| it.version == "1.2.3")
        .await;
    other.delete_and_await_repair("ConfigMap", "settings").await;
    space.until_condition(SET, "set", "Ready").await;
    fleet.resync(&space).await;
    assert_eq!(fleet.resync(&space).await, 0);

    delete(&space, "set").await;
    for (kind, name) in [
        ("Deployment", "app"),
        ("ConfigMap", "last"),
        ("ValidatingWebhookConfiguration", &other.namespace),
    ] {
        space.until_gone(kind, name).await;
    }
    for (kind, name) in [
        ("PersistentVolumeClaim", "data"),
        ("Namespace", &other.namespace),
    ] {
        assert_eq!(
            space.get(kind, name).await.unwrap()["metadata"]["deletionTimestamp"],
            Value::Null
        );
    }
    assert_eq!(space.list("Secret").await, Vec::<Value>::new());
}

#[tokio::test]
async fn health_follows_the_conventions_or_the_sets_rule() {
    let (fleet, space) = (shared().await, space("health").await);
    let spec = json!({
        "resources": [sprocket("usual"), sprocket("odd"), crd("Sprocket", "Namespaced")],
        "health": [{ "kind": "Sprocket", "name": "odd", "pointer": "/status/phase", "value": "Turning" }],
    });
    let until_told = async |text: &str| {
        fleet
            .until_instance(&space, "set", |it| it.message.contains(text))
            .await
    };
    space.apply(declared(SET, "set", &spec)).await;
    until_told(r#"/status/phase is not "Turning""#).await;
    set_status(&space, "odd", json!({ "phase": "Turning" })).await;
    space.until_condition(SET, "set", "Ready").await;

    set_status(
        &space,
        "usual",
        json!({ "observedGeneration": 0, "conditions": [{ "type": "Ready", "status": "True" }] }),
    )
    .await;
    until_told("has not seen the latest spec").await;
    let stalled = json!({ "type": "Stalled", "status": "True", "message": "a tooth broke" });
    set_status(
        &space,
        "usual",
        json!({ "observedGeneration": 1, "conditions": [stalled] }),
    )
    .await;
    assert_eq!(until_told("a tooth broke").await.reason, "ChildFailed");

    delete(&space, "set").await;
    assert!(
        space
            .get("CustomResourceDefinition", "sprockets.example.test")
            .await
            .is_some()
    );
    assert_eq!(space.list("Sprocket").await, Vec::<Value>::new());
}

#[tokio::test]
async fn a_listed_instance_counts_only_for_its_current_spec() {
    let (fleet, space) = (shared().await, space("listed").await);
    let spec =
        |level| json!({ "resources": [crate::support::jaeger("traces", &log_level(level))] });
    apply(&space, "set", &spec("info"), "Ready").await;
    fleet.members[0].node().hold(&space.namespace, "traces");
    space.apply(declared(SET, "set", &spec("debug"))).await;
    let set = space
        .until(SET, "set", |it| it["status"]["observedGeneration"] == 2)
        .await;
    assert_eq!(set["status"]["conditions"][0]["status"], "False", "{set}");
    fleet.members[0].node().release(&space.namespace, "traces");
    space.until_condition(SET, "set", "Ready").await;
}

#[tokio::test]
async fn ignored_paths_and_scaled_replicas_are_left_to_others() {
    let (fleet, space) = (shared().await, space("ignore").await);
    let scaler = json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": { "name": "app" },
        "spec": { "scaleTargetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "app" }, "maxReplicas": 5 },
    });
    let spec = json!({
        "resources": [config_map("settings", &json!({ "ours": "a", "theirs": "first" })), deployment("app", "1", &[]), scaler],
        "ignore": [{ "kind": "ConfigMap", "paths": ["/data/theirs"] }],
    });
    apply(&space, "set", &spec, "Ready").await;
    assert_eq!(
        space.get("ConfigMap", "settings").await.unwrap()["data"]["theirs"],
        "first"
    );

    space
        .api("Deployment")
        .patch_scale(
            "app",
            &PatchParams::default(),
            &Patch::Merge(json!({ "spec": { "replicas": 3 } })),
        )
        .await
        .unwrap();
    space
        .edit(
            "ConfigMap",
            "settings",
            &json!({ "data": { "ours": "b", "theirs": "second" } }),
        )
        .await;
    space
        .until("ConfigMap", "settings", |it| it["data"]["ours"] == "a")
        .await;
    fleet.resync(&space).await;
    assert_eq!(
        space.get("ConfigMap", "settings").await.unwrap()["data"]["theirs"],
        "second"
    );
    assert_eq!(
        space.get("Deployment", "app").await.unwrap()["spec"]["replicas"],
        3
    );
}

#[tokio::test]
async fn a_job_runs_once_for_each_spec() {
    let (fleet, space) = (shared().await, space("job").await);
    let spec = |image: &str| {
        let pod =
            json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": image }] });
        json!({ "resources": [{ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "migrate" }, "spec": { "template": { "spec": pod } } }] })
    };
    apply(&space, "set", &spec("one"), "Ready").await;
    apply(&space, "set", &spec("two"), "Ready").await;
    assert_eq!(
        crate::support::container(&space.get("Job", "migrate").await.unwrap())["image"],
        "two"
    );
    space.delete("Job", "migrate").await;
    fleet.resync(&space).await;
    assert_eq!(space.get("Job", "migrate").await, None);
    apply(&space, "set", &spec("three"), "Ready").await;
    assert!(space.get("Job", "migrate").await.is_some());
}

#[tokio::test]
async fn a_bad_spec_is_named_and_the_last_good_one_is_still_repaired() {
    let space = space("invalid").await;
    let kept = config_map("kept", &json!({ "a": "1" }));
    apply(&space, "set", &json!({ "resources": [kept] }), "Ready").await;
    let twins = [
        config_map("twin", &json!({ "a": "1" })),
        config_map("twin", &json!({ "a": "2" })),
    ];
    for (resources, words) in [
        (json!(twins), ["spec.resources[1]", "spec.resources[0]"]),
        (
            json!([in_stage(config_map("c", &json!({})), "soon")]),
            ["spec.resources[0]", "fleetward.io/stage"],
        ),
        (
            json!([declared(SET, "set", &json!({}))]),
            ["spec.resources[0]", "itself"],
        ),
    ] {
        assert_says(
            &apply(
                &space,
                "set",
                &json!({ "resources": resources }),
                "InvalidSpec",
            )
            .await,
            &words,
        );
        space.delete_and_await_repair("ConfigMap", "kept").await;
    }
    for spec in [
        json!({}),
        json!({ "sources": [{ "url": "https://example.test/a", "oci": "example.test/a:1" }] }),
    ] {
        let refusal = space
            .api(SET)
            .patch(
                "other",
                &PatchParams::apply("tests"),
                &Patch::Apply(declared(SET, "other", &spec)),
            )
            .await;
        assert!(
            matches!(refusal, Err(kube::Error::Api(it)) if it.code == 422),
            "{spec}"
        );
    }
}

#[tokio::test]
async fn a_map_whose_every_key_is_ignored_is_left_to_whoever_fills_it() {
    let (fleet, space) = (shared().await, space("filled").await);
    let spec = json!({ "resources": [config_map("certificate", &json!({ "crt": "", "key": "" }))], "ignore": [{ "paths": ["/data/*"] }] });
    apply(&space, "set", &spec, "Ready").await;
    let filled = json!({ "crt": "theirs", "key": "theirs" });
    space
        .edit("ConfigMap", "certificate", &json!({ "data": filled }))
        .await;
    fleet.resync(&space).await;
    assert_eq!(fleet.resync(&space).await, 0);
    assert_eq!(
        space.get("ConfigMap", "certificate").await.unwrap()["data"],
        filled
    );
}

#[tokio::test]
async fn string_data_that_is_no_map_is_refused_and_empties_no_secret() {
    let space = space("strings").await;
    let spec = |data| json!({ "resources": [crate::support::objects::secret("login", &data)] });
    apply(&space, "set", &spec(json!({ "a": "x" })), "Ready").await;
    space
        .apply(declared(SET, "set", &spec(json!("a: x"))))
        .await;
    shared()
        .await
        .until_instance(&space, "set", |it| it.message.contains("stringData"))
        .await;
    assert_eq!(
        space.get("Secret", "login").await.unwrap()["data"]["a"],
        "eA=="
    );
}

#[tokio::test]
async fn an_entry_that_someone_applies_as_string_data_is_repaired() {
    let space = space("overwritten").await;
    let secret = |value| crate::support::objects::secret("login", &json!({ "a": value }));
    apply(
        &space,
        "set",
        &json!({ "resources": [secret("x")] }),
        "Ready",
    )
    .await;
    assert_eq!(space.apply(secret("y")).await["data"]["a"], "eQ==");
    space
        .until("Secret", "login", |it| it["data"]["a"] == "eA==")
        .await;
}
