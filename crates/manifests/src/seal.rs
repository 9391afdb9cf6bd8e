//! Tells a spec that a rollout wrote from one that someone has edited since.
//!
//! The hub puts an edited spec back, but a worker would be quicker, and prune what the edit dropped.
//! This guards against mistakes. Whoever may edit the set can also remove the annotation.

use fleetward_driver::{Instance, adoption::drop_nulls, digest};
use serde_json::Value;

/// On a set that a rollout wrote: JSON whose field `seal` is [`of`] its spec.
pub const ANNOTATION: &str = "fleetward.io/rollout";

/// The digest of `spec`, which stays the same if an API server drops its nulls.
pub fn of(mut spec: Value) -> String {
    drop_nulls(&mut spec);
    digest(spec.to_string())
}

/// The revision that a rollout has given `set`, if one wrote it.
pub(crate) fn revision(set: &Instance) -> Option<u64> {
    serde_json::from_str::<Value>(set.annotation(ANNOTATION)?).ok()?["revision"].as_u64()
}

pub(crate) fn is_broken(set: &Instance) -> bool {
    set.annotation(ANNOTATION).is_some_and(|json| {
        let stamp: Value = serde_json::from_str(json).unwrap_or_default();
        stamp["seal"] != of(set.spec().unwrap_or_default())
    })
}
