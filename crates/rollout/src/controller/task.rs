//! One rollout's task: reads, plans, stores the decision, and only then writes.

use std::sync::Arc;
use std::time::Duration;

use fleetward_driver::Readiness;
use fleetward_manifests::kinds::ROLLOUT;
use fleetward_model::tenancy::Tenancy;
use fleetward_model::{Backoff, Object, Patch, Reason, State as Health};
use fleetward_telemetry::TraceParent;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use super::deliver::Deliveries;
use super::error::Error;
use super::inputs::Inputs;
use super::observe::{Confirmations, Interest};
use super::publish::{Rollout, StatusPace};
use super::resolve::{Resolved, Resolver};
use super::session::{Key, Session, refusal};
use super::store::Store;
use crate::plan::{Input, Memory, Plan, plan};
use crate::spec::{OnRemoval, Spec};
use crate::state::{Act, State};
use crate::steer::{Command, Pending};
use crate::template::Templates;
use crate::view::{Phase, View, some_of};

/// Holds a deleted rollout until its clusters have been seen to, and its state is deleted.
const FINALIZER: &str = "fleetward.io/rollout";
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
const SOURCE_RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));
/// A spec that takes longer to resolve says so in the status.
const QUIET_RESOLVING: Duration = Duration::from_secs(2);
/// Every cluster that connects wakes every rollout, and those that have come to rest can wait.
const SETTLED_PACE: Duration = Duration::from_millis(200);

pub(super) type Request = (Command, Act, oneshot::Sender<Result<String, Error>>);

/// What a task and the controller share.
pub(super) struct Link {
    /// `None` until there is something to say.
    pub published: watch::Sender<Option<Arc<Rollout>>>,
    /// The rollout's resourceVersion, as the controller's watch has shown it.
    pub seen: watch::Sender<String>,
    /// Notified when a cluster or an instance that it depends on may have changed.
    pub news: Notify,
    pub interest: Mutex<Interest>,
}

/// How far the spec has been followed.
enum Following {
    /// It is being resolved, since this time.
    Resolving(
        Instant,
        BoxFuture<'static, (Result<Resolved, Readiness>, Inputs)>,
    ),
    /// This ends when it is to be resolved again.
    Resolved(BoxFuture<'static, ()>),
}

/// All that a plan reads and changes.
#[derive(Default)]
struct Known {
    state: Option<State>,
    templates: Templates,
    memory: Memory,
    confirmations: Confirmations,
}

pub(super) struct Task<'a> {
    session: Arc<Session>,
    key: Key,
    link: &'a Link,
    requests: &'a mut mpsc::Receiver<Request>,
    seen: watch::Receiver<String>,
    object: Object,
    tenancy: Arc<Tenancy>,
    store: Store,
    known: Known,
    /// The state as the home has it.
    stored: Option<State>,
    /// The rollout or its state may have been changed by someone else.
    is_stale: bool,
    following: Option<Following>,
    source_failures: u32,
    /// What keeps the spec of `observed_generation` from being followed.
    hold: Option<Readiness>,
    observed_generation: i64,
    pending: Pending,
    deliveries: Deliveries,
    pace: StatusPace,
}

impl<'a> Task<'a> {
    /// The task for the rollout of which `metadata` has been seen.
    pub fn new(
        session: Arc<Session>,
        key: Key,
        metadata: Object,
        link: &'a Link,
        requests: &'a mut mpsc::Receiver<Request>,
    ) -> Self {
        Self {
            store: Store::new(session.api.clone(), &key),
            tenancy: session.members.tenancy(),
            seen: link.seen.subscribe(),
            session,
            key,
            link,
            requests,
            object: metadata,
            known: Known::default(),
            stored: None,
            is_stale: true,
            following: None,
            source_failures: 0,
            hold: None,
            observed_generation: 0,
            pending: Pending::default(),
            deliveries: Deliveries::new(),
            pace: StatusPace::default(),
        }
    }

