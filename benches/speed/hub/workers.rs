//! Stands in for a worker: it follows the hub's assignments, and reports each instance in its slots as ready.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use fleetward_api::{
    client,
    convert::timestamp,
    v1::{
        self, coordinator_client::CoordinatorClient, join_request::Message as Up,
        join_response::Message as Down,
    },
};
use fleetward_model::{Account, ClusterName, InstanceKey, SlotSet};
use fleetward_sharding::ownership::{HeldSlots, Holding};
use futures::channel::mpsc;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::clusters;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
const SUMMARIES_PER_MESSAGE: usize = 200;

pub struct Worker {
    /// How many Jaegers each cluster has.
    sizes: Arc<[usize]>,
    held_by_account: HashMap<String, HeldSlots>,
    up: mpsc::UnboundedSender<v1::JoinRequest>,
}

impl Worker {
    pub fn start(
        name: String,
        hub: SocketAddr,
        version: String,
        sizes: Arc<[usize]>,
    ) -> AbortOnDropHandle<()> {
        let (up, requests) = mpsc::unbounded();
        let mut worker = Self {
            sizes,
            held_by_account: HashMap::new(),
            up,
        };
        let incarnation = "1".into();
        worker.send(Up::Hello(v1::Hello {
            name,
            incarnation,
            version,
            knows_tenants: true,
            ..Default::default()
        }));
        AbortOnDropHandle::new(tokio::spawn(async move {
            let (address, token) = (
                hub.to_string().parse().unwrap(),
                "join-token-for-tests".into(),
            );
            let connection = client::connect(&address, None, Some(&token)).await.unwrap();
            let joined = CoordinatorClient::new(connection).join(requests).await;
            let mut down = joined.unwrap().into_inner();
            let mut heartbeats = tokio::time::interval(HEARTBEAT_INTERVAL);
            loop {
                tokio::select! {
                    _ = heartbeats.tick() => worker.send(Up::Heartbeat(v1::Heartbeat {})),
                    response = down.message() => match response {
                        Ok(Some(response)) => worker.hear(response.message),
                        // The hub is stopped at the end. Before that, its counts would show the loss.
                        _ => return,
                    },
                }
            }
        }))
    }

    fn send(&self, message: Up) {
        self.up.unbounded_send(message.into()).unwrap();
    }

    fn hear(&mut self, message: Option<Down>) {
        match message {
            Some(Down::Orders(orders)) => {
                let held_slots = self
                    .held_by_account
                    .entry(orders.account.clone())
                    .or_default();
                let before = held_slots.assigned();
                held_slots.apply(&(&orders).into());
                let (holding, after) = (held_slots.holding(SlotSet::NONE), held_slots.assigned());
                self.acknowledge(&orders.cluster, &orders.account, &holding);
                self.report(
                    &orders.cluster,
                    after.iter().filter(|it| !before.contains(*it)).collect(),
                );
            }
            Some(Down::Dismissal(v1::Dismissal { cluster, account })) => {
                self.held_by_account.remove(&account);
                self.acknowledge(&cluster, &account, &Holding::retired());
            }
            _ => {}
        }
    }

    fn acknowledge(&self, cluster: &str, account: &str, holding: &Holding) {
        let (cluster, account) = (ClusterName::from(cluster), Account::from(account));
        self.send(Up::Holding(v1::Holding::new(&cluster, &account, holding)));
    }

    fn report(&self, cluster: &str, slots: SlotSet) {
        let number: usize = cluster.rsplit('-').next().unwrap().parse().unwrap();
        let ready = |[namespace, name, uid]: [String; 3]| {
            let key = InstanceKey::new(cluster.into(), "Jaeger", &namespace, &name);
            slots.contains(key.slot()).then(|| v1::Instance {
                state: v1::State::Ready.into(),
                reason: "Ready".into(),
                since: Some(timestamp(Timestamp::now())),
                uid,
                ..(&key).into()
            })
        };
        let instances = (0..self.sizes[number]).map(|it| clusters::instance(number, it));
        let instances: Vec<_> = instances.filter_map(ready).collect();
        for batch in instances.chunks(SUMMARIES_PER_MESSAGE) {
            let (updated, removed) = (batch.to_vec(), Vec::new());
            self.send(Up::Summaries(v1::Summaries { updated, removed }));
        }
    }
}
