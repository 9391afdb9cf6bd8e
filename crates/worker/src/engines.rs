//! The worker's engines: one for each cluster where it has an account.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::AssertUnwindSafe,
    sync::Arc,
};

use fleetward_api::v1::{self, join_request::Message};
use fleetward_cluster::{ApiServer, ConnectError, Endpoint, Token};
use fleetward_driver::{DriverSettings, Drivers};
use fleetward_engine::{Engine, Pool, Settings};
use fleetward_model::{
    Account, ClusterName, InstanceKey, Row, Slot, SlotSet, Summary, WorkerName,
    tenancy::{Admissions, Tenancy},
};
use fleetward_renderer::Helm;
use fleetward_sharding::ownership::{HeldSlots, Holding};
use futures::FutureExt;
use tokio::{runtime::Handle, sync::Notify};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Keeps each message to the hub small, so that acknowledgements never wait long behind one.
const SUMMARIES_PER_MESSAGE: usize = 200;

pub(crate) struct ClusterEngines {
    worker: WorkerName,
    drivers: Drivers,
    tenancy: Arc<Tenancy>,
    /// Apart from the engines, since they may come before the orders.
    admissions: BTreeMap<ClusterName, Arc<Admissions>>,
    runtime: Handle,
    panicked: CancellationToken,
    news: Arc<Notify>,
    pool: Arc<Pool>,
    by_cluster: BTreeMap<ClusterName, ClusterEngine>,
    /// Accounts whose epochs are forgotten, so that orders for them can no longer be trusted.
    retired: BTreeSet<Account>,
    /// What the hub is yet to hear of engines that have ended.
    final_messages: Vec<Message>,
}

struct ClusterEngine {
    account: Account,
    config: EngineConfig,
    token: Token,
    held_slots: HeldSlots,
    /// The engine and its task, or why there is none.
    work: Result<(Engine, AbortOnDropHandle<()>), ConnectError>,
    /// What the current stream has been told.
    reported: Option<v1::Holding>,
    /// The current stream has sent orders for this cluster, so the hub knows whose summaries to take.
    confirmed: bool,
}

/// What an engine is started with, and cannot change afterwards.
#[derive(PartialEq)]
struct EngineConfig {
    endpoint: Endpoint,
    drivers: Vec<String>,
    driver_settings: DriverSettings,
    manage_existing: bool,
}

impl From<&v1::Orders> for EngineConfig {
    fn from(orders: &v1::Orders) -> Self {
        let endpoint = orders.endpoint.clone().unwrap_or_default();
        let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
        let endpoint = Endpoint {
            server: endpoint.server,
            root_certificates: endpoint.root_certificates,
            tls_server_name: unless_empty(endpoint.tls_server_name),
            skip_tls_verify: endpoint.skip_tls_verify,
            proxy_url: unless_empty(endpoint.proxy_url),
        };
        Self {
            endpoint,
            drivers: orders.drivers.clone(),
            driver_settings: Arc::new(orders.driver_settings.clone().into_iter().collect()),
            manage_existing: orders.manage_existing,
        }
    }
}

impl ClusterEngine {
    fn engine(&self) -> Option<&Engine> {
        self.work.as_ref().ok().map(|(engine, _)| engine)
    }

    fn unreachable(&self) -> String {
        match &self.work {
            Ok((engine, _)) => engine.unreachable().unwrap_or_default(),
            Err(error) => error.to_string(),
        }
    }

    fn holding(&self, cluster: &ClusterName) -> v1::Holding {
        let busy = self.engine().map(Engine::busy).unwrap_or_default();
        let holding = self.held_slots.holding(busy);
        v1::Holding {
            unreachable: self.unreachable(),
            ..v1::Holding::new(cluster, &self.account, &holding)
        }
    }
}

