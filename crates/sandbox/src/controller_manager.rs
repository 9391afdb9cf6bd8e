//! The kube-controller-manager, cut down to garbage collection, namespaces and ServiceAccounts,
//! and to what runs Deployments where the node does not simulate them.

use std::{path::Path, process::Command};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, PostParams},
};

use crate::{
    Cluster, Error, Result, background, credentials::User, files, process::Guarded, startup,
};

impl Cluster {
    /// Starts garbage collection, namespace deletion and default ServiceAccounts, unless they run
    /// already. Returns once an object has really been collected.
    ///
    /// Install CRDs first: the collector takes up to 30 s to notice a later one.
    pub async fn start_controller_manager(&self) -> Result<()> {
        let mut process = self.controller_manager.lock().await;
        if process.is_none() {
            let binaries = self.binaries.clone();
            let program = background::unblock(move || binaries.controller_manager()).await?;
            *process = Some(start(&program, self).await?);
        }
        Ok(())
    }

    /// As [`start_controller_manager`](Self::start_controller_manager), with the real controllers of
    /// Deployments, `ReplicaSets` and quotas. The node then leaves Deployments to them, and marks their Pods.
    pub async fn start_deployment_controllers(&self) -> Result<()> {
        self.node().deployments.cancel();
        self.stop_controller_manager().await;
        self.start_controller_manager().await
    }

    /// Kills the controller manager, if it runs.
    pub async fn stop_controller_manager(&self) {
        *self.controller_manager.lock().await = None;
    }
}

/// Starts the controller manager and waits until it has collected an object.
async fn start(program: &Path, cluster: &Cluster) -> Result<Guarded> {
    let kubeconfig = files::write_private(
        cluster.dir().join("kube-controller-manager.yaml"),
        &cluster.kubeconfig_for(User::ControllerManager, cluster.address()),
    )?;
    let mut command = Command::new(program);
    if cluster.node().deployments.is_cancelled() {
        command.arg("--controllers=deployment,replicaset,resourcequota");
    }
    command.arg("--kubeconfig").arg(kubeconfig).args([
        "--controllers=garbagecollector,namespace,serviceaccount",
        "--leader-elect=false",
        "--secure-port=0",
        // The default of 20 requests a second makes clearing up after a large test take minutes.
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]);
    let process = Guarded::spawn(command, cluster.dir().join("kube-controller-manager.log"))?;

    let config_maps = Api::namespaced(cluster.client(), "kube-system");
    let canary = config_maps
        .create(&PostParams::default(), &orphan())
        .await
        .map_err(|source| Error::Canary {
            cluster: cluster.name().to_owned(),
            source: Box::new(source),
        })?
        .name_any();
    let collected = || async { matches!(config_maps.get_opt(&canary).await, Ok(None)) };
    let server = format!("the controller manager of cluster {}", cluster.name());
    startup::until_ready(&server, &process, collected).await?;
    Ok(process)
}

/// An object whose owner does not exist, which a working collector deletes.
fn orphan() -> ConfigMap {
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "ConfigMap".into(),
        name: "absent".into(),
        uid: "00000000-0000-0000-0000-000000000000".into(),
        ..OwnerReference::default()
    };
    ConfigMap {
        metadata: ObjectMeta {
            generate_name: Some("sandbox-canary-".into()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        },
        ..ConfigMap::default()
    }
}
