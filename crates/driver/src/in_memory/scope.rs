//! Guesses whether a kind has namespaces.

/// Guesses, where there is no cluster to ask, whether objects of the kind named `kind` live in
/// namespaces.
pub fn looks_namespaced(kind: &str) -> bool {
    const CLUSTER_SCOPED: &[&str] = &[
        "APIService",
        "CSIDriver",
        "CustomResourceDefinition",
        "FlowSchema",
        "Namespace",
        "Node",
        "PersistentVolume",
        "PriorityLevelConfiguration",
    ];
    const ENDINGS: &[&str] = &[
        "AdmissionPolicy",
        "AdmissionPolicyBinding",
        "Class",
        "WebhookConfiguration",
    ];
    !(CLUSTER_SCOPED.contains(&kind)
        || kind.starts_with("Cluster")
        || ENDINGS.iter().any(|ending| kind.ends_with(ending)))
}
