//! Finds, before anything is installed, the mistakes that would fail a plan later.

use std::{collections::BTreeSet, path::Path};

use super::{OPERATOR_FILE, PARAMETERS_FILE, Package, PackageError, TEMPLATES};
use crate::{
    spec::{OperatorVersionSpec, Place, Task, TaskKind, ValueType},
    template,
};

pub(super) fn check(
    package: &Package,
    root: &Path,
    warnings: &mut Vec<PackageError>,
) -> Result<(), PackageError> {
    let version = &package.version;
    let in_operator = |problem| PackageError::new(root.join(OPERATOR_FILE), problem);
    let in_parameters = |problem| PackageError::new(root.join(PARAMETERS_FILE), problem);
    identity(package).map_err(in_operator)?;
    tasks(version).map_err(in_operator)?;
    plans(version).map_err(in_operator)?;
    parameters(version).map_err(in_parameters)?;
    for (name, plan) in &version.plans {
        let of_phases = plan.phases.iter().map(|phase| &phase.strategy);
        for word in of_phases.chain([&plan.strategy]) {
            if !matches!(word.as_str(), "" | "serial" | "parallel") {
                let problem = format!("plan {name:.200}: the strategy {word:?} counts as parallel");
                warnings.push(in_operator(problem));
            }
        }
    }
    for parameter in &version.parameters {
        let (name, written) = (&parameter.name, &*parameter.value_type);
        if !written.is_empty() && written.parse::<ValueType>().is_err() {
            warnings.push(in_parameters(format!(
                "the type {written:?} of {name} counts as string"
            )));
        }
        if let Err(error) = parameter.value(None) {
            warnings.push(in_parameters(format!("the default of {name} {error}")));
        }
    }

    // Any other template may belong to a plan that this user never runs.
    let places = version.plans["deploy"].places();
    let deployed = places.filter_map(|place| version.task(place.task));
    let needed: BTreeSet<_> = deployed.flat_map(template_names).collect();
    for (name, text) in &version.templates {
        if let Err(error) = template::check(name, text) {
            let problem = PackageError::new(root, error);
            if needed.contains(name) {
                return Err(problem);
            }
            warnings.push(problem);
        }
    }
    Ok(())
}

fn identity(package: &Package) -> Result<(), String> {
    let is_label = |label: &str| {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !label.is_empty() && label.chars().all(allowed) && label.trim_matches('-') == label
    };
    for name in [package.name(), &package.version_name()] {
        if name.len() > 253 || !name.split('.').all(is_label) {
            return Err(format!(
                "{name:?} cannot name a Kubernetes object; keep name, appVersion and \
                 operatorVersion to lower-case letters, digits, dashes and dots"
            ));
        }
    }
    let manifest = &package.operator.namespace_manifest;
    if manifest.is_empty() {
        return Ok(());
    }
    has_template(&package.version, manifest).map_err(|it| format!("namespaceManifest: {it}"))
}

fn tasks(version: &OperatorVersionSpec) -> Result<(), String> {
    distinct("tasks", version.tasks.iter().map(|task| &task.name))?;
    for task in &version.tasks {
        let in_task = |problem| format!("task {}: {problem}", task.name);
        fields(task, version).map_err(in_task)?;
        for name in template_names(task) {
            has_template(version, name).map_err(in_task)?;
        }
    }
    Ok(())
}

fn fields(task: &Task, version: &OperatorVersionSpec) -> Result<(), String> {
    let spec = &task.spec;
    let kind = task.kind().ok_or_else(|| {
        let known = "Apply, Delete, Toggle, Dummy, Pipe or KudoOperator";
        format!("the kind {:?} is not {known}", task.kind)
    })?;
    let missing = match kind {
        TaskKind::Toggle if spec.parameter.is_empty() => "parameter",
        TaskKind::Toggle if version.parameter(&spec.parameter).is_none() => {
            return Err(format!("{} is not in {PARAMETERS_FILE}", spec.parameter));
        }
        TaskKind::Apply | TaskKind::Delete | TaskKind::Toggle if spec.resources.is_empty() => {
            "resources"
        }
        TaskKind::Pipe if spec.pod.is_empty() => "pod",
        TaskKind::Pipe if spec.pipe.is_empty() => "pipe",
        TaskKind::KudoOperator if spec.package.is_empty() => "package",
        _ => return Ok(()),
    };
    Err(format!("spec.{missing} is missing"))
}

fn plans(version: &OperatorVersionSpec) -> Result<(), String> {
    if !version.plans.contains_key("deploy") {
        return Err("plans: there must be one named deploy".into());
    }
    for (name, plan) in &version.plans {
        if let Some(Place { task, .. }) = plan.places().find(|it| version.task(it.task).is_none()) {
            return Err(format!("plan {name}: there is no task {task:?}"));
        }
    }
    Ok(())
}

fn parameters(version: &OperatorVersionSpec) -> Result<(), String> {
    distinct("parameters", version.parameters.iter().map(|it| &it.name))?;
    for parameter in &version.parameters {
        let (name, plan) = (&parameter.name, &parameter.trigger);
        if !plan.is_empty() && !version.plans.contains_key(plan) {
            return Err(format!(
                "{name} triggers {plan:?}, and there is no such plan"
            ));
        }
    }
    Ok(())
}

fn distinct<'a>(list: &str, names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for (index, name) in names.enumerate() {
        if name.is_empty() {
            return Err(format!("{list}[{index}].name: is missing"));
        }
        if !seen.insert(name) {
            return Err(format!("{list}[{index}].name: {name} is given twice"));
        }
    }
    Ok(())
}

fn has_template(version: &OperatorVersionSpec, name: &str) -> Result<(), String> {
    match version.templates.get(name) {
        Some(_) => Ok(()),
        None if name.contains(".yaml") => Err(format!("there is no {TEMPLATES}/{name}")),
        None => Err(format!("{name} is not a template: its name has no .yaml")),
    }
}

fn template_names(task: &Task) -> impl Iterator<Item = &String> {
    let single = [&task.spec.pod, &task.spec.parameter_file].into_iter();
    (task.spec.resources.iter()).chain(single.filter(|name| !name.is_empty()))
}
