//! Jaeger 2: what a Jaeger 1 container would have been given, as a configuration file.
//!
//! [`translate`] is the only entry point. It works from the container's final flags, so whatever
//! generates flags for Jaeger 1 (provisioned storage, OpenShift's TLS) needs no second version.
//! An option that no table reads is reported as having no equivalent, unless it is among the
//! `losses`, which are refused.

mod cassandra;
mod elasticsearch;
mod kafka;
mod listeners;
mod losses;
mod mapping;
mod options;
mod pipeline;
mod query;
mod receivers;
mod role;
mod storage;
#[cfg(test)]
mod tests;
mod text;
mod tls;

use std::collections::BTreeSet;

use fleetward_driver::Invalid;
use k8s_openapi::{
    api::core::v1::{ContainerPort, EnvVar, HTTPGetAction},
    apimachinery::pkg::util::intstr::IntOrString,
};

use self::{listeners::Listeners, options::Options};
pub use self::{options::Jaeger1, role::Role};
use crate::spec::StorageType;

/// The port of Jaeger's own metrics, for `prometheus.io/port`.
pub const METRICS_PORT: u16 = 8888;
const HEALTH_PORT: u16 = 13133;

/// The Jaeger 2 container that does the same. `env` can hold passwords, hence no `Debug`.
pub struct Jaeger2 {
    /// The file for `--config`. It holds no password, and is read only at start.
    pub config: String,
    /// Variables that the file refers to, already escaped for the kubelet.
    pub env: Vec<EnvVar>,
    /// Data ports have the names that they have in Jaeger 1.
    pub ports: Vec<ContainerPort>,
    /// For the liveness and readiness probes.
    pub health: HTTPGetAction,
    /// The names of the options, and of the variables that stood for options, that have no effect.
    pub without_equivalent: BTreeSet<String>,
}

/// Translates one container. An error names the option at fault, and never its value.
pub fn translate(old: &Jaeger1<'_>) -> Result<Jaeger2, Invalid> {
    let mut options = Options::of(old);
    losses::check(old, &mut options)?;
    let mut listeners = Listeners::default();
    let config = pipeline::config(old, &mut options, &mut listeners)?;
    // Unquoted, Go's parser would take a date layout for a time and a TLS version for a number.
    let style = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
    Ok(Jaeger2 {
        config: serde_saphyr::to_string_with_options(&config, style)
            .expect("JSON can be written as YAML"),
        ports: listeners.into_ports(),
        health: HTTPGetAction {
            path: Some("/status".into()),
            port: IntOrString::Int(HEALTH_PORT.into()),
            ..HTTPGetAction::default()
        },
        without_equivalent: options.unread(),
        env: options.into_env(),
    })
}

impl Jaeger1<'_> {
    fn writes_to_kafka(&self) -> bool {
        self.role == Role::StreamingCollector
            || (self.role == Role::Collector && self.storage.kind == StorageType::Kafka)
    }

    /// What the names of the container's options start with.
    fn option_families(&self) -> Vec<&'static str> {
        let mut families = if self.writes_to_kafka() {
            vec!["kafka.producer"]
        } else {
            self.storage.kind.option_prefixes()
        };
        if self.role.receives_spans() {
            families.extend(["collector", "downsampling", "multi-tenancy", "sampling"]);
        }
        if self.role.serves_queries() {
            families.extend(["prometheus", "query"]);
        }
        if self.role == Role::Ingester {
            families.extend(["downsampling", "ingester", "kafka.consumer"]);
        }
        families
    }
}
