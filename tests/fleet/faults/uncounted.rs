//! A hub starts while a cluster is down, and so does not know its instances.

use std::collections::BTreeSet;

use fleetward_api::v1::{self, ClusterState, WatchEventType};
use fleetward_sandbox::{TcpProxy, process::Guarded};
use futures::future::join_all;
use tonic::Code;

use crate::{
    access::{callers, token_of},
    support::{Fleet, Member, Space, command, eventually, http, until},
};

const TENANTS: &str = "tenants:
- { name: red, namespaces: [apps-*] }
- { name: blue, namespaces: [blue], clusters: [lit] }
";
const GAP: &str = "cluster dark is not counted";

#[tokio::test]
async fn nothing_passes_for_well_or_for_absent_while_a_cluster_is_not_counted() {
    let mut fleet = Fleet::over(join_all(["dark", "lit"].map(Member::pooled)).await);
    let proxy = TcpProxy::start(fleet.members[0].address()).await.unwrap();
    fleet.route(0, proxy.address());
    let names = ["admin", "red-operator", "blue-operator"];
    let tenants = fleet.write_tenants(&format!("{TENANTS}{}", callers(&names)));
    for name in names {
        std::fs::write(fleet.path(name), token_of(name)).unwrap();
    }
    fleet.token = Some(token_of("admin").into());
    fleet.launch(&["--tenants", &tenants], 1).await;
    let dark = fleet.populate(2).await.remove(0);
    fleet.until_ready_on(4, &["w1"]).await;

    // The new hub's first contact hangs, and then fails.
    fleet.kill("hub").await;
    proxy.blackhole();
    fleet.start_hub(&["--tenants", &tenants]);
    fleet.until_ready_on(2, &["w1"]).await;
    fleet.until_cluster("lit", |it| !it.uncounted).await;
    check_calls(&fleet, &dark).await;
    proxy.cut();
    let is_down = |it: &v1::ClusterInfo| it.state() == ClusterState::Unreachable;
    assert!(fleet.until_cluster("dark", is_down).await.uncounted);
    check_calls(&fleet, &dark).await;
    for caller in ["admin", "red-operator"] {
        check_commands(&fleet, caller, &dark).await;
    }
    let elsewhere = ["status", "--token-file", &fleet.path("blue-operator")];
    let output = fleet.cli(&elsewhere).await;
    assert!(
        output.succeeded && !output.stdout.contains("dark"),
        "{output:#?}"
    );
    until_counted_gauge(&fleet, 0).await;

    // A watch is told that the cluster is counted only after its instances.
    let mut client = fleet.client().await;
    let watch = client.watch_instances(v1::WatchInstancesRequest::default());
    let mut events = watch.await.unwrap().into_inner();
    let mut seen = BTreeSet::new();
    loop {
        let event = events.message().await.unwrap().unwrap();
        match event.r#type() {
            WatchEventType::Synced => {
                assert_eq!(event.uncounted_clusters, ["dark"]);
                proxy.heal();
            }
            WatchEventType::Coverage if event.uncounted_clusters.is_empty() => break,
            _ => seen.extend(event.instance.map(|it| it.key())),
        }
    }
    assert_eq!(seen.len(), 4);
    until_counted_gauge(&fleet, 1).await;
    let status = ["status", "--token-file", &fleet.path("admin")];
    let status = async || fleet.cli(&status).await;
    until("all is well", status, |it| {
        it.succeeded && it.stdout.contains("4 of 4 ready\n")
    })
    .await;
}

async fn check_calls(fleet: &Fleet, dark: &Space) {
    let mut client = fleet.client().await;
    let status = client
        .get_status(v1::GetStatusRequest::default())
        .await
        .unwrap();
    assert_eq!(status.get_ref().uncounted_clusters, ["dark"]);
    for (cluster, expected) in [("dark", Code::Unavailable), ("lit", Code::NotFound)] {
        let request = v1::GetInstanceRequest {
            cluster: cluster.into(),
            kind: "Jaeger".into(),
            namespace: dark.namespace.clone(),
            name: "app00".into(),
        };
        assert_eq!(
            client.get_instance(request).await.unwrap_err().code(),
            expected
        );
    }
}

async fn check_commands(fleet: &Fleet, caller: &str, dark: &Space) {
    let token = fleet.path(caller);
    let cli = async |words: &str| {
        let args: Vec<_> = words.split(' ').chain(["--token-file", &token]).collect();
        fleet.cli(&args).await
    };
    let missing = format!("jaeger/app00 -n {}", dark.namespace);
    for (words, code, printed) in [
        ("status", 1, "2 of at least 2 ready, 1 cluster not counted"),
        ("status -o json", 1, "\"dark\""),
        ("get instances", 1, "app00"),
        ("get instances --not-ready", 1, ""),
        ("describe jaeger/app00", 1, "app00"),
        (&format!("describe {missing}"), 1, ""),
        (&format!("resync {missing}"), 1, ""),
        ("diff --all", 2, ""),
    ] {
        let output = cli(words).await;
        assert!(
            output.code == Some(code)
                && output.stdout.contains(printed)
                && output.stderr.contains(GAP)
                && output.stderr.lines().count() == 1,
            "{words}: {output:#?}"
        );
    }
    let resync = cli("resync --all").await;
    resync.assert_fails_with(&["1 of 3 resyncs failed"]);
    assert!(resync.stdout.contains("not counted"), "{resync:#?}");
    assert!(cli("get clusters").await.stdout.contains("0/?"));
    for words in [
        "wait --all --timeout 1s",
        "wait --all --generation 1 --timeout 1s",
    ] {
        // On a busy machine, the time may be up before the hub has said anything.
        eventually("the timeout is explained", async || {
            let output = cli(words).await;
            assert_eq!(output.code, Some(1), "{output:#?}");
            output.stderr.contains(GAP).then_some(()).ok_or(output)
        })
        .await;
    }
    for words in ["get instances --cluster lit", "wait --cluster lit"] {
        assert!(cli(words).await.succeeded, "{words}");
    }
}

async fn until_counted_gauge(fleet: &Fleet, value: u8) {
    let (address, token) = (fleet.address_of("hub", "http").await, token_of("admin"));
    let scrape = async || {
        http::get(address, "/metrics", Some(&token))
            .await
            .unwrap()
            .1
    };
    let series = format!("fleetward_cluster_counted{{cluster=\"dark\"}} {value}\n");
    until("the gauge follows", scrape, |it| it.contains(&series)).await;
}

#[tokio::test]
async fn wait_waits_for_a_hub_that_has_yet_to_start() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let output = fleet.cli(&["wait", "--all", "--timeout", "100ms"]).await;
    output.assert_fails_with(&["timed out"]);

    let hub = fleet.hub_address().to_string();
    let command = command(&["wait", "--for=delete", "jaeger/none", "--hub", &hub]);
    let waiting = Guarded::spawn(command, fleet.path("wait.log")).unwrap();
    let log = async || waiting.log();
    until("it has tried", log, |log| {
        log.contains("cannot reach the hub")
    })
    .await;
    fleet.start_hub(&[]);
    assert!(waiting.wait().await.success(), "{}", waiting.log());
}
