//! What each kind of task asks of the cluster.

mod allowance;
mod operator;
mod pipe;
mod scene;

use std::collections::BTreeSet;

use fleetward_engine::{Child, Halt, ObjectRef};
use serde_json::Value;

pub use self::{
    pipe::PIPE_POD,
    scene::{Place, Scene},
};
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
pub enum Setback {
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
    pub reason: &'static str,
    pub message: String,
}

impl Setback {
    pub fn fatal(reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self::Fatal(Failure { reason, message })
    }

    pub fn missing(reason: &'static str, message: String) -> Self {
        Self::Missing(Failure { reason, message })
    }

    fn malformed(problem: impl Into<String>) -> Self {
        Self::fatal("TaskBuildError", problem)
    }
}

impl From<Halt> for Setback {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

/// What the task at `place` asks for.
pub fn work(scene: &Scene<'_>, place: Place<'_>) -> Result<Work, Setback> {
    let (task, kind) = find(scene, place)?;
    let spec = &task.spec;
    match kind {
        TaskKind::Apply => apply(scene, place, task),
        TaskKind::Toggle if is_on(scene, task)? => apply(scene, place, task),
        TaskKind::Toggle => switched_off(scene, place, task).map(Work::Delete),
        TaskKind::Delete => served(scene, place, task).map(Work::Delete),
        TaskKind::Dummy if spec.want_err && spec.fatal => Err(Setback::fatal(
            "DummyTaskError",
            "it is set to fail for good",
        )),
        TaskKind::Dummy if spec.want_err => Err(Setback::Transient("it is set to fail".into())),
        TaskKind::Dummy if spec.done => Ok(Work::Apply(Vec::new())),
        TaskKind::Dummy => Err(Setback::Waiting("it is set never to be done".into())),
        TaskKind::Pipe => pipe::work(scene, place, spec),
        TaskKind::KudoOperator => Ok(Work::Apply(vec![operator::instance(scene, spec)?])),
    }
}

/// The objects that `plan` may have left in the cluster, as far as its templates tell.
pub fn traces(scene: &Scene<'_>, plan: &Plan) -> Result<BTreeSet<ObjectRef>, Halt> {
    gather(plan, |place| {
        let (task, kind) = find(scene, place)?;
        match kind {
            TaskKind::Apply | TaskKind::Toggle => served(scene, place, task),
            TaskKind::Pipe => pipe::outputs(scene, place, &task.spec),
            TaskKind::KudoOperator => Ok(vec![operator::reference(scene, &task.spec)]),
            TaskKind::Delete | TaskKind::Dummy => Ok(Vec::new()),
        }
    })
}

/// The objects that the templates of `plan` will apply or delete, as far as they can be rendered.
pub fn targets(scene: &Scene<'_>, plan: &Plan) -> Result<BTreeSet<ObjectRef>, Halt> {
    gather(plan, |place| {
        let (task, kind) = find(scene, place)?;
        match kind {
            TaskKind::Apply => foreseen(scene, place, task),
            TaskKind::Toggle if is_on(scene, task)? => foreseen(scene, place, task),
            TaskKind::Delete => served(scene, place, task),
            // What the others make, any tenant may have.
            _ => Ok(Vec::new()),
        }
    })
}

/// The objects of each task of `plan` for which `objects_at` can tell them.
fn gather<'p>(
    plan: &'p Plan,
    objects_at: impl Fn(Place<'p>) -> Result<Vec<ObjectRef>, Setback>,
) -> Result<BTreeSet<ObjectRef>, Halt> {
    let mut gathered = BTreeSet::new();
    for place in Place::all(plan) {
        match objects_at(place) {
            Ok(objects) => gathered.extend(objects),
            Err(Setback::Halt(halt)) => return Err(halt),
            Err(_) => {}
        }
    }
    Ok(gathered)
}

fn find<'a>(scene: &Scene<'a>, place: Place<'_>) -> Result<(&'a Task, TaskKind), Setback> {
    let Some(task) = scene.version.spec.task(place.task) else {
        let problem = format!("{} defines no such task", scene.version.reference);
        return Err(Setback::fatal("UnknownTaskName", problem));
    };
    let unknown = || Setback::malformed(format!("{:?} is no kind of task", task.kind));
    Ok((task, TaskKind::named(&task.kind).ok_or_else(unknown)?))
}

fn require(field: &str, is_empty: bool) -> Result<(), Setback> {
    if is_empty {
        return Err(Setback::malformed(format!(
            "spec.{field} must not be empty"
        )));
    }
    Ok(())
}

fn is_on(scene: &Scene<'_>, task: &Task) -> Result<bool, Setback> {
    let name = &task.spec.parameter;
    require("parameter", name.is_empty())?;
    let problem = match scene.parameter(name).map(Value::as_str) {
        None => "is not declared",
        Some(text) => match text.and_then(parse_boolean) {
            Some(is_on) => return Ok(is_on),
            None => "must be true or false",
        },
    };
    Err(Setback::fatal(
        "ToggleTaskError",
        format!("parameter {name} {problem}"),
    ))
}

fn resources(scene: &Scene<'_>, place: Place<'_>, task: &Task) -> Result<Vec<Child>, Setback> {
    require("resources", task.spec.resources.is_empty())?;
    let mut objects = Vec::new();
    for template in &task.spec.resources {
        objects.extend(scene.objects(template, place)?);
    }
    Ok(objects)
}

fn apply(scene: &Scene<'_>, place: Place<'_>, task: &Task) -> Result<Work, Setback> {
    let objects = resources(scene, place, task)?.into_iter();
    let decorated = objects.map(|object| scene.decorate(&object, place));
    Ok(Work::Apply(decorated.collect::<Result<_, _>>()?))
}

/// What a `Toggle` that is off deletes. Turning it off is how a tenant does without what it may
/// not have, so that must not be refused.
fn switched_off(
    scene: &Scene<'_>,
    place: Place<'_>,
    task: &Task,
) -> Result<Vec<ObjectRef>, Setback> {
    let mut objects = served(scene, place, task)?;
    objects.retain(|object| scene.context.may_touch(object));
    Ok(objects)
}

/// The task's objects. One of a kind that an earlier step may yet define counts as namespaced.
fn foreseen(scene: &Scene<'_>, place: Place<'_>, task: &Task) -> Result<Vec<ObjectRef>, Setback> {
    let mut references = Vec::new();
    for object in resources(scene, place, task)? {
        let ObjectRef { kind, name, .. } = object.reference();
        let at_home = || {
            kind.clone()
                .object(scene.context.instance.namespace(), name)
        };
        let reference = scene.situate(object.reference())?.unwrap_or_else(at_home);
        (scene.context).admit_manifest(&reference, object.manifest())?;
        references.push(reference);
    }
    Ok(references)
}

/// The task's objects, apart from those of a kind that the cluster lacks.
fn served(scene: &Scene<'_>, place: Place<'_>, task: &Task) -> Result<Vec<ObjectRef>, Setback> {
    let mut references = Vec::new();
    for object in resources(scene, place, task)? {
        references.extend(scene.situate(object.reference())?);
    }
    Ok(references)
}
