//! The demo's clusters, and the hub that manages them.

use std::path::PathBuf;

use anyhow::Result;
use fleetward_api::{Security, client::Address};
use fleetward_cluster::kubeconfig::Source;
use fleetward_sandbox::Sandbox;
use humantime::parse_duration;

use crate::{
    VERSION, clusters::DEFAULT_FLEET, commands::hub::DEFAULT_WORKER_TIMEOUT, drivers, token,
};

/// Where the parts of a running demo are.
pub struct LocalFleet {
    pub sandbox: Sandbox,
    pub hub: Address,
    pub http: Address,
    pub join_token_file: PathBuf,
}

impl LocalFleet {
    pub fn hub_config(&self, security: Security) -> Result<fleetward_hub::Config> {
        Ok(fleetward_hub::Config {
            tenants: fleetward_hub::Tenants::default(),
            security,
            fleet: DEFAULT_FLEET.into(),
            version: VERSION.into(),
            sources: Source::Directory(self.sandbox.kubeconfig_dir().into()).into(),
            drivers: drivers::all(),
            manage_existing: false,
            join_token: token::read_or_generate(&self.join_token_file)?,
            worker_timeout: parse_duration(DEFAULT_WORKER_TIMEOUT)?,
            election: None,
        })
    }
}
