//! The ways out of a tenant that a KUDO Instance could try.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{
    children_written, claim_foreign_secret, cluster_writes, delete_and_await, fleet, forge_record,
    namespace, until_told,
};
use crate::kudo::{
    install,
    shorthand::{application, instance, version},
    until_events, until_ready,
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A package whose `deploy` applies a ConfigMap, and only then runs `task` on `object`.
fn package(name: &str, task: &str, object: &Value) -> Value {
    let first = object_of("v1", "ConfigMap", "{{ .Name }}-first");
    let spec = json!({
        "templates": { "first": first.to_string(), "it": object.to_string() },
        "plans": { "deploy": ["first", task], "cleanup": ["done"] },
    });
    version(name, &spec.to_string())
}

fn object_of(api_version: &str, kind: &str, name: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } })
}

#[tokio::test]
async fn a_plan_that_would_leave_the_tenant_is_refused_before_its_first_step() {
    let (editor, scoped) = ("beyond an editor's rights", "is not clusterScoped");
    let vault = namespace("vault").await;
    let target = &vault.namespace;
    let class = "networking.k8s.io/v1";
    vault.apply(object_of(RBAC, "ClusterRole", target)).await;
    for (tenant, task, api_version, kind, why) in [
        ("shop", "it", RBAC, "RoleBinding", "must be a Role"),
        ("shop", "it", "v1", "ResourceQuota", editor),
        ("shop", "drop-it", "v1", "LimitRange", editor),
        ("shop", "it", class, "IngressClass", scoped),
        ("shop", "drop-it", RBAC, "ClusterRole", scoped),
        ("wide", "it", RBAC, "ClusterRole", editor),
        ("wide", "drop-it", "v1", "Namespace", "outside the tenant's"),
    ] {
        let space = namespace(tenant).await;
        let object = object_of(api_version, kind, target);
        install(&space, package("app-1", task, &object), &json!({})).await;
        until_told(&space, "Instance", "app", "Confined", why).await;
        delete_and_await(&space, "Instance", "app").await;
        assert_eq!(children_written(&space).await, [], "{kind}");
    }
    assert_eq!(cluster_writes(target).await, 0);
}

#[tokio::test]
async fn a_cluster_scoped_tenant_has_its_own_objects_and_takes_nobody_elses() {
    let wide = namespace("wide").await;
    let [own, foreign] = ["own", "foreign"].map(|it| format!("{}-{it}", wide.namespace));
    let class = |name| {
        let mut class = object_of("networking.k8s.io/v1", "IngressClass", name);
        class["spec"] = json!({ "controller": "example.test/ingress" });
        class
    };
    wide.apply(class(&foreign)).await;
    for (name, task) in [("taking", "it"), ("deleting", "drop-it")] {
        let version = format!("{name}-1");
        wide.apply(package(&version, task, &class(&foreign))).await;
        wide.apply(instance(name, &version, &json!({}))).await;
        let why = "it was not made for this instance";
        until_told(&wide, "Instance", name, "Confined", why).await;
        delete_and_await(&wide, "Instance", name).await;
    }
    assert_eq!(cluster_writes(&foreign).await, 0);

    install(&wide, package("app-1", "it", &class(&own)), &json!({})).await;
    until_ready(&wide, "app").await;
    assert!(wide.get("IngressClass", &own).await.is_some());
    delete_and_await(&wide, "Instance", "app").await;
    wide.until("IngressClass", &foreign, |_| true).await;
    wide.until_gone("IngressClass", &own).await;
}

#[tokio::test]
async fn another_tenants_operator_version_is_not_read_for_a_spec_or_a_forged_record() {
    let (shop, sibling) = (namespace("shop").await, namespace("shop").await);
    let vault = namespace("vault").await;
    let plans = "{ deploy: [config], cleanup: [service] }";
    for space in [&vault, &sibling] {
        space.apply(application("app-1", plans)).await;
    }
    let mut app = instance("app", "app-1", &json!({}));
    app["spec"]["operatorVersion"]["namespace"] = vault.namespace.clone().into();
    shop.apply(app.clone()).await;
    let why = format!("may not read OperatorVersion {}/app-1", vault.namespace);
    until_told(&shop, "Instance", "app", "Confined", &why).await;
    assert_eq!(children_written(&shop).await, []);

    app["spec"]["operatorVersion"]["namespace"] = sibling.namespace.clone().into();
    shop.apply(app).await;
    until_ready(&shop, "app").await;

    // `cleanup` runs from the version that the record names. The forged child keeps the driver
    // from putting that right first.
    forge_record(&shop, "Instance", "app", |record| {
        record["children"] = json!([format!("/Secret/{}/key", vault.namespace)]);
        let accepted = &mut record["state"]["accepted"];
        accepted["operatorVersion"]["namespace"] = vault.namespace.clone().into();
    })
    .await;
    delete_and_await(&shop, "Instance", "app").await;
    let cut_short = until_events(&shop, "CleanUpCutShort").await;
    assert!(cut_short[0]["message"].to_string().contains(&why));
    assert_eq!(shop.get("Service", "app").await, None);
}

#[tokio::test]
async fn neither_a_template_nor_forged_state_writes_into_another_namespace() {
    let (shop, vault) = (namespace("shop").await, namespace("vault").await);
    let mut planted = object_of("v1", "ConfigMap", "planted");
    planted["metadata"]["namespace"] = vault.namespace.clone().into();
    install(&shop, package("app-1", "it", &planted), &json!({})).await;
    let app = until_ready(&shop, "app").await;
    assert!(shop.get("ConfigMap", "planted").await.is_some());
    assert_eq!(fleet().await.resync(&shop).await, 0);

    // The inventory says what to repair. Here an entry's name is in bounds, and its manifest is not.
    let objects = json!({ format!("/ConfigMap/{}/planted", shop.namespace): planted });
    let forged = json!({ "format": 1, "revision": 99, "seed": vec![0; 32], "objects": objects });
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(forged.to_string().as_bytes()).unwrap();
    let data = json!({ "inventory.json.gz": STANDARD.encode(gzip.finish().unwrap()) });
    let uid = app["metadata"]["uid"].as_str().unwrap();
    let inventory = format!("fleetward-kudo-{uid}");
    shop.edit("Secret", &inventory, &json!({ "data": data }))
        .await;
    let why = format!("may not touch ConfigMap {}/planted", vault.namespace);
    until_told(&shop, "Instance", "app", "Confined", &why).await;

    claim_foreign_secret(&shop, "Instance", "app", &vault).await;
    delete_and_await(&shop, "Instance", "app").await;
    assert_eq!(children_written(&vault).await, []);
}
