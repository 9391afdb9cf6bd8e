//! The task that owns one cluster's state, and its parts.

mod assignments;
mod connection;
mod holdings;
mod instance_watch;
mod moves;
mod problem;
mod refresh;
mod task;
mod unreachable;

pub(crate) use task::start;
