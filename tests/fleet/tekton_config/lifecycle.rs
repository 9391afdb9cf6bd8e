//! Installing, repairing, changing and deleting.

use fleetward_driver::conditions;

use super::*;
use crate::support::Member;

const GENERATED: [&str; 3] = [
    "signing-secrets",
    "tekton-results-postgres",
    "tekton-results-tls",
];

async fn generated(space: &Space) -> Vec<Value> {
    let mut found = Vec::new();
    for name in GENERATED {
        found.push(
            space
                .until("Secret", name, |it| it["data"].is_object())
                .await["data"]
                .take(),
        );
    }
    found
}

#[tokio::test]
async fn all_is_installed_repaired_without_the_mirror_and_deleted_but_for_what_holds_data() {
    let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
    let mirror = mirror(&mut fleet, &["1.0.0"]).await;
    fleet.launch(&[], 1).await;
    let space = fleet.members[0].space(NAMESPACE);
    let spec = json!({
        "profile": "all",
        "targetNamespaceMetadata": { "labels": { "team": "ci" } },
        "chain": { "generateSigningSecret": true },
        "platforms": { "kubernetes": { "pipelinesAsCode": { "enable": false } } },
    });
    space
        .apply(instance(CONFIG, ALL_AT_1_0, spec.clone()))
        .await;
    assert_eq!(until_reason(&space, CONFIG, "Ready").await, "");
    fleet.members[0].start_controller_manager().await.unwrap();
    for (kind, name, condition) in [
        (CONFIG, "config", "ComponentsReady"),
        ("TektonChain", "chain", "InstallerSetReady"),
    ] {
        let status = &space.get(kind, name).await.unwrap()["status"];
        assert_eq!(
            (
                &status["version"],
                &conditions::find(status, condition)["status"]
            ),
            (&json!("v1.0.0"), &json!("True"))
        );
    }
    assert_eq!(
        space.get("Namespace", NAMESPACE).await.unwrap()["metadata"]["labels"]["team"],
        "ci"
    );
    let keys = generated(&space).await;
    space.apply(json!({ "apiVersion": "example.test/v1", "kind": "Widget", "metadata": { "name": "run" } })).await;
    until_settled(&fleet).await;
    let listed = fleet.instances().await;
    assert!(
        listed
            .iter()
            .any(|it| it.kind == PIPELINE && it.version == "1.0.0"),
        "{listed:#?}"
    );

    drop(mirror);
    fleet.kill("w1").await;
    fleet.start_worker("w2");
    for (kind, name) in [
        ("Deployment", CONTROLLER),
        ("ConfigMap", "feature-flags"),
        ("ClusterRole", CONTROLLER),
        (SET, "trigger-main-deployment-fleetward"),
    ] {
        space.delete_and_await_repair(kind, name).await;
    }
    edit(
        &space,
        CONFIG,
        json!({ "pipeline": { "coschedule": "disabled" } }),
    )
    .await;
    space
        .until("ConfigMap", "feature-flags", |it| {
            it["data"]["coschedule"] == "disabled"
        })
        .await;

    edit(&space, CONFIG, json!({ "profile": "lite" })).await;
    space
        .until_gone("Deployment", "tekton-chains-controller")
        .await;
    space
        .until_gone("StatefulSet", "tekton-results-postgres")
        .await;
    space.delete(CONFIG, "config").await;
    space.until_gone("Deployment", CONTROLLER).await;
    space
        .until_gone(
            "ValidatingWebhookConfiguration",
            "validation.webhook.pipeline.tekton.dev",
        )
        .await;
    crate::support::until(
        "no instance is left",
        async || fleet.instances().await,
        Vec::is_empty,
    )
    .await;
    assert_eq!(generated(&space).await, keys);
    for (kind, name) in [
        (CRD, RUNS),
        ("Namespace", NAMESPACE),
        ("Secret", GENERATED[0]),
        ("Widget", "run"),
    ] {
        let metadata = &space.get(kind, name).await.unwrap()["metadata"];
        assert!(
            metadata["ownerReferences"].is_null() && metadata["deletionTimestamp"].is_null(),
            "{metadata}"
        );
    }
}

