//! The worker's posts: one for each cluster where it has an account, with an engine each.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::AssertUnwindSafe,
    sync::Arc,
};

use fleetward_api::v1::{
    join_request::Message,
    {self},
};
use fleetward_cluster::{ApiServer, ConnectError, Endpoint, Token};
use fleetward_driver::Drivers;
use fleetward_engine::{Engine, Pool, Settings};
use fleetward_model::{
    Account, ClusterName, InstanceKey, Row, Slot, SlotSet, Summary, WorkerName,
    tenancy::{Admissions, Tenancy},
};
use fleetward_sharding::ownership::{Holding, Tenure};
use futures::FutureExt;
use tokio::{runtime::Handle, sync::Notify};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::in_hand;

/// Keeps each message to the hub small, so that acknowledgements never wait long behind one.
const SUMMARIES_PER_MESSAGE: usize = 200;

pub(crate) struct Posts {
    worker: WorkerName,
    drivers: Drivers,
    tenancy: Arc<Tenancy>,
    /// Apart from the posts, since they may come before the orders.
    admissions: BTreeMap<ClusterName, Arc<Admissions>>,
    runtime: Handle,
    panicked: CancellationToken,
    news: Arc<Notify>,
    pool: Arc<Pool>,
    by_cluster: BTreeMap<ClusterName, Post>,
    /// Accounts whose epochs are forgotten, so that orders for them can no longer be trusted.
    retired: BTreeSet<Account>,
    /// What the hub is yet to hear of posts that have ended.
    farewells: Vec<Message>,
}

struct Post {
    account: Account,
    terms: Terms,
    token: Token,
    tenure: Tenure,
    /// The engine and its task, or why there is none.
    work: Result<(Engine, AbortOnDropHandle<()>), ConnectError>,
    /// What the current stream has been told.
    reported: Option<v1::Holding>,
    /// The current stream has sent orders for this post, so the hub knows whose summaries to take.
    confirmed: bool,
}

/// What an engine is started with, and cannot change afterwards.
#[derive(PartialEq)]
struct Terms {
    endpoint: Endpoint,
    drivers: Vec<String>,
    manage_existing: bool,
}

impl From<&v1::Orders> for Terms {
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
            manage_existing: orders.manage_existing,
        }
    }
}

impl Post {
    fn engine(&self) -> Option<&Engine> {
        self.work.as_ref().ok().map(|(engine, _)| engine)
    }

    fn unreachable(&self) -> String {
        self.work
            .as_ref()
            .map_or_else(ToString::to_string, |(engine, _)| {
                engine.unreachable().unwrap_or_default()
            })
    }

    fn holding(&self, cluster: &ClusterName) -> v1::Holding {
        let holding = self
            .tenure
            .holding(self.engine().map(Engine::busy).unwrap_or_default());
        v1::Holding {
            unreachable: self.unreachable(),
            ..v1::Holding::new(cluster, &self.account, &holding)
        }
    }
}

