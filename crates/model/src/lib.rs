//! Fleetward's pure logic: slots, placement, ownership, tenants and the work queue.
//!
//! Nothing here does I/O. Time and randomness are passed in, so every rule can be tested with
//! values, and the ownership protocol can be simulated as it really runs.

mod backoff;
mod ids;
mod instance;
pub mod ownership;
pub mod placement;
mod queue;
mod slip;
mod slot;
pub mod tenancy;

pub use backoff::Backoff;
pub use ids::{
    Account, ClusterName, FleetName, Incarnation, InvalidName, TenantName, WorkerId, WorkerName,
    check_name,
};
pub use instance::{InstanceKey, Row, SET_ASIDE, Selector, State, StateCounts, Summary};
pub use queue::Queue;
pub use slip::{is_too_deep, yaml_slip};
pub use slot::{PerSlot, Slot, SlotSet};

/// Where a cluster keeps its ledger and the workers' accounts. No tenant reaches it.
pub const NAMESPACE: &str = "fleetward-system";
