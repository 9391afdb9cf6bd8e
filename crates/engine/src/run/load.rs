//! How a reconcile learns about the cluster: from the caches where it can, else by reading.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleetward_model::{ApiError, Command, Exit, GroupKind, Object, ObjectRef, Resource};
use futures::future::join_all;

use super::{
    children, inputs, preparations,
    reconcile::{Interrupt, Pass},
    surveys,
};
use crate::{
    Instance, Observed, Query, Sightings, Survey, Verdict,
    decide::{context::Prepared, halt::Need},
};

/// What a [`Need`] was answered with.
enum Loaded {
    /// The watch on the child's kind is in step.
    Watched,
    Object(ObjectRef, Option<Arc<Observed>>),
    Input(Query, Arc<[Object]>),
    Preparation(String, Prepared),
    Survey(Survey, Arc<Sightings>),
    Scope(GroupKind, Option<bool>),
    Version((GroupKind, String), bool),
    Exit(Command, Result<Exit, ApiError>),
    Accepted(ObjectRef),
}

impl Pass<'_> {
    pub(super) async fn read_instance(&mut self) -> Result<(), Interrupt> {
        let instance = &self.instance;
        let found = self
            .access
            .to_instance()
            .get(&instance.resource, instance.namespace(), instance.name())
            .await?;
        self.take_instance(
            found
                .filter(|found| found.uid() == instance.uid())
                .ok_or(Interrupt::Stopped)?,
        );
        Ok(())
    }

    pub(super) fn take_instance(&mut self, object: Object) {
        // A preview acts on nothing, so the watch must still wake the instance.
        if self.draft.is_none() {
            self.shared.shard.lock().refreshed(&self.job.key, &object);
        }
        self.instance = Instance::new(self.instance.resource.clone(), object);
    }

    /// Loads what is known to matter before the first decision.
    pub(super) async fn preload(&mut self) -> Result<(), Interrupt> {
        self.find_left_behind().await?;
        let key = &self.job.key;
        let surveys: Vec<_> = self.shared.surveys.lock().known_to(key).collect();
        for (survey, found) in surveys {
            self.world.add_survey(survey, found);
        }
        let mut to_read: Vec<ObjectRef> = if self.is_forced() {
            // The cache only says where to look.
            self.shared
                .children
                .lock()
                .owned_by(self.instance.uid())
                .cloned()
                .collect()
        } else {
            self.reveal_children();
            let inputs = self.shared.inputs.lock();
            let known = inputs.known_to(key);
            let usable = known.filter(|(query, _)| self.access.may_use_cache(query));
            self.world.inputs.extend(usable);
            // Names that someone else held last time. Creating them again would only be refused.
            let unseen = self
                .record
                .children
                .iter()
                .filter(|reference| !self.world.children.contains_key(reference));
            unseen
                .filter(|reference| inputs.is_reading(key, &(*reference).clone().into()))
                .cloned()
                .collect()
        };
        to_read.retain(|child| self.access.confinement.may_touch(child).is_ok());
        self.load(to_read.into_iter().map(Need::Read).collect())
            .await
            .map(drop)
    }

    /// Finds the recorded children that are out of bounds and still provably the instance's. Only
    /// what has the label of its slot is read for that.
    async fn find_left_behind(&mut self) -> Result<(), Interrupt> {
        if self.instance.is_terminating() {
            return Ok(());
        }
        let (api, mut owned) = (self.access.to_instance(), BTreeMap::new());
        let recorded = self.record.children.iter();
        for child in recorded.filter(|it| self.access.confinement.may_touch(it).is_err()) {
            let kind = &child.kind;
            if !owned.contains_key(kind) {
                let finding =
                    children::find_owned(self.shared, api, &self.instance, kind, self.generation);
                let found = self.job.stop.run_until_cancelled(finding).await;
                match found.ok_or(Interrupt::Stopped)? {
                    Err(error) if error.is_outage() => return Err(error.into()),
                    found => owned.insert(kind, found.unwrap_or_default()),
                };
            }
            if !owned[kind].contains(child) {
                // This one has the instance refused.
                break;
            }
            self.world.left_behind.insert(child.clone());
        }
        Ok(())
    }

    /// Loads `needs`. Returns a verdict if the driver cannot go on without one that failed.
    pub(super) async fn load(&mut self, needs: Vec<Need>) -> Result<Option<Verdict>, Interrupt> {
        if let Some(failure) = needs.iter().find_map(|need| match need {
            Need::Input(query) => self.unreadable.get(query),
            _ => self.world.failures.get(need.child()?),
        }) {
            return Ok(Some(failure.clone()));
        }
        // Reads change nothing, so a release need not wait for them.
        let loading = join_all(needs.iter().map(|need| self.fetch(need)));
        let results = self
            .job
            .stop
            .run_until_cancelled(loading)
            .await
            .ok_or(Interrupt::Stopped)?;
        for (need, result) in needs.into_iter().zip(results) {
            match result {
                Ok(Loaded::Watched) => {}
                Ok(Loaded::Object(reference, observed)) => {
                    drop(self.world.children.insert(reference, observed));
                }
                Ok(Loaded::Input(query, objects)) => drop(self.world.inputs.insert(query, objects)),
                Ok(Loaded::Survey(survey, found)) => self.world.add_survey(survey, found),
                Ok(Loaded::Preparation(name, state)) => {
                    drop(self.world.prepared.insert(name, state));
                }
                Ok(Loaded::Scope(kind, namespaced)) => {
                    self.world.scopes.insert(kind, namespaced);
                    for Resource {
                        kind,
                        version,
                        namespaced,
                        ..
                    } in self.shared.discovery.known()
                    {
                        self.world.scopes.insert(kind.clone(), Some(namespaced));
                        self.world.versions.insert((kind, version.into()), true);
                    }
                }
                Ok(Loaded::Version(key, served)) => drop(self.world.versions.insert(key, served)),
                Ok(Loaded::Accepted(child)) => drop(self.world.accepted.insert(child)),
                Ok(Loaded::Exit(command, exit)) => {
                    let exit = exit.map_err(|error| self.note(&error));
                    self.world.exits.insert(command, exit);
                }
                // An outage says nothing of the instance, so it stays out of its status.
                // On deletion it may be one child's conversion webhook, gone with another child.
                Err(error)
                    if error.is_outage()
                        && !(self.instance.is_terminating() && need.child().is_some()) =>
                {
                    return Err(error.into());
                }
                Err(error) => {
                    if let Need::Trial(child) = &need {
                        self.access.hide_secrets_of(child.manifest());
                    }
                    let failure = self.note(&error);
                    match need {
                        Need::Trial(child) => {
                            let reference = child.reference().clone();
                            drop(self.world.failures.insert(reference, failure));
                        }
                        Need::Child(reference) | Need::Read(reference) => {
                            drop(self.world.failures.insert(reference, failure));
                        }
                        // No watch can report a kind that is not served, but the retry will see it.
                        Need::Input(query) if error.is_not_found() => {
                            drop(self.world.inputs.insert(query, Arc::default()));
                        }
                        Need::Survey(survey) if error.is_not_found() => {
                            drop(self.world.surveys.insert(survey, Arc::default()));
                        }
                        // The driver may be able to do without it.
                        Need::Input(query) if self.access.is_denied_to_account(&error) => {
                            if let Some(name) = &query.name {
                                let object = query.kind.clone();
                                let object = object.object(query.namespace.as_deref(), name);
                                self.world.failures.insert(object, failure.clone());
                            }
                            self.unreadable.insert(query, failure);
                        }
                        _ => return Ok(Some(failure)),
                    }
                }
            }
        }
        if !self.is_forced() {
            self.reveal_children();
        }
        Ok(None)
    }

    /// Drops the subscriptions that the last decision had no use for.
    pub(super) fn keep_subscriptions(&self) {
        let is_foreign = |reference: &&ObjectRef| {
            let live = self.world.children.get(*reference).and_then(Option::as_ref);
            live.is_some_and(|live| !live.belongs_to(&self.instance))
        };
        let contested = self
            .record
            .children
            .iter()
            .filter(is_foreign)
            .cloned()
            .map(Query::from);
        let wanted: BTreeSet<Query> = contested
            .chain(self.asked.queries.iter().cloned())
            .collect();
        self.shared.inputs.lock().retain(&self.job.key, &wanted);
        self.shared
            .surveys
            .lock()
            .retain(&self.job.key, &self.asked.surveys);
        self.shared
            .preparations
            .lock()
            .retain(&self.job.key, &self.asked.preparations);
    }

    /// Reads an object. One that holds a child's name and is not ours becomes an input, so that the
    /// instance wakes when it goes.
    pub(super) async fn inspect(
        &self,
        reference: &ObjectRef,
    ) -> Result<Option<Arc<Observed>>, ApiError> {
        let observe = async |object: Option<&Object>| match object {
            Some(object) => self.observe(reference, object).await.map(Some),
            None => Ok(None),
        };
        let api = self.access.to_object(reference)?;
        let Some(resource) = self.shared.discovery.resolve(&reference.kind).await? else {
            return Ok(None);
        };
        let found = api
            .get(&resource, reference.namespace.as_deref(), &reference.name)
            .await?;
        let observed = observe(found.as_ref()).await?;
        let query = Query::from(reference.clone());
        if observed
            .as_ref()
            .is_none_or(|observed| observed.belongs_to(&self.instance))
            || self.shared.inputs.lock().is_reading(&self.job.key, &query)
        {
            return Ok(observed);
        }
        // It may have gone between the read and the subscription, so read again.
        let found = inputs::read(self.shared, api, &self.job.key, &query, true).await?;
        observe(found.first()).await
    }

    async fn fetch(&self, need: &Need) -> Result<Loaded, ApiError> {
        let reference = match need {
            Need::Input(query) => {
                let api = self.access.to_input(query)?;
                let fresh = self.is_forced() || !self.access.may_use_cache(query);
                let objects = inputs::read(self.shared, api, &self.job.key, query, fresh).await?;
                return Ok(Loaded::Input(query.clone(), objects));
            }
            Need::Survey(survey) => {
                let found = surveys::read(self.shared, &self.job.key, survey).await?;
                return Ok(Loaded::Survey(survey.clone(), found));
            }
            Need::Preparation(name, work) => {
                let state =
                    preparations::read(self.shared, &self.job.key, &self.instance, name, *work);
                return Ok(Loaded::Preparation(name.clone(), state));
            }
            Need::Scope(kind) => {
                let resource = self.shared.discovery.resolve(kind).await?;
                return Ok(Loaded::Scope(
                    kind.clone(),
                    resource.map(|it| it.namespaced),
                ));
            }
            Need::Version(kind, version) => {
                let served = self.shared.discovery.serves(kind, version).await?;
                return Ok(Loaded::Version((kind.clone(), version.clone()), served));
            }
            Need::Exec(command) => {
                // A node that does not answer is no outage of the cluster, so the driver is told.
                let exit = self.access.to_object(&command.pod)?.exec(command).await;
                return Ok(Loaded::Exit(command.clone(), exit));
            }
            Need::Trial(child) => {
                self.try_creating_again(child).await?;
                return Ok(Loaded::Accepted(child.reference().clone()));
            }
            Need::Child(reference) => {
                let api = self.access.to_object(reference)?;
                children::watch(self.shared, api, reference, self.generation).await?;
                if !self.is_forced() {
                    return Ok(Loaded::Watched);
                }
                reference
            }
            Need::Read(reference) => reference,
        };
        Ok(Loaded::Object(
            reference.clone(),
            self.inspect(reference).await?,
        ))
    }

    fn reveal_children(&mut self) {
        self.shared
            .children
            .lock()
            .reveal(self.instance.uid(), self.generation, &mut self.world);
    }
}
