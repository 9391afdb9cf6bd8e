//! The one watch cache: the state of every watch, and an index for each thing that watches feed.

mod children;
mod inputs;
mod metadata;
mod preparations;
mod watches;

pub(crate) use watches::{Cache, Dependents, WatchKey, WatchState};
