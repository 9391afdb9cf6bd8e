//! The container that runs Jaeger 2, and the configuration file that takes the place of flags.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use fleetward_driver::{Child, Invalid, Reason, Warning};
use k8s_openapi::api::core::v1::Container;
use serde_json::{Value, json};

use super::{
    Blueprint, Env, jaeger_1, pod, secrets::Credentials, services, volumes::Mount, workload,
};
use crate::{
    kinds, names,
    ports::{self, Port},
    spec::{Common, Role, StorageType},
    v2::{self, Jaeger1, Jaeger2},
};

const DIRECTORY: &str = "/etc/jaeger/config";
const FILE: &str = "config.yaml";
/// So that no warning is cut short.
const NAMES_PER_WARNING: usize = 15;

/// The settings that do what Jaeger 1 would with `flags` and `credentials`.
pub fn translate(
    blueprint: &Blueprint<'_>,
    role: Role,
    flags: &[String],
    credentials: &Credentials,
) -> Result<Jaeger2, Invalid> {
    let (spec, storage) = (blueprint.spec, &blueprint.spec.storage);
    let mut needing_escape: BTreeSet<_> = credentials.entries.keys().cloned().collect();
    needing_escape.retain(|name| v2::needs_escaping(&credentials.entries[name].value));
    let mut new = v2::translate(&Jaeger1 {
        role,
        writes_to_kafka: role == Role::Collector && spec.backend(role) == StorageType::Kafka,
        flags,
        variables: &credentials.entries.keys().cloned().collect(),
        needing_escape: &needing_escape,
        storage,
        metrics: spec.metrics_storage(role),
        tracing_enabled: spec.tracing_enabled(role),
    })?;
    if storage.kind == StorageType::GrpcPlugin && storage.grpc_plugin.image.get().is_some() {
        new.without_equivalent.insert("grpcPlugin.image".into());
    }
    Ok(new)
}

pub fn config_map(blueprint: &Blueprint<'_>, role: Role, new: &Jaeger2) -> Result<Child, Invalid> {
    let name = config_map_name(blueprint, role);
    let head = blueprint.head(kinds::CONFIG_MAP, &name, "configuration");
    head.child(json!({ "data": { FILE: new.config } }))
}

/// A Secret with escaped copies of the variables that Jaeger 2 would otherwise misread, if there are
/// any. The Collector has no way to take a value as it is, and the jobs need the originals.
pub fn escaped_secret(
    blueprint: &Blueprint<'_>,
    role: Role,
    new: &Jaeger2,
    credentials: &Credentials,
) -> Result<Option<Child>, Invalid> {
    if new.escaped.is_empty() {
        return Ok(None);
    }
    let copy = |name| BASE64_STANDARD.encode(v2::escape(&credentials.entries[name].value));
    let data: Value = new.escaped.iter().map(|name| (name, copy(name))).collect();
    let name = blueprint.deployment_head(role).name + names::ESCAPED_SUFFIX;
    let head = blueprint.head(kinds::SECRET, &name, "configuration");
    head.child(json!({ "type": "Opaque", "data": data }))
        .map(Some)
}

pub fn mount(blueprint: &Blueprint<'_>, role: Role) -> Option<Mount> {
    let volume = names::dns_label(blueprint.name, "configuration-volume");
    let source = config_map_name(blueprint, role);
    (blueprint.spec.runs_jaeger_2).then(|| Mount::config_map(volume, source, FILE, DIRECTORY, FILE))
}

/// The container of `role`, and the port of its metrics.
pub fn container(
    blueprint: &Blueprint<'_>,
    role: Role,
    common: &Common,
    new: &Jaeger2,
) -> (Container, u16) {
    let spec = blueprint.spec;
    // With no agent beside it, the query service sends its own spans to the collector.
    let is_traced = role == Role::Query && spec.tracing_enabled(role) != Some(false);
    let collector = is_traced.then(|| {
        let (service, port) = (services::collector_name(blueprint), ports::OTLP_GRPC.number);
        format!("http://{service}.{}.svc:{port}", blueprint.namespace)
    });
    let env = (new.env.iter())
        .fold(Env::default(), |env, (name, value)| env.set(name, value))
        .given("OTEL_EXPORTER_OTLP_ENDPOINT", collector)
        .then(&blueprint.proxy);
    let image = blueprint.image(&spec.server(role).image, "jaeger");
    let container = Container {
        args: Some(vec![format!("--config={DIRECTORY}/{FILE}")]),
        env: Some(env.into_vars()),
        ports: Some(new.ports.iter().copied().map(Port::of_container).collect()),
        ..pod::container(common, jaeger_1::container_name(role), image)
    };
    let container = workload::probed(container, v2::HEALTH, v2::HEALTH_PATH);
    (container, v2::METRICS.number)
}

fn config_map_name(blueprint: &Blueprint<'_>, role: Role) -> String {
    format!("{}-configuration", blueprint.deployment_head(role).name)
}

/// Names `options`, which Jaeger 2 goes without.
pub fn warnings(options: BTreeSet<String>) -> Vec<Warning> {
    let options = Vec::from_iter(options);
    let warning = |names: &[String]| Warning {
        reason: Reason::NoEquivalent,
        message: format!("Jaeger 2 has no equivalent of {}", names.join(", ")),
    };
    options.chunks(NAMES_PER_WARNING).map(warning).collect()
}
