//! Finds kinds in the wrong letter case. A cluster would refuse such an object, and here it would
//! pass for one of another kind, which no driver looks for.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use fleetward_driver::Drivers;
use serde_json::Value;

use crate::output;

/// Those of Kubernetes that drivers read, or that packages commonly hold.
const BUILT_IN: &str = "\
    APIService ClusterRole ClusterRoleBinding ConfigMap CronJob CustomResourceDefinition DaemonSet \
    Deployment HorizontalPodAutoscaler Ingress IngressClass Job LimitRange List \
    MutatingWebhookConfiguration Namespace NetworkPolicy PersistentVolume PersistentVolumeClaim Pod \
    PodDisruptionBudget PriorityClass ReplicaSet ResourceQuota Role RoleBinding Secret Service \
    ServiceAccount StatefulSet StorageClass ValidatingWebhookConfiguration";

/// The right spellings of kinds, by their lower-case form.
pub struct Spellings {
    of_drivers: BTreeMap<String, String>,
    built_in: BTreeMap<String, String>,
}

impl Spellings {
    pub fn new(drivers: &Drivers) -> Self {
        let entry = |kind: &str| (kind.to_lowercase(), kind.to_owned());
        let crds = drivers.crds();
        let kinds = crds.iter().map(|crd| &crd["spec"]["names"]["kind"]);
        Self {
            of_drivers: kinds.filter_map(Value::as_str).map(entry).collect(),
            built_in: BUILT_IN.split(' ').map(entry).collect(),
        }
    }

    /// Refuses `object` if its kind is a known one misspelt, and warns if it only looks misspelt.
    pub fn check(&self, object: &Value, place: &str) -> Result<()> {
        let written = object["kind"].as_str().unwrap_or_default();
        let bare = written.trim_matches(|c: char| !c.is_alphanumeric());
        let bare = bare.to_lowercase();
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let is_built_in = !api_version.contains('.') || api_version.contains(".k8s.io/");
        let built_in = self.built_in.get(&bare).filter(|_| is_built_in);
        match self.of_drivers.get(&bare).or(built_in) {
            Some(kind) if kind != written => {
                let problem = format!("{place}: kind: {written:?} must be written {kind}");
                bail!(output::printable(&problem));
            }
            None if written.starts_with(char::is_lowercase) => output::warn(format_args!(
                "{place}: kind: {written:?} should begin with a capital"
            )),
            _ => {}
        }
        Ok(())
    }
}
