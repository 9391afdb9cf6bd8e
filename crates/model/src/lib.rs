//! The values that all of Fleetward shares: names, Kubernetes objects and requests, instances'
//! states, slots and tenants. Nothing here does I/O.

mod api_error;
pub mod artifact;
mod attempt;
mod backoff;
pub mod chart;
pub mod control;
pub mod crd;
mod digest;
pub mod gzip;
mod ids;
mod instance;
mod kind;
pub mod labels;
mod managed_fields;
pub mod manifests;
mod object;
mod reason;
pub mod release;
mod request;
mod selector;
mod settings;
mod slot;
pub mod tenancy;
pub mod text;
pub mod yaml;

pub use api_error::{ApiError, Cause};
pub use attempt::{Attempt, Notice, Precautions};
pub use backoff::Backoff;
pub use digest::{digest, to_json};
pub use ids::{
    Account, ClusterName, FleetName, Incarnation, InvalidName, TenantName, WorkerId, WorkerName,
    check_name,
};
pub use instance::{InstanceKey, Row, State, StateCounts, Summary};
pub use kind::{GroupKind, ObjectRef, Resource};
pub use object::{DecodeError, Object, decode, is_older};
pub use reason::Reason;
pub use request::{Command, Exit, FIELD_MANAGER, Patch, Propagation, Scope, rule};
pub use selector::{Selector, Unresolved};
pub use settings::{InvalidSettings, MAX_FILE_BYTES};
pub use slot::{PerSlot, Slot, SlotSet, stable_hash};

/// Where a cluster keeps its ledger and the workers' accounts. No tenant reaches it.
pub const NAMESPACE: &str = "fleetward-system";
