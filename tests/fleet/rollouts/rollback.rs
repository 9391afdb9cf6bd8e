//! What a rollback and an undo must bring back, whatever else has changed meanwhile.

use fleetward_api::v1::{
    RolloutClusterState::{Healthy, RolledBack},
    RolloutPhase::{Complete, Halted},
    WaveState,
};
use fleetward_sandbox::process::Signal;
use serde_json::{Value, json};

use super::rig::{NAMESPACE, Rig, SET, shared, standing};
use crate::support::{
    container,
    file_server::FileServer,
    objects::{config_map, deployment, documents, secret},
};

const CRASH: &[&str] = &["--simulate-crash"];

fn in_staging(resources: &Value) -> Value {
    json!({ "clusters": "env=staging", "resources": resources, "adopt": true, "timeout": "15s" })
}

#[tokio::test]
async fn a_rollback_spares_what_was_adopted_and_goes_past_what_cannot_return() {
    let (rig, legacy) = (shared().await, deployment("legacy", "1", &[]));
    let (system, mut frozen) = (
        rig.system("stage"),
        config_map("frozen", &json!({ "a": "1" })),
    );
    rig.declare(
        "adopter",
        &in_staging(&json!([deployment("adopter", "1", &[])])),
    )
    .await;
    rig.declare(
        "freezer",
        &in_staging(&json!([frozen, deployment("freezer", "1", &[])])),
    )
    .await;
    for name in ["adopter", "freezer"] {
        rig.until_phase(name, 1, Complete).await;
    }
    let before = system.apply(legacy.clone()).await;
    (frozen["data"]["a"], frozen["immutable"]) = ("2".into(), true.into());
    rig.declare(
        "adopter",
        &in_staging(&json!([deployment("adopter", "2", CRASH), legacy])),
    )
    .await;
    rig.declare(
        "freezer",
        &in_staging(&json!([frozen, deployment("freezer", "2", CRASH)])),
    )
    .await;

    rig.until("adopter", |it| {
        standing(it, "stage") == Some((1, RolledBack))
    })
    .await;
    let after = system
        .until("Deployment", "legacy", |it| {
            it["metadata"]["annotations"]["fleetward.io/mark"].is_null()
        })
        .await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    rig.until_phase("freezer", 2, Halted).await;
    system
        .until("Deployment", "freezer", |it| {
            container(it)["image"] == "example.test/app:1"
        })
        .await;
}

#[tokio::test]
async fn an_undo_needs_no_secret_and_no_new_secret_revives_what_it_withdrew() {
    let (rig, mut login) = (shared().await, secret("undone", &json!({ "a": "1" })));
    login["metadata"]["labels"] = json!({ "fleetward.io/distribute": "true" });
    rig.home().apply(login.clone()).await;
    for (revision, tag) in [(1, "1"), (2, "2")] {
        let mut spec = in_staging(&json!([deployment("undone", tag, &[])]));
        (spec["secrets"], spec["secretNamespaces"]) = (json!(["undone"]), json!(["default"]));
        rig.declare("undone", &spec).await;
        rig.until_phase("undone", revision, Complete).await;
    }
    assert!(
        rig.member("stage")
            .space("default")
            .get("Secret", "undone")
            .await
            .is_some()
    );
    rig.home().delete("Secret", "undone").await;
    rig.until("undone", |it| it.reason == "AwaitingSource")
        .await;
    rig.steer("undo undone").await;
    rig.until("undone", |it| standing(it, "stage") == Some((1, Healthy)))
        .await;

    login["stringData"]["a"] = "2".into();
    rig.home().apply(login).await;
    assert_eq!(
        standing(&rig.until_phase("undone", 3, Halted).await, "stage"),
        Some((1, Healthy))
    );
}

#[tokio::test]
async fn the_home_drops_its_workloads_too_when_only_secrets_are_left() {
    let (rig, mut login) = (shared().await, secret("shrunk", &json!({ "a": "1" })));
    login["metadata"]["labels"] = json!({ "fleetward.io/distribute": "true" });
    rig.home().apply(login).await;
    let mut spec = json!({ "clusters": "env=staging", "secrets": ["shrunk"], "resources": [deployment("shrunk", "1", &[])] });
    rig.declare("shrunk", &spec).await;
    rig.until_phase("shrunk", 1, Complete).await;
    spec["resources"] = json!([]);
    rig.declare("shrunk", &spec).await;
    rig.until("shrunk", |it| !it.gates.is_empty()).await;
    rig.steer("approve shrunk --drops").await;
    rig.home().until_gone("Deployment", "shrunk").await;
}

#[tokio::test]
async fn a_frozen_worker_proves_no_soak_and_a_changed_url_is_rolled_back_from_the_store() {
    let (mut rig, server) = (Rig::over(&["stage"]).await, FileServer::start(None).await);
    rig.0.launch(&["--worker-timeout=2m"], 1).await;
    let url = server.put("/app.yaml", documents(&[deployment("app", "1", &[])]));
    let spec = |soak, values| json!({ "clusters": "*", "sources": [{ "url": url }], "values": values, "waves": [{ "name": "all", "soak": soak }], "timeout": "15s" });
    rig.declare("app", &spec("1h", json!({}))).await;
    rig.until("app", |it| it.waves[0].state() == WaveState::Soaking)
        .await;
    rig.process("w1").signal(Signal::STOP).unwrap();
    rig.declare("app", &spec("1ms", json!({}))).await;
    assert_eq!(
        rig.until("app", |_| true).await.waves[0].state(),
        WaveState::Soaking
    );
    rig.process("w1").signal(Signal::CONT).unwrap();
    rig.until_phase("app", 1, Complete).await;

    rig.stop("w1").await;
    rig.0.start_worker("w2");
    server.put("/app.yaml", documents(&[deployment("app", "2", CRASH)]));
    rig.declare("app", &spec("1ms", json!({ "again": true })))
        .await;
    rig.until("app", |it| standing(it, "stage") == Some((1, RolledBack)))
        .await;
    rig.member("stage")
        .space(NAMESPACE)
        .until_condition(SET, "app", "Ready")
        .await;
}
