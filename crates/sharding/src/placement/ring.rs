//! The hash ring, which gives each cluster its own order of preference among the workers.

use fleetward_model::{ClusterName, WorkerName, stable_hash};

const POINTS_PER_WORKER: u32 = 128;

/// Workers on a ring, by their position in the list that it was made from.
pub(super) struct Ring {
    points: Vec<(u64, usize)>,
    workers: usize,
}

impl Ring {
    pub fn new(workers: &[&WorkerName]) -> Self {
        let mut points = Vec::new();
        for (worker, name) in workers.iter().enumerate() {
            let point = |n: u32| (stable_hash(&[name.as_str(), &n.to_string()]), worker);
            points.extend((0..POINTS_PER_WORKER).map(point));
        }
        points.sort_unstable();
        Self {
            points,
            workers: workers.len(),
        }
    }

    /// Every worker, in the order in which they are met from the cluster's own point.
    pub fn preference(&self, cluster: &ClusterName) -> Vec<usize> {
        let own = stable_hash(&[cluster.as_str()]);
        let (before, after) = self
            .points
            .split_at(self.points.partition_point(|(point, _)| *point < own));
        let mut met = vec![false; self.workers];
        let all = after.iter().chain(before).map(|(_, worker)| *worker);
        all.filter(|&worker| !std::mem::replace(&mut met[worker], true))
            .take(self.workers)
            .collect()
    }
}
