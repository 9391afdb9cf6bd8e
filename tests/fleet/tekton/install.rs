//! The order of an installation, its conditions, and how it fails.

use fleetward_api::v1::State;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::support::audit;

/// The first letter of each condition's status, in the order of the steps, then of `Ready`.
fn progress(set: &Value) -> String {
    let kinds = [
        "CrdsInstalled",
        "ClusterScopedResourcesInstalled",
        "NamespaceScopedResourcesInstalled",
        "JobsInstalled",
        "DeploymentsAvailable",
        "StatefulSetReady",
        "WebhooksReady",
        "ControllersReady",
        "AllDeploymentsReady",
        "Ready",
    ];
    let initial = |kind| &condition(set, kind)["status"].as_str().unwrap()[..1];
    kinds.map(initial).concat()
}

#[tokio::test]
async fn stages_go_in_order_and_each_says_what_it_awaits() {
    let (fleet, space, set) = Set::in_shared("order").await;
    let (member, namespace) = (&fleet.members[0], &space.namespace);
    for held in ["first", "app-webhook", "app-controller", "migrate", "app"] {
        member.node().hold(namespace, held);
    }
    let [crd, sprocket] = custom(&space, "Sprocket");
    set.list(&[
        workload(&space, "StatefulSet", "first"),
        workload(&space, "StatefulSet", "second"),
        deployment(&space, "app"),
        deployment(&space, "app-controller"),
        deployment(&space, "app-webhook"),
        job(&space, "migrate"),
        config_map(&space, "z"),
        sprocket,
        config_map(&space, "a"),
        cluster_role(&space),
        crd,
    ])
    .await;

    for (held, expected, text) in [
        (
            "first",
            "TTTTTFUUUF",
            "Install failed with message: first statefulset is not ready",
        ),
        (
            "app-webhook",
            "TTTTTTFUUF",
            "Webhook: app-webhook deployment not ready",
        ),
        (
            "app-controller",
            "TTTTTTTFUF",
            "Controller: app-controller deployment not ready",
        ),
        (
            "migrate",
            "TTTTTTTTUU",
            &format!("waiting for Job {namespace}/migrate to complete"),
        ),
        ("app", "TTTTTTTTFF", "Deployment: app deployment not ready"),
    ] {
        let waiting = set.until_message(text).await;
        assert_eq!(
            (&*progress(&waiting), message(&waiting, "Ready")),
            (expected, text)
        );
        assert_eq!(
            space.get("StatefulSet", "second").await.is_none(),
            held == "first"
        );
        member.node().release(namespace, held);
    }
    let ready = set.until("Ready", "True").await;
    assert_eq!(progress(&ready), "TTTTTTTTTT");
    assert_eq!(ready["status"].as_object().unwrap().len(), 1);

    let mut made = member.writes();
    made.retain(|it| {
        let is_ours = it.namespace == *namespace
            || [namespace, "sprockets.example.test"].contains(&&*it.name);
        is_ours && it.code == 201 && it.verb == "patch" && audit::account(it).is_some()
    });
    made.sort_by_key(|it| it.received);
    assert_eq!(
        made.iter().map(|it| &*it.name).collect::<Vec<_>>(),
        [
            "sprockets.example.test",
            namespace,
            "z",
            "one",
            "a",
            "migrate",
            "app",
            "app-controller",
            "app-webhook",
            "first",
            "second"
        ]
    );

    let settled = Timestamp::now();
    assert_eq!(set.resync(fleet).await, 0);
    assert_eq!(audit::worker_writes(member, &space, settled), []);
}

