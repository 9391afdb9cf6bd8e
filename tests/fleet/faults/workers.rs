//! Workers fail, leave and come back.

use fleetward_api::v1::{State, WorkerState};
use fleetward_jaeger::Jaeger;
use fleetward_sandbox::{TcpProxy, process::Signal};
use jiff::Timestamp;

use super::{
    INSTANCES, account_of, assert_fenced_before_successor, instance_of, is_from, run_worker,
    settled, until_balanced, until_no_strays, with_links,
};
use crate::support::{Fleet, audit, has_arg, http, log_level, until};

#[tokio::test]
async fn a_killed_worker_is_fenced_before_its_successor_writes() {
    let fleet = Fleet::start(&["east"], 2).await;
    let (space, member) = (settled(&fleet, &["w1", "w2"]).await, &fleet.members[0]);
    let (instance, account) = (
        instance_of(&fleet, "w1").await,
        account_of(member, "w1").await,
    );
    fleet.kill("w1").await;
    let since = Timestamp::now();
    space.delete_and_await_repair("Deployment", &instance).await;
    fleet.until_ready_on(INSTANCES, &["w2"]).await;
    assert_fenced_before_successor(member, &account, &instance, since);
    fleet.until_placed(1).await;
    until_no_strays(member).await;
}

#[tokio::test]
async fn a_killed_worker_stays_listed_as_lost_and_one_that_left_in_order_does_not() {
    let mut fleet = Fleet::start(&["east"], 3).await;
    fleet.stop("w3").await;
    fleet.until_placed(2).await;
    fleet.kill("w1").await;
    fleet.until_placed(1).await;
    until_no_strays(&fleet.members[0]).await;
    let states = async |fleet: &Fleet| {
        let workers = fleet.workers().await.into_iter();
        let states: Vec<_> = workers
            .map(|it| format!("{} {:?}", it.name, it.state()))
            .collect();
        states.join(", ")
    };
    assert_eq!(states(&fleet).await, "w1 Lost, w2 Ready");
    let status = fleet.cli(&["status"]).await.stdout;
    assert!(status.contains("Workers:     1 of 2 ready"), "{status}");
    let address = fleet.address_of("hub", "http").await;
    let (_, metrics) = http::get(address, "/metrics", None).await.unwrap();
    assert!(
        metrics.contains("fleetward_workers{state=\"lost\"} 1\n"),
        "{metrics}"
    );
    assert!(
        fleet
            .process("hub")
            .log()
            .contains("fencing the account: its worker is lost")
    );

    // A hub learns from the ledger of one that died before it started.
    fleet.kill("hub").await;
    fleet.kill("w2").await;
    fleet.start_hub(&[]);
    fleet.start_worker("w1");
    fleet.until_placed(1).await;
    assert_eq!(states(&fleet).await, "w1 Ready, w2 Lost");
}

#[tokio::test]
async fn a_frozen_worker_that_wakes_up_cannot_undo_its_successors_work_and_gets_a_new_account() {
    let fleet = Fleet::start(&["east"], 2).await;
    let (space, member) = (settled(&fleet, &["w1", "w2"]).await, &fleet.members[0]);
    let (instance, account) = (
        instance_of(&fleet, "w1").await,
        account_of(member, "w1").await,
    );
    fleet.process("w1").signal(Signal::STOP).unwrap();
    let since = Timestamp::now();
    // It finds both edits in its watch when it wakes up.
    for level in ["stale", "latest"] {
        space.jaeger(&instance, &log_level(level)).await;
        space.until_ready(&instance).await;
    }
    fleet.process("w1").signal(Signal::CONT).unwrap();
    until_balanced(&fleet, &["w1", "w2"]).await;
    assert_ne!(account_of(member, "w1").await, account);
    assert!(has_arg(
        &space.get("Deployment", &instance).await.unwrap(),
        "--log-level=latest"
    ));
    assert_fenced_before_successor(member, &account, &instance, since);
}

