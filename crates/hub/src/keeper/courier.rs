//! Gets a cluster's orders, with fresh tokens, to its workers.

use std::collections::BTreeMap;

use fleetward_api::v1::{
    join_response::Message,
    {self},
};
use fleetward_cluster::{Endpoint, accounts::IssuedToken};
use fleetward_model::{Account, ClusterName};
use fleetward_sharding::ownership::Steward;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use crate::{Config, fleet::Fleet};

#[derive(Default)]
pub(super) struct Courier {
    tokens: BTreeMap<Account, IssuedToken>,
    /// What went out for each account, and on which stream. `None` is its dismissal.
    sent: BTreeMap<Account, (u64, Option<v1::Orders>)>,
}

impl Courier {
    pub fn set_token(&mut self, account: Account, token: IssuedToken) {
        self.tokens.insert(account, token);
    }

    /// Makes the account's token due now.
    pub fn distrust(&mut self, account: &Account) {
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
        let mut due = Vec::new();
        for (account, token) in self
            .tokens
            .iter_mut()
            .filter(|(_, token)| token.renew_at <= Instant::now())
        {
            token.renew_at = retry_at;
            due.push(account.clone());
        }
        due
    }

    /// Sends each worker what it has not yet had on its current stream.
    pub fn deliver(
        &mut self,
        cluster: &ClusterName,
        steward: &Steward,
        endpoint: &Endpoint,
        config: &Config,
        fleet: &Fleet,
    ) {
        self.tokens
            .retain(|account, _| steward.ledger().members.contains_key(account));
        let orders = steward.orders().filter_map(|(worker, account, orders)| {
            let orders = v1::Orders {
                cluster: cluster.to_string(),
                account: account.to_string(),
                endpoint: Some(to_message(endpoint)),
                token: self.tokens.get(account)?.secret.expose_secret().into(),
                drivers: config.drivers.names(),
                manage_existing: config.manage_existing,
                precautions: Some(fleet.deaths.precautions(cluster, fleet.roster.now())),
                ..(&orders).into()
            };
            Some((worker, account, Some(orders)))
        });
        let held = fleet.clusters[cluster]
            .holdings
            .iter()
            .filter(|(_, (_, holding))| !holding.retired);
        let dismissals = held
            .filter(|(account, _)| steward.is_dismissed(account))
            .map(|(account, (worker, _))| (worker, account, None));

        let earlier = std::mem::take(&mut self.sent);
        for (id, account, orders) in orders.chain(dismissals) {
            let Some(worker) = fleet.worker(id) else {
                continue;
            };
            let delivery = (worker.serial, orders);
            match &delivery.1 {
                _ if earlier.get(account) == Some(&delivery) => {}
                Some(orders) => worker.send(Message::Orders(orders.clone())),
                None => fleet.dismiss(id, cluster, account),
            }
            self.sent.insert(account.clone(), delivery);
        }
    }
}

fn to_message(endpoint: &Endpoint) -> v1::Endpoint {
    let endpoint = endpoint.clone();
    v1::Endpoint {
        server: endpoint.server,
        root_certificates: endpoint.root_certificates,
        tls_server_name: endpoint.tls_server_name.unwrap_or_default(),
        skip_tls_verify: endpoint.skip_tls_verify,
        proxy_url: endpoint.proxy_url.unwrap_or_default(),
    }
}
