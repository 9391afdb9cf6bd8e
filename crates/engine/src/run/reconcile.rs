//! One reconcile: decide, store the record, act, and decide again until nothing is left to do.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use fleetward_model::{ApiError, Cause, ObjectRef, State};
use fleetward_telemetry::TraceParent;
use futures::FutureExt;
use jiff::Timestamp;
use tracing::{Instrument, Span};

use super::{
    Shared,
    access::Access,
    events::Effect,
    fight::Repair,
    history::Reconciled,
    job::{Job, Report, Trigger},
    pool,
    preview::Draft,
    records::RecordCopy,
    span::{
        Changes, {self},
    },
};
use crate::{
    Context, Decision, Driver, Event, Halt, Instance, Obstacle, Query, Record, Secrets, Verdict,
    decide::{
        conditions,
        context::{Asked, World},
        halt::Need,
        marks,
    },
};

/// Far more than any plan needs, so that only a driver that never settles reaches it.
const MAX_DECISIONS: usize = 500;

/// Of a message or an error. Hundreds go to the hub together, and a batch past gRPC's 4 MiB would
/// break the stream that every tenant's status shares.
const MAX_REPORTED_BYTES: usize = 3000;

/// An outage stays out of an instance's status, unless the instance has been failing for this long
/// while the cluster otherwise answers.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(15);

/// The reason for an error that should pass by itself.
pub(super) const RETRYING: &str = "Retrying";

/// Why a reconcile ended with no status written.
pub(super) enum Interrupt {
    /// The instance is deleted or no longer watched, or its slot is being released.
    Stopped,
    /// The instance has changed since it was read.
    Stale,
    Failed(ApiError),
}

impl From<ApiError> for Interrupt {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

/// How one call to the driver ended.
enum Decided {
    Decision {
        decision: Box<Decision>,
        is_large: bool,
    },
    Halt(Halt),
    Panic(Verdict),
}

/// A reconcile under way. Its loading, writing and Events are in the files of those names.
pub(super) struct Pass<'a> {
    pub shared: &'a Arc<Shared>,
    pub job: &'a Job,
    pub driver: &'a Arc<dyn Driver>,
    pub instance: Instance,
    pub record: Record,
    pub world: World,
    pub access: Access,
    /// The inputs that the tenant's account was not allowed to read.
    pub unreadable: BTreeMap<Query, Verdict>,
    /// Whether the tenant's bounds, or its account's permissions, have stopped something.
    was_denied: bool,
    /// The generation of the assignment, which the caches must have caught up with.
    pub generation: u64,
    /// What the latest decision read.
    pub asked: Asked,
    pub effects: Vec<(Effect, ObjectRef)>,
    pub record_copy: RecordCopy,
    pub conflict_rounds: u32,
    /// The latest decision lets the instance's deletion go on.
    pub released: bool,
    pub report: Report,
    /// Only a preview has one.
    pub draft: Option<Draft>,
    /// Disabled in a preview, and when tracing is off.
    pub span: Span,
    /// Kept only for the span.
    pub changes: Changes,
    began: Instant,
    now: Timestamp,
    seed: [u8; 32],
}

pub(super) async fn run(shared: &Arc<Shared>, job: Job) -> Report {
    let span = span::begin(shared, &job);
    let mut pass = Pass::new(shared, &job, None);
    pass.span = span.clone();
    let traced = async {
        let ending = job.cancel.run_until_cancelled(pass.run()).await;
        pass.conclude(ending.unwrap_or(Err(Interrupt::Stopped)))
    };
    let report = traced.instrument(span).await;
    shared.meters.count_reconcile(&job, &report);
    report
}

impl<'a> Pass<'a> {
    /// With a `draft`, every write is a dry run.
    pub fn new(shared: &'a Arc<Shared>, job: &'a Job, draft: Option<Draft>) -> Self {
        let driver = shared.settings.drivers.for_kind(&job.key.kind);
        let driver = driver.expect("only drivers' kinds are watched");
        let mut api = shared.settings.api.clone();
        if draft.is_some() {
            api = api.dry_running();
        }
        let access = Access::new(&api, job, &**driver);
        Self {
            shared,
            job,
            driver,
            instance: Instance::new(driver.resource(), job.object.clone()),
            record: Record::default(),
            world: World {
                confinement: access.confinement.clone(),
                ..World::default()
            },
            access,
            unreadable: BTreeMap::new(),
            was_denied: false,
            generation: shared.assignment.borrow().generation,
            asked: Asked::default(),
            effects: Vec::new(),
            record_copy: RecordCopy::default(),
            conflict_rounds: 0,
            released: false,
            report: Report::default(),
            draft,
            span: Span::none(),
            changes: Changes::default(),
            began: Instant::now(),
            now: Timestamp::now(),
            seed: rand::random(),
        }
    }

