//! The rule of what a tenant's instance may touch.
//!
//! Places and kinds are judged by their names, so a refusal tells nothing of what exists beyond the
//! tenant.

mod admit;
mod contents;
mod node_access;
mod roles;

use std::{fmt::Display, sync::Arc};

pub use admit::MAX_CHILDREN;
use fleetward_model::{
    ClusterName, GroupKind, ObjectRef, Reason, State,
    artifact::{self, Location},
    tenancy::{DEFAULT_TENANT, Reach, Tenancy, Tenant},
};

pub use self::roles::EDITORS_RIGHTS;
use self::roles::{ROLE, ROLE_BINDING};
use crate::{Instance, MetadataMatches, Observed, Query, Readiness, query::API_SERVICE};

const NAMESPACE: GroupKind = GroupKind::new("", "Namespace");

/// The kinds that Kubernetes' own ClusterRole `edit` may write, apart from Events. Endpoints and
/// `EndpointSlices` are not among them, since they can steer traffic into other namespaces.
pub const EDITABLE_KINDS: &[GroupKind] = &[
    GroupKind::new("", "ConfigMap"),
    GroupKind::new("", "PersistentVolumeClaim"),
    GroupKind::new("", "Pod"),
    GroupKind::new("", "ReplicationController"),
    GroupKind::new("", "Secret"),
    GroupKind::new("", "Service"),
    GroupKind::new("", "ServiceAccount"),
    GroupKind::new("apps", "DaemonSet"),
    GroupKind::new("apps", "Deployment"),
    GroupKind::new("apps", "ReplicaSet"),
    GroupKind::new("apps", "StatefulSet"),
    GroupKind::new("autoscaling", "HorizontalPodAutoscaler"),
    GroupKind::new("batch", "CronJob"),
    GroupKind::new("batch", "Job"),
    GroupKind::new("coordination.k8s.io", "Lease"),
    GroupKind::new("networking.k8s.io", "Ingress"),
    GroupKind::new("networking.k8s.io", "NetworkPolicy"),
    GroupKind::new("policy", "PodDisruptionBudget"),
    GroupKind::new("resource.k8s.io", "ResourceClaim"),
    GroupKind::new("resource.k8s.io", "ResourceClaimTemplate"),
];

/// Allowed besides those, as far as their [`contents`] stay within an editor's rights.
const GRANTS: &[GroupKind] = &[ROLE, ROLE_BINDING];

/// What `clusterScoped` adds. None of them grants a permission or intercepts requests.
const PLAIN_CLUSTER_KINDS: &[GroupKind] = &[
    NAMESPACE,
    GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition"),
    GroupKind::new("networking.k8s.io", "IngressClass"),
    GroupKind::new("node.k8s.io", "RuntimeClass"),
    GroupKind::new("scheduling.k8s.io", "PriorityClass"),
    GroupKind::new("storage.k8s.io", "StorageClass"),
];

/// What a driver's instances need beyond an editor's rights, and can safely be given.
#[derive(Clone, Debug, Default)]
pub struct Allowances {
    /// Further kinds of children. The driver must not let a spec make one of them grant anything.
    /// Those without namespaces still take `clusterScoped`.
    pub children: Vec<GroupKind>,
    /// Cluster-scoped kinds that the driver reads of its own accord. They are read as the worker,
    /// so no spec may choose which, or have them shown.
    pub facts: Vec<GroupKind>,
}

/// Why an instance is not served. Its children are left as they are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub(super) reason: Reason,
    pub(super) message: String,
}

impl From<Refusal> for Readiness {
    fn from(refusal: Refusal) -> Self {
        Self::new(State::Failed, refusal.reason, refusal.message)
    }
}

/// The bounds of one instance. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct Confinement(Option<Arc<Bounds>>);

#[derive(Debug)]
struct Bounds {
    tenancy: Arc<Tenancy>,
    tenant: Tenant,
    cluster: ClusterName,
    /// The instance's namespace.
    home: String,
    allowances: Allowances,
}

impl Confinement {
    /// For an instance in the namespace `home` of `cluster`.
    pub fn new(
        tenancy: &Arc<Tenancy>,
        cluster: &ClusterName,
        home: &str,
        allowances: Allowances,
    ) -> Self {
        Self(Some(Arc::new(Bounds {
            tenancy: tenancy.clone(),
            tenant: tenancy.tenant_at(cluster, home).clone(),
            cluster: cluster.clone(),
            home: home.into(),
            allowances,
        })))
    }

