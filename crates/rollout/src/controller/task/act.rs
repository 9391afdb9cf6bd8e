//! One turn of a task: plans, stores the decision, and only then writes.

use std::{sync::Arc, time::Duration};

use fleetward_driver::Readiness;
use fleetward_manifests::kinds::SET;
use fleetward_model::{InstanceKey, Reason, State as Health};
use fleetward_telemetry::TraceParent;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::Instant};

use crate::{
    controller::{error::Error, observe::listed_instances},
    plan::{Input, Plan, plan},
    spec::{OnRemoval, Spec},
    view::{Phase, View, WaveState, some_of},
};

use super::{FINALIZER, Following, Known, QUIET_RESOLVING, Task};

impl Task<'_> {
    /// Plans, and does what that says. Returns the phase, and when to plan again at the latest.
    pub(super) async fn act(&mut self) -> Result<(Phase, Option<Instant>), Error> {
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
            // The wave's next report may be its last, and must not find the task waiting for the home.
            let is_in_mid_wave = plan.events.is_empty()
                && plan
                    .view
                    .waves
                    .iter()
                    .any(|it| it.state == WaveState::Active);
            let states = self.known.state.as_ref().zip(self.stored.as_ref());
            if !(is_in_mid_wave
                && states.is_some_and(|(state, stored)| state.has_only_progressed_from(stored)))
            {
                self.save().await?;
            }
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
            let state = Arc::make_mut(state);
            // What is deleted follows the spec as it is now, and nothing is if that is in doubt.
            match Spec::parse(self.object.json()) {
                Ok(spec) => state.policy = spec.policy,
                Err(_) => state.policy.on_removal = OnRemoval::Keep,
            }
        }
        let mut clusters = session.clusters(&self.tenancy, &self.key);
        self.deliveries.note_errors(&mut clusters);
        let key = self.key.clone();
        // A new revision is rendered for every cluster, which can take a while.
        let planning = spawn_blocking(move || {
            let Known {
                state,
                templates,
                memory,
                confirmations,
                inquiries,
            } = &mut known;
            inquiries.tell(&mut clusters);
            let state = Arc::make_mut(state.as_mut().expect("it was there above"));
            let interest =
                confirmations.complete(&*session.members, &mut clusters, state, templates, memory);
            let input = Input {
                clusters: &clusters,
                templates,
                hold: hold.as_ref(),
                is_deleted,
                now: Timestamp::now(),
            };
            let plan = plan(&input, state, memory);
            inquiries.start(&*session.members, &plan.inquiries, |name| {
                let cluster = clusters
                    .binary_search_by(|it| it.name.cmp(name))
                    .ok()
                    .map(|it| &clusters[it]);
                let assignment = cluster.and_then(|it| state.clusters.get(it.identity.as_ref()?));
                let listed =
                    assignment.map(|it| listed_instances(name, it, state, templates, memory));
                let set = InstanceKey::new(name.clone(), &SET.kind.kind, &key.namespace, &key.name);
                listed.into_iter().flatten().chain([set]).collect()
            });
            (plan, interest, known)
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

    /// Stores the state, if it has changed.
    pub(super) async fn save(&mut self) -> Result<(), Error> {
        let Some(state) =
            (self.known.state.as_mut()).filter(|it| Some(&**it) != self.stored.as_ref())
        else {
            if self.known.state.is_some() {
                self.known.state.clone_from(&self.stored);
            }
            return Ok(());
        };
        let number = state.latest().number;
        let is_new = self
            .stored
            .as_ref()
            .is_none_or(|it| it.latest().number != number);
        if is_new {
            let root = tracing::info_span!(parent: None, "rollout", fleetward.rollout = %self.key, fleetward.revision = i64::try_from(number).ok());
            Arc::make_mut(state).latest_mut().trace =
                TraceParent::of(&root).map(|it| it.to_string());
        }
        self.store.save(state).await?;
        if is_new {
            tracing::info!(rollout = %self.key, "revision {number} begins");
        }
        (self.stored, self.pace.has_moved) = (Some(state.clone()), true);
        Ok(())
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
}
