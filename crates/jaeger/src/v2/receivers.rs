//! What clients talk to: the span receivers and the sampling strategies.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    listeners,
    mapping::{self, Kind, Row},
    options::Options,
    tls,
};
use crate::ports::{self, Port};

const SAMPLING_GRPC: Port = Port::tcp("grpc-sampling", 5779);

#[rustfmt::skip]
const GRPC: &[Row] = &[
    ("max-connection-age",       "keepalive.server_parameters.max_connection_age",       Kind::Duration),
    ("max-connection-age-grace", "keepalive.server_parameters.max_connection_age_grace", Kind::Duration),
];

#[rustfmt::skip]
const HTTP: &[Row] = &[
    ("cors.allowed-headers", "cors.allowed_headers", Kind::List),
    ("cors.allowed-origins", "cors.allowed_origins", Kind::List),
    ("idle-timeout",         "idle_timeout",         Kind::Duration),
    ("read-header-timeout",  "read_header_timeout",  Kind::Duration),
    ("read-timeout",         "read_timeout",         Kind::Duration),
];

#[rustfmt::skip]
const UDP: &[Row] = &[
    ("server-max-packet-size",    "max_packet_size",    Kind::Count),
    ("server-queue-size",         "queue_size",         Kind::Count),
    ("server-socket-buffer-size", "socket_buffer_size", Kind::Count),
    ("workers",                   "workers",            Kind::Count),
];

#[rustfmt::skip]
const SAMPLING: &[Row] = &[
    ("strategies-file",            "file.path",            Kind::Text),
    ("strategies-reload-interval", "file.reload_interval", Kind::Duration),
];

/// The `receivers` of a container that takes spans from clients.
pub fn of_spans(options: &mut Options<'_>) -> Result<Value, Invalid> {
    let mut receivers = json!({ "jaeger": { "protocols": {
        "grpc": grpc(options, ports::COLLECTOR_GRPC, "collector.grpc-server.")?,
        "thrift_http": http(options, ports::COLLECTOR_HTTP, "collector.http-server.")?,
        "thrift_compact": udp(options, ports::JAEGER_COMPACT, "processor.jaeger-compact.")?,
        "thrift_binary": udp(options, ports::JAEGER_BINARY, "processor.jaeger-binary.")?,
    } } });
    if options.switch(ports::OTLP_SWITCH)? != Some(false) {
        let grpc = grpc(options, ports::OTLP_GRPC, "collector.otlp.grpc.")?;
        let http = http(options, ports::OTLP_HTTP, "collector.otlp.http.")?;
        receivers["otlp"] = json!({ "protocols": { "grpc": grpc, "http": http } });
    }
    // An empty address is how this receiver is turned off.
    if options.parsed("collector.zipkin.host-port", |it| Ok(it.is_empty()))? != Some(true) {
        receivers["zipkin"] = http(options, ports::ZIPKIN, "collector.zipkin.")?;
    }
    Ok(receivers)
}

/// The `remote_sampling` extension.
pub fn sampling(options: &mut Options<'_>) -> Result<Value, Invalid> {
    let mut sampling = json!({
        "file": { "default_sampling_probability": 0.001 },
        "http": listeners::open(options, ports::AGENT_CONFIG, "http-server.")?,
        "grpc": listeners::open_fixed(options, SAMPLING_GRPC)?,
    });
    options.apply("sampling.", SAMPLING, &mut sampling)?;
    Ok(sampling)
}

fn grpc(options: &mut Options<'_>, port: Port, prefix: &str) -> Result<Value, Invalid> {
    let mut server = listeners::open(options, port, prefix)?;
    if let Some(bytes) = options.parsed(&format!("{prefix}max-message-size"), mapping::count)? {
        // Rounded up, so that no message that used to fit is refused.
        server["max_recv_msg_size_mib"] = bytes.div_ceil(1 << 20).into();
    }
    options.apply(prefix, GRPC, &mut server)?;
    tls::server(options, prefix, &mut server)?;
    Ok(server)
}

fn http(options: &mut Options<'_>, port: Port, prefix: &str) -> Result<Value, Invalid> {
    let mut server = listeners::open(options, port, prefix)?;
    options.apply(prefix, HTTP, &mut server)?;
    tls::server(options, prefix, &mut server)?;
    Ok(server)
}

fn udp(options: &mut Options<'_>, port: Port, prefix: &str) -> Result<Value, Invalid> {
    let mut server = listeners::open(options, port, &format!("{prefix}server-"))?;
    options.apply(prefix, UDP, &mut server)?;
    Ok(server)
}
