//! How much one instance, and one tenant, can ask of a cluster.

use fleetward_api::v1::{self, State};
use fleetward_driver::MAX_CHILDREN;
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{children_written, delete_and_await, fleet, namespace};
use crate::{
    faults::webhook::SlowWebhook,
    sidecars::application,
    support::{Fleet, Member, audit},
};

#[tokio::test]
async fn an_instance_with_too_many_children_gets_none() {
    let (fleet, space) = (fleet().await, namespace("crowded").await);
    let child = |n| {
        let metadata = json!({ "namespace": space.namespace, "name": format!("c{n}") });
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata })
    };
    let manifests: Vec<Value> = (0..=MAX_CHILDREN).map(child).collect();
    let set = json!({
        "apiVersion": "operator.tekton.dev/v1alpha1", "kind": "TektonInstallerSet",
        "metadata": { "name": "crowded" }, "spec": { "manifests": manifests },
    });
    space.apply(set).await;
    let has_failed = |it: &v1::Instance| it.state() == State::Failed;
    let cluster = fleet.members[0].space("");
    let listed = fleet.until_instance(&cluster, "crowded", has_failed).await;
    assert_eq!(
        listed.message,
        "it asks for 2001 objects, and the limit is 2000"
    );
    delete_and_await(&space, "TektonInstallerSet", "crowded").await;
    assert_eq!(children_written(&space).await, []);
}

#[tokio::test]
async fn a_tenant_whose_requests_hang_leaves_room_for_the_others() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let file = fleet
        .write_tenants("tenants: [{ name: slow, namespaces: [slow-*], serviceAccount: held }]");
    fleet.launch(&["--tenants", &file], 1).await;
    let member = &fleet.members[0];
    let (slow, other) = (
        member.namespace("slow").await,
        member.namespace("other").await,
    );
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": { "name": "held" },
        "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "ServiceAccount", "namespace": slow.namespace, "name": "held" }],
    });
    slow.apply(binding).await;

    // The Jaeger patches them all at once, and a worker has 64 requests in flight.
    let apply = |n| slow.apply(application(&format!("web{n}"), Some("traces")));
    join_all((0..70).map(apply)).await;
    let webhook = SlowWebhook::install(&slow, ":held").await;
    slow.jaeger("traces", &json!({})).await;
    // As many as one tenant may have.
    webhook.until_holding(8).await;

    other.jaeger("traces", &json!({})).await;
    other.until_ready("traces").await;
    let mut ended = audit::worker_writes(member, &slow, Timestamp::UNIX_EPOCH);
    ended.retain(|it| it.resource == "deployments");
    assert_eq!(ended, [], "the other tenant waited for these to time out");

    webhook.release();
    slow.until_ready("traces").await;
}
