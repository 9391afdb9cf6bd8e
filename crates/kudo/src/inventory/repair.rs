//! Restores objects to what plans last applied, and says how they are doing.

use fleetward_engine::{Context, Decision, Halt, ObjectRef, Standing, State, Verdict};
use jiff::SignedDuration;
use serde_json::Value;

use crate::{children, health, status};

/// Nothing announces that a kind is served again.
const UNSERVED_POLL: SignedDuration = SignedDuration::from_secs(10);

/// Adds the repairs of `objects` to `decision`. Returns the verdict on an Instance that has them.
pub fn repair<'m>(
    context: &Context<'_>,
    objects: impl Iterator<Item = (&'m ObjectRef, &'m Value)>,
    decision: &mut Decision,
) -> Result<Verdict, Halt> {
    let (mut served, mut unkept) = (Vec::new(), Vec::new());
    for (reference, manifest) in objects {
        if manifest.is_null() {
            unkept.push(reference.to_string());
        } else if context.is_namespaced(&reference.kind)?.is_some() {
            served.push((reference, manifest));
        } else {
            // A later step may have deleted its CRD.
            decision.wake_at(context.now + UNSERVED_POLL);
        }
    }
    context.locate(served.iter().map(|(reference, _)| *reference))?;

    let (mut failure, mut unready) = (None, Vec::new());
    for (reference, manifest) in served {
        let child = children::child(context, reference, manifest, None)?;
        match context.ensure(&child)? {
            Standing::Due { action, .. } => decision.actions.push(*action),
            Standing::Stuck(why) if why.state == State::Failed => failure = failure.or(Some(why)),
            Standing::Unhealthy(_) if !health::decides_readiness(&reference.kind) => {}
            Standing::Stuck(why) | Standing::Unhealthy(why) => unready.push(why.message),
            Standing::Done => {}
        }
    }
    let mut verdict = match failure {
        Some(failure) => failure,
        None if unready.is_empty() => status::ready(),
        None => Verdict::new(State::Progressing, status::NOT_READY, unready.join("; ")),
    };
    if !unkept.is_empty() {
        let message = format!("too large to store, so not repaired: {}", unkept.join(", "));
        verdict.warn("InventoryFull", message);
    }
    Ok(verdict)
}
