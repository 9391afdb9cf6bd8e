//! A reconcile as a server-side dry run, for `fleetward diff`.
//!
//! It stores nothing, in the cluster or in the caches, so it needs no turn in the queue and may run
//! beside a real reconcile of the same instance.

use std::sync::Arc;

use fleetward_model::{ApiError, Object, ObjectRef, Propagation, Resource, State};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::oneshot, task::spawn_blocking};
use tracing::Instrument;

use super::{
    Shared,
    job::Job,
    reconcile::{Interrupt, Pass},
    turns::TENANT_PREVIEWS_ACCEPTED,
};
use crate::{
    Action, Child, Verdict,
    decide::{
        diff::{
            ObjectDiff, Revision, {self},
        },
        patch,
    },
};

/// A driver that goes step by step is followed for this many reconciles.
const MAX_ROUNDS: usize = 100;

/// What reconciling an instance would do, up to the first thing that it would wait for.
#[derive(Debug)]
pub struct Preview {
    /// In the order of the writes.
    pub changes: Vec<ObjectDiff>,
    /// How the instance would be doing afterwards.
    pub verdict: Verdict,
    /// Why `changes` may lack something.
    pub error: Option<String>,
}

/// The objects that a preview has written to, in the order of their first write.
#[derive(Default)]
pub(super) struct Draft(Mutex<Vec<Revision>>);

impl Draft {
    fn has_created(&self, test: impl Fn(&ObjectRef) -> bool) -> bool {
        let revisions = self.0.lock();
        (revisions.iter()).any(|it| it.before.is_none() && test(&it.reference))
    }

    fn note(&self, revision: Revision) {
        let mut revisions = self.0.lock();
        match revisions
            .iter_mut()
            .find(|it| it.reference == revision.reference)
        {
            Some(earlier) => earlier.after = revision.after,
            None => revisions.push(revision),
        }
    }
}

pub(super) async fn run(shared: Arc<Shared>, job: Job, mut reply: oneshot::Sender<Preview>) {
    let span = tracing::info_span!(
        parent: None,
        "diff",
        k8s.cluster.name = job.key.cluster.as_str(),
        k8s.namespace.name = &*job.key.namespace,
        fleetward.kind = &*job.key.kind,
        fleetward.instance = &*job.key.name,
    );
    let previewing = async {
        let tenant = &job.tenancy.tenant_of(&job.key).name;
        let work = Box::pin(preview(&shared, &job).instrument(span));
        let previewed = shared.previews.take(tenant, work).await;
        previewed.unwrap_or_else(|| {
            Some(Preview {
                changes: Vec::new(),
                verdict: Verdict::new(State::Unknown, "Busy", ""),
                error: Some(format!(
                    "{TENANT_PREVIEWS_ACCEPTED} of this tenant's diffs are under way in the cluster; try again later"
                )),
            })
        })
    };
    tokio::select! {
        preview = previewing => {
            if let Some(preview) = preview {
                let _ = reply.send(preview);
            }
        }
        () = reply.closed() => {}
    }
    // Should the instance have gone meanwhile, what the preview subscribed it to must go too.
    shared.update(|shard| shard.review_departure(job.key));
}

/// `None` if the instance is gone.
async fn preview(shared: &Arc<Shared>, job: &Job) -> Option<Preview> {
    let mut pass = Pass::new(shared, job, Some(Draft::default()));
    let mut verdict = match pass.rehearse().await {
        Ok(verdict) => verdict,
        Err(Interrupt::Failed(error)) => pass.note(&error),
        Err(Interrupt::Stopped | Interrupt::Stale) => return None,
    };
    verdict.message = pass.access.hide(&verdict.message);
    let revisions = pass.draft.take()?.0.into_inner();
    // These are from before the rehearsal, when the record still had the values that are live.
    let secrets = pass.access.take_secrets();
    let changes = spawn_blocking(|| diff::render(revisions, secrets)).await;
    Some(Preview {
        changes: changes.ok()?,
        verdict,
        error: pass.report.error,
    })
}

impl Pass<'_> {
    async fn rehearse(&mut self) -> Result<Verdict, Interrupt> {
        self.read_instance().await?;
        // What would happen on `adopt` or `resume` is what people most want to see.
        self.amend_instance_in_memory(&json!({ "metadata": { "labels": self.driver.claim() } }));
        if let Some(verdict) = self.prepare().await? {
            return Ok(verdict);
        }
        for _ in 0..MAX_ROUNDS {
            let verdict = self.settle().await?;
            if !std::mem::take(&mut self.report.continues) {
                return Ok(verdict);
            }
            self.write_status(&verdict).await?;
        }
        let why = format!("there is more to do after {MAX_ROUNDS} reconciles");
        Ok(Verdict::new(State::Progressing, "Unfinished", why))
    }

    /// Later decisions must see earlier ones' writes, which dry runs would not add up.
    pub(super) fn amend_instance_in_memory(&mut self, changes: &Value) {
        let amended = self.instance.decode().and_then(|mut instance| {
            patch::merge(&mut instance, changes);
            Object::try_from(&instance)
        });
        if let Ok(object) = amended {
            self.take_instance(object);
        }
    }

    /// Sends `action` as a dry run, and notes in `draft` what it would do.
    pub(super) async fn try_out(
        &self,
        draft: &Draft,
        resource: Resource,
        action: &Action,
        propagation: Propagation,
    ) -> Result<Option<Object>, ApiError> {
        let reference = action.target();
        let child = match action {
            Action::Create(child) | Action::Update(child, _) => Some(child),
            _ => None,
        };
        // The two sides must be in one version to be compared.
        let resource = child.map_or(resource.clone(), |child| child.in_its_version(resource));
        let mut revision = Revision {
            reference: reference.clone(),
            before: None,
            after: None,
            caveat: None,
        };
        // To the server, what this preview has created still does not exist.
        let is_new = matches!(action, Action::Create(_)) || draft.has_created(|it| it == reference);
        let after = if is_new {
            match child {
                Some(child) => Some(
                    self.try_creating(draft, resource, child, &mut revision)
                        .await?,
                ),
                None => None,
            }
        } else {
            let (api, namespace) = (
                self.access.to_object(reference)?,
                reference.namespace.as_deref(),
            );
            let before = api.get(&resource, namespace, &reference.name).await?;
            revision.before = before.and_then(|object| object.decode().ok());
            let live = self.world.children.get(reference).and_then(Option::as_ref);
            if child
                .zip(live)
                .is_some_and(|(child, live)| live.would_shed_fields(child))
            {
                revision.caveat = Some("fields that others have set may be removed too");
            }
            self.send(resource, action, propagation).await?
        };
        revision.after = after
            .as_ref()
            .and_then(|object| object.decode::<Value>().ok());
        draft.note(revision);
        Ok(after)
    }

    async fn try_creating(
        &self,
        draft: &Draft,
        resource: Resource,
        child: &Child,
        revision: &mut Revision,
    ) -> Result<Object, ApiError> {
        let is_its_namespace = |it: &ObjectRef| {
            it.kind.to_string() == "Namespace"
                && child.reference().namespace.as_ref() == Some(&it.name)
        };
        if draft.has_created(is_its_namespace)
            && let Ok(object) = Object::try_from(&child.stamp(&self.instance).manifest)
        {
            revision.caveat = Some("the server could not check it, as its namespace is new");
            return Ok(object);
        }
        self.apply(resource, child, None).await
    }
}