#[tokio::test]
async fn a_component_waits_for_pipelines_and_keeps_the_keys_that_it_finds() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let _mirror = mirror(&mut fleet, &["1.0.0"]).await;
    fleet.launch(&[], 1).await;
    let space = fleet.members[0].namespace("chains").await;
    let own = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": GENERATED[0] }, "data": { "x509.pem": "a2V5" } });
    space.apply(own.clone()).await;
    let spec = json!({ "targetNamespace": space.namespace, "generateSigningSecret": true });
    space.apply(instance("TektonChain", ALL_AT_1_0, spec)).await;
    space
        .until("TektonChain", "chain", |it| {
            it["status"]
                .to_string()
                .contains("TektonPipeline pipeline to exist")
        })
        .await;
    assert_eq!(
        space.get("Deployment", "tekton-chains-controller").await,
        None
    );

    space.apply(instance(PIPELINE, ALL_AT_1_0, json!({}))).await;
    until_reason(&space, "TektonChain", "Ready").await;
    assert_eq!(
        space.get("Secret", GENERATED[0]).await.unwrap()["data"],
        own["data"]
    );
    space.delete("Secret", GENERATED[0]).await;
    until_reason(&space, "TektonChain", "SecretLost").await;

    // An empty one is made for the pod to mount, and is filled on request.
    edit(
        &space,
        "TektonChain",
        json!({ "generateSigningSecret": false }),
    )
    .await;
    assert!(space.until("Secret", GENERATED[0], |_| true).await["data"].is_null());
    edit(
        &space,
        "TektonChain",
        json!({ "generateSigningSecret": true }),
    )
    .await;
    let filled = space
        .until("Secret", GENERATED[0], |it| {
            it["data"]["cosign.key"].is_string()
        })
        .await;
    until_reason(&space, "TektonChain", "Ready").await;
    assert!(
        !fleet
            .logs()
            .contains(filled["data"]["cosign.password"].as_str().unwrap())
    );

    edit(
        &space,
        "TektonChain",
        json!({ "targetNamespace": "elsewhere" }),
    )
    .await;
    assert!(
        until_reason(&space, "TektonChain", "InvalidSpec")
            .await
            .starts_with("spec.targetNamespace: must stay")
    );
    assert_eq!(space.get("Namespace", "elsewhere").await, None);
}

#[tokio::test]
async fn a_namespace_changes_its_pruning_at_once_even_while_a_component_or_the_spec_fails() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let _mirror = mirror(&mut fleet, &[]).await;
    fleet.launch(&[], 1).await;
    let (space, team) = (
        fleet.members[0].space(NAMESPACE),
        fleet.members[0].namespace("team").await,
    );
    space
        .apply(instance(CONFIG, "", json!({ "profile": "lite" })))
        .await;
    assert!(
        until_reason(&space, PIPELINE, "SourceFailed")
            .await
            .contains("404")
    );
    let schedules = async || {
        let cron_jobs = space.list("CronJob").await.into_iter();
        cron_jobs
            .map(|mut it| it["spec"]["schedule"].take())
            .collect::<Vec<_>>()
    };
    let annotate = async |key: &str, value: &str| {
        let annotations = json!({ format!("operator.tekton.dev/prune.{key}"): value });
        team.edit(
            "Namespace",
            &team.namespace,
            &json!({ "metadata": { "annotations": annotations } }),
        )
        .await;
    };
    annotate("schedule", "whenever").await;
    space
        .until(CONFIG, "config", |it| {
            it["status"]
                .to_string()
                .contains("prune.schedule must be a schedule")
        })
        .await;
    annotate("schedule", "@daily").await;
    crate::support::until("it is pruned", &schedules, |it| *it == ["@daily"]).await;
    edit(
        &space,
        CONFIG,
        json!({ "pruner": { "schedule": "61 3 * * *" } }),
    )
    .await;
    until_reason(&space, CONFIG, "InvalidSpec").await;
    assert_eq!(schedules().await, ["@daily"]);
    annotate("skip", "true").await;
    crate::support::until("it is not", &schedules, Vec::is_empty).await;
}
