//! Measures how long instances go unattended when their worker leaves, with default settings.
//!
//! ```sh
//! FLEETWARD_BENCH_TRIALS=5 FLEETWARD_BENCH_INSTANCES=100 cargo bench --bench failover
//! ```
//!
//! Three workers share one cluster, with that many instances each on average, and the busiest one
//! leaves. A trial lasts from the signal, or the start of the drain call, until the API server's
//! audit log shows that another worker has made a deleted child of the victim's again.
//!
//! A worker that is killed or frozen repairs nothing, so one child is deleted, right after the
//! signal. One that hands over still repairs for a while, so a child of one instance after another
//! is deleted until it has no slots left, and one more after that. A child is thus waiting at most
//! [`PACE`] and two requests after the victim stops repairing, and that is the most by which a
//! result can be too long.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

mod common;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/fleet/support/mod.rs"]
mod support;

use std::{collections::BTreeSet, time::Duration};

use fleetward_api::v1;
use fleetward_sandbox::{AuditEntry, process::Signal};
use jiff::Timestamp;
use rand::seq::SliceRandom;
use tokio::time::{sleep, timeout};

use crate::{
    common::{print_table, setting},
    support::{DEADLINE, Fleet, Space, audit, eventually},
};

const WORKERS: [&str; 3] = ["w1", "w2", "w3"];
/// The pause between deletions: a fortieth of the tightest target, and little load.
const PACE: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
enum Departure {
    Signal(Signal),
    Drain,
}

/// Each way to leave, with its name and its target in seconds.
const DEPARTURES: [(Departure, &str, u64); 4] = [
    (Departure::Signal(Signal::KILL), "Killed (SIGKILL)", 2),
    (Departure::Signal(Signal::STOP), "Frozen (SIGSTOP)", 5),
    (Departure::Signal(Signal::TERM), "SIGTERM", 1),
    (Departure::Drain, "`drain`", 1),
];

/// The worker that is to leave.
struct Victim {
    name: &'static str,
    /// A ConfigMap of each of its instances, in random order.
    children: Vec<String>,
}

#[tokio::main]
async fn main() {
    let trials = setting("FLEETWARD_BENCH_TRIALS", 5);
    let each = setting("FLEETWARD_BENCH_INSTANCES", 100);
    let instances = each * WORKERS.len();
    let mut fleet = Fleet::start(&["east"], WORKERS.len()).await;
    let space = fleet.populate(instances).await.remove(0);

    let mut rows = Vec::new();
    for (departure, name, target) in DEPARTURES {
        let mut times = Vec::new();
        for _ in 0..trials {
            let victim = busiest_once_balanced(&fleet, instances).await;
            let time = trial(&fleet, &space, &victim, departure).await;
            let load = victim.children.len();
            eprintln!(
                "{name}: {time:.2?}, for {} with {load} instances",
                victim.name
            );
            times.push(time);
            fleet.start_worker(victim.name);
        }
        times.sort();
        let median = (times[(trials - 1) / 2] + times[trials / 2]) / 2;
        let [median, maximum] =
            [median, times[trials - 1]].map(|time| format!("{:.2} s", time.as_secs_f64()));
        rows.push([name.into(), median, maximum, format!("{target} s")]);
    }
    print_table(
        &format!("To the new owner's first repair: {each} instances a worker, {trials} trials."),
        ["Worker", "Median", "Maximum", "Target"],
        &rows,
    );
}

/// Waits until the fleet is at rest, with no load under what makes a worker take more slots.
async fn busiest_once_balanced(fleet: &Fleet, count: usize) -> Victim {
    let mut victim = eventually("the workers are balanced", async || {
        let ledger = Fleet::ledger(&fleet.members[0]).await;
        let instances = fleet.until_ready_on(count, &WORKERS).await;
        let mut candidates = WORKERS.map(|name| {
            let owned = instances.iter().filter(|instance| instance.worker == name);
            let children = owned.map(|it| format!("{}-sampling-configuration", it.name));
            let children = children.collect();
            Victim { name, children }
        });
        candidates.sort_by_key(|candidate| candidate.children.len());
        let [idlest, _, busiest] = candidates;
        let least = idlest.children.len();

        // The hub weighs the loads a second after instances last came or went.
        sleep(Duration::from_millis(1500)).await;
        let is_at_rest = Fleet::ledger(&fleet.members[0]).await == ledger;
        if is_at_rest && least >= count / WORKERS.len() * 3 / 4 {
            Ok(busiest)
        } else {
            Err(format!("at rest: {is_at_rest}, least load: {least}"))
        }
    })
    .await;
    victim.children.shuffle(&mut rand::rng());
    victim
}

async fn trial(fleet: &Fleet, space: &Space, victim: &Victim, departure: Departure) -> Duration {
    let mut hub = fleet.client().await;
    let start = Timestamp::now();
    let leaving = async {
        match departure {
            Departure::Signal(signal) => fleet.process(victim.name).signal(signal).unwrap(),
            Departure::Drain => {
                let worker = victim.name.into();
                hub.drain(v1::DrainRequest { worker }).await.unwrap();
            }
        }
    };
    let deleting = async {
        if let Departure::Signal(Signal::KILL | Signal::STOP) = departure {
            space.delete("ConfigMap", &victim.children[0]).await;
            return [&*victim.children[0]].into();
        }
        delete_throughout_handover(fleet, space, victim).await
    };
    let both = timeout(DEADLINE, futures::future::join(leaving, deleting));
    let ((), deleted) = both.await.expect("the victim gives up its slots");
    for child in &deleted {
        space.until("ConfigMap", child, |_| true).await;
    }

    // Reading the log takes a core for a while, so it waits until the race is over.
    let own_account = format!("fleetward-{}-", victim.name);
    let is_successors_repair = |write: &&AuditEntry| {
        (&*write.resource, write.code) == ("configmaps", 201)
            && deleted.contains(&*write.name)
            && audit::account(write).is_some_and(|account| !account.starts_with(&own_account))
    };
    let repaired = eventually("another worker has repaired a child", async || {
        let writes = audit::worker_writes(&fleet.members[0], space, start);
        let repairs = writes.iter().filter(is_successors_repair);
        repairs
            .map(|write| write.completed)
            .min()
            .ok_or(deleted.len())
    });
    repaired.await.duration_since(start).unsigned_abs()
}

/// Returns the children that it deleted. The last of them can only be repaired by a successor.
async fn delete_throughout_handover<'a>(
    fleet: &Fleet,
    space: &Space,
    victim: &'a Victim,
) -> BTreeSet<&'a str> {
    let mut deleted = BTreeSet::new();
    for child in victim.children.iter().cycle() {
        let mut workers = fleet.workers().await.into_iter();
        let has_slots = workers.any(|worker| worker.name == victim.name && worker.slots > 0);
        space.delete("ConfigMap", child).await;
        deleted.insert(child.as_str());
        if !has_slots {
            break;
        }
        sleep(PACE).await;
    }
    deleted
}
