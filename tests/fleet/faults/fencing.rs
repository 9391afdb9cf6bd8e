//! Where deleting a binding is not enough.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use fleetward_api::v1::{ClusterState, State};
use fleetward_sandbox::process::Signal;
use fleetward_sharding::ownership::Ledger;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    INSTANCES, account_of, assert_fenced_before_successor, instance_of, is_from, settled,
    until_balanced, until_no_strays, webhook::SlowWebhook,
};
use crate::support::{Fleet, Member, audit, has_arg, log_level, until};

fn grant_to_all_accounts(kind_of_binding: &str, role: &str) -> Value {
    let rbac = "rbac.authorization.k8s.io";
    json!({
        "apiVersion": format!("{rbac}/v1"),
        "kind": kind_of_binding,
        "metadata": { "name": "everyone" },
        "roleRef": { "apiGroup": rbac, "kind": "ClusterRole", "name": role },
        "subjects": [{ "apiGroup": rbac, "kind": "Group", "name": "system:serviceaccounts" }],
    })
}

#[tokio::test]
async fn writes_that_a_webhook_holds_across_a_failover_never_replace_the_successors() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.launch(&[], 2).await;
    let (space, member) = (settled(&fleet, &["w1", "w2"]).await, &fleet.members[0]);
    let owned: Vec<String> = fleet
        .instances()
        .await
        .into_iter()
        .filter(|listed| listed.worker == "w1")
        .map(|listed| listed.name)
        .collect();
    let account = account_of(member, "w1").await;
    let webhook = SlowWebhook::install(&space, &account).await;

    // An update, a deletion and a creation.
    let since = Timestamp::now();
    space.jaeger(&owned[0], &log_level("stale")).await;
    space
        .jaeger(&owned[1], &json!({ "ingress": { "enabled": false } }))
        .await;
    space.delete("Deployment", &owned[2]).await;
    webhook.until_holding(3).await;
    // Unlike a killed worker, a frozen one keeps its requests alive.
    fleet.process("w1").signal(Signal::STOP).unwrap();
    space.jaeger(&owned[0], &log_level("latest")).await;
    space
        .jaeger(
            &owned[1],
            &json!({ "ingress": { "hosts": ["latest.test"] } }),
        )
        .await;
    space.jaeger(&owned[2], &log_level("latest")).await;
    for name in &owned[..3] {
        space.until_ready(name).await;
    }

    webhook.release();
    let late = async || {
        let writes = audit::worker_writes(member, &space, since).into_iter();
        let held = writes.filter(|write| {
            audit::account(write) == Some(&account)
                && ["deployments", "ingresses"].contains(&&*write.resource)
        });
        held.map(|write| write.code).collect::<Vec<_>>()
    };
    assert_eq!(
        until("the held writes have ended", late, |codes| codes.len() == 3).await,
        [409; 3]
    );
    for name in [&owned[0], &owned[2]] {
        assert!(has_arg(
            &space.get("Deployment", name).await.unwrap(),
            "--log-level=latest"
        ));
    }
    assert_eq!(
        space
            .get("Ingress", &format!("{}-query", owned[1]))
            .await
            .unwrap()["spec"]["rules"][0]["host"],
        "latest.test"
    );
}

#[tokio::test]
async fn an_owner_whose_writes_wait_on_a_webhook_gets_time_to_finish_when_a_worker_joins() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.launch(&[], 1).await;
    let space = settled(&fleet, &["w1"]).await;
    let account = account_of(&fleet.members[0], "w1").await;
    let webhook = SlowWebhook::install(&space, &account).await;
    for n in 0..INSTANCES {
        space
            .jaeger(&format!("app{n:02}"), &log_level("edited"))
            .await;
    }
    // As many as one tenant may have in flight.
    webhook.until_holding(8).await;

    fleet.start_worker("w2");
    let ledger = async || Fleet::ledger(&fleet.members[0]).await;
    let is_releasing = |ledger: &Ledger| ledger.slots.values().any(|line| line.releasing);
    until("it is asked for slots", ledger, is_releasing).await;
    // Well past the worker timeout. The fault's length is the scenario.
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert!(is_releasing(&ledger().await));
    webhook.release();

    until_balanced(&fleet, &["w1", "w2"]).await;
    assert_eq!(account_of(&fleet.members[0], "w1").await, account);
    assert!(!fleet.process("hub").log().contains("fencing the account"));
    audit::assert_no_interleaving(&fleet.members[0]);
}

