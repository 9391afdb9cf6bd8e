//! Names of kinds and objects.
//!
//! Identity leaves the API version out: `autoscaling/v1` and `autoscaling/v2` are two views of one
//! object, and a stored name must outlive the version that it was written under.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

/// A kind of object, in any version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    /// Empty for the core group.
    pub group: Cow<'static, str>,
    /// The kind's name, such as `Deployment`.
    pub kind: Cow<'static, str>,
}

impl GroupKind {
    /// The kind `kind` of the API group `group`.
    pub const fn new(group: &'static str, kind: &'static str) -> Self {
        Self {
            group: Cow::Borrowed(group),
            kind: Cow::Borrowed(kind),
        }
    }

    /// Likewise, for names that are only known at run time.
    pub fn named(group: &str, kind: &str) -> Self {
        let (group, kind) = (group.to_owned().into(), kind.to_owned().into());
        Self { group, kind }
    }

    /// The kind that a manifest's `apiVersion` and `kind` name.
    pub fn from_api_version(api_version: &str, kind: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self::named(group, kind)
    }

    /// Names an object of this kind. `namespace` is `None` for a cluster-scoped one.
    pub fn object(self, namespace: Option<&str>, name: &str) -> ObjectRef {
        ObjectRef {
            kind: self,
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.group {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// Names one object in a cluster. Stored as `group/Kind/namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ObjectRef {
    /// The object's kind.
    pub kind: GroupKind,
    /// `None` for a cluster-scoped object.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind.kind, self.name),
            None => write!(f, "{} {}", self.kind.kind, self.name),
        }
    }
}

impl From<ObjectRef> for String {
    fn from(object: ObjectRef) -> Self {
        let GroupKind { group, kind } = object.kind;
        let namespace = object.namespace.unwrap_or_default();
        format!("{group}/{kind}/{namespace}/{}", object.name)
    }
}

impl TryFrom<String> for ObjectRef {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let [group, kind, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else {
            return Err("expected group/Kind/namespace/name");
        };
        let namespace = Some(namespace).filter(|it| !it.is_empty());
        Ok(GroupKind::named(group, kind).object(namespace, name))
    }
}

/// A kind as an API server serves it: enough to build its URLs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// The kind.
    pub kind: GroupKind,
    /// The version to speak, such as `v1`.
    pub version: Cow<'static, str>,
    /// The kind's name in URLs, such as `deployments`.
    pub plural: Cow<'static, str>,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
}

impl Resource {
    /// A kind whose objects live in namespaces.
    pub const fn namespaced(kind: GroupKind, version: &'static str, plural: &'static str) -> Self {
        Self {
            kind,
            version: Cow::Borrowed(version),
            plural: Cow::Borrowed(plural),
            namespaced: true,
        }
    }

    /// A kind whose objects belong to the whole cluster.
    pub const fn cluster_scoped(
        kind: GroupKind,
        version: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            kind,
            version: Cow::Borrowed(version),
            plural: Cow::Borrowed(plural),
            namespaced: false,
        }
    }

    /// The `apiVersion` of its objects.
    pub fn api_version(&self) -> String {
        match &*self.kind.group {
            "" => self.version.to_string(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// `plural.group`, as RBAC messages and a CRD's name spell it.
    pub fn qualified_name(&self) -> String {
        match &*self.kind.group {
            "" => self.plural.to_string(),
            group => format!("{}.{group}", self.plural),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_survive_their_stored_form() {
        let service = GroupKind::from_api_version("v1", "Service").object(Some("shop"), "query");
        let role = GroupKind::from_api_version("rbac.authorization.k8s.io/v1", "ClusterRole")
            .object(None, "system:reader");
        let stored =
            r#"["/Service/shop/query","rbac.authorization.k8s.io/ClusterRole//system:reader"]"#;
        assert_eq!(serde_json::to_string(&[&service, &role]).unwrap(), stored);
        assert_eq!(
            serde_json::from_str::<Vec<ObjectRef>>(stored).unwrap(),
            [service, role]
        );
        assert!(serde_json::from_str::<ObjectRef>(r#""Service/query""#).is_err());
    }
}
