//! Fleetward's worker: reconciles the shard that the hub gives it.
//!
//! A worker never sees a kubeconfig. For each cluster where it owns slots, the hub sends it an
//! address and a short-lived token, and it runs one engine there. It keeps doing so while the hub
//! is down.

mod config;
mod engines;
mod error;

mod inspect;
mod link;
mod metrics;
mod resync;
mod service;
mod shared;
mod worker;

pub use self::{config::Config, error::Error, metrics::Metrics, worker::Worker};
