//! What the engine is told of a parent's kind and of its children, and what no parent can do.

use fleetward_driver::{Context, GroupKind, Health, KindInfo, Operator, Readiness, Reason, State};
use fleetward_manifests::{health, inputs::Obstacle, store};
use serde_json::Value;

use super::sets;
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

pub fn observe(kind: &GroupKind, child: &Value) -> (Health, Value) {
    match kind {
        _ if *kind == kinds::SET.kind => sets::observe(child),
        _ if kind.group == kinds::SET.kind.group => (
            health::of(kind, child, true),
            child["status"]["version"].clone(),
        ),
        _ => (Health::Healthy, store::facts(child).unwrap_or_default()),
    }
}

/// There the operator installs other things, which a render for Kubernetes would replace.
pub fn check_platform(context: &Context<'_>) -> Result<(), Obstacle> {
    if context.serves("security.openshift.io", "v1")? {
        let why = "on OpenShift, Fleetward runs only TektonInstallerSets; leave this kind to the operator, with `fleetward release`";
        return Err(Obstacle::Held(Readiness::new(
            State::Failed,
            Reason::NotSupported,
            why,
        )));
    }
    Ok(())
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
