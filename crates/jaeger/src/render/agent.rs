//! The agent: on every node, or beside another container.

use std::collections::BTreeMap;

use fleetward_driver::{Child, Halt, Invalid};
use k8s_openapi::api::core::v1::{Container, EnvVar, LocalObjectReference, Volume};
use serde::Serialize;
use serde_json::json;

use super::{
    Blueprint, Env,
    openshift::trust::{self, Bundle},
    pod, services,
    workload::{self, Workload},
};
use crate::{
    kinds, names,
    ports::{self, Port},
    spec::{Common, Options, first_of_each},
};

/// On a Deployment: asks for a sidecar that reports to the instance it names.
pub const INJECT_ANNOTATION: &str = "sidecar.jaegertracing.io/inject";
/// On a Deployment: names the instance whose sidecar it has.
pub const INJECTED_LABEL: &str = "sidecar.jaegertracing.io/injected";
/// The name of a sidecar's container.
pub const SIDECAR: &str = "jaeger-agent";
const COLLECTOR_OPTION: &str = "reporter.grpc.host-port";

/// The DaemonSet, if the spec asks for one.
pub fn daemon_set(blueprint: &Blueprint<'_>) -> Result<Option<Child>, Halt> {
    let agent = &blueprint.spec.agent;
    if !agent.runs_on_every_node() {
        return Ok(None);
    }
    let mut common = Common {
        image_pull_secrets: agent.common.alone().image_pull_secrets,
        ..blueprint.merged(&agent.common)
    };
    mount_bundles(blueprint, &mut common)?;
    let mut options = agent.options.clone();
    options.set_default(COLLECTOR_OPTION, collector_address(blueprint, ""));
    if trust::secure_reporter(blueprint, &mut options) {
        // The short address is not among the names in the collector's certificate.
        let service = services::headless_collector_name(blueprint);
        let name = format!("{service}.{}.svc.cluster.local", blueprint.namespace);
        options.set("reporter.grpc.tls.server-name", name);
    }
    let name = "jaeger-agent-daemonset";
    let mut container = container(blueprint, &common, name, &options, Env::default())?;
    for port in container.ports.iter_mut().flatten() {
        port.host_port = Some(port.container_port);
    }

    let mut head = blueprint.head(kinds::DAEMON_SET, &blueprint.suffixed("agent"), "agent");
    head.name = blueprint.suffixed("agent-daemonset");
    let admin = ports::AGENT_ADMIN.as_set_in(&options);
    let container = workload::probed(container, admin, "/");
    let mut workload = Workload::new(blueprint, head, &common, container, admin.number)?;
    workload.pod.host_network = agent.host_network.filter(|enabled| *enabled);
    // The operator does this for `hostNetwork: false` too, where it makes no difference to the pod.
    let default_dns_policy = agent.host_network.map(|_| "ClusterFirstWithHostNet".into());
    workload.pod.dns_policy = agent.dns_policy.cloned().or(default_dns_policy);
    workload.pod.priority_class_name = agent.priority_class_name.cloned();
    workload.child(json!({})).map(Some)
}

/// A Deployment that gets a sidecar.
pub struct Host<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// The names of its other containers.
    pub containers: Vec<&'a str>,
    /// The ports that those declare.
    pub ports: Vec<i64>,
    /// The `agent.tags` of the sidecar that it has now.
    pub tags: &'a str,
}

/// The agent as a container for any [`Host`], and what its pod needs for it.
#[derive(Serialize)]
pub struct Sidecar {
    container: Container,
    #[serde(skip)]
    admin: Port,
    /// Whether the spec gives the tags, which otherwise describe the host.
    #[serde(skip)]
    has_tags: bool,
    pub volumes: Vec<Volume>,
    pub pull_secrets: Vec<LocalObjectReference>,
}

/// Gives one of the instance's own Deployments the sidecar that the operator's webhook would.
pub(super) fn add_sidecar(
    blueprint: &Blueprint<'_>,
    workload: &mut Workload,
) -> Result<(), Invalid> {
    let applications = || workload.pod.containers.iter();
    let ports = applications().flat_map(|application| application.ports.iter().flatten());
    let host = Host {
        namespace: blueprint.namespace,
        name: &workload.head.name,
        containers: applications().map(|it| &*it.name).collect(),
        ports: ports.map(|port| port.container_port.into()).collect(),
        tags: "",
    };
    let sidecar = Sidecar::of(blueprint)?;
    let container = sidecar.container_for(&host);
    workload.add_volumes(sidecar.volumes);

    let Workload { head, pod, .. } = workload;
    let instance = names::label_value(blueprint.name);
    for application in &mut pod.containers {
        let env = application.env.get_or_insert_default();
        env.extend(client_env(&instance, blueprint.namespace));
    }
    pod.containers.push(container);
    let pull_secrets = pod.image_pull_secrets.iter().flatten();
    let pull_secrets = pull_secrets.chain(&sidecar.pull_secrets);
    pod.image_pull_secrets = Some(first_of_each(pull_secrets, |secret| &secret.name));
    head.labels.insert(INJECTED_LABEL.into(), instance);
    Ok(())
}