    /// Runs until the rollout is gone.
    pub async fn run(mut self) {
        let mut failures = 0;
        loop {
            let error = match self.step().await {
                Ok(()) => {
                    failures = 0;
                    continue;
                }
                Err(Error::NotFound) => return,
                Err(error) => error,
            };
            // What was not stored was never decided.
            self.known.state.clone_from(&self.stored);
            (self.is_stale, failures) = (true, failures + 1);
            if failures > 1 || !matches!(&error, Error::Api(it) if it.is_conflict()) {
                self.rest_after(&error, RETRY.delay(failures, rand::random()))
                    .await;
            }
        }
    }

    async fn rest_after(&mut self, error: &Error, delay: Duration) {
        let (earlier, why) = (self.link.published.borrow().clone(), error.to_string());
        if earlier
            .as_ref()
            .is_none_or(|it| it.error.as_ref() != Some(&why))
        {
            tracing::warn!(rollout = %self.key, error = ?why, "the rollout cannot go on");
        }
        let unknown = || {
            View::held(&Readiness::new(
                Health::Progressing,
                Reason::Retrying,
                &*why,
            ))
        };
        self.publish(
            earlier.map_or_else(unknown, |it| it.view.clone()),
            Some(why.clone()),
        );
        let until = Instant::now() + delay;
        while let Ok(Some((_, _, reply))) =
            tokio::time::timeout_at(until, self.requests.recv()).await
        {
            let _ = reply.send(Err(error.clone()));
        }
    }

    async fn step(&mut self) -> Result<(), Error> {
        if self.is_stale {
            self.read().await?;
        }
        let tenancy = self.session.members.tenancy();
        if !Arc::ptr_eq(&tenancy, &self.tenancy) {
            (self.tenancy, self.following) = (tenancy, None);
        }
        if self.following.is_none() {
            self.follow_spec();
        }
        let (phase, wake_at) = self.act().await?;
        self.wait(phase, wake_at).await
    }

    /// The state comes first: a spec that is read after it is no older than the one that it stands for.
    async fn read(&mut self) -> Result<(), Error> {
        if self.stored.is_none() || self.store.has_changed().await? {
            let (state, templates) = self.store.load(&self.session.setting(&self.key)).await?;
            if state != self.stored {
                self.stored.clone_from(&state);
                (self.known, self.following) = (
                    Known {
                        state,
                        templates,
                        ..Known::default()
                    },
                    None,
                );
            }
        }
        let live = self
            .session
            .api
            .get(&ROLLOUT, Some(&self.key.namespace), &self.key.name)
            .await?;
        let live = live
            .filter(|it| it.uid() == self.object.uid())
            .ok_or(Error::NotFound)?;
        if (live.metadata.generation, live.is_terminating())
            != (
                self.object.metadata.generation,
                self.object.is_terminating(),
            )
        {
            (self.following, self.source_failures) = (None, 0);
        }
        (self.object, self.is_stale) = (live, false);
        Ok(())
    }

    fn generation(&self) -> i64 {
        self.object.metadata.generation.unwrap_or_default()
    }

    fn follow_spec(&mut self) {
        let tenant = self.session.tenant(&self.tenancy, &self.key);
        if !tenant.rollouts || self.object.is_terminating() {
            self.hold = refusal(tenant, &self.key.namespace);
            self.observed_generation = self.generation();
            self.following = Some(Following::Resolved(std::future::pending().boxed()));
            return;
        }
        let latest = self.stored.as_ref().map(State::latest);
        let resolver = Resolver {
            session: self.session.clone(),
            key: self.key.clone(),
            reach: tenant.sources(),
            latest: latest.and_then(|it| {
                Some((
                    it.written.clone(),
                    self.known.templates.get(&it.digest)?.clone(),
                ))
            }),
        };
        let (object, mut inputs) = (
            self.object.clone(),
            Inputs::new(self.session.api.clone(), &self.key.namespace),
        );
        let resolving = async move { (resolver.resolve(object.json(), &mut inputs).await, inputs) };
        self.following = Some(Following::Resolving(Instant::now(), resolving.boxed()));
    }

