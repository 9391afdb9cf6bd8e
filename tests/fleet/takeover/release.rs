//! `fleetward release`, and the other ways in which an instance ceases to be Fleetward's.

use fleetward_api::v1::State;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{
    CRD, JAEGERS,
    adopt::specs,
    change,
    operator::{self, CLAIM, OPERATOR, RELEASE},
    until_reason,
};
use crate::{
    kudo::{self, shorthand::application},
    support::{Fleet, Member, Space, audit, container, has_arg, log_level},
};

const SET: &str = "TektonInstallerSet";
/// The Tekton operator's finalizer, which Fleetward sets too.
const TEKTONS: &str = "tektoninstallersets.operator.tekton.dev";

async fn patch_as_operator(space: &Space, kind: &str, name: &str, patch: Value) {
    let params = PatchParams {
        field_manager: Some("operator".into()),
        ..PatchParams::default()
    };
    let api = space.api(kind);
    (api.patch(name, &params, &Patch::Strategic(patch)).await).unwrap();
}

/// Gives the Jaeger `name` a sidecar to look after, and so a finalizer.
pub async fn jaeger_with_finalizer(space: &Space, name: &str) {
    space.jaeger(name, &json!({})).await;
    let labels = json!({ "app": name });
    space.apply(json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": { "name": format!("client-of-{name}"), "annotations": { "sidecar.jaegertracing.io/inject": name } },
        "spec": { "selector": { "matchLabels": labels }, "template": {
            "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "app", "image": "app.test" }] },
        } },
    })).await;
    let is_held = |it: &Value| it["metadata"]["finalizers"] == json!(["fleetward.io/cleanup"]);
    space.until("Jaeger", name, is_held).await;
    space.until_ready(name).await;
}

#[tokio::test]
async fn a_released_kind_is_left_to_its_operator_and_is_adopted_again_without_a_restart() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let space = fleet.members[0].namespace("back").await;
    space.apply(operator::crd()).await;
    fleet.launch(&[], 1).await;
    let kind = ["--cluster", "east", "--kind", "Jaeger"];
    change(&fleet, &[&["adopt"], &kind[..]].concat()).await;
    for name in ["edited", "rewritten"] {
        space.jaeger(name, &log_level("info")).await;
    }
    fleet.until_ready_on(2, &["w1"]).await;
    let before = specs(&space).await;

    let release = [&["release"], &kind[..]].concat();
    fleet.cli(&release).await.assert_fails_with(&["--yes"]);
    assert_eq!(fleet.instances().await[0].state(), State::Ready);
    assert_eq!(change(&fleet, &release).await["warnings"], json!([]));
    let released = Timestamp::now();
    assert_eq!(change(&fleet, &release).await["results"], json!([]));
    for (kind, name) in [(CRD, JAEGERS), ("Jaeger", "edited")] {
        let metadata = space.get(kind, name).await.unwrap()["metadata"].take();
        assert_eq!(metadata["annotations"]["fleetward.io/adopted"], Value::Null);
        assert_eq!(metadata["labels"][CLAIM], Value::Null);
    }
    space.jaeger("edited", &log_level("debug")).await;
    space.jaeger("later", &json!({})).await;
    until_reason(&fleet, &space, "later", "ClusterReleased").await;
    assert_eq!(fleet.resync(&space).await, 0);
    assert_eq!(specs(&space).await, before);
    assert_eq!(
        audit::worker_writes(&fleet.members[0], &space, released),
        []
    );

    // The operator claims one of them, and writes its own pod template.
    let claim = json!({ "metadata": { "labels": { CLAIM: OPERATOR } } });
    space.edit("Jaeger", "rewritten", &claim).await;
    let image = format!("jaegertracing/all-in-one:{RELEASE}");
    let theirs =
        json!({ "name": "jaeger", "image": image, "env": [{ "name": "THEIRS", "value": "1" }] });
    let template = json!({ "spec": { "template": { "spec": { "containers": [theirs] } } } });
    patch_as_operator(&space, "Deployment", "rewritten", template).await;
    let rewritten = specs(&space).await.remove("Deployment/rewritten");
    let preview = fleet.cli(&["diff", "--name", "rewritten"]).await;
    assert!(!preview.stdout.contains("image:"), "{preview:#?}");

    let adopted = change(&fleet, &[&["adopt"], &kind[..]].concat()).await;
    assert_eq!(adopted["warnings"], json!([]));
    fleet.until_ready_on(3, &["w1"]).await;
    assert_eq!(
        specs(&space).await.remove("Deployment/rewritten"),
        rewritten
    );
    let is_edited = |it: &Value| has_arg(it, "--log-level=debug");
    space.until("Deployment", "edited", is_edited).await;
    space.jaeger("rewritten", &log_level("debug")).await;
    let after = space.until("Deployment", "rewritten", is_edited).await;
    assert_eq!(container(&after)["image"], image);
    assert!(!after["spec"].to_string().contains("THEIRS"), "{after}");
}

