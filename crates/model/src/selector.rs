//! How callers select clusters and instances.

use std::{collections::BTreeSet, fmt, sync::Arc};

use wildmatch::WildMatch;

use crate::{
    ClusterName, InstanceKey, TenantName,
    labels::{InvalidSelector, KnownLabels, LabelSelector},
};

/// Picks instances by their key and tenant. An empty field matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// The cluster's name, or a glob.
    pub cluster: String,
    /// A label selector for the cluster.
    pub cluster_selector: String,
    /// The clusters that a glob or a label selector stands for. Until they are
    /// [resolved](Self::resolve), these match none.
    pub resolved: Option<Arc<BTreeSet<ClusterName>>>,
    /// The kind, in any letter case.
    pub kind: String,
    /// The namespace.
    pub namespace: String,
    /// The resource's name.
    pub name: String,
    /// The tenant's name.
    pub tenant: String,
}

impl From<&InstanceKey> for Selector {
    fn from(key: &InstanceKey) -> Self {
        Self {
            cluster: key.cluster.to_string(),
            kind: key.kind.to_string(),
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            ..Self::default()
        }
    }
}

/// Why a selector stands for no set of clusters.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unresolved {
    /// Its label selector is not one.
    #[error("the label selector is not valid: {0}")]
    Invalid(#[from] InvalidSelector),
    /// It names a cluster that does not exist.
    #[error("there is no cluster named {0:?}")]
    UnknownName(String),
    /// No cluster matches these filters.
    #[error("nothing matches {0}")]
    NoMatch(String),
    /// This cluster may match, and its labels are not known for this reason.
    #[error("the labels of cluster {0} are not known: {1}")]
    UnknownLabels(ClusterName, String),
}

impl Selector {
    /// Selects clusters, and all their instances.
    pub fn of_clusters(cluster: &str, cluster_selector: &str) -> Self {
        Self {
            cluster: cluster.into(),
            cluster_selector: cluster_selector.into(),
            ..Self::default()
        }
    }

    /// Works out which of `clusters` it selects. Filters that leave none are most likely a slip.
    pub fn resolve(self, clusters: &[(&ClusterName, &KnownLabels)]) -> Result<Self, Unresolved> {
        let wanted: LabelSelector = self.cluster_selector.parse()?;
        // Whatever characters it has, a cluster's own name selects no other.
        let is_name = clusters.iter().any(|it| it.0.as_str() == self.cluster);
        if (is_name || self.cluster.is_empty()) && self.cluster_selector.is_empty() {
            return Ok(self);
        }
        let is_glob = !is_name && self.cluster.contains(['*', '?']);
        if !(is_name || is_glob || self.cluster.is_empty()) {
            return Err(Unresolved::UnknownName(self.cluster));
        }
        let (glob, mut chosen) = (WildMatch::new(&self.cluster), BTreeSet::new());
        for &(name, labels) in clusters {
            let is_named =
                allows(&self.cluster, name.as_str()) || (is_glob && glob.matches(name.as_str()));
            let is_chosen = match labels {
                _ if !is_named || wanted.is_everything() => is_named,
                Ok(labels) => wanted.matches(labels),
                Err(why) => return Err(Unresolved::UnknownLabels(name.clone(), why.clone())),
            };
            chosen.extend(is_chosen.then(|| name.clone()));
        }
        if chosen.is_empty() {
            let filters = Self::of_clusters(&self.cluster, &self.cluster_selector);
            return Err(Unresolved::NoMatch(filters.to_string()));
        }
        Ok(Self {
            resolved: Some(chosen.into()),
            ..self
        })
    }

    /// Whether it selects `cluster`.
    pub fn has_cluster(&self, cluster: &ClusterName) -> bool {
        match &self.resolved {
            Some(chosen) => chosen.contains(cluster),
            None => self.cluster_selector.is_empty() && allows(&self.cluster, cluster.as_str()),
        }
    }

