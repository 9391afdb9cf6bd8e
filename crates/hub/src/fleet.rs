//! What the hub knows of its workers and clusters. It all sits behind one lock, which is never held
//! across an await.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use fleetward_api::v1::{
    findings::Answer,
    join_response::Message,
    {self},
};
use fleetward_cluster::ApiServer;
use fleetward_model::{Account, ClusterName, PerSlot, WorkerId, WorkerName, tenancy::Tenancy};
use fleetward_sharding::ownership::{Holding, NameTaken, Presence, Roster};
use jiff::Timestamp;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::{
    deaths::Deaths,
    index::{Custody, Index},
    metrics::{ClusterMeters, FleetMeters},
};

/// For how long a worker that did not leave in order is listed after its slots have moved.
const LOST_LISTED_FOR: Duration = Duration::from_mins(10);

pub(crate) struct Fleet {
    pub roster: Roster,
    pub workers: BTreeMap<WorkerName, Worker>,
    /// None of these names is among `workers`.
    pub lost: BTreeMap<WorkerName, LostWorker>,
    pub clusters: BTreeMap<ClusterName, Cluster>,
    pub index: Index,
    pub deaths: Deaths,
    /// The placement must be made again, and not just because instances came or went.
    pub unplaced: bool,
    /// When a worker last joined, on the roster's clock.
    pub last_join: Duration,
    /// Notified when `unplaced` is set.
    pub placer: Arc<Notify>,
    pub meters: FleetMeters,
    serial: u64,
}

pub(crate) struct Worker {
    pub id: WorkerId,
    pub version: String,
    pub address: String,
    pub joined_at: Timestamp,
    /// As of the latest review.
    pub presence: Presence,
    /// Since when it has not been connected.
    pub missed_at: Option<Instant>,
    /// The serial number of its latest stream.
    pub serial: u64,
    pub stream: Option<Stream>,
    pub heartbeats: u64,
    pub draining: bool,
    pub leaving: bool,
    pub last_error: String,
}

/// A lost worker that the hub has no more dealings with, and only lists.
pub(crate) struct LostWorker {
    pub id: WorkerId,
    /// `None` if it never reached this hub.
    pub last_seen: Option<Worker>,
    /// On the roster's clock.
    listed_until: Duration,
}

/// Dropping it closes the stream, and fails the calls that wait on it.
pub(crate) struct Stream {
    /// A worker that stops reading is lost within the timeout, which bounds this.
    pub outbox: mpsc::UnboundedSender<v1::JoinResponse>,
    pub resyncs: HashMap<u64, oneshot::Sender<Vec<v1::ResyncResult>>>,
    pub inquiries: HashMap<u64, oneshot::Sender<Option<Answer>>>,
}

#[derive(Default)]
pub(crate) struct Cluster {
    /// Wakes the cluster's keeper.
    pub keeper: Arc<Notify>,
    /// What tells the cluster from others, once this name has the right to manage it.
    pub identity: Option<String>,
    /// The `namespace/name` of the Secret that describes it, if one does.
    pub secret: Option<String>,
    /// The hub's own client, while the cluster is ready.
    pub api: Option<ApiServer>,
    pub state: v1::ClusterState,
    pub message: String,
    pub last_error: String,
    pub server: String,
    pub kubernetes_version: String,
    /// The ledger is read and counting the instances has been tried, so slots can be placed.
    pub placeable: bool,
    /// Every kind has been listed, so the counts are not just what could be had.
    pub weighed: bool,
    /// Each slot's owner, from the ledger.
    pub owners: PerSlot<Option<WorkerId>>,
    /// Each slot's owner, as placed.
    pub target: Option<PerSlot<Option<WorkerId>>>,
    pub holdings: BTreeMap<Account, (WorkerId, Holding)>,
    /// Workers that say they cannot use the cluster, and why.
    pub complaints: BTreeMap<WorkerId, String>,
    /// Workers that are passed over for the cluster.
    pub shunned: BTreeSet<WorkerId>,
    pub meters: ClusterMeters,
}

impl Cluster {
    pub fn slots_of(&self, worker: &WorkerId) -> u32 {
        self.owners
            .select(|owner| owner.as_ref() == Some(worker))
            .len()
    }

    fn forget_claims_of(&mut self, name: &WorkerName) {
        self.holdings.retain(|_, (holder, _)| holder.name != *name);
        self.complaints.retain(|worker, _| worker.name != *name);
    }
}

impl Worker {
    pub fn takes_slots(&self) -> bool {
        !self.draining && !self.leaving
    }

    /// Has the worker take no more slots, and tell that to any later hub.
    pub fn drain(&mut self) {
        self.draining = true;
        self.send(Message::Drained(v1::Drained {}));
    }

    /// Sends a message, if the stream is open.
    pub fn send(&self, message: Message) {
        if let Some(stream) = &self.stream {
            let _ = stream.outbox.send(message.into());
        }
    }
}

