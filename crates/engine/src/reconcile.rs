//! One reconcile against a live cluster, from its job to its report.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fleetward_driver::{
    Blocker, Readiness, Record, conditions,
    reconcile::{ClusterIo, Interrupt, Reconcile, Repair},
    steer::READOPTED,
};
use fleetward_model::State;
use fleetward_telemetry::TraceParent;
use tracing::Instrument;

use crate::{
    events, gate,
    history::Reconciled,
    job::{Job, Report},
    live::{self, Live},
    prepare::prepare,
    readoption,
    repair_backoff::in_view_of_repairs,
    shared::Shared,
    span,
};

/// Of a message or an error. Hundreds go to the hub together, and a batch past gRPC's 4 MiB would
/// break the stream that every tenant's status shares.
const MAX_REPORTED_BYTES: usize = 3000;

/// An outage stays out of an instance's status, unless the instance has been failing for this long
/// while the cluster otherwise answers.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(15);

pub(crate) async fn run(shared: &Arc<Shared>, job: Job) -> Report {
    let (span, cancel) = (span::begin(shared, &job), job.cancel.clone());
    let began = Instant::now();
    let mut run = live::begin(Live::new(shared.clone(), job, span.clone(), false));
    let traced = async {
        let ending = cancel
            .run_until_cancelled(Box::pin(reconcile(&mut run)))
            .await;
        conclude(&mut run, ending.unwrap_or(Err(Interrupt::Stopped)), began)
    };
    let report = traced.instrument(span).await;
    shared.meters.count_reconcile(&run.io.job, &report);
    report
}

async fn reconcile(run: &mut Reconcile<Live>) -> Result<Readiness, Interrupt> {
    if run.io.is_forced() {
        let object = run.io.read_instance(&run.known.instance).await?;
        (run.io.shared.shard.lock()).refreshed(&run.io.job.key, &object);
        run.take_instance(object);
    }
    if let Some(observed) = gate::reason_to_observe(run).await? {
        return Ok(observed);
    }
    run.known.record = match Record::of(&run.known.instance) {
        Ok(record) => record,
        Err(newer) => return Ok(newer.into()),
    };
    if let Some(pending) = gate::hold_back(run).await? {
        return Ok(pending);
    }
    if let Some(set_aside) = (run.io.job.caution).readiness_on(run.known.instance.generation()) {
        return publish(run, set_aside).await;
    }
    if let Some(waiting) = prepare(run).await? {
        return Ok(waiting);
    }
    if run.known.instance.annotation(READOPTED).is_some() {
        readoption::adopt_again(run).await?;
    }
    let readiness = match run.settle().await {
        Err(Interrupt::Failed(error))
            if error.is_outage() && run.io.job.failing_for >= OUTAGE_PATIENCE =>
        {
            run.note(&error)
        }
        settled => settled?,
    };
    let earlier = run.io.job.repair_backoff.clone();
    let readiness = in_view_of_repairs(readiness, earlier, &mut run.changes);
    keep_subscriptions(run);
    publish(run, readiness).await
}

/// Drops the subscriptions that the last decision had no use for.
fn keep_subscriptions(Reconcile { io, known, .. }: &mut Reconcile<Live>) {
    // The instance must wake when an object that holds a child's name goes.
    let held_by_others = known.record.children.iter().filter(|child| {
        let live = known.snapshot.child(child);
        live.is_some_and(|live| !live.belongs_to(&known.instance))
    });
    (known.asked.queries).extend(held_by_others.cloned().map(Into::into));
    io.shared.cache.lock().retain(&io.job.key, &known.asked);
}

/// Says `readiness` in the instance's status and Events.
async fn publish(
    run: &mut Reconcile<Live>,
    mut readiness: Readiness,
) -> Result<Readiness, Interrupt> {
    let warnings = readiness.warnings.iter_mut().map(|it| &mut it.message);
    for message in warnings.chain([&mut readiness.message]) {
        *message = run.secrets.read().hide(message);
    }
    let has_written_status = run.write_status(&readiness).await?;
    if !run.known.instance.is_terminating() {
        let previous = &run.io.job.previous;
        for event in events::after(&run.changes, previous, &readiness, has_written_status) {
            run.io.emit(&run.known.instance, &event).await;
        }
    }
    Ok(readiness)
}

fn conclude(
    run: &mut Reconcile<Live>,
    ending: Result<Readiness, Interrupt>,
    began: Instant,
) -> Report {
    let (mut readiness, outcome) = match ending {
        Ok(readiness) => {
            let outcome = readiness.state.as_str();
            (Some(readiness), outcome)
        }
        Err(Interrupt::Failed(error)) => (Some(run.note(&error)), "error"),
        Err(interrupt) => {
            // The watch will say what became of the instance. The retry covers one that lags.
            (run.changes.retry, run.changes.error) = (Some(Duration::ZERO), None);
            let is_stale = matches!(interrupt, Interrupt::Stale);
            (None, if is_stale { "superseded" } else { "cancelled" })
        }
    };
    let mut changes = std::mem::take(&mut run.changes);
    let (live, instance, secrets) = (&run.io, &run.known.instance, run.secrets.read());
    let message = readiness.iter_mut().map(|it| &mut it.message);
    message.chain(&mut changes.error).for_each(fit_to_report);
    changes.version = changes.version.map(|it| secrets.hide(&it));
    for Repair { child, .. } in &mut changes.repairs {
        child.name = secrets.hide(&child.name);
    }
    for Blocker { child, readiness } in &mut changes.blockers {
        readiness.message = secrets.hide(&readiness.message);
        if let Some(child) = child {
            child.name = secrets.hide(&child.name);
        }
    }
    let report = Report {
        reconciled: Reconciled {
            started_at: run.now,
            duration: began.elapsed(),
            trigger: live.job.trigger.into(),
            outcome: changes.error.as_ref().map_or(outcome, |_| "error"),
            writes: changes.writes,
            error: changes.error.clone(),
            trace_id: TraceParent::of(&live.span)
                .and_then(|it| Some(it.sampled_trace()?.to_bytes())),
        },
        since: (readiness.as_ref())
            .and_then(|it| conditions::ready_since(&instance.status(), it.state == State::Ready)),
        readiness: readiness.map(|it| (it, instance.generation())),
        changes,
    };
    span::record(&live.span, &report, instance.generation(), &secrets);
    log(&live.job, &report);
    report
}

/// Logs changes only, so that a retry or a handover adds no line.
fn log(Job { key, previous, .. }: &Job, report: &Report) {
    let (Some((readiness, _)), changes) = (&report.readiness, &report.changes) else {
        return;
    };
    let is_news = previous.state != readiness.state || previous.message != readiness.message;
    let state = readiness.state.as_str();
    let why = changes.error.as_ref().unwrap_or(&readiness.message);
    if is_news && (readiness.state == State::Failed || changes.error.is_some()) {
        tracing::warn!(instance = %key, state, ?why, "reconciled");
    } else if changes.writes > 0 && changes.error.is_none() {
        tracing::info!(instance = %key, state, writes = changes.writes, "reconciled");
    }
}

/// `text` must have its secrets hidden already.
fn fit_to_report(text: &mut String) {
    if text.len() > MAX_REPORTED_BYTES {
        text.replace_range(text.floor_char_boundary(MAX_REPORTED_BYTES).., "…");
        text.shrink_to_fit();
    }
}
