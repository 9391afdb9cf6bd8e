//! Keeps time for the roster, and places the slots again whenever there is reason to.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fleetward_api::v1::ClusterState;
use fleetward_model::{ClusterName, PerSlot, WorkerId, WorkerName};
use fleetward_sharding::{
    ownership::Presence,
    placement::{Availability, Layout, place},
};

use crate::{fleet::Fleet, term::Term};

const TICK: Duration = Duration::from_millis(100);
/// Workers tend to start together. The first placement waits until none has joined for this long.
pub(crate) const SETTLE_TIME: Duration = Duration::from_secs(1);
/// Instances come and go in bursts, and loads are weighed once a burst pauses.
const LULL: Duration = Duration::from_secs(1);
/// The longest that either of those waits.
const PATIENCE: Duration = Duration::from_secs(5);
/// For how long a new hub keeps loads as they are, while workers hold a cluster that it cannot count.
const BLIND_PATIENCE: Duration = Duration::from_mins(5);

/// The placement's input, taken out of the fleet so that it is computed without the lock.
struct Problem {
    workers: BTreeMap<WorkerName, (WorkerId, Availability)>,
    clusters: BTreeMap<ClusterName, Layout>,
}

#[derive(Default)]
struct Placer {
    has_placed: bool,
    /// When the first worker joined.
    first_join: Option<Duration>,
    turnover: u64,
    /// When the present burst of instances coming and going began, and when it last went on.
    burst: Option<(Duration, Duration)>,
    /// Workers that a ledger names and that have yet to reach this hub.
    awaited: Vec<WorkerId>,
}

pub(crate) async fn run(term: Arc<Term>) {
    let asked = term.fleet.lock().placer.clone();
    let (mut placer, mut last_tick) = (Placer::default(), Instant::now());
    loop {
        let _ = tokio::time::timeout(TICK, asked.notified()).await;
        let problem = {
            let mut fleet = term.fleet.lock();
            let now = Instant::now();
            fleet
                .roster
                .tick(now - std::mem::replace(&mut last_tick, now));
            fleet.review_workers();
            placer.is_due(&mut fleet).then(|| placer.pose(&mut fleet))
        };
        if let Some(mut problem) = problem {
            let span = tracing::info_span!(
                parent: None,
                "placement",
                fleetward.workers = i64::try_from(problem.workers.len()).ok(),
                fleetward.clusters = i64::try_from(problem.clusters.len()).ok(),
                fleetward.slots = tracing::field::Empty,
            );
            problem.solve();
            let mut fleet = term.fleet.lock();
            let moving = problem.publish(&mut fleet);
            fleet.meters.placements.observe(last_tick.elapsed());
            span.record("fleetward.slots", i64::from(moving));
        }
    }
}

impl Problem {
    fn solve(&mut self) {
        let workers = self.workers.iter();
        let availability = workers.map(|(name, (_, availability))| (name.clone(), *availability));
        place(&availability.collect(), &mut self.clusters);
    }

    /// Returns how many slots are newly meant for another owner.
    fn publish(self, fleet: &mut Fleet) -> u32 {
        let mut moving = 0;
        for (name, layout) in self.clusters {
            let Some(cluster) = fleet.clusters.get(&name).filter(|it| it.placeable) else {
                continue;
            };
            let target = PerSlot::from_fn(|slot| {
                let placed = layout.owners[slot].as_ref();
                let successor = placed.map(|name| self.workers[name].0.clone());
                if placed.is_some_and(|name| !layout.shunned.contains(name)) {
                    return successor;
                }
                // Nobody is able to follow the owner, which may only have lost the hub.
                let stays = |owner: &WorkerId| {
                    let namesake = fleet.workers.get(&owner.name);
                    namesake.is_none_or(|worker| worker.id == *owner && worker.takes_slots())
                };
                cluster.owners[slot].clone().filter(stays).or(successor)
            });
            if cluster.target.as_ref() != Some(&target) {
                let before = cluster.target.as_ref().unwrap_or(&cluster.owners);
                moving += PerSlot::from_fn(|slot| before[slot] != target[slot])
                    .select(|&differs| differs)
                    .len();
                let cluster = fleet.cluster_mut(&name);
                cluster.target = Some(target);
                cluster.keeper.notify_one();
            }
        }
        moving
    }
}

