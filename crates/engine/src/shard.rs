//! The instances that an engine owns, and which of them to reconcile next.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use fleetward_model::{
    ApiError, Cause, InstanceKey, Object, Precautions, Reason, SlotSet, State, Summary, TenantName,
    is_older,
    tenancy::{Admission, Admissions, Tenancy},
};
use fleetward_sharding::Queue;
use fleetward_telemetry::TraceParent;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    assignment::Assignment,
    cache::Dependents,
    caution::Caution,
    definition::Definition,
    history::History,
    job::{Job, Report, Resynced, Trigger, Unfinished},
    kept::Kept,
    meters::Workload,
    repair_backoff::RepairBackoff,
    retry::Retries,
    since::Since,
};

struct Entry {
    object: Kept,
    summary: Summary,
    trigger: Option<Trigger>,
    /// Who waits for the next reconcile, which is a forced one if anyone does.
    waiters: Vec<Waiter>,
    retries: Retries,
    caution: Caution,
    since: Since,
    repair_backoff: Option<RepairBackoff>,
    history: History,
    unfinished: Unfinished,
    /// Whether the list under way has shown it.
    listed: bool,
}

impl Entry {
    fn new(object: Object, caution: Caution) -> Self {
        Self {
            summary: Summary {
                uid: object.uid().into(),
                ..Summary::queued(Timestamp::now())
            },
            object: object.into(),
            trigger: None,
            waiters: Vec::new(),
            retries: Retries::default(),
            caution,
            since: Since::default(),
            repair_backoff: None,
            history: History::default(),
            unfinished: Unfinished::default(),
            listed: true,
        }
    }
}

/// One request for a forced reconcile.
struct Waiter {
    reply: oneshot::Sender<Resynced>,
    cause: Option<TraceParent>,
}

struct Running {
    uid: String,
    stop: CancellationToken,
    cancel: CancellationToken,
    waiters: Vec<Waiter>,
}

/// Why instances cannot be seen, and since when.
type Outage = Option<(String, Timestamp)>;

#[derive(Default)]
struct Kind {
    definition: Arc<Definition>,
    outage: Outage,
    /// The generation of the assignment that its watch is in step for. With none, any of its entries may
    /// be of an instance that is gone.
    listed: Option<u64>,
    /// The instances whose turn came while it was not in step for their slot.
    deferred: BTreeSet<InstanceKey>,
}

#[derive(Default)]
pub(crate) struct Shard {
    assignment: Arc<Assignment>,
    tenancy: Arc<Tenancy>,
    admissions: Arc<Admissions>,
    precautions: Precautions,
    /// Boxed, since half of the room in a tree's nodes is unused.
    entries: BTreeMap<InstanceKey, Box<Entry>>,
    by_uid: HashMap<String, InstanceKey>,
    kinds: HashMap<Arc<str>, Kind>,
    queue: Queue,
    running: HashMap<InstanceKey, Running>,
    unreachable: Outage,
    changed: BTreeSet<InstanceKey>,
    /// Instances that are gone, whose subscriptions to inputs are yet to be dropped.
    departed: Vec<InstanceKey>,
}

impl Shard {
    pub fn new(tenancy: Arc<Tenancy>) -> Self {
        let mut shard = Self::default();
        shard.set_tenancy(tenancy);
        shard
    }

    pub fn set_tenancy(&mut self, tenancy: Arc<Tenancy>) {
        self.queue.set_tenancy(tenancy.clone());
        self.tenancy = tenancy;
        for key in self.keys(|_, _| true) {
            self.wake(&key, Trigger::Tenants);
        }
    }

    pub fn set_admissions(&mut self, admissions: Arc<Admissions>) {
        let before = std::mem::replace(&mut self.admissions, admissions);
        let has_changed = |key: &InstanceKey, entry: &Entry| {
            let (tenant, uid) = (self.tenancy.tenant_of(key), &*entry.object.uid);
            before.of(tenant, uid) != self.admissions.of(tenant, uid)
        };
        for key in self.keys(has_changed) {
            self.wake(&key, Trigger::Tenants);
        }
    }

    pub fn tenancy(&self) -> &Tenancy {
        &self.tenancy
    }

    pub fn tenant_of(&self, key: &InstanceKey) -> TenantName {
        self.tenancy.tenant_of(key).name.clone()
    }