    async fn take_in(
        &mut self,
        outcome: Result<Resolved, Readiness>,
        inputs: Inputs,
    ) -> Result<(), Error> {
        // Should the home fail below, the spec is resolved anew.
        self.following = None;
        self.hold = match outcome {
            Ok(resolved) => match self.accept(resolved).await {
                Err(Error::Invalid(invalid)) => Some(invalid.into()),
                accepted => accepted.map(|()| None)?,
            },
            Err(hold) => Some(hold),
        };
        let has_failed = self
            .hold
            .as_ref()
            .is_some_and(|it| it.reason == Reason::SourceFailed);
        self.source_failures = if has_failed {
            self.source_failures + 1
        } else {
            0
        };
        let delay = SOURCE_RETRY.delay(self.source_failures, rand::random());
        let again = async move {
            tokio::select! {
                () = inputs.changed() => {}
                () = sleep(delay), if has_failed => {}
            }
        };
        (self.following, self.observed_generation) =
            (Some(Following::Resolved(again.boxed())), self.generation());
        Ok(())
    }

    async fn accept(&mut self, resolved: Resolved) -> Result<(), Error> {
        if !self.object.finalizers().iter().any(|it| it == FINALIZER) {
            let finalizers = [self.object.finalizers(), &[FINALIZER.into()]].concat();
            self.patch(json!({ "metadata": { "finalizers": finalizers } }))
                .await?;
        }
        let (revision, digest) = (
            resolved.revision(self.generation()),
            &resolved.template.digest,
        );
        let is_new = !self.known.templates.contains_key(digest);
        if is_new {
            self.store.add(&resolved.template).await?;
        }
        match &mut self.known.state {
            Some(state) => state.accept(resolved.policy, revision),
            state => {
                *state = Some(State::new(
                    format!("{:016x}", rand::random::<u64>()),
                    resolved.policy,
                    revision,
                ));
            }
        }
        self.save().await?;
        let state = self.known.state.as_ref().expect("it has a revision");
        self.known
            .templates
            .insert(digest.clone(), resolved.template.clone());
        self.known
            .templates
            .retain(|digest, _| state.revisions.iter().any(|it| it.digest == *digest));
        if is_new {
            self.store.prune(Some(state)).await?;
        }
        Ok(())
    }

    /// Stores the state, if it has changed.
    async fn save(&mut self) -> Result<(), Error> {
        let Some(state) = self
            .known
            .state
            .as_mut()
            .filter(|it| Some(&**it) != self.stored.as_ref())
        else {
            return Ok(());
        };
        let number = state.latest().number;
        let is_new = self
            .stored
            .as_ref()
            .is_none_or(|it| it.latest().number != number);
        if is_new {
            let root = tracing::info_span!(parent: None, "rollout", fleetward.rollout = %self.key, fleetward.revision = i64::try_from(number).ok());
            state.latest_mut().trace = TraceParent::of(&root).map(|it| it.to_string());
        }
        self.store.save(state).await?;
        if is_new {
            tracing::info!(rollout = %self.key, "revision {number} begins");
        }
        (self.stored, self.pace.has_moved) = (Some(state.clone()), true);
        Ok(())
    }

    /// Plans, and does what that says. Returns the phase, and when to plan again at the latest.
    async fn act(&mut self) -> Result<(Phase, Option<Instant>), Error> {
        let resolving_since = match &self.following {
            Some(Following::Resolving(since, _)) => Some(*since),
            _ => None,
        };
        let is_new_spec = self.observed_generation != self.generation();
        let speaks_at = resolving_since
            .map(|it| it + QUIET_RESOLVING)
            .filter(|it| Instant::now() < *it);
        let resolving =
            |reason| Readiness::new(Health::Progressing, reason, "its sources are being read");
        let hold = match resolving_since {
            Some(_) if is_new_spec && speaks_at.is_none() => {
                Some(resolving(Reason::AwaitingSource))
            }
            Some(_) => self
                .hold
                .clone()
                .filter(|_| !is_new_spec)
                .or(Some(resolving(Reason::Queued))),
            None => self.hold.clone(),
        };
        let counts = self.session.tenant(&self.tenancy, &self.key).rollouts;
        let (view, wake_at) = if counts && self.known.state.is_some() {
            let plan = self.plan(hold).await;
            self.save().await?;
            if plan.is_finished {
                return self.finish().await;
            }
            self.carry_out(plan)
        } else if self.object.is_terminating() {
            return self.finish().await;
        } else {
            (View::held(&hold.unwrap_or_else(Readiness::ready)), None)
        };
        let phase = view.phase;
        let status = self.object.decode::<Value>().unwrap_or_default()["status"].take();
        let due = match speaks_at {
            Some(time) => Err(Some(time)),
            None => self.pace.due(&status, &view, self.generation()),
        };
        self.publish(view, None);
        let status_at = match due {
            Ok(changes) => self
                .patch(json!({ "status": changes }))
                .await
                .map(|()| None)?,
            Err(time) => time,
        };
        Ok((phase, wake_at.into_iter().chain(status_at).min()))
    }

