//! Makes contact with a cluster, makes it again after a failure, and gives it up.

use std::{sync::Arc, time::Duration};

use fleetward_model::{ApiError, Backoff, Cause};
use fleetward_sharding::ownership::SlotAssigner;
use futures::FutureExt;
use tokio::time::Instant;

use super::{ClusterTask, Done, Reconnect};
use crate::{
    cluster_task::{
        connection::Connection,
        instance_watch::InstanceWatch,
        problem::{Activity, Problem, Problems, lacking_rights},
    },
    state::Index,
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// How often the hub looks whether its account has been given the rights that it lacked.
const RIGHTS_INTERVAL: Duration = Duration::from_secs(30);

impl ClusterTask {
    pub(super) fn reconnect_after(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.reconnect = match self.reconnect {
            Reconnect::No => Reconnect::At(at),
            Reconnect::At(planned) => Reconnect::At(planned.min(at)),
            Reconnect::UnderWay => Reconnect::UnderWay,
        };
    }

    pub(super) fn connect(&mut self) {
        self.reconnect = Reconnect::UnderWay;
        let credentials = self.updates.borrow().clone();
        let is_reusable = |old: &&Connection| {
            !self.rebuild_client && credentials.as_ref() == Ok(&old.credentials)
        };
        let api = (self.connection.as_deref().filter(is_reusable)).map(|old| old.api.clone());
        let (leader, name) = (self.leader.clone(), self.name.clone());
        let opening = async move { Connection::open(&leader, &name, credentials?, api).await };
        self.subtasks.spawn(opening.map(Done::Connecting));
    }

    /// Claims the cluster that is connected, if any, and no other.
    pub(super) fn settle_claim(&self) {
        let mut identities = self.leader.fleet.identities.lock();
        match &self.connection {
            Some(connection) => identities.insert(self.name.clone(), connection.identity.clone()),
            None => identities.remove(&self.name),
        };
    }

    pub(super) fn connected(&mut self, connection: Arc<Connection>, crds: Result<(), ApiError>) {
        self.problems.succeeded(Activity::Connecting);
        if (self.connection.as_ref()).is_some_and(|old| old.identity != connection.identity) {
            tracing::warn!(cluster = %self.name, "the name now stands for another cluster");
            self.abandon_cluster();
        }
        let is_same = |old: &Arc<Connection>| {
            old.api.is_same_client(&connection.api) && old.denied == connection.denied
        };
        if !self.connection.as_ref().is_some_and(is_same) {
            self.rebuild_client = false;
            let kinds = self.leader.config.drivers.iter().map(|it| it.resource());
            let kinds = kinds.filter(|it| !connection.denied.contains(&it.qualified_name()));
            self.instance_watch = InstanceWatch::start(&connection.api, kinds);
            self.refreshes.watch(&connection);
            if let Some(why) = lacking_rights(&connection.denied) {
                tracing::warn!(cluster = %self.name, "{why}");
            }
        }
        if !connection.denied.is_empty() {
            self.reconnect_after(RIGHTS_INTERVAL);
        }
        if self.updates.borrow().as_ref() != Ok(&connection.credentials) {
            self.reconnect_after(Duration::ZERO);
        }
        match crds {
            Ok(()) => self.problems.succeeded(Activity::InstallingCrds),
            Err(error) => {
                let delay = self.failed(Activity::InstallingCrds, error.into());
                self.reconnect_after(delay);
            }
        }
        self.status
            .kubernetes_version
            .clone_from(&connection.kubernetes_version);
        self.status.requests = connection.api.requests().clone();
        self.connection = Some(connection);
    }

    /// Notes a problem, and returns how long to wait before trying again.
    pub(super) fn failed(&mut self, activity: Activity, problem: Problem) -> Duration {
        self.rebuild_client |= matches!(problem.cause(), Some(Cause::Unauthorized(_)));
        if problem.is_someone_elses() {
            self.abandon_cluster();
            self.settle_claim();
        }
        let (is_outage, retry_after) = (problem.is_outage(), problem.retry_after());
        let delay = RETRY
            .delay(self.problems.failed(activity, problem), rand::random())
            .max(retry_after);
        // The namespace or the role may be gone, or the credentials stale.
        if !is_outage {
            self.reconnect_after(delay);
        }
        delay
    }

    /// Leaves a cluster that was not removed, and so without waiting for its accounts to be revoked.
    fn abandon_cluster(&mut self) {
        if let Some(connection) = self.connection.clone() {
            let ledger = self.assigner.ledger();
            let accounts = ledger.members.keys().chain(&ledger.fencing).cloned();
            self.abandoning
                .spawn(connection.abandon(self.name.clone(), accounts.collect()));
        }
        self.forget_cluster();
    }

    /// Drops all that is known of the cluster behind this name, and has its workers drop it too.
    pub(super) fn forget_cluster(&mut self) {
        self.assigner = SlotAssigner::new(self.leader.config.fleet.clone());
        (
            self.subtasks,
            self.assignments,
            self.instance_watch,
            self.moves,
            self.refreshes,
        ) = Default::default();
        self.reconnect = Reconnect::No;
        if self.connection.take().is_some() {
            self.problems = Problems::default();
        }
        (self.status.placeable, self.status.target) = (false, None);
        self.holdings.dismiss_all(&self.name);
        self.view.update_index(Index::clear);
    }
}