impl Fleet {
    pub fn new(worker_timeout: Duration, tenancy: Arc<Tenancy>) -> Self {
        Self {
            roster: Roster::new(worker_timeout),
            workers: BTreeMap::new(),
            lost: BTreeMap::new(),
            clusters: BTreeMap::new(),
            index: Index::new(tenancy),
            deaths: Deaths::default(),
            unplaced: false,
            last_join: Duration::ZERO,
            placer: Arc::default(),
            meters: FleetMeters::default(),
            serial: 0,
        }
    }

    /// A number that this term has not used yet.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Puts a changed tenants file in force, here and on every worker.
    pub fn set_tenancy(&mut self, tenancy: &Arc<Tenancy>) {
        for worker in self.workers.values() {
            worker.send(Message::Tenants(tenancy.as_ref().into()));
        }
        self.index.set_tenancy(tenancy.clone());
    }

    pub fn ask_for_placement(&mut self) {
        self.unplaced = true;
        self.placer.notify_one();
    }

    /// A cluster, for its keeper: the entry lasts as long as the keeper does.
    pub fn cluster_mut(&mut self, name: &ClusterName) -> &mut Cluster {
        self.clusters
            .get_mut(name)
            .expect("a keeper's cluster is in the fleet")
    }

    /// The process `id`, unless another has taken its name.
    pub fn worker(&self, id: &WorkerId) -> Option<&Worker> {
        self.workers.get(&id.name).filter(|worker| worker.id == *id)
    }

    /// Opens a worker's stream, in place of any earlier one of that name, and returns its serial.
    pub fn join(
        &mut self,
        id: &WorkerId,
        hello: &v1::Hello,
        welcome: &v1::Welcome,
        outbox: mpsc::UnboundedSender<v1::JoinResponse>,
    ) -> Result<u64, NameTaken> {
        if hello.returning {
            self.roster.rejoin(id)?;
        } else {
            self.roster.join(id)?;
        }
        self.lost.remove(&id.name);
        let earlier = self
            .workers
            .remove(&id.name)
            .filter(|earlier| earlier.id == *id);
        let is_drained = hello.drained || earlier.as_ref().is_some_and(|earlier| earlier.draining);
        let mut worker = Worker {
            id: id.clone(),
            version: hello.version.clone(),
            address: hello.address.clone(),
            joined_at: earlier
                .as_ref()
                .map_or_else(Timestamp::now, |earlier| earlier.joined_at),
            presence: Presence::Connected,
            missed_at: None,
            serial: self.next_serial(),
            stream: Some(Stream {
                outbox,
                resyncs: HashMap::new(),
                inquiries: HashMap::new(),
            }),
            heartbeats: 0,
            draining: false,
            leaving: false,
            last_error: earlier
                .map(|earlier| earlier.last_error)
                .unwrap_or_default(),
        };
        worker.send(Message::Welcome(v1::Welcome {
            tenants: Some(self.index.tenancy().as_ref().into()),
            ..*welcome
        }));
        if is_drained {
            worker.drain();
        }
        self.workers.insert(id.name.clone(), worker);
        for cluster in self.clusters.values_mut() {
            cluster.forget_claims_of(&id.name);
        }
        for holding in &hello.holdings {
            self.hear_holding(id, holding);
        }
        self.last_join = self.roster.now();
        self.workers_changed();
        Ok(self.serial)
    }

    /// Closes a worker's stream.
    pub fn hang_up(&mut self, name: &WorkerName, why: &str) {
        let Some(worker) = self
            .workers
            .get_mut(name)
            .filter(|worker| worker.stream.is_some())
        else {
            return;
        };
        worker.stream = None;
        if worker.leaving {
            tracing::info!(worker = %name, "the worker left");
        } else {
            tracing::warn!(worker = %name, "the worker's stream ended: {why}");
            why.clone_into(&mut worker.last_error);
        }
        self.roster.closed(name);
        for cluster in self.clusters.values_mut() {
            cluster.forget_claims_of(name);
        }
        self.review_workers();
    }

    pub fn hear_holding(&mut self, from: &WorkerId, holding: &v1::Holding) {
        let name = ClusterName::from(&*holding.cluster);
        let Some(cluster) = self.clusters.get_mut(&name) else {
            if !holding.retired {
                self.dismiss(from, &name, &holding.account.as_str().into());
            }
            return;
        };
        cluster.holdings.insert(
            holding.account.as_str().into(),
            (from.clone(), holding.into()),
        );
        cluster.keeper.notify_one();
        let complaint = Some(&holding.unreachable).filter(|complaint| !complaint.is_empty());
        if cluster.complaints.get(from) != complaint {
            cluster.complaints.remove(from);
            cluster
                .complaints
                .extend(complaint.map(|complaint| (from.clone(), complaint.clone())));
            if let Some((worker, complaint)) = self.workers.get_mut(&from.name).zip(complaint) {
                worker.last_error = format!("{name}: {complaint}");
            }
            self.review_custody(&name);
        }
    }

    pub fn dismiss(&self, worker: &WorkerId, cluster: &ClusterName, account: &Account) {
        if let Some(worker) = self.worker(worker) {
            worker.send(Message::Dismissal(v1::Dismissal {
                cluster: cluster.to_string(),
                account: account.to_string(),
            }));
        }
    }

