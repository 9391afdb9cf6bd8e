//! Instances and children that lose what ties them together: restores from backup, and replacements.

use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};

use crate::support::{Fleet, Space, audit, backup, production, shared, until};

const NAME: &str = "traces";
const JOB: &str = "traces-es-rollover-create-mapping";
const COLLECTOR: &str = "traces-collector";
const KINDS: [&str; 7] = [
    "ServiceAccount",
    "ConfigMap",
    "Service",
    "Deployment",
    "Ingress",
    "HorizontalPodAutoscaler",
    "CronJob",
];

/// A ready Jaeger with a storage Secret, whose Job has finished and been cleaned up.
async fn with_finished_job(prefix: &str) -> (&'static Fleet, Space) {
    let fleet = shared().await;
    let space = fleet.members[0].namespace(prefix).await;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "storage" },
        "stringData": { "ES_PASSWORD": "first" },
    });
    space.apply(secret).await;
    let mut spec = production();
    spec["storage"]["secretName"] = "storage".into();
    spec["storage"]["options"]["es.use-aliases"] = true.into();
    space.jaeger(NAME, &spec).await;
    space.until_ready(NAME).await;
    space.until("Job", JOB, |_| true).await;
    space.delete("Job", JOB).await;
    (fleet, space)
}

/// Backs the Jaeger and its children up, and then loses them all.
async fn back_up_and_lose(space: &Space) -> (Value, Vec<Value>) {
    // A person's own restart is in the pod template, and must stay there.
    let annotations = json!({ "kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z" });
    let restart = json!({ "spec": { "template": { "metadata": { "annotations": annotations } } } });
    space.edit("Deployment", COLLECTOR, &restart).await;
    let instance = backup::of(space.get("Jaeger", NAME).await.unwrap());
    let children = backup::of_children(space, &KINDS).await;
    space.delete("Jaeger", NAME).await;
    let left = async || backup::of_children(space, &KINDS).await.len();
    until("the children are collected", left, |left| *left == 0).await;
    (instance, children)
}

async fn restore_all(space: &Space, backups: &[Value]) -> Vec<Value> {
    let mut restored = Vec::new();
    for object in backups {
        restored.push(backup::restore(space, object).await.unwrap());
    }
    restored
}

/// Asserts that the Jaeger has the very objects that were `restored`, with their pods undisturbed.
async fn assert_taken_back(fleet: &Fleet, space: &Space, restored: &[Value]) {
    space.until_ready(NAME).await;
    let owner = space.get("Jaeger", NAME).await.unwrap()["metadata"]["uid"].take();
    for before in restored {
        let (kind, name) = (&before["kind"], &before["metadata"]["name"]);
        let after = space.get(kind.as_str().unwrap(), name.as_str().unwrap());
        let after = after.await.unwrap();
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(after["metadata"]["ownerReferences"][0]["uid"], owner);
        assert_eq!(after["spec"], before["spec"], "{kind} {name}");
    }
    assert_eq!(fleet.resync(space).await, 0);
    assert_eq!(space.get("Job", JOB).await, None);
}

#[tokio::test]
async fn a_restored_instance_takes_back_the_children_that_were_restored_before_it() {
    let (fleet, space) = with_finished_job("restored").await;
    let (instance, mut children) = back_up_and_lose(&space).await;
    // A backup can catch a child between an edit and its repair.
    let labels = children[0]["metadata"]["labels"].as_object_mut().unwrap();
    labels.remove("fleetward.io/slot");
    let restored = restore_all(&space, &children).await;
    backup::restore(&space, &instance).await.unwrap();
    assert_taken_back(fleet, &space, &restored).await;

    // The restoring tool has no share left in the fields, so an edit can still remove one.
    let edit = json!({ "spec": { "storage": { "secretName": null } } });
    space.edit("Jaeger", NAME, &edit).await;
    let has_no_secret = |it: &Value| crate::support::container(it)["envFrom"].is_null();
    space.until("Deployment", COLLECTOR, has_no_secret).await;
}

#[tokio::test]
async fn a_restored_instance_waits_for_the_children_that_are_restored_after_it() {
    let (fleet, space) = with_finished_job("early").await;
    let (instance, children) = back_up_and_lose(&space).await;
    backup::restore(&space, &instance).await.unwrap();
    let waits = |it: &fleetward_api::v1::Instance| it.reason == "AwaitingRestore";
    fleet.until_instance(&space, NAME, waits).await;
    let restored = restore_all(&space, &children).await;
    assert_taken_back(fleet, &space, &restored).await;
}

#[tokio::test]
async fn an_instance_that_is_restored_into_another_namespace_takes_back_the_children_there() {
    let (fleet, source) = with_finished_job("source").await;
    let space = fleet.members[0].namespace("mapped").await;
    let mut objects =
        backup::of_children(&source, &["ServiceAccount", "ConfigMap", "Service"]).await;
    let kept = objects.len();
    objects.extend(backup::of_children(&source, &KINDS[3..]).await);
    objects.push(backup::of(source.get("Secret", "storage").await.unwrap()));
    objects.push(backup::of(source.get("Jaeger", NAME).await.unwrap()));
    for object in &mut objects {
        object["metadata"]["namespace"] = json!(space.namespace);
    }
    let restored = restore_all(&space, &objects).await;
    // The workloads name their namespace, so they change.
    assert_taken_back(fleet, &space, &restored[..kept]).await;
    assert_eq!(fleet.resync(&source).await, 0);
}

