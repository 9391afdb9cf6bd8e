//! Places the slots again whenever there is reason to.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use fleetward_model::{ClusterName, PerSlot, StateCounts, WorkerId, WorkerName};
use fleetward_sharding::{
    ownership::Presence,
    placement::{Availability, Layout, place},
};
use tokio::sync::oneshot;

use crate::{
    leader::Leader,
    state::{ClusterState, Event, Fleet, Owners, Statuses, Workers},
};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Workers tend to start together. The first placement waits until none has joined for this long.
pub(crate) const SETTLE_TIME: Duration = Duration::from_secs(1);
/// The same, if instances are waiting and the workers that are there can carry them.
const SHORT_SETTLE_TIME: Duration = Duration::from_millis(100);
/// For one worker.
const EASY_LOAD: usize = 1000;
/// Instances come and go in bursts, and loads are weighed once a burst pauses.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// The longest that either of those waits.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// For how long a new hub keeps loads as they are, while workers hold a cluster that it cannot count.
const UNCOUNTED_WAIT: Duration = Duration::from_mins(5);

/// The input of one placement, and once it is solved, the result.
struct Placement {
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

pub(crate) async fn run(leader: Arc<Leader>) {
    let (fleet, mut placer) = (&leader.fleet, Placer::default());
    loop {
        let _ = tokio::time::timeout(CHECK_INTERVAL, fleet.placer.notified()).await;
        if placer.is_due(fleet) {
            // Each status must show its target before the next placement starts from it.
            futures::future::join_all(placer.place(fleet)).await;
        }
    }
}

impl Placement {
    fn solve(&mut self) {
        let workers = self.workers.iter();
        let availability = workers.map(|(name, (_, availability))| (name.clone(), *availability));
        place(&availability.collect(), &mut self.clusters);
    }

    /// Each target that has changed, and how many slots are newly meant for another owner.
    fn targets(
        self,
        workers: &Workers,
        statuses: &Statuses,
    ) -> (Vec<(ClusterName, Arc<Owners>)>, u32) {
        let (mut targets, mut moving) = (Vec::new(), 0);
        for (name, layout) in self.clusters {
            let cluster = &statuses[&name];
            let target = PerSlot::from_fn(|slot| {
                let placed = layout.owners[slot].as_ref();
                let successor = placed.map(|name| self.workers[name].0.clone());
                if placed.is_some_and(|name| !layout.excluded.contains(name)) {
                    return successor;
                }
                // Nobody is able to follow the owner, which may only have lost the hub.
                let stays = |owner: &WorkerId| {
                    let namesake = workers.by_name.get(&owner.name);
                    namesake.is_none_or(|worker| worker.id == *owner && worker.takes_slots())
                };
                cluster.owners[slot].clone().filter(stays).or(successor)
            });
            if cluster.target.as_deref() != Some(&target) {
                let before = cluster.target.as_ref().unwrap_or(&cluster.owners);
                moving += PerSlot::from_fn(|slot| before[slot] != target[slot])
                    .select(|&differs| differs)
                    .len();
                targets.push((name, Arc::new(target)));
            }
        }
        (targets, moving)
    }
}

/// Whether this hub is new, and still making first contact with some cluster.
pub(crate) fn is_connecting(statuses: &Statuses, now: Duration) -> bool {
    now < MAX_WAIT * 2
        && statuses
            .values()
            .any(|it| it.state == ClusterState::Connecting)
}

/// Whether some clusters are not counted yet, so that loads look more uneven than they are.
fn is_counting(statuses: &Statuses, now: Duration) -> bool {
    is_connecting(statuses, now)
        || (now < UNCOUNTED_WAIT
            && statuses
                .values()
                .any(|it| it.has_holdings && !it.is_fully_counted))
}

impl Placer {
    fn is_due(&mut self, fleet: &Fleet) -> bool {
        let (workers, turnover) = (fleet.workers(), fleet.changes.turnover());
        let now = workers.liveness.now();
        if std::mem::replace(&mut self.turnover, turnover) != turnover {
            self.burst = Some((self.burst.map_or(now, |(began, _)| began), now));
        }
        self.awaited
            .retain(|it| !workers.by_name.contains_key(&it.name));
        if (self.awaited.iter()).any(|it| workers.liveness.presence(it) == Presence::Lost) {
            fleet.update_workers(|workers| {
                for worker in self.awaited.drain(..) {
                    workers.list_as_lost(worker, None);
                }
                workers.revision += 1;
            });
        }
        if self.has_placed {
            return fleet.unplaced.load(SeqCst)
                || self.burst.is_some_and(|(began, latest)| {
                    now >= latest + QUIET_TIME || now >= began + MAX_WAIT
                });
        }
        let is_easy = || {
            (1..=EASY_LOAD * workers.by_name.len()).contains(&fleet.changes.instances())
                && (fleet.statuses().values())
                    .all(|it| it.is_fully_counted && it.owners.values().all(Option::is_none))
        };
        !workers.by_name.is_empty()
            && ((now >= workers.last_join + SHORT_SETTLE_TIME && is_easy())
                || now >= workers.last_join + SETTLE_TIME
                || now >= *self.first_join.get_or_insert(now) + MAX_WAIT)
    }

