//! The ways out of a tenant that a Jaeger could try.

use serde_json::{Value, json};

use super::{
    TENANTS, children_written, claim_foreign_secret, cluster_writes, delete_and_await, fleet,
    namespace, until_told,
};
use crate::{
    kudo::until_events,
    sidecars::{application, until_injected},
};

/// A spec that asks for a `ConsoleLink` and, if `delegating`, for a ClusterRoleBinding.
fn exposed(delegating: bool) -> Value {
    let mut ingress = json!({ "hosts": ["traces.test"] });
    if delegating {
        ingress["openshift"] = json!({ "delegateUrls": r#"{"/": {}}"# });
    }
    json!({ "ingress": ingress })
}

#[tokio::test]
async fn a_binding_is_refused_before_any_write_and_a_console_link_is_done_without() {
    let shop = namespace("shop").await;
    shop.jaeger("app", &exposed(true)).await;
    let why = shop.until_reason("app", "Confined").await;
    assert_eq!(
        why,
        format!(
            "tenant shop may not touch ClusterRoleBinding {}-app-oauth-proxy-auth-delegator: \
             it is cluster-scoped, and the tenant is not clusterScoped. To trust the tenant with the \
             whole cluster, add this to its entry in the hub's --tenants file: `unconfined: true`",
            shop.namespace
        )
    );
    assert_eq!(children_written(&shop).await, []);

    shop.jaeger("app", &exposed(false)).await;
    shop.until_ready("app").await;
    assert_eq!(fleet().await.resync(&shop).await, 0);
    assert_eq!(cluster_writes(&shop.namespace).await, 0);
}

#[tokio::test]
async fn neither_a_sidecar_nor_a_forged_record_reaches_another_tenant() {
    let (shop, sibling) = (namespace("shop").await, namespace("shop").await);
    let vault = namespace("vault").await;
    for space in [&vault, &sibling] {
        space.apply(application("web", Some("central"))).await;
    }
    shop.jaeger("central", &json!({})).await;
    until_injected(&sibling, "web").await;
    shop.until_ready("central").await;
    assert_eq!(fleet().await.resync(&shop).await, 0);

    claim_foreign_secret(&shop, "Jaeger", "central", &vault).await;
    delete_and_await(&shop, "Jaeger", "central").await;
    assert!(sibling.list("ConfigMap").await.is_empty());
    assert_eq!(children_written(&vault).await, []);
}

#[tokio::test]
async fn narrowing_a_tenant_deletes_nothing_and_holds_up_no_deletion() {
    let lab = namespace("lab").await;
    for (name, delegating) in [("linked", false), ("bound", true)] {
        lab.jaeger(name, &exposed(delegating)).await;
        lab.until_ready(name).await;
    }
    let made = async || {
        let mut made = lab.list("ConsoleLink").await;
        made.extend(lab.list("ClusterRoleBinding").await);
        made.retain(|it| it["metadata"]["name"].to_string().contains(&lab.namespace));
        made
    };
    let before = made().await;
    assert_eq!(before.len(), 3);

    let narrowed = TENANTS.replace("clusterScoped: true, name: lab", "name: lab");
    fleet().await.write_tenants(&narrowed);
    until_told(&lab, "Jaeger", "bound", "Confined", "ClusterRoleBinding").await;
    let left = until_events(&lab, "LeftBehind").await;
    assert!(left[0]["message"].to_string().contains("ConsoleLink"));
    lab.until_ready("linked").await;

    for name in ["linked", "bound"] {
        delete_and_await(&lab, "Jaeger", name).await;
    }
    assert_eq!(made().await, before);
}
