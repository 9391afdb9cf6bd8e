//! Which worker should own each slot: consistent hashing with bounded loads.
//!
//! Each cluster prefers workers in its own order, so a small cluster lands whole on one worker and
//! a large one spills over several. Slots stay where they are unless a load leaves its bounds.

mod ring;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use fleetward_model::{ClusterName, PerSlot, Slot, WorkerName};

use self::ring::Ring;

/// The weight of one instance. An empty slot weighs 1, so that empty slots spread too.
const INSTANCE: u64 = 1024;

// Loads, in percent of the mean. The gaps between them keep slots from moving back and forth.
const OFFLOADS_ABOVE: u64 = 125;
const ACCEPTS_UP_TO: u64 = 110;
const LEVELS_AT: u64 = 90;
const TAKES_BELOW: u64 = 75;

/// Whether a worker's shard may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    /// It takes and gives up slots.
    Open,
    /// It is expected back: it keeps what it has, and takes nothing.
    Away,
}

/// One cluster's slots, as they stand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Each slot's owner. One that is not among the workers counts as none.
    pub owners: PerSlot<Option<WorkerName>>,
    /// How many instances each slot holds.
    pub instances: PerSlot<u32>,
    /// Workers that cannot reach the cluster. They are passed over, unless there are no others.
    pub excluded: BTreeSet<WorkerName>,
    /// Slots that have an owner stay with it, whatever the loads.
    pub frozen: bool,
}

/// Sets the owner that each slot should have. Placing the result again changes nothing.
pub fn place(
    workers: &BTreeMap<WorkerName, Availability>,
    clusters: &mut BTreeMap<ClusterName, Layout>,
) {
    let names: Vec<&WorkerName> = workers.keys().collect();
    let mut placement = Placement::new(workers, &names, clusters);
    placement.place_unowned();
    // Every move lowers the sum of the squared loads, so this ends.
    while placement.offload() || placement.take() {}
    for (layout, cluster) in clusters.values_mut().zip(placement.clusters) {
        layout.owners =
            PerSlot::from_fn(|slot| cluster.owners[slot].map(|worker| names[worker].clone()));
    }
}

/// A placement under way. Workers are positions in the list of names.
struct Placement {
    clusters: Vec<Cluster>,
    loads: Vec<u64>,
    open: Vec<usize>,
    total: u64,
    /// One instance cannot be split, so a difference of one is not worth a handover.
    grain: u64,
}

struct Cluster {
    owners: PerSlot<Option<usize>>,
    weights: PerSlot<u64>,
    /// The workers that may take its slots, most preferred first.
    candidates: Vec<usize>,
    frozen: bool,
}

impl Placement {
    fn new(
        workers: &BTreeMap<WorkerName, Availability>,
        names: &[&WorkerName],
        layouts: &BTreeMap<ClusterName, Layout>,
    ) -> Self {
        let ring = Ring::new(names);
        let is_open = |worker: &usize| workers[names[*worker]] == Availability::Open;
        let open = (0..names.len()).filter(is_open).collect();
        let mut placement = Self {
            clusters: Vec::new(),
            loads: vec![0; names.len()],
            open,
            total: 0,
            grain: 0,
        };
        for (name, layout) in layouts {
            let mut candidates = ring.preference(name);
            candidates.retain(is_open);
            let reaches = |worker: &usize| !layout.excluded.contains(names[*worker]);
            let excluding = candidates.iter().any(reaches);
            let allowed = |worker: &usize| !excluding || reaches(worker);
            candidates.retain(allowed);
            let position = |name| names.binary_search(&name).ok();
            let owner = |slot| position(layout.owners[slot].as_ref()?).filter(allowed);
            let weight = |slot| (u64::from(layout.instances[slot]) * INSTANCE).max(1);
            let (owners, weights) = (PerSlot::from_fn(owner), PerSlot::from_fn(weight));
            for (slot, &weight) in weights.iter() {
                placement.total += weight;
                placement.grain = placement.grain.max(if weight > 1 { INSTANCE } else { 0 });
                if let Some(owner) = owners[slot] {
                    placement.loads[owner] += weight;
                }
            }
            placement.clusters.push(Cluster {
                owners,
                weights,
                candidates,
                frozen: layout.frozen,
            });
        }
        placement
    }

