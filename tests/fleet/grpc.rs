//! The gRPC API, as outside tools and the command line see it.

use std::{fs, path::Path, process::Command};

use fleetward_api::v1::{self, State, WatchEventType};
use fleetward_sandbox::tools;
use serde_json::{Value, json};

use crate::support::{Fleet, Output, Space, run, shared};

async fn grpcurl(address: &str, request: Option<&Value>, method: &str) -> Output {
    let mut command = Command::new(tools::grpcurl().unwrap());
    command
        .arg("-plaintext")
        .args(request.map(|request| format!("-d={request}")))
        .args([address, method]);
    run(command).await
}

#[tokio::test]
async fn the_proto_files_are_clean_under_buf_lint() {
    let mut buf = Command::new(tools::buf().unwrap());
    buf.args(["lint", concat!(env!("CARGO_MANIFEST_DIR"), "/proto")]);
    let output = run(buf).await;
    assert!(output.succeeded, "{output:#?}");
}

#[tokio::test]
async fn the_api_keeps_all_that_its_committed_image_has() {
    let root = env!("CARGO_MANIFEST_DIR");
    let breaking = async |proto: &Path| {
        let mut buf = Command::new(tools::buf().unwrap());
        buf.arg("breaking").arg(proto);
        buf.args(["--against", &format!("{root}/tests/api.binpb")]);
        run(buf).await
    };
    let proto = Path::new(root).join("proto");
    let output = breaking(&proto).await;
    assert!(output.succeeded, "{output:#?}");

    // An empty image would let anything pass.
    let copy = tempfile::tempdir().unwrap();
    let mut cp = Command::new("cp");
    cp.arg("-R").arg(proto.join(".")).arg(copy.path());
    assert!(run(cp).await.succeeded);
    let file = copy.path().join("fleetward/v1/instance.proto");
    let text = fs::read_to_string(&file).unwrap();
    fs::write(file, text.replace("slot = 13;", "slot = 113;")).unwrap();
    let output = breaking(copy.path()).await;
    assert!(
        !output.succeeded && output.stdout.contains("slot"),
        "{output:#?}"
    );
}

#[tokio::test]
async fn grpcurl_alone_lists_and_resyncs_on_the_hub_and_on_a_worker() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("grpcurl").await;
    space.jaeger("probe", &json!({})).await;
    let hub = fleet.hub_address().to_string();
    let filter = json!({ "namespace": space.namespace });
    let resync = json!({ "namespace": space.namespace, "name": "probe", "wait": true });

    // Other tests' instances can make the slot move in between, and then this starts again.
    let answers =
        crate::support::eventually("one worker owns the instance throughout", async || {
            let listed = fleet
                .until_instance(&space, "probe", |listed| listed.state() == State::Ready)
                .await;
            let (owner, other): (Vec<_>, Vec<_>) = fleet
                .workers()
                .await
                .into_iter()
                .partition(|worker| worker.name == listed.worker);
            let mut answers = Vec::new();
            for (address, service) in [
                (&hub, "Fleet"),
                (&owner[0].address, "Worker"),
                (&other[0].address, "Worker"),
            ] {
                let call = async |request, method| {
                    grpcurl(
                        address,
                        Some(request),
                        &format!("fleetward.v1.{service}/{method}"),
                    )
                    .await
                };
                answers.push((
                    call(&filter, "ListInstances").await,
                    call(&resync, "Resync").await,
                ));
            }
            let after = fleet.until_instance(&space, "probe", |_| true).await;
            if after == listed {
                Ok(answers)
            } else {
                Err(after)
            }
        })
        .await;
    for (list, resync) in &answers[..2] {
        assert_eq!(list.json()["instances"][0]["state"], "STATE_READY");
        assert_eq!(
            resync.json()["results"][0]["outcome"],
            "RESYNC_OUTCOME_COMPLETED"
        );
    }
    assert_eq!(answers[2].0.json(), json!({}));
    answers[2]
        .1
        .assert_fails_with(&["FailedPrecondition", "does not own"]);
}

#[tokio::test]
async fn every_listener_has_health_and_reflects_only_its_own_services() {
    let fleet = shared().await;
    let worker = fleet.workers().await.remove(0).address;
    for (address, services) in [
        (
            fleet.hub_address().to_string(),
            &["Coordinator", "Fleet"][..],
        ),
        (worker, &["Worker"]),
    ] {
        let listed = grpcurl(&address, None, "list").await.stdout;
        assert_eq!(
            listed
                .lines()
                .filter_map(|line| line.strip_prefix("fleetward.v1."))
                .collect::<Vec<_>>(),
            services
        );
        assert_eq!(
            grpcurl(&address, None, "grpc.health.v1.Health/Check")
                .await
                .json()["status"],
            "SERVING"
        );
    }
}

