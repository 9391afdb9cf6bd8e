//! The driver's behaviour, against the in-memory cluster.

#![allow(
    clippy::unwrap_used,
    reason = "a test's helpers fail as the test would"
)]

mod certificates;
mod elasticsearch;
mod examples;
mod generated;
mod jaeger_2;
mod jobs;
mod networking;
mod openshift;
mod outline;
mod refusals;
mod rig;
mod sidecars;
mod size;
mod status;
mod storage_settings;
mod stores;
mod streaming;
mod updates;
mod workloads;
