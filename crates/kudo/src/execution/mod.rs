//! One pass over the steps that a running plan lets run.
//!
//! A pass first finds out what their tasks ask for, which the inventory must hold before anything is
//! done about it. A step that completes is stored as such before the next one begins.

mod effects;
mod run_task;

use fleetward_driver::{Context, Desired, Event, Halt, ObjectRef, Reason};
use jiff::{SignedDuration, Timestamp};

use self::{
    effects::Effects,
    run_task::{Outcome, TaskRunner},
};
use crate::{
    api_versions, dependencies,
    inventory::Inventory,
    memory::Run,
    progress::{self, Position},
    schedule::CLEANUP,
    spec::{Place, Plan, PlanStatus, Status, StepStatus, Values},
    tasks::{self, RenderContext, TaskError, Work},
    version::Version,
};

/// How long after a plan's last progress something may still turn up: a new CRD takes a moment to
/// be served, and one `kubectl apply` creates its objects in any order.
const GRACE: SignedDuration = SignedDuration::from_secs(3);
/// A rejected object is tried again, since what rejects it can change unannounced.
const ERROR_POLL: SignedDuration = SignedDuration::from_secs(30);
/// The names of an Instance's objects must fit in its record.
const MAX_OBJECTS: usize = 500;
const MAX_MESSAGE_BYTES: usize = 1000;

/// What a task asks for, or how it is doing if it asks for nothing.
type Asked = Result<Work, Outcome>;
/// A step that runs, with each of its tasks.
type RunningStep = (Position, Vec<Asked>);

/// What the running steps ask for.
pub struct RunningSteps<'a> {
    context: &'a Context<'a>,
    run: &'a Run,
    /// The plan and its tasks that run, up to a fatal one; or what keeps the plan from running.
    rendered: Result<(&'a Plan, Vec<RunningStep>), Outcome>,
    effects: Effects,
    grace_ends: Timestamp,
    is_in_grace: bool,
}

impl<'a> RunningSteps<'a> {
    /// Renders the steps that `status` lets run, and enters their objects into `inventory`.
    pub fn prepare(
        context: &'a Context<'a>,
        version: &'a Version,
        values: &Values,
        run: &'a Run,
        status: &PlanStatus,
        inventory: &mut Inventory,
    ) -> Result<Self, Halt> {
        let since = status.last_updated_timestamp.unwrap_or(run.started);
        let mut running = Self {
            context,
            run,
            rendered: Err(Outcome::Done),
            effects: Effects::default(),
            grace_ends: since.min(context.now) + GRACE,
            is_in_grace: false,
        };
        running.rendered = match running.render(version, values, status, inventory) {
            Ok(rendered) => Ok(rendered),
            Err(error) => Err(running.outcome_of(error)?),
        };
        Ok(running)
    }

    fn render(
        &mut self,
        version: &'a Version,
        values: &Values,
        status: &PlanStatus,
        inventory: &mut Inventory,
    ) -> Result<(&'a Plan, Vec<RunningStep>), TaskError> {
        let (context, run) = (self.context, self.run);
        let Some(plan) = version.spec.plans.get(&run.plan) else {
            let problem = format!("{} has no such plan", version.reference);
            return Err(TaskError::Fatal(Reason::InvalidPlan, problem));
        };
        // Dependencies that were deleted first must not keep the Instance from going.
        if run.plan != CLEANUP {
            dependencies::check(context, version)?;
        }
        let rendering = RenderContext::new(context, version, values, run, inventory.seed)?;
        let mut steps = Vec::new();
        for position in progress::advance(&mut status.clone(), plan) {
            let asked = self.ask(&rendering, plan, position)?;
            let is_fatal = matches!(asked.last(), Some(Err(Outcome::Fatal(..))));
            steps.push((position, asked));
            if is_fatal {
                break;
            }
        }
        let mut objects = inventory.objects.clone();
        self.effects.settle(context, &mut objects)?;
        if objects.len() > MAX_OBJECTS {
            let problem = format!("the Instance would have more than {MAX_OBJECTS} objects");
            return Err(TaskError::Fatal(Reason::InvalidPlan, problem));
        }
        inventory.objects = objects;
        Ok((plan, steps))
    }

    fn ask(
        &mut self,
        rendering: &RenderContext<'_>,
        plan: &Plan,
        (phase, step): Position,
    ) -> Result<Vec<Asked>, Halt> {
        let (phase, step) = (&plan.phases[phase], &plan.phases[phase].steps[step]);
        let mut asked = Vec::new();
        for task in &step.tasks {
            let (phase, step) = (&phase.name, &step.name);
            asked.push(match tasks::work(rendering, Place { phase, step, task }) {
                Ok(work) => Ok(work),
                Err(error) => Err(self.outcome_of(error)?),
            });
            match asked.last() {
                Some(Ok(work)) => self.effects.add(work),
                Some(Err(Outcome::Fatal(..))) => break,
                _ => {}
            }
        }
        Ok(asked)
    }

