//! What the hub's own account must be allowed. `deploy/member/hub-access.yaml` grants exactly this.

use std::fmt;

use fleetward_model::{ApiError, GroupKind, NAMESPACE, Resource};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{NAMESPACES, RBAC, ROLE};
use crate::{ApiServer, ledger, webhooks};

const OWN_ACCESS_REVIEWS: Resource = Resource::cluster_scoped(
    GroupKind::new("authorization.k8s.io", "SelfSubjectAccessReview"),
    "v1",
    "selfsubjectaccessreviews",
);

/// One kind of request that the hub sends.
#[derive(Clone, Debug)]
pub struct Right {
    verb: &'static str,
    group: String,
    /// With its subresource, after a slash.
    resource: String,
    namespace: Option<&'static str>,
    name: Option<String>,
    /// Only commands need it, such as `adopt` and `uninstall`. Reconciling works without.
    pub is_optional: bool,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if let Some(name) = &self.name {
            write!(f, " named {name}")?;
        }
        self.namespace.map_or(Ok(()), |it| write!(f, " in {it}"))
    }
}

/// The objects that some rights are about.
struct Target<'a> {
    group: &'a str,
    resource: &'a str,
    namespace: Option<&'static str>,
    name: Option<&'a str>,
}

fn all<'a>(group: &'a str, resource: &'a str) -> Target<'a> {
    Target {
        group,
        resource,
        namespace: None,
        name: None,
    }
}

/// In Fleetward's own namespace.
fn ours(resource: &str) -> Target<'_> {
    Target {
        namespace: Some(NAMESPACE),
        ..all("", resource)
    }
}

impl<'a> Target<'a> {
    fn named(self, name: &'a str) -> Self {
        let name = Some(name);
        Self { name, ..self }
    }

    /// Each list of verbs is separated by spaces.
    fn rights(&self, required: &'static str, optional: &'static str) -> Vec<Right> {
        let rights = |verbs: &'static str, is_optional| {
            verbs.split_whitespace().map(move |verb| Right {
                verb,
                group: self.group.into(),
                resource: self.resource.into(),
                namespace: self.namespace,
                name: self.name.map(Into::into),
                is_optional,
            })
        };
        rights(required, false)
            .chain(rights(optional, true))
            .collect()
    }
}

fn needed(instances: &[Resource], crds: &[String], has_namespace: bool) -> Vec<Right> {
    let namespace = |name| all("", "namespaces").named(name);
    let mut rights = vec![
        namespace("kube-system").rights("get", ""),
        namespace(NAMESPACE).rights(
            if has_namespace {
                "get"
            } else {
                "get create patch"
            },
            "",
        ),
        all(RBAC, "clusterroles").rights("get", ""),
        all(RBAC, "clusterroles")
            .named(ROLE)
            .rights("create patch escalate bind", "delete"),
        all(RBAC, "clusterrolebindings").rights("get list create patch delete", ""),
        all(RBAC, "roles").rights("get", ""),
        all(RBAC, "rolebindings").rights("list", ""),
        all("authorization.k8s.io", "subjectaccessreviews").rights("create", ""),
        all("authentication.k8s.io", "tokenreviews").rights("create", ""),
        ours("serviceaccounts").rights("list create delete", ""),
        ours("serviceaccounts/token").rights("create", ""),
        ours("configmaps").rights("create", ""),
        ours("configmaps")
            .named(ledger::NAME)
            .rights("get patch", "delete"),
    ];
    for crd in crds {
        let crd = all("apiextensions.k8s.io", "customresourcedefinitions").named(crd);
        rights.push(crd.rights("get create patch", ""));
    }
    for Resource { kind, plural, .. } in instances {
        rights.push(all(&kind.group, plural).rights("list watch", "get patch"));
    }
    for Resource { kind, plural, .. } in &webhooks::CONFIGURATIONS {
        rights.push(all(&kind.group, plural).rights("", "list"));
    }
    rights.concat()
}

/// The rights that the account behind `api` lacks, for a hub that serves these kinds of instances
/// and installs the CRDs of these names.
pub async fn missing_rights(
    api: &ApiServer,
    instances: &[Resource],
    crds: &[String],
) -> Result<Vec<Right>, ApiError> {
    let has_namespace = !matches!(api.get(&NAMESPACES, None, NAMESPACE).await, Ok(None));
    let review = |right: Right| async move {
        let whole = &*right.resource;
        let (resource, subresource) = whole.split_once('/').unwrap_or((whole, ""));
        let question = json!({ "spec": { "resourceAttributes": {
            "verb": right.verb, "group": right.group, "resource": resource,
            "subresource": subresource, "namespace": right.namespace, "name": right.name,
        } } });
        let answer: Value = api.create(&OWN_ACCESS_REVIEWS, None, &question).await?;
        Ok::<_, ApiError>((answer["status"]["allowed"] != true).then_some(right))
    };
    let reviews = needed(instances, crds, has_namespace)
        .into_iter()
        .map(review);
    Ok(try_join_all(reviews).await?.into_iter().flatten().collect())
}