#[tokio::test]
async fn a_bad_manifest_fails_its_set_with_its_position_and_leaves_what_runs() {
    let (fleet, space, set) = Set::in_shared("bad").await;
    let good = [config_map(&space, "kept"), deployment(&space, "app")];
    set.install(fleet, &good).await;
    let secret = |data| object(&space, "v1", "Secret", "s", json!({ "data": data }));
    let mut unnamed = config_map(&space, "");
    unnamed["metadata"] = json!({ "generateName": "a-" });
    let mut homeless = config_map(&space, "c");
    homeless["metadata"] = json!({ "name": "c" });
    let old = object(
        &space,
        "policy/v1beta1",
        "PodDisruptionBudget",
        "p",
        json!({}),
    );
    for (bad, expected) in [
        (
            json!({ "apiVersion": "v1", "metadata": { "name": "a" } }),
            "spec.manifests[1].kind: ",
        ),
        (unnamed, "spec.manifests[1].metadata.name: "),
        (homeless, "spec.manifests[1].metadata.namespace: "),
        (json!("text"), "spec.manifests[1]: must be an object"),
        (
            old,
            "spec.manifests[1]: the cluster does not serve PodDisruptionBudget in policy/v1beta1",
        ),
        (
            secret(json!({ "pin": 2_718_281_828_u32 })),
            ".data.pin: expected string",
        ),
        (
            secret(json!({ "no spaces": "" })),
            "spec.manifests[1]: cannot apply Secret",
        ),
    ] {
        set.list(&[good[0].clone(), bad, config_map(&space, "after")])
            .await;
        let failed = set.until_message(expected).await;
        assert_eq!(condition(&failed, "Ready")["status"], "False");
        assert!(!message(&failed, "Ready").contains("2718281828"));
        set.until_listed(fleet, |it| {
            it.state() == State::Failed && it.message.contains(expected)
        })
        .await;
        assert_eq!(space.get("ConfigMap", "after").await, None);
        assert!(space.get("Deployment", "app").await.is_some());
    }
    assert!(!fleet.logs().contains("2718281828"));
    set.install(fleet, &good).await;
}

#[tokio::test]
async fn an_edit_in_mid_reconcile_lets_no_object_pass_one_that_is_refused() {
    let (fleet, proxy) = Fleet::behind_proxy(1).await;
    let space = fleet.members[0].namespace("overtake").await;
    let set = Set::new(&space, "set");
    let refused = object(
        &space,
        "v1",
        "Secret",
        "s",
        json!({ "data": { "no spaces": "" } }),
    );
    // By now the record lists both objects, and the edit keeps it from being corrected.
    let write = proxy.hold(|it| it.is_write() && it.path().ends_with("/secrets/s"));
    set.list(&[refused, config_map(&space, "after")]).await;
    write.arrived().await;
    let edit = json!({ "metadata": { "labels": { "edited": "yes" } } });
    space.edit(KIND, &set.name, &edit).await;
    assert_eq!(write.release().await, 422);
    set.until_message("cannot apply Secret").await;
    assert_eq!(space.get("ConfigMap", "after").await, None);
}

#[tokio::test]
async fn a_kind_that_is_not_served_fails_the_set_until_someone_installs_its_crd() {
    let (_, space, set) = Set::in_shared("early").await;
    let [crd, gizmo] = custom(&space, "Gizmo");
    set.list(&[config_map(&space, "c"), gizmo]).await;
    let failed = set
        .until("NamespaceScopedResourcesInstalled", "False")
        .await;
    assert_eq!(
        message(&failed, "Ready"),
        "Install failed with message: spec.manifests[1]: the cluster does not serve Gizmo in example.test/v1"
    );
    space.apply(crd).await;
    set.until("Ready", "True").await;
    assert!(space.get("Gizmo", "one").await.is_some());
}

#[tokio::test]
async fn text_that_yaml_would_refuse_or_fold_arrives_as_it_is() {
    let (_, space, set) = Set::in_shared("text").await;
    let mut settings = config_map(&space, "app");
    settings["data"]["text"] = "a\u{7f}b \u{85} c\u{9b}d \u{2028} e\u{feff}\u{ffff}😀".into();
    let manifest = set.manifest(std::slice::from_ref(&settings));
    crate::support::backup::restore(&space, &manifest)
        .await
        .unwrap();
    set.until("Ready", "True").await;
    let live = space.get("ConfigMap", "app").await.unwrap();
    assert_eq!(live["data"], settings["data"]);
}