    fn outcome_of(&mut self, error: TaskError) -> Result<Outcome, Halt> {
        Ok(match error {
            TaskError::Halt(halt) => return Err(halt),
            TaskError::Waiting(why) => Outcome::Waiting(why),
            TaskError::Transient(why) => Outcome::Transient(why),
            TaskError::Missing(_, why) if self.context.now < self.grace_ends => {
                self.is_in_grace = true;
                Outcome::Waiting(why)
            }
            TaskError::Missing(reason, why) | TaskError::Fatal(reason, why) => {
                Outcome::Fatal(reason, why)
            }
        })
    }

    /// The objects that the running steps apply or delete.
    pub fn objects(&self) -> impl Iterator<Item = &ObjectRef> {
        self.effects.0.keys()
    }

    /// Adds what the steps want to `desired`, and brings `status` up to date. Returns what the plan
    /// is doing, for people.
    pub fn execute(self, status: &mut PlanStatus, desired: &mut Desired) -> Result<String, Halt> {
        let (context, run) = (self.context, self.run);
        if self.is_in_grace {
            desired.wake_at(context.now);
        }
        let (plan, steps) = match self.rendered {
            Ok(rendered) => rendered,
            Err(Outcome::Fatal(reason, message)) => {
                let event = Event::warning(reason, format!("plan {}: {message}", run.plan));
                desired.events.push(event);
                (status.status, status.message) = (Status::FatalError, shortened(message));
                return Ok(String::new());
            }
            Err(Outcome::Waiting(why) | Outcome::Transient(why)) => return Ok(why),
            Err(Outcome::Acting | Outcome::Done) => return Ok(String::new()),
        };
        context.locate(self.effects.0.keys())?;
        let mut runner = TaskRunner {
            context,
            effects: &self.effects,
            run: &run.uid,
            desired,
        };

        let mut detail = None;
        for ((phase, step), asked) in steps {
            let step_status = &mut status.phases[phase].steps[step];
            let (phase, step) = (&plan.phases[phase], &plan.phases[phase].steps[step]);
            if step_status.status == Status::Pending {
                runner.desired.events.extend(conversions(context, &asked)?);
            }
            let mut outcome = Outcome::Done;
            for (task, asked) in step.tasks.iter().zip(asked) {
                let path = format!("{}.{}.{}.{task}", run.plan, phase.name, step.name);
                let of_task = asked.map_or_else(Ok, |work| runner.run_task(&work))?;
                outcome = outcome.and(located(of_task, &path));
                if matches!(outcome, Outcome::Fatal(..)) {
                    break;
                }
            }
            let is_fatal = matches!(outcome, Outcome::Fatal(..));
            detail = detail.or(note(outcome, step_status, runner.desired));
            if step_status.status == Status::Error {
                runner.desired.wake_at(context.now + ERROR_POLL);
            }
            if is_fatal {
                break;
            }
        }
        progress::advance(status, plan);
        Ok(detail.unwrap_or_else(|| "a step has completed".into()))
    }
}

/// Tells of the objects that a step applies in another API version than their template's.
fn conversions(context: &Context<'_>, asked: &[Asked]) -> Result<Option<Event>, Halt> {
    let mut converted = Vec::new();
    for work in asked.iter().flatten() {
        let Work::Apply(objects) = work else { continue };
        for object in objects {
            let (reference, manifest) = (object.reference(), object.manifest());
            if let Some(new) = api_versions::equivalent(context, &reference.kind, manifest)? {
                let old = manifest["apiVersion"].as_str().unwrap_or_default();
                converted.push(format!(
                    "{reference} is applied as {new}, in place of {old}"
                ));
            }
        }
    }
    Ok((!converted.is_empty())
        .then(|| Event::normal(Reason::ApiVersionConverted, converted.join("; "))))
}

/// The outcome of the task at `path`, with that in its message.
fn located(outcome: Outcome, path: &str) -> Outcome {
    match outcome {
        Outcome::Waiting(why) => Outcome::Waiting(format!("task {path}: {why}")),
        Outcome::Transient(why) => Outcome::Transient(format!(
            "A transient error when executing task {path}: {why}"
        )),
        Outcome::Fatal(reason, why) => Outcome::Fatal(reason, format!("task {path}: {why}")),
        Outcome::Done | Outcome::Acting => outcome,
    }
}

/// Puts a step's outcome into its status. Returns what holds it up.
fn note(outcome: Outcome, step: &mut StepStatus, desired: &mut Desired) -> Option<String> {
    let is_acting = desired.has_work();
    let (status, message, detail) = match outcome {
        Outcome::Done => (Status::Complete, String::new(), None),
        Outcome::Waiting(why) => (Status::InProgress, String::new(), Some(why)),
        // Until the retry has been answered, the error stands.
        Outcome::Acting if step.status == Status::Error => return None,
        Outcome::Transient(why) => (Status::Error, why.clone(), Some(why)),
        // What comes before the fatal task is still done.
        Outcome::Fatal(reason, message) if !is_acting => {
            desired.events.push(Event::warning(reason, &message));
            (Status::FatalError, message, None)
        }
        Outcome::Acting | Outcome::Fatal(..) => (Status::InProgress, String::new(), None),
    };
    desired.continues |= status == Status::Complete;
    (step.status, step.message) = (status, shortened(message));
    detail
}

fn shortened(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    message
}
