//! The port to a live cluster. Every write has a precondition, so that one which arrives late, from
//! a deleted instance or a past owner, changes nothing that came after it.

use std::sync::Arc;

use fleetward_driver::{
    Child, Event, Instance, Kind, MetadataMatches, MetadataQuery, Observed, Proof, Query, Record,
    action::Action,
    claims, conditions,
    halt::Need,
    reclaim,
    reconcile::{ClusterIo, Interrupt, Loaded, Observation, Reconcile, StagedRecord, Written},
    secrets::SharedSecrets,
    snapshot::{Asked, Lookup, Snapshot},
};
use fleetward_model::{ApiError, Cause, Object, ObjectRef, Patch, Reason, State};
use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Span;

use crate::{
    access::Access,
    apply::Target,
    background::{self, Requester},
    events,
    in_flight::Hold,
    job::{Job, Trigger},
    limiter::Permit,
    pool, reads,
    records::{CopyState, RecordCopy},
    shared::Shared,
};

/// A port that has a live cluster behind it, whether or not it writes there.
pub(crate) trait LiveIo: ClusterIo {
    fn live(&self) -> &Live;
}

/// One reconcile's way to its cluster.
pub(crate) struct Live {
    pub shared: Arc<Shared>,
    pub job: Job,
    pub access: Access,
    /// Disabled in a dry run, and when tracing is off.
    pub span: Span,
    is_dry_run: bool,
    kind: Arc<Kind>,
    secrets: SharedSecrets,
    copy_state: Mutex<CopyState>,
    /// Held from a large decision on. The second tells the hub, since carrying one out takes memory.
    room: Mutex<(Option<Permit>, Option<Hold>)>,
}

impl Live {
    pub fn new(shared: Arc<Shared>, job: Job, span: Span, is_dry_run: bool) -> Self {
        let kind = shared.settings.drivers.for_kind(&job.key.kind);
        let kind = kind.expect("only drivers' kinds are watched").clone();
        let (secrets, api) = (SharedSecrets::default(), shared.settings.api.clone());
        let api = if is_dry_run { api.dry_running() } else { api };
        Self {
            access: Access::new(&api, &job, &kind, secrets.clone()),
            shared,
            job,
            span,
            is_dry_run,
            kind,
            secrets,
            copy_state: Mutex::default(),
            room: Mutex::default(),
        }
    }

    fn requester<'a>(&'a self, instance: &'a Instance) -> Requester<'a> {
        Requester {
            shared: &self.shared,
            key: &self.job.key,
            uid: instance.uid(),
            access: &self.access,
            span: &self.span,
        }
    }

    /// Whether to read everything from the API server.
    pub fn is_forced(&self) -> bool {
        self.job.trigger == Trigger::Resync
    }

    pub fn record_copy<'a>(&'a self, instance: &'a Instance) -> RecordCopy<'a> {
        RecordCopy::new(self.access.to_instance(), instance, &self.copy_state)
    }

    /// The instance as the API server has it now.
    pub async fn read_instance(&self, instance: &Instance) -> Result<Object, Interrupt> {
        let api = self.access.to_instance();
        let found = api.get(&instance.resource, instance.namespace(), instance.name());
        let found = found.await?.filter(|found| found.uid() == instance.uid());
        found.ok_or(Interrupt::Stopped)
    }

    /// Every instance of the kind of `instance` in the cluster.
    pub async fn peers(&self, instance: &Instance) -> Result<Arc<MetadataMatches>, ApiError> {
        let query = MetadataQuery::of_peers(instance);
        reads::metadata(&self.shared, &self.job.key, &query).await
    }

