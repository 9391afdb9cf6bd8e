//! An instance named `traces` in the namespace `shop`, and short ways to ask about its children.

use fleetward_driver::{
    Driver, Drivers, GroupKind, Health, InMemoryCluster, Invalid, ObjectRef, action::Action,
};
use fleetward_jaeger::Jaeger;
use serde_json::{Value, json};

pub const OPENSHIFT: &[&str] = &["route.openshift.io/v1", "console.openshift.io/v1"];
pub const ELASTICSEARCH_OPERATOR: &[&str] = &["logging.openshift.io/v1"];
pub const STRIMZI: &[&str] = &["kafka.strimzi.io/v1beta2"];

pub struct Rig(pub InMemoryCluster);

impl Rig {
    /// An instance that has not been reconciled yet.
    pub fn new(spec: Value) -> Self {
        Self::of(driver(), manifest("traces", spec))
    }

    pub fn of(driver: impl Driver, manifest: Value) -> Self {
        Self(InMemoryCluster::new(&Drivers::default().with(driver), manifest).unwrap())
    }

    /// An instance after its first reconcile.
    pub fn running(spec: Value) -> Self {
        Self::new(spec).reconciled()
    }

    /// The same instance, in a cluster that also serves `apis`.
    pub fn serving(mut self, apis: &[&str]) -> Self {
        for (group, version) in apis.iter().filter_map(|api| api.split_once('/')) {
            self.0.serve(group, version);
        }
        self
    }

    /// The same instance, for which Elasticsearch's nodes are ready at once.
    pub fn impatient(mut self) -> Self {
        self.0.setup.skips_waits = true;
        self
    }

    /// The same instance, in a cluster that also has `object`.
    pub fn beside(mut self, object: &Value) -> Self {
        self.0.provide(object).unwrap();
        self
    }

    pub fn reconciled(mut self) -> Self {
        self.reconcile();
        self
    }

    /// Reconciles, and lists the writes in order, like `update Service/traces-query`.
    pub fn reconcile(&mut self) -> Vec<String> {
        let describe = |action: &Action| {
            let verb = match action {
                Action::Create(..) => "create",
                Action::Update(..) => "update",
                Action::Delete(..) => "delete",
                Action::Release(..) => "release",
                _ => "amend",
            };
            format!("{verb} {}", short_name(action.target()))
        };
        self.0.reconcile().unwrap().iter().map(describe).collect()
    }

    /// Replaces the spec and reconciles.
    pub fn edit(&mut self, spec: Value) -> Vec<String> {
        self.0.set_spec(spec);
        self.reconcile()
    }

    /// Replaces the spec with one that must be invalid.
    pub fn refuse(&mut self, spec: Value) -> Invalid {
        self.0.set_spec(spec);
        self.0.reconcile().unwrap_err()
    }

    pub fn set_health(&mut self, child: &str, health: Health) {
        self.0.set_health(reference(child), health);
    }

    pub fn remove(&mut self, child: &str) {
        self.0.remove(&reference(child));
    }

    /// The live children, like `Service/traces-query`.
    pub fn names(&self) -> Vec<String> {
        self.0
            .children()
            .iter()
            .map(|child| short_name(child.reference()))
            .collect()
    }

    pub fn has(&self, child: &str) -> bool {
        self.names().iter().any(|name| name == child)
    }

    pub fn get(&self, child: &str) -> &Value {
        let found = self
            .0
            .children()
            .iter()
            .find(|live| short_name(live.reference()) == child);
        found
            .unwrap_or_else(|| panic!("no {child} among {:?}", self.names()))
            .manifest()
    }

    /// The pod template of a workload, Job or CronJob.
    pub fn template(&self, child: &str) -> &Value {
        let spec = &self.get(child)["spec"];
        spec.get("template")
            .unwrap_or(&spec["jobTemplate"]["spec"]["template"])
    }

    pub fn pod(&self, child: &str) -> &Value {
        &self.template(child)["spec"]
    }

    pub fn container(&self, child: &str) -> &Value {
        &self.pod(child)["containers"][0]
    }

    /// The first container's flags that start with `prefix`.
    pub fn flags(&self, child: &str, prefix: &str) -> Vec<&str> {
        let flags = items(&self.container(child)["args"]).filter_map(Value::as_str);
        flags.filter(|flag| flag.starts_with(prefix)).collect()
    }

    /// The first container's variables, like `NAME=value`.
    pub fn env(&self, child: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        items(&self.container(child)["env"])
            .map(|var| format!("{}={}", text(&var["name"]), text(&var["value"])))
            .collect()
    }

    /// The workloads whose pods a Service selects.
    pub fn backends(&self, service: &str) -> Vec<String> {
        let selector = self.get(service)["spec"]["selector"].as_object().unwrap();
        let mut names = self.names();
        names.retain(|name| {
            selector
                .iter()
                .all(|(key, value)| self.template(name)["metadata"]["labels"][key] == *value)
        });
        names
    }
}

/// The driver, with keys that take no time to make.
pub fn driver() -> Jaeger {
    Jaeger::with_keys(|| rcgen::KeyPair::generate().unwrap().serialize_pem())
}

pub fn manifest(name: &str, spec: Value) -> Value {
    let metadata = json!({ "name": name, "namespace": "shop" });
    let mut manifest =
        json!({ "apiVersion": "jaegertracing.io/v1", "kind": "Jaeger", "metadata": metadata });
    manifest["spec"] = spec;
    manifest
}

/// A production spec on an external Elasticsearch, with `overrides` merged in.
pub fn production(overrides: Value) -> Value {
    let options = json!({ "es.server-urls": "http://es-1:9200,http://es-2:9200" });
    let mut spec = json!({ "strategy": "production", "storage": { "type": "elasticsearch", "options": options } });
    merge(&mut spec, overrides);
    spec
}

/// A production spec that asks for an Elasticsearch, with `storage` merged into that block.
pub fn provisioned(storage: Value) -> Value {
    let mut spec = json!({ "strategy": "production", "storage": { "type": "elasticsearch" } });
    merge(&mut spec["storage"], storage);
    spec
}

pub fn merge(into: &mut Value, overrides: Value) {
    match overrides {
        Value::Object(fields) if into.is_object() => {
            fields
                .into_iter()
                .for_each(|(name, value)| merge(&mut into[name], value));
        }
        value => *into = value,
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// One field of each item of `list`.
pub fn column(list: &Value, field: &str) -> Value {
    items(list).map(|item| item[field].clone()).collect()
}

pub fn starting() -> Health {
    Health::Waiting("it is starting".into())
}

fn short_name(reference: &ObjectRef) -> String {
    format!("{}/{}", reference.kind.kind, reference.name)
}

fn reference(child: &str) -> ObjectRef {
    let (kind, name) = child.split_once('/').unwrap();
    let api_version = match kind {
        "Deployment" | "DaemonSet" => "apps/v1",
        "Job" => "batch/v1",
        "Kafka" | "KafkaUser" => STRIMZI[0],
        _ => "v1",
    };
    GroupKind::from_api_version(api_version, kind).object(Some("shop"), name)
}
