//! What becomes of a deleted set's objects.

use fleetward_driver::{Context, Desired, Halt, ObjectRef, Prune, Readiness, Reason, State};
use serde::Deserialize;

use crate::{kinds::Role, seal, spec::OnDelete, store};

/// The rest of the spec may be invalid.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    on_delete: OnDelete,
}

/// They go in the reverse of the order in which they came, or are let go of.
pub(crate) fn finalize(context: &Context<'_>) -> Result<Desired, Halt> {
    let Spec { on_delete } = context.instance.spec()?;
    let keeps = on_delete == OnDelete::Keep || seal::is_broken(context.instance);
    remove(context, keeps, |_| false, |_| Prune::DELETE)
}

/// Lets go of every child if the instance `keeps` them, and otherwise brings each to its `fate`.
/// Those that are `late` come after all others but the store.
pub fn remove(
    context: &Context<'_>,
    keeps: bool,
    is_late: impl Fn(&ObjectRef) -> bool,
    fate: impl Fn(&ObjectRef) -> Prune,
) -> Result<Desired, Halt> {
    let rank = |child: &ObjectRef| match Role::of(&child.kind) {
        _ if store::is_part(child) => Some(usize::MAX),
        _ if is_late(child) => Some(usize::MAX - 1),
        _ if keeps => Some(0),
        role => Some(Role::Webhook as usize - role as usize),
    };
    // Only the store has an owner reference, so it alone shows a deletion with `--cascade=orphan`.
    let mut desired = Desired::after_deletion_in_order(context, rank, store::is_part)?;
    let is_controllers_turn = |child: &ObjectRef| Role::of(&child.kind) < Role::Custom;
    if !keeps && desired.unwanted().iter().any(is_controllers_turn) {
        // A custom resource's finalizer needs its controller, which may be next.
        for child in context
            .record
            .children
            .iter()
            .filter(|it| Role::of(&it.kind) == Role::Custom)
        {
            if context.failure(child).is_none()
                && context.child(child)?.is_some_and(|it| it.terminating)
            {
                let why = format!("waiting for {child} to go");
                return Ok(Desired::unchanged(
                    context,
                    Readiness::new(State::Progressing, Reason::Deleting, why),
                ));
            }
        }
    }
    desired.prune(context, |child| match child {
        _ if store::is_part(child) => Prune::DELETE,
        _ if keeps => Prune::Release,
        _ => fate(child),
    });
    Ok(desired)
}
