//! Owner references, pruning, and the deletion of a set.

use super::*;
use crate::support::audit;

#[tokio::test]
async fn a_stateful_set_goes_once_the_deployment_in_its_place_is_ready_and_its_claims_stay() {
    let (fleet, space, set) = Set::in_shared("swap").await;
    let node = fleet.members[0].node();
    set.install(
        fleet,
        &[
            workload(&space, "StatefulSet", "store"),
            volume_claim(&space, "data"),
        ],
    )
    .await;

    node.hold(&space.namespace, "app");
    set.list(&[deployment(&space, "app")]).await;
    set.until_message("app deployment not ready").await;
    set.resync(fleet).await;
    assert!(space.get("StatefulSet", "store").await.is_some());

    node.release(&space.namespace, "app");
    space.until_gone("StatefulSet", "store").await;
    set.delete().await;
    let claim = space.get("PersistentVolumeClaim", "data").await.unwrap();
    for field in ["ownerReferences", "deletionTimestamp"] {
        assert_eq!(claim["metadata"][field], Value::Null);
    }
}

#[tokio::test]
async fn each_kind_gets_its_owners_and_a_deleted_set_takes_its_children_in_order() {
    let (fleet, space, set) = Set::in_shared("owners").await;
    let made = format!("{}-made", space.namespace);
    let role = object(&space, RBAC, "ClusterRole", &set.name, json!({}));
    let parent = space
        .apply(json!({ "apiVersion": RBAC, "kind": "ClusterRole", "metadata": { "name": made } }))
        .await;
    let parents = json!([{ "apiVersion": RBAC, "kind": "ClusterRole", "name": made, "uid": uid(&parent), "controller": true }]);
    let operators_own = "namespace.operator.tekton.dev";
    let [crd, _] = custom(&space, "Pulley");
    let mut manifest = set.manifest(&[
        workload(&space, "StatefulSet", "store"),
        deployment(&space, "app"),
        job(&space, "migrate"),
        config_map(&space, "app"),
        role,
        webhook_configuration(&space, &space.namespace),
        webhook_configuration(&space, operators_own),
        object(&space, "v1", "Namespace", &made, json!({})),
        crd,
    ]);
    manifest["metadata"]["ownerReferences"] = parents.clone();
    manifest["metadata"]["annotations"] = json!({ "operator.tekton.dev/target-namespace": made });
    space.apply(manifest).await;
    let ready = set.until("Ready", "True").await;
    let finalizers = ready["metadata"]["finalizers"].as_array().unwrap();
    assert!(finalizers.contains(&"tektoninstallersets.operator.tekton.dev".into()));

    let until_owners = async |kind, name: &str, owners: Value| {
        space
            .until(kind, name, |it| it["metadata"]["ownerReferences"] == owners)
            .await
    };
    let namespace = until_owners("Namespace", &made, parents.clone()).await;
    until_owners("CustomResourceDefinition", "pulleys.example.test", parents).await;
    let webhooks = "ValidatingWebhookConfiguration";
    until_owners(webhooks, &space.namespace, Value::Null).await;
    let target =
        json!([{ "apiVersion": "v1", "kind": "Namespace", "name": made, "uid": uid(&namespace) }]);
    until_owners(webhooks, operators_own, target).await;
    let the_set = json!([{
        "apiVersion": ready["apiVersion"], "kind": KIND, "name": set.name, "uid": uid(&ready),
        "controller": true, "blockOwnerDeletion": true,
    }]);
    until_owners("ConfigMap", "app", the_set).await;

    set.delete().await;
    space.until_gone("StatefulSet", "store").await;
    let mut deleted = fleet.members[0].writes();
    deleted.retain(|it| {
        let is_ours = it.namespace == space.namespace || it.name.starts_with(&space.namespace);
        is_ours && it.verb == "delete" && it.succeeded() && audit::account(it).is_some()
    });
    deleted.sort_by_key(|it| it.received);
    let mut order: Vec<&str> = deleted.iter().map(|it| &*it.resource).collect();
    order[..2].sort_unstable();
    assert_eq!(
        order,
        [
            "clusterroles",
            "validatingwebhookconfigurations",
            "configmaps",
            "jobs",
            "deployments"
        ]
    );
    for (kind, name) in [
        ("Namespace", &*made),
        ("CustomResourceDefinition", "pulleys.example.test"),
    ] {
        let kept = space.get(kind, name).await.unwrap();
        assert_eq!(kept["metadata"]["deletionTimestamp"], Value::Null);
    }
}

