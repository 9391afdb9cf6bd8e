//! The demo's clusters, and the hub that manages them.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use fleetward_api::{Security, client::Address};
use fleetward_cluster::{kubeconfig::Source, sources::Sources};
use fleetward_model::ClusterName;
use fleetward_rollout::Home;
use fleetward_sandbox::Sandbox;
use humantime::parse_duration;
use serde_json::json;

use crate::{
    VERSION, clusters::DEFAULT_FLEET, commands::hub::DEFAULT_WORKER_TIMEOUT, drivers, token,
};

/// Where the parts of a running demo are.
pub struct LocalFleet {
    pub sandbox: Sandbox,
    pub hub: Address,
    pub http: Address,
    pub join_token_file: PathBuf,
    /// The URL of its Helm repository, unless there is no `helm`.
    pub repository: Option<String>,
}

impl LocalFleet {
    /// The first cluster is the home, and is labelled as staging. The others are production.
    pub fn hub_config(&self, security: Security) -> Result<fleetward_hub::Config> {
        let (files, labels) = (
            Source::Directory(self.sandbox.kubeconfig_dir().into()),
            self.sandbox.dir().join("labels.yaml"),
        );
        let first = ClusterName::from(self.sandbox.clusters()[0].name());
        let rules = json!({ "clusters": [{ "name": "*", "labels": { "env": "prod" } }, { "name": first, "labels": { "env": "staging" } }] });
        fs::write(&labels, rules.to_string()).context("cannot write the clusters' labels")?;
        let home = Home {
            context: files.context_of(&first)?,
            member: Some(first),
        };
        Ok(fleetward_hub::Config {
            tenants: fleetward_hub::Tenants::default(),
            security,
            fleet: DEFAULT_FLEET.into(),
            version: VERSION.into(),
            sources: Sources {
                labels: Some(labels),
                ..files.into()
            },
            drivers: drivers::all(),
            driver_settings: fleetward_driver::DriverSettings::default(),
            manage_existing: false,
            join_token: token::read_or_generate(&self.join_token_file)?,
            worker_timeout: parse_duration(DEFAULT_WORKER_TIMEOUT)?,
            home: Some(home),
            trusted_namespaces: Vec::new(),
            election: None,
        })
    }
}
