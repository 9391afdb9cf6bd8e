//! The Services, which keep their names under every strategy and switch between its Deployments.

use fleetward_driver::{Child, Halt, Invalid};
use serde_json::{Value, json};

use super::{
    Blueprint,
    manifest::{Head, string_map},
    openshift::login,
    workload,
};
use crate::{
    StringMap, kinds,
    names::{self, CERTIFICATE_REQUEST},
    ports::{self, Port},
    spec::{Role, Strategy},
};

const HTTPS_PORT: u16 = 443;
const TYPES: [&str; 3] = ["ClusterIP", "NodePort", "LoadBalancer"];

/// The Services, by when they may be applied.
#[derive(Default)]
pub struct Services {
    /// Applying these takes no traffic from any pod.
    pub steady: Vec<Child>,
    /// These select other pods now, and must keep doing so until the new ones are ready.
    pub switching: Vec<Child>,
}

/// A Service: whose work it exposes, its metadata, and a spec that lacks only the selector.
type Service = (Role, Head, Value);

pub fn render(blueprint: &Blueprint<'_>) -> Result<Services, Halt> {
    let mut wanted = Vec::from(collectors(blueprint)?);
    wanted.push(query(blueprint)?);
    if blueprint.spec.strategy() == Strategy::AllInOne {
        wanted.push(agent(blueprint)?);
    }

    let mut services = Services::default();
    for (role, head, mut spec) in wanted {
        let live = blueprint.live(&head)?;
        let selector = selector(blueprint, role, live.selector.as_ref())?;
        let lacks_certificate =
            head.annotations.contains_key(CERTIFICATE_REQUEST) && !live.requests_certificate;
        let (selector, stage) = match live.selector {
            // The new pods cannot start without that certificate, so the request goes first.
            Some(live) if lacks_certificate => (live, &mut services.steady),
            Some(live) if live != selector => (selector, &mut services.switching),
            Some(_) => (selector, &mut services.steady),
            // One that is lost in the middle of a switch returns to the pods that still serve.
            None => (
                outgoing_selector(blueprint, role)?.unwrap_or(selector),
                &mut services.steady,
            ),
        };
        spec["selector"] = json!(selector);
        stage.push(head.child(json!({ "spec": spec }))?);
    }
    Ok(services)
}

pub fn collector_name(blueprint: &Blueprint<'_>) -> String {
    names::dns_label(blueprint.name, "collector")
}

pub fn headless_collector_name(blueprint: &Blueprint<'_>) -> String {
    names::dns_label(blueprint.name, "collector-headless")
}

/// The Secret that OpenShift makes for the headless Service.
pub fn collector_certificate_name(blueprint: &Blueprint<'_>) -> String {
    format!("{}-tls", headless_collector_name(blueprint))
}

