//! What a driver is written against: the [`Driver`] trait, the planner, and the reconcile loop.
//!
//! Nothing here can do I/O. A driver looks at an instance through a [`Context`], and returns what is
//! [`Desired`]. The planner derives the writes, and the [loop](reconcile) hands them to a port.
//!
//! Drivers use what the root exports. The public modules are for the engine, the hub and tests.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/writing-a-driver.md")]
struct WritingADriver;

pub mod action;
pub mod adoption;
mod child;
mod child_state;
pub mod claims;
pub mod conditions;
pub mod confinement;
mod context;
mod decide;
mod desired;
mod driver;
mod drivers;
mod environment;
pub mod fields;
pub mod halt;
mod health;
mod in_memory;
mod instance;
mod invalid;
pub mod listing;
mod locate;
pub mod marks;
mod memo;
mod metadata_query;
mod observed;
mod packed;
pub mod patch;
mod plan;
mod policy;

mod proxy;
mod prune;
mod query;
mod readiness;
pub mod reclaim;
pub mod reconcile;
mod record;
mod running;
mod scaled_by;
mod scaling;
pub mod secrets;
pub mod snapshot;
mod stage;
pub mod steer;
mod string_data;
pub mod unsupported_fields;

pub use child::{Child, encode_string_data, is_volume};
pub use child_state::ChildState;
pub use conditions::Condition;
pub use confinement::{Allowances, EDITABLE_KINDS, EDITORS_RIGHTS, MAX_CHILDREN, Refusal};
pub use context::{Amendment, Context};
pub use desired::{Desired, Prune};
pub use driver::{Driver, KindInfo, Operator, PlanProgress, Unfinished, Upgrades};
pub use drivers::{Drivers, Kind};
pub use environment::is_same_environment;
pub use fleetward_model::{
    Cause, Command, Exit, FIELD_MANAGER, GroupKind, NAMESPACE, Object, ObjectRef, Propagation,
    Reason, Resource, State, artifact, chart, control, crd, decode, digest, gzip, labels,
    manifests, release, rule, text, to_json, yaml,
};
pub use halt::Halt;
pub use health::Health;
pub use in_memory::{InMemoryCluster, Setup, SharedInputs, Tools, looks_namespaced};
pub use instance::Instance;
pub use invalid::Invalid;
pub use metadata_query::{MetadataMatch, MetadataMatches, MetadataQuery};
pub use observed::{Observed, Observer, Precondition, Proof};
pub use policy::{Link, Ownership, Policy, Removal, Takeover, Update, Validation};
pub use query::Query;
pub use readiness::{Blocker, Event, Readiness, Warning, sum_up};
pub use record::Record;
pub use secrets::Secrets;
pub use snapshot::DriverSettings;
pub use stage::{Completion, Stage};
