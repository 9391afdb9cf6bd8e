//! The hub fails, has a rival or a standby, or finds its ledger changed.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use fleetward_api::v1::{ClusterState, WorkerInfo, WorkerState};
use fleetward_sandbox::{HUB_USER, Port, TcpProxy, process::Signal, proxy::Request};
use fleetward_sharding::ownership::Ledger;
use jiff::Timestamp;
use serde_json::json;

use super::{
    INSTANCES, accounts, is_from, settled, unbound_at, until_balanced, until_no_strays, with_links,
};
use crate::support::{Fleet, Member, audit, log_level, until};

const BOTH: &[&str] = &["w1", "w2"];

/// Matches the hub's `nth` request with this method and this in its path.
fn hub_request(method: &'static str, part: &'static str, nth: usize) -> impl Fn(&Request) -> bool {
    let seen = AtomicUsize::new(0);
    move |request| {
        request.method == method
            && request.path().contains(part)
            && !is_from("", request)
            && seen.fetch_add(1, Ordering::Relaxed) + 1 == nth
    }
}

async fn overwrite_ledger(member: &Member, json: &str) {
    member
        .space("fleetward-system")
        .edit(
            "ConfigMap",
            "fleetward-ledger",
            &json!({ "data": { "ledger.json": json } }),
        )
        .await;
}

/// Waits until none of the accounts in `old` is left, and the fleet works again.
async fn until_all_replaced(fleet: &Fleet, old: &Ledger) {
    let member = &fleet.members[0];
    let fenced = async || {
        accounts(old)
            .iter()
            .all(|account| unbound_at(&member.writes(), account).is_some())
    };
    until("every account is fenced", fenced, |fenced| *fenced).await;
    until_balanced(fleet, BOTH).await;
    until_no_strays(member).await;
}

#[tokio::test]
async fn workers_go_on_with_no_hub_and_a_returning_hub_moves_nothing() {
    let mut fleet = Fleet::start(&["east"], 2).await;
    let space = settled(&fleet, BOTH).await;
    let before = Fleet::ledger(&fleet.members[0]).await;
    fleet.kill("hub").await;
    for name in ["app00", "app01", "app02", "app03"] {
        space.delete_and_await_repair("Deployment", name).await;
    }

    // One worker is slow to return, and keeps its slots all the same.
    fleet.process("w2").signal(Signal::STOP).unwrap();
    fleet.start_hub(&[]);
    until(
        "the other is back",
        async || fleet.instances().await,
        |all| all.iter().any(|listed| listed.reason == "Ready"),
    )
    .await;
    fleet.process("w2").signal(Signal::CONT).unwrap();
    fleet.until_ready_on(INSTANCES, BOTH).await;
    until(
        "it has placed",
        async || fleet.process("hub").log(),
        |log| log.contains("first placement"),
    )
    .await;
    fleet.resync(&space).await;
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
}

#[tokio::test]
async fn a_hub_that_was_frozen_fences_nobody_when_it_wakes() {
    let fleet = Fleet::start(&["east"], 2).await;
    let space = settled(&fleet, BOTH).await;
    let before = Fleet::ledger(&fleet.members[0]).await;
    fleet.process("hub").signal(Signal::STOP).unwrap();
    for worker in BOTH {
        until(
            "the worker gives up its stream",
            async || fleet.process(worker).log(),
            |log| log.contains("went silent"),
        )
        .await;
    }
    fleet.process("hub").signal(Signal::CONT).unwrap();
    for worker in BOTH {
        until(
            "it joins again",
            async || fleet.process(worker).log(),
            |log| log.matches("joined").count() == 2,
        )
        .await;
    }
    fleet.until_ready_on(INSTANCES, BOTH).await;
    fleet.resync(&space).await;
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
}

#[tokio::test]
async fn a_hub_that_was_cut_off_for_long_does_not_fence_the_others_for_the_first_worker_back() {
    let (fleet, links) = with_links(2).await;
    let space = settled(&fleet, BOTH).await;
    let before = Fleet::ledger(&fleet.members[0]).await;
    let until_states = async |expected: [WorkerState; 2]| {
        let states = async || {
            fleet
                .workers()
                .await
                .iter()
                .map(WorkerInfo::state)
                .collect()
        };
        until("the workers are as expected", states, |states: &Vec<_>| {
            *states == expected
        })
        .await;
    };
    links.iter().for_each(TcpProxy::cut);
    until_states([WorkerState::Lost; 2]).await;

    links[0].heal();
    until_states([WorkerState::Ready, WorkerState::Disconnected]).await;
    links[1].heal();
    fleet.until_ready_on(INSTANCES, BOTH).await;
    fleet.resync(&space).await;
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
}

