//! Provisioned stores hold spans, so no edit of a spec deletes one, or the Secrets that open it.

use fleetward_driver::{Child, Halt, ObjectRef, Policy, Prune, Removal, Resource, Update};

use super::Blueprint;
use crate::{kinds, names::ESCAPED_SUFFIX};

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
        let is_labelled = ["instance", "component", "part-of"].iter().all(|label| {
            let key = format!("app.kubernetes.io/{label}");
            live.label(&key) == labels[&key].as_str()
        });
        adopt = is_labelled && (live.metadata.owner_references.as_ref()).is_none_or(Vec::is_empty);
    }
    let policy = Policy {
        removal: Removal::Release,
        ..child.policy()
    };
    let child = child.with_policy(policy);
    Ok(if adopt { child.adopting() } else { child })
}

/// `child`, to be neither updated nor deleted once it exists.
pub fn frozen(child: Child) -> Child {
    child.with_policy(Policy {
        update: Update::Never,
        removal: Removal::Release,
        ..Policy::default()
    })
}

/// Also spares the stores that are not marked as kept: those that the operator made, and that
/// nothing has updated since. A copy of the user's passwords opens nothing that they do not.
pub fn prune(child: &ObjectRef) -> Prune {
    let is_copy = child.kind == kinds::SECRET.kind && child.name.ends_with(ESCAPED_SUFFIX);
    if !is_copy && KEPT.iter().any(|kept| kept.kind == child.kind) {
        Prune::Release
    } else {
        Prune::DELETE
    }
}
