//! The HTTP proxy that a cluster asks for its pods to be given.
//!
//! It is the cluster's setting and never the worker's environment, which may hold the password of
//! another network's proxy and differs from worker to worker.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Context, Halt, MetadataQuery, query::pod_proxy_settings};

const VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

impl Context<'_> {
    /// The proxy variables that pods get in this cluster. Most clusters have none.
    pub fn pod_proxy(&self) -> Result<BTreeMap<&'static str, String>, Halt> {
        // An input alone would have every worker watch all of the cluster's ConfigMaps.
        let query = MetadataQuery::of_one(pod_proxy_settings());
        if self.metadata_query(query)?.is_empty() {
            return Ok(BTreeMap::new());
        }
        let found = self.input(pod_proxy_settings())?;
        let settings: Value = found.and_then(|it| it.decode().ok()).unwrap_or_default();
        let given = |name| {
            let value = settings["data"][name].as_str()?.trim();
            (!value.is_empty()).then(|| (name, value.to_owned()))
        };
        Ok(VARIABLES.into_iter().filter_map(given).collect())
    }
}