#[tokio::test]
async fn a_namespace_that_someone_else_controls_is_used_and_stays_theirs() {
    let (fleet, space, set) = Set::in_shared("theirs").await;
    let controller = async |name: String| {
        let role = space
            .apply(
                json!({ "apiVersion": RBAC, "kind": "ClusterRole", "metadata": { "name": name } }),
            )
            .await;
        json!([{ "apiVersion": RBAC, "kind": "ClusterRole", "name": name, "uid": uid(&role), "controller": true }])
    };
    let theirs = controller(format!("{}-landlord", set.name)).await;
    space
        .edit(
            "Namespace",
            &space.namespace,
            &json!({ "metadata": { "ownerReferences": theirs } }),
        )
        .await;
    let mut manifest = set.manifest(&[object(
        &space,
        "v1",
        "Namespace",
        &space.namespace,
        json!({}),
    )]);
    manifest["metadata"]["ownerReferences"] = controller(format!("{}-parent", set.name)).await;
    space.apply(manifest).await;
    set.until("Ready", "True").await;
    assert_eq!(set.resync(fleet).await, 0);
    set.delete().await;
    let namespace = space.get("Namespace", &space.namespace).await.unwrap();
    assert_eq!(namespace["metadata"]["ownerReferences"], theirs);
}

#[tokio::test]
async fn a_terminating_child_of_the_set_is_awaited_and_anothers_is_skipped() {
    let (fleet, space, set) = Set::in_shared("ending").await;
    let finalizers = |names: &[&str]| json!({ "metadata": { "finalizers": names } });
    let terminate = async |name| {
        space
            .edit("ConfigMap", name, &finalizers(&["example.test/hold"]))
            .await;
        space.delete("ConfigMap", name).await;
    };
    let manifests = [config_map(&space, "ours"), config_map(&space, "theirs")];
    space.apply(manifests[1].clone()).await;
    terminate("theirs").await;
    set.install(fleet, &manifests).await;

    terminate("ours").await;
    set.until_message("spec.manifests[0]: waiting for ConfigMap")
        .await;
    for name in ["ours", "theirs"] {
        space.edit("ConfigMap", name, &finalizers(&[])).await;
        space
            .until("ConfigMap", name, |it| {
                it["metadata"]["deletionTimestamp"].is_null()
            })
            .await;
    }
    set.until("Ready", "True").await;
}

#[tokio::test]
async fn a_child_that_cannot_be_deleted_is_left_to_garbage_collection() {
    let (fleet, proxy) = Fleet::behind_proxy(1).await;
    let space = fleet.members[0].namespace("broken").await;
    let set = Set::new(&space, "set");
    set.install(
        &fleet,
        &[config_map(&space, "broken"), deployment(&space, "app")],
    )
    .await;
    // As when its conversion webhook has gone with an earlier child.
    let _broken = proxy.answer(
        |request| request.path().ends_with("/configmaps/broken"),
        500,
    );
    set.delete().await;
    assert_eq!(space.get("Deployment", "app").await, None);
}

#[tokio::test]
async fn children_that_garbage_collection_has_orphaned_first_are_not_deleted() {
    let (fleet, space, set) = Set::in_shared("orphans").await;
    let manifests = [config_map(&space, "app"), deployment(&space, "app")];
    set.install(fleet, &manifests).await;
    let pause =
        |value: Value| json!({ "metadata": { "annotations": { "fleetward.io/paused": value } } });
    space.edit(KIND, &set.name, &pause("true".into())).await;
    set.until_listed(fleet, |it| it.state() == v1::State::Paused)
        .await;

    let orphaning = kube::api::DeleteParams::orphan();
    space.api(KIND).delete(&set.name, &orphaning).await.unwrap();
    let is_done = |it: &Value| !it["metadata"]["finalizers"].to_string().contains("orphan");
    space.until(KIND, &set.name, is_done).await;
    space.edit(KIND, &set.name, &pause(Value::Null)).await;
    space.until_gone(KIND, &set.name).await;
    for kind in ["ConfigMap", "Deployment"] {
        assert!(space.get(kind, "app").await.is_some(), "{kind}");
    }
}
