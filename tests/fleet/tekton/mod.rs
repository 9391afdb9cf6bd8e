//! The `TektonInstallerSet` driver.

mod contest;
mod drift;
mod filled_in;
mod install;
mod overlap;
mod parent;
mod record;
mod removal;
mod rollouts;
mod takeover;

use fleetward_api::v1;
use serde_json::{Value, json};

use crate::support::{Fleet, Space, shared};

const KIND: &str = "TektonInstallerSet";

/// One set, as its parent sees it. Its name starts with that of the test's namespace.
struct Set {
    space: Space,
    name: String,
}

impl Set {
    fn new(space: &Space, name: &str) -> Self {
        Self {
            space: space.clone(),
            name: format!("{}-{name}", space.namespace),
        }
    }

    /// A set with a new namespace of the shared cluster.
    async fn in_shared(prefix: &str) -> (&'static Fleet, Space, Self) {
        let fleet = shared().await;
        let space = fleet.members[0].namespace(prefix).await;
        let set = Self::new(&space, "set");
        (fleet, space, set)
    }

    fn manifest(&self, manifests: &[Value]) -> Value {
        json!({
            "apiVersion": "operator.tekton.dev/v1alpha1",
            "kind": KIND,
            "metadata": { "name": self.name },
            "spec": { "manifests": manifests },
        })
    }

    async fn list(&self, manifests: &[Value]) -> Value {
        self.space.apply(self.manifest(manifests)).await
    }

    /// Lists `manifests`, and waits until all is done, pruning included.
    async fn install(&self, fleet: &Fleet, manifests: &[Value]) -> Value {
        let set = self.list(manifests).await;
        let is_done = |listed: &v1::Instance| {
            listed.state() == v1::State::Ready
                && listed.observed_generation == set["metadata"]["generation"]
        };
        self.until_listed(fleet, is_done).await;
        self.until("Ready", "True").await
    }

    /// The hub lists a cluster-scoped instance under no namespace.
    async fn until_listed(
        &self,
        fleet: &Fleet,
        test: impl Fn(&v1::Instance) -> bool,
    ) -> v1::Instance {
        fleet
            .until_instance(&fleet.members[0].space(""), &self.name, test)
            .await
    }

    async fn until(&self, kind: &str, status: &str) -> Value {
        let has_it = |set: &Value| condition(set, kind)["status"] == status;
        self.space.until(KIND, &self.name, has_it).await
    }

    /// Waits until `Ready` has a message that contains `text`.
    async fn until_message(&self, text: &str) -> Value {
        let has_it = |set: &Value| message(set, "Ready").contains(text);
        self.space.until(KIND, &self.name, has_it).await
    }

    async fn delete(&self) {
        self.space.delete(KIND, &self.name).await;
        self.space.until_gone(KIND, &self.name).await;
    }

    /// Forces a reconcile, and returns how many writes it sent.
    async fn resync(&self, fleet: &Fleet) -> u64 {
        let args = [
            "resync", "--kind", KIND, "--name", &self.name, "--wait", "-o", "json",
        ];
        // The command fails for a set that has failed, and still prints the result.
        let reply: Value = fleet.cli(&args).await.stdout.parse().unwrap();
        let result = &reply["results"][0];
        assert_eq!(result["outcome"], "RESYNC_OUTCOME_COMPLETED", "{result}");
        result["writes"].as_u64().unwrap_or(0)
    }
}

fn condition<'a>(set: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = set["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .find(|it| it["type"] == kind)
        .unwrap_or(&Value::Null)
}

fn message<'a>(set: &'a Value, kind: &str) -> &'a str {
    condition(set, kind)["message"].as_str().unwrap_or_default()
}

fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

fn kind_and_name(manifest: &Value) -> (&str, &str) {
    let (kind, name) = (&manifest["kind"], &manifest["metadata"]["name"]);
    (kind.as_str().unwrap(), name.as_str().unwrap())
}

/// `body` as an object in the namespace. Parents put one on cluster-scoped objects too.
fn object(space: &Space, api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body["metadata"] = json!({ "namespace": space.namespace, "name": name });
    body
}

fn config_map(space: &Space, name: &str) -> Value {
    object(
        space,
        "v1",
        "ConfigMap",
        name,
        json!({ "data": { "level": "info" } }),
    )
}

fn service(space: &Space, name: &str) -> Value {
    let spec = json!({ "selector": { "app": name }, "ports": [{ "name": "http", "port": 80 }] });
    object(space, "v1", "Service", name, json!({ "spec": spec }))
}

fn volume_claim(space: &Space, name: &str) -> Value {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    object(
        space,
        "v1",
        "PersistentVolumeClaim",
        name,
        json!({ "spec": spec }),
    )
}

fn pod_template(name: &str) -> Value {
    let env = json!([{ "name": "ZONE", "value": "a" }, { "name": "LEVEL", "value": "info" }]);
    let container = json!({ "name": "main", "image": "app.test/app:1", "env": env });
    json!({ "metadata": { "labels": { "app": name } }, "spec": { "containers": [container] } })
}

fn workload(space: &Space, kind: &str, name: &str) -> Value {
    let spec = json!({ "replicas": 1, "selector": { "matchLabels": { "app": name } }, "template": pod_template(name) });
    object(space, "apps/v1", kind, name, json!({ "spec": spec }))
}

fn deployment(space: &Space, name: &str) -> Value {
    workload(space, "Deployment", name)
}

fn job(space: &Space, name: &str) -> Value {
    let mut template = pod_template(name);
    template["spec"]["restartPolicy"] = "Never".into();
    object(
        space,
        "batch/v1",
        "Job",
        name,
        json!({ "spec": { "template": template } }),
    )
}

fn cluster_role(space: &Space) -> Value {
    let rules = json!([{ "apiGroups": [""], "resources": ["pods"], "verbs": ["update"] }]);
    object(
        space,
        RBAC,
        "ClusterRole",
        &space.namespace,
        json!({ "rules": rules }),
    )
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// One that calls nothing.
fn webhook_configuration(space: &Space, name: &str) -> Value {
    let (version, kind) = (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    );
    object(space, version, kind, name, json!({}))
}

/// The CRD of a namespaced kind in the group `example.test`, and one object of that kind.
fn custom(space: &Space, kind: &str) -> [Value; 2] {
    let body = json!({ "spec": { "size": 1 } });
    [
        crate::support::crd(kind, "Namespaced"),
        object(space, "example.test/v1", kind, "one", body),
    ]
}