    pub fn set_precautions(&mut self, precautions: Precautions) {
        // The hub may have taken this very worker for dead. A reconcile clears what it then blamed.
        for uid in precautions.suspects.keys() {
            if let Some(key) = self.by_uid.get(uid).cloned()
                && let Some(entry) = self.entries.get_mut(&key)
                && !entry.caution.is_suspect()
            {
                entry.caution = Caution::Suspect;
                self.wake(&key, Trigger::Retry);
            }
        }
        self.precautions = precautions;
    }

    /// Returns the new assignment, if it differs.
    pub fn assign(&mut self, slots: SlotSet) -> Option<Arc<Assignment>> {
        if slots == self.assignment.slots {
            return None;
        }
        self.assignment = self.assignment.then(slots).into();
        for (key, running) in &self.running {
            if !slots.contains(key.slot()) {
                running.stop.cancel();
            }
        }
        for key in self.keys(|key, _| !slots.contains(key.slot())) {
            self.remove(&key);
        }
        Some(self.assignment.clone())
    }

    /// Drops the instances of a kind that are not in `slots`. Their slot has left and come back.
    pub fn keep(&mut self, kind: &str, slots: SlotSet) {
        for key in self.keys(|key, _| *key.kind == *kind && !slots.contains(key.slot())) {
            self.remove(&key);
        }
    }

    pub fn busy(&self) -> SlotSet {
        self.running.keys().map(InstanceKey::slot).collect()
    }

    pub fn workload(&self) -> Workload {
        let depths = self.queue.depths();
        Workload {
            tenancy: self.tenancy.clone(),
            depths: depths.map(|(name, depth)| (name.clone(), depth)).collect(),
            running: self.running.len(),
            is_reachable: self.unreachable.is_none(),
        }
    }

    /// Takes in an instance from a watch. Its slot may just have left.
    pub fn seen(&mut self, key: &InstanceKey, object: Object) {
        if !self.assignment.slots.contains(key.slot()) {
            return;
        }
        if (self.entries.get(key)).is_some_and(|it| *it.object.uid != *object.uid()) {
            self.deleted(key);
        }
        if let Some(entry) = self.entries.get_mut(key) {
            // A list is the truth even if it is older, as after etcd was restored.
            let in_list = !std::mem::replace(&mut entry.listed, true);
            let (version, known) = (object.resource_version(), &*entry.object.resource_version);
            if version == known || (is_older(version, known) && !in_list) {
                return;
            }
            if object.is_terminating()
                && !entry.object.is_terminating
                && let Some(running) = self.running.get(key)
            {
                running.cancel.cancel();
            }
            if object.metadata.generation != entry.object.generation {
                entry.retries.restart_clocks();
            }
            entry.object = object.into();
        } else {
            let caution = Caution::towards(object.uid(), !self.is_listed(key), &self.precautions);
            self.by_uid.insert(object.uid().into(), key.clone());
            self.changed.insert(key.clone());
            let entry = Entry::new(object, caution);
            self.entries.insert(key.clone(), Box::new(entry));
        }
        self.wake(key, Trigger::Instance);
    }

    /// Takes in an instance that a reconcile wrote or read, so that the watch's echo wakes nothing.
    pub fn refreshed(&mut self, key: &InstanceKey, object: &Object) {
        if let Some(entry) = self.entries.get_mut(key)
            && *entry.object.uid == *object.uid()
            && is_older(&entry.object.resource_version, object.resource_version())
        {
            entry.object = object.clone().into();
        }
    }

    pub fn deleted(&mut self, key: &InstanceKey) {
        if self.entries.contains_key(key)
            && let Some(running) = self.running.get(key)
        {
            running.cancel.cancel();
        }
        self.remove(key);
    }

    /// Holds back the reconciles of a kind until [`end_list`](Self::end_list).
    pub fn begin_list(&mut self, kind: &str) {
        if self.kind(kind).listed.take().is_some() {
            self.running_of(kind).for_each(|it| it.stop.cancel());
        }
        for entry in self.entries_of(kind) {
            entry.listed = false;
        }
    }

    /// The list was for the assignment `generation`.
    pub fn end_list(&mut self, kind: &str, generation: u64) {
        for key in self.keys(|key, entry| *key.kind == *kind && !entry.listed) {
            self.deleted(&key);
        }
        for entry in self.entries_of(kind) {
            entry.retries.restart_clocks();
        }
        if restate(&mut self.kind(kind).outage, None) {
            self.report_all();
        }
        self.catch_up(kind, generation);
    }

