//! Fleetward's driver for KUDO's `Instance` resources.
//!
//! `reconcile` holds one decision: `schedule` says which plan runs, `execution` makes a pass over its
//! `tasks`, and between plans the `inventory` repairs drift.

mod api_versions;
mod children;
pub mod client;
mod decorate;
mod dependencies;
mod dependency_hash;
mod driver;
mod execution;
mod health;
mod inventory;
mod kinds;
mod memory;
pub mod package;
mod plans;
mod progress;
mod reconcile;
mod schedule;
mod secrets;
pub mod spec;
mod status;
mod tasks;
pub mod template;
mod version;
pub mod yaml;

pub use driver::Kudo;