    fn bounds(&self) -> Option<&Bounds> {
        (self.0.as_deref()).filter(|bounds| bounds.tenant.reach != Reach::Unconfined)
    }

    /// The bounds, unless the cluster's RBAC and admission judge the instance's writes as its own.
    fn bounds_without_account(&self) -> Option<&Bounds> {
        (self.bounds()).filter(|bounds| bounds.tenant.service_account.is_none())
    }

    /// Whether there are any bounds.
    pub fn is_confined(&self) -> bool {
        self.bounds().is_some()
    }

    /// The user as whom the instance acts, if that is not the worker.
    pub fn user(&self) -> Option<String> {
        let Bounds { tenant, home, .. } = self.bounds()?;
        let account = tenant.service_account.as_ref()?;
        Some(format!("system:serviceaccount:{home}:{account}"))
    }

    /// Whether `query` is about the cluster itself, and open to every tenant.
    pub fn is_fact(&self, query: &Query) -> bool {
        let is_declared = |bounds: &Bounds| {
            let is_own = |name: &str| query.kind == NAMESPACE && bounds.has_namespace(name);
            bounds.allowances.facts.contains(&query.kind)
                || query.name.as_deref().is_some_and(is_own)
        };
        *query == crate::query::pod_proxy_settings().into()
            || (query.namespace.is_none()
                && (query.kind == API_SERVICE || self.0.as_deref().is_some_and(is_declared)))
    }

    /// Whether the instance may write `object`, or look at it as a child.
    pub fn may_touch(&self, object: &ObjectRef) -> Result<(), Refusal> {
        let Some(bounds) = self.bounds() else {
            return Ok(());
        };
        let objection = bounds.objection(object);
        objection.map_or(Ok(()), |why| Err(bounds.refuse("touch", object, why)))
    }

    /// As [`may_touch`](Self::may_touch), for an object that only the instance's record names.
    pub fn may_recall(&self, object: &ObjectRef) -> Result<(), Refusal> {
        let Some(bounds) = self.bounds() else {
            return Ok(());
        };
        bounds.objection(object).map_or(Ok(()), |why| {
            let why = format!("{why}; the annotation fleetward.io/record names it");
            Err(bounds.refuse("touch", object, &why))
        })
    }

    /// Whether `instance` may change `object`, which is `live` and was made for another.
    pub fn may_take(
        &self,
        instance: &Instance,
        object: &ObjectRef,
        live: Option<&Observed>,
    ) -> Result<(), Refusal> {
        // An editor may change no grant, but a tenant's instances have no walls between them.
        let owner = live.and_then(|it| it.owner.as_deref());
        let is_foreign_grant =
            GRANTS.contains(&object.kind) && owner.is_none_or(|it| !it.is_a(&instance.resource));
        match self.bounds_without_account() {
            Some(bounds) if object.namespace.is_none() || is_foreign_grant => {
                let why = "it was not made for this instance, and the tenant has no serviceAccount";
                Err(bounds.refuse("touch", object, why))
            }
            _ => Ok(()),
        }
    }

    /// Whether the instance may have `query` answered.
    pub fn may_read(&self, query: &Query) -> Result<(), Refusal> {
        let Some(bounds) = self.bounds().filter(|_| !self.is_fact(query)) else {
            return Ok(());
        };
        let name = query.name.as_deref().unwrap_or("*");
        let object = query.kind.clone().object(query.namespace.as_deref(), name);
        let objection = match (&query.namespace, &query.name) {
            (None, None) => Some("that would take in other tenants' objects"),
            _ => bounds.objection_to_place(&object),
        };
        objection.map_or(Ok(()), |why| Err(bounds.refuse("read", &object, why)))
    }

    /// From where the instance may fetch.
    pub fn sources(&self) -> artifact::Reach {
        (self.bounds()).map_or(artifact::Reach::Anywhere, |it| it.tenant.sources())
    }