/// Whether this hub is new, and still making first contact with some cluster.
pub(crate) fn is_connecting(fleet: &Fleet) -> bool {
    let is_new = fleet.roster.now() < PATIENCE * 2;
    is_new && (fleet.clusters.values()).any(|it| it.state == ClusterState::Connecting)
}

/// Whether some clusters are not counted yet, so that loads look more uneven than they are.
fn is_counting(fleet: &Fleet) -> bool {
    let now = fleet.roster.now();
    is_connecting(fleet)
        || fleet.clusters.values().any(|cluster| {
            let is_at_work = !cluster.holdings.is_empty();
            is_at_work && !cluster.weighed && now < BLIND_PATIENCE
        })
}

impl Placer {
    fn is_due(&mut self, fleet: &mut Fleet) -> bool {
        let now = fleet.roster.now();
        if std::mem::replace(&mut self.turnover, fleet.index.turnover) != fleet.index.turnover {
            self.burst = Some((self.burst.map_or(now, |(began, _)| began), now));
        }
        self.awaited
            .retain(|worker| !fleet.workers.contains_key(&worker.name));
        if self
            .awaited
            .iter()
            .any(|worker| fleet.roster.presence(worker) == Presence::Lost)
        {
            for worker in self.awaited.drain(..) {
                fleet.list_as_lost(worker, None);
            }
            fleet.workers_changed();
        }
        if self.has_placed {
            return fleet.unplaced
                || self.burst.is_some_and(|(began, latest)| {
                    now >= latest + LULL || now >= began + PATIENCE
                });
        }
        !fleet.workers.is_empty()
            && (now >= fleet.last_join + SETTLE_TIME
                || now >= *self.first_join.get_or_insert(now) + PATIENCE)
    }

    fn pose(&mut self, fleet: &mut Fleet) -> Problem {
        let starting = is_counting(fleet);
        if !std::mem::replace(&mut self.has_placed, true) {
            tracing::info!(workers = fleet.workers.len(), "making the first placement");
        }
        (self.burst, fleet.unplaced) = (None, false);

        let mut workers = BTreeMap::new();
        for worker in fleet.workers.values().filter(|worker| worker.takes_slots()) {
            let availability = match worker.presence {
                Presence::Connected => Availability::Open,
                Presence::Away => Availability::Away,
                Presence::Lost => continue,
            };
            workers.insert(worker.id.name.clone(), (worker.id.clone(), availability));
        }
        let is_looping = |name: &WorkerName| fleet.roster.is_looping(name);
        if starting || workers.keys().any(is_looping) {
            // Both end with time, so look again.
            self.burst = Some((fleet.roster.now(), fleet.roster.now()));
        }
        if workers
            .iter()
            .any(|(name, (_, it))| *it == Availability::Open && !is_looping(name))
        {
            workers.retain(|name, _| !is_looping(name));
        }
        self.awaited.clear();
        let mut clusters = BTreeMap::new();
        for (name, cluster) in fleet
            .clusters
            .iter()
            .filter(|(_, cluster)| cluster.placeable)
        {
            for owner in cluster.owners.values().flatten() {
                if !fleet.workers.contains_key(&owner.name)
                    && !workers.contains_key(&owner.name)
                    && fleet.roster.presence(owner) == Presence::Away
                {
                    workers.insert(owner.name.clone(), (owner.clone(), Availability::Away));
                    self.awaited.push(owner.clone());
                }
            }
            // Handovers under way are not thought over again.
            let owner = |slot| {
                cluster
                    .target
                    .as_ref()
                    .and_then(|target| target[slot].as_ref())
                    .or(cluster.owners[slot].as_ref())
            };
            let counts = fleet.index.counts(name);
            let layout = Layout {
                owners: PerSlot::from_fn(|slot| owner(slot).map(|owner| owner.name.clone())),
                instances: PerSlot::from_fn(|slot| counts[slot].total()),
                shunned: cluster
                    .shunned
                    .iter()
                    .filter(|worker| fleet.worker(worker).is_some())
                    .map(|worker| worker.name.clone())
                    .collect(),
                frozen: starting || cluster.state == ClusterState::Unreachable,
            };
            clusters.insert(name.clone(), layout);
        }
        Problem { workers, clusters }
    }
}

