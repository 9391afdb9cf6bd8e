//! A cluster's whole time in a fleet, with only the account of `deploy/member/hub-access.yaml`.

use std::{collections::BTreeSet, fs};

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_api::v1::ClusterState;
use fleetward_sandbox::TcpProxy;
use serde_json::{Value, json};

use super::{cluster_of, run_on};
use crate::{
    rollouts::rig::{HOME_ACCESS, apply_all},
    support::{Fleet, Member, Space, until},
};

const MANIFEST: &str = include_str!("../../../deploy/member/hub-access.yaml");
const NAMESPACE: &str = "fleetward-system";
const ACCOUNT: &str = "fleetward-hub-access";
const SET: &str = "TektonInstallerSet";

#[tokio::test]
async fn the_hubs_account_is_enough_from_the_first_check_through_running_in_a_pod_to_uninstalling()
{
    let mut fleet = Fleet::over(vec![Member::dedicated("home").await]);
    grant_what_check_misses(&fleet).await;
    // A hub in a pod takes its cluster for the home.
    apply_all(&fleet.members[0], HOME_ACCESS).await;
    let detour = TcpProxy::start(fleet.members[0].address()).await.unwrap();
    start_in_a_pod(&mut fleet, &detour).await;

    let space = fleet.populate(1).await.remove(0);
    let child = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "child", "namespace": space.namespace } });
    space
        .apply(json!({
            "apiVersion": "operator.tekton.dev/v1alpha1",
            "kind": SET,
            "metadata": { "name": "set", "finalizers": ["example.test/theirs"] },
            "spec": { "manifests": [child] },
        }))
        .await;
    fleet.until_ready_on(2, &["w1"]).await;
    fleet.kill("w1").await;
    fleet.start_worker("w2");
    fleet.until_ready_on(2, &["w2"]).await;
    let adopted = fleet.cli(&["adopt", "--yes", "--all"]).await;
    assert!(
        adopted.succeeded && !adopted.stderr.contains("warning"),
        "{adopted:#?}"
    );
    let (member, logs) = (&fleet.members[0], fleet.logs());
    let refused = member
        .writes()
        .into_iter()
        .filter(|it| it.user.ends_with(ACCOUNT) && it.code == 403);
    assert_eq!(refused.count(), 0);
    assert!(!logs.contains("forbidden"), "{logs}");

    rotate_token(&fleet).await;
    uninstall(&fleet, &space).await;
}

/// `check` asks for exactly what the manifest grants.
async fn grant_what_check_misses(fleet: &Fleet) {
    let member = &fleet.members[0];
    let system = member.space(NAMESPACE);
    let objects: Vec<Value> = serde_saphyr::from_multiple(MANIFEST).unwrap();
    let is_binding = |object: &&Value| object["roleRef"].is_object();
    for object in objects.iter().filter(|it| !is_binding(it)) {
        system.apply(object.clone()).await;
    }
    let token = member.token(NAMESPACE, ACCOUNT).await;
    fleet.write_kubeconfig(
        "home",
        &member.kubeconfig_as(json!({ "token": token })).to_string(),
    );

    let unbound = run_on(fleet, &["check", "-o", "json"]).await;
    unbound.assert_fails_with(&["problems"]);
    let report: Value = serde_json::from_str(&unbound.stdout).unwrap();
    let missing = BTreeSet::from_iter(strings(&report["clusters"][0]["missingPermissions"]));
    assert_eq!(missing, objects.iter().flat_map(granted_by).collect());

    for binding in objects.iter().filter(is_binding) {
        system.apply(binding.clone()).await;
    }
    let check = async || run_on(fleet, &["check"]).await;
    let passed = until("the check passes", check, |it| it.succeeded).await;
    assert!(!passed.stdout.contains("Warning"), "{passed:#?}");
}

fn strings(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap_or_default()
}

/// What a role allows, in the words of `check`.
fn granted_by(role: &Value) -> Vec<String> {
    let place = role["metadata"]["namespace"].as_str();
    let place = place.map(|it| format!(" in {it}")).unwrap_or_default();
    let mut granted = Vec::new();
    for rule in role["rules"].as_array().into_iter().flatten() {
        let [group] = strings(&rule["apiGroups"]).try_into().unwrap();
        let mut names = strings(&rule["resourceNames"]);
        for name in &mut names {
            name.insert_str(0, " named ");
        }
        names.resize(names.len().max(1), String::new());
        for resource in strings(&rule["resources"]) {
            let resource = format!("{resource}.{group}");
            let resource = resource.trim_end_matches('.');
            for verb in strings(&rule["verbs"]) {
                granted.extend(
                    names
                        .iter()
                        .map(|it| format!("{verb} {resource}{it}{place}")),
                );
            }
        }
    }
    granted
}

