//! Deployments under Kubernetes' own controllers, with only their pods simulated.

use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::*;
use crate::support::{Member, audit, policy, until};

async fn set_in(prefix: &str) -> (&'static Fleet, Space, Set) {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    let fleet = FLEET.get_or_init(async || {
        let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
        fleet.launch(&[], 1).await;
        let member = &fleet.members[0];
        member.start_deployment_controllers().await.unwrap();
        fleet
    });
    let fleet = fleet.await;
    let space = fleet.members[0].namespace(prefix).await;
    space.until("ServiceAccount", "default", |_| true).await;
    let set = Set::new(&space, "set");
    (fleet, space, set)
}

async fn limit_pods(space: &Space, pods: u32) {
    let spec = json!({ "spec": { "hard": { "pods": pods.to_string() } } });
    let kind = "ResourceQuota";
    space.apply(object(space, "v1", kind, "pods", spec)).await;
    let is_in_force = |it: &Value| it["status"]["hard"] == it["spec"]["hard"];
    space.until(kind, "pods", is_in_force).await;
}

async fn pods(space: &Space) -> BTreeSet<String> {
    let pods = space.list("Pod").await;
    let running = pods
        .iter()
        .filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    running.map(|it| uid(it).to_string()).collect()
}

fn is_refused(deployment: &Value) -> bool {
    condition(deployment, "ReplicaFailure")["reason"] == "FailedCreate"
}

fn main_container(deployment: &mut Value) -> &mut Value {
    &mut deployment["spec"]["template"]["spec"]["containers"][0]
}

fn select_other_pods(deployment: &mut Value) {
    let labels = json!({ "tier": "web" });
    deployment["spec"]["selector"]["matchLabels"] = labels.clone();
    deployment["spec"]["template"]["metadata"]["labels"] = labels;
}

#[tokio::test]
async fn a_deployment_that_gets_only_some_of_its_pods_keeps_them() {
    let (fleet, space, set) = set_in("quota").await;
    let began = jiff::Timestamp::now();
    limit_pods(&space, 3).await;
    let mut app = deployment(&space, "app");
    app["spec"]["replicas"] = 3.into();
    set.install(fleet, &[app.clone()]).await;
    let running = pods(&space).await;

    app["spec"]["replicas"] = 4.into();
    set.list(&[app]).await;
    space.until("Deployment", "app", is_refused).await;
    set.resync(fleet).await;
    assert_eq!(pods(&space).await, running);
    let writes = audit::worker_writes(&fleet.members[0], &space, began);
    assert!(writes.iter().all(|it| it.verb != "delete"), "{writes:#?}");
}

#[tokio::test]
async fn a_deployment_that_gets_no_pod_at_all_is_made_again() {
    let (fleet, space, set) = set_in("none").await;
    let began = jiff::Timestamp::now();
    limit_pods(&space, 0).await;
    set.list(&[deployment(&space, "app")]).await;
    let writes = async || audit::worker_writes(&fleet.members[0], &space, began);
    let deletes = |writes: &Vec<fleetward_sandbox::AuditEntry>| {
        writes
            .iter()
            .any(|it| it.verb == "delete" && it.succeeded())
    };
    until("the Deployment is replaced", writes, deletes).await;
    limit_pods(&space, 1).await;
    set.until("Ready", "True").await;
}

#[tokio::test]
async fn a_rollout_past_its_deadline_fails_the_set_though_the_old_pod_serves() {
    let (fleet, space, set) = set_in("deadline").await;
    let mut app = deployment(&space, "app");
    set.install(fleet, &[app.clone()]).await;
    main_container(&mut app)["args"] = json!(["--simulate-crash"]);
    app["spec"]["progressDeadlineSeconds"] = 1.into();
    set.list(&[app]).await;
    let is_failed = |it: &v1::Instance| it.state() == v1::State::Failed;
    let failed = set.until_listed(fleet, is_failed).await;
    assert!(
        failed.message.contains("timed out progressing"),
        "{failed:?}"
    );
    let live = space.get("Deployment", "app").await.unwrap();
    assert_eq!(condition(&live, "Available")["status"], "True");
}

#[tokio::test]
async fn the_old_pods_serve_until_a_deployment_with_a_new_selector_is_ready() {
    let (fleet, space, set) = set_in("selector").await;
    let mut app = deployment(&space, "app");
    set.install(fleet, &[app.clone()]).await;
    let old = pods(&space).await;

    select_other_pods(&mut app);
    main_container(&mut app)["args"] = json!(["--simulate-crash"]);
    set.list(&[app.clone()]).await;
    let is_new = |it: &Value| it["spec"]["selector"] == app["spec"]["selector"];
    space.until("Deployment", "app", is_new).await;
    until(
        "a new pod starts",
        async || pods(&space).await,
        |it| it.len() == 2,
    )
    .await;
    set.resync(fleet).await;
    assert!(pods(&space).await.is_superset(&old));

    main_container(&mut app)["args"] = json!([]);
    set.install(fleet, &[app]).await;
    until(
        "the old pod goes",
        async || pods(&space).await,
        |it| it.is_disjoint(&old),
    )
    .await;
}

#[tokio::test]
async fn a_deployment_is_not_deleted_for_one_that_a_policy_would_refuse() {
    let (fleet, space, set) = set_in("policy").await;
    let mut app = deployment(&space, "app");
    set.install(fleet, &[app.clone()]).await;
    let first = space.get("Deployment", "app").await.unwrap();
    policy::ban_images(&space, "banned.test/").await;
    main_container(&mut app)["image"] = "banned.test/app:1".into();
    select_other_pods(&mut app);
    set.list(&[app.clone()]).await;
    set.until_message(policy::REFUSAL).await;
    let live = space.get("Deployment", "app").await.unwrap();
    assert_eq!((uid(&live), &live["spec"]), (uid(&first), &first["spec"]));

    policy::lift_ban(&space).await;
    let is_new = |it: &Value| it["spec"]["selector"] == app["spec"]["selector"];
    let resynced = async || {
        let args = ["resync", "--kind", KIND, "--name", &set.name, "--wait"];
        fleet.cli(&args).await;
        space.get("Deployment", "app").await.unwrap_or_default()
    };
    until("it is replaced", resynced, is_new).await;
}
