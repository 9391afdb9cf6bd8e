//! Runs drivers against live clusters: one [`Engine`] reconciles some slots of one cluster.
//!
//! The reconcile loop is in `fleetward-driver`. This crate gives it a port to an API server, a cache
//! that watches fill, and a queue that says which instance is next.

mod access;
mod apply;
mod assignment;
mod background;
mod backup;
mod cache;
mod caution;
mod companion;
mod definition;
mod describe;
mod diff;
mod dispatch;
mod draft;
mod dry_run;
mod engine;
mod events;
mod gate;
mod hand_back;
mod history;
mod in_flight;
mod instances;
mod job;
mod kept;
mod limiter;
mod live;
mod meters;
mod pool;
mod prepare;
mod preview;
mod reachability;
mod readoption;
mod reads;
mod reconcile;
mod records;
mod repair_backoff;
mod restore;
mod retry;
mod shard;
mod shared;
mod since;
mod slot_updates;
mod slot_watch;
mod span;

/// What an [`Engine`] tells of an instance, for `fleetward describe` and `fleetward diff`.
pub mod inspect {
    pub use crate::{
        describe::{DescribedChild, Description, Presence},
        diff::{ObjectDiff, Operation},
        draft::Draft,
        history::{History, Reconciled},
        preview::Preview,
    };
}

pub use engine::Engine;
pub use in_flight::InFlight;
pub use job::Resynced;
pub use pool::Pool;
pub use shared::Settings;