#[cfg(test)]
mod tests {
    use fleetward_api::v1::{Hello, Welcome};
    use fleetward_sharding::ownership::Holding;
    use tokio::sync::mpsc;

    use super::*;
    use crate::fleet::Cluster;

    fn id(name: &str, incarnation: u32) -> WorkerId {
        WorkerId {
            name: name.into(),
            incarnation: incarnation.to_string().into(),
        }
    }

    fn join(fleet: &mut Fleet, worker: &WorkerId) {
        fleet.hang_up(&worker.name, "it restarted");
        fleet
            .join(
                worker,
                &Hello::default(),
                &Welcome::default(),
                mpsc::unbounded_channel().0,
            )
            .unwrap();
    }

    /// The workers `a` and `b`, of which `a` owns the whole cluster `east`.
    fn fleet() -> Fleet {
        let mut fleet = Fleet::new(Duration::from_secs(3), Arc::default());
        let east = Cluster {
            placeable: true,
            weighed: true,
            owners: PerSlot::from_fn(|_| Some(id("a", 1))),
            ..Cluster::default()
        };
        fleet.clusters.insert("east".into(), east);
        join(&mut fleet, &id("a", 1));
        join(&mut fleet, &id("b", 1));
        fleet
    }

    /// Lets time pass with `alive` heard, and returns how many slots of `east` are then to be `a`'s.
    fn share_after(fleet: &mut Fleet, time: Duration, alive: &[&str]) -> u32 {
        for _ in 0..time.as_millis() / TICK.as_millis() {
            fleet.roster.tick(TICK);
            for name in alive {
                fleet.roster.heard(&(*name).into());
            }
        }
        fleet.review_workers();
        let mut problem = Placer::default().pose(fleet);
        problem.solve();
        problem.publish(fleet);
        let target = fleet.clusters["east"].target.as_ref().unwrap();
        target
            .select(|owner| owner.as_ref().unwrap().name.as_str() == "a")
            .len()
    }

    #[test]
    fn the_owner_of_a_cluster_that_cannot_be_counted_does_not_pass_for_idle() {
        let mut fleet = fleet();
        let west = Cluster {
            state: ClusterState::Unreachable,
            holdings: [("account".into(), (id("b", 1), Holding::default()))].into(),
            ..Cluster::default()
        };
        fleet.clusters.insert("west".into(), west);
        assert_eq!(share_after(&mut fleet, BLIND_PATIENCE / 2, &["a", "b"]), 64);
        assert!(share_after(&mut fleet, BLIND_PATIENCE / 2, &["a", "b"]) < 64);
    }

    #[test]
    fn a_worker_that_cannot_reach_the_cluster_is_no_successor() {
        let mut fleet = fleet();
        fleet.cluster_mut(&"east".into()).shunned = [id("b", 1)].into();
        assert_eq!(share_after(&mut fleet, PATIENCE, &["b"]), 64);
        fleet.cluster_mut(&"east".into()).shunned.clear();
        assert_eq!(share_after(&mut fleet, PATIENCE, &["b"]), 0);
    }

    #[test]
    fn a_worker_that_restarts_in_a_loop_gets_slots_once_it_stays_up_or_if_it_is_the_last() {
        for (time, alive, has_slots) in [
            (PATIENCE, &["a", "b"][..], false),
            (PATIENCE * 2, &["a", "b"], true),
            (PATIENCE, &["a"], true),
        ] {
            let mut fleet = fleet();
            join(&mut fleet, &id("a", 2));
            join(&mut fleet, &id("a", 3));
            assert_eq!(share_after(&mut fleet, time, alive) > 0, has_slots);
        }
    }
}
