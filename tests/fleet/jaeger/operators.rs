//! Stands in for OpenShift, its Elasticsearch operator and Strimzi: small CRDs, whose objects a test
//! moves along by hand. They change what every Jaeger in a cluster gets, so no other test's has them.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::{Fleet, Member, Space};

/// A kind that Kubernetes does not have.
pub struct Api {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub const ROUTE: Api = Api::new("route.openshift.io", "v1", "Route", "routes");
pub const CONSOLE_LINK: Api = Api::new("console.openshift.io", "v1", "ConsoleLink", "consolelinks");
pub const ELASTICSEARCH: Api = Api::new(
    "logging.openshift.io",
    "v1",
    "Elasticsearch",
    "elasticsearches",
);
pub const KAFKA: Api = Api::new("kafka.strimzi.io", "v1beta2", "Kafka", "kafkas");
pub const KAFKA_USER: Api = Api::new("kafka.strimzi.io", "v1beta2", "KafkaUser", "kafkausers");
pub const KAFKA_NODE_POOL: Api = Api::new(
    "kafka.strimzi.io",
    "v1beta2",
    "KafkaNodePool",
    "kafkanodepools",
);
pub const ALL: [Api; 6] = [
    ROUTE,
    CONSOLE_LINK,
    ELASTICSEARCH,
    KAFKA,
    KAFKA_NODE_POOL,
    KAFKA_USER,
];

/// How the server refuses a new image for an `Elasticsearch`.
pub const IMMUTABLE_IMAGE: &str = "the image cannot change";

impl Api {
    pub const fn new(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            group,
            version,
            kind,
            plural,
        }
    }

    pub async fn install(&self, member: &Member) {
        let scope = if self.kind == CONSOLE_LINK.kind {
            "Cluster"
        } else {
            "Namespaced"
        };
        let schema = if self.kind == ELASTICSEARCH.kind {
            elasticsearch_schema()
        } else {
            open_object(&json!({}))
        };
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": self.name() },
            "spec": {
                "group": self.group,
                "scope": scope,
                "names": { "kind": self.kind, "plural": self.plural },
                "versions": [{
                    "name": self.version, "served": true, "storage": true,
                    "subresources": { "status": {} }, "schema": { "openAPIV3Schema": schema },
                }],
            },
        });
        let space = member.space("default");
        space.apply(crd).await;
        let is_established = |crd: &Value| {
            let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
        };
        space
            .until("CustomResourceDefinition", &self.name(), is_established)
            .await;
    }

    pub async fn uninstall(&self, member: &Member) {
        let (space, kind) = (member.space("default"), "CustomResourceDefinition");
        space.delete(kind, &self.name()).await;
        space.until_gone(kind, &self.name()).await;
    }

    fn name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}

/// An object that may have any fields besides `properties`.
fn open_object(properties: &Value) -> Value {
    json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties })
}

/// Has one immutable field, of which the driver knows nothing.
fn elasticsearch_schema() -> Value {
    let rule = json!({ "rule": "self == oldSelf", "message": IMMUTABLE_IMAGE });
    let image = json!({ "type": "string", "x-kubernetes-validations": [rule] });
    let spec = open_object(&json!({ "nodeSpec": open_object(&json!({ "image": image })) }));
    open_object(&json!({ "spec": spec }))
}

/// A hub and the worker `w1`, over a new cluster that serves `apis`.
pub async fn fleet_with(apis: &[Api]) -> Fleet {
    let member = Member::pooled("east").await;
    for api in apis {
        api.install(&member).await;
    }
    let mut fleet = Fleet::over(vec![member]);
    fleet.unconfine();
    fleet.launch(&[], 1).await;
    fleet
}

/// One fleet for the tests that only need a namespace in a cluster with every operator.
pub async fn with_every_operator() -> &'static Fleet {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    FLEET.get_or_init(async || fleet_with(&ALL).await).await
}

/// Writes an object's status, once it exists.
pub async fn report(space: &Space, kind: &str, name: &str, status: Value) {
    space.until(kind, name, |_| true).await;
    let patch = Patch::Merge(json!({ "status": status }));
    let api = space.api(kind);
    api.patch_status(name, &PatchParams::default(), &patch)
        .await
        .unwrap();
}

/// The status of a `Kafka` or a `KafkaUser` whose condition `kind` holds.
pub fn strimzi_status(kind: &str, message: &str) -> Value {
    json!({ "conditions": [{ "type": kind, "status": "True", "message": message }] })
}

/// Reports the Kafka of the Jaeger `name` as ready, and then its user.
pub async fn run_kafka(space: &Space, name: &str) {
    for kind in [KAFKA.kind, KAFKA_USER.kind] {
        report(space, kind, name, strimzi_status("Ready", "")).await;
    }
}

/// Starts the node `node` of the Elasticsearch `cluster`.
pub async fn start_node(space: &Space, cluster: &str, node: &str) {
    let labels = json!({ "component": "elasticsearch", "cluster-name": cluster, "node": node });
    let pod = json!({ "containers": [{ "name": "node", "image": "search.test/node" }] });
    let spec = json!({
        "selector": { "matchLabels": labels },
        "template": { "metadata": { "labels": labels }, "spec": pod },
    });
    let metadata = json!({ "name": node, "labels": labels });
    let deployment = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec });
    space.apply(deployment).await;
}