    /// The requests for the object `reference`, in the version of the manifest of `child`.
    pub async fn target<'a>(
        &'a self,
        instance: &'a Instance,
        reference: &'a ObjectRef,
        child: Option<&Child>,
    ) -> Result<Target<'a>, ApiError> {
        let resource = self.shared.resolve(&reference.kind).await?;
        Ok(Target {
            api: self.access.to_object(reference)?,
            resource: child.map_or(resource.clone(), |it| it.in_its_version(resource)),
            reference,
            instance,
            stop: &self.job.stop,
            is_dry_run: self.is_dry_run,
        })
    }

    /// Sends the requests for `action`, and returns its target unless that is gone.
    pub async fn send(
        &self,
        known: &Observation,
        target: &Target<'_>,
        action: &Action,
    ) -> Result<Option<Object>, ApiError> {
        let (instance, reference) = (&known.instance, action.target());
        match action {
            Action::Create(child) => target.apply(child, None, None).await.map(Some),
            Action::Update(child, _) => {
                let live = known.snapshot.child(reference);
                let peers = match live.and_then(Observed::predecessor) {
                    Some(_) => Some(self.peers(instance).await?),
                    None => None,
                };
                target.apply(child, live, peers.as_deref()).await.map(Some)
            }
            Action::Delete(_, over, how) => target.delete(over, *how).await.map(|()| None),
            Action::Claim(child, over) => {
                let claim = |live: &_| claims::claim(instance, child, live);
                target.remark(over, claim).await
            }
            Action::Release(_, over) => {
                let release = |live: &_| match self.kind.info.successor.and_then(|it| it(live)) {
                    Some(manager) => claims::hand_over(instance, reference, live, manager),
                    None => claims::release(instance, reference, live),
                };
                target.remark(over, release).await
            }
            Action::Amend(_, patch) => target.send(Patch::Merge(patch)).await.map(Some),
        }
    }

    /// What the target of `action` is, now that the server has answered with `object`.
    pub fn written(&self, known: &Observation, action: &Action, object: Option<Object>) -> Written {
        let reference = action.target();
        match (action, object) {
            (Action::Amend(..), Some(object)) => Written::Input(Box::new(object)),
            (Action::Delete(..), _) => {
                // Finalizers may keep it for a while.
                let mut live = known.snapshot.children.get(reference).cloned().flatten();
                if let Some(live) = &mut live {
                    Arc::make_mut(live).terminating = true;
                }
                Written::Child(live)
            }
            (_, object) => {
                Written::Child(object.map(|it| {
                    Arc::new(Observed::new(&self.shared.settings.drivers, reference, &it))
                }))
            }
        }
    }

    async fn look_up(&self, lookup: &Lookup) -> Result<Arc<[Object]>, ApiError> {
        let query = lookup.query();
        let (api, namespace) = (self.access.to_input(&query)?, query.namespace.as_deref());
        let resource = self.shared.resolve(&query.kind).await?;
        Ok(match lookup {
            Lookup::One(it) => Arc::from_iter(api.get(&resource, namespace, &it.name).await?),
            Lookup::Labelled(_, labels) => api.list(&resource, namespace, labels).await?.into(),
        })
    }

    /// Reads an object. One that holds a child's name and is not ours becomes an input, so that the
    /// instance wakes when it goes.
    async fn read(
        &self,
        known: &Observation,
        reference: &ObjectRef,
    ) -> Result<Option<Arc<Observed>>, ApiError> {
        let observe = async |object: Option<&Object>| match object {
            Some(object) => self.observe(known, reference, object).await.map(Some),
            None => Ok(None),
        };
        let api = self.access.to_object(reference)?;
        let Some(resource) = self.shared.discovery.resolve(&reference.kind).await? else {
            return Ok(None);
        };
        let found = (api.get(&resource, reference.namespace.as_deref(), &reference.name)).await?;
        let observed = observe(found.as_ref()).await?;
        let query = Query::from(reference.clone());
        if (observed.as_ref()).is_none_or(|it| it.belongs_to(&known.instance))
            || (self.shared.cache.lock().inputs).is_reading(&self.job.key, &query)
        {
            return Ok(observed);
        }
        // It may have gone between the read and the subscription, so read again.
        let found = reads::input(&self.shared, api, &self.job.key, &query, true).await?;
        observe(found.first()).await
    }

    /// What is kept of an object that was read under a child's name.
    async fn observe(
        &self,
        known: &Observation,
        reference: &ObjectRef,
        object: &Object,
    ) -> Result<Arc<Observed>, ApiError> {
        let (instance, record) = (&known.instance, &known.record);
        let drivers = &self.shared.settings.drivers;
        let live = Observed::new(drivers, reference, object);
        let is_stray = live.is_held_by_nobody() && record.children.contains(reference);
        let proof = match reclaim::possible_predecessor(instance, object, &live) {
            Some(uid) if !reclaim::exists(&*self.peers(instance).await?, uid) => {
                Proof::Predecessor(uid.into())
            }
            None if is_stray
                && let Some(uid) = record.predecessors.last()
                && reclaim::was_marked_for(object, uid) =>
            {
                Proof::Predecessor(uid.as_str().into())
            }
            None if is_stray && reclaim::was_applied(object) => Proof::Applied,
            _ => return Ok(Arc::new(live)),
        };
        let live = Observed::reclaimed(drivers, reference, object, instance, proof);
        Ok(Arc::new(live))
    }
}

