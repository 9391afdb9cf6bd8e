//! The container that runs each role's Jaeger 1 program, and a storage plugin beside it.

use fleetward_driver::Invalid;
use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, Volume};

use super::{Blueprint, Env, pod, volumes::Mount, workload};
use crate::{
    images,
    ports::{self, Port},
    spec::{Common, Options, Role, Spec, StorageType},
};

/// The name of the container of `role`, which Jaeger 2 keeps.
pub fn container_name(role: Role) -> &'static str {
    match role {
        Role::AllInOne => "jaeger",
        _ => program(role).0,
    }
}

/// The container of `role`, and the port of its metrics.
pub fn container(
    blueprint: &Blueprint<'_>,
    role: Role,
    common: &Common,
    flags: Vec<String>,
) -> Result<(Container, u16), Invalid> {
    let block = blueprint.spec.server(role);
    let (program, admin) = program(role);
    let admin = admin.as_set_in(&block.options);
    let listeners = listeners(role, admin, &block.options);
    ports::check_distinct(&listeners, role.field())?;
    let image = blueprint.image(&block.image, program);
    let container = Container {
        args: Some(flags),
        env: Some(env(blueprint, role, &image).into_vars()),
        ports: Some(listeners.into_iter().map(Port::of_container).collect()),
        ..pod::container(common, container_name(role), image)
    };
    Ok((workload::probed(container, admin, "/"), admin.number))
}

/// The program of `role`, and its admin port.
fn program(role: Role) -> (&'static str, Port) {
    match role {
        Role::AllInOne => ("all-in-one", ports::COLLECTOR_ADMIN),
        Role::Collector => ("jaeger-collector", ports::COLLECTOR_ADMIN),
        Role::Query => ("jaeger-query", ports::QUERY_ADMIN),
        Role::Ingester => ("jaeger-ingester", ports::INGESTER_ADMIN),
    }
}

fn listeners(role: Role, admin: Port, options: &Options) -> Vec<Port> {
    let agent = [
        ports::ZIPKIN_COMPACT,
        ports::AGENT_CONFIG,
        ports::JAEGER_COMPACT,
        ports::JAEGER_BINARY,
    ];
    let receivers = [
        ports::ZIPKIN,
        ports::COLLECTOR_TCHANNEL,
        ports::COLLECTOR_HTTP,
    ];
    let query = [ports::QUERY_GRPC, ports::QUERY_HTTP];
    let grpc = [&[ports::COLLECTOR_GRPC], ports::otlp(options)].concat();
    match role {
        Role::AllInOne => [&agent[..], &receivers, &query, &[admin], &grpc].concat(),
        Role::Collector => [&receivers[..], &[admin], &grpc].concat(),
        Role::Query => [&query[..], &[admin]].concat(),
        Role::Ingester => vec![admin],
    }
}

/// The variables, in the operator's order. Each role has those that concern it.
fn env(blueprint: &Blueprint<'_>, role: Role, image: &str) -> Env {
    let spec = blueprint.spec;
    let storage = span_storage_type(spec.backend(role), image);
    let metrics = spec.metrics_storage(role);
    let zipkin = (role.receives_spans()).then(|| format!(":{}", ports::ZIPKIN.number));
    let untraced = (role.serves_queries()).then(|| spec.tracing_enabled(role) == Some(false));
    let prometheus = metrics
        .filter(|metrics| metrics.kind.get() == Some("prometheus"))
        .map(|metrics| metrics.server_url.or(""))
        .filter(|url| role == Role::Query || !url.is_empty());
    let env = Env::default()
        .set("SPAN_STORAGE_TYPE", storage.to_string())
        .given("METRICS_STORAGE_TYPE", metrics.map(|it| it.kind.or("")))
        .given("COLLECTOR_ZIPKIN_HOST_PORT", zipkin)
        .given("JAEGER_DISABLED", untraced)
        .given("PROMETHEUS_SERVER_URL", prometheus)
        .then(&blueprint.proxy);
    if !role.receives_spans() || spec.server(role).options.has(ports::OTLP_SWITCH) {
        return env;
    }
    // The OTLP receivers are open to the network, unless the user's options take charge of them.
    let address = |port: Port| format!("0.0.0.0:{}", port.number);
    env.set("COLLECTOR_OTLP_ENABLED", "true")
        .set("COLLECTOR_OTLP_GRPC_HOST_PORT", address(ports::OTLP_GRPC))
        .set("COLLECTOR_OTLP_HTTP_HOST_PORT", address(ports::OTLP_HTTP))
}

/// The `SPAN_STORAGE_TYPE` that `image` understands: Jaeger 1.58 introduced the name `grpc`, and
/// 1.60 dropped `grpc-plugin`.
fn span_storage_type(backend: StorageType, image: &str) -> StorageType {
    match backend {
        StorageType::Grpc if images::predates(image, 58) => StorageType::GrpcPlugin,
        StorageType::GrpcPlugin if !images::predates(image, 60) => StorageType::Grpc,
        kind => kind,
    }
}

/// The volume through which a storage plugin reaches Jaeger's container.
pub fn plugin_mount(spec: &Spec) -> Option<Mount> {
    let volume = Volume {
        name: "plugin-volume".into(),
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Volume::default()
    };
    has_plugin(spec).then(|| Mount::new(volume, "/plugin").writable())
}

/// The init container that copies the plugin into that volume.
pub fn plugin_installer(spec: &Spec, common: &Common) -> Option<Container> {
    let image = spec.storage.grpc_plugin.image.cloned();
    Some(Container {
        name: "install-plugin".into(),
        image: Some(image.filter(|_| has_plugin(spec))?),
        volume_mounts: Some(common.volume_mounts.clone()),
        ..Container::default()
    })
}

fn has_plugin(spec: &Spec) -> bool {
    spec.storage.kind == StorageType::GrpcPlugin && !spec.runs_jaeger_2
}
