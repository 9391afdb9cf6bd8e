//! One reconcile: ask the driver, store the record, write, and ask again until nothing is left to do.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use fleetward_model::{ApiError, Cause, Object, ObjectRef, Reason, State};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    changes::{Change, ChangeSet, Effect, Repair},
    io::{ClusterIo, Interrupt, Loaded, Observation, Written},
};
use crate::{
    Context, Desired, Event, Halt, Instance, Kind, Query, Readiness, Record, Secrets,
    action::{Action, Order},
    halt::Need,
    marks, patch, running,
    secrets::SharedSecrets,
};

/// Far more than any plan needs, so that only a driver that never settles reaches it.
const MAX_DECISIONS: usize = 500;
/// After this many writes to children lost a race, someone keeps writing them: back off.
const MAX_CONFLICT_ROUNDS: u32 = 4;

/// A reconcile under way.
pub struct Reconcile<Io> {
    /// Its way to the cluster.
    pub io: Io,
    /// The instance's kind.
    pub kind: Arc<Kind>,
    /// What it has read.
    pub known: Observation,
    /// What it has done.
    pub changes: ChangeSet,
    /// What none of its messages may show.
    pub secrets: SharedSecrets,
    /// When it began.
    pub now: Timestamp,
    seed: [u8; 32],
    /// The inputs that the tenant's account was not allowed to read.
    unreadable: BTreeMap<Query, Readiness>,
    conflict_rounds: u32,
}

impl<Io: ClusterIo> Reconcile<Io> {
    /// One that has done nothing yet. `seed` decides the driver's random values.
    pub fn new(
        io: Io,
        kind: Arc<Kind>,
        known: Observation,
        secrets: SharedSecrets,
        (now, seed): (Timestamp, [u8; 32]),
    ) -> Self {
        Self {
            io,
            kind,
            known,
            changes: ChangeSet::default(),
            secrets,
            now,
            seed,
            unreadable: BTreeMap::new(),
            conflict_rounds: 0,
        }
    }

    /// Goes on until the driver wants nothing that can be done now. Returns how the instance is
    /// doing then, which is not yet in its status.
    pub async fn settle(&mut self) -> Result<Readiness, Interrupt> {
        let mut readiness = self.converge().await?;
        let instance = &self.known.instance;
        let is_ours = |it: &String| it == marks::FINALIZER || self.kind.info.finalizer == Some(it);
        // Waiting could be for ever: a namespace that is deleted takes its role bindings first.
        if self.changes.was_denied
            && instance.is_terminating()
            && instance.finalizers().iter().any(is_ours)
        {
            // This comes first, since the instance's end cancels the reconcile.
            let event = Event::warning(Reason::CleanUpCutShort, readiness.message);
            self.io.emit(instance, &event).await;
            self.known.snapshot.cuts_clean_up_short = true;
            readiness = self.converge().await?;
        }
        Ok(readiness)
    }

