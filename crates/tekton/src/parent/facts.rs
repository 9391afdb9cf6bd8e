//! What the engine is told of a parent's kind and of its children, and what no parent can do.

use fleetward_driver::{
    Context, Desired, GroupKind, Halt, Health, KindInfo, Operator, Readiness, Reason, State,
    conditions,
};
use fleetward_manifests::{health, inputs::Obstacle, store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{backup, sets};
use crate::{
    kinds::{self, Parent},
    spec::Spec,
};

/// A set's rights cover all that its parents do.
pub fn info(parent: Parent, crds: fn() -> Vec<Value>) -> KindInfo {
    KindInfo {
        finalizer: Some(parent.finalizer()),
        operator: Operator::MayStay,
        ..KindInfo::new("tekton", parent.resource(), crds, Vec::new())
    }
}

/// What a `TektonConfig` keeps of a component's status.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub version: Option<String>,
    pub state: Option<String>,
    /// What it has to say although it is ready.
    pub warning: Option<String>,
}

impl Report {
    fn of(status: &Value) -> Self {
        let ready = conditions::find(status, "Ready");
        let warning = ready["message"]
            .as_str()
            .filter(|it| ready["status"] == "True" && !it.is_empty());
        Self {
            version: status["version"].as_str().map(Into::into),
            state: backup::read(status).map(Into::into),
            warning: warning.map(Into::into),
        }
    }
}

pub fn observe(kind: &GroupKind, child: &Value) -> (Health, Value) {
    match kind {
        _ if *kind == kinds::SET.kind => sets::observe(child),
        _ if kind.group == kinds::SET.kind.group => (
            health::of(kind, child, true),
            json!(Report::of(&child["status"])),
        ),
        _ => (Health::Healthy, store::facts(child).unwrap_or_default()),
    }
}

/// There the operator installs other things, which a render for Kubernetes would replace.
fn is_openshift(context: &Context<'_>) -> Result<bool, Halt> {
    context.serves("security.openshift.io", "v1")
}

pub fn check_platform(context: &Context<'_>) -> Result<(), Obstacle> {
    if is_openshift(context)? {
        let why = "on OpenShift, Fleetward runs only TektonInstallerSets; leave this kind to the operator, with `fleetward release`";
        return Err(Obstacle::Held(Readiness::new(
            State::Failed,
            Reason::NotSupported,
            why,
        )));
    }
    Ok(())
}

/// A spec that is invalid or held up changes nothing, but what `protects` users' data cannot wait for it.
pub fn held_up(
    context: &Context<'_>,
    obstacle: Obstacle,
    protects: impl FnOnce(&mut Desired) -> Result<(), Halt>,
) -> Result<Desired, Halt> {
    let (why, halt) = match obstacle {
        Obstacle::Held(why) => (why, None),
        Obstacle::Halt(Halt::Invalid(invalid)) => {
            (invalid.clone().into(), Some(Halt::Invalid(invalid)))
        }
        Obstacle::Halt(halt) => return Err(halt),
    };
    let mut desired = Desired::unchanged(context, why);
    if !is_openshift(context)? {
        protects(&mut desired)?;
    }
    halt.filter(|_| !desired.has_work())
        .map_or(Ok(desired), Err)
}

pub fn warn_of_unknown(readiness: &mut Readiness, spec: &Spec) {
    if !spec.unknown.is_empty() {
        let fields = spec.unknown.join(", ");
        readiness.warn(
            Reason::NotSupported,
            format!("Fleetward does not know {fields}"),
        );
    }
}
