//! `TektonConfig` and its components, with small releases of our own.

mod lifecycle;
#[path = "../../../crates/tekton/tests/driver/releases/mod.rs"]
mod releases;
mod takeover;
mod versions;

use fleetward_api::v1::{Instance, State};
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::support::{Fleet, Space, file_server::FileServer};

const CONFIG: &str = "TektonConfig";
const PIPELINE: &str = "TektonPipeline";
const SET: &str = "TektonInstallerSet";
const CRD: &str = "CustomResourceDefinition";
const CONTROLLER: &str = "tekton-pipelines-controller";
/// What Pipelines' release defines.
const RUNS: &str = "widgets.example.test";
const NAMESPACE: &str = "ci";
const ALL_AT_1_0: &str = "pipeline=1.0.0,trigger=1.0.0,dashboard=1.0.0,chain=1.0.0,result=1.0.0";

/// A mirror with these versions, for each hub of `fleet` that is started from now on.
async fn mirror(fleet: &mut Fleet, versions: &[&str]) -> FileServer {
    let server = FileServer::start(None).await;
    for (path, text) in versions.iter().flat_map(|it| releases::files(it)) {
        server.put(&path, text);
    }
    fleet
        .env
        .push(("FLEETWARD_TEKTON_RELEASES", server.url("")));
    server
}

/// The one instance of `kind`. Its annotation chooses `versions`, unless that is empty.
fn instance(kind: &str, versions: &str, mut spec: Value) -> Value {
    let mut metadata = json!({ "name": kind.trim_start_matches("Tekton").to_lowercase() });
    if !versions.is_empty() {
        metadata["annotations"] = json!({ "fleetward.io/versions": versions });
    }
    if spec["targetNamespace"].is_null() {
        spec["targetNamespace"] = NAMESPACE.into();
    }
    json!({ "apiVersion": "operator.tekton.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec })
}

/// Merges `changes` into the spec of the instance of `kind`.
async fn edit(space: &Space, kind: &str, changes: Value) {
    let name = kind.trim_start_matches("Tekton").to_lowercase();
    space.edit(kind, &name, &json!({ "spec": changes })).await;
}

/// Sets the annotation on the instance of `kind`.
async fn choose(space: &Space, kind: &str, versions: Option<&str>) {
    let name = kind.trim_start_matches("Tekton").to_lowercase();
    let annotations = json!({ "fleetward.io/versions": versions });
    space
        .edit(
            kind,
            &name,
            &json!({ "metadata": { "annotations": annotations } }),
        )
        .await;
}

/// As `kubectl replace`, which drops the record.
async fn replace(space: &Space, mut instance: Value) {
    let [kind, name] = [&instance["kind"], &instance["metadata"]["name"]]
        .map(|it| it.as_str().unwrap().to_owned());
    instance["metadata"]["resourceVersion"] =
        space.get(&kind, &name).await.unwrap()["metadata"]["resourceVersion"].take();
    let (params, object) = (
        PostParams::default(),
        serde_json::from_value(instance).unwrap(),
    );
    space
        .api(&kind)
        .replace(&name, &params, &object)
        .await
        .unwrap();
}

/// Waits until the instance of `kind` has `reason`, for its spec and its annotation. Returns the message.
async fn until_reason(space: &Space, kind: &str, reason: &str) -> String {
    let name = kind.trim_start_matches("Tekton").to_lowercase();
    let chosen = |part: &Value| part["annotations"]["fleetward.io/versions"].clone();
    (space.until(kind, &name, |it| {
        chosen(&it["status"]) == chosen(&it["metadata"])
    }))
    .await;
    space.until_condition(kind, &name, reason).await
}

/// Waits until every instance is ready, and a reconcile of each writes nothing.
async fn until_settled(fleet: &Fleet) {
    let is_ready = |all: &Vec<Instance>| all.iter().all(|it| it.state() == State::Ready);
    crate::support::until("all are ready", async || fleet.instances().await, is_ready).await;
    let nowhere = fleet.members[0].space("");
    crate::support::until(
        "they are at rest",
        async || fleet.resync(&nowhere).await,
        |it| *it == 0,
    )
    .await;
}

fn image(workload: &Value) -> &str {
    crate::support::container(workload)["image"]
        .as_str()
        .unwrap()
}

fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}