/// A reconcile that goes through `io`, and has read nothing yet.
pub(crate) fn begin<Io: LiveIo>(io: Io) -> Reconcile<Io> {
    let live = io.live();
    let (kind, secrets, previous) = (live.kind.clone(), live.secrets.clone(), &live.job.previous);
    let instance = Instance::new(kind.resource(), live.job.object.clone());
    let known = Observation {
        has_made_children: if previous.reason == Reason::Queued {
            conditions::ready_since(&instance.status(), true).is_some()
        } else {
            previous.state != State::Failed && previous.reason != Reason::Retrying
        },
        instance,
        record: Record::default(),
        snapshot: Snapshot {
            settings: live.shared.settings.driver_settings.clone(),
            confinement: live.access.confinement.clone(),
            ..Snapshot::default()
        },
        asked: Asked::default(),
    };
    Reconcile::new(io, kind, known, secrets, (Timestamp::now(), rand::random()))
}

impl LiveIo for Live {
    fn live(&self) -> &Live {
        self
    }
}

impl ClusterIo for Live {
    async fn load(&self, known: &Observation, need: &Need) -> Result<Loaded, ApiError> {
        let (shared, key, instance) = (&self.shared, &self.job.key, &known.instance);
        Ok(match need {
            Need::Child(child) | Need::Read(child) => {
                if matches!(need, Need::Child(_)) {
                    let api = self.access.to_object(child)?;
                    reads::children(shared, api, child, self.job.generation).await?;
                    if !self.is_forced() {
                        return Ok(Loaded::Watched);
                    }
                }
                Loaded::Object(child.clone(), self.read(known, child).await?)
            }
            Need::Input(query) => {
                let api = self.access.to_input(query)?;
                let fresh = self.is_forced() || !self.access.may_use_cache(query);
                let found = reads::input(shared, api, key, query, fresh).await?;
                Loaded::Input(query.clone(), found)
            }
            Need::MetadataQuery(query) => {
                Loaded::Metadata(query.clone(), reads::metadata(shared, key, query).await?)
            }
            Need::Preparation(name, work) => {
                let state = reads::preparation(shared, (key, instance.uid()), name, *work);
                Loaded::Preparation(name.clone(), state)
            }
            Need::Artifact(wanted) => Loaded::Artifact(
                (**wanted).clone(),
                background::poll_fetch(&self.requester(instance), wanted),
            ),
            Need::Render(render) => Loaded::Render(
                (**render).clone(),
                background::poll_render(&self.requester(instance), render),
            ),
            Need::Lookup(lookup) => Loaded::Lookup(lookup.clone(), self.look_up(lookup).await?),
            Need::Scope(kind) => {
                let resource = shared.discovery.resolve(kind).await?;
                let namespaced = resource.map(|it| it.namespaced);
                Loaded::Scope(kind.clone(), namespaced, shared.discovery.known())
            }
            Need::Version(kind, version) => {
                let served = shared.discovery.serves(kind, version).await?;
                Loaded::Version((kind.clone(), version.clone()), served)
            }
            Need::Exec(command) => {
                // A node that does not answer is no outage of the cluster, so the driver is told.
                let exit = self.access.to_object(&command.pod)?.exec(command).await;
                Loaded::Exit(command.clone(), exit)
            }
            Need::Trial(child) => {
                let target = self.target(instance, child.reference(), Some(child));
                target.await?.try_creating_again(child).await?;
                Loaded::Accepted(child.reference().clone())
            }
        })
    }

    fn reveal(&self, known: &mut Observation) {
        if !self.is_forced() {
            let cache = self.shared.cache.lock();
            cache.reveal_children(
                known.instance.uid(),
                self.job.generation,
                &mut known.snapshot,
            );
        }
    }

