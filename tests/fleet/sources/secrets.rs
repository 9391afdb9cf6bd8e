//! Clusters from Secrets in a management cluster.

use std::{fs, path::Path};

use fleetward_api::v1::{ClusterInfo, ClusterState};
use fleetward_sandbox::{ApiProxy, proxy::Request};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{cluster_of, run_on, until_failed};
use crate::support::{Fleet, Member, until};

fn secret(name: &str, data: &Value) -> Value {
    let metadata = json!({ "name": name, "labels": { "fleet": "ours" } });
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data })
}

fn flux(name: &str, kubeconfig: &Value) -> Value {
    secret(name, &json!({ "value.yaml": kubeconfig.to_string() }))
}

pub fn cluster_api(name: &str, value: &str) -> Value {
    let mut secret = secret(name, &json!({ "value": value }));
    secret["type"] = "cluster.x-k8s.io/secret".into();
    secret["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"] = "west".into();
    secret
}

fn argo(member: &Member) -> Value {
    let mut kubeconfig = member.kubeconfig();
    let cluster = cluster_of(&mut kubeconfig).take();
    let config = json!({
        "bearerToken": kubeconfig["users"][0]["user"]["token"],
        "tlsClientConfig": { "insecure": false, "caData": cluster["certificate-authority-data"] },
    });
    let data =
        json!({ "name": member.name, "server": cluster["server"], "config": config.to_string() });
    let mut secret = secret("argo", &data);
    secret["metadata"]["labels"]["argocd.argoproj.io/secret-type"] = "cluster".into();
    secret
}

/// Waits until exactly these clusters are listed, all ready.
async fn until_clusters(fleet: &Fleet, names: &[&str]) {
    let are_they = |listed: &Vec<ClusterInfo>| {
        listed.iter().map(|it| &it.name).eq(names)
            && listed.iter().all(|it| it.state() == ClusterState::Ready)
    };
    let list = async || fleet.clusters().await;
    until(&format!("the clusters are {names:?}"), list, are_they).await;
}

async fn until_logged(fleet: &Fleet, text: &str) {
    let log = async || fleet.process("hub").log();
    until("it is logged", log, |log| log.contains(text)).await;
}

#[tokio::test]
async fn secrets_of_each_form_are_followed_beside_files_and_a_failed_list_removes_nothing() {
    let mut fleet = Fleet::over(join_all(["east", "west"].map(Member::pooled)).await);
    fs::remove_file(fleet.path("kubeconfigs/west.yaml")).unwrap();
    let [first, second, other] = ["capi", "argo", "other"].map(|it| fleet.members[0].namespace(it));
    let (first, second, other) = tokio::join!(first, second, other);
    let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
    let management = fleet.path("management.yaml");
    fs::write(
        &management,
        fleet.members[0].hub_kubeconfig_via(proxy.address()),
    )
    .unwrap();
    let west = fleet.members[1].kubeconfig();
    first
        .apply(cluster_api("west-kubeconfig", &west.to_string()))
        .await;
    first.apply(cluster_api("west-ca", "marker")).await;
    other.apply(flux("elsewhere", &west)).await;
    let mut unselected = flux("unselected", &west);
    unselected["metadata"]["labels"] = json!({});
    first.apply(unselected).await;
    let flags = [
        &*format!("--secrets-namespace={}", first.namespace),
        &format!("--secrets-namespace={}", second.namespace),
        &format!("--secrets-kubeconfig={management}"),
        "--secrets-selector=fleet=ours",
    ];
    fleet.launch(&flags, 1).await;
    until_clusters(&fleet, &["east", "west"]).await;
    let space = fleet.populate(1).await.remove(1);
    fleet.until_ready_on(2, &["w1"]).await;
    let slots = Fleet::ledger(&fleet.members[1]).await.slots;

    // A later Secret gets a name only once the earlier one has gone.
    second.apply(flux("east", &west)).await;
    let clash = format!("east@{}/east", second.namespace);
    until_failed(&fleet, &clash, "taken by a kubeconfig file").await;
    second.delete("Secret", "east").await;
    first.apply(flux("west-later", &west)).await;
    let rename = json!({ "metadata": { "annotations": { "fleetward.io/cluster-name": "west" } } });
    first.edit("Secret", "west-later", &rename).await;
    let clash = format!("west@{}/west-later", first.namespace);
    until_failed(&fleet, &clash, "/west-kubeconfig").await;
    first.delete("Secret", "west-kubeconfig").await;
    until_clusters(&fleet, &["east", "west"]).await;

    // A plugin is refused, and the workers go on.
    let ran = fleet.path("plugin-ran");
    let reply = json!({ "status": west["users"][0]["user"] }).to_string();
    let exec = json!({ "command": "sh", "args": ["-c", r#"touch "$0"; echo "$1""#, ran, reply] });
    let with_plugin = fleet.members[1].kubeconfig_as(json!({ "exec": exec }));
    first.apply(flux("west-later", &with_plugin)).await;
    until_failed(
        &fleet,
        "west",
        "an exec plugin, which a Secret may have only with",
    )
    .await;
    space.delete_and_await_repair("Deployment", "app00").await;
    let check = [&["check"], &flags[..]].concat();
    run_on(&fleet, &check)
        .await
        .assert_fails_with(&["found 1 problem"]);
    assert!(!Path::new(&ran).exists());
    let allowed = run_on(&fleet, &[&check[..], &["--secrets-allow-unsafe"]].concat()).await;
    assert!(
        allowed.succeeded && Path::new(&ran).exists(),
        "{allowed:#?}"
    );
    second.apply(argo(&fleet.members[1])).await;
    first.delete("Secret", "west-later").await;
    until_clusters(&fleet, &["east", "west"]).await;

    // While the Secrets cannot be listed, files are followed and nothing is removed.
    let is_of_secrets = |request: &Request| request.path().ends_with("/secrets");
    let outage = proxy.answer(is_of_secrets, 403);
    proxy.expire_watches(is_of_secrets);
    until_logged(&fleet, "cannot watch secrets").await;
    fs::remove_file(fleet.path("kubeconfigs/east.yaml")).unwrap();
    until_clusters(&fleet, &["west"]).await;
    // Nor does a hub that starts meanwhile dismiss the workers of clusters that it has not seen.
    fleet.start_hub(&flags);
    until_logged(&fleet, "cannot watch secrets").await;
    space.delete_and_await_repair("Deployment", "app00").await;
    drop(outage);
    fleet.until_ready_on(1, &["w1"]).await;
    assert_eq!(Fleet::ledger(&fleet.members[1]).await.slots, slots);

    second.delete("Secret", "argo").await;
    until_clusters(&fleet, &[]).await;
    assert!(Fleet::ledger(&fleet.members[1]).await.members.is_empty());
    let token = west["users"][0]["user"]["token"].as_str().unwrap();
    assert!(!fleet.logs().contains(token));
}
