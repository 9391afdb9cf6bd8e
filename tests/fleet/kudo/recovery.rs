//! What an Instance must not lose: to a restore from backup, a deletion or an autoscaler.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{install, plan, set, shorthand, until_ready};
use crate::support::{Space, backup, shared, until};

const KINDS: [&str; 3] = ["Secret", "ConfigMap", "Deployment"];

/// A package with a random password and a Job.
fn package() -> Value {
    let plans = "{ deploy: [password, config, server, job], update: [config] }";
    let mut package = shorthand::application("app-1", plans);
    package["spec"]["templates"]["password"] = "{ apiVersion: v1, kind: Secret, \
        metadata: { name: app }, stringData: { password: '{{ randAlpha 20 }}' } }"
        .into();
    let task =
        json!({ "name": "password", "kind": "Apply", "spec": { "resources": ["password"] } });
    package["spec"]["tasks"].as_array_mut().unwrap().push(task);
    package
}

/// Installs [`package`]. Returns backups of the Instance and of its
/// children, which are then all lost.
async fn back_up_and_lose(prefix: &str) -> (Space, Value, Vec<Value>) {
    let space = shared().await.members[0].namespace(prefix).await;
    install(&space, package(), &json!({})).await;
    let instance = backup::of(until_ready(&space, "app").await);
    let children = backup::of_children(&space, &KINDS).await;
    space.delete("Instance", "app").await;
    let left =
        async || backup::of_children(&space, &KINDS).await.len() + space.list("Job").await.len();
    until("the children are collected", left, |left| *left == 0).await;
    (space, instance, children)
}

async fn restore_all(space: &Space, backups: &[Value]) {
    for object in backups {
        backup::restore(space, object).await.unwrap();
    }
}

/// Asserts that the Instance holds `children` as they were backed up, and goes on from there.
async fn assert_taken_back(space: &Space, children: &[Value]) {
    let has_owner = |it: &Value| it["metadata"]["ownerReferences"].is_array();
    for kind in KINDS {
        space.until(kind, "app", has_owner).await;
    }
    let resync = async || shared().await.resync(space).await;
    until("it is at rest", resync, |writes| *writes == 0).await;
    let instance = until_ready(space, "app").await;
    assert_eq!(plan(&instance, "deploy")["status"], "COMPLETE");
    for before in children.iter().filter(|it| it["metadata"]["name"] == "app") {
        let after = space
            .get(before["kind"].as_str().unwrap(), "app")
            .await
            .unwrap();
        assert_eq!(
            (&after["spec"], &after["data"]),
            (&before["spec"], &before["data"])
        );
        let owner = &after["metadata"]["ownerReferences"][0];
        assert_eq!(owner["uid"], instance["metadata"]["uid"]);
    }
    assert_eq!(space.list("Job").await, [Value::Null; 0]);
    assert_eq!(space.list("Secret").await.len(), 2, "one inventory is left");

    let password = space.get("Secret", "app").await.unwrap()["data"].take();
    let repaired = space.delete_and_await_repair("Secret", "app").await;
    assert_eq!(repaired["data"], password);
    set(space, json!({ "greeting": "back" })).await;
    let config = space.get("ConfigMap", "app").await.unwrap();
    assert_eq!(config["data"]["greeting"], "back");
}

fn strip_marks(object: &mut Value) {
    let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
    annotations.retain(|key, _| !key.starts_with("fleetward.io/"));
}

#[tokio::test]
async fn a_restored_instance_runs_no_plan_whichever_comes_back_first() {
    let (space, instance, children) = back_up_and_lose("restored").await;
    restore_all(&space, &children).await;
    restore_all(&space, &[instance]).await;
    assert_taken_back(&space, &children).await;

    let (space, instance, children) = back_up_and_lose("early").await;
    restore_all(&space, &[instance]).await;
    let waits = |it: &fleetward_api::v1::Instance| it.reason == "AwaitingRestore";
    shared().await.until_instance(&space, "app", waits).await;
    restore_all(&space, &children).await;
    assert_taken_back(&space, &children).await;
}

#[tokio::test]
async fn a_restored_password_stays_without_the_marks_or_the_record() {
    for (has_marks, has_record) in [(false, true), (true, false), (false, false)] {
        let (space, mut instance, mut children) = back_up_and_lose("bare").await;
        if !has_marks {
            children.iter_mut().for_each(strip_marks);
        }
        if !has_record {
            strip_marks(&mut instance);
        }
        restore_all(&space, &children).await;
        restore_all(&space, &[instance]).await;
        assert_taken_back(&space, &children).await;
    }
}

#[tokio::test]
async fn an_instance_that_is_restored_into_another_namespace_keeps_its_password() {
    let (_, instance, mut children) = back_up_and_lose("source").await;
    let space = shared().await.members[0].namespace("mapped").await;
    children.push(instance);
    for object in &mut children {
        object["metadata"]["namespace"] = json!(space.namespace);
    }
    space.apply(package()).await;
    restore_all(&space, &children).await;
    children.pop();
    assert_taken_back(&space, &children).await;
}

#[tokio::test]
async fn volumes_and_claims_outlive_their_instance() {
    let space = shared().await.members[0].namespace("volumes").await;
    let package = r#"
templates:
  volume: |
    apiVersion: v1
    kind: PersistentVolume
    metadata: { name: "{{ .Namespace }}" }
    spec: { capacity: { storage: 1Gi }, accessModes: [ReadWriteOnce], hostPath: { path: /data } }
  claim: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: { name: data }
    spec: { resources: { requests: { storage: 1Gi } }, accessModes: [ReadWriteOnce] }
  config: "{ apiVersion: v1, kind: ConfigMap, metadata: { name: app } }"
plans: { deploy: [volume, claim, config] }"#;
    install(&space, shorthand::version("app-1", package), &json!({})).await;
    until_ready(&space, "app").await;
    space.delete("Instance", "app").await;
    space.until_gone("Instance", "app").await;
    space.until_gone("ConfigMap", "app").await;
    for (kind, name) in [
        ("PersistentVolume", &*space.namespace),
        ("PersistentVolumeClaim", "data"),
    ] {
        let metadata = space.get(kind, name).await.unwrap()["metadata"].take();
        assert!(metadata["deletionTimestamp"].is_null(), "{metadata}");
        assert!(metadata["ownerReferences"].is_null(), "{metadata}");
    }
}

#[tokio::test]
async fn replicas_yield_to_an_autoscaler_that_the_package_did_not_make() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("scaled").await;
    let package = shorthand::application("app-1", "{ deploy: [config, server] }");
    install(&space, package, &json!({})).await;
    until_ready(&space, "app").await;
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "app" });
    let autoscaler = json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler",
        "metadata": { "name": "theirs" }, "spec": { "scaleTargetRef": target, "maxReplicas": 9 },
    });
    space.apply(autoscaler).await;
    let scale = Patch::Merge(json!({ "spec": { "replicas": 7 } }));
    let (api, params) = (space.api("Deployment"), PatchParams::default());
    api.patch_scale("app", &params, &scale).await.unwrap();

    set(&space, json!({ "greeting": "again" })).await;
    assert_eq!(fleet.resync(&space).await, 0);
    let live = space.get("Deployment", "app").await.unwrap();
    assert_eq!(live["spec"]["replicas"], 7);
}