    /// Whether to read everything from the API server.
    pub fn is_forced(&self) -> bool {
        self.job.trigger == Trigger::Resync
    }

    /// Notes an error, to be retried. Returns what it means for the instance.
    pub fn note(&mut self, error: &ApiError) -> Verdict {
        if matches!(error.cause, Cause::Invalid { .. }) {
            self.report.is_rejected = true;
        } else {
            self.report.retry = self.report.retry.max(Some(error.retry_after()));
        }
        if error.is_outage() || matches!(error.cause, Cause::Forbidden(_) | Cause::Unauthorized(_))
        {
            self.shared.suspicion.notify_one();
        }
        self.was_denied |= self.access.is_denied_to_account(error);
        let message = self.access.hide(&error.to_string());
        (self.report.error).get_or_insert_with(|| fit_to_report(message.clone()));
        let (state, reason) = match error.cause {
            Cause::Invalid { .. } => (State::Failed, "Rejected"),
            Cause::Forbidden(_) => (State::Failed, "Forbidden"),
            Cause::NotFound(_) => (State::Failed, "NotFound"),
            _ => (State::Progressing, RETRYING),
        };
        Verdict::new(state, reason, message)
    }

    async fn run(&mut self) -> Result<Verdict, Interrupt> {
        if self.is_forced() {
            self.read_instance().await?;
        }
        if let Some(verdict) = self.reason_to_observe().await? {
            return Ok(verdict);
        }
        if let Some(verdict) = self.prepare().await? {
            return Ok(verdict);
        }
        let mut verdict = match self.settle().await {
            Err(Interrupt::Failed(error))
                if error.is_outage() && self.job.failing_for >= OUTAGE_PATIENCE =>
            {
                self.note(&error)
            }
            settled => settled?,
        };
        if self.was_denied && self.holds_up_deletion() {
            verdict = self.cut_clean_up_short(&verdict).await?;
        }
        verdict = self.in_view_of_fight(verdict);
        verdict.message = self.access.hide(&verdict.message);
        for warning in &mut verdict.warnings {
            warning.message = self.access.hide(&warning.message);
        }
        self.keep_subscriptions();
        let status_changed = self.write_status(&verdict).await?;
        self.announce(&verdict, status_changed).await;
        Ok(verdict)
    }

    /// Loads what the first decision needs. Returns a verdict if there is to be none.
    pub async fn prepare(&mut self) -> Result<Option<Verdict>, Interrupt> {
        self.record = match Record::of(&self.instance) {
            Ok(record) => record,
            Err(newer) => return Ok(Some(newer.into())),
        };
        if let Some(verdict) = self.hold_back().await? {
            return Ok(Some(verdict));
        }
        if let Some(verdict) = self.job.caution.verdict_on(self.instance.generation()) {
            let status_changed = self.write_status(&verdict).await?;
            self.announce(&verdict, status_changed).await;
            return Ok(Some(verdict));
        }
        if let Some(verdict) = self.recall().await? {
            return Ok(Some(verdict));
        }
        self.world.applied_before.clone_from(&self.record.children);
        let secrets = self.in_pool(secrets_of).await?;
        self.access.set_secrets(secrets);
        self.preload().await?;
        self.adopt_again().await.map(|()| None)
    }

    /// Lets a deleted instance go whose tenant may not do all its clean-up. Waiting could be for
    /// ever: a namespace that is deleted takes the account's role bindings first.
    async fn cut_clean_up_short(&mut self, obstacle: &Verdict) -> Result<Verdict, Interrupt> {
        let why = self.access.hide(&obstacle.message);
        // This comes first, since the instance's end cancels the reconcile.
        tracing::warn!(instance = %self.job.key, ?why, "clean-up is cut short");
        self.emit(&Event::warning("CleanUpCutShort", why)).await;
        self.world.cuts_clean_up_short = true;
        self.settle().await
    }

