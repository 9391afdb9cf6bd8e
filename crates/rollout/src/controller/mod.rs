//! Runs the planner for every rollout in the home, with a task for each.

mod deliver;
mod error;
mod inputs;
mod inquiries;
mod observe;
mod preview;
mod publish;
mod resolve;
mod rollouts;
mod session;
mod set;
mod store;
mod task;

pub use self::{
    error::Error,
    preview::{Draft, Preview},
    publish::Rollout,
    rollouts::Controller,
    session::{Home, Key, Members},
};