#[tokio::test]
async fn an_instance_that_is_handed_back_by_label_loses_our_finalizer_and_keeps_its_sidecars() {
    let fleet = Fleet::start(&["east"], 1).await;
    let space = fleet.members[0].namespace("label").await;
    jaeger_with_finalizer(&space, "app").await;
    let before = specs(&space).await;
    let claim = json!({ "metadata": { "labels": { CLAIM: OPERATOR } } });
    space.edit("Jaeger", "app", &claim).await;
    until_reason(&fleet, &space, "app", "ManagedElsewhere").await;
    let metadata = space.get("Jaeger", "app").await.unwrap()["metadata"].take();
    assert_eq!(metadata["finalizers"], Value::Null);
    assert_eq!(metadata["labels"][CLAIM], OPERATOR);
    assert_eq!(specs(&space).await, before);
}

#[tokio::test]
async fn released_sets_keep_only_the_operators_finalizer_and_kudo_reruns_no_plan_on_return() {
    let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
    fleet.launch(&[], 1).await;
    let space = fleet.members[0].namespace("others").await;
    let everywhere = fleet.members[0].space("");
    for (name, finalizers) in [("ours", json!([])), ("theirs", json!([TEKTONS]))] {
        let role = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name, "namespace": space.namespace } });
        space.apply(json!({
            "apiVersion": "operator.tekton.dev/v1alpha1", "kind": SET,
            "metadata": { "name": name, "finalizers": finalizers }, "spec": { "manifests": [role] },
        })).await;
    }
    let version = application("app-1", "{ deploy: [config, server] }");
    kudo::install(&space, version, &json!({})).await;
    fleet.until_ready_on(3, &["w1"]).await;

    for name in ["ours", "theirs", "app"] {
        change(&fleet, &["release", "--name", name]).await;
    }
    until_reason(&fleet, &everywhere, "ours", "Released").await;
    let finalizers =
        async |name| space.get(SET, name).await.unwrap()["metadata"]["finalizers"].take();
    assert_eq!(finalizers("ours").await, Value::Null);
    assert_eq!(finalizers("theirs").await, json!([TEKTONS]));
    space.delete(SET, "ours").await;
    assert_eq!(space.get(SET, "ours").await, None);

    // The KUDO manager runs `deploy` for a changed parameter.
    let spec = json!({ "spec": { "parameters": { "greeting": "hi" } } });
    space.edit("Instance", "app", &spec).await;
    let key = "kudo.dev/last-applied-configuration";
    let config = space.get("ConfigMap", "app").await.unwrap();
    let applied = config["metadata"]["annotations"][key].as_str().unwrap();
    let config = json!({ "metadata": { "annotations": { key: applied.replace("hello", "hi") } }, "data": { "greeting": "hi" } });
    patch_as_operator(&space, "ConfigMap", "app", config).await;
    let template = json!({ "spec": { "template": { "metadata": { "annotations": { "kudo.dev/dependencies-hash": "theirs" } } } } });
    patch_as_operator(&space, "Deployment", "app", template).await;
    let history =
        async || space.get("Instance", "app").await.unwrap()["status"]["planStatus"].take();
    let before = (specs(&space).await, history().await);

    change(&fleet, &["adopt", "--name", "app"]).await;
    (fleet.until_instance(&space, "app", |it| it.state() == State::Ready)).await;
    assert_eq!((specs(&space).await, history().await), before);
    let repaired = space.delete_and_await_repair("ConfigMap", "app").await;
    assert_eq!(repaired["data"]["greeting"], "hi");
}