    /// Whether an instance of `tenant` matches every field that is set.
    pub fn matches(&self, key: &InstanceKey, tenant: &TenantName) -> bool {
        self.covers(&key.cluster, &key.kind)
            && allows(&self.namespace, &key.namespace)
            && allows(&self.name, &key.name)
            && allows(&self.tenant, tenant.as_str())
    }

    /// Whether an instance of `kind` in `cluster` could match.
    pub fn covers(&self, cluster: &ClusterName, kind: &str) -> bool {
        self.has_cluster(cluster) && (self.kind.is_empty() || self.kind.eq_ignore_ascii_case(kind))
    }
}

fn allows(wanted: &str, actual: &str) -> bool {
    wanted.is_empty() || wanted == actual
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [
            ("cluster", &self.cluster),
            ("cluster labels", &self.cluster_selector),
            ("kind", &self.kind),
            ("namespace", &self.namespace),
            ("name", &self.name),
            ("tenant", &self.tenant),
        ];
        let set: Vec<String> = fields
            .iter()
            .filter(|(field, value)| !(value.is_empty() || (*field == "cluster" && *value == "*")))
            .map(|(field, value)| format!("{field} {value:?}"))
            .collect();
        f.write_str(&if set.is_empty() {
            "any name".into()
        } else {
            set.join(", ")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_needs_every_field_that_is_set() {
        let key = InstanceKey::new("east".into(), "Jaeger", "shop", "traces");
        let selector = Selector {
            kind: "jaeger".into(),
            namespace: "shop".into(),
            ..Selector::default()
        };
        assert!(selector.matches(&key, &"retail".into()));
        assert!(
            !Selector {
                name: "Traces".into(),
                ..selector.clone()
            }
            .matches(&key, &"retail".into())
        );
        assert!(
            !Selector {
                tenant: "payments".into(),
                ..selector.clone()
            }
            .matches(&key, &"retail".into())
        );
        assert_eq!(selector.to_string(), r#"kind "jaeger", namespace "shop""#);
    }

    fn chosen(cluster: &str, labels: &str) -> Result<String, String> {
        let env = |value: &str| Ok(Arc::new([("env".into(), value.into())].into()));
        let fleet = [
            ("prod-eu".into(), env("prod")),
            ("prod-?s".into(), env("prod")),
            ("prod-us".into(), env("canary")),
            ("test".into(), Err("no answer".into())),
        ];
        let fleet: Vec<_> = fleet.iter().map(|(name, labels)| (name, labels)).collect();
        let selector = Selector::of_clusters(cluster, labels)
            .resolve(&fleet)
            .map_err(|it| it.to_string())?;
        let names = fleet.iter().filter(|it| selector.has_cluster(it.0));
        Ok(names.map(|it| it.0.as_str()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn globs_and_labels_choose_clusters_and_a_name_chooses_one() {
        for (cluster, labels, expected) in [
            ("", "", "prod-eu prod-?s prod-us test"),
            ("*", "*", "prod-eu prod-?s prod-us test"),
            ("*-?u", "", "prod-eu"),
            ("prod-?s", "", "prod-?s"),
            ("prod-?s", "env", "prod-?s"),
            ("prod-*", "env!=prod", "prod-us"),
        ] {
            assert_eq!(
                chosen(cluster, labels).as_deref(),
                Ok(expected),
                "{cluster} {labels}"
            );
        }
    }

    #[test]
    fn a_selection_that_is_empty_or_in_doubt_is_an_error() {
        for (cluster, labels, expected) in [
            ("prod", "", r#"there is no cluster named "prod""#),
            ("dev-*", "", r#"nothing matches cluster "dev-*""#),
            (
                "prod-eu",
                "env=dev",
                r#"nothing matches cluster "prod-eu", cluster labels "env=dev""#,
            ),
            (
                "",
                "env!=prod",
                "the labels of cluster test are not known: no answer",
            ),
        ] {
            assert_eq!(chosen(cluster, labels), Err(expected.into()));
        }
        assert!(!Selector::of_clusters("", "env").has_cluster(&"prod-eu".into()));
    }
}
