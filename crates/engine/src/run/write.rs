//! How a reconcile writes. Every request has a precondition, so that one which arrives late, from
//! a deleted instance or a past owner, changes nothing that came after it.

use std::sync::Arc;

use fleetward_model::{ApiError, Object, Patch, Propagation, Resource};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    events::Effect,
    fight::Repair,
    reconcile::{Interrupt, Pass, RETRYING},
    shard::QUEUED,
};
use crate::{
    Action, Decision, Observed, State, Verdict,
    decide::{claims, conditions, halt::Need, observed::Difference, patch},
};

/// After this many writes to children lost a race, someone is fighting us: back off.
const MAX_CONFLICT_ROUNDS: u32 = 4;

/// What an action's target is afterwards.
enum Written {
    Child(Option<Arc<Observed>>),
    Input(Box<Object>),
}

impl Pass<'_> {
    /// Stores the record with all that goes with it, and emits the decision's Events.
    pub(super) async fn store(&mut self, decision: &Decision) -> Result<(), Interrupt> {
        self.released =
            decision.finalizers.values().all(|wanted| !wanted) && !decision.finalizers.is_empty();
        self.begin_writes(0)?;
        let mut patch = decision.patch(&self.instance, &decision.record);
        if let Some(annotations) = self.stage_record(&decision.record).await? {
            patch.get_or_insert_default()["metadata"]["annotations"] = annotations;
        }
        if let Some(patch) = patch {
            self.patch_instance(patch).await?;
        }
        if self.record != decision.record {
            self.record = decision.record.clone();
            self.report.continues |= decision.continues;
            for event in &decision.events {
                self.emit(event).await;
            }
        }
        Ok(())
    }

    /// Writes the status if it differs, and returns whether it did.
    pub(super) async fn write_status(&mut self, verdict: &Verdict) -> Result<bool, Interrupt> {
        // A deletion that we do not hold up needs no status, and the instance may be gone already.
        let is_leaving = self.instance.is_terminating() && self.released;
        let wanted = self.wanted_status(verdict).filter(|_| !is_leaving);
        let Some(status) =
            wanted.and_then(|wanted| patch::between(&self.instance.status(), &wanted))
        else {
            return Ok(false);
        };
        self.patch_instance(json!({ "status": status })).await?;
        Ok(true)
    }

    /// A merge patch and not an apply: an apply fails on a field that a foreign CRD lacks, and
    /// cannot remove a finalizer that a restore from backup has given to another manager.
    pub(super) async fn patch_instance(&mut self, mut body: Value) -> Result<(), Interrupt> {
        self.begin_writes(1)?;
        if self.draft.is_some() {
            self.amend_instance_in_memory(&body);
            return Ok(());
        }
        let instance = &self.instance;
        // On status, a stale UID alone is accepted, and lands on the next object of that name.
        body["metadata"]["resourceVersion"] = instance.resource_version().into();
        let patch = if body["status"].is_null() {
            Patch::Merge(&body)
        } else {
            Patch::MergeStatus(&body)
        };
        match self
            .access
            .to_instance()
            .patch(
                &instance.resource,
                instance.namespace(),
                instance.name(),
                patch,
            )
            .await
        {
            Ok(object) => self.take_instance(object),
            Err(error) if error.is_conflict() => return Err(Interrupt::Stale),
            Err(error) if error.is_not_found() => return Err(Interrupt::Stopped),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn begin_writes(&mut self, count: usize) -> Result<(), Interrupt> {
        if self.job.stop.is_cancelled() || self.job.cancel.is_cancelled() {
            return Err(Interrupt::Stopped);
        }
        self.report.writes += u32::try_from(count).unwrap_or(u32::MAX);
        Ok(())
    }

    /// Carries out the decision's actions, and takes their results into the world.
    pub(super) async fn carry_out(&mut self, decision: &Decision) -> Result<(), Interrupt> {
        let at_once = if decision.in_order { 1 } else { usize::MAX };
        let mut has_raced = false;
        for actions in decision.actions.chunks(at_once) {
            has_raced |= self.act_at_once(actions, decision.propagation).await?;
            let has_failed = |action: &Action| self.world.failures.contains_key(action.target());
            if decision.stops_at_failure && (has_raced || actions.iter().any(has_failed)) {
                break;
            }
        }
        self.conflict_rounds += u32::from(has_raced);
        Ok(())
    }

    /// Returns whether any of `actions` lost a race.
    async fn act_at_once(
        &mut self,
        actions: &[Action],
        propagation: Propagation,
    ) -> Result<bool, Interrupt> {
        self.begin_writes(actions.len())?;
        let results = join_all(actions.iter().map(|action| self.act(action, propagation))).await;
        let mut raced = Vec::new();
        for (action, result) in actions.iter().zip(results) {
            let reference = action.target().clone();
            let is_amendment = matches!(action, Action::Amend(..));
            if is_amendment {
                // However it went, the cached input is now in doubt.
                self.shared.inputs.lock().doubt(reference.clone());
            }
            let lost_race = |error: &ApiError| {
                (error.is_conflict() || (is_amendment && error.is_not_found()))
                    && self.conflict_rounds < MAX_CONFLICT_ROUNDS
            };
            let effect = self.effect_of(action);
            if matches!(
                effect,
                Some(Effect::Adopted | Effect::Repaired | Effect::Claimed)
            ) {
                let live = self.world.children.get(&reference).and_then(Option::as_ref);
                let writer = live.and_then(|live| live.last_writer.as_deref());
                self.report.repairs.push(Repair {
                    child: reference.clone(),
                    writer: writer.filter(|_| result.is_ok()).map(Into::into),
                });
            }
            match result {
                Ok(written) => {
                    self.effects
                        .extend(effect.map(|effect| (effect, reference)));
                    self.take_in(action, written);
                }
                Err(error) if lost_race(&error) && is_amendment => {
                    raced.push(Need::Input(reference.into()));
                }
                Err(error) if lost_race(&error) => raced.push(Need::Read(reference)),
                Err(error) => {
                    if error.is_not_found() {
                        self.shared.discovery.forget(&reference.kind);
                    }
                    self.hide_secrets_sent_by(action);
                    let failure = self.note(&error);
                    self.world.failures.insert(reference, failure);
                }
            }
        }
        let has_raced = !raced.is_empty();
        self.load(raced).await.map(|_| has_raced)
    }

    /// Whatever refused `action` may quote the object.
    fn hide_secrets_sent_by(&self, action: &Action) {
        match action {
            Action::Create(child) | Action::Update(child, _) | Action::Claim(child, _) => {
                self.access.hide_secrets_of(child.manifest());
            }
            Action::Amend(_, patch) => self.access.hide_secrets_of(patch),
            Action::Delete(..) | Action::Release(..) => {}
        }
    }

    fn take_in(&mut self, action: &Action, written: Written) {
        let reference = action.target().clone();
        self.world.applied.insert(reference.clone());
        if !self.span.is_none() {
            self.changes.add(action);
        }
        match written {
            Written::Child(observed) => drop(self.world.children.insert(reference, observed)),
            Written::Input(object) => {
                self.world.inputs.insert(reference.into(), [*object].into());
            }
        }
    }

    /// What `action` comes to, unless that is the ordinary work of following a spec.
    fn effect_of(&self, action: &Action) -> Option<Effect> {
        let reference = action.target();
        let live = self.world.children.get(reference).and_then(Option::as_ref);
        match (action, live) {
            (Action::Amend(..), _) => None,
            (Action::Delete(..), _) => Some(Effect::Pruned),
            (Action::Claim(..), _) => Some(Effect::Claimed),
            (Action::Release(..), live) => live
                .filter(|live| !live.is_held_by_other_than(&self.instance))
                .map(|_| Effect::Released),
            (_, Some(live)) if live.is_inherited() || live.predecessor().is_some() => {
                Some(Effect::Adopted)
            }
            (Action::Update(child, _), Some(live)) => {
                let difference = live.difference(child, &child.stamp(&self.instance));
                (difference == Difference::Drifted).then_some(Effect::Repaired)
            }
            _ => (self.world.applied_before.contains(reference) && self.has_made_its_record())
                .then_some(Effect::Repaired),
        }
    }

    /// A child is recorded before it is made, and a failure or a handover may come between.
    fn has_made_its_record(&self) -> bool {
        let previous = &self.job.previous;
        if previous.reason == QUEUED {
            return conditions::ready_since(&self.instance.status(), true).is_some();
        }
        previous.state != State::Failed && previous.reason != RETRYING
    }

    async fn act(&self, action: &Action, propagation: Propagation) -> Result<Written, ApiError> {
        let reference = action.target();
        let resource = self.shared.resolve(&reference.kind).await?;
        let ticket = self.shared.children.lock().ticket(&reference.kind);
        let object = match &self.draft {
            Some(draft) => self.try_out(draft, resource, action, propagation).await?,
            None => self.send(resource, action, propagation).await?,
        };
        let cache = || self.draft.is_none().then(|| self.shared.children.lock());
        Ok(match (action, object) {
            (Action::Amend(..), Some(object)) => Written::Input(Box::new(object)),
            (Action::Delete(_, over), _) => {
                if let Some(mut cache) = cache() {
                    cache.deleted(reference, &over.uid);
                }
                // Finalizers may keep it for a while.
                let mut live = self.world.children.get(reference).cloned().flatten();
                if let Some(live) = &mut live {
                    Arc::make_mut(live).terminating = true;
                }
                Written::Child(live)
            }
            (_, Some(object)) => {
                let drivers = &self.shared.settings.drivers;
                let observed = Arc::new(Observed::new(drivers, reference, &object));
                if let Some(mut cache) = cache() {
                    cache.applied(ticket, reference, observed.clone());
                }
                Written::Child(Some(observed))
            }
            (_, None) => Written::Child(None),
        })
    }

    /// Sends the requests for `action`, and returns its target unless that is gone.
    pub(super) async fn send(
        &self,
        resource: Resource,
        action: &Action,
        propagation: Propagation,
    ) -> Result<Option<Object>, ApiError> {
        let reference = action.target();
        let api = self.access.to_object(reference)?;
        let (namespace, name) = (reference.namespace.as_deref(), &reference.name);
        match action {
            Action::Create(child) => self.apply(resource, child, None).await.map(Some),
            Action::Update(child, over) => self.apply(resource, child, Some(over)).await.map(Some),
            Action::Delete(_, over) => {
                let over = json!({ "uid": over.uid, "resourceVersion": over.resource_version });
                let deleted = api.delete_with(&resource, namespace, name, &over, propagation);
                deleted.await.map(|()| None)
            }
            Action::Claim(child, over) => {
                let claim = |live: &Object| claims::claim(&self.instance, child, live);
                self.remark(resource, reference, over, claim).await
            }
            Action::Release(_, over) => {
                let release = |live: &Object| claims::release(&self.instance, reference, live);
                self.remark(resource, reference, over, release).await
            }
            Action::Amend(_, patch) => {
                let amended = api.patch(&resource, namespace, name, Patch::Merge(patch));
                amended.await.map(Some)
            }
        }
    }
}
