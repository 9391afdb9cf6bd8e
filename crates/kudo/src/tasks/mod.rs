//! What each kind of task asks of the cluster.

mod budget;
mod operator;
mod pipe;

mod rendering;

use std::{collections::BTreeSet, fmt::Display};

use fleetward_driver::{Child, Halt, ObjectRef, Reason};

pub use self::rendering::RenderContext;
use crate::spec::{Place, Plan, TaskKind, TaskSpec, parse_boolean};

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
    Missing(Reason, String),
    /// It ends the plan, with an Event of this reason.
    Fatal(Reason, String),
}

impl TaskError {
    fn malformed(problem: impl Into<String>) -> Self {
        Self::Fatal(Reason::TaskBuildError, problem.into())
    }

    fn bad_output(template: &str, problem: impl Display) -> Self {
        let problem = format!("the output of template {template}, {problem}");
        Self::Fatal(Reason::TaskRenderingError, problem)
    }
}

impl From<Halt> for TaskError {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

/// What the task at `place` asks for.
pub fn work(rendering: &RenderContext<'_>, place: Place<'_>) -> Result<Work, TaskError> {
    let task = PlacedTask::find(rendering, place)?;
    let spec = task.spec;
    match task.kind {
        TaskKind::Toggle if !task.is_on()? => {
            // Turning it off is how a tenant does without what it may not have, so that must not
            // be refused.
            let mut objects = task.served()?;
            objects.retain(|object| rendering.context.may_touch(object));
            Ok(Work::Delete(objects))
        }
        TaskKind::Apply | TaskKind::Toggle => {
            let objects = task.resources()?.into_iter();
            let decorated = objects.map(|object| rendering.decorate(&object, place));
            Ok(Work::Apply(decorated.collect::<Result<_, _>>()?))
        }
        TaskKind::Delete => task.served().map(Work::Delete),
        TaskKind::Dummy if spec.want_err && spec.fatal => {
            let problem = "it is set to fail for good".into();
            Err(TaskError::Fatal(Reason::DummyTaskError, problem))
        }
        TaskKind::Dummy if spec.want_err => Err(TaskError::Transient("it is set to fail".into())),
        TaskKind::Dummy if spec.done => Ok(Work::Apply(Vec::new())),
        TaskKind::Dummy => Err(TaskError::Waiting("it is set never to be done".into())),
        TaskKind::Pipe => pipe::work(&task),
        TaskKind::KudoOperator => Ok(Work::Apply(vec![operator::instance(rendering, spec)?])),
    }
}

/// The objects that `plan` may have left in the cluster, as far as its templates tell.
pub fn traces(rendering: &RenderContext<'_>, plan: &Plan) -> Result<BTreeSet<ObjectRef>, Halt> {
    gather(rendering, plan, |task| match task.kind {
        TaskKind::Apply | TaskKind::Toggle => task.served(),
        TaskKind::Pipe => pipe::outputs(&task),
        TaskKind::KudoOperator => Ok(vec![operator::reference(rendering, task.spec)]),
        TaskKind::Delete | TaskKind::Dummy => Ok(Vec::new()),
    })
}

/// The objects that the templates of `plan` will apply or delete, as far as they can be rendered.
pub fn targets(rendering: &RenderContext<'_>, plan: &Plan) -> Result<BTreeSet<ObjectRef>, Halt> {
    gather(rendering, plan, |task| match task.kind {
        TaskKind::Apply => task.foreseen(),
        TaskKind::Toggle if task.is_on()? => task.foreseen(),
        TaskKind::Delete => task.served(),
        // What the others make, any tenant may have.
        _ => Ok(Vec::new()),
    })
}

/// The objects of each task of `plan` for which `objects_of` can tell them.
fn gather(
    rendering: &RenderContext<'_>,
    plan: &Plan,
    objects_of: impl Fn(PlacedTask<'_>) -> Result<Vec<ObjectRef>, TaskError>,
) -> Result<BTreeSet<ObjectRef>, Halt> {
    let mut gathered = BTreeSet::new();
    for place in plan.places() {
        match PlacedTask::find(rendering, place).and_then(&objects_of) {
            Ok(objects) => gathered.extend(objects),
            Err(TaskError::Halt(halt)) => return Err(halt),
            Err(_) => {}
        }
    }
    Ok(gathered)
}

fn require(field: &str, is_empty: bool) -> Result<(), TaskError> {
    if is_empty {
        let problem = format!("spec.{field} must not be empty");
        return Err(TaskError::malformed(problem));
    }
    Ok(())
}

/// A task at its place in a run.
struct PlacedTask<'a> {
    rendering: &'a RenderContext<'a>,
    place: Place<'a>,
    kind: TaskKind,
    spec: &'a TaskSpec,
}

impl<'a> PlacedTask<'a> {
    fn find(rendering: &'a RenderContext<'a>, place: Place<'a>) -> Result<Self, TaskError> {
        let Some(task) = rendering.version.spec.task(place.task) else {
            let problem = format!("{} defines no such task", rendering.version.reference);
            return Err(TaskError::Fatal(Reason::UnknownTaskName, problem));
        };
        let unknown = || TaskError::malformed(format!("{:?} is no kind of task", task.kind));
        Ok(Self {
            rendering,
            place,
            kind: task.kind().ok_or_else(unknown)?,
            spec: &task.spec,
        })
    }

    fn is_on(&self) -> Result<bool, TaskError> {
        let name = &self.spec.parameter;
        require("parameter", name.is_empty())?;
        let fatal = |problem| {
            let problem = format!("parameter {name} {problem}");
            TaskError::Fatal(Reason::ToggleTaskError, problem)
        };
        let value = self.rendering.parameter(name);
        let text = value.ok_or_else(|| fatal("is not declared"))?.as_str();
        (text.and_then(parse_boolean)).ok_or_else(|| fatal("must be true or false"))
    }

    fn resources(&self) -> Result<Vec<Child>, TaskError> {
        require("resources", self.spec.resources.is_empty())?;
        let mut objects = Vec::new();
        for template in &self.spec.resources {
            objects.extend(self.rendering.objects(template, self.place)?);
        }
        Ok(objects)
    }

    /// Its objects. One of a kind that an earlier step may yet define counts as namespaced.
    fn foreseen(&self) -> Result<Vec<ObjectRef>, TaskError> {
        let (context, mut references) = (self.rendering.context, Vec::new());
        for object in self.resources()? {
            let written @ ObjectRef { kind, name, .. } = object.reference();
            let at_home = || kind.clone().object(context.instance.namespace(), name);
            let reference = self.rendering.situate(written)?.unwrap_or_else(at_home);
            context.admit_manifest(&reference, object.manifest())?;
            references.push(reference);
        }
        Ok(references)
    }

    /// Its objects, apart from those of a kind that the cluster lacks.
    fn served(&self) -> Result<Vec<ObjectRef>, TaskError> {
        let mut references = Vec::new();
        for object in self.resources()? {
            references.extend(self.rendering.situate(object.reference())?);
        }
        Ok(references)
    }
}
