//! An installation that the operator has made.

use fleetward_driver::Drivers;

use super::*;
use crate::support::Member;

const PROXY: &str = "tekton-operator-proxy-webhook";
const WORKLOADS: [&str; 3] = [CONTROLLER, PROXY, "tekton-chains-controller"];

async fn create(space: &Space, mut manifest: Value, owner: Option<&Value>) -> Value {
    if let Some(Value::Object(owner)) = owner {
        let metadata = &owner["metadata"];
        manifest["metadata"]["ownerReferences"] = json!([{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"],
            "controller": true, "blockOwnerDeletion": true,
        }]);
    }
    let params = PostParams {
        field_manager: Some("operator".into()),
        dry_run: false,
    };
    let (api, object) = (
        space.api_for(&manifest),
        serde_json::from_value(manifest).unwrap(),
    );
    json!(
        crate::support::eventually("its kind is served", async || api
            .create(&params, &object)
            .await)
        .await
    )
}

/// Makes a component, its `sets` with their names and types, and what those list.
async fn install(
    space: &Space,
    (kind, config): (&str, &Value),
    spec: Value,
    sets: Vec<(&str, &str, Vec<Value>)>,
) {
    let component = create(space, instance(kind, "", spec), Some(config)).await;
    let (name, status) = (
        component["metadata"]["name"].as_str().unwrap(),
        json!({ "status": { "version": "v1.0.0" } }),
    );
    let patch = kube::api::Patch::Merge(&status);
    space
        .api(kind)
        .patch_status(name, &kube::api::PatchParams::default(), &patch)
        .await
        .unwrap();
    for (name, set_type, listed) in sets {
        let labels = json!({ "operator.tekton.dev/created-by": kind, "operator.tekton.dev/type": set_type, "operator.tekton.dev/release-version": "v0.76.0" });
        let metadata = json!({ "name": name, "labels": labels, "annotations": { "operator.tekton.dev/last-applied-hash": "1" } });
        let set = json!({ "apiVersion": component["apiVersion"], "kind": SET, "metadata": metadata, "spec": { "manifests": listed } });
        let set = create(space, set, Some(&component)).await;
        for object in listed {
            let owner = if object["kind"] == CRD {
                &component
            } else {
                &set
            };
            space
                .delete("ConfigMap", object["metadata"]["name"].as_str().unwrap())
                .await;
            create(space, object, Some(owner)).await;
        }
    }
}

/// Its pods differ from Fleetward's, as the operator's do.
fn deployment(name: &str) -> Value {
    let labels = json!({ "app.kubernetes.io/name": name });
    let pod = json!({ "containers": [{ "name": "main", "image": "operator.test/main:v1.0.0" }] });
    let spec = json!({ "replicas": 1, "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "namespace": NAMESPACE, "name": name }, "spec": spec })
}

/// Two components list it, and the operator lets the last have its way.
fn logging(of: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": NAMESPACE, "name": "config-logging" }, "data": { "of": of } })
}

async fn as_the_operator(space: &Space) {
    for kind in fleetward_tekton::add_to(Drivers::default()).iter() {
        create(space, (kind.info.crds)().remove(0), None).await;
    }
    // The operator passes a section on in its own spelling.
    let with_memory = |memory| {
        let container =
            json!({ "name": CONTROLLER, "resources": { "limits": { "memory": memory } } });
        json!({ "options": { "deployments": { CONTROLLER: { "spec": { "template": { "spec": { "containers": [container] } } } } } } })
    };
    let spec = json!({ "pipeline": with_memory("1024Mi"), "trigger": { "disabled": true }, "result": { "disabled": true }, "chain": { "generateSigningSecret": true } });
    let config = create(space, instance(CONFIG, "", spec), None).await;
    create(
        space,
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } }),
        Some(&config),
    )
    .await;
    let sets = vec![
        (
            "pipeline-main-static-x1",
            "main",
            vec![
                crate::support::crd("Widget", "Namespaced"),
                logging("pipelines"),
            ],
        ),
        (
            "pipeline-main-deployment-x2",
            "main",
            vec![deployment(CONTROLLER), deployment(PROXY)],
        ),
    ];
    install(space, (PIPELINE, &config), with_memory("1Gi"), sets).await;
    let key = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "namespace": NAMESPACE, "name": "signing-secrets" }, "data": { "cosign.key": "a2V5" } });
    let sets = vec![
        (
            "chain-x3",
            "chain",
            vec![logging("chains"), deployment(WORKLOADS[2])],
        ),
        ("chain-secret-x4", "chain-secret", vec![key]),
    ];
    install(
        space,
        ("TektonChain", &config),
        json!({ "generateSigningSecret": true }),
        sets,
    )
    .await;
}

