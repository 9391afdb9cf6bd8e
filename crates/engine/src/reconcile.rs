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
    events::{self, StatusWrite},
    gate,
    history::Reconciled,
    job::{Job, Report, Unfinished},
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
/// Most new instances are ready within this. A status that said otherwise meanwhile would only cost a write.
const FIRST_STATUS_DELAY: Duration = Duration::from_secs(2);

/// How a reconcile has ended, if nothing interrupted it.
enum Ending {
    /// Whatever is to be said of the instance has been.
    Said(Readiness),
    /// Its first status is held back until this time.
    HeldBack(Readiness, Instant),
}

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

async fn reconcile(run: &mut Reconcile<Live>) -> Result<Ending, Interrupt> {
    if run.io.is_forced() {
        let object = run.io.read_instance(&run.known.instance).await?;
        (run.io.shared.shard.lock()).refreshed(&run.io.job.key, &object);
        run.take_instance(object);
    }
    if let Some(observed) = gate::reason_to_observe(run).await? {
        return Ok(Ending::Said(observed));
    }
    run.known.record = match Record::of(&run.known.instance) {
        Ok(record) => record,
        Err(newer) => return Ok(Ending::Said(newer.into())),
    };
    if let Some(pending) = gate::hold_back(run).await? {
        return Ok(Ending::Said(pending));
    }
    if let Some(set_aside) = (run.io.job.caution).readiness_on(run.known.instance.generation()) {
        return publish(run, set_aside).await;
    }
    if let Some(waiting) = prepare(run).await? {
        return Ok(Ending::Said(waiting));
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
async fn publish(run: &mut Reconcile<Live>, mut readiness: Readiness) -> Result<Ending, Interrupt> {
    let warnings = readiness.warnings.iter_mut().map(|it| &mut it.message);
    for message in warnings.chain([&mut readiness.message]) {
        *message = run.secrets.read().hide(message);
    }
    let had_status = run.known.instance.has_status();
    let held_until = status_due(run, &readiness).filter(|_| !had_status);
    let has_written_status = held_until.is_none() && run.write_status(&readiness).await?;
    if !run.known.instance.is_terminating() {
        let previous = &run.io.job.previous;
        let status = StatusWrite::of(had_status, has_written_status);
        for event in events::after(&run.changes, previous, &readiness, status) {
            run.io.emit(&run.known.instance, &event).await;
        }
    }
    Ok(match held_until {
        Some(due) => Ending::HeldBack(readiness, due),
        None => Ending::Said(readiness),
    })
}

/// Until when an instance that has no status can do without one that says `readiness`, if it can.
fn status_due(run: &Reconcile<Live>, readiness: &Readiness) -> Option<Instant> {
    let (job, now) = (&run.io.job, Instant::now());
    let is_passing = readiness.state == State::Progressing
        && readiness.warnings.is_empty()
        && run.changes.error.is_none();
    // After `kubectl replace`, only a status shows that there was a record to look for.
    let can_wait = job.previous.state == State::Pending
        && !run.io.is_forced()
        && !run.known.record.has_history();
    let due = job
        .unfinished
        .status_due
        .unwrap_or(now + FIRST_STATUS_DELAY);
    (is_passing && can_wait && now < due).then_some(due)
}

/// What the next reconcile is to know. The record is stored ahead of the children, and this one may
/// have been interrupted in between.
fn unfinished(run: &mut Reconcile<Live>, held_until: Option<Instant>) -> Unfinished {
    let (before, known) = (&run.io.job.unfinished, &run.known);
    let mut unmade = std::mem::take(&mut run.changes.recorded);
    unmade.extend(before.unmade.iter().cloned());
    unmade.retain(|it| {
        let is_recorded = !run.changes.has_decided || known.record.children.contains(it);
        is_recorded && !known.snapshot.applied.contains(it) && known.snapshot.child(it).is_none()
    });
    Unfinished {
        // A tree that has been emptied keeps a node.
        unmade: unmade.into_iter().collect(),
        status_due: held_until.or(before.status_due),
    }
}

fn conclude(
    run: &mut Reconcile<Live>,
    ending: Result<Ending, Interrupt>,
    began: Instant,
) -> Report {
    let held_until = match ending {
        Ok(Ending::HeldBack(_, due)) => Some(due),
        _ => None,
    };
    let unfinished = unfinished(run, held_until);
    let (mut readiness, outcome) = match ending {
        Ok(Ending::Said(readiness) | Ending::HeldBack(readiness, _)) => {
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
        unfinished,
        holds_status_back: held_until.is_some(),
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
