//! A reconcile as a server-side dry run, for `fleetward diff`.
//!
//! It stores nothing, in the cluster or in the caches, so it needs no turn in the queue and may run
//! beside a real reconcile of the same instance.

use std::sync::Arc;

use fleetward_driver::{
    Readiness, Record, marks,
    reconcile::{Interrupt, Reconcile},
    steer::{READOPTED, Unmanaged},
};
use fleetward_model::{Reason, State};
use serde_json::json;
use tokio::{sync::oneshot, task::spawn_blocking};
use tracing::Instrument;

use crate::{
    diff,
    diff::ObjectDiff,
    draft::Draft,
    dry_run::DryRun,
    gate,
    job::Job,
    limiter::TENANT_PREVIEWS_ACCEPTED,
    live::{self, LiveIo},
    prepare::prepare,
    readoption,
    shared::Shared,
};

/// A driver that goes step by step is followed for this many reconciles.
const MAX_ROUNDS: usize = 100;

/// What reconciling an instance would do, up to the first thing that it would wait for.
#[derive(Debug)]
pub struct Preview {
    /// In the order of the writes.
    pub changes: Vec<ObjectDiff>,
    /// How the instance would be doing afterwards.
    pub readiness: Readiness,
    /// Why `changes` may lack something.
    pub error: Option<String>,
}

pub(crate) async fn run(
    shared: Arc<Shared>,
    job: Job,
    draft: Option<Draft>,
    mut reply: oneshot::Sender<Preview>,
) {
    let span = tracing::info_span!(
        parent: None,
        "diff",
        k8s.cluster.name = job.key.cluster.as_str(),
        k8s.namespace.name = &*job.key.namespace,
        fleetward.kind = &*job.key.kind,
        fleetward.instance = &*job.key.name,
    );
    let (key, tenant) = (job.key.clone(), job.tenant().clone());
    let previewing = async {
        let work = Box::pin(preview(shared.clone(), job, draft).instrument(span));
        let previewed = shared.previews.take(&tenant, work).await;
        previewed.unwrap_or_else(|| {
            Some(Preview {
                changes: Vec::new(),
                readiness: Readiness::new(State::Unknown, Reason::Busy, ""),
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
    shared.update(|shard| shard.review_departure(key));
}

/// `None` if the instance is gone.
async fn preview(shared: Arc<Shared>, job: Job, draft: Option<Draft>) -> Option<Preview> {
    let mut run = live::begin(DryRun::new(shared, job));
    let mut readiness = match follow(&mut run, draft.as_ref()).await {
        Ok(readiness) => readiness,
        Err(Interrupt::Failed(error)) => run.note(&error),
        Err(Interrupt::Stopped | Interrupt::Stale) => return None,
    };
    // These are from before the dry run, when the record still had the values that are live.
    let secrets = std::mem::take(&mut *run.secrets.write());
    readiness.message = secrets.hide(&readiness.message);
    let mut revisions = run.io.into_revisions();
    // Each new spec changes where its driver keeps its own state, which is nothing to review.
    revisions.retain(|it| {
        !it.before
            .iter()
            .chain(&it.after)
            .any(marks::is_state_secret)
    });
    let changes = spawn_blocking(|| diff::render(revisions, secrets)).await;
    Some(Preview {
        changes: changes.ok()?,
        readiness,
        error: run.changes.error,
    })
}

async fn follow(
    run: &mut Reconcile<DryRun>,
    draft: Option<&Draft>,
) -> Result<Readiness, Interrupt> {
    let object = match (
        run.io.live().read_instance(&run.known.instance).await,
        draft,
    ) {
        (Ok(live), Some(draft)) => draft.over(&live).ok_or(Interrupt::Stopped)?,
        (Err(Interrupt::Stopped), Some(draft)) => draft.instance.clone(),
        (read, _) => read?,
    };
    run.take_instance(object);
    run.known.snapshot.is_dry_run = true;
    if let Some(draft) = draft {
        let inputs = draft
            .inputs
            .iter()
            .map(|(query, it)| (query.clone(), [it.clone()].into()));
        run.known.snapshot.inputs.extend(inputs);
        // Nothing that a dry run writes ever becomes healthy, and what would be pruned matters most.
        run.known.snapshot.skips_waits = true;
    }
    let instance = &run.known.instance;
    run.known.record = match Record::of(instance) {
        Ok(record) => record,
        Err(newer) => return Ok(newer.into()),
    };
    // What would happen on `adopt` or `resume` is what people most want to see.
    let is_unmanaged = Unmanaged::of(&run.kind, instance, gate::control(run)).is_some();
    let is_readopted = instance.annotation(READOPTED).is_some()
        || (is_unmanaged && run.known.record != Record::default());
    (run.patch_instance(json!({ "metadata": { "labels": run.kind.claim() } }))).await?;
    let set_aside = (run.io.live().job.caution).readiness_on(run.known.instance.generation());
    if let Some(held) = gate::hold_back(run).await?.or(set_aside) {
        return Ok(held);
    }
    if let Some(waiting) = prepare(run).await? {
        return Ok(waiting);
    }
    if is_readopted {
        readoption::adopt_again(run).await?;
    }
    for _ in 0..MAX_ROUNDS {
        let readiness = run.settle().await?;
        if !std::mem::take(&mut run.changes.continues) {
            return Ok(readiness);
        }
        run.write_status(&readiness).await?;
    }
    let why = format!("there is more to do after {MAX_ROUNDS} reconciles");
    Ok(Readiness::new(State::Progressing, Reason::Unfinished, why))
}