/// The variables that configure an application's Jaeger client.
pub fn client_env(service: &str, namespace: &str) -> Vec<EnvVar> {
    Env::default()
        .set("JAEGER_SERVICE_NAME", format!("{service}.{namespace}"))
        .set("JAEGER_PROPAGATION", "jaeger,b3,w3c")
        .into_vars()
}

impl Sidecar {
    pub fn of(blueprint: &Blueprint<'_>) -> Result<Self, Invalid> {
        let agent = &blueprint.spec.agent;
        let mut own = agent.common.alone();
        mount_bundles(blueprint, &mut own)?;
        let mut options = agent.options.clone();
        options.set_default(COLLECTOR_OPTION, collector_address(blueprint, ".svc"));
        trust::secure_reporter(blueprint, &mut options);

        let common = Common {
            resources: blueprint.merged(&own).resources,
            volume_mounts: own.volume_mounts,
            container_security_context: agent.sidecar_security_context.clone(),
            ..Common::default()
        };
        let env = Env::default()
            .pod_field("POD_NAME", "metadata.name")
            .pod_field("HOST_IP", "status.hostIP");
        Ok(Self {
            container: container(blueprint, &common, SIDECAR, &options, env)?,
            admin: ports::AGENT_ADMIN.as_set_in(&options),
            has_tags: options.has("agent.tags"),
            volumes: own.volumes,
            pull_secrets: own.image_pull_secrets,
        })
    }

    pub fn container_for(&self, host: &Host<'_>) -> Container {
        let mut container = self.container.clone();
        if !self.has_tags {
            let flags = container.args.get_or_insert_default();
            flags.push(format!("--agent.tags={}", tags(host)));
            flags.sort();
        }
        // A probe of a port that an application holds would not reach the agent.
        if host.ports.contains(&self.admin.number.into()) {
            container
        } else {
            workload::probed(container, self.admin, "/")
        }
    }
}

/// The default tags, with any others that the running sidecar has been given.
fn tags(host: &Host<'_>) -> String {
    let running = host.tags.split(',').filter_map(|tag| tag.split_once('='));
    let mut tags: BTreeMap<&str, &str> = running.collect();
    tags.extend([
        ("cluster", "undefined"),
        ("deployment.name", host.name),
        ("host.ip", "${HOST_IP:}"),
        ("pod.name", "${POD_NAME:}"),
        ("pod.namespace", host.namespace),
    ]);
    if let [only] = host.containers[..] {
        tags.insert("container.name", only);
    }
    let mut tags: Vec<_> = tags.iter().map(|(key, it)| format!("{key}={it}")).collect();
    tags.sort();
    tags.join(",")
}

fn mount_bundles(blueprint: &Blueprint<'_>, common: &mut Common) -> Result<(), Invalid> {
    let mounts = Bundle::ALL.map(|bundle| bundle.mount(blueprint));
    blueprint.add_mounts("spec.agent", common, mounts.into_iter().flatten())
}

fn container(
    blueprint: &Blueprint<'_>,
    common: &Common,
    name: &str,
    options: &Options,
    env: Env,
) -> Result<Container, Invalid> {
    let listeners = [
        ports::ZIPKIN_COMPACT.following(options, "processor.zipkin-compact.server-host-port"),
        ports::AGENT_CONFIG.following(options, "http-server.host-port"),
        ports::JAEGER_COMPACT.following(options, "processor.jaeger-compact.server-host-port"),
        ports::JAEGER_BINARY.following(options, "processor.jaeger-binary.server-host-port"),
        ports::AGENT_ADMIN.as_set_in(options),
    ];
    ports::check_distinct(&listeners, "spec.agent")?;
    let mut args: Vec<_> = options.flags().collect();
    args.sort();
    let image = blueprint.image(&blueprint.spec.agent.image, "jaeger-agent");
    Ok(Container {
        args: Some(args),
        env: Some(env.then(&blueprint.proxy).into_vars()),
        ports: Some(listeners.map(Port::of_container).into()),
        ..pod::container(common, name, image)
    })
}

/// The headless Service, so that gRPC balances over the collectors. `domain` follows the namespace.
fn collector_address(blueprint: &Blueprint<'_>, domain: &str) -> String {
    let service = services::headless_collector_name(blueprint);
    let port = ports::COLLECTOR_GRPC.number;
    format!("dns:///{service}.{}{domain}:{port}", blueprint.namespace)
}