    /// Whether the instance may fetch from `location`.
    pub fn may_fetch(&self, location: &Location) -> Result<(), Refusal> {
        match self.bounds().map(|it| &it.tenant) {
            Some(tenant) if !tenant.sources().includes(location) => Err(Refusal {
                reason: Reason::Confined,
                message: format!(
                    "tenant {} may not fetch {location}. To allow that, add a prefix of it to the \
                     tenant's `sources` in the hub's --tenants file",
                    tenant.name
                ),
            }),
            _ => Ok(()),
        }
    }

    /// The part of a metadata query's result that the instance may reach.
    pub fn narrow(&self, found: Arc<MetadataMatches>) -> Arc<MetadataMatches> {
        let Some(bounds) = self.bounds() else {
            return found;
        };
        // Matches are in the order of their namespaces.
        let mut latest = None;
        let visible = found.iter().filter(|(object, _)| {
            let Some(namespace) = object.namespace.as_deref() else {
                return self.may_read(&(*object).clone().into()).is_ok();
            };
            latest.take_if(|(known, _)| *known != namespace);
            let judge = || (namespace, bounds.has_namespace(namespace));
            latest.get_or_insert_with(judge).1
        });
        let visible = visible.map(|(object, found)| (object.clone(), found.clone()));
        Arc::new(visible.collect())
    }
}

impl Bounds {
    fn has_namespace(&self, namespace: &str) -> bool {
        match self.tenant.reach {
            Reach::OwnNamespace => namespace == self.home,
            _ => self.tenancy.tenant_at(&self.cluster, namespace).name == self.tenant.name,
        }
    }