#[tokio::test]
async fn an_exported_instance_starts_afresh_once_it_is_told_that_no_child_will_come() {
    let (fleet, space) = with_finished_job("exported").await;
    let (instance, _) = back_up_and_lose(&space).await;
    backup::restore(&space, &instance).await.unwrap();
    let says_how = |it: &fleetward_api::v1::Instance| it.message.contains("fleetward.io/record");
    fleet.until_instance(&space, NAME, says_how).await;
    let edit = json!({ "metadata": { "annotations": { "fleetward.io/record": null } } });
    space.edit("Jaeger", NAME, &edit).await;
    space.until_ready(NAME).await;
    space.until("Job", JOB, |_| true).await;
}

#[tokio::test]
async fn an_instance_without_its_record_takes_back_its_predecessors_children() {
    let (fleet, space) = with_finished_job("from-git").await;
    let mut children = backup::of_children(&space, &KINDS).await;
    let spec = space.get("Jaeger", NAME).await.unwrap()["spec"].take();
    let orphaning = DeleteParams::orphan();
    space.api("Jaeger").delete(NAME, &orphaning).await.unwrap();
    space.until_gone("Jaeger", NAME).await;
    space.jaeger(NAME, &spec).await;
    space.until_ready(NAME).await;
    children.retain(|it| it["kind"] == "Deployment");
    let after = backup::of_children(&space, &["Deployment"]).await;
    let specs =
        |list: &[Value]| -> Vec<Value> { list.iter().map(|it| it["spec"].clone()).collect() };
    assert_eq!(specs(&after), specs(&children));
    assert_eq!(fleet.resync(&space).await, 0);
}

#[tokio::test]
async fn a_living_owners_child_is_not_taken_though_it_has_no_owner_reference() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("living").await;
    // Two instances of one slot, which both want the Deployment `<name>-query`.
    let slot = |name: &str| fleetward_model::Slot::of("Jaeger", &space.namespace, name);
    let mut names = (0..).map(|number| format!("app{number}"));
    let name = names.find(|it| slot(it) == slot(&format!("{it}-query")));
    let (name, rival) = name.map(|it| (it.clone(), format!("{it}-query"))).unwrap();
    space.jaeger(&name, &production()).await;
    space.until_ready(&name).await;
    let pause = json!({ "metadata": { "annotations": { "fleetward.io/paused": "v1" } } });
    space.edit("Jaeger", &name, &pause).await;
    let is_paused = |it: &fleetward_api::v1::Instance| it.reason == "Paused";
    fleet.until_instance(&space, &name, is_paused).await;
    let unlink = json!({ "metadata": { "ownerReferences": null } });
    let before = space.edit("Deployment", &rival, &unlink).await;

    space.jaeger(&rival, &json!({})).await;
    let message = space.until_reason(&rival, "Conflict").await;
    assert!(message.contains("belongs to another Jaeger"), "{message}");
    assert_eq!(space.get("Deployment", &rival).await, Some(before));
}

#[tokio::test]
async fn replacing_an_instance_runs_no_finished_job_again() {
    let (fleet, space) = with_finished_job("replaced").await;
    let before = space.get("Jaeger", NAME).await.unwrap()["metadata"]["annotations"].take();
    let since = Timestamp::now();
    backup::replace(&space, "Jaeger", NAME).await;
    let is_whole = |it: &Value| it["metadata"]["annotations"] == before;
    space.until("Jaeger", NAME, is_whole).await;
    assert_eq!(fleet.resync(&space).await, 0);
    let mut writes = audit::worker_writes(&fleet.members[0], &space, since);
    writes.retain(|it| it.resource != "jaegers" && !it.name.starts_with("fleetward-record-"));
    assert_eq!(writes, []);
}

#[tokio::test]
async fn a_child_that_is_replaced_without_its_marks_is_restored_as_the_same_object() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("bare").await;
    space.jaeger(NAME, &json!({})).await;
    space.until_ready(NAME).await;
    let before = space.get("Deployment", NAME).await.unwrap();
    backup::replace(&space, "Deployment", NAME).await;
    let is_marked = |it: &Value| it["metadata"]["labels"] == before["metadata"]["labels"];
    let after = space.until("Deployment", NAME, is_marked).await;
    for field in ["/metadata/uid", "/metadata/ownerReferences", "/spec"] {
        assert_eq!(after.pointer(field), before.pointer(field));
    }
    // New annotations are a new generation, which the status follows.
    until(
        "it is at rest",
        async || fleet.resync(&space).await,
        |writes| *writes == 0,
    )
    .await;
    space.until_ready(NAME).await;
}

#[tokio::test]
async fn replicas_yield_to_an_autoscaler_that_someone_else_made_for_as_long_as_it_exists() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("scaled").await;
    let mut spec = production();
    spec["query"] = json!({ "replicas": 2 });
    space.jaeger(NAME, &spec).await;
    space.until_ready(NAME).await;
    let (kind, query) = ("HorizontalPodAutoscaler", "traces-query");
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": query });
    let autoscaler = json!({
        "apiVersion": "autoscaling/v1", "kind": kind, "metadata": { "name": "theirs" },
        "spec": { "scaleTargetRef": target, "maxReplicas": 9 },
    });
    space.apply(autoscaler).await;
    let (api, scale) = (
        space.api("Deployment"),
        json!({ "spec": { "replicas": 7 } }),
    );
    let (params, scale) = (PatchParams::default(), Patch::Merge(scale));
    api.patch_scale(query, &params, &scale).await.unwrap();

    // Not even an update takes the count back.
    spec["query"]["image"] = "app.test/query:2".into();
    space.jaeger(NAME, &spec).await;
    space.until_ready(NAME).await;
    assert_eq!(fleet.resync(&space).await, 0);
    let live = space.get("Deployment", query).await.unwrap();
    assert_eq!(live["spec"]["replicas"], 7);

    space.delete(kind, "theirs").await;
    let is_reset = |it: &Value| it["spec"]["replicas"] == 2;
    space.until("Deployment", query, is_reset).await;
}