    fn percent_of_mean(&self, percent: u64) -> u64 {
        self.total * percent / (100 * self.loads.len().max(1) as u64)
    }

    /// The first candidate with room for the slot, else the least loaded.
    fn destination(&self, cluster: usize, slot: Slot) -> Option<usize> {
        let cluster = &self.clusters[cluster];
        let limit = self.percent_of_mean(ACCEPTS_UP_TO);
        let has_room = |&worker: &usize| self.loads[worker] + cluster.weights[slot] <= limit;
        let candidates = || cluster.candidates.iter().copied();
        let with_room = candidates().find(has_room);
        with_room.or_else(|| candidates().min_by_key(|&worker| self.loads[worker]))
    }

    fn give(&mut self, cluster: usize, slot: Slot, worker: usize) {
        let weight = self.clusters[cluster].weights[slot];
        if let Some(previous) = self.clusters[cluster].owners[slot].replace(worker) {
            self.loads[previous] -= weight;
        }
        self.loads[worker] += weight;
    }

    fn evens_out(&self, from: usize, to: usize, weight: u64) -> bool {
        self.loads[from] > self.loads[to] + weight.max(self.grain) + self.grain / 2
    }

    /// The slots that may move, those of the clusters that prefer `worker` most coming first.
    fn slots_by_preference(&self, worker: usize) -> Vec<(usize, Slot)> {
        let mut ranked = BTreeSet::new();
        for (index, cluster) in self.clusters.iter().enumerate() {
            let rank = cluster.candidates.iter().position(|&found| found == worker);
            ranked.extend(rank.filter(|_| !cluster.frozen).map(|rank| (rank, index)));
        }
        let slots = |(_, cluster)| Slot::all().map(move |slot| (cluster, slot));
        ranked.into_iter().flat_map(slots).collect()
    }

    /// Light clusters go first, while there is room for each to land whole.
    fn place_unowned(&mut self) {
        let mut order: Vec<usize> = (0..self.clusters.len()).collect();
        order.sort_by_cached_key(|&cluster| self.clusters[cluster].weights.values().sum::<u64>());
        for cluster in order {
            for slot in self.clusters[cluster].owners.select(Option::is_none).iter() {
                if let Some(worker) = self.destination(cluster, slot) {
                    self.give(cluster, slot, worker);
                }
            }
        }
    }

    /// Overloaded workers give up their least preferred slots. Returns whether any moved.
    fn offload(&mut self) -> bool {
        let limit = self.percent_of_mean(OFFLOADS_ABOVE);
        let mut moved = false;
        for worker in self.open.clone() {
            if self.loads[worker] <= limit {
                continue;
            }
            for (cluster, slot) in self.slots_by_preference(worker).into_iter().rev() {
                if self.loads[worker] > limit
                    && self.clusters[cluster].owners[slot] == Some(worker)
                    && let Some(to) = self.destination(cluster, slot)
                    && self.evens_out(worker, to, self.clusters[cluster].weights[slot])
                {
                    self.give(cluster, slot, to);
                    moved = true;
                }
            }
        }
        moved
    }

    /// Underloaded workers take their most preferred slots. Returns whether any moved.
    fn take(&mut self) -> bool {
        let level = self.percent_of_mean(LEVELS_AT);
        let mut moved = false;
        for worker in self.open.clone() {
            if self.loads[worker] >= self.percent_of_mean(TAKES_BELOW) {
                continue;
            }
            for (cluster, slot) in self.slots_by_preference(worker) {
                let weight = self.clusters[cluster].weights[slot];
                if self.loads[worker] < level
                    && let Some(from) = self.clusters[cluster].owners[slot]
                    && self.loads[from] >= level + weight
                    && self.open.contains(&from)
                    && self.evens_out(from, worker, weight)
                {
                    self.give(cluster, slot, worker);
                    moved = true;
                }
            }
        }
        moved
    }
}