impl ClusterEngines {
    /// Engines run on `runtime`, and cancel `panicked` if they panic.
    pub fn new(
        worker: WorkerName,
        drivers: Drivers,
        helm: Helm,
        runtime: Handle,
        panicked: CancellationToken,
    ) -> Self {
        let (by_cluster, retired, final_messages) = Default::default();
        let news = Arc::<Notify>::default();
        Self {
            worker,
            drivers,
            tenancy: Arc::default(),
            admissions: BTreeMap::new(),
            runtime,
            panicked,
            pool: Pool::new(news.clone(), helm).into(),
            news,
            by_cluster,
            retired,
            final_messages,
        }
    }

    /// Notified when [`next_message`](Self::next_message) may have something.
    pub fn news(&self) -> Arc<Notify> {
        self.news.clone()
    }

    /// Where the engines decide.
    pub fn pool(&self) -> Arc<Pool> {
        self.pool.clone()
    }

    pub fn set_tenancy(&mut self, tenancy: &Arc<Tenancy>) {
        self.tenancy = tenancy.clone();
        for engine in self.engines() {
            engine.set_tenancy(tenancy.clone());
        }
    }

    pub fn set_admissions(&mut self, message: v1::Admissions) {
        let cluster = ClusterName::from(&*message.cluster);
        let admissions = Arc::new(Admissions::from(message));
        if let Some(engine) = self.engine(&cluster) {
            engine.set_admissions(admissions.clone());
        }
        self.admissions.insert(cluster, admissions);
    }

    pub fn apply(&mut self, orders: &v1::Orders) {
        let cluster = ClusterName::from(&*orders.cluster);
        let account = Account::from(&*orders.account);
        let config = EngineConfig::from(orders);
        // A new engine under the same account could overlap with the old one's last requests.
        // Giving the account up has the hub fence those, and then make another.
        let held = self.by_cluster.iter().find(|(_, it)| it.account == account);
        if self.retired.contains(&account)
            || held.is_some_and(|(name, entry)| *name != cluster || entry.config != config)
        {
            return self.retire(&cluster, &account);
        }
        let earlier = self.by_cluster.get(&cluster).map(|it| it.account.clone());
        if let Some(earlier) = earlier.filter(|it| *it != account) {
            self.retire(&cluster, &earlier);
        }
        if !self.by_cluster.contains_key(&cluster) {
            let entry = self.open(&cluster, account, config, &orders.token);
            self.by_cluster.insert(cluster.clone(), entry);
        }
        let entry = self.by_cluster.get_mut(&cluster).expect("opened above");
        entry.token.set(&orders.token);
        let before = entry.held_slots.assigned();
        entry.held_slots.apply(&orders.into());
        let slots = entry.held_slots.assigned();
        if slots != before {
            tracing::info!(worker = %self.worker, %cluster, slots = slots.len(), "the shard changed");
        }
        let first_on_stream = !std::mem::replace(&mut entry.confirmed, true);
        if let Some(engine) = entry.engine() {
            engine.set_precautions(orders.precautions.clone().unwrap_or_default().into());
            engine.assign(slots);
            if first_on_stream {
                engine.report_all();
            }
        }
    }

    /// Stops using `account` at once and for good, and has the hub told.
    pub fn retire(&mut self, cluster: &ClusterName, account: &Account) {
        for (cluster, entry) in (self.by_cluster).extract_if(.., |_, it| it.account == *account) {
            tracing::info!(worker = %self.worker, %cluster, %account, "gave up the account");
            if let Some(engine) = entry.engine() {
                engine.assign(SlotSet::NONE);
                self.final_messages.extend(std::iter::from_fn(|| {
                    summaries(&self.worker, &self.tenancy, engine)
                }));
            }
        }
        self.retired.insert(account.clone());
        let holding = v1::Holding::new(cluster, account, &Holding::retired());
        self.final_messages.push(Message::Holding(holding));
    }

    /// Starts a new stream, and returns the holdings that its first message must carry.
    pub fn start_stream(&mut self) -> Vec<v1::Holding> {
        self.final_messages.clear();
        let holding = |(cluster, entry): (&ClusterName, &mut ClusterEngine)| {
            entry.confirmed = false;
            entry.reported.insert(entry.holding(cluster)).clone()
        };
        self.by_cluster.iter_mut().map(holding).collect()
    }

