//! TLS on every listener, and client certificates.

use std::fs;

use fleetward_sandbox::Port;
use tonic::Code;

use super::{
    callers,
    pki::{Authority, subject},
    token_of,
    wire::{self, Wire},
};
use crate::support::{Fleet, Member, command, run, until};

const STATUS: &str = "Fleet/GetStatus";

/// Has every process serve TLS and take client certificates, and admits the group `staff`.
fn secure(fleet: &mut Fleet, authority: &Authority) {
    let server = authority.issue(fleet, "server", &subject("server", "servers"));
    fs::copy(&authority.file, fleet.path("client-ca")).unwrap();
    let staff = "- { name: staff, group: staff, role: operator }";
    let tenants = fleet.write_tenants(&(callers(&["viewer"]) + staff));
    let clients = fleet.path("client-ca");
    fleet.env.extend([
        ("FLEETWARD_TLS_CERT_FILE", server.clone()),
        ("FLEETWARD_TLS_KEY_FILE", server),
        ("FLEETWARD_CLIENT_CA_FILE", clients),
        ("FLEETWARD_TENANTS", tenants),
    ]);
}

#[tokio::test]
async fn certificates_name_callers_and_rotate_without_a_restart() {
    let mut fleet = Fleet::over(Vec::new());
    let (old, new) = (Authority::new(&fleet, "old"), Authority::new(&fleet, "new"));
    secure(&mut fleet, &old);
    fleet.start_hub_at("hub", ([0, 0, 0, 0], 0).into(), &[]);
    let hub = fleet.address_of("hub", "grpc").await;
    let trusting = [
        "worker",
        "--name",
        "w1",
        "--hub",
        &hub.to_string(),
        "--ca-file",
        &old.file,
    ];
    fleet.spawn("w1", &trusting);
    let worker = fleet.address_of("w1", "grpc").await;

    let mut expired = subject("user", "staff");
    expired.not_after = rcgen::date_time_ymd(2000, 1, 1);
    for (issuer, subject, expected) in [
        (&old, subject("user", "staff"), Code::Ok),
        (&old, subject("user", "guests"), Code::PermissionDenied),
        (&old, expired, Code::Unauthenticated),
        (&new, subject("user", "staff"), Code::Unauthenticated),
    ] {
        let tls = old.client(Some(&issuer.issue(&fleet, "client", &subject)));
        for (address, call) in [(hub, STATUS), (worker, "Worker/GetStatus")] {
            let wire = Wire::open(address, Some(&tls), None).await;
            wire.until_code(call, expected).await;
        }
    }
    let pages = fleet.address_of("hub", "http").await;
    assert_eq!(fleet.probe("hub", "/healthz").await, 400);
    for (caller, expected) in [(None, 401), (Some("viewer"), 404)] {
        let socket = old.connect(pages).await;
        assert_eq!(wire::get(socket, "/absent", caller).await, expected);
    }

    fs::write(fleet.path("server"), "half a file").unwrap();
    let log = async || fleet.process("hub").log();
    until("it is refused", log, |it| {
        it.contains("last good TLS files")
    })
    .await;
    let user = old.issue(&fleet, "client", &subject("user", "staff"));
    let early = Wire::open(hub, Some(&old.client(Some(&user))), None).await;
    assert_eq!(early.code(STATUS).await, Code::Ok);

    fs::copy(&new.file, fleet.path("client-ca")).unwrap();
    new.issue(&fleet, "server", &subject("server", "servers"));
    early.until_code(STATUS, Code::Unauthenticated).await;
    let user = new.issue(&fleet, "client", &subject("user", "staff"));
    for (address, call) in [(hub, STATUS), (worker, "Worker/GetStatus")] {
        let wire = Wire::open(address, Some(&new.client(Some(&user))), None).await;
        assert_eq!(wire.code(call).await, Code::Ok);
    }
    assert_eq!(
        wire::get(new.connect(pages).await, "/healthz", None).await,
        200
    );
}