    fn holds_up_deletion(&self) -> bool {
        let is_ours = |name: &String| {
            *name == marks::FINALIZER || self.driver.finalizer() == Some(name.as_str())
        };
        self.instance.is_terminating() && self.instance.finalizers().iter().any(is_ours)
    }

    pub async fn settle(&mut self) -> Result<Verdict, Interrupt> {
        let (pool, job) = (&self.shared.settings.pool, self.job);
        let mut room = None;
        for _ in 0..MAX_DECISIONS {
            let (decision, is_large) = match self.decide().await? {
                Decided::Decision { decision, is_large } => (decision, is_large),
                Decided::Halt(Halt::Needs(needs)) => {
                    self.count_as_asked(&needs.0);
                    match self.load(needs.0).await? {
                        Some(failure) => return Ok(failure),
                        None => continue,
                    }
                }
                Decided::Halt(Halt::Invalid(invalid)) => return Ok(self.end_with(invalid.into())),
                Decided::Halt(Halt::Refused(refusal)) => {
                    self.was_denied = true;
                    return Ok(self.end_with(refusal.into()));
                }
                Decided::Panic(verdict) => return Ok(self.end_with(verdict)),
            };
            if is_large && room.is_none() {
                room = pool.make_room(job).now_or_never();
                if room.is_none() {
                    // Keeping it meanwhile would take the very memory that is short.
                    drop(decision);
                    let made = job.stop.run_until_cancelled(pool.make_room(job)).await;
                    room = Some(made.ok_or(Interrupt::Stopped)?);
                    continue;
                }
            }
            let _in_hand = is_large.then(|| pool.report(job, &self.instance));
            self.store(&decision).await?;
            if decision.actions.is_empty() {
                self.report.wake_at = decision.wake_at;
                let retry = decision.retries.then_some(Duration::ZERO);
                self.report.retry = self.report.retry.max(retry);
                self.report.obstacles = decision.obstacles;
                return Ok(self.end_with(decision.verdict));
            }
            self.carry_out(&decision).await?;
        }
        Ok(self.end_with(Verdict::new(
            State::Failed,
            "DriverError",
            format!("the driver did not settle in {MAX_DECISIONS} decisions"),
        )))
    }

    fn end_with(&mut self, verdict: Verdict) -> Verdict {
        self.report.has_decided = true;
        verdict
    }

    /// Should these fail to load, the instance must still wake when their watches recover.
    fn count_as_asked(&mut self, needs: &[Need]) {
        for need in needs {
            match need {
                Need::Input(query) => self.asked.queries.insert(query.clone()),
                Need::Survey(survey) => self.asked.surveys.insert(survey.clone()),
                _ => false,
            };
        }
    }

    async fn decide(&mut self) -> Result<Decided, Interrupt> {
        let (now, seed, parent) = (self.now, self.seed, self.span.clone());
        let world = std::mem::take(&mut self.world);
        let decide = move |driver: &dyn Driver, instance: &Instance, record: &Record| {
            // Outside a reconcile, each decision would be a trace of its own.
            let span = (parent.id())
                .map_or_else(Span::none, |id| tracing::info_span!(parent: id, "decide"));
            let context = Context {
                instance,
                record,
                now,
                driver,
                world: &world,
                seed,
                asked: RefCell::default(),
            };
            let decided = match span.in_scope(|| guarded(|| context.decide())) {
                Ok(Ok(decision)) => Decided::Decision {
                    is_large: pool::is_large(&decision),
                    decision: decision.into(),
                },
                Ok(Err(halt)) => Decided::Halt(halt),
                Err(verdict) => Decided::Panic(verdict),
            };
            (decided, context.asked.into_inner(), world)
        };
        let decided;
        (decided, self.asked, self.world) = self.in_pool(decide).await?;
        Ok(decided)
    }

