//! The ports that Jaeger listens on, and the options that move them.

use std::num::NonZeroU16;

use fleetward_driver::Invalid;
use k8s_openapi::api::core::v1::ContainerPort;

use crate::spec::Options;

#[derive(Clone, Copy)]
pub struct Port {
    pub name: &'static str,
    pub number: u16,
    pub protocol: &'static str,
}

pub const ZIPKIN_COMPACT: Port = Port::udp("zk-compact-trft", 5775);
pub const AGENT_CONFIG: Port = Port::tcp("config-rest", 5778);
pub const JAEGER_COMPACT: Port = Port::udp("jg-compact-trft", 6831);
pub const JAEGER_BINARY: Port = Port::udp("jg-binary-trft", 6832);
pub const ZIPKIN: Port = Port::tcp("zipkin", 9411);
pub const COLLECTOR_GRPC: Port = Port::tcp("grpc", 14250);
pub const COLLECTOR_TCHANNEL: Port = Port::tcp("c-tchan-trft", 14267);
pub const COLLECTOR_HTTP: Port = Port::tcp("c-binary-trft", 14268);
pub const QUERY_GRPC: Port = Port::tcp("grpc-query", 16685);
pub const QUERY_HTTP: Port = Port::tcp("query", 16686);
pub const OAUTH_PROXY: Port = Port::tcp("public", 8443);
pub const OTLP_GRPC: Port = Port::tcp("grpc-otlp", 4317);
pub const OTLP_HTTP: Port = Port::tcp("http-otlp", 4318);

pub const COLLECTOR_ADMIN: Port = Port::tcp("admin-http", 14269);
pub const AGENT_ADMIN: Port = Port::tcp("admin-http", 14271);
pub const INGESTER_ADMIN: Port = Port::tcp("admin-http", 14270);
pub const QUERY_ADMIN: Port = Port::tcp("admin-http", 16687);

/// The option that turns the OTLP receivers on or off.
pub const OTLP_SWITCH: &str = "collector.otlp.enabled";

impl Port {
    pub const fn tcp(name: &'static str, number: u16) -> Self {
        Self {
            name,
            number,
            protocol: "TCP",
        }
    }

    const fn udp(name: &'static str, number: u16) -> Self {
        let mut port = Self::tcp(name, number);
        port.protocol = "UDP";
        port
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// The port, moved to the one in the `host:port` option `name` if that is set.
    pub fn following(mut self, options: &Options, name: &str) -> Self {
        let port_of = |address: &str| address.rsplit_once(':')?.1.parse().ok();
        let number = options.get(name).and_then(port_of);
        self.number = number.map_or(self.number, NonZeroU16::get);
        self
    }

    /// This admin port, moved to where `options` put it.
    pub fn as_set_in(self, options: &Options) -> Self {
        self.following(options, "admin-http-port")
            .following(options, "admin.http.host-port")
    }

    /// Whether Jaeger 2 has no such port.
    pub fn is_retired(self) -> bool {
        self.name == COLLECTOR_ADMIN.name
            || [ZIPKIN_COMPACT.number, COLLECTOR_TCHANNEL.number].contains(&self.number)
    }

    pub fn collides_with(self, other: Self) -> bool {
        (self.number, self.protocol) == (other.number, other.protocol)
    }

    pub fn of_container(self) -> ContainerPort {
        ContainerPort {
            name: Some(self.name.into()),
            container_port: self.number.into(),
            protocol: Some(self.protocol.into()),
            ..ContainerPort::default()
        }
    }
}

/// The OTLP ports of a collector with these options.
pub fn otlp(options: &Options) -> &'static [Port] {
    if options.has(OTLP_SWITCH) && !options.is_true(OTLP_SWITCH) {
        &[]
    } else {
        &[OTLP_GRPC, OTLP_HTTP]
    }
}

/// Refuses `ports` if the options of the block `field` have moved one onto another.
pub fn check_distinct(ports: &[Port], field: &str) -> Result<(), Invalid> {
    for (index, port) in ports.iter().enumerate() {
        if let Some(other) = ports[..index].iter().find(|it| it.collides_with(*port)) {
            let (first, second) = (other.name, port.name);
            let problem = format!("the ports {first} and {second} have the same number");
            return Err(Invalid::new(format!("{field}.options"), problem));
        }
    }
    Ok(())
}
