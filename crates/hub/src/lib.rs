//! Fleetward's hub: places slots, hands out and revokes credentials, and serves the fleet API.
//!
//! It never reconciles, and keeps nothing on disk: all that it must not forget is in the clusters'
//! ledgers. Each cluster has a task of its own, so one that is down holds up no other.

mod cluster_task;
mod config;
mod deaths;
mod election;
mod gateway;
mod hub;
mod leader;
mod metrics;
mod panics;
mod placer;
mod quota;
mod rollouts;
mod rpc;
mod run;
mod sources;
mod state;
mod tenants;
mod worker_stream;

pub use self::{
    config::{Config, Election},
    gateway::{Gateway, Transport},
    hub::{Error, Hub},
    metrics::Metrics,
    tenants::{Tenants, TenantsError},
};
