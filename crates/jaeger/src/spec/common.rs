//! The fields that appear at the top level and in most blocks, and how the levels merge.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::core::v1::{
        Affinity, LocalObjectReference, PodSecurityContext, Probe, SecurityContext, Toleration,
        Volume, VolumeMount,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::Text;
use crate::{StringMap, names};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Common {
    #[serde(deserialize_with = "labels")]
    pub labels: StringMap,
    #[serde(deserialize_with = "annotations")]
    pub annotations: StringMap,
    pub resources: Resources,
    pub volumes: Vec<Volume>,
    pub volume_mounts: Vec<VolumeMount>,
    pub image_pull_secrets: Vec<LocalObjectReference>,
    pub tolerations: Vec<Toleration>,
    pub affinity: Option<Affinity>,
    pub security_context: Option<PodSecurityContext>,
    pub container_security_context: Option<SecurityContext>,
    pub liveness_probe: Option<Probe>,
    #[serde(deserialize_with = "pull_policy")]
    pub image_pull_policy: Text,
    pub service_account: Text,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Resources {
    #[serde(deserialize_with = "quantities")]
    pub limits: BTreeMap<String, Quantity>,
    #[serde(deserialize_with = "quantities")]
    pub requests: BTreeMap<String, Quantity>,
}

impl Common {
    /// A block's fields, completed from the top level's.
    pub fn over(&self, top: &Self) -> Self {
        let volumes = self.volumes.iter().chain(&top.volumes);
        let mounts = self.volume_mounts.iter().chain(&top.volume_mounts);
        let mounts = first_of_each(mounts, |mount| &mount.name);
        let pull_secrets = [&self.image_pull_secrets[..], &top.image_pull_secrets].concat();
        Self {
            labels: per_key(&self.labels, &top.labels),
            annotations: per_key(&self.annotations, &top.annotations),
            resources: Resources {
                limits: per_key(&self.resources.limits, &top.resources.limits),
                requests: per_key(&self.resources.requests, &top.resources.requests),
            },
            volumes: first_of_each(volumes, |volume| &volume.name),
            volume_mounts: first_of_each(&mounts, |mount| &mount.mount_path),
            image_pull_secrets: first_of_each(&pull_secrets, |secret| &secret.name),
            tolerations: [&self.tolerations[..], &top.tolerations].concat(),
            affinity: first_set([&self.affinity, &top.affinity]),
            security_context: first_set([&self.security_context, &top.security_context]),
            container_security_context: first_set([
                &self.container_security_context,
                &top.container_security_context,
            ]),
            liveness_probe: self.liveness_probe.clone(),
            image_pull_policy: self.image_pull_policy.over(&top.image_pull_policy),
            service_account: self.service_account.over(&top.service_account),
        }
    }

    /// The block's fields with nothing from the top level, and no list entry twice.
    pub fn alone(&self) -> Self {
        self.over(&Self::default())
    }
}

/// `items` in order, without those whose key has come before.
pub fn first_of_each<'a, T: Clone + 'a>(
    items: impl IntoIterator<Item = &'a T>,
    key: impl Fn(&'a T) -> &'a String,
) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items
        .into_iter()
        .filter(|item| seen.insert(key(item)))
        .cloned()
        .collect()
}

fn first_set<T: Clone>(choices: [&Option<T>; 2]) -> Option<T> {
    choices.into_iter().find_map(Clone::clone)
}

/// The entries of `own`, completed from `top`.
pub fn per_key<T: Clone>(
    own: &BTreeMap<String, T>,
    top: &BTreeMap<String, T>,
) -> BTreeMap<String, T> {
    top.clone().into_iter().chain(own.clone()).collect()
}

fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StringMap, D::Error> {
    checked(deserializer, "label", |key, value: &String| {
        names::is_label_key(key) && names::is_label_value(value)
    })
}

fn annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StringMap, D::Error> {
    checked(deserializer, "annotation", |key, _| {
        names::is_label_key(&key.to_ascii_lowercase())
    })
}

fn pull_policy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    let text = Text::deserialize(deserializer)?;
    let choice = text.one_of("", &["Always", "IfNotPresent", "Never"]);
    choice.map_err(|invalid| D::Error::custom(invalid.problem))?;
    Ok(text)
}

fn quantities<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Quantity>, D::Error> {
    const UNITS: [&str; 15] = [
        "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei",
    ];
    checked(deserializer, "quantity", |_, Quantity(text)| {
        let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit));
        number.unwrap_or(text).parse().is_ok_and(f64::is_finite)
    })
}

/// Decodes a map in which every entry must be a valid `what`.
fn checked<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    what: &str,
    is_valid: impl Fn(&str, &T) -> bool,
) -> Result<BTreeMap<String, T>, D::Error> {
    let map = BTreeMap::<String, T>::deserialize(deserializer)?;
    match map.iter().find(|(key, value)| !is_valid(key, value)) {
        Some((key, _)) => Err(D::Error::custom(format!(
            "the entry {key:?} is not a valid {what}"
        ))),
        None => Ok(map),
    }
}
