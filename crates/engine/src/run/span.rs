//! The span of a reconcile: why it ran, what it changed, and how it ended.

use fleetward_model::{ObjectRef, State};
use tracing::{Span, field};

use super::{Shared, events::Effect, job::Job, reconcile::Pass};
use crate::{Action, Verdict};

/// Keeps the span small. Each write has a child span as well.
const CHANGES_NAMED: usize = 20;

pub(super) fn begin(shared: &Shared, job: &Job) -> Span {
    let key = &job.key;
    let span = tracing::info_span!(
        parent: None,
        "reconcile",
        k8s.cluster.name = key.cluster.as_str(),
        k8s.namespace.name = &*key.namespace,
        fleetward.kind = &*key.kind,
        fleetward.instance = &*key.name,
        fleetward.tenant = job.tenancy.tenant_of(key).name.as_str(),
        fleetward.worker = shared.settings.worker.as_str(),
        fleetward.trigger = job.trigger.as_str(),
        fleetward.queue.wait = job.waited.as_secs_f64(),
        fleetward.generation = field::Empty,
        fleetward.outcome = field::Empty,
        fleetward.reason = field::Empty,
        fleetward.stage = field::Empty,
        fleetward.awaiting = field::Empty,
        fleetward.writes = field::Empty,
        fleetward.repairs = field::Empty,
        fleetward.changes = field::Empty,
        "error.type" = field::Empty,
        otel.status_description = field::Empty,
    );
    for cause in &job.causes {
        cause.link_from(&span);
    }
    span
}

/// The writes to children that took effect.
#[derive(Default)]
pub(super) struct Changes {
    named: Vec<(&'static str, ObjectRef)>,
    others: usize,
}

impl Changes {
    pub fn add(&mut self, action: &Action) {
        let verb = match action {
            Action::Create(_) => "created",
            Action::Update(..) => "updated",
            Action::Delete(..) => "deleted",
            Action::Claim(..) => "claimed",
            Action::Release(..) => "released",
            Action::Amend(..) => "amended",
        };
        if self.named.len() < CHANGES_NAMED {
            self.named.push((verb, action.target().clone()));
        } else {
            self.others += 1;
        }
    }

    fn describe(&self) -> Option<String> {
        let named = self.named.iter().map(|(verb, it)| format!("{verb} {it}"));
        let others = (self.others > 0).then(|| format!("and {} more", self.others));
        let parts: Vec<_> = named.chain(others).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

impl Pass<'_> {
    /// Says on the span how the reconcile ended.
    pub(super) fn explain(&self, outcome: &str, verdict: Option<&Verdict>) {
        let span = &self.span;
        if span.is_none() {
            return;
        }
        let hidden = |text: &String| self.access.hide(text);
        span.record("fleetward.outcome", outcome)
            .record("fleetward.generation", self.instance.generation())
            .record("fleetward.writes", i64::from(self.report.writes))
            .record(
                "fleetward.repairs",
                i64::try_from(self.affected(Effect::Repaired).count()).ok(),
            )
            .record(
                "fleetward.changes",
                self.changes.describe().as_ref().map(hidden),
            );
        let Some(verdict) = verdict else {
            return;
        };
        let message_if = |state| (verdict.state == state).then_some(&verdict.message);
        let error = self.report.error.as_ref().or(message_if(State::Failed));
        span.record("fleetward.reason", verdict.reason)
            .record("fleetward.stage", verdict.stage)
            .record(
                "fleetward.awaiting",
                message_if(State::Progressing).map(hidden),
            )
            .record("error.type", error.map(|_| verdict.reason))
            .record("otel.status_description", error.map(hidden));
    }
}