#[tokio::test]
async fn a_hub_that_is_killed_at_any_step_resumes_from_the_ledger() {
    let (mut fleet, proxy) = Fleet::behind_proxy(2).await;
    let space = settled(&fleet, BOTH).await;
    let ledger = |nth| ("PATCH", "/fleetward-ledger", nth);
    // A restart is a fence and an admission. A graceful stop is a handover first.
    let restart = [
        ledger(1),
        ("DELETE", "/clusterrolebindings/", 1),
        ("POST", "/subjectaccessreviews", 1),
        ("DELETE", "/serviceaccounts/", 1),
        ("POST", "/clusterrolebindings", 1),
        ("POST", "/serviceaccounts", 1),
        ledger(2),
        ("PATCH", "/clusterrolebindings/", 1),
        ("POST", "/token", 1),
        ledger(3),
    ];
    let steps = restart
        .map(|step| (Signal::KILL, step))
        .into_iter()
        .chain([1, 2, 3].map(|nth| (Signal::TERM, ledger(nth))));
    for (round, (signal, (method, part, nth))) in steps.enumerate() {
        let held = proxy.hold(hub_request(method, part, nth));
        let is_restart = matches!(signal, Signal::KILL);
        fleet.process("w1").signal(signal).unwrap();
        if is_restart {
            fleet.start_worker("w1");
        }
        held.arrived().await;
        fleet.kill("hub").await;
        if !is_restart {
            fleet.start_worker("w1");
        }
        for n in 0..INSTANCES {
            space
                .jaeger(&format!("app{n:02}"), &log_level(&round.to_string()))
                .await;
        }

        // In turn, the dead hub's last request lands before the next hub starts, and after.
        let mut held = Some(held);
        if let Some(held) = held.take_if(|_| round % 2 == 0) {
            held.release().await;
        }
        fleet.start_hub(&[]);
        until_balanced(&fleet, BOTH).await;
        if let Some(held) = held {
            held.release().await;
        }
    }
    until_no_strays(&fleet.members[0]).await;
    until_balanced(&fleet, BOTH).await;
    audit::assert_no_interleaving(&fleet.members[0]);
}

#[tokio::test]
async fn two_hubs_that_both_lead_never_share_a_slot_or_restore_a_fenced_binding() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let (rival, link) = (
        Port::reserve().unwrap(),
        TcpProxy::start(fleet.hub_address()).await.unwrap(),
    );
    fleet.start_hub(&[]);
    fleet.start_hub_at("rival", rival.address(), &[]);
    fleet.start_worker("w1");
    fleet.start_worker_via("w2", link.address());
    let (space, member) = (settled(&fleet, BOTH).await, &fleet.members[0]);
    let switch = |hub| {
        link.retarget(hub);
        link.cut();
        link.heal();
    };

    // Each hub now has one worker, and takes the other's for dead.
    switch(rival.address());
    let fences = async || {
        let name = format!("app{:02}", rand::random_range(0..INSTANCES));
        space
            .jaeger(&name, &log_level(&Timestamp::now().to_string()))
            .await;
        member
            .writes()
            .iter()
            .filter(|write| {
                write.resource == "clusterrolebindings"
                    && write.verb == "delete"
                    && write.succeeded()
            })
            .count()
    };
    until("they have fought for a while", fences, |fences| {
        *fences >= 8
    })
    .await;
    fleet.kill("rival").await;
    switch(fleet.hub_address());
    until_balanced(&fleet, BOTH).await;
    until_no_strays(member).await;

    audit::assert_no_interleaving(member);
    let mut writes = member.writes();
    writes.retain(|write| {
        write.user == HUB_USER && write.resource == "clusterrolebindings" && write.succeeded()
    });
    let mut created = BTreeSet::new();
    assert!(
        writes
            .iter()
            .filter(|write| write.verb == "create")
            .all(|write| created.insert(&write.name)),
        "{writes:#?}"
    );
}

