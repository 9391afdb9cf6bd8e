//! Member clusters. A fleet needs its clusters to itself, so tests take turns with a pool of them.

use std::{
    collections::BTreeSet,
    ops::Deref,
    sync::{Arc, Mutex},
};

use fleetward_sandbox::{AuditEntry, Cluster, Options, Sandbox};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
};
use serde_json::{Value, json};

use super::{Space, space::KINDS_OF_CHILDREN, until};

static POOL: Mutex<Vec<Arc<Sandbox>>> = Mutex::new(Vec::new());

/// One cluster, for one test. It dereferences to the sandbox's [`Cluster`].
pub struct Member {
    /// Its name in the fleet.
    pub name: String,
    sandbox: Arc<Sandbox>,
    reusable: bool,
    /// How much of the audit log is from earlier tests.
    audit_start: usize,
}

impl Member {
    /// A cluster with no trace of a fleet. The test must change nothing outside its namespaces,
    /// apart from Jaeger's CRD and what the fleet itself stores.
    pub async fn pooled(name: &str) -> Self {
        let take = || POOL.lock().unwrap().pop();
        while let Some(sandbox) = take() {
            let mut member = Self {
                name: name.into(),
                sandbox,
                reusable: false,
                audit_start: 0,
            };
            if !member.has_lasting_instances().await {
                member.wipe().await;
                (member.reusable, member.audit_start) = (true, member.writes().len());
                return member;
            }
        }
        let mut member = Self::dedicated(name).await;
        member.reusable = true;
        member
    }

    /// A new cluster that no other test will see.
    pub async fn dedicated(name: &str) -> Self {
        let sandbox = Arc::new(Sandbox::start(Options::new(["cluster"])).await.unwrap());
        Self {
            name: name.into(),
            sandbox,
            reusable: false,
            audit_start: 0,
        }
    }

    /// What the cluster runs in. Only a dedicated member's may be changed.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// A new namespace whose name starts with `prefix`.
    pub async fn namespace(&self, prefix: &str) -> Space {
        Space::create(self, &format!("{prefix}-{:04x}", rand::random::<u16>())).await
    }

    /// An existing namespace. Cluster-scoped objects can be reached through any.
    pub fn space(&self, namespace: &str) -> Space {
        Space::existing(self, namespace)
    }

    /// Every request to write that has completed during this test.
    pub fn writes(&self) -> Vec<AuditEntry> {
        self.audit().unwrap().split_off(self.audit_start)
    }

    /// The hub's kubeconfig, for editing.
    pub fn kubeconfig(&self) -> Value {
        serde_saphyr::from_str(&self.hub_kubeconfig_via(self.address())).unwrap()
    }

    /// The same, with another user's credentials.
    pub fn kubeconfig_as(&self, user: Value) -> Value {
        let mut kubeconfig = self.kubeconfig();
        kubeconfig["users"][0]["user"] = user;
        kubeconfig
    }

    /// A token of a ServiceAccount.
    pub async fn token(&self, namespace: &str, account: &str) -> String {
        let reply: Value = self
            .space(namespace)
            .api("ServiceAccount")
            .create_subresource("token", account, &PostParams::default(), &json!({}))
            .await
            .unwrap();
        reply["status"]["token"].as_str().unwrap().into()
    }

    /// A token of a new account that has the ClusterRole `role`, by a binding named like the account.
    pub async fn grant(&self, space: &Space, account: &str, role: &str) -> String {
        space.apply(json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": account } })).await;
        space
            .apply(json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": { "name": account },
                "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role },
                "subjects": [{ "kind": "ServiceAccount", "namespace": space.namespace, "name": account }],
            }))
            .await;
        self.token(&space.namespace, account).await
    }

    /// Whether the last test left instances that [`wipe`](Self::wipe) cannot remove, for their finalizers.
    async fn has_lasting_instances(&self) -> bool {
        let (system, one) = (self.space("default"), ListParams::default().limit(1));
        for kind in [
            "Instance",
            "TektonInstallerSet",
            "ManifestSet",
            "FleetRollout",
            "ChartRelease",
        ] {
            match system.api_in(kind, None).list_metadata(&one).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Ok(found) if found.items.is_empty() => {}
                _ => return true,
            }
        }
        false
    }

    async fn wipe(&self) {
        let system = self.space("fleetward-system");
        system
            .delete("CustomResourceDefinition", "jaegers.jaegertracing.io")
            .await;
        system.delete("ConfigMap", "fleetward-ledger").await;
        let labelled = |label| ListParams::default().labels(label);
        for kind in ["ClusterRoleBinding", "ServiceAccount"] {
            system
                .api(kind)
                .delete_collection(&DeleteParams::default(), &labelled("fleetward.io/fleet"))
                .await
                .unwrap();
        }
        for kind in KINDS_OF_CHILDREN {
            let children = system
                .api_in(kind, None)
                .list_metadata(&labelled("fleetward.io/slot"))
                .await
                .unwrap();
            for namespace in children
                .iter()
                .filter_map(ResourceExt::namespace)
                .collect::<BTreeSet<_>>()
            {
                let api = system.api_in(kind, Some(&namespace));
                api.delete_collection(&DeleteParams::default(), &labelled("fleetward.io/slot"))
                    .await
                    .unwrap();
            }
        }
        let crd = async || {
            system
                .get("CustomResourceDefinition", "jaegers.jaegertracing.io")
                .await
                .is_some()
        };
        until("the last test's CRD is gone", crd, |exists| !exists).await;
    }
}

impl Deref for Member {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.sandbox.clusters()[0]
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.reusable && !std::thread::panicking() {
            POOL.lock().unwrap().push(self.sandbox.clone());
        }
    }
}
