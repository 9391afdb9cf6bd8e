//! What a set and its parent tell each other, where the parent is Fleetward's too.

use fleetward_driver::Object;

pub use super::hash::ANNOTATION as HASH;

pub const TARGET_NAMESPACE: &str = "operator.tekton.dev/target-namespace";

/// The value of [`HASH`] on such a set. To the operator it is outdated, so that updates it in place.
pub const OURS: &str = "fleetward";

/// The value of [`HASH`] on an operator's set whose parent is Fleetward's, but has not rewritten it yet.
pub const TAKEN_OVER: &str = "fleetward-takeover";

/// While a set has this annotation it prunes nothing: old pods in another set may need what it drops.
pub const HOLD_PRUNING: &str = "fleetward.io/hold-pruning";

/// The condition that says whether every workload runs the set's `observedGeneration`. `Ready` asks
/// less: old pods are enough for that.
pub const ROLLED_OUT: &str = "RolledOut";

/// Whether a set with this [`HASH`] has a parent of Fleetward's.
pub fn is_from_our_parent(hash: Option<&str>) -> bool {
    matches!(hash, Some(OURS | TAKEN_OVER))
}

pub fn has_our_parent(set: &Object) -> bool {
    is_from_our_parent(set.annotation(HASH))
}

pub fn holds_pruning(set: &Object) -> bool {
    has_our_parent(set) && set.annotation(HOLD_PRUNING).is_some()
}
