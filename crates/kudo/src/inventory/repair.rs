//! Restores objects to what plans last applied, and says how they are doing.

use fleetward_driver::{ChildState, Context, Desired, Halt, ObjectRef, Readiness, Reason, State};
use jiff::SignedDuration;
use serde_json::Value;

use crate::{children, health, status};

/// Nothing announces that a kind is served again.
const UNSERVED_POLL: SignedDuration = SignedDuration::from_secs(10);

/// Adds the repairs of `objects` to `desired`. Returns the readiness of an Instance that has them.
pub fn repair<'m>(
    context: &Context<'_>,
    objects: impl Iterator<Item = (&'m ObjectRef, &'m Value)>,
    desired: &mut Desired,
) -> Result<Readiness, Halt> {
    let (mut served, mut unkept) = (Vec::new(), Vec::new());
    for (reference, manifest) in objects {
        if manifest.is_null() {
            unkept.push(reference.to_string());
        } else if context.is_namespaced(&reference.kind)?.is_some() {
            served.push((reference, manifest));
        } else {
            // A later step may have deleted its CRD.
            desired.wake_at(context.now + UNSERVED_POLL);
        }
    }
    context.locate(served.iter().map(|(reference, _)| *reference))?;

    let (mut failure, mut unready) = (None, Vec::new());
    for (reference, manifest) in served {
        let child = children::child(context, reference, manifest, None)?;
        match desired.want(context, &child)? {
            ChildState::Stuck(why) if why.state == State::Failed => failure = failure.or(Some(why)),
            ChildState::Unhealthy(_) if !health::decides_readiness(&reference.kind) => {}
            ChildState::Stuck(why) | ChildState::Unhealthy(why) => unready.push(why.message),
            ChildState::Done | ChildState::Due(()) => {}
        }
    }
    let mut readiness = match (failure, unready.join("; ")) {
        (Some(failure), _) => failure,
        (None, _) if unready.is_empty() => status::ready(),
        (None, why) => Readiness::new(State::Progressing, Reason::ResourceNotReady, why),
    };
    if !unkept.is_empty() {
        let message = format!("too large to store, so not repaired: {}", unkept.join(", "));
        readiness.warn(Reason::InventoryFull, message);
    }
    Ok(readiness)
}
