//! Moving from one release to another.

use fleetward_api::v1::RolloutPhase;

use super::*;
use crate::{rollouts::rig::Rig, support::Member};

async fn until_version(space: &Space, version: &str) {
    space
        .until(PIPELINE, "pipeline", |it| {
            it["status"]["version"] == format!("v{version}")
        })
        .await;
    until_reason(space, PIPELINE, "Ready").await;
    assert!(image(&space.get("Deployment", CONTROLLER).await.unwrap()).ends_with(version));
}

#[tokio::test]
async fn an_upgrade_is_in_place_and_the_old_goes_only_once_the_new_has_rolled_out() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let mirror = mirror(&mut fleet, &["1.0.0", "1.1.0"]).await;
    fleet.launch(&[], 1).await;
    let (space, node) = (fleet.members[0].space(NAMESPACE), fleet.members[0].node());
    space
        .apply(instance(PIPELINE, "pipeline=1.0.0", json!({})))
        .await;
    until_version(&space, "1.0.0").await;
    let before = space.get("Deployment", CONTROLLER).await.unwrap();

    choose(&space, PIPELINE, Some("pipeline=9.9.9")).await;
    assert!(
        until_reason(&space, PIPELINE, "SourceFailed")
            .await
            .starts_with("Tekton Pipelines 9.9.9: ")
    );
    node.hold(NAMESPACE, CONTROLLER);
    choose(&space, PIPELINE, Some("pipeline=1.1.0")).await;
    let during = space
        .until("Deployment", CONTROLLER, |it| image(it).ends_with("1.1.0"))
        .await;
    assert_eq!(uid(&during), uid(&before));
    // The set that has dropped the ConfigMap has nothing else to wait for.
    let is_done = |it: &Instance| it.state() == State::Ready && it.observed_generation == 2;
    fleet
        .until_instance(
            &fleet.members[0].space(""),
            "pipeline-main-static-fleetward",
            is_done,
        )
        .await;
    assert!(space.get("ConfigMap", "only-in-1.0.0").await.is_some());
    assert!(
        until_reason(&space, PIPELINE, "Waiting")
            .await
            .contains("pipeline-main-")
    );
    assert_eq!(
        space.get(PIPELINE, "pipeline").await.unwrap()["status"]["version"],
        "v1.0.0"
    );
    node.release(NAMESPACE, CONTROLLER);
    until_version(&space, "1.1.0").await;
    space.until_gone("ConfigMap", "only-in-1.0.0").await;
    until_settled(&fleet).await;

    // Neither `kubectl replace` nor a new worker forgets what it started with, or that release's digest.
    let (path, text) = releases::files("1.0.0").remove(0);
    mirror.put(&path, text.replace("images.test", "evil.test"));
    fleet.stop("w1").await;
    replace(&space, instance(PIPELINE, "", json!({}))).await;
    fleet.start_worker("w2");
    assert!(
        until_reason(&space, PIPELINE, "SourceFailed")
            .await
            .contains("its SHA-256 is")
    );
    mirror.put(&path, text);
    until_version(&space, "1.0.0").await;
}

#[tokio::test]
async fn upgrade_moves_a_component_to_the_default_version_and_back_if_that_fails() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let mirror = mirror(&mut fleet, &["1.0.0"]).await;
    fleet.launch(&[], 1).await;
    let space = fleet.members[0].space(NAMESPACE);
    space
        .apply(instance(PIPELINE, "pipeline=1.0.0", json!({})))
        .await;
    until_version(&space, "1.0.0").await;
    let upgrade = async || fleet.cli(&["upgrade", "--all", "--yes"]).await;
    assert!(upgrade().await.stdout.contains("has the current defaults"));

    choose(&space, PIPELINE, None).await;
    until_version(&space, "1.0.0").await;
    let failed = upgrade().await;
    assert!(
        !failed.succeeded && failed.stdout.contains("went back"),
        "{failed:#?}"
    );
    until_version(&space, "1.0.0").await;
    for (path, text) in releases::files("1.15.0") {
        mirror.put(&path, text);
    }
    let upgraded = upgrade().await;
    assert!(
        upgraded.succeeded && upgraded.stdout.contains("from 1.0.0 to 1.15.0"),
        "{upgraded:#?}"
    );
    until_version(&space, "1.15.0").await;
}

