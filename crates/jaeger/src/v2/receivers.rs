//! What clients talk to: the span receivers and the sampling strategies.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    listeners::{Listener, Listeners},
    mapping::{
        Kind, Row, {self},
    },
    options::Options,
    tls,
};

const ZIPKIN_ADDRESS: &str = "collector.zipkin.host-port";

const OTLP_GRPC: Listener = Listener::tcp("grpc-otlp", 4317, "collector.otlp.grpc.host-port");
const OTLP_HTTP: Listener = Listener::tcp("http-otlp", 4318, "collector.otlp.http.host-port");
const JAEGER_GRPC: Listener = Listener::tcp("grpc", 14250, "collector.grpc-server.host-port");
const THRIFT_HTTP: Listener =
    Listener::tcp("c-binary-trft", 14268, "collector.http-server.host-port");
const THRIFT_COMPACT: Listener = Listener::udp(
    "jg-compact-trft",
    6831,
    "processor.jaeger-compact.server-host-port",
);
const THRIFT_BINARY: Listener = Listener::udp(
    "jg-binary-trft",
    6832,
    "processor.jaeger-binary.server-host-port",
);
const ZIPKIN: Listener = Listener::tcp("zipkin", 9411, ZIPKIN_ADDRESS);
const SAMPLING_HTTP: Listener = Listener::tcp("config-rest", 5778, "http-server.host-port");
const SAMPLING_GRPC: Listener = Listener::fixed("grpc-sampling", 5779);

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
pub fn of_spans(options: &mut Options<'_>, listeners: &mut Listeners) -> Result<Value, Invalid> {
    let mut receivers = json!({ "jaeger": { "protocols": jaeger(options, listeners)? } });
    if options.switch("collector.otlp.enabled")? != Some(false) {
        let mut grpc = listeners.open(options, OTLP_GRPC)?;
        tune_grpc(options, "collector.otlp.grpc.", &mut grpc)?;
        tls::server(options, "collector.otlp.grpc.", &mut grpc)?;
        let http = http(options, listeners, OTLP_HTTP, "collector.otlp.http.")?;
        receivers["otlp"] = json!({ "protocols": { "grpc": grpc, "http": http } });
    }
    // An empty address is how this receiver is turned off.
    if options.parsed(ZIPKIN_ADDRESS, |address| Ok(address.is_empty()))? != Some(true) {
        receivers["zipkin"] = http(options, listeners, ZIPKIN, "collector.zipkin.")?;
    }
    Ok(receivers)
}

/// The `remote_sampling` extension.
pub fn sampling(options: &mut Options<'_>, listeners: &mut Listeners) -> Result<Value, Invalid> {
    let mut sampling = json!({
        "file": { "default_sampling_probability": 0.001 },
        "http": listeners.open(options, SAMPLING_HTTP)?,
        "grpc": listeners.open(options, SAMPLING_GRPC)?,
    });
    options.apply("sampling.", SAMPLING, &mut sampling)?;
    Ok(sampling)
}

fn jaeger(options: &mut Options<'_>, listeners: &mut Listeners) -> Result<Value, Invalid> {
    let mut grpc = listeners.open(options, JAEGER_GRPC)?;
    tune_grpc(options, "collector.grpc-server.", &mut grpc)?;
    tls::server(options, "collector.grpc.", &mut grpc)?;

    let mut http = listeners.open(options, THRIFT_HTTP)?;
    options.apply("collector.http-server.", HTTP, &mut http)?;
    tls::server(options, "collector.http.", &mut http)?;

    let mut compact = listeners.open(options, THRIFT_COMPACT)?;
    options.apply("processor.jaeger-compact.", UDP, &mut compact)?;
    let mut binary = listeners.open(options, THRIFT_BINARY)?;
    options.apply("processor.jaeger-binary.", UDP, &mut binary)?;

    Ok(json!({
        "grpc": grpc,
        "thrift_http": http,
        "thrift_compact": compact,
        "thrift_binary": binary,
    }))
}

fn http(
    options: &mut Options<'_>,
    listeners: &mut Listeners,
    listener: Listener,
    prefix: &str,
) -> Result<Value, Invalid> {
    let mut server = listeners.open(options, listener)?;
    options.apply(prefix, HTTP, &mut server)?;
    tls::server(options, prefix, &mut server)?;
    Ok(server)
}

fn tune_grpc(options: &mut Options<'_>, prefix: &str, server: &mut Value) -> Result<(), Invalid> {
    if let Some(bytes) = options.parsed(&format!("{prefix}max-message-size"), mapping::count)? {
        // Rounded up, so that no message that used to fit is refused.
        server["max_recv_msg_size_mib"] = bytes.div_ceil(1 << 20).into();
    }
    options.apply(prefix, GRPC, server)
}
