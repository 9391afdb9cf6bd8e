//! Kubeconfigs come, change and go under a running hub.

use std::fs;

use fleetward_api::v1::{ClusterState, State};
use fleetward_sandbox::TcpProxy;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{INSTANCES, accounts, settled, unbound_at, until_no_strays};
use crate::support::{Fleet, Member, Space, until};

#[tokio::test]
async fn credentials_rotate_in_the_kubeconfig_or_its_token_file_and_nothing_moves() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.launch(&[], 2).await;
    let (space, member) = (settled(&fleet, &["w1", "w2"]).await, &fleet.members[0]);
    let before = Fleet::ledger(member).await;

    let extended = json!({ "rules": extended_rules(&space).await });
    let token_file = fleet.path("cluster-token");
    for account in ["inline", "from-file", "rotated"] {
        let token = member.grant(&space, account, "cluster-admin").await;
        fs::write(&token_file, &token).unwrap();
        let user = if account == "inline" {
            json!({ "token": token })
        } else {
            json!({ "tokenFile": token_file })
        };
        // The hub keeps putting the workers' role right, and signs that with its name.
        let damage = async || {
            space
                .edit("ClusterRole", "fleetward-worker", &extended)
                .await
        };
        damage().await;
        fleet.write_kubeconfig("east", &member.kubeconfig_as(user).to_string());
        let has_written = async || {
            damage().await;
            member
                .writes()
                .iter()
                .any(|write| write.user.ends_with(&format!(":{account}")) && write.succeeded())
        };
        until("the hub uses the new credentials", has_written, |written| {
            *written
        })
        .await;
    }
    fleet.resync(&space).await;
    assert_eq!(Fleet::ledger(member).await, before);
}

/// The workers' rules, and one more.
async fn extended_rules(space: &Space) -> Value {
    let mut rules = space.get("ClusterRole", "fleetward-worker").await.unwrap()["rules"].take();
    rules
        .as_array_mut()
        .unwrap()
        .push(json!({ "apiGroups": [""], "resources": ["pods"], "verbs": ["get"] }));
    rules
}

#[tokio::test]
async fn a_kubeconfig_that_lacks_a_permission_gets_a_status_that_names_it() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let space = fleet.members[0].namespace("limited").await;
    let role = |rules: Value| json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": "limited" }, "rules": rules });
    let all_of =
        |groups: &[&str]| json!([{ "apiGroups": groups, "resources": ["*"], "verbs": ["*"] }]);
    space
        .apply(role(all_of(&[
            "",
            "rbac.authorization.k8s.io",
            "apiextensions.k8s.io",
            "jaegertracing.io",
        ])))
        .await;
    let token = fleet.members[0].grant(&space, "hub", "limited").await;
    fleet.write_kubeconfig(
        "east",
        &fleet.members[0]
            .kubeconfig_as(json!({ "token": token }))
            .to_string(),
    );
    fleet.start_hub(&[]);
    fleet.start_worker("w1");

    let lacks = r#"cannot create resource "subjectaccessreviews""#;
    fleet
        .until_cluster("east", |cluster| {
            cluster.state() == ClusterState::Failed && cluster.message.contains(lacks)
        })
        .await;
    space.apply(role(all_of(&["*"]))).await;
    fleet.until_placed(1).await;
    assert!(!fleet.logs().contains(&token));
}

#[tokio::test]
async fn a_cluster_is_added_survives_a_half_written_file_and_keeps_its_workloads_when_removed() {
    let mut fleet = Fleet::over(join_all(["first", "second"].map(Member::pooled)).await);
    let path = fleet.path("kubeconfigs/second.yaml");
    let whole = fs::read_to_string(&path).unwrap();
    fs::remove_file(&path).unwrap();
    fleet.start_hub(&[]);
    fleet.start_worker("w1");
    fleet
        .until_cluster("first", |cluster| cluster.unassigned_slots == 0)
        .await;

    fleet.write_kubeconfig("second", &whole);
    let space = fleet.populate(2).await.remove(1);
    fleet.until_ready_on(4, &["w1"]).await;
    let before = Fleet::ledger(&fleet.members[1]).await;

    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    fleet
        .until_cluster("second", |cluster| cluster.message.contains("second.yaml"))
        .await;
    space.delete_and_await_repair("Deployment", "app00").await;
    fs::write(&path, &whole).unwrap();
    fleet
        .until_cluster("second", |cluster| cluster.state() == ClusterState::Ready)
        .await;
    assert_eq!(Fleet::ledger(&fleet.members[1]).await, before);

    fs::remove_file(&path).unwrap();
    until(
        "it is gone",
        async || fleet.clusters().await,
        |clusters| clusters.len() == 1,
    )
    .await;
    assert!(Fleet::ledger(&fleet.members[1]).await.members.is_empty());
    until_no_strays(&fleet.members[1]).await;
    fleet.until_ready_on(2, &["w1"]).await;
    assert_eq!(space.list("Deployment").await.len(), 2);
}

#[tokio::test]
async fn two_kubeconfigs_for_one_cluster_manage_it_once_and_either_can_go() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let detour = TcpProxy::start(fleet.members[0].address()).await.unwrap();
    fleet.write_kubeconfig(
        "twin",
        &fleet.members[0].hub_kubeconfig_via(detour.address()),
    );
    fleet.launch(&[], 1).await;
    settled(&fleet, &["w1"]).await;
    let twin = fleet
        .until_cluster("twin", |cluster| cluster.state() == ClusterState::Failed)
        .await;
    assert!(twin.message.contains("same cluster as east"), "{twin:?}");

    fs::remove_file(fleet.path("kubeconfigs/east.yaml")).unwrap();
    fleet
        .until_cluster("twin", |cluster| {
            cluster.instances.unwrap().ready as usize == INSTANCES
        })
        .await;
    assert_eq!(fleet.instances().await.len(), INSTANCES);
}

#[tokio::test]
async fn names_can_swap_clusters_and_a_cluster_that_loses_its_name_has_its_workers_revoked() {
    let fleet = Fleet::start(&["one", "two"], 1).await;
    let point = async |name: &str, member: &Member| {
        fleet.write_kubeconfig(name, &member.hub_kubeconfig_via(member.address()));
        // Only the cluster has this instance, so it shows which one the name stands for.
        let mut space = member.namespace("apps").await;
        space.jaeger("app", &json!({})).await;
        space.cluster = name.into();
        fleet
            .until_instance(&space, "app", |listed| listed.state() == State::Ready)
            .await;
    };
    let [first, second] = [&fleet.members[0], &fleet.members[1]];
    tokio::join!(point("one", second), point("two", first));

    fs::remove_file(fleet.path("kubeconfigs/two.yaml")).unwrap();
    until(
        "it is gone",
        async || fleet.clusters().await,
        |clusters| clusters.len() == 1,
    )
    .await;
    let [account] = accounts(&Fleet::ledger(second).await).try_into().unwrap();
    point("one", first).await;
    let unbound = async || unbound_at(&second.writes(), &account);
    until("the account is revoked", unbound, Option::is_some).await;
}
