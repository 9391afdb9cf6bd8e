//! Checks the tree of operators that an OperatorVersion installs.

use std::collections::BTreeSet;

use fleetward_driver::{Context, ObjectRef, Reason};

use crate::{
    spec::{INSTANCE, OPERATOR, OPERATOR_VERSION, OperatorVersionSpec, TaskKind},
    tasks::TaskError,
    version::Version,
};

const REASON: Reason = Reason::CircularDependency;
const MAX_VERSIONS: usize = 100;

/// Refuses a cycle and, unless another Instance has done so for this one, a missing dependency.
pub fn check(context: &Context<'_>, version: &Version) -> Result<(), TaskError> {
    let mut owners = context.instance.metadata.owner_references.iter().flatten();
    let mut search = Search {
        context,
        is_root: !owners.any(|owner| owner.kind == INSTANCE.kind.kind),
        path: Vec::new(),
        seen: BTreeSet::new(),
    };
    search.visit(version)
}

struct Search<'a> {
    context: &'a Context<'a>,
    is_root: bool,
    path: Vec<String>,
    seen: BTreeSet<ObjectRef>,
}

impl Search<'_> {
    fn visit(&mut self, version: &Version) -> Result<(), TaskError> {
        let namespace = version.reference.namespace.as_deref();
        self.path.push(version.reference.name.clone());
        for task in &version.spec.tasks {
            let spec = &task.spec;
            // A task that lacks a field fails when it runs, with a better explanation.
            if task.kind() != Some(TaskKind::KudoOperator)
                || spec.package.is_empty()
                || spec.operator_version.is_empty()
            {
                continue;
            }
            let name = OperatorVersionSpec::name_in(spec);
            if self.path.contains(&name) {
                let path = self.path.join(" -> ");
                let problem = format!("the dependencies form a cycle: {path} -> {name}");
                return Err(TaskError::Fatal(REASON, problem));
            }
            let reference = OPERATOR_VERSION.kind.object(namespace, &name);
            if !self.seen.insert(reference.clone()) {
                continue;
            }
            if self.seen.len() > MAX_VERSIONS {
                let problem = format!("there are more than {MAX_VERSIONS} dependencies");
                return Err(TaskError::Fatal(REASON, problem));
            }
            let operator = OPERATOR.kind.object(namespace, &spec.package);
            let missing = match Version::read(self.context, reference)? {
                Ok(dependency) => {
                    self.visit(&dependency)?;
                    let is_missing = self.context.input(operator.clone())?.is_none();
                    is_missing.then(|| format!("{operator} does not exist"))
                }
                Err(why) => Some(why),
            };
            if let Some(why) = missing.filter(|_| self.is_root) {
                let problem = format!("task {} of {}: {why}", task.name, version.reference.name);
                return Err(TaskError::Missing(REASON, problem));
            }
        }
        self.path.pop();
        Ok(())
    }
}
