//! What every rollout's task works with: the home, and the hub's view of the members.

use std::{fmt, sync::Arc};

use fleetward_artifacts::Fetcher;
use fleetward_cluster::{
    ApiServer,
    kubeconfig::{self, ContextRef, Credentials},
};
use fleetward_driver::Readiness;
use fleetward_model::{
    ClusterName, InstanceKey, Reason, Resource, State, Summary,
    tenancy::{Tenancy, Tenant},
};
use futures::future::BoxFuture;

use crate::{
    member::{Access, Cluster},
    template::Setting,
};

/// Names a rollout, and its set in each cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The cluster that stores rollouts.
#[derive(Clone, Debug, Default)]
pub struct Home {
    /// `None` is the one that this process runs in.
    pub context: Option<ContextRef>,
    /// Its name in the fleet, if it was given as a member.
    pub member: Option<ClusterName>,
}

impl Home {
    /// How it is reached. This blocks.
    pub fn credentials(&self) -> Result<Credentials, kubeconfig::Error> {
        match &self.context {
            Some(context) => Credentials::for_own_cluster(Some(context)),
            None => Credentials::in_cluster(None),
        }
    }
}

/// The fleet, as the leading hub knows it. Only `resync` waits for anything.
pub trait Members: Send + Sync + 'static {
    /// The tenants that are in force.
    fn tenancy(&self) -> Arc<Tenancy>;

    /// Every cluster, in the order of their names, each with its set of the name `key`.
    fn clusters(&self, key: &Key) -> Vec<Cluster>;

    /// How an instance is doing, if it is known.
    fn summary(&self, instance: &InstanceKey) -> Option<Summary>;

    /// The hub's client for `cluster`, unless that name has come to stand for another.
    fn api(&self, cluster: &ClusterName, identity: &str) -> Option<ApiServer>;

    /// Has the owners of `instances` reconcile them from fresh reads. Returns whether all are ready.
    fn resync(&self, instances: Vec<InstanceKey>) -> BoxFuture<'static, bool>;
}

/// One connection to the home.
pub(super) struct Session {
    pub api: ApiServer,
    /// Tells the home from the other members.
    pub identity: String,
    pub member: Option<ClusterName>,
    pub members: Arc<dyn Members>,
    pub kinds: Arc<[Resource]>,
    pub fetcher: Fetcher,
}

impl Session {
    pub fn setting(&self, key: &Key) -> Arc<Setting> {
        let (namespace, name) = (key.namespace.clone(), key.name.clone());
        Arc::new(Setting {
            namespace,
            name,
            kinds: self.kinds.clone(),
        })
    }

    pub fn tenant<'a>(&self, tenancy: &'a Tenancy, key: &Key) -> &'a Tenant {
        tenancy.tenant_at_home(self.member.as_ref(), &key.namespace)
    }

    /// The clusters that the rollout's tenant has.
    pub fn clusters(&self, tenancy: &Tenancy, key: &Key) -> Vec<Cluster> {
        let (tenant, mut clusters) = (self.tenant(tenancy, key), self.members.clusters(key));
        clusters.retain(|it| tenant.is_in(&it.name));
        for cluster in clusters
            .iter_mut()
            .filter(|it| !matches!(it.access, Access::Untrusted(_)))
        {
            if tenancy.tenant_at(&cluster.name, &key.namespace).name != tenant.name {
                let why = format!("its namespace {} is another tenant's", key.namespace);
                (cluster.access, cluster.set) = (Access::Barred(why), None);
            }
        }
        clusters
    }
}

/// Why a rollout of `tenant` in `namespace` does not count, if it does not.
pub(super) fn refusal(tenant: &Tenant, namespace: &str) -> Option<Readiness> {
    let why = format!(
        "tenant {} may have no rollouts. Put this one in fleetward-system, or give {namespace} to a \
         tenant with `rollouts: true` in the hub's --tenants file",
        tenant.name
    );
    (!tenant.rollouts).then(|| Readiness::new(State::Failed, Reason::Confined, why))
}
