//! Clusters' labels, and selecting by them and by globs.

use std::fs;

use fleetward_api::v1::{self, State, worker_client::WorkerClient};
use fleetward_sandbox::{ApiProxy, process::Guarded, proxy::Request};
use futures::future::join_all;
use serde_json::json;
use tonic::Code;

use super::{run_on, secrets::cluster_api};
use crate::{
    access::{callers, token_of},
    support::{Fleet, Member, command, crd, until},
};

const PROD_EAST: &str = "clusters:
- { name: '*', labels: { env: staging } }
- { name: 'e*', labels: { env: prod } }";

/// Writes the labels file, and returns the flag that names it.
fn write_labels(fleet: &Fleet, text: &str) -> String {
    let path = fleet.path("labels.yaml");
    fs::write(&path, text).unwrap();
    format!("--cluster-labels={path}")
}

/// The clusters of the rows that a command prints as JSON under `list`.
async fn clusters_in(fleet: &Fleet, words: &str, list: &str, pointer: &str) -> Vec<String> {
    let args: Vec<_> = words.split(' ').chain(["-o", "json"]).collect();
    let reply = fleet.cli(&args).await.json();
    let rows = reply[list].as_array().unwrap().iter();
    let cluster = |row: &serde_json::Value| row.pointer(pointer).unwrap().as_str().unwrap().into();
    let mut clusters: Vec<String> = rows.map(cluster).collect();
    clusters.dedup();
    clusters
}

async fn until_label(fleet: &Fleet, cluster: &str, key: &str, value: Option<&str>) {
    let has_it = |it: &v1::ClusterInfo| {
        it.labels_error.is_empty() && it.labels.get(key).map(String::as_str) == value
    };
    fleet.until_cluster(cluster, has_it).await;
}

#[tokio::test]
async fn labels_and_globs_choose_clusters_in_every_command() {
    let mut fleet = Fleet::over(join_all(["east", "west"].map(Member::pooled)).await);
    let flag = write_labels(&fleet, PROD_EAST);
    fleet.launch(&[&flag], 1).await;
    fleet.populate(1).await;
    fleet.until_ready_on(2, &["w1"]).await;

    for filter in [
        "-l env=prod",
        "--cluster e?st",
        "--cluster *st -l env!=staging",
        "-l fleetward.io/name=east",
    ] {
        for (words, list, pointer) in [
            ("get clusters", "clusters", "/name"),
            ("get instances", "instances", "/cluster"),
            ("wait", "instances", "/cluster"),
            ("resync --wait", "results", "/instance/cluster"),
            ("pause --dry-run", "results", "/instance/cluster"),
            ("release --dry-run", "results", "/instance/cluster"),
        ] {
            let words = format!("{words} {filter}");
            assert_eq!(
                clusters_in(&fleet, &words, list, pointer).await,
                ["east"],
                "{words}"
            );
        }
    }
    let status = fleet
        .cli(&["status", "-l", "env=prod", "-o", "json"])
        .await
        .json();
    assert_eq!(
        (&status["clusters"], &status["instances"]["total"]),
        (&json!(1), &json!(1))
    );
    let workers = fleet
        .cli(&["get", "workers", "-l", "env=prod", "-o", "json"])
        .await;
    assert_eq!(workers.json()["workers"][0]["slots"], 64);
    let described = fleet.cli(&["describe", "-l", "env=staging"]).await.stdout;
    assert!(
        described.contains("west") && !described.contains("east"),
        "{described}"
    );
    let table = fleet
        .cli(&["get", "clusters", "--show-labels"])
        .await
        .stdout;
    assert!(table.contains("env=prod,fleetward.io/name=east"), "{table}");
    let forgetful = run_on(&fleet, &["uninstall", "-l", "env!=prod", "--dry-run"]).await;
    forgetful.assert_fails_with(&["no cluster has the label env", "--cluster-labels"]);
    let planned = run_on(
        &fleet,
        &["uninstall", &flag, "-l", "env=staging", "--dry-run"],
    )
    .await;
    assert!(
        planned.stdout.contains("west") && !planned.stdout.contains("east"),
        "{planned:#?}"
    );

    assert!(
        fleet
            .cli(&["pause", "-l", "env in (staging, test)"])
            .await
            .succeeded
    );
    let states: Vec<_> = fleet
        .instances()
        .await
        .iter()
        .map(v1::Instance::state)
        .collect();
    assert_eq!(states, [State::Ready, State::Paused]);

    // A worker takes a glob, and refuses what only the hub can answer.
    let address = format!("http://{}", fleet.workers().await[0].address);
    let mut worker = WorkerClient::connect(address).await.unwrap();
    let request = |cluster: &str, labels: &str| v1::ListInstancesRequest {
        cluster: cluster.into(),
        cluster_selector: labels.into(),
        ..Default::default()
    };
    let listed = worker
        .list_instances(request("w*", ""))
        .await
        .unwrap()
        .into_inner();
    assert!(listed.instances.iter().map(|it| &it.cluster).eq(["west"]));
    let refusal = worker
        .list_instances(request("", "env=prod"))
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidArgument);
}

