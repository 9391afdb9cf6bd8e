//! Leaves a Jaeger in a cluster as the Jaeger operator would have.

use fleetward_driver::{Drivers, InMemoryCluster, Link};
use fleetward_jaeger::Jaeger;
use jiff::Timestamp;
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::support::{Space, jaeger};

pub const OPERATOR: &str = "observability.jaeger-operator";
pub const CLAIM: &str = "jaegertracing.io/operated-by";
/// Older than Fleetward's default.
pub const RELEASE: &str = "1.57.0";
/// The operator passed its own proxy on to pods, and Fleetward's workers have none.
pub const PROXY: &str = "HTTP_PROXY";

/// Like the operator's: status keeps `phase` and `version`, and drops the rest.
pub fn crd() -> Value {
    let status = json!({
        "type": "object",
        "required": ["phase", "version"],
        "properties": { "phase": { "type": "string" }, "version": { "type": "string" } },
    });
    let spec = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "jaegers.jaegertracing.io" },
        "spec": {
            "group": "jaegertracing.io",
            "scope": "Namespaced",
            "names": { "kind": "Jaeger", "plural": "jaegers" },
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": { "status": {} },
                "schema": { "openAPIV3Schema": { "type": "object", "properties": { "spec": spec, "status": status } } },
            }],
        },
    })
}

/// Creates the instance, with the defaults that the operator wrote into its spec, and its children.
pub async fn install(space: &Space, name: &str, spec: &Value) {
    install_with(space, name, spec, &[]).await;
}

/// As [`install`], in a cluster that also serves `apis`: pairs of a group and a version.
pub async fn install_with(space: &Space, name: &str, spec: &Value, apis: &[(&str, &str)]) {
    let mut manifest = jaeger(name, spec);
    manifest["metadata"]["namespace"] = json!(space.namespace);
    let quick_key = || rcgen::KeyPair::generate().unwrap().serialize_pem();
    let drivers = Drivers::default().with(Jaeger::with_keys(quick_key));
    let mut cluster = InMemoryCluster::new(&drivers, manifest.clone()).unwrap();
    cluster.setup.now = Timestamp::now();
    cluster.setup.skips_waits = true;
    for (group, version) in apis {
        cluster.serve(group, version);
    }
    cluster.reconcile().unwrap();

    manifest["metadata"]["labels"] = json!({ CLAIM: OPERATOR });
    rewrite(&mut manifest["spec"]);
    if apis.iter().any(|(group, _)| *group == "route.openshift.io") {
        manifest["spec"]["ingress"]["security"] = "oauth-proxy".into();
    }
    let instance = space.apply(manifest).await;
    for child in cluster.children() {
        let is_owned = child.policy().link != Link::None && child.reference().namespace.is_some();
        let mut child = child.manifest().clone();
        if is_owned {
            child["metadata"]["ownerReferences"] = json!([{
                "apiVersion": "jaegertracing.io/v1", "kind": "Jaeger", "name": name,
                "uid": instance["metadata"]["uid"], "controller": true,
            }]);
        }
        age(&mut child);
        create(space, child).await;
    }
}

pub async fn create(space: &Space, manifest: Value) {
    let params = PostParams {
        field_manager: Some("jaeger-operator".into()),
        dry_run: false,
    };
    let api = space.api_for(&manifest);
    api.create(&params, &serde_json::from_value(manifest).unwrap())
        .await
        .unwrap();
}

fn rewrite(spec: &mut Value) {
    for block in [
        "agent",
        "allInOne",
        "collector",
        "ingester",
        "query",
        "ingress",
    ] {
        spec[block]["resources"] = json!({});
        if spec[block]["options"].is_null() {
            spec[block]["options"] = json!({});
        }
    }
    spec["ingress"]["security"] = "none".into();
    spec["ingress"]["openshift"] = json!({});
    spec["storage"]["cassandraCreateSchema"] = json!({});
    spec["storage"]["dependencies"] = json!({ "resources": {}, "schedule": "55 23 * * *" });
    spec["storage"]["esRollover"] = json!({ "resources": {}, "schedule": "0 0 * * *" });
    spec["storage"]["elasticsearch"] = json!({ "name": "elasticsearch", "nodeCount": 3, "redundancyPolicy": "SingleRedundancy", "storage": {} });
}

/// Turns Fleetward's rendering of a child into the operator's.
fn age(child: &mut Value) {
    // It put every label into the selector.
    if child["spec"]["selector"]["matchLabels"].is_object() {
        child["spec"]["selector"]["matchLabels"] =
            child["spec"]["template"]["metadata"]["labels"].clone();
    }
    let path = ["/spec/template", "/spec/jobTemplate/spec/template"]
        .into_iter()
        .find(|path| child.pointer(path).is_some());
    let Some(template) = path.and_then(|path| child.pointer_mut(path)) else {
        return;
    };
    let annotations = template["metadata"]["annotations"].as_object_mut().unwrap();
    annotations.retain(|key, _| !key.starts_with("fleetward.io/"));
    for container in template["spec"]["containers"].as_array_mut().unwrap() {
        if let Some((repository, _)) = container["image"].as_str().unwrap().split_once(':') {
            container["image"] = format!("{repository}:{RELEASE}").into();
        }
        let mut env = container["env"].as_array().cloned().unwrap_or_default();
        env.push(json!({ "name": PROXY, "value": "http://proxy.test" }));
        container["env"] = env.into();
    }
}