#[tokio::test]
async fn a_worker_that_is_cut_off_from_the_hub_keeps_trying_and_the_cluster_refuses_it() {
    let (fleet, links) = with_links(2).await;
    let (space, member) = (settled(&fleet, &["w1", "w2"]).await, &fleet.members[0]);
    let (instance, account) = (
        instance_of(&fleet, "w1").await,
        account_of(member, "w1").await,
    );
    links[0].blackhole();
    let since = Timestamp::now();
    fleet.until_ready_on(INSTANCES, &["w2"]).await;

    // Its watches are still open, so it sees the deletion and tries to repair it too.
    space.delete_and_await_repair("Deployment", &instance).await;
    until(
        "it finds out",
        async || fleet.process("w1").log(),
        |log| log.contains("cannot use the cluster"),
    )
    .await;
    assert_fenced_before_successor(member, &account, &instance, since);
    links[0].heal();
    until_balanced(&fleet, &["w1", "w2"]).await;
    audit::assert_no_interleaving(member);
}

#[tokio::test]
async fn a_worker_that_cannot_reach_a_cluster_that_others_can_gives_up_its_slots_there() {
    let (fleet, proxy) = Fleet::behind_proxy(2).await;
    let space = settled(&fleet, &["w1", "w2"]).await;
    let instance = instance_of(&fleet, "w1").await;
    let _cut = proxy.answer(|request| is_from("w1-", request), 503);
    fleet
        .until_instance(&space, &instance, |listed| {
            listed.state() == State::Unknown && listed.worker == "w1"
        })
        .await;
    space.delete_and_await_repair("Deployment", &instance).await;
    fleet.until_ready_on(INSTANCES, &["w2"]).await;
    let worker = fleet.workers().await.remove(0);
    assert!(
        worker.state() == WorkerState::Ready && worker.last_error.contains("503"),
        "{worker:?}"
    );
    audit::assert_no_interleaving(&fleet.members[0]);
}

#[tokio::test]
async fn a_worker_that_restarts_in_a_loop_loses_its_shard_and_leaves_no_account_behind() {
    let mut fleet = Fleet::start(&["east"], 2).await;
    let space = settled(&fleet, &["w1", "w2"]).await;
    // It dies at different points of being admitted.
    for (round, milestone) in ["the shard changed", "joined", "joined", "joined"]
        .iter()
        .enumerate()
    {
        space
            .jaeger(&format!("app{round:02}"), &log_level("edited"))
            .await;
        fleet.kill("w1").await;
        fleet.start_worker("w1");
        let log = async || fleet.process("w1").log();
        until("it has got that far", log, |log| log.contains(milestone)).await;
    }
    let slots = async || fleet.workers().await.iter().map(|it| it.slots).collect();
    until("it is passed over", slots, |slots: &Vec<u32>| {
        *slots == [0, 64]
    })
    .await;

    // Once it stays up, it is trusted again.
    until_balanced(&fleet, &["w1", "w2"]).await;
    until_no_strays(&fleet.members[0]).await;
    audit::assert_no_interleaving(&fleet.members[0]);
}

#[tokio::test]
async fn a_second_worker_of_the_same_name_is_refused_and_the_first_is_not_disturbed() {
    let mut fleet = Fleet::start(&["east"], 1).await;
    let before = Fleet::ledger(&fleet.members[0]).await;
    fleet.spawn(
        "twin",
        &[
            "worker",
            "--name",
            "w1",
            "--hub",
            &fleet.hub_address().to_string(),
        ],
    );
    assert!(!fleet.process("twin").wait().await.success());
    assert!(
        fleet
            .process("twin")
            .log()
            .contains("another worker named w1")
    );
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
}

#[tokio::test]
async fn sigterm_hands_the_shard_over_before_the_worker_exits() {
    let fleet = Fleet::start(&["east"], 2).await;
    settled(&fleet, &["w1", "w2"]).await;
    fleet.stop("w1").await;
    let owners = Fleet::ledger(&fleet.members[0]).await.owners();
    assert!(
        owners.values().all(|owner| owner
            .as_ref()
            .is_some_and(|owner| owner.name.as_str() == "w2")),
        "{owners:?}"
    );
    assert!(!fleet.process("hub").log().contains("WARN"));
}