#[tokio::test]
async fn a_standby_is_ready_passes_callers_on_and_takes_over_with_nothing_moved() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let space = fleet.members[0].namespace("election").await;
    let (kubeconfig, leader) = (
        fleet.path("kubeconfigs/east.yaml"),
        Port::reserve().unwrap(),
    );
    let flags = [
        "--leader-elect",
        "--leader-elect-kubeconfig",
        &kubeconfig,
        "--leader-elect-namespace",
        &space.namespace,
    ];
    let until_led_by = async |address: std::net::SocketAddr| {
        space
            .until("Lease", "fleetward-hub-default", |lease| {
                lease["spec"]["holderIdentity"] == address.to_string()
            })
            .await;
    };
    fleet.start_hub_at("leader", leader.address(), &flags);
    until_led_by(leader.address()).await;

    // Workers and callers only ever talk to the standby.
    fleet.launch(&flags, 2).await;
    settled(&fleet, BOTH).await;
    assert!(fleet.process("hub").log().contains("stands by"));
    assert_eq!(fleet.probe("hub", "/readyz").await, 200);
    let before = Fleet::ledger(&fleet.members[0]).await;

    fleet.kill("leader").await;
    until_led_by(fleet.hub_address()).await;
    fleet.until_ready_on(INSTANCES, BOTH).await;
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);

    // A leader that stops gives the Lease up.
    fleet.stop("hub").await;
    assert_eq!(
        space.get("Lease", "fleetward-hub-default").await.unwrap()["spec"]["holderIdentity"],
        ""
    );
}

#[tokio::test]
async fn when_the_ledger_is_deleted_every_account_is_fenced_before_any_slot_is_assigned() {
    let fleet = Fleet::start(&["east"], 2).await;
    let member = &fleet.members[0];
    settled(&fleet, BOTH).await;
    let (old, since) = (Fleet::ledger(member).await, Timestamp::now());
    member
        .space("fleetward-system")
        .delete("ConfigMap", "fleetward-ledger")
        .await;

    let assigned = until(
        "slots are assigned anew",
        async || Fleet::ledger(member).await,
        |new| new.slots.values().any(|line| line.owner.is_some()),
    )
    .await;
    let writes = member.writes();
    assert!(
        accounts(&old)
            .iter()
            .all(|account| unbound_at(&writes, account).is_some_and(|at| at > since)),
        "{assigned:?}"
    );
    until_all_replaced(&fleet, &old).await;
}

#[tokio::test]
async fn a_ledger_from_a_backup_is_found_out_even_by_a_hub_that_has_just_started() {
    let mut fleet = Fleet::start(&["east"], 1).await;
    settled(&fleet, &["w1"]).await;
    let backup = Fleet::ledger(&fleet.members[0]).await.encode();
    fleet.start_worker("w2");
    until_balanced(&fleet, BOTH).await;
    let old = Fleet::ledger(&fleet.members[0]).await;

    fleet.kill("hub").await;
    overwrite_ledger(&fleet.members[0], &backup).await;
    fleet.start_hub(&[]);
    until_all_replaced(&fleet, &old).await;
}

#[tokio::test]
async fn a_cluster_of_another_fleet_or_a_newer_ledger_is_refused_and_left_untouched() {
    let mut fleet = Fleet::start(&["east"], 1).await;
    let space = settled(&fleet, &["w1"]).await;
    fleet.stop("hub").await;
    let newer = Fleet::ledger(&fleet.members[0])
        .await
        .encode()
        .replace(r#""format":1"#, r#""format":2"#);
    let since = Timestamp::now();

    let other = Port::reserve().unwrap();
    fleet.start_hub_at("other", other.address(), &["--fleet", "other"]);
    until(
        "it refuses",
        async || fleet.process("other").log(),
        |log| log.contains("belongs to the fleet"),
    )
    .await;
    overwrite_ledger(&fleet.members[0], &newer).await;
    fleet.start_hub(&[]);
    let cluster = fleet
        .until_cluster("east", |cluster| cluster.state() == ClusterState::Failed)
        .await;
    assert!(cluster.message.contains("format 2"), "{cluster:?}");

    space.delete_and_await_repair("Deployment", "app00").await;
    assert!(
        fleet.members[0]
            .writes()
            .iter()
            .all(|write| write.user != HUB_USER || write.received < since)
    );
}
