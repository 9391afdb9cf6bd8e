//! One rollout's task: reads it, acts, and waits for the next thing to act on.

mod act;
mod follow;

use std::{sync::Arc, time::Duration};

use fleetward_driver::Readiness;
use fleetward_manifests::kinds::ROLLOUT;
use fleetward_model::{Backoff, Object, Patch, Reason, State as Health, tenancy::Tenancy};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::{Instant, sleep_until},
};

use super::{
    deliver::Deliveries,
    error::Error,
    inputs::Inputs,
    observe::{Confirmations, Interest},
    publish::{Rollout, StatusPace},
    resolve::Resolved,
    session::{Key, Session},
    store::Store,
};
use crate::{
    controller::inquiries::Inquiries,
    plan::Memory,
    state::{Act, State},
    steer::{Command, Pending},
    template::Templates,
    view::{Phase, View},
};

/// Holds a deleted rollout until its clusters have been seen to, and its state is deleted.
const FINALIZER: &str = "fleetward.io/rollout";
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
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
    /// At rest, it shares the stored one.
    state: Option<Arc<State>>,
    templates: Templates,
    memory: Memory,
    confirmations: Confirmations,
    inquiries: Inquiries,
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
    stored: Option<Arc<State>>,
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
            let state = state.map(Arc::new);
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
            () = self.known.inquiries.next() => {}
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
        let outcome = Arc::make_mut(state).steer(command, act, &self.pending);
        self.save().await?;
        // The command has taken effect, whatever comes of this.
        if self.act().await.is_err() {
            self.known.state.clone_from(&self.stored);
            self.is_stale = true;
        }
        Ok(outcome)
    }
}
