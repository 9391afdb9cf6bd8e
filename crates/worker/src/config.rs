//! A worker's settings.

use std::path::PathBuf;

use fleetward_api::{Security, client::Address};
use fleetward_driver::Drivers;
use fleetward_model::WorkerName;
use secrecy::SecretString;

/// How a worker is set up.
pub struct Config {
    /// The worker's name, which no other running worker may have.
    pub name: WorkerName,
    /// This release's version.
    pub version: String,
    /// Where the hub listens.
    pub hub: Address,
    /// What the hub asks of a worker that joins.
    pub join_token: SecretString,
    /// How its listeners and its stream to the hub are protected.
    pub security: Security,
    /// The drivers that the hub can ask for.
    pub drivers: Drivers,
    /// The `helm` to run, if not the one on `PATH`.
    pub helm: Option<PathBuf>,
}
