//! A Secret claims a running cluster's name, or its cluster, and then the hub changes.

use std::fs;

use fleetward_api::v1::ClusterState;
use fleetward_sandbox::TcpProxy;
use futures::future::join_all;
use serde_json::json;

use crate::support::{Fleet, Member, Space, command, run};

async fn describe_cluster(space: &Space, secret: &str, kubeconfig: &str) {
    let (metadata, data) = (json!({ "name": secret }), json!({ "value": kubeconfig }));
    space
        .apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data }))
        .await;
}

#[tokio::test]
async fn a_name_stays_with_the_cluster_that_has_it_when_the_hub_changes() {
    let mut fleet = Fleet::over(join_all(["east", "attic"].map(Member::pooled)).await);
    for name in ["east", "attic"] {
        fs::remove_file(fleet.path(&format!("kubeconfigs/{name}.yaml"))).unwrap();
    }
    let (east, attic) = (&fleet.members[0], &fleet.members[1]);
    let proxy = TcpProxy::start(east.address()).await.unwrap();
    let (space, management) = (attic.namespace("secrets").await, fleet.path("management"));
    fs::write(&management, attic.admin_kubeconfig()).unwrap();
    // If both are made within one second, the name that sorts first counts as the older.
    describe_cluster(&space, "attic", &attic.kubeconfig().to_string()).await;
    describe_cluster(&space, "east", &east.hub_kubeconfig_via(proxy.address())).await;
    let direct = east.kubeconfig().to_string();
    let flags = [
        &*format!("--secrets-namespace={}", space.namespace),
        &format!("--secrets-kubeconfig={management}"),
    ];
    fleet.launch(&flags, 1).await;
    let apps = fleet.members[0].namespace("apps").await;
    apps.jaeger("app", &json!({})).await;
    fleet.until_ready_on(1, &["w1"]).await;
    let before = Fleet::ledger(&fleet.members[0]).await;

    let rename = json!({ "metadata": { "annotations": { "fleetward.io/cluster-name": "east" } } });
    space.edit("Secret", "attic", &rename).await;
    let loser = format!("east@{}/attic", space.namespace);
    let has_lost = async |fleet: &Fleet| {
        let taken = format!("taken by Secret {}/east", space.namespace);
        fleet
            .until_cluster(&loser, |it| it.message.contains(&taken))
            .await;
        fleet.until_ready_on(1, &["w1"]).await;
        assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
    };
    has_lost(&fleet).await;
    fleet.start_hub(&flags);
    has_lost(&fleet).await;
    let check = run(command(&[&["check"], &flags[..]].concat())).await;
    assert!(check.stdout.contains(&loser), "{check:#?}");

    // While the holder cannot be asked, nobody gets the name.
    fleet.kill("hub").await;
    proxy.cut();
    fleet.start_hub(&flags);
    let doubted = fleet
        .until_cluster("east", |it| it.message.contains("cannot be asked"))
        .await;
    assert!(doubted.uncounted && doubted.state() == ClusterState::Failed);
    proxy.heal();
    has_lost(&fleet).await;

    // Nor does the cluster pass to another name that sorts first.
    space.delete("Secret", "attic").await;
    describe_cluster(&space, "aaa", &direct).await;
    fleet.start_hub(&flags);
    fleet
        .until_cluster("aaa", |it| it.message.contains("the same cluster as east"))
        .await;
    fleet.until_ready_on(1, &["w1"]).await;
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
}
