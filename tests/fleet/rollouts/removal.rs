//! Whatever could cost a cluster its workloads.

use fleetward_api::v1::RolloutPhase::{AwaitingApproval, Complete};
use serde_json::{Value, json};

use super::rig::{ROLLOUT, Rig, SET, shared};
use crate::support::{
    jaeger,
    objects::{config_map, deployment},
    until,
};

async fn uid(rig: &Rig, cluster: &str, name: &str) -> Value {
    rig.system(cluster).get("Deployment", name).await.unwrap()["metadata"]["uid"].take()
}

#[tokio::test]
async fn an_edited_or_deleted_set_is_put_back_and_its_workloads_stay() {
    let (rig, resources) = (shared().await, json!([deployment("meddled", "1", &[])]));
    rig.declare(
        "meddled",
        &json!({ "clusters": "env=staging", "resources": resources }),
    )
    .await;
    rig.until_phase("meddled", 1, Complete).await;
    let (system, before) = (rig.system("stage"), uid(rig, "stage", "meddled").await);

    system.edit(SET, "meddled", &json!({ "spec": { "resources": [config_map("intruder", &json!({}))], "onDelete": "Delete" } })).await;
    system
        .until(SET, "meddled", |it| {
            it["spec"]["resources"] == resources && it["spec"]["onDelete"] == "Keep"
        })
        .await;
    system.delete_and_await_repair(SET, "meddled").await;
    system.until_condition(SET, "meddled", "Ready").await;
    assert_eq!(
        (
            uid(rig, "stage", "meddled").await,
            system.get("ConfigMap", "intruder").await
        ),
        (before, None)
    );
}

#[tokio::test]
async fn dropping_an_instance_needs_an_approval_that_names_it() {
    let (rig, kept) = (shared().await, config_map("dropping", &json!({})));
    rig.declare(
        "dropping",
        &json!({ "clusters": "env=staging", "resources": [kept, jaeger("dropped", &json!({}))] }),
    )
    .await;
    rig.until_phase("dropping", 1, Complete).await;
    rig.declare(
        "dropping",
        &json!({ "clusters": "env=staging", "resources": [kept] }),
    )
    .await;
    let waiting = rig.until_phase("dropping", 2, AwaitingApproval).await;
    assert_eq!(waiting.gates[0].drops, ["Jaeger fleetward-system/dropped"]);
    assert!(rig.system("stage").get("Jaeger", "dropped").await.is_some());
    rig.steer("approve dropping --drops").await;
    rig.system("stage").until_gone("Jaeger", "dropped").await;
}

#[tokio::test]
async fn a_deleted_rollout_leaves_its_workloads_repaired_and_listed() {
    let rig = shared().await;
    let spec = json!({ "clusters": "env=prod", "resources": [deployment("left", "1", &[])] });
    rig.declare("left", &spec).await;
    rig.until_phase("left", 1, Complete).await;
    rig.home().delete(ROLLOUT, "left").await;
    rig.home().until_gone(ROLLOUT, "left").await;
    let expected = json!({ "namespace": "fleetward-system", "name": "left", "clusters": ["prod-a", "prod-eu"] });
    let listed =
        async || rig.cli(&["get", "rollouts", "-o", "json"]).await.json()["leftBehind"].take();
    until("it is listed as left behind", listed, |it| {
        it.as_array().is_some_and(|it| it.contains(&expected))
    })
    .await;
    let repaired = rig
        .system("prod-a")
        .delete_and_await_repair("Deployment", "left")
        .await;
    let is_its = |secret: &Value| {
        secret["metadata"]["annotations"]["fleetward.io/rollout-name"] == "fleetward-system/left"
    };
    assert!(!rig.home().list("Secret").await.iter().any(is_its));

    rig.declare("left", &spec).await;
    rig.until_phase("left", 1, Complete).await;
    assert_eq!(
        uid(rig, "prod-a", "left").await,
        repaired["metadata"]["uid"]
    );
}

#[tokio::test]
async fn one_cluster_is_removed_unasked_and_more_only_after_an_approval_of_their_count() {
    let rig = shared().await;
    let spec = |clusters| json!({ "clusters": clusters, "resources": [deployment("removed", "1", &[])], "onRemoval": "Delete" });
    rig.declare("removed", &spec("*")).await;
    rig.until_phase("removed", 1, Complete).await;
    rig.declare("removed", &spec("env=prod")).await;
    rig.system("stage")
        .until_gone("Deployment", "removed")
        .await;

    rig.home().delete(ROLLOUT, "removed").await;
    assert_eq!(
        rig.until_phase("removed", 1, AwaitingApproval).await.gates[0].removals,
        2
    );
    rig.rollout("approve removed --removals 1")
        .await
        .assert_fails_with(&["--removals 2"]);
    assert!(
        rig.system("prod-a")
            .get("Deployment", "removed")
            .await
            .is_some()
    );
    rig.steer("approve removed --removals 2").await;
    rig.home().until_gone(ROLLOUT, "removed").await;
    for cluster in ["prod-a", "prod-eu"] {
        assert_eq!(rig.system(cluster).get("Deployment", "removed").await, None);
    }
}

#[tokio::test]
async fn an_object_moves_between_two_rollouts() {
    let (rig, moved) = (shared().await, deployment("moving", "1", &[]));
    let spec = |resources: Value| json!({ "clusters": "env=staging", "resources": resources });
    let others = [
        deployment("staying-a", "1", &[]),
        deployment("staying-b", "1", &[]),
    ];
    rig.declare("giver", &spec(json!([moved, others[0], others[1]])))
        .await;
    rig.until_phase("giver", 1, Complete).await;
    let before = uid(rig, "stage", "moving").await;

    rig.declare("taker", &spec(json!([deployment("moving", "2", &[])])))
        .await;
    rig.until("taker", |it| {
        it.waves[0].clusters[0].message.contains("giver")
    })
    .await;
    rig.declare("taker", &spec(json!([moved]))).await;
    rig.until_phase("taker", 2, Complete).await;
    rig.declare("giver", &spec(json!(others))).await;
    rig.until_phase("giver", 2, Complete).await;
    assert_eq!(uid(rig, "stage", "moving").await, before);
}
