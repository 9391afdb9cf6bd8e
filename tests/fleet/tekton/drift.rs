//! What becomes of children that others change.

use std::sync::atomic::{AtomicBool, Ordering};

use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::*;
use crate::support::{container, until};

#[tokio::test]
async fn every_child_of_any_kind_in_any_namespace_returns_when_it_is_deleted() {
    let (fleet, one, set) = Set::in_shared("every").await;
    let two = fleet.members[0].namespace("every").await;
    let binding = |space: &Space, kind, name: &str, role| {
        let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": name });
        let subject =
            json!({ "kind": "ServiceAccount", "namespace": space.namespace, "name": "app" });
        object(
            space,
            RBAC,
            kind,
            name,
            json!({ "roleRef": role, "subjects": [subject] }),
        )
    };
    let [crd, cog] = custom(&one, "Cog");
    let mut manifests = vec![
        cog,
        cluster_role(&one),
        binding(&one, "ClusterRoleBinding", &one.namespace, "ClusterRole"),
        webhook_configuration(&one, &one.namespace),
        object(
            &two,
            "v1",
            "Secret",
            "app",
            json!({ "stringData": { "pin": "1" } }),
        ),
        object(
            &two,
            RBAC,
            "Role",
            "app",
            json!({ "rules": cluster_role(&two)["rules"] }),
        ),
        binding(&two, "RoleBinding", "app", "Role"),
        workload(&two, "StatefulSet", "store"),
        crd,
    ];
    for space in [&one, &two] {
        let account = object(space, "v1", "ServiceAccount", "app", json!({}));
        manifests.extend([
            account,
            config_map(space, "app"),
            service(space, "app"),
            deployment(space, "app"),
        ]);
    }
    set.install(fleet, &manifests).await;

    for manifest in &manifests {
        let is_in_two = manifest["metadata"]["namespace"] == two.namespace;
        let (kind, name) = kind_and_name(manifest);
        let space = if is_in_two { &two } else { &one };
        space.delete_and_await_repair(kind, name).await;
    }
    // It went with its CRD.
    one.until("Cog", "one", |_| true).await;
    set.until_listed(fleet, |it| it.state() == v1::State::Ready)
        .await;
    let listed = fleet.instances().await;
    assert_eq!(listed.iter().filter(|it| it.name == set.name).count(), 1);
}

#[tokio::test]
async fn edits_are_undone_and_additions_stay_everywhere_but_in_a_workloads_spec() {
    let (fleet, space, set) = Set::in_shared("edits").await;
    set.install(
        fleet,
        &[config_map(&space, "app"), deployment(&space, "app")],
    )
    .await;
    let installed = space.get("Deployment", "app").await.unwrap();
    let names = |it: &Value| -> Vec<Value> {
        let env = container(it)["env"].as_array().unwrap().iter();
        env.map(|it| it["name"].clone()).collect()
    };
    assert_eq!(names(&installed), ["LEVEL", "ZONE"]);

    let data = json!({ "data": { "level": "debug", "added": "yes" } });
    space.edit("ConfigMap", "app", &data).await;
    let restored = space
        .until("ConfigMap", "app", |it| it["data"]["level"] == "info")
        .await;
    assert_eq!(restored["data"]["added"], "yes");

    let added = json!({ "name": "main", "env": [{ "name": "ADDED", "value": "yes" }] });
    let edit = json!({
        "metadata": { "labels": { "team": "ci" } },
        "spec": { "replicas": 3, "minReadySeconds": 9, "template": { "spec": { "containers": [added] } } },
    });
    let api = space.api("Deployment");
    api.patch("app", &PatchParams::default(), &Patch::Strategic(edit))
        .await
        .unwrap();
    let restored = space
        .until("Deployment", "app", |it| it["spec"] == installed["spec"])
        .await;
    assert_eq!(restored["metadata"]["labels"]["team"], "ci");
    assert_eq!(uid(&restored), uid(&installed));
    until(
        "it is silent",
        async || set.resync(fleet).await,
        |writes| *writes == 0,
    )
    .await;
}

#[tokio::test]
async fn an_addition_is_removed_even_if_the_apply_that_removes_it_loses_a_race() {
    let (fleet, proxy) = Fleet::behind_proxy(1).await;
    let space = fleet.members[0].namespace("race").await;
    let set = Set::new(&space, "set");
    set.install(&fleet, &[deployment(&space, "app")]).await;

    // The repair takes the added field over with a merge patch, and then applies.
    let has_merged = AtomicBool::new(false);
    let last = proxy.hold(move |request| {
        let is_repair = request.is_write() && request.path().ends_with("/deployments/app");
        let is_merge = || request.headers["content-type"] == "application/merge-patch+json";
        is_repair && has_merged.swap(is_merge(), Ordering::Relaxed)
    });
    space
        .edit(
            "Deployment",
            "app",
            &json!({ "spec": { "minReadySeconds": 9 } }),
        )
        .await;
    last.arrived().await;
    space
        .edit(
            "Deployment",
            "app",
            &json!({ "metadata": { "labels": { "team": "ci" } } }),
        )
        .await;
    assert_eq!(last.release().await, 409);
    space
        .until("Deployment", "app", |it| {
            it["spec"]["minReadySeconds"].is_null()
        })
        .await;
    set.delete().await;
}