    /// The next thing that the hub should hear. Acknowledgements come before summaries.
    pub fn next_message(&mut self) -> Option<Message> {
        // Decisions may be waiting for this.
        if let Some(notice) = self.pool.in_flight().take_notice() {
            return Some(Message::InFlight(notice.into()));
        }
        if !self.final_messages.is_empty() {
            return Some(self.final_messages.remove(0));
        }
        for (cluster, entry) in &mut self.by_cluster {
            let holding = entry.holding(cluster);
            if entry.reported.as_ref() != Some(&holding) {
                return Some(Message::Holding(entry.reported.insert(holding).clone()));
            }
        }
        self.by_cluster
            .values()
            .filter(|entry| entry.confirmed)
            .find_map(|entry| summaries(&self.worker, &self.tenancy, entry.engine()?))
    }

    pub fn is_empty(&self) -> bool {
        self.by_cluster.is_empty()
    }

    /// Stops every engine.
    pub fn close(&mut self) {
        self.by_cluster.clear();
    }

    pub fn engine(&self, cluster: &ClusterName) -> Option<Engine> {
        self.by_cluster.get(cluster)?.engine().cloned()
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.by_cluster.keys()
    }

    pub fn engines(&self) -> impl Iterator<Item = &Engine> {
        self.by_cluster.values().filter_map(ClusterEngine::engine)
    }

    /// Every instance, in the order of their keys.
    pub fn summaries(&self) -> Vec<(InstanceKey, Summary)> {
        self.engines().flat_map(Engine::summaries).collect()
    }

    pub fn describe(&self) -> Vec<v1::ShardCluster> {
        let numbers = |slots: SlotSet| slots.iter().map(Slot::number).collect();
        let describe = |(cluster, entry): (&ClusterName, &ClusterEngine)| v1::ShardCluster {
            name: cluster.to_string(),
            account: entry.account.to_string(),
            slots: numbers(entry.held_slots.assigned()),
            error: entry.unreachable(),
        };
        self.by_cluster.iter().map(describe).collect()
    }

    fn open(
        &self,
        cluster: &ClusterName,
        account: Account,
        config: EngineConfig,
        first_token: &str,
    ) -> ClusterEngine {
        let token = Token::default();
        token.set(first_token);
        // The client's background task belongs with the engine's.
        let _runtime = self.runtime.enter();
        let work = ApiServer::with_token(&config.endpoint, token.clone()).map(|api| {
            let settings = Settings {
                cluster: cluster.clone(),
                worker: self.worker.clone(),
                api,
                drivers: self.drivers.only(&config.drivers),
                pool: self.pool.clone(),
                driver_settings: config.driver_settings.clone(),
                manage_existing: config.manage_existing,
                news: self.news.clone(),
            };
            let (engine, running) = Engine::new(settings, self.tenancy.clone());
            engine.set_admissions(self.admissions.get(cluster).cloned().unwrap_or_default());
            let panicked = self.panicked.clone();
            let task = AssertUnwindSafe(running)
                .catch_unwind()
                .map(move |_| panicked.cancel());
            (engine, AbortOnDropHandle::new(tokio::spawn(task)))
        });
        ClusterEngine {
            account,
            config,
            token,
            held_slots: HeldSlots::default(),
            work,
            reported: None,
            confirmed: false,
        }
    }
}

/// The next of an engine's changes, if it has any.
fn summaries(worker: &WorkerName, tenancy: &Tenancy, engine: &Engine) -> Option<Message> {
    let mut batch = v1::Summaries::default();
    for (key, summary) in engine.take_changes(SUMMARIES_PER_MESSAGE) {
        match summary {
            Some(summary) => batch.updated.push(v1::Instance::from(Row {
                key: &key,
                tenant: &tenancy.tenant_of(&key).name,
                worker: Some(worker),
                summary: &summary,
            })),
            None => batch.removed.push((&key).into()),
        }
    }
    (batch != v1::Summaries::default()).then_some(Message::Summaries(batch))
}
