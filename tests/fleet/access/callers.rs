//! How callers are recognized, and what happens when they change.

use std::fs;

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tonic::Code;

use super::{
    callers,
    wire::{self, Wire, code, next},
};
use crate::support::{Fleet, Member, Space};

#[tokio::test]
async fn a_removed_caller_loses_its_streams_and_removing_all_lets_nobody_in() {
    let mut fleet = Fleet::over(Vec::new());
    fleet.start_worker("w1");
    let at_worker = Wire::of("viewer", fleet.address_of("w1", "grpc").await).await;
    assert_eq!(at_worker.code("Worker/GetStatus").await, Code::Unavailable);

    let file = fleet.write_tenants(&callers(&["viewer", "admin"]));
    fleet.start_hub(&["--tenants", &file]);
    at_worker.until_code("Worker/GetStatus", Code::Ok).await;
    for process in ["hub", "w1"] {
        let address = fleet.address_of(process, "http").await;
        for (path, caller, expected) in [
            ("/healthz", None, 200),
            ("/absent", None, 401),
            ("/absent", Some("stranger"), 401),
            ("/absent", Some("viewer"), 404),
        ] {
            let socket = TcpStream::connect(address).await.unwrap();
            assert_eq!(wire::get(socket, path, caller).await, expected, "{path}");
        }
    }

    let watch = async |caller| {
        let wire = Wire::of(caller, fleet.hub_address()).await;
        let mut events = wire
            .stream("Fleet/WatchInstances", &json!({}))
            .await
            .unwrap();
        next(&mut events).await.unwrap().unwrap();
        events
    };
    let (mut viewers, mut admins) = (watch("viewer").await, watch("admin").await);
    fleet.write_tenants(&callers(&["admin"]));
    assert_eq!(code(&next(&mut viewers).await), Code::Unauthenticated);
    at_worker
        .until_code("Worker/GetStatus", Code::Unauthenticated)
        .await;

    fleet.write_tenants("callers: []");
    let end = next(&mut admins).await.unwrap_err();
    assert!(end.message().contains("lists no callers"), "{end}");
    let anonymous = Wire::open(fleet.hub_address(), None, None).await;
    assert_eq!(
        anonymous.code("Fleet/GetStatus").await,
        Code::PermissionDenied
    );
    at_worker
        .until_code("Worker/GetStatus", Code::PermissionDenied)
        .await;
}

#[tokio::test]
async fn insecure_answers_anyone_on_any_address_and_a_stuck_visitor_holds_up_no_exit() {
    let mut fleet = Fleet::over(Vec::new());
    fleet.start_hub_at("hub", ([0, 0, 0, 0], 0).into(), &["--insecure"]);
    let anonymous = Wire::open(fleet.address_of("hub", "grpc").await, None, None).await;
    assert_eq!(anonymous.code("Fleet/GetStatus").await, Code::Ok);
    assert_eq!(anonymous.code("Fleet/Drain").await, Code::Unauthenticated);

    let _stuck = TcpStream::connect(fleet.address_of("hub", "http").await)
        .await
        .unwrap();
    assert_eq!(fleet.probe("hub", "/absent").await, 404);
    fleet.stop("hub").await;
}

#[tokio::test]
async fn a_callers_token_file_is_followed_and_workers_get_only_its_digest() {
    let mut fleet = Fleet::over(Vec::new());
    let file = fleet.write_tenants("callers: [{ name: a, role: viewer, tokenFile: a.token }]");
    fs::write(fleet.path("a.token"), "first\n").unwrap();
    fleet.start_hub(&["--tenants", &file]);
    fleet.start_worker("w1");
    let worker = fleet.address_of("w1", "grpc").await;
    let first = Wire::open(worker, None, Some("first")).await;
    first.until_code("Worker/GetStatus", Code::Ok).await;

    fs::write(fleet.path("a.token"), "second\n").unwrap();
    let second = Wire::open(worker, None, Some("second")).await;
    second.until_code("Worker/GetStatus", Code::Ok).await;
    assert_eq!(first.code("Worker/GetStatus").await, Code::Unauthenticated);
}

/// A token of a new ServiceAccount.
async fn issue(member: &Member, space: &Space, account: &str, audiences: Value) -> String {
    let manifest =
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": account } });
    space.apply(manifest).await;
    let api = Api::<ServiceAccount>::namespaced(member.client(), &space.namespace);
    let request = json!({ "spec": { "audiences": audiences } });
    let issued: Value = api
        .create_subresource("token", account, &PostParams::default(), &request)
        .await
        .unwrap();
    issued["status"]["token"].as_str().unwrap().into()
}

#[tokio::test]
async fn kubernetes_says_whose_a_token_is_and_the_tenants_file_what_they_may_do() {
    let member = Member::pooled("east").await;
    let (team, others) = (
        member.namespace("team").await,
        member.namespace("others").await,
    );
    let mut fleet = Fleet::over(Vec::new());
    let (kubeconfig, namespace) = (fleet.path("reviewer"), &team.namespace);
    fs::write(&kubeconfig, member.admin_kubeconfig()).unwrap();
    let file = fleet.write_tenants(&format!(
        "callers:
- {{ name: team, group: 'system:serviceaccounts:{namespace}', role: viewer }}
- {{ name: robot, user: 'system:serviceaccount:{namespace}:robot', role: admin }}"
    ));
    fleet.env.extend([
        ("FLEETWARD_TOKEN_REVIEW", "true".into()),
        ("FLEETWARD_TOKEN_REVIEW_KUBECONFIG", kubeconfig),
        ("FLEETWARD_LOG", "debug".into()),
    ]);
    fleet.start_hub(&["--tenants", &file]);
    fleet.start_worker("w1");
    let worker = fleet.address_of("w1", "grpc").await;

    let (denied, unknown) = (Code::PermissionDenied, Code::Unauthenticated);
    for (space, account, audiences, reading, draining) in [
        (
            &team,
            "robot",
            json!(["fleetward"]),
            Code::Ok,
            Code::NotFound,
        ),
        (&team, "member", json!(["fleetward"]), Code::Ok, denied),
        (&others, "robot", json!(["fleetward"]), denied, denied),
        (&team, "robot", json!(["another"]), unknown, unknown),
        (&team, "robot", json!([]), unknown, unknown),
    ] {
        let token = issue(&member, space, account, audiences).await;
        let at_hub = Wire::open(fleet.hub_address(), None, Some(&token)).await;
        at_hub.until_code("Fleet/GetStatus", reading).await;
        assert_eq!(at_hub.code("Fleet/Drain").await, draining, "{account}");
        let at_worker = Wire::open(worker, None, Some(&token)).await;
        at_worker.until_code("Worker/GetStatus", reading).await;
        assert!(!fleet.logs().contains(&token));
    }
    let entry = format!("caller=robot (user \"system:serviceaccount:{namespace}:robot\")");
    assert!(fleet.logs().contains(&entry));
}