#[tokio::test]
async fn a_fight_over_a_child_slows_down_and_is_still_won() {
    let (fleet, space, set) = Set::in_shared("fight").await;
    set.install(fleet, &[config_map(&space, "app")]).await;
    let round = async || {
        space
            .edit("ConfigMap", "app", &json!({ "data": { "level": "debug" } }))
            .await;
        space
            .until("ConfigMap", "app", |it| it["data"]["level"] == "info")
            .await;
        let tells = |line: &str| line.contains("repairs slow down") && line.contains(&set.name);
        fleet.logs().lines().any(tells)
    };
    until("the worker notices the fight", &round, |noticed| *noticed).await;
    round().await;
}

#[tokio::test]
async fn a_job_that_is_cleaned_up_as_it_completes_does_not_run_again() {
    let (fleet, space, set) = Set::in_shared("ttl").await;
    let node = fleet.members[0].node();
    node.hold(&space.namespace, "migrate");
    set.list(&[job(&space, "migrate")]).await;
    set.until_message("to complete").await;
    // The worker never sees it complete without also seeing it deleted.
    let finalizers = |names: &[&str]| json!({ "metadata": { "finalizers": names } });
    space
        .edit("Job", "migrate", &finalizers(&["example.test/pods"]))
        .await;
    space.delete("Job", "migrate").await;
    node.release(&space.namespace, "migrate");
    set.until("Ready", "True").await;
    space.edit("Job", "migrate", &finalizers(&[])).await;
    assert_eq!(set.resync(fleet).await, 0);
    assert_eq!(space.get("Job", "migrate").await, None);
}

#[tokio::test]
async fn replicas_follow_an_autoscaler_and_never_undo_its_latest_step() {
    let (fleet, space, set) = Set::in_shared("hpa").await;
    set.install(fleet, &[deployment(&space, "app")]).await;
    let until_replicas = async |count: i64| {
        space
            .until("Deployment", "app", |it| it["spec"]["replicas"] == count)
            .await
    };
    let (kind, params) = ("HorizontalPodAutoscaler", PatchParams::default());
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "app" });
    let spec = json!({ "scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 9 });
    let autoscaler = object(
        &space,
        "autoscaling/v2",
        kind,
        "app",
        json!({ "spec": spec }),
    );
    let api = space.api_for(&autoscaler);
    api.create(
        &PostParams::default(),
        &serde_json::from_value(autoscaler).unwrap(),
    )
    .await
    .unwrap();
    until_replicas(2).await;

    let report = async |desired: i64| {
        let active = json!({ "type": "ScalingActive", "status": "True" });
        let status = json!({ "status": { "desiredReplicas": desired, "conditions": [active] } });
        api.patch_status("app", &params, &Patch::Merge(status))
            .await
            .unwrap();
    };
    report(4).await;
    until_replicas(4).await;

    // It scales first, and reports afterwards.
    let scale = Patch::Merge(json!({ "spec": { "replicas": 7 } }));
    space
        .api("Deployment")
        .patch_scale("app", &params, &scale)
        .await
        .unwrap();
    set.resync(fleet).await;
    assert_eq!(
        space.get("Deployment", "app").await.unwrap()["spec"]["replicas"],
        7
    );
    report(7).await;

    space.delete(kind, "app").await;
    until_replicas(1).await;
}

#[tokio::test]
async fn watches_start_and_stop_with_the_kinds_in_use() {
    let (fleet, proxy) = Fleet::behind_proxy(1).await;
    let space = fleet.members[0].namespace("watches").await;
    let set = Set::new(&space, "set");
    let watches = async || proxy.open_watches(|request| request.path().ends_with("/roles"));
    set.install(&fleet, &[config_map(&space, "app")]).await;
    assert_eq!(watches().await, 0);
    set.install(&fleet, &[object(&space, RBAC, "Role", "app", json!({}))])
        .await;
    until("roles are watched", watches, |open| *open == 1).await;
    set.install(&fleet, &[]).await;
    until("roles are not watched", watches, |open| *open == 0).await;
    set.delete().await;
}