    /// Sends the clusters their new targets. Each receiver ends once its cluster has taken that in.
    fn place(&mut self, fleet: &Fleet) -> Vec<oneshot::Receiver<()>> {
        let began = Instant::now();
        // Before the snapshots, so that a change which they miss asks again.
        fleet.unplaced.store(false, SeqCst);
        let (workers, statuses) = (fleet.workers(), fleet.statuses());
        let counts = |name: &_| fleet.read(name, |it| it.index.counts()).unwrap_or_default();
        let mut placement = self.prepare(&workers, &statuses, counts);
        let span = tracing::info_span!(
            parent: None,
            "placement",
            fleetward.workers = i64::try_from(placement.workers.len()).ok(),
            fleetward.clusters = i64::try_from(placement.clusters.len()).ok(),
            fleetward.slots = tracing::field::Empty,
        );
        placement.solve();
        let (targets, moving) = placement.targets(&workers, &statuses);
        fleet.meters.placements.observe(began.elapsed());
        span.record("fleetward.slots", i64::from(moving));
        let send = |(name, target)| {
            let (done, receiver) = oneshot::channel();
            fleet.send(&name, Event::Target(target, done));
            receiver
        };
        targets.into_iter().map(send).collect()
    }

    fn prepare(
        &mut self,
        joined: &Workers,
        statuses: &Statuses,
        counts: impl Fn(&ClusterName) -> PerSlot<StateCounts>,
    ) -> Placement {
        let now = joined.liveness.now();
        let starting = is_counting(statuses, now);
        if !std::mem::replace(&mut self.has_placed, true) {
            tracing::info!(workers = joined.by_name.len(), "making the first placement");
        }
        self.burst = None;

        let mut workers = BTreeMap::new();
        for worker in joined.by_name.values().filter(|it| it.takes_slots()) {
            let availability = match worker.presence {
                Presence::Connected => Availability::Open,
                Presence::Away => Availability::Away,
                Presence::Lost => continue,
            };
            workers.insert(worker.id.name.clone(), (worker.id.clone(), availability));
        }
        let is_looping = |name: &WorkerName| joined.liveness.is_looping(name);
        if starting || workers.keys().any(is_looping) {
            // Both end with time, so look again.
            self.burst = Some((now, now));
        }
        if workers
            .iter()
            .any(|(name, (_, it))| *it == Availability::Open && !is_looping(name))
        {
            workers.retain(|name, _| !is_looping(name));
        }
        self.awaited.clear();
        let mut clusters = BTreeMap::new();
        for (name, cluster) in statuses.iter().filter(|(_, cluster)| cluster.placeable) {
            for owner in cluster.owners.values().flatten() {
                if !joined.by_name.contains_key(&owner.name)
                    && !workers.contains_key(&owner.name)
                    && joined.liveness.presence(owner) == Presence::Away
                {
                    workers.insert(owner.name.clone(), (owner.clone(), Availability::Away));
                    self.awaited.push(owner.clone());
                }
            }
            // Handovers under way are not thought over again.
            let target = |slot| cluster.target.as_ref()?[slot].as_ref();
            let owner = |slot| target(slot).or(cluster.owners[slot].as_ref());
            let excluded = cluster.excluded.iter().filter_map(|it| joined.get(it));
            let counts = counts(name);
            let layout = Layout {
                owners: PerSlot::from_fn(|slot| owner(slot).map(|owner| owner.name.clone())),
                instances: PerSlot::from_fn(|slot| counts[slot].total()),
                excluded: excluded.map(|it| it.id.name.clone()).collect(),
                frozen: starting || cluster.state == ClusterState::Unreachable,
            };
            clusters.insert(name.clone(), layout);
        }
        Placement { workers, clusters }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::ClusterStatus;

    /// The workers `a` and `b`, of which `a` owns the whole cluster `east`.
    fn fleet() -> (Workers, Statuses) {
        let mut workers = Workers::new(Duration::from_secs(3), Arc::default());
        let [a, _] = ["a", "b"].map(|name| workers.start(name, 1));
        let east = ClusterStatus {
            placeable: true,
            is_fully_counted: true,
            owners: PerSlot::from_fn(|_| Some(a.worker.clone())).into(),
            ..ClusterStatus::default()
        };
        (workers, [("east".into(), east.into())].into())
    }

    fn east(statuses: &mut Statuses) -> &mut ClusterStatus {
        Arc::make_mut(statuses.get_mut("east").unwrap())
    }

    /// Lets time pass with `alive` heard, and returns how many slots of `east` are then to be `a`'s.
    fn share_after(
        (workers, statuses): &mut (Workers, Statuses),
        time: Duration,
        alive: &[&str],
    ) -> u32 {
        workers.run_for(time, alive, true);
        let mut placement = Placer::default().prepare(workers, statuses, |_| PerSlot::default());
        placement.solve();
        for (_, target) in placement.targets(workers, statuses).0 {
            east(statuses).target = Some(target);
        }
        let target = statuses["east"].target.as_ref().unwrap();
        target
            .select(|owner| owner.as_ref().unwrap().name.as_str() == "a")
            .len()
    }

    #[test]
    fn the_owner_of_a_cluster_that_cannot_be_counted_does_not_pass_for_idle() {
        let mut fleet = fleet();
        let west = ClusterStatus {
            state: ClusterState::Unreachable,
            has_holdings: true,
            ..ClusterStatus::default()
        };
        fleet.1.insert("west".into(), west.into());
        assert_eq!(share_after(&mut fleet, UNCOUNTED_WAIT / 2, &["a", "b"]), 64);
        assert!(share_after(&mut fleet, UNCOUNTED_WAIT / 2, &["a", "b"]) < 64);
    }

    #[test]
    fn a_worker_that_cannot_reach_the_cluster_is_no_successor() {
        let mut fleet = fleet();
        east(&mut fleet.1).excluded = [fleet.0.by_name["b"].id.clone()].into();
        assert_eq!(share_after(&mut fleet, MAX_WAIT, &["b"]), 64);
        east(&mut fleet.1).excluded.clear();
        assert_eq!(share_after(&mut fleet, MAX_WAIT, &["b"]), 0);
    }

    #[test]
    fn a_worker_that_restarts_in_a_loop_gets_slots_once_it_stays_up_or_if_it_is_the_last() {
        for (time, alive, has_slots) in [
            (MAX_WAIT, &["a", "b"][..], false),
            (MAX_WAIT * 2, &["a", "b"], true),
            (MAX_WAIT, &["a"], true),
        ] {
            let mut fleet = fleet();
            fleet.0.start("a", 2);
            fleet.0.start("a", 3);
            assert_eq!(share_after(&mut fleet, time, alive) > 0, has_slots);
        }
    }
}
