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
mod storage;
#[cfg(test)]
mod tests;
mod text;
mod tls;

use std::collections::{BTreeMap, BTreeSet};

use fleetward_driver::Invalid;

use self::options::Options;
pub use self::{
    options::Jaeger1,
    pipeline::{HEALTH, HEALTH_PATH, METRICS},
    text::{escape, needs_escaping},
};
use crate::ports::Port;

/// The Jaeger 2 container that does the same. `env` can hold passwords, hence no `Debug`.
pub struct Jaeger2 {
    /// The file for `--config`. It holds no password, and is read only at start.
    pub config: String,
    /// Variables that the file refers to, already escaped for the kubelet.
    pub env: BTreeMap<String, String>,
    /// The Secrets' variables that the container must be given [escaped](escape).
    pub escaped: BTreeSet<String>,
    /// Data ports have the names that they have in Jaeger 1.
    pub ports: Vec<Port>,
    /// The names of the options, and of the variables that stood for options, that have no effect.
    pub without_equivalent: BTreeSet<String>,
}

/// Translates one container. An error names the option at fault, and never its value.
pub fn translate(old: &Jaeger1<'_>) -> Result<Jaeger2, Invalid> {
    let mut options = Options::of(old);
    losses::check(&mut options)?;
    let config = pipeline::config(&mut options)?;
    // Unquoted, Go's parser would take a date layout for a time and a TLS version for a number.
    let style = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
    Ok(Jaeger2 {
        config: serde_saphyr::to_string_with_options(&config, style)
            .expect("JSON can be written as YAML"),
        ports: options.ports.iter().map(|(port, _)| *port).collect(),
        without_equivalent: options.unread(),
        env: options.env,
        escaped: options.escaped,
    })
}
