//! Carries a `FleetRollout` to many clusters, in waves that stop and roll back.
//!
//! | Part | Does | I/O |
//! |---|---|---|
//! | `spec`, `template` | Read a rollout, and say what each cluster gets | No |
//! | `state`, `steer` | What the home stores, and what commands do to it | No |
//! | `plan` | `(state, clusters, now)` to the next state, the writes and a [`View`](view::View) | No |
//! | `controller` | Runs that for each rollout, in the leading hub | Yes |
//!
//! A decision is stored in the home, by compare-and-swap, before any write follows from it. Each write
//! then has as its precondition the very set that the decision saw. So a past leader can do no more
//! than finish what its successor knows to have begun.

mod controller;
mod crd;
mod member;
mod plan;
#[cfg(test)]
mod simulation;
mod spec;
mod state;
mod status;
mod steer;
mod template;
pub mod view;

pub use self::{
    controller::{Controller, Draft, Error, Home, Key, Members, Preview, Rollout},
    crd::crd,
    member::{Access, Cluster, Set, SetMetadata},
    state::{Act, Approval, Gate, Revision},
    steer::{Command, Subject},
};
pub use fleetward_manifests::kinds::{CHART_RELEASE, ROLLOUT, SET};
