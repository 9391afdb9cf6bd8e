//! What each kind of task asks of the cluster.

mod allowance;
mod operator;
mod pipe;
mod place;
mod rendering;

use std::collections::BTreeSet;

use fleetward_driver::{Child, Halt, ObjectRef, Reason};
use serde_json::Value;

pub use self::{pipe::PIPE_POD, place::Place, rendering::RenderContext};
use crate::spec::{Plan, Task, TaskKind, parse_boolean};

/// What a task asks for now.
pub enum Work {
    /// These objects, healthy.
    Apply(Vec<Child>),
    /// The end of these objects.
    Delete(Vec<ObjectRef>),
    /// A pipe's pod, from which nothing can be read yet.
    Produce(Box<Child>),
    /// The objects that hold a pipe's files, and then the end of its pod.
    Deliver(Vec<Child>, ObjectRef),
}

/// Why a task cannot go on.
pub enum TaskError {
    /// The engine must load something first.
    Halt(Halt),
    Waiting(String),
    /// An error that may pass.
    Transient(String),
    /// Something does not exist. That is fatal, unless it is only a moment late.
    Missing(Failure),
    Fatal(Failure),
}

/// What ends a plan.
pub struct Failure {
    /// The reason of its Event.
    pub reason: Reason,
    pub message: String,
}

impl TaskError {
    pub fn fatal(reason: Reason, message: impl Into<String>) -> Self {
        let message = message.into();
        Self::Fatal(Failure { reason, message })
    }

    pub fn missing(reason: Reason, message: String) -> Self {
        Self::Missing(Failure { reason, message })
    }

    fn malformed(problem: impl Into<String>) -> Self {
        Self::fatal(Reason::TaskBuildError, problem)
    }
}

impl From<Halt> for TaskError {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

/// What the task at `place` asks for.
pub fn work(rendering: &RenderContext<'_>, place: Place<'_>) -> Result<Work, TaskError> {
    let (task, kind) = find(rendering, place)?;
    let spec = &task.spec;
    match kind {
        TaskKind::Apply => apply(rendering, place, task),
        TaskKind::Toggle if is_on(rendering, task)? => apply(rendering, place, task),
        TaskKind::Toggle => switched_off(rendering, place, task).map(Work::Delete),
        TaskKind::Delete => served(rendering, place, task).map(Work::Delete),
        TaskKind::Dummy if spec.want_err && spec.fatal => Err(TaskError::fatal(
            Reason::DummyTaskError,
            "it is set to fail for good",
        )),
        TaskKind::Dummy if spec.want_err => Err(TaskError::Transient("it is set to fail".into())),
        TaskKind::Dummy if spec.done => Ok(Work::Apply(Vec::new())),
        TaskKind::Dummy => Err(TaskError::Waiting("it is set never to be done".into())),
        TaskKind::Pipe => pipe::work(rendering, place, spec),
        TaskKind::KudoOperator => Ok(Work::Apply(vec![operator::instance(rendering, spec)?])),
    }
}

/// The objects that `plan` may have left in the cluster, as far as its templates tell.
pub fn traces(rendering: &RenderContext<'_>, plan: &Plan) -> Result<BTreeSet<ObjectRef>, Halt> {
    gather(plan, |place| {
        let (task, kind) = find(rendering, place)?;
        match kind {
            TaskKind::Apply | TaskKind::Toggle => served(rendering, place, task),
            TaskKind::Pipe => pipe::outputs(rendering, place, &task.spec),
            TaskKind::KudoOperator => Ok(vec![operator::reference(rendering, &task.spec)]),
            TaskKind::Delete | TaskKind::Dummy => Ok(Vec::new()),
        }
    })
}

/// The objects that the templates of `plan` will apply or delete, as far as they can be rendered.
pub fn targets(rendering: &RenderContext<'_>, plan: &Plan) -> Result<BTreeSet<ObjectRef>, Halt> {
    gather(plan, |place| {
        let (task, kind) = find(rendering, place)?;
        match kind {
            TaskKind::Apply => foreseen(rendering, place, task),
            TaskKind::Toggle if is_on(rendering, task)? => foreseen(rendering, place, task),
            TaskKind::Delete => served(rendering, place, task),
            // What the others make, any tenant may have.
            _ => Ok(Vec::new()),
        }
    })
}

/// The objects of each task of `plan` for which `objects_at` can tell them.
fn gather<'p>(
    plan: &'p Plan,
    objects_at: impl Fn(Place<'p>) -> Result<Vec<ObjectRef>, TaskError>,
) -> Result<BTreeSet<ObjectRef>, Halt> {
    let mut gathered = BTreeSet::new();
    for place in Place::all(plan) {
        match objects_at(place) {
            Ok(objects) => gathered.extend(objects),
            Err(TaskError::Halt(halt)) => return Err(halt),
            Err(_) => {}
        }
    }
    Ok(gathered)
}

fn find<'a>(
    rendering: &RenderContext<'a>,
    place: Place<'_>,
) -> Result<(&'a Task, TaskKind), TaskError> {
    let Some(task) = rendering.version.spec.task(place.task) else {
        let problem = format!("{} defines no such task", rendering.version.reference);
        return Err(TaskError::fatal(Reason::UnknownTaskName, problem));
    };
    let unknown = || TaskError::malformed(format!("{:?} is no kind of task", task.kind));
    Ok((task, TaskKind::named(&task.kind).ok_or_else(unknown)?))
}