    async fn plan(&mut self, hold: Option<Readiness>) -> Plan {
        let (mut known, session, is_deleted) = (
            std::mem::take(&mut self.known),
            self.session.clone(),
            self.object.is_terminating(),
        );
        let state = known
            .state
            .as_mut()
            .expect("only a rollout with a revision is planned");
        if is_deleted {
            // What is deleted follows the spec as it is now, and nothing is if that is in doubt.
            match Spec::parse(self.object.json()) {
                Ok(spec) => state.policy = spec.policy,
                Err(_) => state.policy.on_removal = OnRemoval::Keep,
            }
        }
        let has_only_secrets = known
            .templates
            .get(&state.latest().digest)
            .is_some_and(|it| it.has_only_secrets());
        let mut clusters = session.clusters(&self.tenancy, &self.key, has_only_secrets);
        self.deliveries.note_errors(&mut clusters);
        // A new revision is rendered for every cluster, which can take a while.
        let planning = spawn_blocking(move || {
            let Known {
                state,
                templates,
                memory,
                confirmations,
            } = &mut known;
            let state = state.as_mut().expect("it was there above");
            let interest =
                confirmations.complete(&*session.members, &mut clusters, state, templates, memory);
            let input = Input {
                clusters: &clusters,
                templates,
                hold: hold.as_ref(),
                is_deleted,
                now: Timestamp::now(),
            };
            (plan(&input, state, memory), interest, known)
        });
        let (plan, interest, known) = planning
            .await
            .unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
        self.known = known;
        // One of the new instances may have changed before the controller knew to say so.
        if std::mem::replace(&mut *self.link.interest.lock(), interest.clone()) != interest {
            self.link.news.notify_one();
        }
        plan
    }

    /// The plan's state must be stored already.
    fn carry_out(&mut self, plan: Plan) -> (View, Option<Instant>) {
        let state = self.stored.as_ref().expect("it has been stored");
        if !plan.events.is_empty() {
            let span = tracing::info_span!(
                parent: None,
                "advance",
                fleetward.rollout = %self.key,
                fleetward.revision = i64::try_from(plan.view.revision).ok(),
                fleetward.phase = <&str>::from(plan.view.phase),
                fleetward.changes = some_of(&plan.events),
            );
            if let Some(root) = state.latest().trace.as_deref().and_then(TraceParent::parse) {
                root.adopt(&span);
            }
            for event in &plan.events {
                tracing::info!(rollout = %self.key, "{}", event.escape_debug());
            }
        }
        let repeat_at = self.deliveries.send(
            &self.session,
            &self.key,
            (state, &self.known.templates),
            plan.writes,
        );
        let delay = |time: Timestamp| {
            Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default()
        };
        let wake_at = plan.wake_at.map(|it| Instant::now() + delay(it));
        self.pending = plan.pending;
        (plan.view, wake_at.into_iter().chain(repeat_at).min())
    }

    /// Lets a deleted rollout go.
    async fn finish<T>(&mut self) -> Result<T, Error> {
        self.store.prune(None).await?;
        let others: Vec<_> = self
            .object
            .finalizers()
            .iter()
            .filter(|it| *it != FINALIZER)
            .cloned()
            .collect();
        if others.len() < self.object.finalizers().len() {
            self.patch(json!({ "metadata": { "finalizers": others } }))
                .await?;
        }
        Err(Error::NotFound)
    }