    /// Brings everything up to date with the roster.
    pub fn review_workers(&mut self) {
        let mut changed = false;
        for worker in self.workers.values_mut() {
            let presence = self.roster.presence(&worker.id);
            changed |= std::mem::replace(&mut worker.presence, presence) != presence;
            worker.missed_at = (presence != Presence::Connected)
                .then(|| worker.missed_at.unwrap_or_else(Instant::now));
            if presence == Presence::Lost && worker.stream.take().is_some() {
                tracing::warn!(worker = %worker.id.name, "the worker went silent");
                worker.last_error = "it went silent".into();
                self.roster.closed(&worker.id.name);
            }
        }
        let is_gone = |worker: &Worker| {
            worker.presence == Presence::Lost || (worker.leaving && worker.stream.is_none())
        };
        let owns_nothing = |worker: &Worker| {
            self.clusters
                .values()
                .all(|cluster| cluster.slots_of(&worker.id) == 0)
        };
        let gone: Vec<_> = self
            .workers
            .extract_if(.., |_, worker| is_gone(worker) && owns_nothing(worker))
            .collect();
        self.lost
            .retain(|_, it| self.roster.now() < it.listed_until);
        for (name, worker) in gone {
            if !worker.leaving {
                self.list_as_lost(worker.id.clone(), Some(worker));
            }
            self.roster.remove(&name);
            self.clusters
                .values_mut()
                .for_each(|cluster| cluster.forget_claims_of(&name));
        }
        if changed {
            self.workers_changed();
        }
    }

    /// Lists a worker as lost for a while, unless another process has its name.
    pub fn list_as_lost(&mut self, id: WorkerId, last_seen: Option<Worker>) {
        if !self.workers.contains_key(&id.name) {
            let listed_until = self.roster.now() + LOST_LISTED_FOR;
            let lost = LostWorker {
                id,
                last_seen,
                listed_until,
            };
            self.lost.entry(lost.id.name.clone()).or_insert(lost);
        }
    }

    /// Tells everything that depends on who is alive.
    pub fn workers_changed(&mut self) {
        let exists = |key: &_| self.index.get(key).is_some();
        self.deaths.review(&self.roster, exists);
        for name in self.clusters.keys().cloned().collect::<Vec<_>>() {
            self.review_custody(&name);
            self.clusters[&name].keeper.notify_one();
        }
        self.ask_for_placement();
    }

    /// Tells the index who looks after each slot of a cluster.
    pub fn review_custody(&mut self, name: &ClusterName) {
        let Some(cluster) = self.clusters.get(name) else {
            return;
        };
        let custody = PerSlot::from_fn(|slot| {
            let Some(owner) = &cluster.owners[slot] else {
                return Custody {
                    owner: None,
                    unwatched: Some(("Unassigned", "no worker owns its slot".into())),
                };
            };
            let worker = self.worker(owner);
            let unwatched = if worker.is_none_or(|worker| worker.presence != Presence::Connected) {
                Some((
                    "WorkerDisconnected",
                    format!("worker {} is not connected to the hub", owner.name),
                ))
            } else {
                cluster
                    .complaints
                    .get(owner)
                    .map(|complaint| ("ClusterUnreachable", complaint.clone()))
            };
            Custody {
                owner: Some((owner.clone(), worker.map_or(0, |worker| worker.serial))),
                unwatched,
            }
        });
        self.index.set_custody(name, &custody);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_is_listed_as_lost_for_a_while_unless_it_left_in_order_or_is_back() {
        let mut fleet = Fleet::new(Duration::from_secs(3), Arc::default());
        let join = |fleet: &mut Fleet, name: &str| {
            let id = WorkerId {
                name: name.into(),
                incarnation: fleet.next_serial().to_string().into(),
            };
            let (hello, welcome, outbox) = (
                v1::Hello::default(),
                v1::Welcome::default(),
                mpsc::unbounded_channel().0,
            );
            fleet.join(&id, &hello, &welcome, outbox).unwrap();
        };
        let lost_after = |fleet: &mut Fleet, time: Duration| {
            for _ in 0..time.as_millis() / 100 {
                fleet.roster.tick(Duration::from_millis(100));
                for worker in fleet.workers.values().filter(|it| it.stream.is_some()) {
                    fleet.roster.heard(&worker.id.name);
                }
                fleet.review_workers();
            }
            fleet
                .lost
                .keys()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
        };
        for name in ["killed", "restarted", "stopped"] {
            join(&mut fleet, name);
            fleet.workers.get_mut(name).unwrap().leaving = name == "stopped";
        }
        fleet.hang_up(&"stopped".into(), "its connection closed");
        fleet.hang_up(&"killed".into(), "its connection closed");
        assert_eq!(lost_after(&mut fleet, LOST_LISTED_FOR), ["killed"]);
        assert!(lost_after(&mut fleet, Duration::from_secs(2)).is_empty());

        fleet.hang_up(&"restarted".into(), "its connection closed");
        assert_eq!(
            lost_after(&mut fleet, Duration::from_secs(2)),
            ["restarted"]
        );
        join(&mut fleet, "restarted");
        assert!(fleet.lost.is_empty());
    }
}
