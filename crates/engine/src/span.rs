//! The span of a reconcile: why it ran, what it changed, and how it ended.

use fleetward_driver::{
    Secrets,
    marks::TRACEPARENT,
    reconcile::{Change, Effect},
};
use fleetward_model::State;
use fleetward_telemetry::TraceParent;
use tracing::{Span, field};

use crate::{
    job::{Job, Report},
    shared::Shared,
};

/// Keeps the span small. Each write has a child span as well.
const CHANGES_NAMED: usize = 20;

pub(crate) fn begin(shared: &Shared, job: &Job) -> Span {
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
        fleetward.trigger = <&str>::from(job.trigger),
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
    let is_new_spec = job.object.metadata.generation != Some(job.previous.observed_generation);
    let author = job
        .object
        .annotation(TRACEPARENT)
        .filter(|_| is_new_spec && !span.is_none());
    for cause in job
        .causes
        .iter()
        .copied()
        .chain(author.and_then(TraceParent::parse))
    {
        cause.link_from(&span);
    }
    span
}

/// Says on `span` what a reconcile did, and how it ended.
pub(crate) fn record(span: &Span, report: &Report, generation: i64, secrets: &Secrets) {
    if span.is_none() {
        return;
    }
    let (changes, hidden) = (&report.changes, |text: &String| secrets.hide(text));
    let repairs = i64::try_from(changes.affected(Effect::Repaired).count());
    let applied = describe(&changes.applied);
    span.record("fleetward.outcome", report.reconciled.outcome)
        .record("fleetward.generation", generation)
        .record("fleetward.writes", i64::from(changes.writes))
        .record("fleetward.repairs", repairs.ok())
        .record("fleetward.changes", applied.as_ref().map(hidden));
    let Some((readiness, _)) = &report.readiness else {
        return;
    };
    let message_if = |state| (readiness.state == state).then_some(&readiness.message);
    let awaited = message_if(State::Progressing);
    let error = changes.error.as_ref().or(message_if(State::Failed));
    span.record("fleetward.reason", readiness.reason.as_str())
        .record("fleetward.stage", readiness.stage)
        .record("fleetward.awaiting", awaited.map(hidden))
        .record("error.type", error.map(|_| readiness.reason.as_str()))
        .record("otel.status_description", error.map(hidden));
}

fn describe(changes: &[Change]) -> Option<String> {
    let (named, others) = changes.split_at(changes.len().min(CHANGES_NAMED));
    let named = named.iter().map(|it| format!("{} {}", it.verb, it.target));
    let others = (!others.is_empty()).then(|| format!("and {} more", others.len()));
    let parts: Vec<_> = named.chain(others).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
