//! Member clusters. A fleet needs its clusters to itself.

use std::{ops::Deref, sync::Arc};

use fleetward_sandbox::{AuditEntry, Cluster, Sandbox};
use kube::api::PostParams;
use serde_json::{Value, json};

use super::{Space, pool::Server};

/// One cluster, for one test. It dereferences to the sandbox's [`Cluster`].
pub struct Member {
    /// Its name in the fleet.
    pub name: String,
    server: Arc<Server>,
    is_pooled: bool,
    /// How much of the audit log is from earlier tests.
    audit_start: usize,
}

impl Member {
    /// A cluster with no trace of an earlier test, but for some of Fleetward's CRDs. The test must
    /// start no controller there.
    pub async fn pooled(name: &str) -> Self {
        let server = Server::take().await;
        Self {
            name: name.into(),
            audit_start: server.sandbox.clusters()[0].audit().unwrap().len(),
            server,
            is_pooled: true,
        }
    }

    /// A new cluster that no other test will see.
    pub async fn dedicated(name: &str) -> Self {
        Self {
            name: name.into(),
            server: Server::start().await,
            is_pooled: false,
            audit_start: 0,
        }
    }

    /// What the cluster runs in. Only a dedicated member's may be changed.
    pub fn sandbox(&self) -> &Sandbox {
        &self.server.sandbox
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
}

impl Deref for Member {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.server.sandbox.clusters()[0]
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.is_pooled && !std::thread::panicking() {
            self.server.clone().give_back();
        }
    }
}