#[tokio::test]
async fn drain_empties_a_worker_and_waits_and_outlasts_the_hub_but_spares_the_last_one() {
    let mut fleet = Fleet::start(&["east"], 2).await;
    settled(&fleet, &["w1", "w2"]).await;
    assert!(
        fleet.cli(&["drain", "w1", "-o", "json"]).await.json()["slotsMoved"]
            .as_u64()
            .unwrap()
            > 0
    );
    fleet.kill("hub").await;
    fleet.start_hub(&[]);
    until(
        "both are back",
        async || fleet.workers().await,
        |workers| workers.len() == 2,
    )
    .await;
    fleet.until_ready_on(INSTANCES, &["w2"]).await;
    let workers = fleet.cli(&["get", "workers", "-o", "json"]).await.json();
    let state = |n: usize| {
        format!(
            "{} {}",
            workers["workers"][n]["state"], workers["workers"][n]["slots"]
        )
    };
    assert_eq!(
        [state(0), state(1)],
        [r#""WORKER_STATE_DRAINING" 0"#, r#""WORKER_STATE_READY" 64"#]
    );
    fleet
        .cli(&["drain", "w2"])
        .await
        .assert_fails_with(&["no other worker"]);
    fleet
        .cli(&["drain", "w9"])
        .await
        .assert_fails_with(&["no worker", "w9"]);
}

#[tokio::test]
async fn rolling_every_worker_moves_each_slot_only_a_few_times() {
    let workers = ["w1", "w2", "w3"];
    let mut fleet = Fleet::start(&["east"], 3).await;
    let space = settled(&fleet, &workers).await;
    let (before, since) = (Fleet::ledger(&fleet.members[0]).await, Timestamp::now());
    for worker in workers {
        fleet.stop(worker).await;
        fleet.start_worker(worker);
        until_balanced(&fleet, &workers).await;
    }
    let after = Fleet::ledger(&fleet.members[0]).await;
    // A move is a release and an assignment. Each restart can move a slot away and back.
    let moves: Vec<u64> = before
        .slots
        .values()
        .zip(after.slots.values())
        .map(|(before, after)| (after.epoch.0 - before.epoch.0) / 2)
        .collect();
    assert!(
        moves.iter().sum::<u64>() <= 3 * 64 && moves.iter().all(|moves| *moves <= 6),
        "{moves:?}"
    );
    assert!(audit::worker_writes(&fleet.members[0], &space, since).is_empty());
}

#[tokio::test]
async fn workers_that_vanish_together_are_given_time_to_come_back() {
    let (fleet, links) = with_links(3).await;
    let before = Fleet::ledger(&fleet.members[0]).await;
    links[0].cut();
    links[1].cut();
    // Far past the second that a lone worker gets. The fault's length is the scenario.
    tokio::time::sleep(std::time::Duration::from_secs(4)).await;
    let states: Vec<WorkerState> = fleet
        .workers()
        .await
        .iter()
        .map(fleetward_api::v1::WorkerInfo::state)
        .collect();
    assert_eq!(
        states,
        [
            WorkerState::Disconnected,
            WorkerState::Disconnected,
            WorkerState::Ready
        ]
    );
    links.iter().for_each(TcpProxy::heal);
    fleet.until_placed(3).await;
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
}

#[tokio::test]
async fn the_last_worker_is_not_fenced_since_nobody_could_follow_it() {
    let (fleet, links) = with_links(1).await;
    let space = settled(&fleet, &["w1"]).await;
    let before = Fleet::ledger(&fleet.members[0]).await;
    links[0].cut();
    until(
        "it is lost",
        async || fleet.workers().await,
        |workers| workers[0].state() == WorkerState::Lost,
    )
    .await;
    assert!(
        fleet
            .instances()
            .await
            .iter()
            .all(|instance| instance.state() == State::Unknown)
    );
    space.delete_and_await_repair("Deployment", "app00").await;

    links[0].heal();
    fleet.until_ready_on(INSTANCES, &["w1"]).await;
    assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
}

#[tokio::test]
async fn a_worker_of_the_next_release_joins_and_one_from_further_off_is_refused() {
    let fleet = Fleet::start(&["east"], 1).await;
    let run = async |minor_releases_ahead: u32| {
        let minor = env!("CARGO_PKG_VERSION_MINOR").parse::<u32>().unwrap() + minor_releases_ahead;
        let version = format!("{}.{minor}.0", env!("CARGO_PKG_VERSION_MAJOR"));
        run_worker(&fleet, "next", &version, Jaeger::default()).await
    };
    assert!(
        run(2)
            .await
            .unwrap_err()
            .to_string()
            .contains("one minor release at most")
    );
    tokio::select! {
        ended = run(1) => panic!("{ended:?}"),
        _ = settled(&fleet, &["next", "w1"]) => {}
    }
}
