//! The HTTP proxy that a cluster asks for its pods to be given.
//!
//! It is the cluster's setting and never the worker's environment, which may hold the password of
//! another network's proxy and differs from worker to worker.

use std::collections::BTreeMap;

use fleetward_model::{GroupKind, NAMESPACE, ObjectRef};
use serde_json::Value;

use crate::{Context, Halt, Survey};

const VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

/// The ConfigMap that holds the variables. Every tenant's instances may read it.
pub(super) fn settings() -> ObjectRef {
    GroupKind::new("", "ConfigMap").object(Some(NAMESPACE), "pod-proxy")
}

impl Context<'_> {
    /// The proxy variables that pods get in this cluster. Most clusters have none.
    pub fn pod_proxy(&self) -> Result<BTreeMap<&'static str, String>, Halt> {
        // An input alone would have every worker watch all of the cluster's ConfigMaps.
        if self.survey(Survey::of_one(settings()))?.is_empty() {
            return Ok(BTreeMap::new());
        }
        let found = self.input(settings())?;
        let settings: Value = found.and_then(|it| it.decode().ok()).unwrap_or_default();
        let given = |name| {
            let value = settings["data"][name].as_str()?.trim();
            (!value.is_empty()).then(|| (name, value.to_owned()))
        };
        Ok(VARIABLES.into_iter().filter_map(given).collect())
    }
}
