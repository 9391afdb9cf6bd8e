//! Runs one cluster's [`SlotAssigner`] against the real API server, and publishes how things stand.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use fleetward_cluster::{
    Change,
    accounts::{IssuedToken, RevocationTokens},
    kubeconfig::{self, Credentials},
};
use fleetward_model::{Account, ApiError, Backoff, Cause, ClusterName, PerSlot, Reason, WorkerId};
use fleetward_sharding::ownership::{
    Fencing, Inputs, Membership, Outcome, Presence, SlotAssigner, Step,
};
use futures::FutureExt;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tracing::Instrument;

use super::{
    assignments::AssignmentSender,
    connection::Connection,
    holdings::Holdings,
    instance_watch::InstanceWatch,
    moves::Moves,
    problem::{Activity, Problem, Problems},
    unreachable::UnreachableReports,
};
use crate::{
    leader::Leader,
    panics::unwind,
    state::{ClusterState, ClusterStatus, Event, Index, Publisher, SlotOwner, Standing, Workers},
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// How often the ledger is read, to notice an outage or that someone has changed it. It varies, or a
/// thousand clusters that were added at once would hold up the hub at once.
const REFRESH_INTERVAL: Range<Duration> = Duration::from_secs(7)..Duration::from_secs(13);
/// The same, while a worker says that it cannot reach the cluster.
const SUSPICIOUS_INTERVAL: Duration = Duration::from_secs(1);
const ACK_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const RENEWAL_RETRY: Duration = Duration::from_secs(40);
/// How often the hub looks whether its account has been given the rights that it lacked.
const RIGHTS_INTERVAL: Duration = Duration::from_secs(30);
/// How long a removed cluster that does not answer keeps its name. Its tokens then just expire.
const REMOVAL_DEADLINE: Duration = Duration::from_secs(30);

/// A cluster's credentials as they are now. The channel closes when the cluster is removed.
type Updates = watch::Receiver<Result<Credentials, kubeconfig::Error>>;

/// How one of the subtasks ended.
enum Done {
    Connecting(Result<(Arc<Connection>, Result<(), ApiError>), Problem>),
    Step(Step, Result<(Outcome, Option<IssuedToken>), Problem>),
    /// A failed step has waited out its backoff.
    BackedOff(Step),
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

struct ClusterTask {
    leader: Arc<Leader>,
    name: ClusterName,
    updates: Updates,
    inbox: mpsc::UnboundedReceiver<Event>,
    workers: watch::Receiver<Arc<Workers>>,
    view: Publisher,
    /// What the view is to show next.
    status: ClusterStatus,
    /// The revision of the workers that the index's owners are for. `None` if those are out of date.
    owners_revision: Option<u64>,
    secret: Option<String>,
    holdings: Holdings,
    connection: Option<Arc<Connection>>,
    reconnect: Reconnect,
    /// The client's credentials were refused, so a credential plugin may have newer ones.
    rebuild_client: bool,
    assigner: SlotAssigner,
    assignments: AssignmentSender,
    instance_watch: InstanceWatch,
    unreachable: UnreachableReports,
    moves: Moves,
    problems: Problems,
    revocation_tokens: RevocationTokens,
    subtasks: JoinSet<Done>,
    /// Revocations in clusters that the name stood for earlier.
    abandoning: JoinSet<()>,
    refreshed_at: Instant,
    refresh_after: Duration,
    /// Set once the cluster has been removed from the fleet.
    leave_by: Option<Instant>,
}

/// Adds a cluster to the fleet. Returns its task, which ends with its name once it is removed.
pub(crate) fn start(
    leader: Arc<Leader>,
    name: ClusterName,
    updates: Updates,
    secret: Option<String>,
) -> impl Future<Output = ClusterName> {
    let (inbox, view) = leader.fleet.add_cluster(&name);
    let task = ClusterTask {
        workers: leader.fleet.watch_workers(),
        assigner: SlotAssigner::new(leader.config.fleet.clone()),
        leader,
        name,
        updates,
        inbox,
        view,
        status: ClusterStatus::default(),
        owners_revision: None,
        secret,
        holdings: Holdings::default(),
        connection: None,
        reconnect: Reconnect::At(Instant::now()),
        rebuild_client: false,
        assignments: AssignmentSender::default(),
        instance_watch: InstanceWatch::default(),
        unreachable: UnreachableReports::default(),
        moves: Moves::default(),
        problems: Problems::default(),
        revocation_tokens: RevocationTokens::default(),
        subtasks: JoinSet::new(),
        abandoning: JoinSet::new(),
        refreshed_at: Instant::now(),
        refresh_after: rand::random_range(REFRESH_INTERVAL),
        leave_by: None,
    };
    task.run()
}

impl ClusterTask {
    async fn run(mut self) -> ClusterName {
        while !self.may_leave() {
            let next_sync = self.sync();
            // Most events concern the index alone.
            let mut idle = true;
            while std::mem::take(&mut idle) {
                tokio::select! {
                    Some(done) = self.subtasks.join_next() => self.finish(unwind(done)),
                    Some(done) = self.abandoning.join_next() => unwind(done),
                    Some(event) = self.instance_watch.next() => idle = !self.count(event),
                    changed = self.updates.changed(), if self.leave_by.is_none() => match changed {
                        Ok(()) => self.reconnect_after(Duration::ZERO),
                        Err(_) => self.leave_by = Some(Instant::now() + REMOVAL_DEADLINE),
                    },
                    Some(event) = self.inbox.recv() => idle = !self.receive(event),
                    _ = self.workers.changed() => {}
                    () = sleep_until(next_sync) => {}
                }
            }
        }
        self.leave()
    }

    /// Returns whether the event matters to more than the index.
    fn receive(&mut self, event: Event) -> bool {
        match event {
            Event::Summaries(serial, summaries) => {
                self.view.update_index(|index| {
                    for (key, summary) in summaries {
                        index.report(serial, &key, summary);
                    }
                });
                return false;
            }
            Event::Holding {
                from,
                account,
                holding,
                unreachable,
            } => {
                let error = unreachable
                    .as_ref()
                    .map(|why| format!("{}: {why}", self.name));
                if self.holdings.hear(&from, account, holding, unreachable) {
                    self.owners_revision = None;
                    self.leader.fleet.update_workers(|workers| {
                        if let Some((worker, error)) = workers.on_stream(&from).zip(error) {
                            worker.last_error = error;
                        }
                    });
                }
            }
            Event::Target(target, _done) => {
                self.status.target = self.status.placeable.then_some(target);
                self.view.set_status(self.status.clone());
            }
            Event::Secret(secret) => self.secret = secret,
        }
        true
    }

    fn drain_inbox(&mut self) {
        for _ in 0..self.inbox.len() {
            if let Ok(event) = self.inbox.try_recv() {
                self.receive(event);
            }
        }
    }

    /// Starts whatever is due, publishes where things stand, and returns when to look again.
    fn sync(&mut self) -> Instant {
        let now = Instant::now();
        if matches!(self.reconnect, Reconnect::At(at) if at <= now) {
            self.connect();
        }
        if now >= self.refreshed_at + self.refresh_interval() {
            (self.refreshed_at, self.refresh_after) = (now, rand::random_range(REFRESH_INTERVAL));
            self.assigner.refresh();
        }
        // The assigner needs the holdings of every worker that it takes for connected. They are sent
        // before a snapshot shows the worker, so the snapshot must be taken before the inbox is read.
        let workers = self.workers.borrow_and_update().clone();
        self.drain_inbox();
        self.holdings.prune(&workers, self.assigner.ledger());
        self.publish(&workers);
        if let Some(connection) = self.connection.clone() {
            self.advance(&connection, &workers);
        }
        let reconnect_at = match self.reconnect {
            Reconnect::At(at) => Some(at),
            Reconnect::No | Reconnect::UnderWay => None,
        };
        let ack_check = (self.assigner.is_waiting()).then_some(now + ACK_CHECK_INTERVAL);
        let (renewal, refresh) = (
            self.assignments.next_due(),
            self.refreshed_at + self.refresh_interval(),
        );
        let times = [reconnect_at, ack_check, renewal, self.leave_by];
        times.into_iter().flatten().fold(refresh, Instant::min)
    }

    fn refresh_interval(&self) -> Duration {
        if self.unreachable.need_proof() {
            SUSPICIOUS_INTERVAL
        } else {
            self.refresh_after
        }
    }

    fn advance(&mut self, connection: &Arc<Connection>, workers: &Workers) {
        if self.leave_by.is_none() {
            self.assigner.set_membership(Some(Membership {
                name: self.name.clone(),
                secret: self.secret.clone(),
            }));
        }
        for step in self.assigner.advance(Inputs {
            liveness: &workers.liveness,
            holdings: &self.holdings.by_account,
            target: self.status.target.as_deref(),
        }) {
            let (connection, revocation_tokens) =
                (connection.clone(), self.revocation_tokens.clone());
            let span = self.moves.span_of(&self.name, &step);
            self.subtasks.spawn(async move {
                let carrying_out = connection.carry_out(step.clone(), &revocation_tokens);
                let result = carrying_out.instrument(span.clone()).await;
                if let Err(problem) = &result {
                    span.record("otel.status_description", problem.to_string());
                }
                Done::Step(step, result)
            });
        }
        for account in self.assignments.take_due(Instant::now() + RENEWAL_RETRY) {
            let connection = connection.clone();
            self.subtasks.spawn(async move {
                let token = connection.accounts.issue_token(&account).await;
                Done::Renewing(account, token)
            });
        }
        self.assignments.deliver(
            &self.name,
            &self.assigner,
            connection.credentials.workers_endpoint(),
            &self.leader.config,
            &self.holdings,
            workers,
        );
    }

    /// Tells the rest of the hub what this task knows.
    fn publish(&mut self, workers: &Workers) {
        // The workers of a removed cluster are fenced, but nothing fails over.
        if self.leave_by.is_none() {
            let (ledger, meters) = (self.assigner.ledger(), &self.leader.fleet.meters);
            (self.moves).review(&self.name, ledger, &mut self.status, workers, meters);
        }
        let is_listed = self.assigner.has_ledger() && self.instance_watch.is_complete();
        let (state, message) = match self.problems.worst() {
            Some(worst) => worst,
            None if is_listed => (ClusterState::Ready, self.remark()),
            None => (ClusterState::Connecting, self.remark()),
        };
        // The instances of a cluster that others manage are not this name's to count.
        let is_counted = match state {
            _ if self.problems.is_someone_elses() => Some(true),
            ClusterState::Unreachable => Some(false),
            _ if self.connection.is_none() => Some(false),
            _ => self.instance_watch.is_current(),
        };
        self.update_index(workers, is_counted);
        let cluster = &mut self.status;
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
            && (cluster.placeable || is_listed);
        let excluded = self
            .unreachable
            .review(self.holdings.unreachable.keys(), Instant::now());
        let affects_placement =
            (cluster.state, cluster.placeable, &cluster.excluded) != (state, placeable, &excluded);
        cluster.state = state;
        cluster.message = message;
        cluster.placeable = placeable;
        cluster.excluded = excluded;
        cluster.has_holdings = !self.holdings.by_account.is_empty();
        cluster.is_fully_counted =
            placeable && (cluster.is_fully_counted || self.instance_watch.is_exact());
        cluster.target.take_if(|_| !placeable);
        let api = self.connection.as_ref().map(|it| it.api.clone());
        cluster.api = api.filter(|_| state == ClusterState::Ready);
        if let Ok(credentials) = &*self.updates.borrow() {
            cluster.server = credentials.endpoint().server;
        }

        let standing = Standing {
            identity: self
                .connection
                .as_ref()
                .map(|it| it.identity.as_str().into()),
            secret: self.secret.clone(),
            is_someone_elses: self.problems.is_someone_elses(),
            denied: self
                .connection
                .as_ref()
                .map(|it| it.denied.clone())
                .unwrap_or_default(),
        };
        let affects_rollouts =
            std::mem::replace(&mut cluster.standing, standing) != cluster.standing;

        self.view.set_status(cluster.clone());
        if affects_placement || affects_rollouts {
            self.leader.fleet.changes.coverage_changed();
        }
        if affects_placement {
            self.leader.fleet.ask_for_placement();
        }
    }

    /// Touches the index only for a change, since that copies it if a reader has a snapshot.
    fn update_index(&mut self, workers: &Workers, is_counted: Option<bool>) {
        let owners = self.assigner.ledger().owners();
        if owners != *self.status.owners {
            let names = owners.values().flatten().map(|it| it.name.as_str());
            let workers: BTreeSet<_> = names.collect();
            tracing::info!(cluster = %self.name, ?workers, unassigned = owners.select(Option::is_none).len(), "slots moved");
            (self.status.owners, self.owners_revision) = (Arc::new(owners), None);
        }
        if self.owners_revision.replace(workers.revision) != Some(workers.revision) {
            let owner = |slot| self.slot_owner(self.status.owners[slot].as_ref(), workers);
            let owners = PerSlot::from_fn(owner);
            if !self.view.index().has_owners(&owners) {
                self.view.update_index(|it| it.set_owners(&owners));
            }
        }
        if !self.view.index().has_tenancy(&workers.tenancy) {
            self.view
                .update_index(|it| it.set_tenancy(workers.tenancy.clone()));
        }
        if let Some(is_counted) = is_counted.filter(|it| *it != self.view.index().is_counted()) {
            self.view.update_index(|it| it.set_counted(is_counted));
        }
    }

    fn slot_owner(&self, owner: Option<&WorkerId>, workers: &Workers) -> SlotOwner {
        let Some(owner) = owner else {
            return SlotOwner::unassigned();
        };
        let worker = workers.get(owner);
        let unwatched = if worker.is_some_and(|it| it.presence == Presence::Connected) {
            let why = self.holdings.unreachable.get(owner);
            why.map(|why| (Reason::ClusterUnreachable, why.clone()))
        } else {
            let why = format!("worker {} is not connected to the hub", owner.name);
            Some((Reason::WorkerDisconnected, why))
        };
        SlotOwner {
            worker: Some((owner.name.clone(), worker.map_or(0, |it| it.stream.serial))),
            unwatched,
        }
    }

    /// The message of a cluster that has no problem.
    fn remark(&self) -> String {
        let ledger = self.assigner.ledger();
        match (ledger.fencing.iter()).find(|it| !ledger.slots_of(it).is_empty()) {
            _ if self.leave_by.is_some() => {
                "it was removed, and its workers are being revoked".into()
            }
            Some(account) => format!(
                "slots stay unassigned until the cluster refuses their past owner, {account}"
            ),
            None => (self.connection.as_ref())
                .and_then(|it| lacking_rights(&it.denied))
                .unwrap_or_default(),
        }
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
        let is_reusable = |old: &&Connection| {
            !self.rebuild_client && credentials.as_ref() == Ok(&old.credentials)
        };
        let api = (self.connection.as_deref().filter(is_reusable)).map(|old| old.api.clone());
        let (leader, name) = (self.leader.clone(), self.name.clone());
        let opening = async move { Connection::open(&leader, &name, credentials?, api).await };
        self.subtasks.spawn(opening.map(Done::Connecting));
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
                        self.assignments.set_token(account.clone(), token);
                    }
                    (Outcome::Revoked(account), _) => {
                        tracing::info!(cluster = %self.name, %account, "the account is revoked");
                    }
                    (Outcome::Loaded(_), _) => self.reached(),
                    _ => {}
                }
                self.assigner.record(outcome);
                for fencing in self.assigner.take_fencings() {
                    log_fencing(&self.name, &fencing);
                }
            }
            // Another hub, or a person, wrote the ledger first. Reading it again is all it takes.
            Done::Step(step @ Step::Store(..), Err(Problem::Api(error))) if error.is_conflict() => {
                self.assigner.record(Outcome::Failed(step));
            }
            Done::Step(step, Err(problem)) => {
                self.unreachable.hub_reached(false, Instant::now());
                let delay = self.failed(activity(&step), problem);
                if self.connection.is_some() {
                    self.subtasks.spawn(async move {
                        sleep(delay).await;
                        Done::BackedOff(step)
                    });
                }
            }
            Done::BackedOff(step) => self.assigner.record(Outcome::Failed(step)),
            Done::Renewing(account, Ok(token)) => {
                self.problems.succeeded(Activity::Renewing);
                match token {
                    Some(token) => self.assignments.set_token(account, token),
                    None => self.assigner.refresh(),
                }
            }
            Done::Renewing(_, Err(error)) => drop(self.failed(Activity::Renewing, error.into())),
            Done::SettingUp(Ok(())) => self.problems.succeeded(Activity::SettingUp),
            Done::SettingUp(Err(error)) => drop(self.failed(Activity::SettingUp, error.into())),
        }
    }

    /// The hub's own access works, which says nothing of the workers' role and tokens.
    fn reached(&mut self) {
        self.unreachable.hub_reached(true, Instant::now());
        for worker in self.unreachable.workers() {
            if let Some(account) = self.assigner.ledger().account_of(worker) {
                self.assignments.renew_now(account);
            }
        }
        if let Some(connection) = self.connection.clone() {
            self.subtasks
                .spawn(async move { Done::SettingUp(connection.accounts.set_up().await) });
        }
    }

    /// Claims the cluster that is connected, if any, and no other.
    fn settle_claim(&self) {
        let mut identities = self.leader.fleet.identities.lock();
        match &self.connection {
            Some(connection) => identities.insert(self.name.clone(), connection.identity.clone()),
            None => identities.remove(&self.name),
        };
    }

    fn connected(&mut self, connection: Arc<Connection>, crds: Result<(), ApiError>) {
        self.problems.succeeded(Activity::Connecting);
        if (self.connection.as_ref()).is_some_and(|old| old.identity != connection.identity) {
            tracing::warn!(cluster = %self.name, "the name now stands for another cluster");
            self.abandon_cluster();
        }
        let is_same = |old: &Arc<Connection>| {
            old.api.is_same_client(&connection.api) && old.denied == connection.denied
        };
        if !self.connection.as_ref().is_some_and(is_same) {
            self.rebuild_client = false;
            let kinds = self.leader.config.drivers.iter().map(|it| it.resource());
            let kinds = kinds.filter(|it| !connection.denied.contains(&it.qualified_name()));
            self.instance_watch = InstanceWatch::start(&connection.api, kinds);
            if let Some(why) = lacking_rights(&connection.denied) {
                tracing::warn!(cluster = %self.name, "{why}");
            }
        }
        if !connection.denied.is_empty() {
            self.reconnect_after(RIGHTS_INTERVAL);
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
        self.status
            .kubernetes_version
            .clone_from(&connection.kubernetes_version);
        self.status.requests = connection.api.requests().clone();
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
            .view
            .update_index(|index| self.instance_watch.apply(event, index));
        match ended {
            None => return false,
            Some(Ok(())) => self.problems.succeeded(Activity::Counting),
            // Reading the ledger tells better whether the cluster is down.
            Some(Err(error)) if error.is_outage() => self.assigner.refresh(),
            Some(Err(error)) => drop(self.failed(Activity::Counting, error.into())),
        }
        true
    }

    /// Leaves a cluster that was not removed, and so without waiting for its accounts to be revoked.
    fn abandon_cluster(&mut self) {
        if let Some(connection) = self.connection.clone() {
            let ledger = self.assigner.ledger();
            let accounts = ledger.members.keys().chain(&ledger.fencing).cloned();
            self.abandoning
                .spawn(connection.abandon(self.name.clone(), accounts.collect()));
        }
        self.forget_cluster();
    }

    /// Drops all that is known of the cluster behind this name, and has its workers drop it too.
    fn forget_cluster(&mut self) {
        self.assigner = SlotAssigner::new(self.leader.config.fleet.clone());
        (
            self.subtasks,
            self.assignments,
            self.instance_watch,
            self.moves,
        ) = Default::default();
        self.reconnect = Reconnect::No;
        if self.connection.take().is_some() {
            self.problems = Problems::default();
        }
        (self.status.placeable, self.status.target) = (false, None);
        self.holdings.dismiss_all(&self.name);
        self.view.update_index(Index::clear);
    }

    fn may_leave(&mut self) -> bool {
        self.leave_by.is_some_and(|deadline| {
            self.connection.is_none() || self.assigner.fence_all() || Instant::now() >= deadline
        })
    }

    fn leave(&mut self) -> ClusterName {
        let ledger = self.assigner.ledger();
        if ledger.members.is_empty() && ledger.fencing.is_empty() {
            tracing::info!(cluster = %self.name, "the cluster has left the fleet");
        } else {
            tracing::warn!(cluster = %self.name, "the cluster has left the fleet, but its workers' accounts could not be revoked");
        }
        // From here on, whoever brings a holding dismisses it.
        self.inbox.close();
        self.drain_inbox();
        self.forget_cluster();
        self.leader.fleet.remove_cluster(&self.name);
        self.name.clone()
    }
}

fn lacking_rights(denied: &[String]) -> Option<String> {
    (!denied.is_empty()).then(|| {
        format!(
            "the hub may not get customresourcedefinitions named {}, so that kind is off here; apply \
             this release's hub-access.yaml",
            denied.join(", ")
        )
    })
}

fn log_fencing(cluster: &ClusterName, fencing: &Fencing) {
    let (account, cause) = (&fencing.account, &fencing.cause);
    let worker = fencing.worker.as_ref().map(|it| it.name.as_str());
    let why = cause.explanation();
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
