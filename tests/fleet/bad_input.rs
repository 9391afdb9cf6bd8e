//! Mistakes get one clear message, and stop nothing else.

use std::{fs, net::TcpListener};

use fleetward_api::v1::{self, ClusterState, State};
use fleetward_sandbox::Port;
use serde_json::{Value, json};

use crate::support::{Fleet, Member, command, jaeger, run, shared};

#[tokio::test]
async fn a_hub_that_cannot_start_names_the_cause() {
    let files = Fleet::over(Vec::new());
    let (token, empty, malformed) = (
        files.path("join-token"),
        files.path("kubeconfigs"),
        files.path("malformed"),
    );
    fs::write(&malformed, "clusters:\n- name: a\n  cluster: [marker\n").unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (flags, words) in [
        (
            &["--kubeconfig", "/no/such/file"][..],
            &["/no/such/file", "No such file"][..],
        ),
        (
            &["--kubeconfig-dir", "/no/such/dir"],
            &["/no/such/dir", "No such file"],
        ),
        (&["--kubeconfig", &malformed], &[&*malformed, "line 3"]),
        (
            &["--kubeconfig-dir", &empty, "--listen", &taken],
            &[&*taken, "--listen", "in use"],
        ),
        (
            &["--kubeconfig-dir", &empty, "--listen", "0.0.0.0:0"],
            &["--insecure"],
        ),
        (
            &["--kubeconfig-dir", &empty, "--worker-timeout", "soon"],
            &["--worker-timeout", "soon"],
        ),
        (
            &["--kubeconfig-dir", &empty, "--drivers", "zipkin"],
            &["zipkin", "jaeger"],
        ),
    ] {
        let mut hub = command(&[&["hub", "--join-token-file", &token], flags].concat());
        hub.env("FLEETWARD_LISTEN", "127.0.0.1:0")
            .env("FLEETWARD_HTTP", "127.0.0.1:0");
        let output = run(hub).await;
        output.assert_fails_with(words);
        assert!(!output.stderr.contains("marker"), "{output:#?}");
    }
}

#[tokio::test]
async fn a_worker_with_the_wrong_join_token_is_told_so_and_gets_nothing() {
    let fleet = shared().await;
    fs::write(fleet.path("wrong-token"), "guess-marker").unwrap();
    let (hub, token) = (fleet.hub_address().to_string(), fleet.path("wrong-token"));
    run(command(&[
        "worker",
        "--name",
        "intruder",
        "--hub",
        &hub,
        "--join-token-file",
        &token,
    ]))
    .await
    .assert_fails_with(&["wrong join token", &hub]);
    assert!(
        fleet
            .workers()
            .await
            .iter()
            .all(|worker| worker.name != "intruder")
    );
    assert!(!fleet.logs().contains("guess-marker"));
}

#[tokio::test]
async fn a_client_names_the_hub_that_it_cannot_reach() {
    let nobody = Port::reserve().unwrap();
    let address = nobody.address().to_string();
    run(command(&["status", "--hub", &address]))
        .await
        .assert_fails_with(&[&address, "refused"]);
}

#[tokio::test]
async fn bad_clusters_are_listed_with_their_cause_and_stop_no_other() {
    let mut fleet = Fleet::over(vec![Member::pooled("good").await]);
    let nobody = Port::reserve().unwrap();
    fleet.write_kubeconfig(
        "down",
        &fleet.members[0].hub_kubeconfig_via(nobody.address()),
    );
    fleet.write_kubeconfig("garbled", "users: marker");
    fleet.launch(&[], 1).await;
    fleet.populate(1).await;
    fleet.until_ready_on(1, &["w1"]).await;

    let down = fleet
        .until_cluster("down", |cluster| {
            cluster.state() == ClusterState::Unreachable
        })
        .await;
    assert!(
        down.message.contains(&nobody.address().to_string()) && down.message.contains("refused"),
        "{down:?}"
    );
    let garbled = fleet
        .until_cluster("garbled", |cluster| cluster.state() == ClusterState::Failed)
        .await;
    assert!(
        garbled.message.contains("garbled.yaml: line 1"),
        "{garbled:?}"
    );
    let log = fleet.process("hub").log();
    assert_eq!(
        (
            log.matches("garbled.yaml").count(),
            log.matches("refused").count(),
            log.matches("marker").count()
        ),
        (1, 1, 0),
        "{log}"
    );
}

/// Long ones would add up to more than the stream between a worker and the hub can carry.
#[tokio::test]
async fn a_spec_with_thousands_of_faults_gets_a_short_message() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("faults").await;
    let names = || (0..2000).map(|number| format!("made-up-{number}"));
    let options: Value = names().map(|name| (name, "1")).collect();
    let mut warned = jaeger("warned", &json!({ "allInOne": { "options": options } }));
    warned["metadata"]["annotations"] = json!({ "fleetward.io/jaeger-version": "2" });
    space.apply(warned).await;
    let mount = |name| json!({ "name": name, "mountPath": format!("/{name}") });
    let mounts: Value = names().map(mount).collect();
    space
        .jaeger("refused", &json!({ "volumeMounts": mounts }))
        .await;
    (fleet.until_instance(&space, "refused", |it| it.reason == "Rejected")).await;
    let warned = (fleet.until_instance(&space, "warned", |it| it.state() == State::Ready)).await;
    assert!(warned.message.contains("made-up") && warned.message.len() < 4000);

    let request = v1::ResyncRequest {
        namespace: space.namespace.clone(),
        name: "refused".into(),
        wait: true,
        ..Default::default()
    };
    let reply = fleet.client().await.resync(request).await.unwrap();
    let error = &reply.get_ref().results[0].message;
    assert!(error.contains("volumeMounts") && error.len() < 4000);
}