#[tokio::test]
async fn a_watch_gives_the_current_state_and_then_the_changes() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("watch").await;
    space.jaeger("before", &json!({})).await;
    fleet.until_instance(&space, "before", |_| true).await;

    let request = v1::WatchInstancesRequest {
        namespace: space.namespace.clone(),
        ..Default::default()
    };
    let mut events = fleet
        .client()
        .await
        .watch_instances(request)
        .await
        .unwrap()
        .into_inner();
    let mut next = async || {
        let event = tokio::time::timeout(crate::support::DEADLINE, events.message())
            .await
            .unwrap()
            .unwrap()
            .unwrap();
        let instance = event.instance.clone().unwrap_or_default();
        assert!(instance.namespace.is_empty() || instance.namespace == space.namespace);
        (event.r#type(), instance.state(), instance.name)
    };
    assert!(matches!(next().await, (WatchEventType::Updated, _, name) if name == "before"));
    assert_eq!(next().await.0, WatchEventType::Synced);
    space.jaeger("after", &json!({})).await;
    while next().await != (WatchEventType::Updated, State::Ready, "after".into()) {}
    space.delete("Jaeger", "before").await;
    while next().await != (WatchEventType::Deleted, State::Unspecified, "before".into()) {}
}

#[tokio::test]
async fn lists_are_paged_and_filtered_and_the_commands_show_the_same() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("pages").await;
    for (name, storage, state) in [
        ("a", "memory", State::Ready),
        ("b", "floppy", State::Failed),
        ("c", "memory", State::Ready),
    ] {
        space
            .jaeger(name, &json!({ "storage": { "type": storage } }))
            .await;
        fleet
            .until_instance(&space, name, |listed| listed.state() == state)
            .await;
    }
    let mut client = fleet.client().await;
    let request = v1::ListInstancesRequest {
        namespace: space.namespace.clone(),
        kind: "jaeger".into(),
        page_size: 2,
        ..Default::default()
    };
    let first = client
        .list_instances(request.clone())
        .await
        .unwrap()
        .into_inner();
    let second = client
        .list_instances(v1::ListInstancesRequest {
            page_token: first.next_page_token,
            ..request
        })
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        (
            first.instances.len(),
            &*second.instances[0].name,
            &*second.next_page_token
        ),
        (2, "c", "")
    );

    let get = |name: &str| v1::GetInstanceRequest {
        cluster: "shared".into(),
        kind: "Jaeger".into(),
        namespace: space.namespace.clone(),
        name: name.into(),
    };
    assert_eq!(
        client
            .get_instance(get("b"))
            .await
            .unwrap()
            .into_inner()
            .instance
            .unwrap()
            .tenant,
        "default"
    );
    assert_eq!(
        client.get_instance(get("z")).await.unwrap_err().code(),
        tonic::Code::NotFound
    );
    assert_eq!(
        client
            .resync(v1::ResyncRequest::default())
            .await
            .unwrap_err()
            .code(),
        tonic::Code::InvalidArgument
    );
    assert_commands_show_the_same(fleet, &space).await;
}

/// `space` holds `a` and `c`, which are ready, and `b`, which has failed.
async fn assert_commands_show_the_same(fleet: &Fleet, space: &Space) {
    let listed = fleet
        .cli(&["get", "instances", "-n", &space.namespace, "-o", "json"])
        .await
        .json();
    assert_eq!(
        listed["instances"]
            .as_array()
            .unwrap()
            .iter()
            .map(|instance| &instance["name"])
            .collect::<Vec<_>>(),
        ["a", "b", "c"]
    );
    assert_eq!(
        fleet.cli(&["status", "-o", "json"]).await.json()["clustersReady"],
        1
    );
    assert!(
        fleet
            .cli(&["resync", "-n", &space.namespace, "--name", "a", "--wait"])
            .await
            .succeeded
    );
    assert!(
        !fleet
            .cli(&["resync", "-n", &space.namespace, "--name", "b", "--wait"])
            .await
            .succeeded
    );
    fleet
        .cli(&["resync", "--name", "nobody"])
        .await
        .assert_fails_with(&["no instance", "nobody"]);
}
