//! Which plan runs. The KUDO manager has a webhook for this, which compares each write with the one
//! before. Here the live spec is compared with the accepted one.

pub mod change;
mod waiting;

use std::collections::BTreeSet;

use fleetward_driver::{Event, Invalid, Reason};
use jiff::Timestamp;

use self::change::Change;
pub use self::change::{DEPLOY, UPDATE, UPGRADE};
use crate::{
    memory::{Accepted, Memory, Request, Run},
    spec::{InstanceSpec, PlanExecution, Plans, Status},
    version::{Lookup, Version},
};

pub const CLEANUP: &str = "cleanup";

const PLAN_NAME: &str = "spec.planExecution.planName";

/// Why the live spec is not acted on.
pub enum Refusal {
    Invalid(Invalid),
    /// Its OperatorVersion is missing, as the text explains.
    NoVersion(String),
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

/// An Instance's spec and the driver's memory of it, which change together.
pub struct Schedule {
    pub spec: InstanceSpec,
    pub memory: Memory,
    pub events: Vec<Event>,
    /// Whether a run has begun or ended.
    pub has_moved: bool,
    now: Timestamp,
    /// For the run that begins next.
    fresh_uid: String,
}

impl Schedule {
    pub fn new(spec: InstanceSpec, memory: Memory, now: Timestamp, random: u128) -> Self {
        Self {
            spec,
            memory,
            events: Vec::new(),
            has_moved: false,
            now,
            fresh_uid: uuid(random),
        }
    }

    /// Accepts an Instance that has run plans and has no record, and resumes its scheduled plan.
    /// `accepted` is known if it was Fleetward's before. Returns whether it is such an Instance.
    pub fn take_over(&mut self, history: Plans, accepted: Option<Accepted>) -> bool {
        let mut plans = history.values();
        if self.memory.accepted.is_some() || plans.all(|plan| plan.status == Status::NeverRun) {
            return false;
        }
        self.memory.accepted = accepted.or_else(|| Some(Accepted::of(&self.spec)));
        self.memory.plans = history;
        // A plan that has not begun stays in the spec, as a request.
        let PlanExecution { plan_name, uid, .. } = self.spec.plan_execution.clone();
        match self.memory.plans.get(&plan_name) {
            Some(plan) if uid.is_empty() || plan.uid != uid => {}
            Some(plan) if !plan.status.is_terminal() => {
                self.memory.running = Some(Run {
                    plan: plan_name,
                    uid,
                    started: self.now,
                });
            }
            Some(_) if plan_name != CLEANUP => self.spec.plan_execution = PlanExecution::default(),
            _ => {}
        }
        true
    }