#[tokio::test]
async fn a_rollout_of_a_bad_version_stops_in_its_first_wave_and_is_undone() {
    let mut rig = Rig::over(&["stage", "prod-a"]).await;
    let mirror = mirror(&mut rig.0, &["1.0.0"]).await;
    let (path, text) = releases::files("1.1.0").remove(0);
    mirror.put(&path, text.replace("args: [", "args: [--simulate-crash, "));
    rig.0.launch(&[], 1).await;
    let declare = async |versions, timeout| {
        let config = instance(CONFIG, versions, json!({ "profile": "lite" }));
        let waves = json!([{ "name": "staging", "clusters": "env=staging" }]);
        rig.declare(
            "tekton",
            &json!({ "clusters": "*", "resources": [config], "waves": waves, "timeout": timeout }),
        )
        .await;
    };
    declare("pipeline=1.0.0", "10m").await;
    rig.until_phase("tekton", 1, RolloutPhase::Complete).await;

    let (stage, since) = (rig.member("stage").space(NAMESPACE), jiff::Timestamp::now());
    declare("pipeline=1.1.0", "10m").await;
    stage
        .until("Deployment", CONTROLLER, |it| image(it).ends_with("1.1.0"))
        .await;
    declare("pipeline=1.1.0", "1s").await;
    rig.until_phase("tekton", 2, RolloutPhase::Halted).await;
    stage
        .until("Deployment", CONTROLLER, |it| image(it).ends_with("1.0.0"))
        .await;
    until_reason(&stage, CONFIG, "Ready").await;
    assert_eq!(rig.set_writes("prod-a", "tekton", since), []);
}

#[tokio::test]
async fn a_config_keeps_its_namespace_and_hands_versions_and_keys_on_to_new_components() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let _mirror = mirror(&mut fleet, &["1.0.0", "1.1.0"]).await;
    fleet.launch(&[], 1).await;
    let space = fleet.members[0].space(NAMESPACE);
    let result = json!({ "options": { "deployments": { "typo": {} } } });
    let spec = json!({ "trigger": { "disabled": true }, "chain": { "generateSigningSecret": true }, "result": result });
    space
        .apply(instance(CONFIG, ALL_AT_1_0, spec.clone()))
        .await;
    assert!(
        until_reason(&space, CONFIG, "Ready")
            .await
            .starts_with("TektonResult result: spec.options.deployments.typo")
    );

    // The database's selector has the version.
    choose(&space, CONFIG, Some("result=1.1.0")).await;
    space
        .until("TektonResult", "result", |it| {
            it["status"]["version"] == "v1.1.0"
        })
        .await;
    assert!(
        image(
            &space
                .get("StatefulSet", "tekton-results-postgres")
                .await
                .unwrap()
        )
        .ends_with("1.1.0")
    );
    until_settled(&fleet).await;

    fleet.stop("w1").await;
    let mut moved = instance(CONFIG, "", spec);
    moved["spec"]["targetNamespace"] = "elsewhere".into();
    replace(&space, moved).await;
    fleet.start_worker("w2");
    assert!(
        until_reason(&space, CONFIG, "InvalidSpec")
            .await
            .contains("must stay ci")
    );
    edit(&space, CONFIG, json!({ "targetNamespace": NAMESPACE })).await;
    until_reason(&space, CONFIG, "Ready").await;

    space.delete("Secret", "signing-secrets").await;
    space.delete_and_await_repair("TektonChain", "chain").await;
    until_reason(&space, "TektonChain", "SecretLost").await;
    assert_eq!(
        space.get("TektonChain", "chain").await.unwrap()["status"]["version"],
        "v1.0.0"
    );
    assert_eq!(space.get("Secret", "signing-secrets").await, None);
}
