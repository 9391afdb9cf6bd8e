//! Tenants' rollouts, and clusters that could have labelled themselves.

use fleetward_api::v1::{
    RolloutClusterState::{Healthy, Ignored, Unavailable},
    RolloutPhase::{Complete, Halted},
};
use serde_json::{Value, json};

use super::rig::{NAMESPACE, ROLLOUT, Rig, SET, standing};
use crate::{
    access::{callers, token_of},
    support::{
        Output,
        objects::{config_map, declared, namespace, secret},
    },
};

const TENANTS: &str = "tenants:
- { name: red, namespaces: [red], clusters: [stage, prod-a], rollouts: true }
- { name: blue, namespaces: [blue] }
";

/// Runs the command of these `words` as `caller`.
async fn call(rig: &Rig, caller: &str, words: &str) -> Output {
    let file = rig.path(caller);
    std::fs::write(&file, token_of(caller)).unwrap();
    let args: Vec<_> = words.split(' ').chain(["--token-file", &file]).collect();
    rig.cli(&args).await
}

#[tokio::test]
async fn a_tenants_rollout_reaches_only_its_clusters_and_is_confined_there() {
    let mut rig = Rig::over(&["stage", "prod-a", "prod-b"]).await;
    let file = rig.write_tenants(&format!(
        "{TENANTS}{}",
        callers(&["admin", "red-admin", "red-operator", "blue-admin"])
    ));
    rig.0.token = Some(token_of("admin").into());
    rig.0.launch(&["--tenants", &file], 1).await;
    for (cluster, name) in [("stage", "red"), ("stage", "blue"), ("prod-b", "red")] {
        rig.system(cluster).apply(namespace(name)).await;
    }
    let spec = |resources: Value| json!({ "clusters": "*", "resources": resources, "waves": [{ "name": "all", "approval": true }], "maxConcurrent": 2 });
    let app = declared(
        ROLLOUT,
        "app",
        &spec(json!([config_map("app", &json!({}))])),
    );
    for tenant in ["red", "blue"] {
        rig.members[0].space(tenant).apply(app.clone()).await;
    }
    assert_eq!(
        rig.until_phase("blue/app", 0, Halted).await.reason,
        "Confined"
    );
    rig.until("red/app", |it| !it.gates.is_empty()).await;

    let call = async |caller, words| call(&rig, caller, words).await;
    call("blue-admin", "rollout approve app -n red --wave all")
        .await
        .assert_fails_with(&["no rollout red/app"]);
    call("red-operator", "rollout approve app -n red --wave all")
        .await
        .assert_fails_with(&["admin"]);
    let listed = call("red-operator", "get rollouts -o json").await.json();
    assert_eq!(
        listed["rollouts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["namespace"])
            .collect::<Vec<_>>(),
        ["red"]
    );
    assert!(
        call("red-admin", "rollout approve app -n red --wave all")
            .await
            .succeeded
    );
    assert!(
        call("red-operator", "rollout history app -n red")
            .await
            .stdout
            .contains("approved by red-admin")
    );
    assert!(
        rig.logs()
            .lines()
            .any(|it| it.contains("ApproveRollout") && it.contains("red-admin"))
    );

    let skipped = rig
        .until("red/app", |it| {
            it.phase() == Complete && standing(it, "prod-a") == Some((0, Unavailable))
        })
        .await;
    assert_eq!(
        (
            skipped.clusters,
            rig.member("prod-b").space("red").get(SET, "app").await
        ),
        (2, None)
    );
    assert_eq!(rig.system("prod-a").get("Namespace", "red").await, None);
    rig.system("prod-a").apply(namespace("red")).await;
    rig.until("red/app", |it| standing(it, "prod-a") == Some((1, Healthy)))
        .await;

    let mut foreign = config_map("foreign", &json!({}));
    foreign["metadata"]["namespace"] = NAMESPACE.into();
    rig.members[0]
        .space("red")
        .apply(declared(ROLLOUT, "app", &spec(json!([foreign]))))
        .await;
    let plan = call("red-admin", "rollout plan app -n red").await;
    assert!(
        !plan.succeeded && plan.stdout.contains("foreign"),
        "{plan:#?}"
    );
    assert!(
        call("red-admin", "rollout approve app -n red --wave all")
            .await
            .succeeded
    );
    rig.members[0]
        .space("red")
        .until_condition(SET, "app", "Confined")
        .await;
    assert_eq!(rig.home().get("ConfigMap", "foreign").await, None);
}

#[tokio::test]
async fn a_cluster_whose_secret_anyone_could_have_written_gets_nothing_until_it_is_trusted() {
    let mut rig = Rig::over(&["stage", "prod-a"]).await;
    let kubeconfig = std::fs::read_to_string(rig.path("kubeconfigs/prod-a.yaml")).unwrap();
    std::fs::remove_file(rig.path("kubeconfigs/prod-a.yaml")).unwrap();
    let space = rig.members[0].namespace("teams").await;
    let mut stored = secret("prod-a", &json!({ "value": kubeconfig }));
    stored["metadata"]["labels"] = json!({ "fleetward.io/cluster": "true", "env": "prod" });
    space.apply(stored).await;
    std::fs::write(rig.path("admin"), rig.members[0].admin_kubeconfig()).unwrap();
    let flags = [
        format!("--secrets-kubeconfig={}", rig.path("admin")),
        format!("--secrets-namespace={}", space.namespace),
        format!("--trusted-secrets-namespace={}", space.namespace),
    ];
    let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
    rig.0.launch(&flags[..2], 1).await;
    rig.declare(
        "app",
        &json!({ "clusters": "*", "resources": [config_map("app", &json!({}))] }),
    )
    .await;
    let ignored = rig.until_phase("app", 1, Complete).await;
    assert_eq!(
        ignored
            .other_clusters
            .iter()
            .map(fleetward_api::v1::RolloutCluster::state)
            .collect::<Vec<_>>(),
        [Ignored]
    );
    assert_eq!(rig.system("prod-a").get(SET, "app").await, None);

    rig.stop("hub").await;
    rig.0.start_hub(&flags);
    rig.until("app", |it| it.healthy == 2).await;
}