    /// Acts on what users have changed. The live spec refers to `wanted`, and the accepted one to
    /// `current`.
    pub fn follow_spec(&mut self, wanted: &Lookup, current: &Lookup) -> Result<(), Refusal> {
        self.abandon_if_asked();
        let foreseen = self.foresee(current);
        let mut change = self.judge_change(foreseen.as_ref(), wanted, current);
        let Some(foreseen) = foreseen else {
            self.accept(change?);
            self.spec.plan_execution.status = None;
            return Ok(());
        };
        let request = self.judge_request(wanted.as_ref().or(current.as_ref()));
        let is_upgrade = foreseen.operator_version != self.spec.operator_version;
        if let (Ok(change), Ok(_), false) = (&mut change, &request, is_upgrade) {
            self.defer(&foreseen, change);
        }
        if let Ok(Some(plan)) = &request {
            self.take_request(plan, &change)?;
        }

        let next = self.memory.queue.first();
        let is_its_turn = |change: &Change| match (&self.memory.running, &change.plan) {
            (_, None) => true,
            (None, _) => next.is_none_or(|next| next.after_change),
            // A plan whose OperatorVersion is gone would never end.
            (Some(run), Some(plan)) => run.plan == *plan || current.is_err(),
        };
        let refusal = match (change, request) {
            (Ok(change), Ok(_)) if is_its_turn(&change) => {
                if let (true, Ok(version)) = (is_upgrade, wanted) {
                    self.memory.queue.retain(|it| version.has_plan(&it.plan));
                }
                self.accept(change);
                None
            }
            (change, request) => change.err().or(request.err()),
        };
        if self.memory.running.is_none() && !self.memory.queue.is_empty() {
            let next = self.memory.queue.remove(0);
            self.serve(&next);
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Starts `cleanup` in place of whatever runs, unless it has begun.
    pub fn begin_cleanup(&mut self) {
        self.abandon_if_asked();
        self.memory.queue.clear();
        let as_it_stands = || Accepted::of(&self.spec);
        self.memory.accepted.get_or_insert_with(as_it_stands);
        if !self.memory.is_running(CLEANUP) && !self.cleanup_status().is_terminal() {
            self.start(CLEANUP);
        }
    }

    pub fn cleanup_status(&self) -> Status {
        let cleanup = self.memory.plans.get(CLEANUP);
        cleanup.map(|plan| plan.status).unwrap_or_default()
    }

    /// Shows the run in the spec, and ends it if its plan has ended.
    pub fn mirror(&mut self) {
        let Some(Run { plan, uid, .. }) = self.memory.running.clone() else {
            return;
        };
        let status = self.memory.plans.get(&plan).map(|plan| plan.status);
        let has_ended = status.is_some_and(Status::is_terminal);
        // A request that was refused stays, or nothing would show why.
        if self.request().is_none() || plan == CLEANUP {
            self.spec.plan_execution = if has_ended && plan != CLEANUP {
                PlanExecution::default()
            } else {
                PlanExecution {
                    plan_name: plan.clone(),
                    uid,
                    status,
                }
            };
        }
        if has_ended {
            (self.memory.running, self.has_moved) = (None, true);
        }
        if status == Some(Status::Complete) {
            let message = format!("plan {plan} finished with status {}", Status::Complete);
            self.events
                .push(Event::normal(Reason::PlanFinished, message));
        }
    }

    fn abandon_if_asked(&mut self) {
        let asked = &mut self.spec.plan_execution.status;
        if let Some(run) = self.memory.running.clone()
            && let Some(status) = asked.take_if(|it| it.is_terminal())
        {
            let plan = self.memory.touch(&run.plan, self.now);
            plan.status = status;
            plan.message = "it was ended by hand, in spec.planExecution.status".into();
            self.mirror();
        }
    }

    /// The plan that the spec names, unless that only mirrors the run.
    fn request(&self) -> Option<&str> {
        let PlanExecution { plan_name, uid, .. } = &self.spec.plan_execution;
        let is_mirror = |run: &Run| run.plan == *plan_name && (run.uid == *uid || uid.is_empty());
        let is_request =
            !plan_name.is_empty() && !self.memory.running.as_ref().is_some_and(is_mirror);
        is_request.then_some(plan_name)
    }

    fn judge_request(&self, version: Result<&Version, &String>) -> Result<Option<String>, Refusal> {
        match self.request() {
            None => Ok(None),
            Some(CLEANUP) => Err(Invalid::new(PLAN_NAME, "only deletion starts cleanup").into()),
            Some(plan) => {
                let version = version.map_err(|why| Refusal::NoVersion(why.clone()))?;
                Ok(Some(change::first_plan(version, &[plan], PLAN_NAME)?))
            }
        }
    }

    fn judge_change(
        &self,
        foreseen: Option<&Accepted>,
        wanted: &Lookup,
        current: &Lookup,
    ) -> Result<Change, Refusal> {
        let spec = Accepted::of(&self.spec);
        if foreseen == Some(&spec) {
            return Ok(Change { spec, plan: None });
        }
        let version = wanted
            .as_ref()
            .map_err(|why| Refusal::NoVersion(why.clone()))?;
        Ok(match foreseen {
            None => change::creation(spec, version),
            Some(old) if old.operator_version == spec.operator_version => {
                change::update(old, spec, version)
            }
            Some(old) => change::upgrade(old, spec, current.as_ref().ok(), version),
        }?)
    }

    /// Moves a request for `plan` from the spec to the queue, or restarts that plan if it runs.
    fn take_request(
        &mut self,
        plan: &str,
        change: &Result<Change, Refusal>,
    ) -> Result<(), Invalid> {
        let Memory { running, queue, .. } = &mut self.memory;
        let starts_another = change.as_ref().map_or(true, |change| change.plan.is_some());
        match running {
            Some(run) if run.plan == plan => self.start(plan),
            None if queue.is_empty() && starts_another => {
                let problem = "cannot be set together with an upgrade or a change of parameters";
                return Err(Invalid::new(PLAN_NAME, problem));
            }
            _ => {
                let is_same = |it: &Request| it.plan == plan && it.parameters.is_empty();
                if !queue.iter().any(is_same) {
                    queue.push(Request {
                        plan: plan.into(),
                        after_change: starts_another,
                        parameters: BTreeSet::new(),
                    });
                }
                self.spec.plan_execution = PlanExecution::default();
                self.mirror();
            }
        }
        Ok(())
    }

    fn accept(&mut self, Change { spec, plan, .. }: Change) {
        self.spec.parameters.clone_from(&spec.parameters);
        if let Some(plan) = plan {
            self.memory.accepted = Some(spec);
            // The values that these waited with are accepted too, and their plans are still due.
            for request in &mut self.memory.queue {
                request.after_change = false;
                request.parameters.clear();
            }
            self.start(&plan);
        }
    }

    fn start(&mut self, plan: &str) {
        let uid = self.fresh_uid.clone();
        let status = self.memory.touch(plan, self.now);
        (status.status, status.uid) = (Status::Pending, uid.clone());
        status.message.clear();
        status.phases.clear();
        self.spec.plan_execution = PlanExecution {
            plan_name: plan.into(),
            uid: uid.clone(),
            status: Some(Status::NeverRun),
        };
        self.memory.running = Some(Run {
            plan: plan.into(),
            uid,
            started: self.now,
        });
        self.has_moved = true;
        let message = format!("plan {plan} started");
        self.events
            .push(Event::normal(Reason::PlanStarted, message));
    }
}

/// A UUID of version 4.
fn uuid(random: u128) -> String {
    let hex = format!("{random:032x}");
    let ranges = [0..8, 8..12, 13..16, 17..20, 20..32];
    let [low, mid, high, clock, node] = ranges.map(|range| &hex[range]);
    format!("{low}-{mid}-4{high}-a{clock}-{node}")
}
