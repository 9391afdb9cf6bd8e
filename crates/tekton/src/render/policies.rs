//! Each component's `NetworkPolicies`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::objects::{entries, is_workload, name_of};
use crate::kinds::Component;

/// Specs by name.
type Policies = BTreeMap<String, Value>;

/// The policies that `component` has by default, for these `objects` of its release.
pub fn defaults(component: Component, spec: &Value, objects: &[Value]) -> Policies {
    let pods = Pods(objects);
    let policies = match component {
        Component::Pipeline => pipeline(&pods),
        Component::Trigger => trigger(&pods),
        Component::Dashboard => Vec::new(),
        Component::Chain => chain(),
        Component::Result => result(&pods, spec),
    };
    policies
        .into_iter()
        .map(|(name, spec)| (name.into(), spec))
        .collect()
}

/// The component that has a default policy called `name`, or else Pipelines.
pub fn owner_of_policy(name: &str) -> Component {
    let has_it = |it: &Component| defaults(*it, &Value::Null, &[]).contains_key(name);
    Component::iter()
        .find(has_it)
        .unwrap_or(Component::Pipeline)
}

/// `policies` with those of `spec.networkPolicy`, as objects.
pub fn with_own(mut policies: Policies, own: &Value, namespace: &str) -> Vec<Value> {
    policies.extend(entries(&own["policies"]).map(|(name, spec)| (name.clone(), spec.clone())));
    let object = |(name, spec)| {
        let metadata = json!({ "namespace": namespace, "name": name });
        json!({ "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec })
    };
    policies
        .into_iter()
        .filter(|_| own["disabled"] != true)
        .map(object)
        .collect()
}

struct Pods<'a>(&'a [Value]);

impl Pods<'_> {
    /// Selects the pods of `workload` by their label `app`. In an earlier release that lacks it they
    /// would be left with only the policy that denies everything, so its own selector takes over.
    fn of(&self, workload: &str, app: &str) -> Value {
        let found = self
            .0
            .iter()
            .find(|it| is_workload(it) && name_of(it) == workload);
        match found.map(|it| &it["spec"]) {
            Some(spec) if spec["template"]["metadata"]["labels"]["app"] != app => {
                let mut selector = spec["selector"].clone();
                // Pods of two versions run during an upgrade.
                if let Some(Value::Object(labels)) = selector.get_mut("matchLabels") {
                    labels.remove("app.kubernetes.io/version");
                }
                selector
            }
            _ => json!({ "matchLabels": { "app": app } }),
        }
    }

    fn named(&self, workload: &str) -> Value {
        self.of(workload, workload)
    }
}

fn policy(pods: &Value, ingress: &[Value], egress: &[Value]) -> Value {
    let mut spec = json!({ "podSelector": pods, "policyTypes": ["Ingress", "Egress"] });
    for (direction, rules) in [("ingress", ingress), ("egress", egress)] {
        if !rules.is_empty() {
            spec[direction] = rules.into();
        }
    }
    spec
}

fn deny_all_in(part_of: &str) -> Value {
    policy(
        &json!({ "matchLabels": { "app.kubernetes.io/part-of": part_of } }),
        &[],
        &[],
    )
}

/// A rule for these ports, whatever the peer.
fn tcp(ports: &[u64]) -> Value {
    json!({ "ports": ports.iter().map(|port| json!({ "protocol": "TCP", "port": port })).collect::<Vec<_>>() })
}

fn from(peers: &[Value], port: u64) -> Value {
    let mut rule = tcp(&[port]);
    rule["from"] = peers.into();
    rule
}

fn namespace_named(name: &str) -> Value {
    json!({ "matchLabels": { "kubernetes.io/metadata.name": name } })
}

fn from_any_pod(port: u64) -> Value {
    from(&[json!({ "namespaceSelector": {} })], port)
}

fn from_prometheus(port: u64) -> Value {
    from(
        &[json!({ "namespaceSelector": namespace_named("monitoring") })],
        port,
    )
}

fn to_dns() -> Value {
    json!({
        "ports": [{ "protocol": "UDP", "port": 53 }, { "protocol": "TCP", "port": 53 }],
        "to": [{ "namespaceSelector": namespace_named("kube-system"), "podSelector": { "matchLabels": { "k8s-app": "kube-dns" } } }],
    })
}

/// No selector can name the API server, so this allows everything.
fn to_api_server() -> Value {
    json!({})
}

