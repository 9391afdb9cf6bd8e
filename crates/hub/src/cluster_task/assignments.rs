//! Gets a cluster's assignments, with fresh tokens, to its workers.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_cluster::{Endpoint, accounts::IssuedToken};
use fleetward_model::{Account, ClusterName};
use fleetward_sharding::ownership::SlotAssigner;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::holdings::Holdings;
use crate::{config::Config, state::Workers, worker_stream::Delivery};

#[derive(Default)]
pub(super) struct AssignmentSender {
    tokens: BTreeMap<Account, IssuedToken>,
    /// What went out for each account, and on which stream. `None` is its dismissal.
    sent: BTreeMap<Account, (u64, Option<Box<Delivery>>)>,
}

impl AssignmentSender {
    pub fn set_token(&mut self, account: Account, token: IssuedToken) {
        self.tokens.insert(account, token);
    }

    /// Makes the account's token due now.
    pub fn renew_now(&mut self, account: &Account) {
        if let Some(token) = self.tokens.get_mut(account) {
            token.renew_at = Instant::now();
        }
    }

    /// When the next token is due for renewal.
    pub fn next_due(&self) -> Option<Instant> {
        self.tokens.values().map(|token| token.renew_at).min()
    }

    /// The accounts whose tokens are due. Each is returned again at `retry_at`, unless renewed.
    pub fn take_due(&mut self, retry_at: Instant) -> Vec<Account> {
        let now = Instant::now();
        let due = self.tokens.iter_mut().filter(|(_, it)| it.renew_at <= now);
        let taken = due.map(|(account, token)| {
            token.renew_at = retry_at;
            account.clone()
        });
        taken.collect()
    }

    /// Sends each worker what it has not yet had on its current stream.
    pub fn deliver(
        &mut self,
        cluster: &ClusterName,
        assigner: &SlotAssigner,
        endpoint: &Arc<Endpoint>,
        config: &Config,
        holdings: &Holdings,
        workers: &Workers,
    ) {
        self.tokens
            .retain(|account, _| assigner.ledger().members.contains_key(account));
        let deliveries = assigner
            .assignments()
            .filter_map(|(worker, account, assignment)| {
                let delivery = Delivery {
                    assignment,
                    endpoint: endpoint.clone(),
                    token: self.tokens.get(account)?.secret.expose_secret().into(),
                    precautions: workers.deaths.precautions(cluster, workers.liveness.now()),
                };
                Some((worker, account, Some(Box::new(delivery))))
            });
        let dismissals = (holdings.by_account.iter())
            .filter(|(account, (_, holding))| !holding.retired && assigner.is_dismissed(account))
            .map(|(account, (worker, _))| (worker, account, None));

        let earlier = std::mem::take(&mut self.sent);
        for (id, account, delivery) in deliveries.chain(dismissals) {
            let Some(stream) = workers.get(id).map(|it| &it.stream) else {
                continue;
            };
            let sent = (stream.serial, delivery);
            match &sent.1 {
                _ if earlier.get(account) == Some(&sent) => {}
                Some(delivery) => stream.assign(cluster, account, delivery, config),
                None => stream.dismiss(cluster, account),
            }
            self.sent.insert(account.clone(), sent);
        }
    }
}