    /// Notes that the watch of a kind follows the slots of the assignment `generation`.
    pub fn catch_up(&mut self, kind: &str, generation: u64) {
        let known = self.kind(kind);
        known.listed = Some(generation);
        for key in &std::mem::take(&mut known.deferred) {
            self.queue.push(key, Instant::now());
        }
    }

    /// Notes why the instances of a kind cannot be watched, until the next complete list.
    pub fn lose_track(&mut self, kind: &str, error: &ApiError) {
        let known = self.kind(kind);
        known.listed = None;
        if restate(&mut known.outage, Some(error.to_string())) {
            self.report_all();
        }
        // Nobody should wait for a reconcile that cannot start.
        self.entries_of(kind).for_each(|it| it.waiters.clear());
        for running in self.running_of(kind) {
            running.stop.cancel();
            // Its queued requests must not go out over the next connection, to a restored cluster.
            if matches!(error.cause, Cause::Unreachable(_)) {
                running.cancel.cancel();
            }
        }
    }

    pub fn define(&mut self, kind: &str, definition: Definition) {
        let known = self.kind(kind);
        if *known.definition != definition {
            known.definition = Arc::new(definition);
            for key in self.keys(|key, _| *key.kind == *kind) {
                self.wake(&key, Trigger::Definition);
            }
        }
    }

    /// Notes why the cluster cannot be used, or that it can. Returns whether that is news.
    pub fn set_unreachable(&mut self, why: Option<String>) -> bool {
        let changed = restate(&mut self.unreachable, why);
        if changed {
            self.report_all();
            self.retry_now();
            // Nobody should wait for a reconcile that cannot start.
            for entry in self.entries.values_mut() {
                entry.waiters.clear();
            }
        }
        changed
    }

    pub fn unreachable(&self) -> Option<&str> {
        self.unreachable.as_ref().map(|(why, _)| why.as_str())
    }