fn pipeline(pods: &Pods<'_>) -> Vec<(&'static str, Value)> {
    let (metrics, usual) = (from_prometheus(9090), [to_dns(), to_api_server()]);
    let to_web = [&usual[..], &[tcp(&[80, 443])]].concat();
    let controller = pods.named("tekton-pipelines-controller");
    let resolvers = pods.of(
        "tekton-pipelines-remote-resolvers",
        "tekton-pipelines-resolvers",
    );
    let from_controller = from(&[json!({ "podSelector": controller })], 8080);
    let only_metrics = std::slice::from_ref(&metrics);
    vec![
        ("pipeline-default-deny", deny_all_in("tekton-pipelines")),
        (
            "pipeline-controller",
            policy(&controller, only_metrics, &usual),
        ),
        (
            "pipeline-events-controller",
            policy(
                &pods.named("tekton-events-controller"),
                only_metrics,
                &to_web,
            ),
        ),
        (
            "pipeline-webhook",
            policy(
                &pods.named("tekton-pipelines-webhook"),
                &[tcp(&[8443]), metrics.clone()],
                &usual,
            ),
        ),
        (
            "pipeline-resolvers",
            policy(
                &resolvers,
                &[from_controller, metrics.clone()],
                &[&to_web[..], &[tcp(&[22])]].concat(),
            ),
        ),
    ]
}

fn trigger(pods: &Pods<'_>) -> Vec<(&'static str, Value)> {
    let (metrics, usual) = (|| from_prometheus(9000), [to_dns(), to_api_server()]);
    let to_web = [&usual[..], &[tcp(&[80, 443])]].concat();
    let interceptors = pods.named("tekton-triggers-core-interceptors");
    vec![
        ("tekton-default-deny", deny_all_in("tekton-triggers")),
        (
            "triggers-controller",
            policy(
                &pods.named("tekton-triggers-controller"),
                &[metrics()],
                &usual,
            ),
        ),
        (
            "triggers-webhook",
            policy(
                &pods.named("tekton-triggers-webhook"),
                &[tcp(&[8443]), metrics()],
                &usual,
            ),
        ),
        (
            "triggers-core-interceptors",
            policy(&interceptors, &[from_any_pod(8443), metrics()], &to_web),
        ),
    ]
}

fn chain() -> Vec<(&'static str, Value)> {
    let controller = json!({ "matchLabels": {
        "app.kubernetes.io/name": "controller",
        "app.kubernetes.io/component": "controller",
        "app.kubernetes.io/instance": "default",
        "app.kubernetes.io/part-of": "tekton-chains",
    } });
    vec![
        (
            "chains-controller-default-deny",
            policy(&controller, &[], &[]),
        ),
        (
            "chains-controller",
            policy(&controller, &[from_prometheus(9090)], &[to_api_server()]),
        ),
    ]
}

fn result(pods: &Pods<'_>, spec: &Value) -> Vec<(&'static str, Value)> {
    const NAME: &str = "app.kubernetes.io/name";
    let port = |field, default| spec[field].as_u64().unwrap_or(default);
    let (metrics, database) = (
        || from_prometheus(port("prometheus_port", 9090)),
        port("db_port", 5432),
    );
    let names = ["api", "watcher", "retention-policy-agent", "postgres"]
        .map(|it| format!("tekton-results-{it}"));
    let all = json!({ "matchExpressions": [{ "key": NAME, "operator": "In", "values": names }] });
    let [api, watcher, agent] = [0, 1, 2].map(|index| pods.named(&names[index]));
    let clients = [&api, &agent].map(|it| json!({ "podSelector": it }));
    let to_api = [from_any_pod(port("server_port", 8080)), metrics()];
    vec![
        ("results-default-deny", policy(&all, &[], &[])),
        (
            "results-api",
            policy(
                &api,
                &to_api,
                &[to_dns(), tcp(&[database]), to_api_server()],
            ),
        ),
        (
            "results-watcher",
            policy(&watcher, &[metrics()], &[to_dns(), to_api_server()]),
        ),
        (
            "results-retention-policy-agent",
            policy(&agent, &[], &[to_dns(), tcp(&[database])]),
        ),
        (
            "results-postgres",
            policy(
                &json!({ "matchLabels": { NAME: names[3] } }),
                &[from(&clients, database)],
                &[to_dns()],
            ),
        ),
    ]
}
