//! A cluster's keeper: the one task that runs its [`Steward`] against the real API server.

mod census;
mod complaints;
mod connection;
mod courier;
mod moves;
mod problem;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fleetward_api::v1::ClusterState;
use fleetward_cluster::{
    Change,
    accounts::{IssuedToken, Witnesses},
};
use fleetward_model::{Account, ApiError, Backoff, Cause, ClusterName};
use fleetward_sharding::ownership::{Fencing, Membership, Outcome, Step, Steward, View};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tracing::Instrument;

use self::{
    census::Census,
    complaints::Complaints,
    connection::Connection,
    courier::Courier,
    moves::Moves,
    problem::{Activity, Problem, Problems},
};
use crate::{
    fleet::Fleet,
    sources::Updates,
    term::{Term, unwind},
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// How often the ledger is read, to notice an outage or that someone has changed it.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// The same, while a worker says that it cannot reach the cluster.
const SUSPICIOUS_INTERVAL: Duration = Duration::from_secs(1);
const ACK_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const RENEWAL_RETRY: Duration = Duration::from_secs(40);
/// How long a removed cluster that does not answer keeps its name. Its tokens then just expire.
const REMOVAL_DEADLINE: Duration = Duration::from_secs(30);

/// How one of a keeper's tasks ended.
enum Done {
    Connecting(Result<(Arc<Connection>, Result<(), ApiError>), Problem>),
    Step(Step, Result<(Outcome, Option<IssuedToken>), Problem>),
    /// A failed step has waited out its backoff.
    Rested(Step),
    Renewing(Account, Result<Option<IssuedToken>, ApiError>),
    SettingUp(Result<(), ApiError>),
}

/// Whether contact is to be made again. The old connection serves until a new one works.
#[derive(Clone, Copy, PartialEq)]
enum Reconnect {
    No,
    At(Instant),
    UnderWay,
}

struct Keeper {
    term: Arc<Term>,
    name: ClusterName,
    updates: Updates,
    connection: Option<Arc<Connection>>,
    reconnect: Reconnect,
    /// The client's credentials were refused, so a credential plugin may have newer ones.
    rebuild_client: bool,
    steward: Steward,
    courier: Courier,
    census: Census,
    complaints: Complaints,
    moves: Moves,
    problems: Problems,
    witnesses: Witnesses,
    tasks: JoinSet<Done>,
    /// Revocations in clusters that the name stood for earlier.
    abandoning: JoinSet<()>,
    refreshed_at: Instant,
    /// Set once the cluster has been removed from the fleet.
    leave_by: Option<Instant>,
}

/// Keeps the cluster until it is removed, and returns its name.
pub(crate) async fn run(term: Arc<Term>, name: ClusterName, updates: Updates) -> ClusterName {
    let woken = term.fleet.lock().clusters[&name].keeper.clone();
    let mut keeper = Keeper {
        steward: Steward::new(term.config.fleet.clone()),
        term,
        name,
        updates,
        connection: None,
        reconnect: Reconnect::At(Instant::now()),
        rebuild_client: false,
        courier: Courier::default(),
        census: Census::default(),
        complaints: Complaints::default(),
        moves: Moves::default(),
        problems: Problems::default(),
        witnesses: Witnesses::default(),
        tasks: JoinSet::new(),
        abandoning: JoinSet::new(),
        refreshed_at: Instant::now(),
        leave_by: None,
    };
    while !keeper.may_leave() {
        let next_chore = keeper.do_chores();
        // Most events of the census concern the index alone.
        let mut idle = true;
        while std::mem::take(&mut idle) {
            tokio::select! {
                Some(done) = keeper.tasks.join_next() => keeper.finish(unwind(done)),
                Some(done) = keeper.abandoning.join_next() => unwind(done),
                Some(event) = keeper.census.next() => idle = !keeper.count(event),
                changed = keeper.updates.changed(), if keeper.leave_by.is_none() => match changed {
                    Ok(()) => keeper.reconnect_after(Duration::ZERO),
                    Err(_) => keeper.leave_by = Some(Instant::now() + REMOVAL_DEADLINE),
                },
                () = woken.notified() => {}
                () = sleep_until(next_chore) => {}
            }
        }
    }
    keeper.leave()
}

impl Keeper {
    /// Starts whatever is due, publishes where things stand, and returns when to look again.
    fn do_chores(&mut self) -> Instant {
        let now = Instant::now();
        if matches!(self.reconnect, Reconnect::At(at) if at <= now) {
            self.connect();
        }
        if now >= self.refreshed_at + self.refresh_interval() {
            self.refreshed_at = now;
            self.steward.refresh();
        }
        let term = self.term.clone();
        let fleet = &mut *term.fleet.lock();
        self.publish(fleet);
        if let Some(connection) = self.connection.clone() {
            self.advance(&connection, fleet);
        }
        let reconnect_at = if let Reconnect::At(at) = self.reconnect {
            Some(at)
        } else {
            None
        };
        let ack_check = self
            .steward
            .is_waiting()
            .then_some(now + ACK_CHECK_INTERVAL);
        [
            reconnect_at,
            ack_check,
            self.courier.next_due(),
            self.leave_by,
        ]
        .into_iter()
        .flatten()
        .fold(self.refreshed_at + self.refresh_interval(), Instant::min)
    }

    fn refresh_interval(&self) -> Duration {
        if self.complaints.need_proof() {
            SUSPICIOUS_INTERVAL
        } else {
            REFRESH_INTERVAL
        }
    }

    fn advance(&mut self, connection: &Arc<Connection>, fleet: &mut Fleet) {
        let members = &self.steward.ledger().members;
        fleet
            .cluster_mut(&self.name)
            .holdings
            .retain(|account, (_, holding)| !holding.retired || members.contains_key(account));
        let cluster = &fleet.clusters[&self.name];
        if self.leave_by.is_none() {
            self.steward.set_membership(Some(Membership {
                name: self.name.clone(),
                secret: cluster.secret.clone(),
            }));
        }
        for step in self.steward.advance(View {
            roster: &fleet.roster,
            holdings: &cluster.holdings,
            target: cluster.target.as_ref(),
        }) {
            let (connection, witnesses) = (connection.clone(), self.witnesses.clone());
            let span = self.moves.span_of(&self.name, &step);
            self.tasks.spawn(async move {
                let carrying_out = connection.carry_out(step.clone(), &witnesses);
                let result = carrying_out.instrument(span.clone()).await;
                if let Err(problem) = &result {
                    span.record("otel.status_description", problem.to_string());
                }
                Done::Step(step, result)
            });
        }
        for account in self.courier.take_due(Instant::now() + RENEWAL_RETRY) {
            let connection = connection.clone();
            self.tasks.spawn(async move {
                Done::Renewing(
                    account.clone(),
                    connection.accounts.issue_token(&account).await,
                )
            });
        }
        self.courier.deliver(
            &self.name,
            &self.steward,
            connection.credentials.workers_endpoint(),
            &self.term.config,
            fleet,
        );
    }

    /// Tells the rest of the hub what this keeper knows.
    fn publish(&mut self, fleet: &mut Fleet) {
        // The workers of a removed cluster are fenced, but nothing fails over.
        if self.leave_by.is_none() {
            self.moves.review(&self.name, self.steward.ledger(), fleet);
        }
        let is_surveyed = self.steward.has_ledger() && self.census.is_complete();
        let (state, message) = self
            .problems
            .worst()
            .unwrap_or_else(|| self.state_without_problems(is_surveyed));
        // The instances of a cluster that others manage are not this name's to count.
        let is_counted = match state {
            _ if self.problems.is_someone_elses() => Some(true),
            ClusterState::Unreachable => Some(false),
            _ if self.connection.is_none() => Some(false),
            _ => self.census.is_current(),
        };
        if let Some(is_counted) = is_counted {
            fleet.index.set_counted(&self.name, is_counted);
        }
        let cluster = fleet.cluster_mut(&self.name);
        if matches!(state, ClusterState::Unreachable | ClusterState::Failed)
            && (cluster.state != state || cluster.message != message)
        {
            if cluster.state != state || state == ClusterState::Failed {
                tracing::warn!(cluster = %self.name, "{}", message.escape_default());
            }
            cluster.last_error.clone_from(&message);
        } else if state == ClusterState::Ready && cluster.state != state {
            tracing::info!(cluster = %self.name, "the cluster is ready");
        }
        let placeable = self.leave_by.is_none()
            && self.connection.is_some()
            && (cluster.placeable || is_surveyed);
        let shunned = self
            .complaints
            .review(cluster.complaints.keys(), Instant::now());
        let affects_placement =
            (cluster.state, cluster.placeable, &cluster.shunned) != (state, placeable, &shunned);
        (
            cluster.state,
            cluster.message,
            cluster.placeable,
            cluster.shunned,
        ) = (state, message, placeable, shunned);
        cluster.weighed = placeable && (cluster.weighed || self.census.is_exact());
        cluster.target.take_if(|_| !placeable);
        let connection = self
            .connection
            .as_ref()
            .filter(|_| state == ClusterState::Ready);
        cluster.api = connection.map(|connection| connection.api.clone());
        if let Ok(credentials) = &*self.updates.borrow() {
            cluster.server = credentials.endpoint().server;
        }

        let owners = self.steward.ledger().owners();
        if owners != cluster.owners {
            let workers: BTreeSet<&str> = owners
                .values()
                .flatten()
                .map(|owner| owner.name.as_str())
                .collect();
            tracing::info!(cluster = %self.name, ?workers, unassigned = owners.select(Option::is_none).len(), "slots moved");
            cluster.owners = owners;
            fleet.review_custody(&self.name);
        }
        if affects_placement {
            fleet.ask_for_placement();
        }
    }

    fn state_without_problems(&self, is_surveyed: bool) -> (ClusterState, String) {
        let ledger = self.steward.ledger();
        let blocking = ledger
            .fencing
            .iter()
            .find(|account| !ledger.slots_of(account).is_empty());
        let message = match blocking {
            _ if self.leave_by.is_some() => {
                "it was removed, and its workers are being revoked".into()
            }
            Some(account) => format!(
                "slots stay unassigned until the cluster refuses their past owner, {account}"
            ),
            None => String::new(),
        };
        (
            if is_surveyed {
                ClusterState::Ready
            } else {
                ClusterState::Connecting
            },
            message,
        )
    }

    fn reconnect_after(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.reconnect = match self.reconnect {
            Reconnect::No => Reconnect::At(at),
            Reconnect::At(planned) => Reconnect::At(planned.min(at)),
            Reconnect::UnderWay => Reconnect::UnderWay,
        };
    }

    fn connect(&mut self) {
        self.reconnect = Reconnect::UnderWay;
        let credentials = self.updates.borrow().clone();
        let reusable = self
            .connection
            .as_ref()
            .filter(|old| !self.rebuild_client && credentials.as_ref() == Ok(&old.credentials));
        let (term, name, api) = (
            self.term.clone(),
            self.name.clone(),
            reusable.map(|old| old.api.clone()),
        );
        self.tasks.spawn(async move {
            Done::Connecting(
                async { Connection::open(&term, &name, credentials?, api).await }.await,
            )
        });
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Connecting(result) => {
                self.reconnect = Reconnect::No;
                match result {
                    Ok((connection, crds)) => self.connected(connection, crds),
                    Err(problem) => {
                        let delay = self.failed(Activity::Connecting, problem);
                        self.reconnect_after(delay);
                        // The attempt may have claimed a cluster that another name can do better with.
                        self.settle_claim();
                    }
                }
            }
            Done::Step(step, Ok((outcome, token))) => {
                self.problems.succeeded(activity(&step));
                match (&outcome, token) {
                    (Outcome::Bound(account), Some(token)) => {
                        self.courier.set_token(account.clone(), token);
                    }
                    (Outcome::Revoked(account), _) => {
                        tracing::info!(cluster = %self.name, %account, "the account is revoked");
                    }
                    (Outcome::Loaded(_), _) => self.reached(),
                    _ => {}
                }
                self.steward.record(outcome);
                for fencing in self.steward.take_fencings() {
                    log_fencing(&self.name, &fencing);
                }
            }
            // Another hub, or a person, wrote the ledger first. Reading it again is all it takes.
            Done::Step(step @ Step::Store(..), Err(Problem::Api(error))) if error.is_conflict() => {
                self.steward.record(Outcome::Failed(step));
            }
            Done::Step(step, Err(problem)) => {
                self.complaints.hub_reached(false, Instant::now());
                let delay = self.failed(activity(&step), problem);
                if self.connection.is_some() {
                    self.tasks.spawn(async move {
                        sleep(delay).await;
                        Done::Rested(step)
                    });
                }
            }
            Done::Rested(step) => self.steward.record(Outcome::Failed(step)),
            Done::Renewing(account, Ok(token)) => {
                self.problems.succeeded(Activity::Renewing);
                match token {
                    Some(token) => self.courier.set_token(account, token),
                    None => self.steward.refresh(),
                }
            }
            Done::Renewing(_, Err(error)) => drop(self.failed(Activity::Renewing, error.into())),
            Done::SettingUp(Ok(())) => self.problems.succeeded(Activity::SettingUp),
            Done::SettingUp(Err(error)) => drop(self.failed(Activity::SettingUp, error.into())),
        }
    }

    /// The hub's own access works, which says nothing of the workers' role and tokens.
    fn reached(&mut self) {
        self.complaints.hub_reached(true, Instant::now());
        for worker in self.complaints.workers() {
            if let Some(account) = self.steward.ledger().account_of(worker) {
                self.courier.distrust(account);
            }
        }
        if let Some(connection) = self.connection.clone() {
            self.tasks
                .spawn(async move { Done::SettingUp(connection.accounts.set_up().await) });
        }
    }

    /// Claims the cluster that is connected, if any, and no other.
    fn settle_claim(&self) {
        let identity = self.connection.as_ref().map(|it| it.identity.clone());
        self.term.fleet.lock().cluster_mut(&self.name).identity = identity;
    }

    fn connected(&mut self, connection: Arc<Connection>, crds: Result<(), ApiError>) {
        self.problems.succeeded(Activity::Connecting);
        if self
            .connection
            .as_ref()
            .is_some_and(|old| old.identity != connection.identity)
        {
            tracing::warn!(cluster = %self.name, "the name now stands for another cluster");
            self.abandon_cluster();
        }
        let is_same_client = self
            .connection
            .as_ref()
            .is_some_and(|old| old.api.is_same_client(&connection.api));
        if !is_same_client {
            self.rebuild_client = false;
            self.census = Census::start(&connection.api, &self.term.config.drivers);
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
        let mut fleet = self.term.fleet.lock();
        let cluster = fleet.cluster_mut(&self.name);
        cluster
            .kubernetes_version
            .clone_from(&connection.kubernetes_version);
        cluster.meters.requests = connection.api.requests().clone();
        self.connection = Some(connection);
    }

    /// Notes a problem, and returns how long to wait before trying again.
    fn failed(&mut self, activity: Activity, problem: Problem) -> Duration {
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

    /// Returns whether the event matters to more than the index.
    fn count(&mut self, event: (usize, Change)) -> bool {
        let ended = self
            .census
            .take_in(event, &self.name, &mut self.term.fleet.lock().index);
        match ended {
            None => return false,
            Some(Ok(())) => self.problems.succeeded(Activity::Counting),
            // Reading the ledger tells better whether the cluster is down.
            Some(Err(error)) if error.is_outage() => self.steward.refresh(),
            Some(Err(error)) => drop(self.failed(Activity::Counting, error.into())),
        }
        true
    }

    /// Leaves a cluster that was not removed, and so without waiting for its accounts to be revoked.
    fn abandon_cluster(&mut self) {
        if let Some(connection) = self.connection.clone() {
            let ledger = self.steward.ledger();
            let accounts = ledger.members.keys().chain(&ledger.fencing).cloned();
            self.abandoning
                .spawn(connection.abandon(self.name.clone(), accounts.collect()));
        }
        self.forget_cluster();
    }

    /// Drops all that is known of the cluster behind this name, and has its workers drop it too.
    fn forget_cluster(&mut self) {
        self.steward = Steward::new(self.term.config.fleet.clone());
        (self.tasks, self.courier, self.census, self.moves) = Default::default();
        self.reconnect = Reconnect::No;
        if self.connection.take().is_some() {
            self.problems = Problems::default();
        }
        let fleet = &mut *self.term.fleet.lock();
        let cluster = fleet.cluster_mut(&self.name);
        (cluster.placeable, cluster.target) = (false, None);
        for (account, (worker, _)) in std::mem::take(&mut cluster.holdings)
            .iter()
            .filter(|(_, (_, holding))| !holding.retired)
        {
            fleet.dismiss(worker, &self.name, account);
        }
        fleet.index.set_counted(&self.name, false);
        fleet.index.remove_cluster(&self.name);
        fleet.review_custody(&self.name);
    }

    fn may_leave(&mut self) -> bool {
        self.leave_by.is_some_and(|deadline| {
            self.connection.is_none() || self.steward.disband() || Instant::now() >= deadline
        })
    }

    fn leave(mut self) -> ClusterName {
        let ledger = self.steward.ledger();
        if ledger.members.is_empty() && ledger.fencing.is_empty() {
            tracing::info!(cluster = %self.name, "the cluster has left the fleet");
        } else {
            tracing::warn!(cluster = %self.name, "the cluster has left the fleet, but its workers' accounts could not be revoked");
        }
        self.forget_cluster();
        let mut fleet = self.term.fleet.lock();
        fleet.clusters.remove(&self.name);
        fleet.index.remove_cluster(&self.name);
        fleet.index.set_counted(&self.name, true);
        fleet.ask_for_placement();
        self.name.clone()
    }
}

fn log_fencing(cluster: &ClusterName, fencing: &Fencing) {
    let Fencing {
        account,
        worker,
        cause,
    } = fencing;
    let (worker, why) = (
        worker.as_ref().map(|it| it.name.as_str()),
        cause.explanation(),
    );
    if cause.is_routine() {
        tracing::info!(%cluster, worker, %account, "fencing the account: {why}");
    } else {
        tracing::warn!(%cluster, worker, %account, "fencing the account: {why}");
    }
}

fn activity(step: &Step) -> Activity {
    match step {
        Step::Load => Activity::Reading,
        Step::Store(..) => Activity::Writing,
        Step::Prepare(_) => Activity::Preparing,
        Step::Bind(_) => Activity::Binding,
        Step::Revoke(_) => Activity::Fencing,
    }
}
