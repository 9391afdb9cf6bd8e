//! Names the objects that a driver reads.

use fleetward_model::{GroupKind, ObjectRef};

/// Every served group version has one of these, named `<version>.<group>`.
pub(crate) const API_SERVICE: GroupKind = GroupKind::new("apiregistration.k8s.io", "APIService");

/// Objects that a driver reads, in the version that the cluster prefers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    /// Their kind.
    pub kind: GroupKind,
    /// `None` for every namespace, or a cluster-scoped kind.
    pub namespace: Option<String>,
    /// `None` for every name.
    pub name: Option<String>,
}

impl From<ObjectRef> for Query {
    fn from(object: ObjectRef) -> Self {
        Self {
            kind: object.kind,
            namespace: object.namespace,
            name: Some(object.name),
        }
    }
}

impl Query {
    /// Whether the answer includes `object`.
    pub(crate) fn finds(&self, object: &ObjectRef) -> bool {
        self.kind == object.kind
            && (self.name.is_none() && self.namespace.is_none()
                || self.namespace == object.namespace)
            && self.name.as_ref().is_none_or(|name| *name == object.name)
    }

    /// Finds all of `kind` in `namespace`, or anywhere.
    pub fn all(kind: GroupKind, namespace: Option<&str>) -> Self {
        Self {
            kind,
            namespace: namespace.map(Into::into),
            name: None,
        }
    }

    /// The queries whose answer includes `object`.
    pub fn matching(object: ObjectRef) -> [Self; 3] {
        let in_namespace = Self::all(object.kind.clone(), object.namespace.as_deref());
        let anywhere = Self::all(object.kind.clone(), None);
        [object.into(), in_namespace, anywhere]
    }
}

pub(crate) fn api_service(group: &str, version: &str) -> ObjectRef {
    API_SERVICE.object(None, &format!("{version}.{group}"))
}

/// The ConfigMap with the proxy variables of a cluster's pods. Every tenant's instances may read it.
pub(crate) fn pod_proxy_settings() -> ObjectRef {
    GroupKind::new("", "ConfigMap").object(Some(fleetward_model::NAMESPACE), "pod-proxy")
}