async fn pods(space: &Space) -> Vec<Value> {
    let mut found = Vec::new();
    for name in WORKLOADS {
        let workload = space.get("Deployment", name).await.unwrap();
        found.push(json!([uid(&workload), workload["spec"]["template"]]));
    }
    found
}

async fn until_data_has_no_owner(space: &Space) {
    for (kind, name) in [
        (CRD, RUNS),
        ("Namespace", NAMESPACE),
        ("Secret", "signing-secrets"),
    ] {
        space
            .until(kind, name, |it| it["metadata"]["ownerReferences"].is_null())
            .await;
    }
}

#[tokio::test]
async fn what_holds_data_loses_its_owners_even_if_the_takeover_is_held_up() {
    let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
    let mirror = mirror(&mut fleet, &[]).await;
    let space = fleet.members[0].space(NAMESPACE);
    as_the_operator(&space).await;
    choose(&space, CONFIG, Some("typo")).await;
    let before = pods(&space).await;
    fleet.launch(&[], 1).await;
    crate::support::until(
        "all are seen",
        async || fleet.instances().await,
        |it| it.len() == 7,
    )
    .await;
    fleet.cli(&["adopt", "--cluster", "east", "--yes"]).await;
    until_reason(&space, PIPELINE, "SourceFailed").await;
    until_data_has_no_owner(&space).await;

    for (path, text) in releases::files("1.0.0") {
        mirror.put(&path, text);
    }
    choose(&space, CONFIG, None).await;
    until_settled(&fleet).await;
    assert_eq!(pods(&space).await, before);
    until_data_has_no_owner(&space).await;
}

#[tokio::test]
async fn only_adopt_takes_the_parents_and_it_restarts_no_pod_and_keeps_the_key() {
    let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
    let _mirror = mirror(&mut fleet, &["1.0.0", "1.1.0"]).await;
    let space = fleet.members[0].space(NAMESPACE);
    as_the_operator(&space).await;
    let before = pods(&space).await;
    fleet.launch(&["--manage-existing"], 1).await;
    let is_installer_alone = |all: &Vec<Instance>| {
        let is_right = |it: &Instance| {
            if it.kind == SET {
                it.state() == State::Ready
            } else {
                it.reason == "ForeignCrd"
            }
        };
        all.len() == 7 && all.iter().all(is_right)
    };
    crate::support::until(
        "the sets are ours",
        async || fleet.instances().await,
        is_installer_alone,
    )
    .await;

    let adopted = fleet.cli(&["adopt", "--cluster", "east", "--yes"]).await;
    assert!(
        adopted.succeeded && !adopted.stderr.contains("warning"),
        "{adopted:#?}"
    );
    until_reason(&space, CONFIG, "Ready").await;
    until_settled(&fleet).await;
    assert_eq!(pods(&space).await, before);
    assert!(
        until_reason(&space, PIPELINE, "Ready")
            .await
            .contains("proxy webhook is kept")
    );
    space
        .until("ConfigMap", "config-logging", |it| {
            it["data"]["of"] == "pipelines"
        })
        .await;
    assert!(space.list("NetworkPolicy").await.is_empty());
    let set = space.get(SET, "pipeline-main-static-x1").await.unwrap();
    assert_eq!(
        set["metadata"]["labels"]["operator.tekton.dev/release-version"],
        "v0.76.0"
    );
    assert_eq!(
        space.get(SET, "chain-secret-x4").await.unwrap()["spec"]["manifests"],
        json!([])
    );
    assert_eq!(
        space.get("Secret", "signing-secrets").await.unwrap()["data"],
        json!({ "cosign.key": "a2V5" })
    );
    until_data_has_no_owner(&space).await;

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
    until_reason(&space, CONFIG, "Ready").await;
    assert_eq!(pods(&space).await, before);
    choose(&space, CONFIG, Some("pipeline=1.1.0")).await;
    space
        .until("Deployment", CONTROLLER, |it| image(it).ends_with("1.1.0"))
        .await;
    until_reason(&space, CONFIG, "Ready").await;
    assert_eq!(pods(&space).await[1..], before[1..]);

    let released = fleet.cli(&["release", "--cluster", "east", "--yes"]).await;
    assert!(released.succeeded, "{released:#?}");
    assert!(
        fleet
            .instances()
            .await
            .iter()
            .all(|it| it.reason == "ClusterReleased")
    );
    let place = |kind| released.stdout.find(kind).unwrap();
    assert!(
        place(CONFIG) < place(PIPELINE) && place(PIPELINE) < place(SET),
        "{released:#?}"
    );
}
