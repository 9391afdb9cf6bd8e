//! The clients in `examples`, and the `grpcurl` lines of `docs/api.md`.

#[allow(dead_code, reason = "its `main` only passes on the command line")]
#[path = "../../../examples/client.rs"]
mod rust_client;

use std::{fs, process::Command};

use clap::Parser;
use fleetward_api::v1::State;
use fleetward_sandbox::tools;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::{
    access::{
        callers,
        pki::{Authority, subject},
        token_of,
    },
    support::{Fleet, Output, admin_token, run},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

async fn python(args: &[&str]) -> Output {
    let mut python = Command::new("python3");
    python.arg(format!("{ROOT}/examples/client.py")).args(args);
    python.env("PYTHONPATH", tools::python_grpc().unwrap());
    python.env("no_grpc_proxy", "127.0.0.1");
    run(python).await
}

/// What both clients print, which must be the same.
async fn both_clients(args: &[&str]) -> String {
    let flags = rust_client::Flags::parse_from([&["client"], args].concat());
    let mut printed = Vec::new();
    rust_client::run(flags, &mut printed).await.unwrap();
    let output = python(args).await;
    assert!(output.succeeded, "{output:#?}");
    assert_eq!(output.stdout, String::from_utf8(printed).unwrap());
    output.stdout
}

/// Runs the documented lines that have `marker`, for the namespace `shop` of the cluster `east`.
async fn run_documented_lines(fleet: &Fleet, marker: &str, namespace: &str) {
    let manual = fs::read_to_string(format!("{ROOT}/docs/api.md")).unwrap();
    let lines: Vec<_> = (manual.lines())
        .filter_map(|line| line.strip_prefix("grpcurl "))
        // A watch never ends.
        .filter(|line| line.contains(marker) && !line.contains("/WatchInstances"))
        .collect();
    assert!(lines.len() > 1, "{lines:?}");
    for line in lines {
        let line = line.replace("\"east\"", "\"shared\"");
        let line = line.replace("\"shop\"", &format!("\"{namespace}\""));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("\"$0\" {line}")]);
        shell.arg(tools::grpcurl().unwrap());
        shell.env("HUB", fleet.hub_address().to_string());
        let token = (fleet.token.clone()).or_else(|| admin_token(fleet.hub_address()));
        shell.env("TOKEN", token.unwrap().expose_secret());
        shell.current_dir(fleet.path(""));
        let output = run(shell).await;
        assert!(
            output.succeeded && !output.stdout.is_empty(),
            "{line}: {output:#?}"
        );
    }
}

#[tokio::test]
async fn the_examples_list_resync_and_watch() {
    // With one worker, no handover can show the instance as pending.
    let fleet = &Fleet::start(&["shared"], 1).await;
    let space = fleet.members[0].namespace("clients").await;
    space.jaeger("traces", &json!({})).await;
    (fleet.until_instance(&space, "traces", |it| it.state() == State::Ready)).await;
    let hub = fleet.hub_address().to_string();
    let flags = ["--hub", &hub, "--namespace", &space.namespace, "--resync"];
    assert_eq!(
        both_clients(&[&flags[..], &["traces"]].concat()).await,
        "shared/traces: STATE_READY\nRESYNC_OUTCOME_COMPLETED with 0 writes\nall ready\n"
    );
    let missing = python(&[&flags[..], &["typo"]].concat()).await;
    missing.assert_fails_with(&["NOT_FOUND", "typo"]);
    run_documented_lines(fleet, "-plaintext", &space.namespace).await;
}

#[tokio::test]
async fn the_examples_work_with_tls_and_tokens() {
    let mut fleet = Fleet::over(Vec::new());
    let authority = Authority::new(&fleet, "ca");
    let server = authority.issue(&fleet, "server", &subject("server", "servers"));
    let pair = authority.issue(&fleet, "client.crt", &subject("user", "staff"));
    fs::copy(pair, fleet.path("client.key")).unwrap();
    let staff = "- { name: staff, group: staff, role: viewer }";
    let tenants = fleet.write_tenants(&(callers(&["viewer"]) + staff));
    fleet.env.extend([
        ("FLEETWARD_TLS_CERT_FILE", server.clone()),
        ("FLEETWARD_TLS_KEY_FILE", server),
        ("FLEETWARD_CLIENT_CA_FILE", authority.file.clone()),
        ("FLEETWARD_TENANTS", tenants),
    ]);
    fleet.start_hub(&[]);
    (fleet.tls, fleet.token) = (
        Some(authority.client(None)),
        Some(token_of("viewer").into()),
    );
    fleet.instances().await;

    let (hub, token) = (fleet.hub_address().to_string(), fleet.path("token"));
    fs::write(&token, token_of("viewer") + "\n").unwrap();
    let flags = [
        "--hub",
        &hub,
        "--ca-file",
        &authority.file,
        "--token-file",
        &token,
    ];
    assert_eq!(both_clients(&flags).await, "all ready\n");
    python(&flags[..4])
        .await
        .assert_fails_with(&["UNAUTHENTICATED"]);
    run_documented_lines(&fleet, "-cacert", "shop").await;
}
