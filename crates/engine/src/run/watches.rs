//! What the watches on instances, children and inputs have in common.

use std::time::Duration;

use fleetward_cluster::Change;
use fleetward_model::{ApiError, Cause, GroupKind, Resource, Scope};
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::watch;

use super::Shared;

/// How long a reconcile waits for a first list before it gives its place to another.
const LIST_PATIENCE: Duration = Duration::from_secs(20);

/// Whether a watch is in step with the API server.
#[derive(Clone, Debug, Default)]
pub(super) enum Progress {
    #[default]
    Listing,
    /// For the assignment of this generation.
    Listed(u64),
    /// Until a list succeeds.
    Failed { error: ApiError, attempts: u32 },
}

impl Progress {
    /// Whether what the watch has shown may be decided from.
    pub fn is_in_step(&self) -> bool {
        matches!(self, Self::Listed(_))
    }
}

/// Notes that a list begins. A failure stands, so that reconciles do not wait on each attempt.
pub(super) fn begin_list(progress: &watch::Sender<Progress>) {
    progress.send_modify(|progress| {
        if progress.is_in_step() {
            *progress = Progress::Listing;
        }
    });
}

/// Notes that a list is complete. Returns whether that ends a failure.
pub(super) fn end_list(progress: &watch::Sender<Progress>, generation: u64) -> bool {
    let before = progress.send_replace(Progress::Listed(generation));
    matches!(before, Progress::Failed { .. })
}

/// Notes a failure. Returns whether it has just proved to last, so that whoever counts on the watch
/// must be woken, and not go on showing as ready.
pub(super) fn fail(progress: &watch::Sender<Progress>, error: ApiError) -> bool {
    let attempts = match *progress.borrow() {
        Progress::Failed { attempts, .. } => attempts.saturating_add(1),
        _ => 1,
    };
    progress.send_replace(Progress::Failed { error, attempts });
    attempts == 2
}

/// Waits until a watch is in step for `generation` or a later one, or fails.
pub(super) async fn listed(
    mut progress: watch::Receiver<Progress>,
    kind: &GroupKind,
    generation: u64,
) -> Result<(), ApiError> {
    let settled = progress.wait_for(|progress| match progress {
        Progress::Listing => false,
        Progress::Listed(listed) => *listed >= generation,
        Progress::Failed { .. } => true,
    });
    match tokio::time::timeout(LIST_PATIENCE, settled)
        .await
        .ok()
        .and_then(Result::ok)
        .as_deref()
    {
        Some(Progress::Failed { error, .. }) => Err(error.clone()),
        Some(_) => Ok(()),
        None => Err(out_of_step(kind)),
    }
}

pub(super) fn out_of_step(kind: &GroupKind) -> ApiError {
    ApiError {
        request: format!("watch {kind}"),
        cause: Cause::Unreachable("the list is taking long".into()),
    }
}

/// Whether resourceVersion `a` is from before `b`. Versions of one kind of object are numbers that
/// grow, except on some aggregated servers, where neither is taken to be older.
pub(super) fn is_older(a: &str, b: &str) -> bool {
    matches!((a.parse::<u64>(), b.parse::<u64>()), (Ok(a), Ok(b)) if a < b)
}

impl Shared {
    /// A watch that lists again at each outage, even if it noticed nothing itself. The cluster may
    /// come back from a backup, and a watch that resumed from the lost future would stay silent.
    pub(super) fn watch(&self, resource: Resource, scope: Scope) -> BoxStream<'static, Change> {
        let api = self.settings.api.clone();
        let start = move || api.watch(resource.clone(), scope.clone());
        let state = (start(), start, self.outages.subscribe());
        futures::stream::unfold(state, |(mut changes, start, mut outages)| async move {
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = outages.changed() => changes = start(),
                    change = changes.next() => return Some((change?, (changes, start, outages))),
                }
            }
        })
        .boxed()
    }

    /// How the cluster serves `kind`. One that it does not serve is "not found".
    pub(super) async fn resolve(&self, kind: &GroupKind) -> Result<Resource, ApiError> {
        let unserved = || ApiError {
            request: format!("use {kind}"),
            cause: Cause::NotFound("the cluster does not serve this kind".into()),
        };
        self.discovery.resolve(kind).await?.ok_or_else(unserved)
    }
}