    pub fn wake(&mut self, key: &InstanceKey, trigger: Trigger) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.trigger.take_if(|first| {
                first.is_held_by_repair_backoff() && entry.repair_backoff.is_some()
            });
            entry.trigger.get_or_insert(trigger);
            if trigger == Trigger::Input {
                // What it lacked may have come, and need a moment more to work.
                entry.retries.hasten();
            }
            self.queue.push(key, Instant::now());
        }
    }

    pub fn wake_dependents(&mut self, dependents: Dependents) {
        if dependents.has_recovered {
            self.retry_now();
        }
        for uid in dependents.owners {
            if let Some(key) = self.by_uid.get(&uid).cloned() {
                self.wake(&key, Trigger::Child);
            }
        }
        for reader in &dependents.readers {
            self.wake(reader, Trigger::Input);
        }
    }

    /// Cuts every backoff short, since what made reconciles fail may have passed.
    pub fn retry_now(&mut self) {
        for key in self.keys(|_, entry| entry.retries.is_backing_off()) {
            self.wake(&key, Trigger::Retry);
        }
    }

    /// Requests that come before the reconcile starts share it.
    pub fn force(
        &mut self,
        key: &InstanceKey,
        cause: Option<TraceParent>,
    ) -> Option<(Summary, oneshot::Receiver<Resynced>)> {
        let summary = self.summary(key)?;
        let (reply, outcome) = oneshot::channel();
        if let Some((why, _)) = self.outage_of(key) {
            let _ = reply.send(Resynced {
                summary: summary.clone(),
                writes: 0,
                error: Some(why.into()),
            });
        } else {
            let entry = self.entries.get_mut(key)?;
            entry.waiters.push(Waiter { reply, cause });
            self.wake(key, Trigger::Resync);
        }
        Some((summary, outcome))
    }

    /// Starts the next reconcile. It must be [`finish`](Self::finish)ed.
    pub fn start(&mut self, now: Instant) -> Option<Job> {
        while self.unreachable.is_none() {
            let (key, waited) = self.queue.pop(now)?;
            if !self.is_listed(&key) {
                self.queue.done(&key);
                self.kind(&key.kind).deferred.insert(key.clone());
                continue;
            }
            let Some(entry) = self.entries.get_mut(&key) else {
                self.queue.done(&key);
                continue;
            };
            if let Some(resumes_at) = entry.repair_backoff.as_ref().map(RepairBackoff::resumes_at)
                && resumes_at > now
                && entry
                    .trigger
                    .is_some_and(Trigger::is_held_by_repair_backoff)
            {
                self.queue.done(&key);
                self.queue.push_at(&key, resumes_at);
                continue;
            }
            let waiters = std::mem::take(&mut entry.waiters);
            if !waiters.is_empty() && entry.caution.is_suspect() {
                // Forcing a reconcile is how someone has what is set aside tried again.
                entry.caution = Caution::Suspect;
            }
            let trigger = match entry.trigger.take() {
                _ if !waiters.is_empty() => Trigger::Resync,
                Some(trigger) => trigger,
                None if entry.retries.is_due() => Trigger::Retry,
                None => Trigger::Timer,
            };
            let job = Job {
                waited,
                causes: waiters.iter().filter_map(|it| it.cause).collect(),
                ..self.job(&key, trigger)?
            };
            let running = Running {
                uid: job.object.uid().into(),
                stop: job.stop.clone(),
                cancel: job.cancel.clone(),
                waiters,
            };
            self.running.insert(key, running);
            return Some(job);
        }
        None
    }

    /// All that a reconcile of the instance would need, without starting one.
    pub fn job(&self, key: &InstanceKey, trigger: Trigger) -> Option<Job> {
        Some(self.job_for(key, self.entries.get(key)?, trigger))
    }

    /// The same for a dry run of `draft`, in a slot of this shard, whether or not the instance exists.
    pub fn job_for_draft(&self, key: &InstanceKey, draft: &Object) -> Option<Job> {
        let absent = || Job {
            admission: Admission::Admitted,
            ..self.job_for(
                key,
                &Entry::new(draft.clone(), Caution::default()),
                Trigger::Resync,
            )
        };
        let is_known = self.assignment.slots.contains(key.slot()) && self.is_listed(key);
        is_known.then(|| self.job(key, Trigger::Resync).unwrap_or_else(absent))
    }

    fn job_for(&self, key: &InstanceKey, entry: &Entry, trigger: Trigger) -> Job {
        let definition = self.kinds.get(&key.kind).map(|it| it.definition.clone());
        let tenant = self.tenancy.tenant_of(key);
        Job {
            key: key.clone(),
            object: entry.object.object(),
            definition: definition.unwrap_or_default(),
            tenancy: self.tenancy.clone(),
            admission: self.admissions.of(tenant, &entry.object.uid),
            generation: self.assignment.gained_in(key.slot()),
            unfinished: entry.unfinished.clone(),
            waited: Duration::ZERO,
            trigger,
            causes: Vec::new(),
            previous: entry.summary.clone(),
            repair_backoff: entry.repair_backoff.clone(),
            failing_for: entry.retries.failing_for(),
            caution: entry.caution,
            stop: CancellationToken::new(),
            cancel: CancellationToken::new(),
        }
    }

    /// An instance, with its state and its past.
    pub fn look_up(&self, key: &InstanceKey) -> Option<(Object, State, History)> {
        let entry = self.entries.get(key)?;
        let (object, history) = (entry.object.object(), entry.history.clone());
        Some((object, entry.summary.state, history))
    }

    /// Notes that the running reconcile has done no harm. Returns whether the hub must hear of it.
    pub fn clear(&mut self, key: &InstanceKey) -> bool {
        let uid = self.running.get(key).map(|running| &*running.uid);
        let entry = self.entries.get_mut(key);
        let entry = entry.filter(|entry| Some(&*entry.object.uid) == uid);
        entry.is_some_and(|entry| std::mem::take(&mut entry.caution).is_suspect())
    }

    pub fn finish(&mut self, key: &InstanceKey, report: Report) {
        let running = self.running.remove(key);
        let running = running.expect("only a started reconcile finishes");
        self.queue.done(key);
        let entry = self.entries.get_mut(key);
        let Some(entry) = entry.filter(|it| *it.object.uid == running.uid) else {
            self.departed.push(key.clone());
            return;
        };
        let now = Instant::now();
        let delay = entry.retries.after(&report.changes, now, rand::random());
        entry.unfinished = report.unfinished;
        let status_due = entry
            .unfinished
            .status_due
            .filter(|_| report.holds_status_back);
        let delay = delay
            .into_iter()
            .chain(status_due.map(|it| it.saturating_duration_since(now)))
            .min();
        let backoff = &mut entry.repair_backoff;
        *backoff = RepairBackoff::after(backoff.take(), report.changes.repairs, now);
        if let Some(child) = backoff.as_ref().and_then(|it| it.has_begun_over(now)) {
            tracing::warn!(instance = %key, child = ?child.to_string(), "something keeps undoing a repair, so repairs slow down");
        }
        if report.changes.continues {
            entry.trigger.get_or_insert(Trigger::Progress);
            self.queue.push(key, now);
        } else if let Some(delay) = delay {
            self.queue.push_at(key, now + delay);
        }
        entry.history.add(report.reconciled);
        let Some((readiness, observed_generation)) = report.readiness else {
            entry.waiters.extend(running.waiters);
            return;
        };
        entry.history.set_blockers(report.changes.blockers);
        // The summary never says more than the status.
        if report.holds_status_back {
            return;
        }
        let since = (entry.since).after(readiness.state, report.since, Timestamp::now());

        let summary = Summary {
            uid: running.uid,
            state: readiness.state,
            reason: readiness.reason.into(),
            message: readiness.message,
            observed_generation,
            since,
            version: (report.changes.version).unwrap_or_else(|| entry.summary.version.clone()),
        };
        for waiter in running.waiters {
            let _ = waiter.reply.send(Resynced {
                summary: summary.clone(),
                writes: report.changes.writes,
                error: report.changes.error.clone(),
            });
        }
        if summary != entry.summary {
            entry.summary = summary;
            self.changed.insert(key.clone());
        }
    }

    /// When a reconcile that is backing off is due, if one can start then.
    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due().filter(|_| self.unreachable.is_none())
    }

    /// Has the subscriptions of `key` dropped, if the instance is gone.
    pub fn review_departure(&mut self, key: InstanceKey) {
        self.departed.push(key);
    }

    pub fn take_departed(&mut self) -> Vec<InstanceKey> {
        let mut departed = std::mem::take(&mut self.departed);
        departed.retain(|key| !self.entries.contains_key(key));
        departed
    }

    pub fn summaries(&self) -> Vec<(InstanceKey, Summary)> {
        self.entries
            .keys()
            .filter_map(|key| Some((key.clone(), self.summary(key)?)))
            .collect()
    }

    pub fn take_changes(&mut self, limit: usize) -> Vec<(InstanceKey, Option<Summary>)> {
        let next = || {
            self.changed
                .pop_first()
                .map(|key| (key.clone(), self.summary(&key)))
        };
        std::iter::from_fn(next).take(limit).collect()
    }

    pub fn report_all(&mut self) {
        self.changed.extend(self.entries.keys().cloned());
    }

    /// What is not being watched shows as unknown, never as its last good state.
    fn summary(&self, key: &InstanceKey) -> Option<Summary> {
        let summary = self.entries.get(key)?.summary.clone();
        Some(match self.outage_of(key).cloned() {
            Some((why, since)) => summary.unknown(Reason::ClusterUnreachable, why, since),
            None => summary,
        })
    }

    fn outage_of(&self, key: &InstanceKey) -> Option<&(String, Timestamp)> {
        (self.unreachable.as_ref()).or_else(|| self.kinds.get(&key.kind)?.outage.as_ref())
    }

    fn is_listed(&self, key: &InstanceKey) -> bool {
        let listed = self.kinds.get(&key.kind).and_then(|kind| kind.listed);
        listed.is_some_and(|it| it >= self.assignment.gained_in(key.slot()))
    }

    fn kind(&mut self, kind: &str) -> &mut Kind {
        self.kinds.entry(kind.into()).or_default()
    }

    fn entries_of(&mut self, kind: &str) -> impl Iterator<Item = &mut Entry> {
        let entries = self.entries.iter_mut();
        entries.filter_map(move |(key, entry)| (*key.kind == *kind).then_some(&mut **entry))
    }

    fn running_of(&self, kind: &str) -> impl Iterator<Item = &Running> {
        let running = self.running.iter();
        running.filter_map(move |(key, running)| (*key.kind == *kind).then_some(running))
    }

    fn keys(&self, test: impl Fn(&InstanceKey, &Entry) -> bool) -> Vec<InstanceKey> {
        let entries = self.entries.iter().filter(|(key, entry)| test(key, entry));
        entries.map(|(key, _)| key.clone()).collect()
    }

    fn remove(&mut self, key: &InstanceKey) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_uid.remove(&*entry.object.uid);
            self.queue.cancel_timer(key);
            self.changed.insert(key.clone());
            self.departed.push(key.clone());
        }
    }
}

/// Keeps the first cause of an outage, as later ones only echo it. Returns whether one began or ended.
fn restate(outage: &mut Outage, why: Option<String>) -> bool {
    let changed = outage.is_some() != why.is_some();
    if changed {
        *outage = why.map(|why| (why, Timestamp::now()));
    }
    changed
}