fn require(field: &str, is_empty: bool) -> Result<(), TaskError> {
    if is_empty {
        return Err(TaskError::malformed(format!(
            "spec.{field} must not be empty"
        )));
    }
    Ok(())
}

fn is_on(rendering: &RenderContext<'_>, task: &Task) -> Result<bool, TaskError> {
    let name = &task.spec.parameter;
    require("parameter", name.is_empty())?;
    let problem = match rendering.parameter(name).map(Value::as_str) {
        None => "is not declared",
        Some(text) => match text.and_then(parse_boolean) {
            Some(is_on) => return Ok(is_on),
            None => "must be true or false",
        },
    };
    Err(TaskError::fatal(
        Reason::ToggleTaskError,
        format!("parameter {name} {problem}"),
    ))
}

fn resources(
    rendering: &RenderContext<'_>,
    place: Place<'_>,
    task: &Task,
) -> Result<Vec<Child>, TaskError> {
    require("resources", task.spec.resources.is_empty())?;
    let mut objects = Vec::new();
    for template in &task.spec.resources {
        objects.extend(rendering.objects(template, place)?);
    }
    Ok(objects)
}

fn apply(rendering: &RenderContext<'_>, place: Place<'_>, task: &Task) -> Result<Work, TaskError> {
    let objects = resources(rendering, place, task)?.into_iter();
    let decorated = objects.map(|object| rendering.decorate(&object, place));
    Ok(Work::Apply(decorated.collect::<Result<_, _>>()?))
}

/// What a `Toggle` that is off deletes. Turning it off is how a tenant does without what it may
/// not have, so that must not be refused.
fn switched_off(
    rendering: &RenderContext<'_>,
    place: Place<'_>,
    task: &Task,
) -> Result<Vec<ObjectRef>, TaskError> {
    let mut objects = served(rendering, place, task)?;
    objects.retain(|object| rendering.context.may_touch(object));
    Ok(objects)
}

/// The task's objects. One of a kind that an earlier step may yet define counts as namespaced.
fn foreseen(
    rendering: &RenderContext<'_>,
    place: Place<'_>,
    task: &Task,
) -> Result<Vec<ObjectRef>, TaskError> {
    let mut references = Vec::new();
    for object in resources(rendering, place, task)? {
        let ObjectRef { kind, name, .. } = object.reference();
        let at_home = || {
            kind.clone()
                .object(rendering.context.instance.namespace(), name)
        };
        let reference = rendering
            .situate(object.reference())?
            .unwrap_or_else(at_home);
        (rendering.context).admit_manifest(&reference, object.manifest())?;
        references.push(reference);
    }
    Ok(references)
}

/// The task's objects, apart from those of a kind that the cluster lacks.
fn served(
    rendering: &RenderContext<'_>,
    place: Place<'_>,
    task: &Task,
) -> Result<Vec<ObjectRef>, TaskError> {
    let mut references = Vec::new();
    for object in resources(rendering, place, task)? {
        references.extend(rendering.situate(object.reference())?);
    }
    Ok(references)
}