/// The hub gets the files and variables of a pod, whose address for the API server is `detour`.
async fn start_in_a_pod(fleet: &mut Fleet, detour: &TcpProxy) {
    let member = &fleet.members[0];
    let cluster = cluster_of(&mut member.kubeconfig()).take();
    let authority = STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap());
    fs::write(fleet.path("ca.crt"), authority.unwrap()).unwrap();
    fs::write(fleet.path("token"), member.token(NAMESPACE, ACCOUNT).await).unwrap();
    fleet.env = vec![
        ("KUBERNETES_SERVICE_HOST", detour.address().ip().to_string()),
        (
            "KUBERNETES_SERVICE_PORT",
            detour.address().port().to_string(),
        ),
        ("FLEETWARD_SERVICE_ACCOUNT_DIR", fleet.path("")),
    ];
    let listen = format!("--listen={}", fleet.hub_address());
    let server = format!(
        "--in-cluster-server={}",
        cluster["server"].as_str().unwrap()
    );
    fleet.spawn("hub", &["hub", &listen, "--in-cluster=home", &server]);
    fleet.start_worker("w1");
    let listed = fleet.until_cluster("home", |it| it.state() == ClusterState::Ready);
    assert_eq!(listed.await.server, format!("https://{}", detour.address()));
}

/// The pod gets a token of another account, so that the audit log shows which is in use.
async fn rotate_token(fleet: &Fleet) {
    let member = &fleet.members[0];
    let token = member
        .grant(&member.space("default"), "rotated", "cluster-admin")
        .await;
    fs::write(fleet.path("next-token"), token).unwrap();
    fs::rename(fleet.path("next-token"), fleet.path("token")).unwrap();
    let system = member.space(NAMESPACE);
    let mut rules = system.get("ClusterRole", "fleetward-worker").await.unwrap()["rules"].take();
    rules.as_array_mut().unwrap().reverse();
    let damage = json!({ "rules": rules });
    let has_written = async || {
        // The hub keeps putting the role right, and signs that with its name.
        system
            .edit("ClusterRole", "fleetward-worker", &damage)
            .await;
        let writes = member.writes();
        writes.iter().any(|it| it.user.ends_with(":rotated"))
    };
    until("the hub uses the new token", has_written, |it| *it).await;
}

async fn uninstall(fleet: &Fleet, space: &Space) {
    let member = &fleet.members[0];
    let system = member.space(NAMESPACE);
    let uninstall = async |flags: &[&str]| run_on(fleet, &[&["uninstall"], flags].concat()).await;
    let removed = async |flags: &[&str]| {
        let report = uninstall(&[flags, &["-o", "json"]].concat()).await.json();
        strings(&report["clusters"][0]["removed"])
    };
    uninstall(&[])
        .await
        .assert_fails_with(&["--cluster or -l", "--all"]);
    uninstall(&["--cluster=hmoe"])
        .await
        .assert_fails_with(&["only: home"]);
    for (flags, reason) in [
        (
            &["--all", "--force", "--fleet=other"][..],
            "belongs to the fleet",
        ),
        (&["--all"], "a hub is managing it"),
    ] {
        let refusal = uninstall(flags).await;
        assert!(
            !refusal.succeeded && refusal.stdout.contains(reason),
            "{refusal:#?}"
        );
    }

    // The worker lives on.
    fleet.kill("hub").await;
    let (account, _) = Fleet::ledger(member).await.members.pop_first().unwrap();
    let by_us = || {
        let writes = member.writes();
        writes
            .iter()
            .filter(|it| it.user.ends_with(ACCOUNT))
            .count()
    };
    let before = by_us();
    let mut planned = removed(&["--all", "--dry-run"]).await;
    assert_eq!(by_us(), before);
    // No hub would object for a role that lacks the mark, so silence proves nothing.
    let mark = async |value: Value| {
        let patch = json!({ "metadata": { "annotations": { "fleetward.io/in-use": value } } });
        system.edit("ClusterRole", "fleetward-worker", &patch).await;
    };
    mark(Value::Null).await;
    let refusal = uninstall(&["--all"]).await;
    assert!(
        !refusal.succeeded && refusal.stdout.contains("cannot tell"),
        "{refusal:#?}"
    );
    mark("true".into()).await;
    assert_eq!(removed(&["--cluster=home"]).await, planned);
    planned.sort();
    assert_eq!(
        planned,
        [
            "ClusterRole fleetward-worker",
            "ConfigMap fleetward-system/fleetward-ledger",
            &format!("ServiceAccount and ClusterRoleBinding {account}"),
            "annotation fleetward.io/home-of of CustomResourceDefinition fleetrollouts.fleetward.io",
            "finalizer fleetward.io/cleanup of TektonInstallerSet set",
            "finalizer tektoninstallersets.operator.tekton.dev of TektonInstallerSet set",
            &format!(
                "label jaegertracing.io/operated-by of Jaeger {}/app00",
                space.namespace
            ),
        ]
    );
    for (kind, name) in [
        ("ClusterRole", "fleetward-worker"),
        ("ConfigMap", "fleetward-ledger"),
        ("ServiceAccount", account.as_str()),
        ("ClusterRoleBinding", account.as_str()),
    ] {
        assert_eq!(system.get(kind, name).await, None);
    }
    assert!(removed(&["--all"]).await.is_empty());
    let set = space.get(SET, "set").await.unwrap();
    assert_eq!(
        set["metadata"]["finalizers"],
        json!(["example.test/theirs"])
    );
    for (kind, name) in [
        ("Jaeger", "app00"),
        ("Deployment", "app00"),
        ("ConfigMap", "child"),
    ] {
        assert!(space.get(kind, name).await.is_some(), "{kind} {name}");
    }
}
