//! What workers say that they hold in one cluster.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_model::{Account, ClusterName, WorkerId};
use fleetward_sharding::ownership::{Holding, Ledger};

use crate::{state::Workers, worker_stream::WorkerStream};

#[derive(Default)]
pub(super) struct Holdings {
    pub by_account: BTreeMap<Account, (WorkerId, Holding)>,
    /// Workers that say they cannot use the cluster, and why.
    pub unreachable: BTreeMap<WorkerId, String>,
    /// Where each of those workers said so.
    streams: BTreeMap<WorkerId, Arc<WorkerStream>>,
}

impl Holdings {
    /// Returns whether the worker's word on reaching the cluster has changed.
    pub fn hear(
        &mut self,
        from: &Arc<WorkerStream>,
        account: Account,
        holding: Holding,
        unreachable: Option<String>,
    ) -> bool {
        let worker = &from.worker;
        match self.streams.get(worker).map(|it| it.serial) {
            Some(known) if known > from.serial => return false,
            Some(known) if known < from.serial => self.forget(worker),
            _ => {}
        }
        self.streams.insert(worker.clone(), from.clone());
        self.by_account.insert(account, (worker.clone(), holding));
        match unreachable {
            Some(why) => self.unreachable.insert(worker.clone(), why.clone()) != Some(why),
            None => self.unreachable.remove(worker).is_some(),
        }
    }

    /// Drops what no longer counts. It goes by the snapshot that the assigner gets, and not by the
    /// streams as they are now, since the assigner trusts the silence of a worker that is connected.
    pub fn prune(&mut self, workers: &Workers, ledger: &Ledger) {
        let obsolete = self.streams.extract_if(.., |_, it| workers.is_obsolete(it));
        for (worker, _) in obsolete.collect::<Vec<_>>() {
            self.forget(&worker);
        }
        self.by_account
            .retain(|account, (_, it)| !it.retired || ledger.members.contains_key(account));
    }

    /// Has the workers drop every account that they hold.
    pub fn dismiss_all(&mut self, cluster: &ClusterName) {
        for (account, (worker, holding)) in std::mem::take(&mut self.by_account) {
            if !holding.retired {
                self.streams[&worker].dismiss(cluster, &account);
            }
        }
    }

    fn forget(&mut self, worker: &WorkerId) {
        self.by_account.retain(|_, (holder, _)| holder != worker);
        self.unreachable.remove(worker);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_holding_lasts_until_a_snapshot_shows_the_end_of_its_stream() {
        let mut workers = Workers::new(Duration::from_secs(3), Arc::default());
        let before_joining = workers.clone();
        let stream = workers.start("a", 1);
        let while_connected = workers.clone();
        workers.hang_up(&stream, |_| true);

        let mut holdings = Holdings::default();
        holdings.hear(&stream, "account".into(), Holding::default(), None);
        let held = [before_joining, while_connected, workers].map(|snapshot| {
            holdings.prune(&snapshot, &Ledger::new("fleet".into()));
            holdings.by_account.len()
        });
        assert_eq!(held, [1, 1, 0]);
    }
}
