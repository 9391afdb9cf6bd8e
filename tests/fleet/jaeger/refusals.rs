//! Specs that are wrong.

use fleetward_api::v1::State;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{
    contents, names,
    operators::{IMMUTABLE_IMAGE, start_node, with_every_operator},
};
use crate::support::{Space, audit, jaeger, production, shared, until};

async fn until_warned(space: &Space, reason: &str, text: &str) {
    let is_it = |event: &Value| {
        event["type"] == "Warning"
            && event["reason"] == reason
            && event["message"].as_str().unwrap().contains(text)
    };
    let what = format!("an Event names {text}");
    let events = async || space.list("Event").await;
    until(&what, events, |events| events.iter().any(is_it)).await;
}

#[tokio::test]
async fn an_invalid_spec_names_its_field_in_status_and_an_event_and_leaves_what_runs_alone() {
    let space = shared().await.members[0].namespace("invalid").await;
    space.jaeger("steady", &production()).await;
    space.until_ready("steady").await;
    let kinds = ["Deployment", "Service", "CronJob", "Ingress", "ConfigMap"];
    let before = contents(&space, &kinds).await;

    #[rustfmt::skip]
    let mistakes = [
        (json!({ "storage": { "type": "floppy" } }), "spec.storage.type"),
        (json!({ "storage": { "esRollover": { "readTTL": "7d" } } }), "spec.storage.esRollover.readTTL"),
        (json!({ "tolerations": [{ "tolerationSeconds": "soon" }] }), "spec.tolerations[0].tolerationSeconds"),
        (json!({ "query": { "serviceType": "Nodeport" } }), "spec.query.serviceType"),
    ];
    for (spec, field) in mistakes {
        space.jaeger("steady", &spec).await;
        let message = space.until_reason("steady", "InvalidSpec").await;
        assert!(message.starts_with(field), "{message}");
        let phase = super::field(&space, "Jaeger", "steady", "/status/phase").await;
        assert_eq!(phase, "Failed");
        until_warned(&space, "InvalidSpec", field).await;
        assert_eq!(contents(&space, &kinds).await, before);
    }
    space.jaeger("steady", &production()).await;
    space.until_ready("steady").await;
    assert_eq!(contents(&space, &kinds).await, before);
}

#[tokio::test]
async fn a_name_that_no_service_can_have_is_refused_before_anything_is_made() {
    let space = shared().await.members[0].namespace("name").await;
    space.jaeger("1st", &json!({})).await;
    let message = space.until_reason("1st", "InvalidSpec").await;
    assert!(message.starts_with("metadata.name"), "{message}");
    until_warned(&space, "InvalidSpec", "metadata.name").await;
    assert_eq!(names(&space, "ConfigMap").await, [""; 0]);

    let long = "n".repeat(100);
    space.jaeger(&long, &production()).await;
    space.until_ready(&long).await;
}

#[tokio::test]
async fn a_change_that_the_server_refuses_is_explained_and_not_sent_again() {
    let fleet = with_every_operator().await;
    let member = &fleet.members[0];
    let space = member.namespace("immutable").await;
    let spec = |image: &str| {
        let block = json!({ "nodeCount": 1, "useCertManagement": true, "image": image });
        json!({ "strategy": "production", "storage": { "type": "elasticsearch", "elasticsearch": block } })
    };
    space.jaeger("app", &spec("search.test/node:1")).await;
    start_node(&space, "elasticsearch", "node").await;
    space.until_ready("app").await;
    let before = contents(&space, &["Elasticsearch", "Deployment"]).await;

    space.jaeger("app", &spec("search.test/node:2")).await;
    let message = space.until_reason("app", "Rejected").await;
    assert!(message.contains(IMMUTABLE_IMAGE), "{message}");
    let forced = fleet
        .cli(&["resync", "--wait", "-n", &space.namespace])
        .await;
    assert!(forced.stdout.contains(IMMUTABLE_IMAGE), "{forced:#?}");
    let settled = Timestamp::now();
    // Time for a retry, if there were one.
    let elsewhere = member.namespace("neighbours").await;
    for neighbour in ["one", "two", "three", "four"] {
        elsewhere.jaeger(neighbour, &json!({})).await;
        elsewhere.until_ready(neighbour).await;
    }
    assert_eq!(audit::worker_writes(member, &space, settled), []);

    space.jaeger("app", &spec("search.test/node:1")).await;
    space.until_ready("app").await;
    assert_eq!(
        contents(&space, &["Elasticsearch", "Deployment"]).await,
        before
    );
}

