//! The `KudoOperator` task, which installs another operator as an Instance of its own.

use fleetward_driver::{Child, Halt, ObjectRef};
use serde_json::{Value, json};

use super::{RenderContext, TaskError, require};
use crate::{
    decorate,
    spec::{API_VERSION, INSTANCE, InstanceSpec, OperatorVersionSpec, Reference, TaskSpec, Values},
    template::go_text,
    yaml,
};

/// Names the Instance that the task makes.
pub fn reference(rendering: &RenderContext<'_>, task: &TaskSpec) -> ObjectRef {
    let parent = rendering.context.instance;
    let name = match &*task.instance_name {
        "" => &format!("{}-{}", parent.name(), task.package),
        name => name,
    };
    INSTANCE.kind.object(parent.namespace(), name)
}

/// The Instance that the task makes.
pub fn instance(rendering: &RenderContext<'_>, task: &TaskSpec) -> Result<Child, TaskError> {
    require("package", task.package.is_empty())?;
    require("operatorVersion", task.operator_version.is_empty())?;
    let reference = reference(rendering, task);
    if reference == rendering.context.instance.reference() {
        let problem = "spec.instanceName names the Instance itself";
        return Err(TaskError::malformed(problem));
    }
    let spec = InstanceSpec {
        operator_version: Reference::to(OperatorVersionSpec::name_in(task)),
        parameters: parameters(rendering, &task.parameter_file)?,
        ..InstanceSpec::default()
    };
    let manifest = json!({
        "apiVersion": API_VERSION,
        "kind": INSTANCE.kind.kind,
        "metadata": {
            "namespace": reference.namespace,
            "name": reference.name,
            "labels": { decorate::OPERATOR: task.package },
        },
        "spec": spec,
    });
    Ok(Child::new(manifest).map_err(Halt::from)?)
}

fn parameters(rendering: &RenderContext<'_>, template: &str) -> Result<Values, TaskError> {
    if template.is_empty() {
        return Ok(Values::new());
    }
    let fatal = |problem: &str| TaskError::bad_output(template, problem);
    let file = yaml::parse(&rendering.text(template, None)?);
    let file = file.map_err(|error| fatal(&error.to_string()))?;
    rendering.hold(&file)?;
    let entries = match file {
        Value::Object(entries) => entries,
        Value::Null => return Ok(Values::new()),
        _ => return Err(fatal("as a parameter file, must be a mapping")),
    };
    let as_text = |(name, value): (String, Value)| match value {
        Value::Null => Err(fatal(&format!("parameter {name}: must not be null"))),
        Value::Array(_) | Value::Object(_) => Ok((name, yaml::to_yaml(&value))),
        scalar => Ok((name, go_text(&scalar))),
    };
    entries.into_iter().map(as_text).collect()
}
