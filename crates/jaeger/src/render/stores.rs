//! Provisioned stores hold spans, so no edit of a spec deletes one, or the Secrets that open it.

use fleetward_engine::{Action, Child, Decision, Halt, Policy, Resource};

use super::Blueprint;
use crate::kinds;

const KEPT: &[Resource] = &[
    kinds::ELASTICSEARCH,
    kinds::KAFKA,
    kinds::KAFKA_NODE_POOL,
    kinds::KAFKA_USER,
    kinds::SECRET,
];

/// `child`, to be released when it is no longer wanted, and taken back if it is wanted again.
pub fn kept(blueprint: &Blueprint<'_>, child: Child) -> Result<Child, Halt> {
    let (context, reference) = (blueprint.context, child.reference());
    let mut adopt = false;
    if context.child(reference)?.is_none()
        && let Some(live) = context.input(reference.clone())?
    {
        // Releasing leaves the labels, and no owner.
        let labels = &child.manifest()["metadata"]["labels"];
        adopt = ["instance", "component", "part-of"].iter().all(|label| {
            let key = format!("app.kubernetes.io/{label}");
            live.label(&key) == labels[&key].as_str()
        }) && live
            .metadata
            .owner_references
            .iter()
            .flatten()
            .next()
            .is_none();
    }
    let policy = Policy {
        keep: true,
        adopt,
        ..child.policy()
    };
    Ok(child.with_policy(policy))
}

/// Spares the stores that are not marked as kept: those that an earlier release or the operator
/// made, and that nothing has updated since.
pub fn spare(decision: &mut Decision) {
    for action in &mut decision.actions {
        if let Action::Delete(reference, precondition) = action
            && KEPT.iter().any(|kept| kept.kind == reference.kind)
        {
            *action = Action::Release(reference.clone(), precondition.clone());
        }
    }
}
