//! Stands in for a worker: it follows the hub's assignments, and reports each instance in its slots as ready.
//! It applies nothing, so a set is ready as soon as it is written.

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
use fleetward_rollout::SET;
use fleetward_sharding::ownership::{HeldSlots, Holding};
use futures::{
    StreamExt,
    channel::mpsc,
    stream::{BoxStream, SelectAll},
};
use jiff::Timestamp;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{
    clusters::{self, Clusters},
    journal::Report,
    sets::Set,
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
const SUMMARIES_PER_MESSAGE: usize = 200;

pub struct Worker {
    clusters: Arc<Clusters>,
    held_by_account: HashMap<String, HeldSlots>,
    /// Each set that changes, with the cluster and the account that it is watched as.
    changes: SelectAll<BoxStream<'static, (usize, String, Arc<Set>)>>,
    up: mpsc::UnboundedSender<v1::JoinRequest>,
}

impl Worker {
    pub fn start(
        name: String,
        hub: SocketAddr,
        version: String,
        clusters: Arc<Clusters>,
    ) -> AbortOnDropHandle<()> {
        let (up, requests) = mpsc::unbounded();
        let mut worker = Self {
            clusters,
            held_by_account: HashMap::new(),
            changes: SelectAll::new(),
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
                    Some((cluster, account, set)) = worker.changes.next() => worker.notice(cluster, &account, &set),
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
                let cluster = clusters::number(&orders.cluster);
                if !self.held_by_account.contains_key(&orders.account) {
                    self.watch(cluster, orders.account.clone());
                }
                let held_slots = self
                    .held_by_account
                    .entry(orders.account.clone())
                    .or_default();
                let before = held_slots.assigned();
                held_slots.apply(&(&orders).into());
                let (holding, after) = (held_slots.holding(SlotSet::NONE), held_slots.assigned());
                self.acknowledge(&orders.cluster, &orders.account, &holding);
                let gained = after.iter().filter(|it| !before.contains(*it)).collect();
                self.report_jaegers(cluster, gained);
                let sets: Vec<_> = self.clusters.lock(cluster).sets.iter().cloned().collect();
                for set in sets {
                    self.report_set(cluster, gained, &set);
                }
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

    /// Follows what changes from now on. What is there already is reported as slots are gained.
    fn watch(&mut self, cluster: usize, account: String) {
        let changes = self.clusters.lock(cluster).sets.watch(u64::MAX);
        self.changes.push(
            changes
                .map(move |set| (cluster, account.clone(), set))
                .boxed(),
        );
    }

    fn notice(&self, cluster: usize, account: &str, set: &Set) {
        if let Some(held_slots) = self.held_by_account.get(account) {
            self.report_set(cluster, held_slots.assigned(), set);
        }
    }

    fn report_set(&self, cluster: usize, slots: SlotSet, set: &Set) {
        let name = clusters::name(cluster).into();
        let key = InstanceKey::new(name, &SET.kind.kind, &set.namespace, &set.name);
        if slots.contains(key.slot()) {
            self.clusters.journal.note_report(Report {
                cluster,
                set: set.name.clone(),
                generation: set.generation,
                sent: Instant::now(),
            });
            self.summarize(&[v1::Instance {
                observed_generation: set.generation,
                ..ready(&key, set.uid.clone())
            }]);
        }
    }

    fn report_jaegers(&self, cluster: usize, slots: SlotSet) {
        let cluster_name = ClusterName::from(clusters::name(cluster));
        let held = |[namespace, name, uid]: [String; 3]| {
            let key = InstanceKey::new(cluster_name.clone(), "Jaeger", &namespace, &name);
            slots.contains(key.slot()).then(|| ready(&key, uid))
        };
        let count = self.clusters.lock(cluster).jaegers;
        let instances = (0..count).map(|it| clusters::instance(cluster, it));
        self.summarize(&instances.filter_map(held).collect::<Vec<_>>());
    }

    fn summarize(&self, instances: &[v1::Instance]) {
        for batch in instances.chunks(SUMMARIES_PER_MESSAGE) {
            let (updated, removed) = (batch.to_vec(), Vec::new());
            self.send(Up::Summaries(v1::Summaries { updated, removed }));
        }
    }
}

fn ready(key: &InstanceKey, uid: String) -> v1::Instance {
    v1::Instance {
        state: v1::State::Ready.into(),
        reason: "Ready".into(),
        since: Some(timestamp(Timestamp::now())),
        uid,
        ..key.into()
    }
}
