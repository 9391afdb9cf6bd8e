//! What instances can and cannot have from a hub that has no flag and no file.

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::until_told;
use crate::{
    kudo::{
        install,
        shorthand::{instance, version},
        until_ready,
    },
    sidecars::{application, until_injected},
    support::{Fleet, Member, Space},
};

const RBAC: &str = "rbac.authorization.k8s.io";

async fn fleet() -> &'static Fleet {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    let start = async || {
        let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
        fleet.launch(&[], 1).await;
        fleet
    };
    FLEET.get_or_init(start).await
}

async fn namespace(prefix: &str) -> Space {
    fleet().await.members[0].namespace(prefix).await
}

/// A package whose only task applies `objects`.
fn package(name: &str, objects: &[&Value]) -> Value {
    let documents: Vec<String> = objects.iter().map(ToString::to_string).collect();
    let spec = json!({
        "templates": { "all": documents.join("\n---\n") },
        "plans": { "deploy": ["all"] },
    });
    version(name, &spec.to_string())
}

fn role(name: &str, resource: &str, verb: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": { "name": name },
        "rules": [{ "apiGroups": [""], "resources": [resource], "verbs": [verb] }],
    })
}

/// A binding that is named like `namespace`, to that namespace's account `app`.
fn binding(kind: &str, role_kind: &str, role: &str, namespace: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": { "name": namespace },
        "roleRef": { "apiGroup": RBAC, "kind": role_kind, "name": role },
        "subjects": [{ "kind": "ServiceAccount", "name": "app", "namespace": namespace }],
    })
}

async fn install_cluster_admin(space: &Space) {
    let kind = "ClusterRoleBinding";
    let admin = binding(kind, "ClusterRole", "cluster-admin", &space.namespace);
    install(space, package("app-1", &[&admin]), &json!({})).await;
}

#[tokio::test]
async fn nobody_becomes_an_admin_until_the_lines_in_the_refusal_are_added() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.launch(&[], 1).await;
    let (shop, lookalike) = (
        fleet.members[0].namespace("shop").await,
        fleet.members[0].namespace("kube-mine").await,
    );
    for space in [&shop, &lookalike] {
        install_cluster_admin(space).await;
        until_told(space, "Instance", "app", "Confined", "ClusterRoleBinding").await;
        assert_eq!(shop.get("ClusterRoleBinding", &space.namespace).await, None);
    }

    let refused = shop.get("Instance", "app").await.unwrap();
    let message = refused["status"]["conditions"][0]["message"].as_str();
    let file = fleet.write_tenants(message.unwrap().split('`').nth(1).unwrap());
    fleet.stop("hub").await;
    fleet.start_hub(&["--tenants", &file]);
    until_ready(&shop, "app").await;
    shop.until("ClusterRoleBinding", &shop.namespace, |_| true)
        .await;
    fleet.resync(&lookalike).await;
    let made = shop.get("ClusterRoleBinding", &lookalike.namespace).await;
    assert_eq!(made, None);
}

#[tokio::test]
async fn an_instance_gives_its_own_account_a_role_within_an_editors_rights() {
    let shop = namespace("shop").await;
    // Packages list them in either order.
    let binding = binding("RoleBinding", "Role", "app", &shop.namespace);
    let objects = [&binding, &role("app", "configmaps", "*")];
    install(&shop, package("app-1", &objects), &json!({})).await;
    until_ready(&shop, "app").await;
    shop.delete_and_await_repair("Role", "app").await;
    shop.delete_and_await_repair("RoleBinding", &shop.namespace)
        .await;
    until_ready(&shop, "app").await;
    assert_eq!(fleet().await.resync(&shop).await, 0);
}

#[tokio::test]
async fn no_role_or_binding_gives_more_than_the_tenant_has() {
    let shop = namespace("shop").await;
    let strong = shop.apply(role("strong", "*", "*")).await;
    let bind = |kind, role| binding("RoleBinding", kind, role, &shop.namespace);
    let outsider = binding("RoleBinding", "Role", "own", "default");
    let cases: [(&[&Value], &str); 6] = [
        (
            &[&role("a", "resourcequotas", "delete")],
            "beyond an editor",
        ),
        (&[&role("a", "pods", "create")], "can reach their node"),
        (&[&bind("ClusterRole", "admin")], "must be a Role"),
        (&[&bind("Role", "strong")], "must be the instance's own"),
        (
            &[&bind("Role", "strong"), &role("strong", "pods", "get")],
            "was not made for this instance",
        ),
        (&[&role("own", "pods", "get"), &outsider], "default/app"),
    ];
    for (n, (objects, why)) in cases.into_iter().enumerate() {
        let (name, version) = (format!("case{n}"), format!("case{n}-1"));
        shop.apply(package(&version, objects)).await;
        shop.apply(instance(&name, &version, &json!({}))).await;
        until_told(&shop, "Instance", &name, "Confined", why).await;
    }
    assert_eq!(shop.list("RoleBinding").await, [] as [Value; 0]);
    assert_eq!(shop.list("Role").await.len(), 1);
    assert_eq!(shop.get("Role", "strong").await, Some(strong));
}

#[tokio::test]
async fn pods_reach_their_node_only_where_the_namespace_has_a_pod_security_level() {
    let shop = namespace("shop").await;
    let mut web = application("web", Some("plain"));
    web["spec"]["template"]["spec"]["hostPID"] = true.into();
    shop.apply(web).await;
    shop.jaeger("plain", &json!({})).await;
    until_injected(&shop, "web").await;
    shop.until_ready("plain").await;

    let root = json!({ "volumes": [{ "name": "root", "hostPath": { "path": "/" } }] });
    shop.jaeger("rooted", &root).await;
    until_told(&shop, "Jaeger", "rooted", "Confined", "the hostPath \"/\"").await;
    assert_eq!(shop.get("ServiceAccount", "rooted").await, None);

    let agent = json!({ "agent": { "sidecarSecurityContext": { "privileged": true } } });
    shop.jaeger("plain", &agent).await;
    until_told(&shop, "Jaeger", "plain", "Confined", "it adds privileged").await;

    let level = json!({ "pod-security.kubernetes.io/enforce": "privileged" });
    let labelled = json!({ "metadata": { "labels": level } });
    shop.edit("Namespace", &shop.namespace, &labelled).await;
    for name in ["rooted", "plain"] {
        shop.until_ready(name).await;
    }
}

#[tokio::test]
async fn a_service_takes_no_address_that_others_call() {
    let shop = namespace("shop").await;
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": { "name": "app" },
        "spec": { "ports": [{ "port": 443 }], "externalIPs": ["192.0.2.1"] },
    });
    install(&shop, package("app-1", &[&service]), &json!({})).await;
    until_told(&shop, "Instance", "app", "Confined", "externalIPs").await;
    assert_eq!(shop.get("Service", "app").await, None);
}
