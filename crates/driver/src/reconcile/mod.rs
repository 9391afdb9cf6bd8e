//! The one reconcile loop, and the port through which it reaches a cluster.
//!
//! `fleetward run` gives it a live cluster, `diff` a dry run of one, and `render` and the drivers'
//! tests an [`InMemoryCluster`](crate::InMemoryCluster).

mod changes;
mod io;
mod run;

pub use changes::{Change, ChangeSet, Effect, Repair};
pub use io::{ClusterIo, Interrupt, Loaded, Observation, StagedRecord, Written};
pub use run::{Reconcile, guarded, secrets_of};
