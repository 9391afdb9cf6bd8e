//! Carries a plan's writes out, each by itself, so that no cluster waits for another.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fleetward_model::{ApiError, Backoff, Cause, ClusterName};
use fleetward_telemetry::TraceParent;
use tokio::{sync::Semaphore, task::JoinSet, time::Instant};
use tracing::{Instrument, Span, field};

use super::{
    session::{Key, Session},
    set::carry_out,
};
use crate::{
    member::Cluster,
    plan::{Change, Write},
    state::State,
    template::Templates,
};

/// For a write that has failed, or whose effect no watch has shown.
const REPEAT: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// Each holds a set in memory, several times.
const WRITES_AT_ONCE: usize = 128;

/// One rollout's writes.
pub(super) struct Deliveries {
    latest: HashMap<ClusterName, Attempt>,
    tasks: JoinSet<(ClusterName, Result<(), ApiError>)>,
    turns: Arc<Semaphore>,
}

struct Attempt {
    write: Write,
    repeats: u32,
    /// `None` while it is under way.
    repeat_at: Option<Instant>,
    error: Option<ApiError>,
}

impl Deliveries {
    pub fn new() -> Self {
        Self {
            latest: HashMap::new(),
            tasks: JoinSet::new(),
            turns: Semaphore::new(WRITES_AT_ONCE).into(),
        }
    }

    /// Tells each of `clusters` why its last write has failed.
    pub fn note_errors(&self, clusters: &mut [Cluster]) {
        for cluster in clusters.iter_mut().filter(|_| !self.latest.is_empty()) {
            cluster.write_error = self
                .latest
                .get(&cluster.name)
                .and_then(|it| it.error.clone());
            // It may name addresses, which are not a tenant's to see. The log has it.
            if let Some(ApiError {
                cause: Cause::Unreachable(why),
                ..
            }) = &mut cluster.write_error
            {
                *why = "the cluster did not answer".into();
            }
        }
    }

    /// Starts those of `writes` that are new or due again. Returns when to call this next.
    pub fn send(
        &mut self,
        session: &Arc<Session>,
        key: &Key,
        (state, templates): (&State, &Templates),
        writes: Vec<Write>,
    ) -> Option<Instant> {
        let (now, mut earlier) = (Instant::now(), std::mem::take(&mut self.latest));
        for write in writes {
            let before = earlier.remove(&write.cluster);
            let repeats = before
                .as_ref()
                .filter(|it| it.write == write)
                .map_or(0, |it| it.repeats);
            let attempt = match before {
                Some(it) if it.repeat_at.is_none_or(|at| now < at && it.write == write) => it,
                before => {
                    self.start(session, key, (state, templates), write.clone());
                    Attempt {
                        write,
                        repeats: repeats + 1,
                        repeat_at: None,
                        error: before.and_then(|it| it.error),
                    }
                }
            };
            self.latest.insert(attempt.write.cluster.clone(), attempt);
        }
        // An error outlasts its write for a while, or the cluster would be offered the next at once.
        let mut is_cleared = false;
        earlier.retain(|_, it| {
            let is_kept = it.repeat_at.is_none_or(|at| now < at && it.error.is_some());
            is_cleared |= !is_kept && it.error.is_some();
            is_kept
        });
        self.latest.extend(earlier);
        self.latest
            .values()
            .filter_map(|it| it.repeat_at)
            .chain(is_cleared.then_some(now))
            .min()
    }

    fn start(
        &mut self,
        session: &Arc<Session>,
        key: &Key,
        (state, templates): (&State, &Templates),
        write: Write,
    ) {
        let revision = match &write.change {
            Change::Put(given, _) | Change::Supply(given) => state.revision(given.revision),
            Change::Delete => None,
        };
        let template = revision.and_then(|it| templates.get(&it.digest)).cloned();
        let span = tracing::info_span!(
            parent: None,
            "deliver",
            fleetward.rollout = %key,
            fleetward.revision = revision.and_then(|it| i64::try_from(it.number).ok()),
            k8s.cluster.name = write.cluster.as_str(),
            otel.status_description = field::Empty,
        );
        if let Some(root) = state.latest().trace.as_deref().and_then(TraceParent::parse) {
            root.adopt(&span);
        }
        let (session, key, turns) = (session.clone(), key.clone(), self.turns.clone());
        let delivering = async move {
            let _turn = turns.acquire().await;
            let outcome = carry_out(&session, &key, &write, template.as_deref()).await;
            if let Err(error) = &outcome {
                Span::current().record("otel.status_description", error.to_string());
            }
            (write.cluster, outcome)
        };
        self.tasks.spawn(delivering.instrument(span));
    }

    /// Ends when a write has, and never if none is under way.
    pub async fn next(&mut self, key: &Key) {
        let Some(first) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        let others = std::iter::from_fn(|| self.tasks.try_join_next());
        for ended in [first].into_iter().chain(others) {
            let (cluster, outcome) = ended.expect("a write does not panic");
            let attempt = self
                .latest
                .get_mut(&cluster)
                .expect("it is kept while it is under way");
            // The watch is about to show what came first.
            let error = outcome.err().filter(|it| !it.is_conflict());
            if let Some(error) = error
                .as_ref()
                .filter(|it| attempt.error.as_ref() != Some(it))
            {
                tracing::warn!(rollout = %key, %cluster, error = ?error.to_string(), "a write has failed");
            }
            let delay = REPEAT.delay(attempt.repeats, rand::random());
            let delay = delay.max(
                error
                    .as_ref()
                    .map(ApiError::retry_after)
                    .unwrap_or_default(),
            );
            (attempt.repeat_at, attempt.error) = (Some(Instant::now() + delay), error);
        }
    }
}