#[tokio::test]
async fn an_owner_that_goes_silent_before_it_has_released_is_fenced() {
    let (fleet, proxy) = Fleet::behind_proxy(2).await;
    let (space, member) = (settled(&fleet, &["w1", "w2"]).await, &fleet.members[0]);
    let (instance, account) = (
        instance_of(&fleet, "w1").await,
        account_of(member, "w1").await,
    );
    let held = proxy.hold(|request| request.is_write() && is_from("w1-", request));
    let since = Timestamp::now();
    space.jaeger(&instance, &log_level("edited")).await;
    held.arrived().await;

    let freezing = async {
        let ledger = async || Fleet::ledger(member).await;
        until("it is asked for its slots", ledger, |it| {
            it.slots.values().any(|line| line.releasing)
        })
        .await;
        fleet.process("w1").signal(Signal::STOP).unwrap();
    };
    assert!(
        tokio::join!(fleet.cli(&["drain", "w1"]), freezing)
            .0
            .succeeded
    );
    space.until_ready(&instance).await;
    assert!([401, 403].contains(&held.release().await));
    assert_fenced_before_successor(member, &account, &instance, since);
}

#[tokio::test]
async fn under_a_grant_to_all_accounts_slots_move_only_once_the_token_is_refused() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let link = fleetward_sandbox::TcpProxy::start(fleet.hub_address())
        .await
        .unwrap();
    fleet.start_hub(&[]);
    fleet.start_worker_via("w1", link.address());
    fleet.start_worker("w2");
    let (space, member) = (settled(&fleet, &["w1", "w2"]).await, &fleet.members[0]);
    space
        .apply(grant_to_all_accounts("ClusterRoleBinding", "cluster-admin"))
        .await;
    let (instance, account) = (
        instance_of(&fleet, "w1").await,
        account_of(member, "w1").await,
    );
    let since = Timestamp::now();
    link.cut();
    fleet
        .until_cluster("east", |cluster| cluster.message.contains(&account))
        .await;

    // The past owner goes on writing for as long as the cluster lets it.
    let edit = async || {
        space
            .jaeger(&instance, &log_level(&Timestamp::now().to_string()))
            .await;
        fleet
            .until_instance(&space, &instance, |_| true)
            .await
            .worker
    };
    until("the successor has the instance", edit, |worker| {
        worker == "w2"
    })
    .await;
    space.delete_and_await_repair("Deployment", &instance).await;
    let writes = member.writes();
    let unbound = super::unbound_at(&writes, &account).unwrap();
    assert!(
        writes
            .iter()
            .any(|write| audit::account(write) == Some(&account)
                && write.succeeded()
                && write.received > unbound)
    );
    assert_fenced_before_successor(member, &account, &instance, since);
}

#[tokio::test]
async fn slots_whose_owner_cannot_be_fenced_stay_unassigned_and_status_says_why() {
    let (fleet, proxy) = Fleet::behind_proxy(2).await;
    let space = settled(&fleet, &["w1", "w2"]).await;
    let instance = instance_of(&fleet, "w1").await;
    let refusing = proxy.answer(
        |request| request.method == "DELETE" && request.path().contains("/clusterrolebindings/"),
        403,
    );
    fleet.kill("w1").await;

    let cluster = fleet
        .until_cluster("east", |cluster| cluster.state() == ClusterState::Failed)
        .await;
    assert!(
        cluster.unassigned_slots > 0
            && cluster.message.contains("cannot delete ClusterRoleBinding"),
        "{cluster:?}"
    );
    let listed = fleet.until_instance(&space, &instance, |_| true).await;
    assert_eq!((listed.state(), &*listed.worker), (State::Unknown, ""));

    drop(refusing);
    fleet.until_ready_on(INSTANCES, &["w2"]).await;
    until_no_strays(&fleet.members[0]).await;
}

#[tokio::test]
async fn under_a_grant_on_one_object_no_slot_moves_while_the_refusal_cannot_be_confirmed() {
    static REVIEWS: AtomicUsize = AtomicUsize::new(0);
    let (fleet, proxy) = Fleet::behind_proxy(2).await;
    let space = fleet.members[0].namespace("generous").await;
    // No access review would find this one, without knowing the object's name.
    let rule = json!({ "apiGroups": [""], "resources": ["endpoints"], "resourceNames": ["one"], "verbs": ["patch"] });
    space.apply(json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": "one" }, "rules": [rule] })).await;
    space
        .apply(grant_to_all_accounts("RoleBinding", "one"))
        .await;
    let failing = proxy.answer(
        |request| {
            let is_review = request.path().ends_with("/tokenreviews");
            REVIEWS.fetch_add(is_review.into(), Ordering::Relaxed);
            is_review
        },
        500,
    );
    fleet.kill("w1").await;

    // The first attempt deletes the account, and later ones must not take that for a confirmation.
    let reviews = async || REVIEWS.load(Ordering::Relaxed);
    until("the hub has tried again", reviews, |reviews| *reviews >= 3).await;
    let cluster = fleet
        .until_cluster("east", |it| it.message.contains("tokenreviews"))
        .await;
    assert!(cluster.unassigned_slots > 0, "{cluster:?}");

    space.delete("RoleBinding", "everyone").await;
    drop(failing);
    fleet.until_placed(1).await;
}
