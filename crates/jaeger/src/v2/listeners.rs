//! The sockets that Jaeger listens on, and the options that move them.

use std::num::NonZeroU16;

use fleetward_driver::Invalid;
use k8s_openapi::api::core::v1::ContainerPort;
use serde_json::{Value, json};

use super::options::Options;

/// The Collector's own default is `localhost`, which no Service reaches.
pub const ANY_HOST: &str = "0.0.0.0";

#[derive(Clone, Copy)]
pub struct Listener {
    name: &'static str,
    port: u16,
    protocol: &'static str,
    /// The `host:port` option that moves it.
    option: Option<&'static str>,
}

impl Listener {
    pub const fn fixed(name: &'static str, port: u16) -> Self {
        Self {
            name,
            port,
            protocol: "TCP",
            option: None,
        }
    }

    pub const fn tcp(name: &'static str, port: u16, option: &'static str) -> Self {
        Self {
            option: Some(option),
            ..Self::fixed(name, port)
        }
    }

    pub const fn udp(name: &'static str, port: u16, option: &'static str) -> Self {
        Self {
            protocol: "UDP",
            ..Self::tcp(name, port, option)
        }
    }
}

/// The listeners opened so far. Each knows its option only if that has moved it.
#[derive(Default)]
pub struct Listeners(Vec<Listener>);

impl Listeners {
    /// Adds a listener, and starts its block of the configuration.
    pub fn open(
        &mut self,
        options: &mut Options<'_>,
        mut listener: Listener,
    ) -> Result<Value, Invalid> {
        let address = match listener.option {
            Some(option) => options.parsed(option, address)?,
            None => None,
        };
        listener.option = listener.option.filter(|_| address.is_some());
        let (host, port) = address.unwrap_or((ANY_HOST.into(), listener.port));
        listener.port = port;

        let same = |other: &&Listener| (other.port, other.protocol) == (port, listener.protocol);
        if let Some(other) = self.0.iter().find(same)
            && let Some(option) = listener.option.or(other.option)
        {
            let problem = format!(
                "gives the ports {} and {} the same number",
                other.name, listener.name
            );
            return Err(options.invalid(option, problem));
        }
        self.0.push(listener);
        Ok(json!({ "endpoint": format!("{host}:{port}") }))
    }

    pub fn into_ports(self) -> Vec<ContainerPort> {
        let ports = self.0.into_iter().map(|listener| ContainerPort {
            name: Some(listener.name.into()),
            container_port: listener.port.into(),
            protocol: Some(listener.protocol.into()),
            ..ContainerPort::default()
        });
        ports.collect()
    }
}

/// Reads `host:port`, `:port` or `port`.
fn address(text: &str) -> Result<(String, u16), String> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let is_host = host
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-.:[]".contains(c));
    match port.parse::<NonZeroU16>() {
        Ok(port) if host.is_empty() => Ok((ANY_HOST.into(), port.get())),
        Ok(port) if is_host => Ok((host.into(), port.get())),
        _ => Err("must be host:port or :port, with a port from 1 to 65535".into()),
    }
}