    async fn patch(&mut self, mut body: Value) -> Result<(), Error> {
        body["metadata"]["resourceVersion"] = self.object.resource_version().into();
        let patch = if body["status"].is_null() {
            Patch::Merge(&body)
        } else {
            Patch::MergeStatus(&body)
        };
        self.object = self
            .session
            .api
            .patch(&ROLLOUT, Some(&self.key.namespace), &self.key.name, patch)
            .await?;
        Ok(())
    }

    fn publish(&self, view: View, error: Option<String>) {
        let rollout = Rollout {
            key: self.key.clone(),
            tenant: self.session.tenant(&self.tenancy, &self.key).name.clone(),
            created_at: self
                .object
                .metadata
                .creation_timestamp
                .as_ref()
                .map(|it| it.0),
            generation: self.generation(),
            observed_generation: self.observed_generation,
            view,
            is_paused: self.stored.as_ref().is_some_and(|it| it.pause.is_some()),
            revisions: self
                .stored
                .as_ref()
                .map(|it| it.revisions.clone())
                .unwrap_or_default(),
            error,
        };
        self.link.published.send_replace(Some(rollout.into()));
    }

    /// Waits for the next thing to act on.
    async fn wait(&mut self, phase: Phase, wake_at: Option<Instant>) -> Result<(), Error> {
        let pace = if phase == Phase::Progressing {
            Duration::ZERO
        } else {
            SETTLED_PACE
        };
        let (link, not_before) = (self.link, Instant::now() + pace);
        let news = async {
            if !pace.is_zero() {
                sleep_until(not_before).await;
            }
            link.news.notified().await;
        };
        let following = async {
            match self.following.as_mut().expect("each step sees to that") {
                Following::Resolving(_, resolving) => Some(resolving.await),
                Following::Resolved(again) => again.map(|()| None).await,
            }
        };
        tokio::select! {
            () = news => {}
            () = self.deliveries.next(&self.key) => {}
            () = self.known.confirmations.next() => {}
            () = sleep_until(wake_at.unwrap_or(not_before)), if wake_at.is_some() => {}
            Ok(()) = self.seen.changed() => self.is_stale |= *self.seen.borrow() != self.object.resource_version(),
            resolved = following => match resolved {
                Some((outcome, inputs)) => self.take_in(outcome, inputs).await?,
                None => self.following = None,
            },
            Some((command, act, reply)) = self.requests.recv() => {
                let outcome = self.obey(&command, act).await;
                let _ = reply.send(outcome.clone().and_then(|it| it.map_err(Error::Refused)));
                outcome.map(drop)?;
            }
        }
        Ok(())
    }

    /// Returns what the command did or why it did nothing, once callers can see the result.
    async fn obey(&mut self, command: &Command, act: Act) -> Result<Result<String, String>, Error> {
        // The caller may just have changed the spec, and an approval must not be for the earlier one.
        self.read().await?;
        if self.following.is_none() {
            self.follow_spec();
        }
        if let Some(Following::Resolving(_, resolving)) = &mut self.following
            && let Ok((outcome, inputs)) = tokio::time::timeout(QUIET_RESOLVING, resolving).await
        {
            self.take_in(outcome, inputs).await?;
        }
        self.act().await?;
        let counts = self.session.tenant(&self.tenancy, &self.key).rollouts;
        let Some(state) = self.known.state.as_mut().filter(|_| counts) else {
            let why = self
                .hold
                .as_ref()
                .map_or("its sources are being read", |it| &it.message);
            return Ok(Err(format!("it has no revision: {why}")));
        };
        let outcome = state.steer(command, act, &self.pending);
        self.save().await?;
        // The command has taken effect, whatever comes of this.
        if self.act().await.is_err() {
            self.known.state.clone_from(&self.stored);
            self.is_stale = true;
        }
        Ok(outcome)
    }
}