    async fn write(&self, known: &Observation, action: &Action) -> Result<Written, ApiError> {
        let (cache, reference) = (&self.shared.cache, action.target());
        let target = (self.target(&known.instance, reference, action.applied())).await?;
        let ticket = cache.lock().children.ticket(&reference.kind);
        let sent = self.send(known, &target, action).await;
        if matches!(action, Action::Amend(..)) {
            // However it went, the cached input is now in doubt.
            cache.lock().inputs.doubt(reference.clone());
        }
        if sent.as_ref().is_err_and(ApiError::is_not_found) {
            self.shared.discovery.forget(&reference.kind);
        }
        let sent = sent?;
        let delivered = sent.as_ref().filter(|_| action.applied().is_some());
        let delivered = delivered.and_then(|it| cache.lock().children.in_state(reference, it));
        let written = delivered.map_or_else(
            || self.written(known, action, sent),
            |it| Written::Child(Some(it)),
        );
        let children = &mut cache.lock().children;
        match (action, &written) {
            (Action::Delete(_, over, _), _) => children.deleted(reference, &over.uid),
            // If its slot has left, no watch would ever correct it.
            _ if self.job.stop.is_cancelled() => {}
            (_, Written::Child(Some(live))) => children.applied(ticket, reference, live.clone()),
            _ => {}
        }
        Ok(written)
    }

    async fn patch_instance(
        &self,
        instance: &Instance,
        mut body: Value,
    ) -> Result<Object, ApiError> {
        // On status, a stale UID alone is accepted, and lands on the next object of that name.
        body["metadata"]["resourceVersion"] = instance.resource_version().into();
        let patch = if body["status"].is_null() {
            Patch::Merge(&body)
        } else {
            Patch::MergeStatus(&body)
        };
        let (api, namespace) = (self.access.to_instance(), instance.namespace());
        let object = (api.patch(&instance.resource, namespace, instance.name(), patch)).await?;
        self.shared.shard.lock().refreshed(&self.job.key, &object);
        Ok(object)
    }

    async fn emit(&self, instance: &Instance, event: &Event) {
        let message = self.secrets.read().hide(&event.message);
        if event.reason == Reason::CleanUpCutShort {
            tracing::warn!(instance = %self.job.key, why = ?message, "clean-up is cut short");
        }
        if self.job.stop.is_cancelled() {
            return;
        }
        let (event, worker) = (Event { message, ..*event }, &self.shared.settings.worker);
        if let Err(error) =
            events::create(self.access.to_instance(), worker, instance, &event).await
        {
            let error = self.secrets.read().hide(&error.to_string());
            tracing::debug!(%error, "an Event was lost");
        }
    }

    async fn stage_record(
        &self,
        known: &Observation,
        record: &Record,
    ) -> Result<StagedRecord, ApiError> {
        self.record_copy(&known.instance).stage(record).await
    }

    fn storable_status(&self, status: Value) -> Option<Value> {
        self.job.definition.storable(status)
    }

    async fn decide<T: Send + 'static>(
        &self,
        instance: &Instance,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let parent = self.span.clone();
        // Outside a reconcile, each decision would be a trace of its own.
        let traced = move || match parent.id() {
            Some(id) => tracing::info_span!(parent: id, "decide").in_scope(work),
            None => work(),
        };
        let running = self.shared.settings.pool.run(&self.job, instance, traced);
        self.unless_stopped(running).await.flatten()
    }

    fn has_room_for(&self, instance: &Instance, actions: &[Action]) -> bool {
        let (pool, (permit, hold)) = (&self.shared.settings.pool, &mut *self.room.lock());
        let is_large = pool::is_large(actions);
        if is_large && permit.is_none() {
            *permit = pool.make_room(&self.job).now_or_never();
        }
        *hold = (is_large && permit.is_some()).then(|| pool.report(&self.job, instance));
        !is_large || permit.is_some()
    }

    async fn make_room(&self) {
        let permit = self.shared.settings.pool.make_room(&self.job).await;
        self.room.lock().0 = Some(permit);
    }

    fn notice(&self, error: &ApiError) -> bool {
        if error.is_outage() || matches!(error.cause, Cause::Forbidden(_) | Cause::Unauthorized(_))
        {
            self.shared.suspicion.notify_one();
        }
        self.access.is_denied_to_account(error)
    }

    fn is_stopped(&self) -> bool {
        self.job.stop.is_cancelled() || self.job.cancel.is_cancelled()
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.job.stop.run_until_cancelled(work).await
    }
}
