//! Objects that exist already, that two sets want, or that a set lets go of.

use serde_json::{Value, json};

use super::{SET, apply, assert_says, delete, space};
use crate::support::{
    objects::{config_map, declared, deployment},
    shared,
};

#[tokio::test]
async fn an_existing_object_is_a_conflict_until_it_is_adopted_with_no_restart() {
    let space = space("adopt").await;
    let app = deployment("app", "1", &[]);
    let before = space.apply(app.clone()).await;
    assert_says(
        &apply(&space, "set", &json!({ "resources": [app] }), "Conflict").await,
        &["Deployment", "app"],
    );
    assert_eq!(
        space.get("Deployment", "app").await.unwrap()["metadata"]["labels"],
        Value::Null
    );

    apply(
        &space,
        "set",
        &json!({ "resources": [app], "adopt": true }),
        "Ready",
    )
    .await;
    let after = space.get("Deployment", "app").await.unwrap();
    assert_eq!(
        (&after["metadata"]["uid"], &after["spec"]),
        (&before["metadata"]["uid"], &before["spec"])
    );
    space.delete_and_await_repair("Deployment", "app").await;
}

#[tokio::test]
async fn a_set_that_met_a_conflict_deletes_nothing_of_a_strangers() {
    let space = space("stranger").await;
    let settings = config_map("settings", &json!({ "a": "1" }));
    space.apply(settings.clone()).await;
    apply(
        &space,
        "set",
        &json!({ "resources": [settings] }),
        "Conflict",
    )
    .await;
    delete(&space, "set").await;
    assert!(space.get("ConfigMap", "settings").await.is_some());
}

#[tokio::test]
async fn what_a_set_keeps_stays_and_is_the_next_ones_to_take() {
    let space = space("keep").await;
    let app = deployment("app", "1", &[]);
    apply(
        &space,
        "set",
        &json!({ "resources": [app], "onDelete": "Keep" }),
        "Ready",
    )
    .await;
    let uid = space.get("Deployment", "app").await.unwrap()["metadata"]["uid"].take();
    delete(&space, "set").await;
    apply(&space, "set", &json!({ "resources": [app] }), "Ready").await;
    assert_eq!(
        space.get("Deployment", "app").await.unwrap()["metadata"]["uid"],
        uid
    );
}

#[tokio::test]
async fn an_object_moves_between_sets_and_two_contents_are_a_conflict_that_names_both() {
    let (fleet, space) = (shared().await, space("move").await);
    let (moved, own) = (
        config_map("moved", &json!({ "a": "1" })),
        config_map("own", &json!({})),
    );
    apply(
        &space,
        "old",
        &json!({ "resources": [moved, own] }),
        "Ready",
    )
    .await;
    let uid = space.get("ConfigMap", "moved").await.unwrap()["metadata"]["uid"].take();

    space
        .apply(declared(
            SET,
            "new",
            &json!({ "resources": [config_map("moved", &json!({ "a": "2" }))] }),
        ))
        .await;
    assert_says(
        &space.until_condition(SET, "new", "Conflict").await,
        &["moved", "old"],
    );
    assert_eq!(
        space.get("ConfigMap", "moved").await.unwrap()["data"]["a"],
        "1"
    );

    apply(&space, "new", &json!({ "resources": [moved] }), "Ready").await;
    apply(&space, "old", &json!({ "resources": [own] }), "Ready").await;
    fleet.resync(&space).await;
    assert_eq!(
        space.get("ConfigMap", "moved").await.unwrap()["metadata"]["uid"],
        uid
    );
    delete(&space, "new").await;
    space.until_gone("ConfigMap", "moved").await;
}
