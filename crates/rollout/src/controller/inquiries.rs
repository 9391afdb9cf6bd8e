//! Asks workers afresh, at the end of a soak, whether their clusters are healthy.

use std::{collections::HashMap, time::Duration};

use fleetward_model::{ClusterName, InstanceKey};
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::session::Members;
use crate::member::Cluster;

const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Inquiries {
    /// When the last that has succeeded began. `None` while one is under way.
    by_cluster: HashMap<ClusterName, Option<Timestamp>>,
    tasks: JoinSet<(ClusterName, Option<Timestamp>)>,
}

impl Inquiries {
    pub fn tell(&self, clusters: &mut [Cluster]) {
        for cluster in clusters.iter_mut().filter(|_| !self.by_cluster.is_empty()) {
            cluster.confirmed_at = self.by_cluster.get(&cluster.name).copied().flatten();
        }
    }

    /// Forces a reconcile of the `instances` of each of `clusters`. With none, the soak is over.
    pub fn start(
        &mut self,
        members: &dyn Members,
        clusters: &[ClusterName],
        mut instances: impl FnMut(&ClusterName) -> Vec<InstanceKey>,
    ) {
        if clusters.is_empty() && !self.by_cluster.is_empty() {
            *self = Self::default();
        }
        for name in clusters {
            if self.by_cluster.insert(name.clone(), None) != Some(None) {
                let (name, began_at, resync) = (
                    name.clone(),
                    Timestamp::now(),
                    members.resync(instances(name)),
                );
                self.tasks.spawn(async move {
                    let is_ready = resync.await;
                    if !is_ready {
                        tokio::time::sleep(RETRY).await;
                    }
                    (name, is_ready.then_some(began_at))
                });
            }
        }
    }

    /// Ends when one has, and never if none is under way.
    pub async fn next(&mut self) {
        let Some(first) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        for ended in [first]
            .into_iter()
            .chain(std::iter::from_fn(|| self.tasks.try_join_next()))
        {
            match ended.expect("a resync does not panic") {
                (name, None) => self.by_cluster.remove(&name),
                (name, began_at) => self.by_cluster.insert(name, began_at),
            };
        }
    }
}
