//! Where clusters come from, how the hub logs in to them, and `check` and `uninstall`.

mod check;
mod hub_access;
mod labels;
mod mocks;
mod proxies;
mod secrets;

use fleetward_api::v1::ClusterState;
use serde_json::Value;

use crate::support::{Fleet, Output, command, run};

/// The settings of a kubeconfig's only cluster.
fn cluster_of(kubeconfig: &mut Value) -> &mut Value {
    &mut kubeconfig["clusters"][0]["cluster"]
}

/// Runs a command that goes to the clusters in the fleet's kubeconfig directory.
async fn run_on(fleet: &Fleet, args: &[&str]) -> Output {
    let directory = fleet.path("kubeconfigs");
    run(command(&[args, &["--kubeconfig-dir", &directory]].concat())).await
}

/// Waits until the hub lists a cluster as failed, with `problem` in its message.
async fn until_failed(fleet: &Fleet, cluster: &str, problem: &str) {
    fleet
        .until_cluster(cluster, |listed| {
            listed.state() == ClusterState::Failed && listed.message.contains(problem)
        })
        .await;
}
