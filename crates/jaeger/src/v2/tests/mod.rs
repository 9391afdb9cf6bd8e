mod generated;
mod values;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::*;
use crate::spec::{MetricsStorage, Role, Storage};

/// A container to translate. Its flags are written without their dashes.
struct Case {
    role: Role,
    writes_to_kafka: bool,
    storage: Box<Storage>,
    flags: Vec<String>,
    variables: BTreeSet<String>,
    needing_escape: BTreeSet<String>,
    metrics: Option<MetricsStorage>,
    tracing_enabled: Option<bool>,
}

impl Case {
    fn new(role: Role, storage: &str, flags: &[impl AsRef<str>]) -> Self {
        let flags = flags.iter().map(|flag| format!("--{}", flag.as_ref()));
        Self {
            role,
            writes_to_kafka: role == Role::Collector && storage == "kafka",
            storage: serde_json::from_value(json!({ "type": storage })).unwrap(),
            flags: flags.collect(),
            variables: BTreeSet::new(),
            needing_escape: BTreeSet::new(),
            metrics: None,
            tracing_enabled: None,
        }
    }

    fn streaming(mut self, streams: bool) -> Self {
        self.writes_to_kafka |= streams && self.role == Role::Collector;
        self
    }

    fn with_variables(mut self, names: &[&str]) -> Self {
        self.variables = names.iter().map(|&name| name.into()).collect();
        self
    }

    fn with_metrics(mut self, metrics: Value) -> Self {
        self.metrics = Some(serde_json::from_value(metrics).unwrap());
        self
    }

    fn translate(&self) -> Result<Jaeger2, Invalid> {
        translate(&Jaeger1 {
            role: self.role,
            writes_to_kafka: self.writes_to_kafka,
            flags: &self.flags,
            variables: &self.variables,
            needing_escape: &self.needing_escape,
            storage: &self.storage,
            metrics: self.metrics.as_ref(),
            tracing_enabled: self.tracing_enabled,
        })
    }

    /// The part of the file at a JSON pointer, or null.
    fn at(&self, pointer: &str) -> Value {
        let config: Value = serde_saphyr::from_str(&self.translate().unwrap().config).unwrap();
        config.pointer(pointer).cloned().unwrap_or_default()
    }

    fn store(&self, name: &str) -> Value {
        let backend = self.at(&format!("/extensions/jaeger_storage/backends/{name}"));
        let mut kinds = backend.as_object().into_iter().flatten();
        kinds.next().map_or(Value::Null, |(_, store)| store.clone())
    }

    fn listed(&self) -> Vec<String> {
        Vec::from_iter(self.translate().unwrap().without_equivalent)
    }

    fn refusal(&self) -> String {
        let invalid = self.translate().err().unwrap();
        format!("{}: {}", invalid.field, invalid.problem)
    }

    fn summary(&self) -> String {
        let new = self.translate().unwrap();
        let ports =
            (new.ports.iter()).map(|it| format!("{} {}/{}", it.name, it.number, it.protocol));
        format!(
            "{}# ports: {}\n# health: {:?} {}\n# env: {:?}\n# without equivalent: {:?}",
            new.config,
            ports.collect::<Vec<_>>().join(", "),
            IntOrString::Int(HEALTH.number.into()),
            HEALTH_PATH,
            Vec::from_iter(new.env),
            new.without_equivalent,
        )
    }
}

#[test]
fn all_in_one() {
    let flags = [
        "query.ui-config=/etc/config/ui.json",
        "sampling.strategies-file=/etc/jaeger/sampling/sampling.json",
    ];
    insta::assert_snapshot!(Case::new(Role::AllInOne, "memory", &flags).summary());
}

#[test]
fn query_on_elasticsearch() {
    let flags = [
        "es.bulk.actions=100",
        "es.index-date-separator=.",
        "es.num-shards=3",
        "es.server-urls=https://a:9200, https://b:9200",
        "es.tls.ca=/certs/ca",
        "es.tls.enabled=true",
        "es.password=pa$s",
        "log-level=DEBUG",
        "query.base-path=/jaeger",
    ];
    let mut case = Case::new(Role::Query, "elasticsearch", &flags)
        .with_variables(&["ES_USERNAME"])
        .with_metrics(json!({ "type": "prometheus", "server-url": "http://prometheus:9090" }));
    case.tracing_enabled = Some(false);
    insta::assert_snapshot!(case.summary());
}

#[test]
fn ingester_on_cassandra() {
    let flags = [
        "cassandra.servers=a,b",
        "ingester.parallelism=10",
        "kafka.consumer.authentication=tls",
        "kafka.consumer.brokers=kafka:9093",
        "kafka.consumer.tls.ca=/ca.crt",
        "kafka.consumer.tls.cert=/user.crt",
        "kafka.consumer.tls.key=/user.key",
    ];
    let case = Case::new(Role::Ingester, "cassandra", &flags)
        .with_variables(&["CASSANDRA_PASSWORD", "CASSANDRA_USERNAME"]);
    insta::assert_snapshot!(case.summary());
}
