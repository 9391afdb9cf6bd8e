//! The hub's end of one worker's stream. It turns what the hub has to say into messages.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use fleetward_api::v1::{self, join_request::Message as Reply, join_response::Message};
use fleetward_cluster::Endpoint;
use fleetward_model::{
    Account, ClusterName, Precautions, WorkerId,
    tenancy::{Admissions, Tenancy},
};
use fleetward_sharding::ownership::Assignment;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::config::Config;

/// A worker that stops reading is lost within the timeout, which bounds this.
pub(crate) type Outbox = mpsc::UnboundedSender<v1::JoinResponse>;

/// Once it is closed, what is sent goes nowhere.
pub(crate) struct WorkerStream {
    pub worker: WorkerId,
    /// Grows with each stream to this leader, from 1.
    pub serial: u64,
    was_heard: AtomicBool,
    pub heartbeats: AtomicU64,
    open: Mutex<Option<Open>>,
}

/// Dropping it ends the stream, and fails the calls that wait on it.
struct Open {
    outbox: Outbox,
    last_request: u64,
    /// Who waits for the answer to each request.
    waiters: HashMap<u64, oneshot::Sender<Reply>>,
}

/// An account's assignment, with all that its worker needs to act on it.
#[derive(PartialEq)]
pub(crate) struct Delivery {
    pub assignment: Assignment,
    pub endpoint: Arc<Endpoint>,
    pub token: String,
    pub precautions: Precautions,
}

pub(crate) fn heartbeat_interval(timeout: Duration) -> Duration {
    (timeout / 6).min(Duration::from_millis(500))
}

impl WorkerStream {
    /// Welcomes the worker.
    pub fn open(
        worker: WorkerId,
        serial: u64,
        outbox: Outbox,
        timeout: Duration,
        tenancy: &Tenancy,
    ) -> Self {
        let open = Open {
            outbox,
            last_request: 0,
            waiters: HashMap::new(),
        };
        let stream = Self {
            worker,
            serial,
            was_heard: false.into(),
            heartbeats: 0.into(),
            open: Mutex::new(Some(open)),
        };
        stream.send(Message::Welcome(v1::Welcome {
            heartbeat_interval: heartbeat_interval(timeout).try_into().ok(),
            timeout: timeout.try_into().ok(),
            tenants: Some(tenancy.into()),
        }));
        stream
    }

    pub fn close(&self) {
        self.open.lock().take();
    }

    pub fn is_open(&self) -> bool {
        self.open.lock().is_some()
    }

    pub fn note_heard(&self) {
        self.was_heard.store(true, Relaxed);
    }

    /// Whether the worker has been heard since the last call.
    pub fn take_heard(&self) -> bool {
        self.was_heard.swap(false, Relaxed)
    }

    pub fn send(&self, message: Message) {
        if let Some(open) = &*self.open.lock() {
            let _ = open.outbox.send(message.into());
        }
    }

    pub fn send_drained(&self) {
        self.send(Message::Drained(v1::Drained {}));
    }

    pub fn send_tenancy(&self, tenancy: &Tenancy) {
        self.send(Message::Tenants(tenancy.into()));
    }

    pub fn send_admissions(&self, cluster: &ClusterName, admissions: &Admissions) {
        self.send(Message::Admissions(v1::Admissions::new(
            cluster, admissions,
        )));
    }

    pub fn dismiss(&self, cluster: &ClusterName, account: &Account) {
        self.send(Message::Dismissal(v1::Dismissal {
            cluster: cluster.to_string(),
            account: account.to_string(),
        }));
    }

    pub fn assign(
        &self,
        cluster: &ClusterName,
        account: &Account,
        delivery: &Delivery,
        config: &Config,
    ) {
        let endpoint = Endpoint::clone(&delivery.endpoint);
        self.send(Message::Orders(v1::Orders {
            cluster: cluster.to_string(),
            account: account.to_string(),
            endpoint: Some(v1::Endpoint {
                server: endpoint.server,
                root_certificates: endpoint.root_certificates,
                tls_server_name: endpoint.tls_server_name.unwrap_or_default(),
                skip_tls_verify: endpoint.skip_tls_verify,
                proxy_url: endpoint.proxy_url.unwrap_or_default(),
            }),
            token: delivery.token.clone(),
            drivers: config.drivers.names(),
            driver_settings: config
                .driver_settings
                .iter()
                .map(|(name, it)| (name.clone(), it.clone()))
                .collect(),
            manage_existing: config.manage_existing,
            precautions: Some(delivery.precautions.clone().into()),
            ..(&delivery.assignment).into()
        }));
    }

    /// Sends a request under a new id, and returns where its answer comes, unless the stream is closed.
    pub fn ask(&self, request: impl FnOnce(u64) -> Message) -> Option<oneshot::Receiver<Reply>> {
        let mut open = self.open.lock();
        let open = open.as_mut()?;
        open.last_request += 1;
        let (id, (waiter, answer)) = (open.last_request, oneshot::channel());
        open.outbox.send(request(id).into()).ok()?;
        open.waiters.insert(id, waiter);
        Some(answer)
    }

    /// Passes on the answer to the request `id`.
    pub fn answer(&self, id: u64, reply: Reply) {
        let waiter = (self.open.lock().as_mut()).and_then(|it| it.waiters.remove(&id));
        if let Some(waiter) = waiter {
            let _ = waiter.send(reply);
        }
    }
}