impl Posts {
    /// Engines run on `runtime`, and cancel `panicked` if they panic.
    pub fn new(
        worker: WorkerName,
        drivers: Drivers,
        runtime: Handle,
        panicked: CancellationToken,
    ) -> Self {
        let (by_cluster, retired, farewells) = Default::default();
        let news = Arc::<Notify>::default();
        Self {
            worker,
            drivers,
            tenancy: Arc::default(),
            admissions: BTreeMap::new(),
            runtime,
            panicked,
            pool: Pool::new(news.clone()).into(),
            news,
            by_cluster,
            retired,
            farewells,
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
        for engine in self.by_cluster.values().filter_map(Post::engine) {
            engine.set_tenancy(tenancy.clone());
        }
    }

    pub fn admit(&mut self, message: v1::Admissions) {
        let cluster = ClusterName::from(&*message.cluster);
        let admissions = Arc::new(Admissions::from(message));
        if let Some(engine) = self.engine(&cluster) {
            engine.set_admissions(admissions.clone());
        }
        self.admissions.insert(cluster, admissions);
    }

    pub fn obey(&mut self, orders: &v1::Orders) {
        let (cluster, account) = (
            ClusterName::from(&*orders.cluster),
            Account::from(&*orders.account),
        );
        let terms = Terms::from(orders);
        // A new engine under the same account could overlap with the old one's last requests.
        // Giving the account up has the hub fence those, and then make another.
        let held = self
            .by_cluster
            .iter()
            .find(|(_, post)| post.account == account);
        if self.retired.contains(&account)
            || held.is_some_and(|(name, post)| *name != cluster || post.terms != terms)
        {
            return self.retire(&cluster, &account);
        }
        if let Some(earlier) = self
            .by_cluster
            .get(&cluster)
            .map(|post| post.account.clone())
            .filter(|held| *held != account)
        {
            self.retire(&cluster, &earlier);
        }
        if !self.by_cluster.contains_key(&cluster) {
            let post = self.open(&cluster, account, terms, &orders.token);
            self.by_cluster.insert(cluster.clone(), post);
        }
        let post = self.by_cluster.get_mut(&cluster).expect("opened above");
        post.token.set(&orders.token);
        let before = post.tenure.assigned();
        post.tenure.obey(&orders.into());
        let slots = post.tenure.assigned();
        if slots != before {
            tracing::info!(worker = %self.worker, %cluster, slots = slots.len(), "the shard changed");
        }
        let first_on_stream = !std::mem::replace(&mut post.confirmed, true);
        if let Some(engine) = post.engine() {
            engine.set_precautions(in_hand::precautions_in(orders));
            engine.assign(slots);
            if first_on_stream {
                engine.report_all();
            }
        }
    }

    /// Stops using `account` at once and for good, and has the hub told.
    pub fn retire(&mut self, cluster: &ClusterName, account: &Account) {
        for (cluster, post) in self
            .by_cluster
            .extract_if(.., |_, post| post.account == *account)
        {
            tracing::info!(worker = %self.worker, %cluster, %account, "gave up the account");
            if let Some(engine) = post.engine() {
                engine.assign(SlotSet::NONE);
                self.farewells.extend(std::iter::from_fn(|| {
                    summaries(&self.worker, &self.tenancy, engine)
                }));
            }
        }
        self.retired.insert(account.clone());
        self.farewells.push(Message::Holding(v1::Holding::new(
            cluster,
            account,
            &Holding::retired(),
        )));
    }

    /// Starts a new stream, and returns the holdings that its first message must carry.
    pub fn greet(&mut self) -> Vec<v1::Holding> {
        self.farewells.clear();
        let holding = |(cluster, post): (&ClusterName, &mut Post)| {
            post.confirmed = false;
            post.reported.insert(post.holding(cluster)).clone()
        };
        self.by_cluster.iter_mut().map(holding).collect()
    }

    /// The next thing that the hub should hear. Acknowledgements come before summaries.
    pub fn next_message(&mut self) -> Option<Message> {
        // Decisions may be waiting for this.
        if let Some(notice) = self.pool.in_hand().take_notice() {
            return Some(Message::InHand(in_hand::to_message(notice)));
        }
        if !self.farewells.is_empty() {
            return Some(self.farewells.remove(0));
        }
        for (cluster, post) in &mut self.by_cluster {
            let holding = post.holding(cluster);
            if post.reported.as_ref() != Some(&holding) {
                return Some(Message::Holding(post.reported.insert(holding).clone()));
            }
        }
        self.by_cluster
            .values()
            .filter(|post| post.confirmed)
            .find_map(|post| summaries(&self.worker, &self.tenancy, post.engine()?))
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

    pub fn engines(&self) -> Vec<Engine> {
        self.by_cluster
            .values()
            .filter_map(Post::engine)
            .cloned()
            .collect()
    }

    /// Every instance, in the order of their keys.
    pub fn summaries(&self) -> Vec<(InstanceKey, Summary)> {
        self.by_cluster
            .values()
            .filter_map(Post::engine)
            .flat_map(Engine::summaries)
            .collect()
    }

    pub fn describe(&self) -> Vec<v1::ShardCluster> {
        let describe = |(cluster, post): (&ClusterName, &Post)| v1::ShardCluster {
            name: cluster.to_string(),
            account: post.account.to_string(),
            slots: post.tenure.assigned().iter().map(Slot::number).collect(),
            error: post.unreachable(),
        };
        self.by_cluster.iter().map(describe).collect()
    }

    fn open(
        &self,
        cluster: &ClusterName,
        account: Account,
        terms: Terms,
        first_token: &str,
    ) -> Post {
        let token = Token::default();
        token.set(first_token);
        // The client's background task belongs with the engine's.
        let _runtime = self.runtime.enter();
        let work = ApiServer::with_token(&terms.endpoint, token.clone()).map(|api| {
            let settings = Settings {
                cluster: cluster.clone(),
                worker: self.worker.clone(),
                api,
                drivers: self.drivers.only(&terms.drivers),
                pool: self.pool.clone(),
                manage_existing: terms.manage_existing,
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
        Post {
            account,
            terms,
            token,
            tenure: Tenure::default(),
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