    async fn converge(&mut self) -> Result<Readiness, Interrupt> {
        let readiness = 'decided: {
            for _ in 0..MAX_DECISIONS {
                let desired = match self.ask_driver().await? {
                    Ok(desired) => desired,
                    Err(Halt::Needs(needs)) => {
                        // Should these fail to load, the instance must still wake when they recover.
                        self.known.asked.add(&needs.0);
                        match self.load(needs.0).await? {
                            Some(failure) => return Ok(failure),
                            None => continue,
                        }
                    }
                    Err(Halt::Invalid(invalid)) => {
                        break 'decided self.changes.invalid.insert(invalid).clone().into();
                    }
                    Err(Halt::Refused(refusal)) => {
                        self.changes.was_denied = true;
                        break 'decided refusal.into();
                    }
                };
                if !self.io.has_room_for(&self.known.instance, &desired.actions) {
                    // Keeping it meanwhile would take the very memory that is short.
                    drop(desired);
                    let made = self.io.unless_stopped(self.io.make_room()).await;
                    made.ok_or(Interrupt::Stopped)?;
                    continue;
                }
                self.store(&desired).await?;
                if !desired.has_work() {
                    let changes = &mut self.changes;
                    // No event tells when discovery comes to list a kind.
                    if matches!(
                        desired.readiness.reason,
                        Reason::AwaitingCrd | Reason::NotServed
                    ) {
                        changes.retry.get_or_insert(Duration::ZERO);
                    }
                    (changes.wake_at, changes.blockers) = (desired.wake_at, desired.blockers);
                    // A decision that ended early may not have looked at the workloads.
                    let Observation {
                        instance,
                        record,
                        snapshot,
                        ..
                    } = &self.known;
                    let is_seen = |it: &ObjectRef| {
                        snapshot.children.contains_key(it) || snapshot.watched.contains(&it.kind)
                    };
                    if desired.version.is_some() {
                        changes.version = desired.version;
                    } else if record
                        .children
                        .iter()
                        .filter(|it| it.kind.group == "apps")
                        .all(is_seen)
                    {
                        let live = snapshot.children.values().flatten();
                        let held = live.filter(|it| it.is_held_by(instance) && !it.terminating);
                        changes.version =
                            running::version(held.filter_map(|it| it.running.as_ref()));
                    }
                    break 'decided desired.readiness;
                }
                self.carry_out(&desired.actions, desired.order).await?;
            }
            let why = format!("the driver did not settle in {MAX_DECISIONS} decisions");
            Readiness::new(State::Failed, Reason::DriverError, why)
        };
        self.changes.has_decided = true;
        Ok(readiness)
    }

    async fn ask_driver(&mut self) -> Result<Result<Box<Desired>, Halt>, Interrupt> {
        let (kind, now, seed, secrets) =
            (self.kind.clone(), self.now, self.seed, self.secrets.clone());
        let (instance, record) = (self.known.instance.clone(), self.known.record.clone());
        let snapshot = std::mem::take(&mut self.known.snapshot);
        let work = move || {
            let context = Context {
                instance: &instance,
                record: &record,
                now,
                observe: &|child_kind, child| kind.driver.observe(child_kind, child),
                snapshot: &snapshot,
                seed,
                secrets: &secrets,
                asked: RefCell::default(),
            };
            let answer = guarded(|| context.decide(&kind))
                .unwrap_or_else(|panicked| Ok(Desired::unchanged(&context, panicked)));
            (answer.map(Box::new), context.asked.into_inner(), snapshot)
        };
        let ended = self.io.decide(&self.known.instance, work).await;
        let answer;
        (answer, self.known.asked, self.known.snapshot) = ended.ok_or(Interrupt::Stopped)?;
        Ok(answer)
    }

    /// Notes an error, to be retried. Returns what it means for the instance.
    pub fn note(&mut self, error: &ApiError) -> Readiness {
        let changes = &mut self.changes;
        if matches!(error.cause, Cause::Invalid { .. }) {
            changes.is_rejected = true;
        } else {
            changes.retry = changes.retry.max(Some(error.retry_after()));
        }
        changes.was_denied |= self.io.notice(error);
        let message = self.secrets.read().hide(&error.to_string());
        changes.error.get_or_insert_with(|| message.clone());
        let (state, reason) = match error.cause {
            Cause::Invalid { .. } => (State::Failed, Reason::Rejected),
            Cause::Forbidden(_) => (State::Failed, Reason::Forbidden),
            Cause::NotFound(_) => (State::Failed, Reason::NotFound),
            _ => (State::Progressing, Reason::Retrying),
        };
        Readiness::new(state, reason, message)
    }

    /// Loads `needs`. Returns the failure of one that the driver cannot go on without.
    pub async fn load(&mut self, needs: Vec<Need>) -> Result<Option<Readiness>, Interrupt> {
        if let Some(failure) = needs.iter().find_map(|need| match need {
            Need::Input(query) => self.unreadable.get(query),
            _ => self.known.snapshot.failures.get(need.child()?),
        }) {
            return Ok(Some(failure.clone()));
        }
        let loading = join_all(needs.iter().map(|need| self.io.load(&self.known, need)));
        let results = self.io.unless_stopped(loading).await;
        for (need, result) in needs.into_iter().zip(results.ok_or(Interrupt::Stopped)?) {
            match result {
                Ok(loaded) => self.take_in(loaded),
                Err(error) => {
                    if let Some(failure) = self.do_without(need, error)? {
                        return Ok(Some(failure));
                    }
                }
            }
        }
        self.io.reveal(&mut self.known);
        Ok(None)
    }

    fn take_in(&mut self, loaded: Loaded) {
        let snapshot = &mut self.known.snapshot;
        match loaded {
            Loaded::Watched => {}
            Loaded::Object(name, live) => drop(snapshot.children.insert(name, live)),
            Loaded::Input(query, objects) => drop(snapshot.inputs.insert(query, objects)),
            Loaded::Metadata(query, found) => snapshot.add_metadata_query(query, found),
            Loaded::Preparation(name, state) => drop(snapshot.prepared.insert(name, state)),
            Loaded::Artifact(wanted, fetched) => drop(snapshot.artifacts.insert(wanted, fetched)),
            Loaded::Render(render, rendered) => drop(snapshot.renders.insert(render, rendered)),
            Loaded::Lookup(lookup, objects) => drop(snapshot.lookups.insert(lookup, objects)),
            Loaded::Scope(kind, namespaced, served) => {
                snapshot.scopes.insert(kind, namespaced);
                snapshot.add_served(served);
            }
            Loaded::Version(key, served) => drop(snapshot.versions.insert(key, served)),
            Loaded::Accepted(child) => drop(snapshot.accepted.insert(child)),
            Loaded::Exit(command, exit) => {
                let exit = exit.map_err(|error| self.note(&error));
                self.known.snapshot.exits.insert(command, exit);
            }
        }
    }

    /// Notes that `need` has failed. Returns that failure, unless the driver may be able to go on.
    fn do_without(&mut self, need: Need, error: ApiError) -> Result<Option<Readiness>, Interrupt> {
        // An outage says nothing of the instance, so it stays out of its status. On deletion it may
        // be one child's conversion webhook, gone with another child.
        if error.is_outage() && !(self.known.instance.is_terminating() && need.child().is_some()) {
            return Err(error.into());
        }
        if let Need::Trial(child) = &need {
            self.secrets.write().find_in(child.manifest());
        }
        let failure = self.note(&error);
        let snapshot = &mut self.known.snapshot;
        match need {
            _ if let Some(child) = need.child() => {
                snapshot.failures.insert(child.clone(), failure);
            }
            // No watch can report a kind that is not served, but the retry will see it.
            Need::Input(query) if error.is_not_found() => {
                snapshot.inputs.insert(query, Arc::default());
            }
            Need::MetadataQuery(query) if error.is_not_found() => {
                snapshot.metadata_queries.insert(query, Arc::default());
            }
            Need::Input(query) if self.io.notice(&error) => {
                if let Some(name) = &query.name {
                    let object = query.kind.clone().object(query.namespace.as_deref(), name);
                    snapshot.failures.insert(object, failure.clone());
                }
                self.unreadable.insert(query, failure);
            }
            _ => return Ok(Some(failure)),
        }
        Ok(None)
    }

    /// Stores `record` in place of the instance's.
    pub async fn store_record(&mut self, record: Record) -> Result<(), Interrupt> {
        self.store(&Desired::new(record, Readiness::ready())).await
    }

    /// Stores the record with all that goes with it, and emits the driver's Events.
    async fn store(&mut self, desired: &Desired) -> Result<(), Interrupt> {
        let mut finalizers = desired.finalizers.values();
        self.changes.lets_go = finalizers.len() > 0 && finalizers.all(|wanted| !wanted);
        self.begin_writes(0)?;
        let added = desired
            .record
            .children
            .difference(&self.known.record.children);
        self.changes.recorded.extend(added.cloned());
        let mut patch = desired.patch(&self.known.instance);
        let staged = self.io.stage_record(&self.known, &desired.record).await?;
        self.changes.writes += staged.writes;
        if let Some(error) = &staged.error {
            self.note(error);
        }
        if let Some(annotations) = staged.annotations {
            patch["metadata"]["annotations"] = annotations;
        }
        if !patch.is_null() {
            self.patch_instance(patch).await?;
        }
        if self.known.record != desired.record {
            self.known.record = desired.record.clone();
            self.changes.continues |= desired.continues;
            for event in &desired.events {
                self.io.emit(&self.known.instance, event).await;
            }
        }
        Ok(())
    }

    /// Writes the status that says `readiness`, if it differs, and returns whether it did.
    pub async fn write_status(&mut self, readiness: &Readiness) -> Result<bool, Interrupt> {
        let (instance, record) = (&self.known.instance, &self.known.record);
        // A deletion that we do not hold up needs no status, and the instance may be gone already.
        if instance.is_terminating() && self.changes.lets_go {
            return Ok(false);
        }
        let (driver, now) = (&self.kind.driver, self.now);
        let wanted = guarded(|| driver.status(instance, record, readiness, now));
        let wanted = wanted.ok().and_then(|mut status| {
            self.secrets.read().hide_in_messages(&mut status);
            self.io.storable_status(status)
        });
        let Some(status) = wanted.and_then(|it| patch::between(&instance.status(), &it)) else {
            return Ok(false);
        };
        self.patch_instance(json!({ "status": status })).await?;
        Ok(true)
    }

    /// Sends a merge patch to the instance. An apply would fail on a field that a foreign CRD lacks,
    /// and could not remove a finalizer that a restore from backup has given to another manager.
    pub async fn patch_instance(&mut self, patch: Value) -> Result<(), Interrupt> {
        self.begin_writes(1)?;
        match self.io.patch_instance(&self.known.instance, patch).await {
            Ok(object) => self.take_instance(object),
            Err(error) if error.is_conflict() => return Err(Interrupt::Stale),
            Err(error) if error.is_not_found() => return Err(Interrupt::Stopped),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Goes on with this state of the instance.
    pub fn take_instance(&mut self, object: Object) {
        self.known.instance = Instance::new(self.kind.resource(), object);
    }

    fn begin_writes(&mut self, count: usize) -> Result<(), Interrupt> {
        if self.io.is_stopped() {
            return Err(Interrupt::Stopped);
        }
        self.changes.writes += u32::try_from(count).unwrap_or(u32::MAX);
        Ok(())
    }

    /// Carries out `actions`, and takes their results into the snapshot.
    pub async fn carry_out(&mut self, actions: &[Action], order: Order) -> Result<(), Interrupt> {
        let at_once = if order == Order::Concurrent {
            usize::MAX
        } else {
            1
        };
        let mut has_raced = false;
        for actions in actions.chunks(at_once) {
            has_raced |= self.write_at_once(actions).await?;
            let has_failed = |it: &Action| self.known.snapshot.failures.contains_key(it.target());
            if order == Order::UntilFailure && (has_raced || actions.iter().any(has_failed)) {
                break;
            }
        }
        self.conflict_rounds += u32::from(has_raced);
        Ok(())
    }

    /// Returns whether any of `actions` lost a race.
    async fn write_at_once(&mut self, actions: &[Action]) -> Result<bool, Interrupt> {
        self.begin_writes(actions.len())?;
        let results = join_all(actions.iter().map(|it| self.io.write(&self.known, it))).await;
        let mut raced = Vec::new();
        for (action, result) in actions.iter().zip(results) {
            let (target, effect) = (action.target().clone(), Effect::of(action, &self.known));
            let is_amendment = matches!(action, Action::Amend(..));
            let snapshot = &mut self.known.snapshot;
            if let Some(Effect::Adopted | Effect::Repaired | Effect::Claimed) = effect {
                let writer = snapshot
                    .child(&target)
                    .and_then(|live| live.last_writer.as_deref());
                let writer = writer.filter(|_| result.is_ok()).map(Into::into);
                let child = target.clone();
                self.changes.repairs.push(Repair { child, writer });
            }
            match result {
                Ok(written) => {
                    snapshot.applied.insert(target.clone());
                    snapshot.note_write(action);
                    match written {
                        Written::Child(live) => {
                            drop(snapshot.children.insert(target.clone(), live));
                        }
                        Written::Input(it) => {
                            drop(snapshot.inputs.insert(target.clone().into(), [*it].into()));
                        }
                    }
                    let verb = action.verb();
                    self.changes.applied.push(Change {
                        target,
                        verb,
                        effect,
                    });
                }
                Err(error)
                    if (error.is_conflict() || (is_amendment && error.is_not_found()))
                        && self.conflict_rounds < MAX_CONFLICT_ROUNDS =>
                {
                    raced.push(if is_amendment {
                        Need::Input(target.into())
                    } else {
                        Need::Read(target)
                    });
                }
                Err(error) => {
                    // Whatever refused it may quote the object.
                    self.secrets.write().find_in(action.body());
                    let failure = self.note(&error);
                    self.known.snapshot.failures.insert(target, failure);
                }
            }
        }
        let has_raced = !raced.is_empty();
        self.load(raced).await.map(|_| has_raced)
    }
}

/// What no message about `instance` may show.
pub fn secrets_of(kind: &Kind, instance: &Instance, record: &Record) -> Secrets {
    let mut secrets = Secrets::default();
    // Should the driver panic here, it will again when it decides, and that is reported.
    let _ = guarded(|| (kind.info.secrets)(instance, record, &mut secrets));
    secrets.find_in(&instance.spec().unwrap_or_default());
    secrets
}

/// Runs driver code. Its panic fails this instance and nothing else.
pub fn guarded<T>(driver_code: impl FnOnce() -> T) -> Result<T, Readiness> {
    let why = "the driver panicked; the worker's log says where";
    catch_unwind(AssertUnwindSafe(driver_code))
        .map_err(|_| Readiness::new(State::Failed, Reason::DriverError, why))
}