    /// Runs driver code whose cost the spec decides.
    async fn in_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Driver, &Instance, &Record) -> T + Send + 'static,
    ) -> Result<T, Interrupt> {
        let driver = self.driver.clone();
        let (instance, record) = (self.instance.clone(), self.record.clone());
        let work = move || work(&*driver, &instance, &record);
        let running = (self.shared.settings.pool).run(self.job, &self.instance, work);
        // Deciding changes nothing, so a release need not wait for it.
        let ended = self.job.stop.run_until_cancelled(running).await;
        ended.flatten().ok_or(Interrupt::Stopped)
    }

    /// The status that the instance should have, if its CRD keeps one.
    pub fn wanted_status(&self, verdict: &Verdict) -> Option<serde_json::Value> {
        let status = guarded(|| {
            self.driver
                .status(&self.instance, &self.record, verdict, self.now)
        });
        let mut status = status.ok()?;
        self.access.hide_in_status(&mut status);
        self.job.definition.storable(status)
    }

    fn conclude(&mut self, ending: Result<Verdict, Interrupt>) -> Report {
        let (verdict, outcome) = match ending {
            Ok(mut verdict) => {
                verdict.message = fit_to_report(verdict.message);
                let outcome = verdict.state.as_str();
                (Some(verdict), outcome)
            }
            Err(Interrupt::Failed(error)) => {
                let mut verdict = self.note(&error);
                verdict.message = fit_to_report(verdict.message);
                (Some(verdict), "error")
            }
            Err(interrupt) => {
                // The watch will say what became of the instance. The retry covers one that lags.
                (self.report.retry, self.report.error) = (Some(Duration::ZERO), None);
                (
                    None,
                    if matches!(interrupt, Interrupt::Stale) {
                        "superseded"
                    } else {
                        "cancelled"
                    },
                )
            }
        };
        let outcome = self.report.error.as_ref().map_or(outcome, |_| "error");
        self.explain(outcome, verdict.as_ref());
        if let Some(verdict) = &verdict {
            self.log(verdict);
        }
        for Repair { child, .. } in &mut self.report.repairs {
            child.name = self.access.hide(&child.name);
        }
        for Obstacle { child, verdict } in &mut self.report.obstacles {
            verdict.message = self.access.hide(&verdict.message);
            if let Some(child) = child {
                child.name = self.access.hide(&child.name);
            }
        }
        Report {
            reconciled: Reconciled {
                started_at: self.now,
                duration: self.began.elapsed(),
                trigger: self.job.trigger.as_str(),
                outcome,
                writes: self.report.writes,
                error: self.report.error.clone(),
                trace_id: TraceParent::of(&self.span)
                    .and_then(|it| Some(it.sampled_trace()?.to_bytes())),
            },
            since: verdict.as_ref().and_then(|it| {
                conditions::ready_since(&self.instance.status(), it.state == State::Ready)
            }),
            verdict: verdict.map(|verdict| (verdict, self.instance.generation())),
            repaired: self.affected(Effect::Repaired).count(),
            ..std::mem::take(&mut self.report)
        }
    }

    /// Logs changes only, so that a retry or a handover adds no line.
    fn log(&self, verdict: &Verdict) {
        let previous = &self.job.previous;
        let is_news = previous.state != verdict.state || previous.message != verdict.message;
        let (state, why) = (
            verdict.state.as_str(),
            self.report.error.as_ref().unwrap_or(&verdict.message),
        );
        if is_news && (verdict.state == State::Failed || self.report.error.is_some()) {
            tracing::warn!(instance = %self.job.key, state, ?why, "reconciled");
        } else if self.report.writes > 0 && self.report.error.is_none() {
            tracing::info!(instance = %self.job.key, state, writes = self.report.writes, "reconciled");
        }
    }
}

/// `text` must have its secrets hidden already.
fn fit_to_report(mut text: String) -> String {
    if text.len() > MAX_REPORTED_BYTES {
        text.replace_range(text.floor_char_boundary(MAX_REPORTED_BYTES).., "…");
        text.shrink_to_fit();
    }
    text
}

/// What no message about `instance` may show.
pub(super) fn secrets_of(driver: &dyn Driver, instance: &Instance, record: &Record) -> Secrets {
    let mut secrets = Secrets::default();
    // Should the driver panic here, it will again when it decides, and that is reported.
    let _ = guarded(|| driver.secrets(instance, record, &mut secrets));
    secrets.find_in(&instance.spec().unwrap_or_default());
    secrets
}

/// Runs driver code. Its panic fails this instance and nothing else.
pub(super) fn guarded<T>(driver_code: impl FnOnce() -> T) -> Result<T, Verdict> {
    catch_unwind(AssertUnwindSafe(driver_code)).map_err(|_| {
        Verdict::new(
            State::Failed,
            "DriverError",
            "the driver panicked; the worker's log says where",
        )
    })
}