    fn objection(&self, object: &ObjectRef) -> Option<&'static str> {
        (self.objection_to_place(object)).or_else(|| self.objection_to_kind(&object.kind))
    }

    fn objection_to_place(&self, object: &ObjectRef) -> Option<&'static str> {
        let namespace = match &object.namespace {
            Some(namespace) => namespace,
            None if !self.tenant.cluster_scoped => {
                return Some("it is cluster-scoped, and the tenant is not clusterScoped");
            }
            None if object.kind == NAMESPACE => &object.name,
            None => return None,
        };
        (!self.has_namespace(namespace)).then_some(match self.tenant.reach {
            Reach::OwnNamespace => "it is outside the instance's own namespace",
            _ => "it is outside the tenant's namespaces",
        })
    }

    fn objection_to_kind(&self, kind: &GroupKind) -> Option<&'static str> {
        let lists = [
            EDITABLE_KINDS,
            GRANTS,
            PLAIN_CLUSTER_KINDS,
            &self.allowances.children,
        ];
        let is_allowed =
            self.tenant.service_account.is_some() || lists.iter().any(|it| it.contains(kind));
        (!is_allowed).then_some(
            "its kind is beyond an editor's rights, and the tenant has no serviceAccount",
        )
    }

    fn refuse(&self, verb: &str, object: &impl Display, why: &str) -> Refusal {
        let (tenant, home) = (&self.tenant.name, &self.home);
        // One line, since kubectl's tables and Events show no more.
        let remedy = if tenant.as_str() == DEFAULT_TENANT {
            format!(
                "To trust {home} with the whole cluster, give the hub a --tenants file with \
                 `tenants: [{{ name: {home}-admins, namespaces: ['{home}'], unconfined: true }}]`"
            )
        } else {
            "To trust the tenant with the whole cluster, add this to its entry in the hub's \
             --tenants file: `unconfined: true`"
                .into()
        };
        Refusal {
            reason: Reason::Confined,
            message: format!("tenant {tenant} may not {verb} {object}: {why}. {remedy}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetward_model::Object;
    use serde_json::json;

    use super::*;
    use crate::MetadataQuery;

    const TENANTS: &str = r#"
tenants:
  - { name: vault, namespaces: [shop-vault] }
  - { name: shop, namespaces: ["shop-*", "kube-*"] }
  - { name: wide, namespaces: ["wide-*"], clusterScoped: true }
  - { name: bank, namespaces: ["bank-*"], serviceAccount: deployer }
  - { name: ops, namespaces: ["ops-*"], serviceAccount: deployer, clusterScoped: true }
  - { name: west, namespaces: ["west-*"], clusters: [west] }
  - { name: free, namespaces: ["free-*"], unconfined: true }
"#;
    const HOMES: [&str; 6] = ["shop-a", "wide-a", "bank-a", "ops-a", "west-a", "free-a"];

    fn of(home: &str) -> Confinement {
        let allowances = Allowances {
            children: vec![GroupKind::new("example.test", "Widget")],
            facts: vec![GroupKind::new("example.test", "Fact")],
        };
        let tenancy = Arc::new(Tenancy::parse(TENANTS).unwrap());
        Confinement::new(&tenancy, &"east".into(), home, allowances)
    }

    fn object(text: &str) -> ObjectRef {
        ObjectRef::try_from(text.to_owned()).unwrap()
    }

    /// The tenants' homes that pass `test`, without the unconfined one's, which always must.
    fn allowed(test: impl Fn(&Confinement, &str) -> Result<(), Refusal>) -> String {
        assert_eq!(test(&Confinement::default(), "any"), Ok(()));
        let mut homes = HOMES.to_vec();
        homes.retain(|home| test(&of(home), home).is_ok());
        assert_eq!(homes.pop(), Some("free-a"));
        homes.join(" ").replace("-a", "")
    }

    #[test]
    fn a_child_needs_both_its_place_and_its_kind_allowed() {
        let everyone = "shop wide bank ops west";
        for (child, expected) in [
            ("/Secret/HOME/a", everyone),
            ("example.test/Widget/HOME/a", everyone),
            ("/Secret/shop-b/a", "shop"),
            ("/Secret/shop-vault/a", ""),
            ("/Secret/west-b/a", ""),
            ("/Secret/kube-system/a", ""),
            ("/Secret/fleetward-system/a", ""),
            ("rbac.authorization.k8s.io/RoleBinding/HOME/a", everyone),
            ("authorization.openshift.io/RoleBinding/HOME/a", "bank ops"),
            ("/ResourceQuota/HOME/a", "bank ops"),
            ("/LimitRange/HOME/a", "bank ops"),
            ("/Endpoints/HOME/a", "bank ops"),
            ("discovery.k8s.io/EndpointSlice/HOME/a", "bank ops"),
            ("example.test/Secret/HOME/a", "bank ops"),
            ("scheduling.k8s.io/PriorityClass//a", "wide ops"),
            ("rbac.authorization.k8s.io/ClusterRole//a", "ops"),
            ("/PersistentVolume//a", "ops"),
            ("example.test/Fact//a", "ops"),
            ("/Namespace//HOME", "wide ops"),
            ("/Namespace//shop-a", ""),
            ("/Namespace//kube-system", ""),
        ] {
            let found = allowed(|it, home| it.may_touch(&object(&child.replace("HOME", home))));
            assert_eq!(found, expected, "{child}");
        }
    }

    #[test]
    fn reads_stay_in_the_tenant_apart_from_facts() {
        for (input, expected) in [
            ("/Secret/shop-b/a", "shop"),
            ("/Secret/shop-b/*", "shop"),
            ("/Secret//*", ""),
            ("/Node//a", "wide ops"),
            ("/Namespace//shop-b", "shop"),
            ("example.test/Fact//*", "shop wide bank ops west"),
            ("example.test/Fact/shop-b/a", "shop"),
        ] {
            let mut query = Query::from(object(input));
            query.name.take_if(|name| name == "*");
            assert_eq!(allowed(|it, _| it.may_read(&query)), expected, "{input}");
        }
    }

    #[test]
    fn a_metadata_query_shows_only_what_the_instance_may_reach() {
        let namespaces = [
            "kube-a",
            "shop-a",
            "shop-b",
            "shop-vault",
            "west-a",
            "west-b",
        ];
        let kind = GroupKind::new("apps", "Deployment");
        let any = Object::try_from(&json!({ "metadata": {} })).unwrap();
        let found = MetadataQuery::of(kind.clone()).find_in(&any).unwrap();
        let all = namespaces.map(|it| (kind.clone().object(Some(it), "web"), found.clone()));
        let seen = |confinement: Confinement| -> Vec<String> {
            let found = confinement.narrow(Arc::new(all.clone().into()));
            found.keys().filter_map(|it| it.namespace.clone()).collect()
        };
        assert_eq!(seen(of("shop-a")), ["kube-a", "shop-a", "shop-b"]);
        assert_eq!(seen(of("west-a")), ["west-a"]);
        assert_eq!(seen(of("free-a")), namespaces);
        assert_eq!(seen(of("")), namespaces);
        assert_eq!(seen(Confinement::default()), namespaces);
    }
}
