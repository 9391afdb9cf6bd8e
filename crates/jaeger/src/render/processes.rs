//! The Jaeger 1 program of each role: its container, variables and ports.

use super::{
    Blueprint, Env, backend,
    ports::{
        Port, {self},
    },
};
use crate::spec::{MetricsStorage, Options, Role};

/// What sets one role's process apart.
pub struct Process {
    pub container: &'static str,
    pub image: String,
    pub env: Env,
    pub ports: Vec<Port>,
    pub admin: Port,
}

impl Process {
    pub fn of(blueprint: &Blueprint<'_>, role: Role) -> Self {
        let block = blueprint.spec.server(role);
        let (program, admin) = match role {
            Role::AllInOne => ("all-in-one", ports::COLLECTOR_ADMIN),
            Role::Collector => ("jaeger-collector", ports::COLLECTOR_ADMIN),
            Role::Query => ("jaeger-query", ports::QUERY_ADMIN),
            Role::Ingester => ("jaeger-ingester", ports::INGESTER_ADMIN),
        };
        let admin = admin.as_set_in(&block.options);
        let image = blueprint.image(&block.image, program);
        let storage = backend::span_storage_type(blueprint.spec.backend(role), &image);
        Self {
            container: if role == Role::AllInOne {
                "jaeger"
            } else {
                program
            },
            image,
            env: Env::default()
                .set("SPAN_STORAGE_TYPE", storage)
                .then(&env(blueprint, role)),
            ports: listeners(role, admin, &block.options),
            admin,
        }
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

/// The variables after `SPAN_STORAGE_TYPE`.
fn env(blueprint: &Blueprint<'_>, role: Role) -> Env {
    let (spec, proxy) = (blueprint.spec, &blueprint.proxy);
    let options = &spec.server(role).options;
    let untraced = (spec.tracing_enabled(role) == Some(false)).to_string();
    match role {
        Role::AllInOne => {
            let metrics = &spec.all_in_one.metrics_storage;
            let url = prometheus_url(metrics).filter(|url| !url.is_empty());
            Env::default()
                .set("METRICS_STORAGE_TYPE", metrics.kind.or(""))
                .then(&zipkin_env())
                .set("JAEGER_DISABLED", untraced)
                .given("PROMETHEUS_SERVER_URL", url)
                .then(proxy)
                .then(&otlp_env(options))
        }
        Role::Collector => zipkin_env().then(proxy).then(&otlp_env(options)),
        Role::Query => {
            let metrics = &spec.query.metrics_storage;
            Env::default()
                .set("METRICS_STORAGE_TYPE", metrics.kind.or(""))
                .set("JAEGER_DISABLED", untraced)
                .given("PROMETHEUS_SERVER_URL", prometheus_url(metrics))
                .then(proxy)
        }
        Role::Ingester => proxy.clone(),
    }
}

fn zipkin_env() -> Env {
    Env::default().set(
        "COLLECTOR_ZIPKIN_HOST_PORT",
        format!(":{}", ports::ZIPKIN.number),
    )
}

/// Opens the OTLP receivers to the network, unless the user's options have taken charge of them.
fn otlp_env(options: &Options) -> Env {
    if options.has(ports::OTLP_SWITCH) {
        return Env::default();
    }
    Env::default()
        .set("COLLECTOR_OTLP_ENABLED", "true")
        .set(
            "COLLECTOR_OTLP_GRPC_HOST_PORT",
            format!("0.0.0.0:{}", ports::OTLP_GRPC.number),
        )
        .set(
            "COLLECTOR_OTLP_HTTP_HOST_PORT",
            format!("0.0.0.0:{}", ports::OTLP_HTTP.number),
        )
}

fn prometheus_url(metrics: &MetricsStorage) -> Option<&str> {
    (metrics.kind.get() == Some("prometheus")).then(|| metrics.server_url.or(""))
}
