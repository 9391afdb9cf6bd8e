//! Takes a rollout's spec into its state, whenever it or what it names changes.

use std::{sync::Arc, time::Duration};

use fleetward_driver::Readiness;
use fleetward_model::{Backoff, Reason};
use futures::FutureExt;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    controller::{
        error::Error,
        inputs::Inputs,
        resolve::{Resolved, Resolver},
        session::refusal,
    },
    state::State,
};

use super::{FINALIZER, Following, Task};

const SOURCE_RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));

impl Task<'_> {
    pub(super) fn follow_spec(&mut self) {
        let tenant = self.session.tenant(&self.tenancy, &self.key);
        if !tenant.rollouts || self.object.is_terminating() {
            self.hold = refusal(tenant, &self.key.namespace);
            self.observed_generation = self.generation();
            self.following = Some(Following::Resolved(std::future::pending().boxed()));
            return;
        }
        let latest = self.stored.as_deref().map(State::latest);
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

    pub(super) async fn take_in(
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
            Some(state) => Arc::make_mut(state).accept(resolved.policy, revision),
            state => {
                *state = Some(Arc::new(State::new(
                    format!("{:016x}", rand::random::<u64>()),
                    resolved.policy,
                    revision,
                )));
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
}