#[tokio::test]
async fn a_spec_too_deep_to_read_fails_one_instance_and_changes_nothing() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("deep").await;
    space.jaeger("steady", &json!({})).await;
    space.until_ready("steady").await;
    let deployment = space.get("Deployment", "steady").await;

    let deep = (0..200).fold(json!(1), |inner, _| json!({ "a": inner }));
    let manifest = Patch::Apply(jaeger("steady", &json!({ "ui": { "options": deep } })));
    let (api, params) = (space.api("Jaeger"), PatchParams::apply("tests"));
    // The answer is too deep for this client to read, though the server has stored it.
    drop(api.patch("steady", &params, &manifest).await);
    let listed = fleet
        .until_instance(&space, "steady", |it| {
            it.message.contains("spec.ui.options")
        })
        .await;
    assert_eq!(
        (listed.state(), &*listed.reason),
        (State::Failed, "InvalidSpec")
    );
    assert_eq!(space.get("Deployment", "steady").await, deployment);

    space.jaeger("neighbour", &json!({})).await;
    space.until_ready("neighbour").await;
    space.jaeger("steady", &json!({})).await;
    space.until_ready("steady").await;
}

#[tokio::test]
async fn what_has_no_effect_is_named_in_status_and_an_event_while_the_instance_runs() {
    let space = shared().await.members[0].namespace("warned").await;
    let forgetful = json!({ "storage": { "options": { "es.server-urls": "http://search.test" } } });
    space.jaeger("warned", &forgetful).await;
    let warning = "spec.storage.options: memory storage ignores es.server-urls";
    assert_eq!(space.until_reason("warned", "Ready").await, warning);
    until_warned(&space, "FieldIgnored", warning).await;
}

#[tokio::test]
async fn a_small_spec_that_expands_to_gigabytes_fails_alone() {
    let space = shared().await.members[0].namespace("expanding").await;
    let leaves: Value = (0..10_000).map(|n| (format!("k{n}"), 1)).collect();
    let options = json!({ "n".repeat(100_000): leaves });
    // An apply is read as YAML, whose keys are shorter.
    let huge = crate::support::jaeger("huge", &json!({ "allInOne": { "options": options } }));
    crate::support::backup::restore(&space, &huge)
        .await
        .unwrap();
    space.jaeger("small", &json!({})).await;
    let message = space.until_reason("huge", "InvalidSpec").await;
    assert!(
        message.starts_with("spec.allInOne.options: its flags pass the limit"),
        "{message}"
    );
    space.until_ready("small").await;
}

#[tokio::test]
async fn a_login_that_the_cluster_cannot_give_closes_the_ui() {
    let space = shared().await.members[0].namespace("login").await;
    space
        .jaeger("app", &json!({ "query": { "serviceType": "NodePort" } }))
        .await;
    space.until_ready("app").await;
    assert_eq!(names(&space, "Ingress").await, ["app-query"]);
    super::change(
        &space,
        "app",
        json!({ "ingress": { "security": "oauth-proxy" } }),
    )
    .await;
    until_warned(&space, "LoginUnavailable", "needs OpenShift").await;
    assert_eq!(names(&space, "Ingress").await, [""; 0]);
    assert_eq!(
        super::field(&space, "Service", "app-query", "/spec/type").await,
        "ClusterIP"
    );
}