#[tokio::test]
async fn run_stands_by_and_takes_over_with_tls_throughout() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let authority = Authority::new(&fleet, "authority");
    secure(&mut fleet, &authority);
    let user = authority.issue(&fleet, "client", &subject("user", "staff"));
    fleet.tls = Some(authority.client(Some(&user)));
    let election = fleet.members[0].namespace("election").await;
    let (kubeconfig, clusters) = (
        fleet.path("kubeconfigs/east.yaml"),
        fleet.path("kubeconfigs"),
    );
    fleet.env.extend([
        ("FLEETWARD_LEADER_ELECT", "true".into()),
        ("FLEETWARD_LEADER_ELECT_KUBECONFIG", kubeconfig),
        (
            "FLEETWARD_LEADER_ELECT_NAMESPACE",
            election.namespace.clone(),
        ),
    ]);
    let leader = Port::reserve().unwrap();
    fleet.start_hub_at("leader", leader.address(), &[]);
    election
        .until("Lease", "fleetward-hub-default", |_| true)
        .await;

    let listen = fleet.hub_address().to_string();
    let standby = [
        "run",
        "--workers",
        "1",
        "--listen",
        &listen,
        "--kubeconfig-dir",
        &clusters,
    ];
    fleet.spawn("hub", &standby);
    let space = fleet.populate(1).await.remove(0);
    fleet.until_ready_on(1, &["worker-1"]).await;
    fleet.resync(&space).await;
    let entry = "allowed call=Fleet/Resync caller=staff (user \"user\")";
    assert!(fleet.process("leader").log().contains(entry));

    fleet.stop("leader").await;
    fleet.until_ready_on(1, &["worker-1"]).await;
    let identity = [
        "--ca-file",
        &authority.file,
        "--cert-file",
        &user,
        "--key-file",
        &user,
    ];
    let output = fleet
        .cli(&[&["resync", "--all"], &identity[..]].concat())
        .await;
    assert!(output.succeeded, "{output:#?}");
    assert!(fleet.process("hub").log().contains(entry));
}

#[tokio::test]
async fn a_mistake_with_tls_is_named_with_its_remedy() {
    let mut fleet = Fleet::over(Vec::new());
    let (own, other) = (
        Authority::new(&fleet, "own"),
        Authority::new(&fleet, "other"),
    );
    let (server, token) = (own.as_server(&fleet), fleet.path("token"));
    let stray = other.issue(&fleet, "stray", &subject("stray", "servers"));
    fs::write(&token, token_of("viewer")).unwrap();
    let file = fleet.write_tenants(&callers(&["viewer"]));
    fleet.start_hub(&[
        "--tenants",
        &file,
        "--tls-cert-file",
        &server,
        "--tls-key-file",
        &server,
    ]);
    fleet.address_of("hub", "grpc").await;

    let status = async |flags: &[&str]| fleet.cli(&[&["status"], flags].concat()).await;
    let output = status(&["--ca-file", &own.file, "--token-file", &token]).await;
    assert!(output.succeeded, "{output:#?}");
    for (flags, words) in [
        (&[][..], "speaks TLS"),
        (&["--tls"], "check --ca-file"),
        (&["--ca-file", &other.file], "check --ca-file"),
        (&["--ca-file", &token], "holds no certificate"),
        (&["--ca-file", &own.file], "--token-file"),
        (
            &["--ca-file", &own.file, "--tls-server-name", "other.test"],
            "check --tls-server-name",
        ),
        (&["--cert-file", &stray], "needs --key-file"),
    ] {
        status(flags).await.assert_fails_with(&[words]);
    }

    let (clusters, join) = (fleet.path("kubeconfigs"), fleet.path("join-token"));
    let hub = [
        "hub",
        "--kubeconfig-dir",
        &clusters,
        "--join-token-file",
        &join,
    ];
    for (flags, words) in [
        (&["--tls-cert-file", &server][..], "needs --tls-key-file"),
        (
            &["--tls-cert-file", &server, "--tls-key-file", &stray],
            "not the key of",
        ),
        (&["--client-ca-file", &own.file], "needs --tls-cert-file"),
        (&["--token-review-audience", "a"], "need --token-review"),
        (&["--tenants", &file], "needs TLS"),
        (
            &["--tls-cert-file", &server, "--tls-key-file", &server],
            "callers (--tenants)",
        ),
    ] {
        let exposed = ["--listen", "0.0.0.0:0", "--http", "127.0.0.1:0"];
        let output = run(command(&[&hub, flags, &exposed].concat())).await;
        output.assert_fails_with(&[words]);
    }
}
