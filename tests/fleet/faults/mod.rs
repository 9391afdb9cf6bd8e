//! One test for each fault, on real processes, judged by the API server's audit log.

mod busy;
mod clusters;
mod deaths;
mod fencing;
mod hub;
mod kubeconfigs;
mod memory;
mod names;
mod refusals;
mod restore;
mod tokens;
mod uncounted;
pub mod webhook;
mod workers;

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use fleetward_driver::{Driver, Drivers};
use fleetward_model::PerSlot;
use fleetward_sandbox::{AuditEntry, HUB_USER, TcpProxy, proxy::Request};
use fleetward_sharding::{
    ownership::Ledger,
    placement::{Availability, Layout, place},
};
use fleetward_worker::Worker;
use jiff::Timestamp;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::support::{Fleet, Member, Space, audit, eventually, until};

/// Enough for every worker of a small fleet to own some.
const INSTANCES: usize = 12;

/// Gives the fleet's first cluster its instances, and returns once `workers` have settled on them.
async fn settled(fleet: &Fleet, workers: &[&str]) -> Space {
    let space = fleet.populate(INSTANCES).await.remove(0);
    until_balanced(fleet, workers).await;
    assert_eq!(fleet.resync(&space).await, 0);
    space
}

/// Waits until the first cluster's instances are ready on `workers`, and the hub has no move left.
///
/// A few instances can fall into their slots too unevenly for any bound on the loads to tell that,
/// so the placement itself is asked.
async fn until_balanced(fleet: &Fleet, workers: &[&str]) {
    let open = |name: &&str| ((*name).into(), Availability::Open);
    let available = workers.iter().map(open).collect();
    eventually("no slot has to move", async || {
        let ledger = Fleet::ledger(&fleet.members[0]).await;
        let owners = ledger.owners();
        let mut layout = Layout {
            owners: PerSlot::from_fn(|slot| Some(owners[slot].clone()?.name)),
            ..Layout::default()
        };
        for instance in fleet.until_ready_on(INSTANCES, workers).await {
            layout.instances[instance.key().slot()] += 1;
        }
        let stored = BTreeMap::from([(fleet.members[0].name.as_str().into(), layout)]);
        let mut placed = stored.clone();
        place(&available, &mut placed);
        let is_at_rest = placed == stored
            && ledger.fencing.is_empty()
            && ledger.members.len() == workers.len()
            && ledger.slots.values().all(|line| !line.releasing)
            && Fleet::ledger(&fleet.members[0]).await == ledger;
        is_at_rest.then_some(()).ok_or_else(|| ledger.encode())
    })
    .await;
}

/// The name of an instance that `worker` owns, and of that instance's Deployment.
async fn instance_of(fleet: &Fleet, worker: &str) -> String {
    fleet
        .instances()
        .await
        .into_iter()
        .find(|instance| instance.worker == worker)
        .unwrap()
        .name
}

async fn account_of(member: &Member, worker: &str) -> String {
    let ledger = Fleet::ledger(member).await;
    ledger
        .members
        .iter()
        .find(|(_, id)| id.name.as_str() == worker)
        .unwrap()
        .0
        .to_string()
}

/// The accounts that a ledger lists, which change whenever a worker is fenced.
fn accounts(ledger: &Ledger) -> Vec<String> {
    ledger.members.keys().map(ToString::to_string).collect()
}

/// The claims of the ServiceAccount token that a request carries.
fn claims(request: &Request) -> Option<Value> {
    let token = request.headers.get("authorization")?.to_str().ok()?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

/// Whether a request carries a token of one of `worker`'s accounts. `""` stands for any worker.
fn is_from(worker: &str, request: &Request) -> bool {
    let prefix = format!("system:serviceaccount:fleetward-system:fleetward-{worker}");
    claims(request).is_some_and(|claims| claims["sub"].as_str().unwrap().starts_with(&prefix))
}

/// A fleet whose workers `w1`, `w2`, … each reach the hub through their own proxy.
async fn with_links(workers: usize) -> (Fleet, Vec<TcpProxy>) {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.start_hub(&[]);
    let mut links = Vec::new();
    for n in 1..=workers {
        let link = links.push_mut(TcpProxy::start(fleet.hub_address()).await.unwrap());
        fleet.start_worker_via(&format!("w{n}"), link.address());
    }
    fleet.until_placed(workers).await;
    (fleet, links)
}

/// Runs a worker in this process, for a release or a driver that the binary does not have.
async fn run_worker(
    fleet: &Fleet,
    name: &str,
    version: &str,
    driver: impl Driver,
) -> Result<(), fleetward_worker::Error> {
    let join_token = std::fs::read_to_string(fleet.path("join-token")).unwrap();
    let worker = Worker::new(fleetward_worker::Config {
        helm: None,
        name: name.into(),
        version: version.into(),
        hub: fleet.hub_address().to_string().parse().unwrap(),
        join_token: join_token.trim().into(),
        security: fleetward_api::Security::default(),
        drivers: Drivers::default().with(driver),
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    Box::pin(worker.run(listener, CancellationToken::new())).await
}

/// When the hub had deleted an account's binding.
fn unbound_at(writes: &[AuditEntry], account: &str) -> Option<Timestamp> {
    let is_deletion = |write: &&AuditEntry| {
        write.user == HUB_USER && write.verb == "delete" && write.resource == "clusterrolebindings"
    };
    writes
        .iter()
        .filter(is_deletion)
        .find(|write| write.name == account && write.succeeded())
        .map(|write| write.received)
}

/// Asserts that `past` was fenced before another worker first wrote to `instance` after `since`, and
/// that nothing which it sent from then on was accepted.
#[track_caller]
fn assert_fenced_before_successor(member: &Member, past: &str, instance: &str, since: Timestamp) {
    let writes = member.writes();
    let by_successor = |write: &&AuditEntry| {
        audit::account(write).is_some_and(|account| account != past) && write.received > since
    };
    let taken_over = writes
        .iter()
        .filter(by_successor)
        .find(|write| write.name == instance)
        .unwrap()
        .received;
    assert!(
        unbound_at(&writes, past).is_some_and(|unbound| unbound < taken_over),
        "{past} was not fenced first"
    );
    let late: Vec<_> = writes
        .iter()
        .filter(|write| {
            audit::account(write) == Some(past) && write.received > taken_over && write.succeeded()
        })
        .collect();
    assert!(late.is_empty(), "{late:#?}");
}

/// Waits until the fleet's accounts and bindings are exactly those of the ledger's members.
async fn until_no_strays(member: &Member) {
    let system = member.space("fleetward-system");
    let names = async |kind| {
        let all = system.list(kind).await;
        let ours = all
            .iter()
            .filter(|object| object["metadata"]["labels"]["fleetward.io/fleet"].is_string());
        ours.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let read = async || {
        (
            accounts(&Fleet::ledger(member).await),
            names("ServiceAccount").await,
            names("ClusterRoleBinding").await,
        )
    };
    until(
        "past accounts are cleaned up",
        read,
        |(members, accounts, bindings)| members == accounts && members == bindings,
    )
    .await;
}