/// The name of the query Service's port for the UI.
pub fn ui_port_name(blueprint: &Blueprint<'_>) -> &'static str {
    if login::is_wanted(blueprint) {
        "https-query"
    } else {
        "http-query"
    }
}

pub fn query_name(blueprint: &Blueprint<'_>) -> String {
    names::dns_label(blueprint.name, "query")
}

/// The selector that finds the pods which do the work of `role`. A Deployment of the operator's
/// also selects on the user's labels, and a Service that finds its pods without them stays as it is.
fn selector(
    blueprint: &Blueprint<'_>,
    role: Role,
    live: Option<&StringMap>,
) -> Result<StringMap, Halt> {
    let deployment = blueprint.deployment_head(blueprint.spec.acting(role));
    let whole = workload::selector(blueprint, &deployment)?;
    let base = deployment.labels;
    let base_suffices = base.iter().all(|(key, it)| whole.get(key) == Some(it));
    let stays = base_suffices && live == Some(&base);
    Ok(if stays { base } else { whole })
}

/// The selector of the Deployment that did the work of `role` under the previous strategy, while
/// that Deployment exists.
fn outgoing_selector(blueprint: &Blueprint<'_>, role: Role) -> Result<Option<StringMap>, Halt> {
    let outgoing = match blueprint.spec.strategy() {
        Strategy::AllInOne => role,
        _ => Role::AllInOne,
    };
    Ok(blueprint.live_deployment(outgoing)?.selector)
}

/// The collector's Service and its headless twin.
fn collectors(blueprint: &Blueprint<'_>) -> Result<[Service; 2], Invalid> {
    let (spec, role) = (blueprint.spec, Role::Collector);
    let block = spec.server(role);
    // Service meshes read a port's protocol from the start of its name.
    let grpc = if blueprint.on_openshift || block.options.is_true("collector.grpc.tls.enabled") {
        "tls-grpc-jaeger"
    } else {
        "grpc-jaeger"
    };
    let listeners = [
        ports::ZIPKIN.named("http-zipkin"),
        ports::COLLECTOR_GRPC.named(grpc),
        ports::COLLECTOR_TCHANNEL.named("http-c-tchan-trft"),
        ports::COLLECTOR_HTTP.named("http-c-binary-trft"),
        ports::COLLECTOR_ADMIN.as_set_in(&block.options),
    ];
    let otlp = ports::otlp(&spec.server(spec.acting(role)).options);
    let ports = exposed(blueprint, &[&listeners, otlp].concat(), role.field())?;

    let service_type = &spec.collector.service_type;
    let service_type = service_type.one_of("spec.collector.serviceType", &TYPES)?;
    let name = collector_name(blueprint);
    let mut balanced = blueprint.head(kinds::SERVICE, &name, "service-collector");
    let mut headless = balanced.clone();
    balanced.annotations.clone_from(&block.common.annotations);
    headless.name = headless_collector_name(blueprint);
    let request = "service.beta.openshift.io/serving-cert-secret-name";
    let certificate = collector_certificate_name(blueprint);
    headless.annotations = string_map([("prometheus.io/scrape", "false"), (request, &certificate)]);
    let balanced_spec = json!({ "type": service_type, "ports": ports });
    let headless_spec = json!({ "clusterIP": "None", "ports": ports });
    Ok([
        (role, balanced, balanced_spec),
        (role, headless, headless_spec),
    ])
}

fn query(blueprint: &Blueprint<'_>) -> Result<Service, Invalid> {
    let (block, role) = (&blueprint.spec.query, Role::Query);
    let admin = ports::QUERY_ADMIN.as_set_in(&block.server.options);
    let ui = ports::QUERY_HTTP.named(ui_port_name(blueprint));
    let mut ports = exposed(blueprint, &[ui, ports::QUERY_GRPC, admin], role.field())?;
    let mut service_type = block
        .service_type
        .one_of("spec.query.serviceType", &TYPES)?;
    if login::is_unavailable(blueprint) {
        service_type = "ClusterIP";
    }
    if service_type == "NodePort" {
        let node_ports = [block.node_port, block.grpc_node_port];
        for (port, node_port) in ports.iter_mut().zip(node_ports) {
            port["nodePort"] = json!(node_port.filter(|number| *number != 0));
        }
    }
    let mut head = blueprint.head(kinds::SERVICE, &query_name(blueprint), "service-query");
    head.annotations
        .clone_from(&block.server.common.annotations);
    if login::is_wanted(blueprint) {
        ports[0]["port"] = HTTPS_PORT.into();
        ports[0]["targetPort"] = ports::OAUTH_PROXY.number.into();
        let secret = login::certificate_name(blueprint);
        head.annotations.insert(CERTIFICATE_REQUEST.into(), secret);
    }
    Ok((role, head, json!({ "type": service_type, "ports": ports })))
}

fn agent(blueprint: &Blueprint<'_>) -> Result<Service, Invalid> {
    let listeners = [
        ports::ZIPKIN_COMPACT,
        ports::AGENT_CONFIG.named("http-config-rest"),
        ports::JAEGER_COMPACT,
        ports::JAEGER_BINARY,
        ports::AGENT_ADMIN.as_set_in(&blueprint.spec.agent.options),
    ];
    let name = names::dns_label(blueprint.name, "agent");
    let head = blueprint.head(kinds::SERVICE, &name, "service-agent");
    let ports = exposed(blueprint, &listeners, "spec.agent")?;
    let spec = json!({ "clusterIP": "None", "ports": ports });
    Ok((Role::AllInOne, head, spec))
}

/// The Service ports for `listeners`, which follow the options of the block `field`.
fn exposed(
    blueprint: &Blueprint<'_>,
    listeners: &[Port],
    field: &str,
) -> Result<Vec<Value>, Invalid> {
    let mut listeners = listeners.to_vec();
    listeners.retain(|port| !(blueprint.spec.runs_jaeger_2 && port.is_retired()));
    ports::check_distinct(&listeners, field)?;
    let port = |port: Port| json!({ "name": port.name, "port": port.number, "targetPort": port.number, "protocol": port.protocol });
    Ok(listeners.into_iter().map(port).collect())
}
