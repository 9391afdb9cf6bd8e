//! Turns a Jaeger 1 container into one that runs Jaeger 2 with a configuration file.

use std::collections::BTreeSet;

use fleetward_driver::{Child, Halt, Reason, Warning};
use k8s_openapi::api::core::v1::Container;
use serde_json::json;

use super::{Blueprint, Env, digests, ports, secrets::Credentials, services, volumes::Mount};
use crate::{
    kinds, names,
    render::workload,
    spec::{Role, StorageType, Strategy},
    v2::{
        Jaeger1, Jaeger2, {self},
    },
};

const DIRECTORY: &str = "/etc/jaeger/config";
const FILE: &str = "config.yaml";
/// So that no warning is cut short.
const NAMES_PER_WARNING: usize = 15;

/// Jaeger 2's settings for one role.
pub struct Configuration {
    role: Role,
    translated: Jaeger2,
}

impl Configuration {
    /// The configuration that does what Jaeger 1 would with `flags` and `credentials`.
    pub fn new(
        blueprint: &Blueprint<'_>,
        role: Role,
        flags: &[String],
        credentials: &Credentials,
    ) -> Result<Self, Halt> {
        let spec = blueprint.spec;
        let (translated_role, metrics) = match role {
            Role::AllInOne => (v2::Role::AllInOne, Some(&spec.all_in_one.metrics_storage)),
            Role::Query => (v2::Role::Query, Some(&spec.query.metrics_storage)),
            Role::Ingester => (v2::Role::Ingester, None),
            Role::Collector if spec.strategy() == Strategy::Streaming => {
                (v2::Role::StreamingCollector, None)
            }
            Role::Collector => (v2::Role::Collector, None),
        };
        let mut translated = v2::translate(&Jaeger1 {
            role: translated_role,
            flags,
            variables: &credentials.entries.keys().cloned().collect(),
            storage: &spec.storage,
            metrics,
            tracing_enabled: spec.tracing_enabled(role),
        })?;
        if spec.storage.kind == StorageType::GrpcPlugin
            && spec.storage.grpc_plugin.image.get().is_some()
        {
            translated
                .without_equivalent
                .insert("grpcPlugin.image".into());
        }
        Ok(Self { role, translated })
    }

    pub fn config_map(&self, blueprint: &Blueprint<'_>) -> Result<Child, Halt> {
        let head = blueprint.head(kinds::CONFIG_MAP, &self.name(blueprint), "configuration");
        Ok(head.child(json!({ "data": { FILE: self.translated.config } }))?)
    }

    pub fn mount(&self, blueprint: &Blueprint<'_>) -> Mount {
        let volume = names::dns_label(blueprint.name, "configuration-volume");
        Mount::config_map(volume, self.name(blueprint), FILE, DIRECTORY, FILE)
    }

    pub fn digest(&self) -> String {
        digests::of(&self.translated.config)
    }

    /// The options that the file cannot express.
    pub fn without_equivalent(&self) -> &BTreeSet<String> {
        &self.translated.without_equivalent
    }

    /// Replaces all that is particular to Jaeger 1 in `container`.
    pub fn convert(&self, blueprint: &Blueprint<'_>, container: Container) -> Container {
        let spec = blueprint.spec;
        // With no agent beside it, the query service sends its own spans to the collector.
        let is_traced = self.role == Role::Query && spec.tracing_enabled(self.role) != Some(false);
        let collector = is_traced.then(|| {
            let (service, port) = (services::collector_name(blueprint), ports::OTLP_GRPC.number);
            format!("http://{service}.{}.svc:{port}", blueprint.namespace)
        });
        let env = Env::from(self.translated.env.clone())
            .given("OTEL_EXPORTER_OTLP_ENDPOINT", collector)
            .then(&blueprint.proxy);
        let container = Container {
            image: Some(blueprint.image(&spec.server(self.role).image, "jaeger")),
            args: Some(vec![format!("--config={DIRECTORY}/{FILE}")]),
            env: Some(env.into_vars()),
            ports: Some(self.translated.ports.clone()),
            ..container
        };
        workload::probed_with(container, self.translated.health.clone())
    }

    fn name(&self, blueprint: &Blueprint<'_>) -> String {
        format!(
            "{}-configuration",
            workload::deployment_head(blueprint, self.role).name
        )
    }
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