#[tokio::test]
async fn a_filter_that_matches_no_cluster_fails_every_command() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.launch(&[&write_labels(&fleet, PROD_EAST)], 1).await;
    for words in [
        "status",
        "get instances",
        "get instances -w",
        "get workers",
        "describe",
        "diff",
        "resync",
        "pause",
        "resume",
        "adopt",
        "release",
        "upgrade",
    ] {
        for (filter, problem) in [
            ("--cluster eats", r#"there is no cluster named "eats""#),
            ("--cluster prod-*", r#"nothing matches cluster "prod-*""#),
            ("-l env=prd", r#"nothing matches cluster labels "env=prd""#),
            ("-l !env:prod", "is not a label's key"),
        ] {
            let args: Vec<_> = words.split(' ').chain(filter.split(' ')).collect();
            fleet.cli(&args).await.assert_fails_with(&[problem]);
        }
    }
}

#[tokio::test]
async fn a_watch_follows_an_edit_of_the_file_and_a_bad_edit_changes_no_label() {
    let mut fleet = Fleet::over(join_all(["east", "west"].map(Member::pooled)).await);
    let flag = write_labels(&fleet, PROD_EAST);
    fleet.launch(&[&flag], 1).await;
    fleet.populate(1).await;
    fleet.until_ready_on(2, &["w1"]).await;
    let hub = fleet.hub_address().to_string();
    let words = ["get", "instances", "-w", "-l", "env=prod", "--hub", &hub];
    let watch = Guarded::spawn(command(&words), fleet.path("watch.log")).unwrap();
    let shows = async |cluster: &str, state: &str| {
        let has_row = |log: &String| {
            log.lines()
                .any(|it| it.starts_with(cluster) && it.contains(state))
        };
        until("the watch shows it", async || watch.log(), has_row).await
    };
    assert!(!shows("east", "Ready").await.contains("west"));

    write_labels(&fleet, &PROD_EAST.replace("e*", "w*"));
    shows("west", "Ready").await;
    shows("east", "Deleted").await;

    write_labels(&fleet, "clusters:\n- { name: '*', lables: {} }");
    let status = async || fleet.cli(&["status"]).await.stdout;
    until("the edit is refused", status, |it| {
        it.contains("labels.yaml: line 2: unknown field")
    })
    .await;
    let prod = clusters_in(&fleet, "get clusters -l env=prod", "clusters", "/name").await;
    assert_eq!(prod, ["west"]);
    for words in [
        &["check", &flag][..],
        &["hub", &flag, "--listen=127.0.0.1:0", "--http=127.0.0.1:0"],
    ] {
        let output = run_on(&fleet, words).await;
        let said = output.stdout + &output.stderr;
        assert!(
            !output.succeeded && said.contains("labels.yaml: line 2"),
            "{said}"
        );
    }

    write_labels(&fleet, "clusters: [{ name: 'prod-*', labels: {} }]");
    let checked = run_on(&fleet, &["check", &flag]).await;
    assert!(
        checked.succeeded && checked.stdout.contains("matches no cluster"),
        "{checked:#?}"
    );
}

#[tokio::test]
async fn a_tenant_learns_nothing_of_a_cluster_that_is_not_its_own() {
    let mut fleet = Fleet::over(join_all(["east", "west"].map(Member::pooled)).await);
    let tenants = "tenants: [{ name: shop, namespaces: [shop], clusters: [west] }]";
    let tenants = fleet.write_tenants(&format!(
        "{tenants}\n{}",
        callers(&["admin", "shop-viewer"])
    ));
    fleet.token = Some(token_of("admin").into());
    let flag = write_labels(&fleet, PROD_EAST);
    fleet.launch(&[&flag, "--tenants", &tenants], 1).await;

    fleet.token = Some(token_of("shop-viewer").into());
    let list = async |cluster: &str, labels: &str| {
        let request = v1::ListClustersRequest {
            cluster: cluster.into(),
            cluster_selector: labels.into(),
        };
        match fleet.client().await.list_clusters(request).await {
            Ok(reply) => Ok(reply.into_inner().clusters.len()),
            Err(status) => Err((status.code(), status.message().replace(cluster, ""))),
        }
    };
    assert_eq!(list("*", "env").await, Ok(1));
    assert_eq!(list("east", "").await, list("north", "").await);
    assert_eq!(list("*", "env=prod").await.unwrap_err().0, Code::NotFound);
}

#[tokio::test]
async fn labels_come_from_secrets_and_cluster_api_and_no_selector_guesses_at_unread_ones() {
    let (home, west) = tokio::join!(Member::dedicated("east"), Member::pooled("west"));
    let mut fleet = Fleet::over(vec![home, west]);
    fs::remove_file(fleet.path("kubeconfigs/west.yaml")).unwrap();
    let space = fleet.members[0].namespace("capi").await;
    let mut definition = crd("Cluster", "Namespaced");
    definition["metadata"] = json!({ "name": "clusters.cluster.x-k8s.io" });
    definition["spec"]["group"] = "cluster.x-k8s.io".into();
    definition["spec"]["versions"][0]["name"] = "v1beta2".into();
    space.apply(definition).await;
    let metadata =
        json!({ "name": "west", "labels": { "env": "prod", "fleet": "capi", "ring": "1" } });
    space.apply(json!({ "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": metadata })).await;
    let kubeconfig = fleet.members[1].kubeconfig().to_string();
    space
        .apply(cluster_api("west-kubeconfig", &kubeconfig))
        .await;

    let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
    let refusing = proxy.answer(
        |request: &Request| request.path().ends_with("/clusters"),
        403,
    );
    let management = fleet.path("management.yaml");
    fs::write(
        &management,
        fleet.members[0].hub_kubeconfig_via(proxy.address()),
    )
    .unwrap();
    let flags = [
        &*write_labels(&fleet, "clusters: [{ name: west, labels: { ring: '2' } }]"),
        &format!("--secrets-namespace={}", space.namespace),
        &format!("--secrets-kubeconfig={management}"),
    ];
    fleet.launch(&flags, 1).await;

    // The cluster is served without the right, but `env!=prod` must not take it for one with no env.
    let right = "list and watch on clusters.cluster.x-k8s.io";
    fleet
        .until_cluster("west", |it| {
            it.state() == v1::ClusterState::Ready && it.labels_error.contains(right)
        })
        .await;
    let refused = fleet.cli(&["pause", "-l", "env!=prod"]).await;
    refused.assert_fails_with(&["the labels of cluster west are not known", right]);
    let checked = run_on(&fleet, &[&["check"], &flags[..]].concat()).await;
    assert!(
        checked.succeeded && checked.stdout.contains(right),
        "{checked:#?}"
    );

    drop(refusing);
    let listed = fleet
        .until_cluster("west", |it| it.labels_error.is_empty())
        .await;
    let expected = json!({
        "cluster.x-k8s.io/cluster-name": "west", "env": "prod", "fleet": "capi", "ring": "2", "fleetward.io/name": "west",
    });
    assert_eq!(json!(listed.labels), expected);

    let labels = |labels| json!({ "metadata": { "labels": labels } });
    space
        .edit("Cluster", "west", &labels(json!({ "env": null })))
        .await;
    until_label(&fleet, "west", "env", None).await;
    space
        .edit(
            "Secret",
            "west-kubeconfig",
            &labels(json!({ "env": "test" })),
        )
        .await;
    until_label(&fleet, "west", "env", Some("test")).await;

    space.delete("Cluster", "west").await;
    fleet
        .until_cluster("west", |it| it.labels_error.contains("there is no Cluster"))
        .await;
    let refused = fleet.cli(&["pause", "-l", "fleet!=capi"]).await;
    refused.assert_fails_with(&["the labels of cluster west are not known"]);
}
