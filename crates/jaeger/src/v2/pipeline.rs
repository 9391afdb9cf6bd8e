//! Puts a role's components together.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    kafka,
    listeners::{self, ANY_HOST},
    mapping::{Kind, Row},
    options::Options,
    query, receivers, storage,
};
use crate::{ports::Port, spec::Role};

/// For the liveness and readiness probes.
pub const HEALTH: Port = Port::tcp("health", 13133);
pub const HEALTH_PATH: &str = "/status";
/// The port of Jaeger's own metrics, for `prometheus.io/port`.
pub const METRICS: Port = Port::tcp("metrics", 8888);

#[rustfmt::skip]
const LOGS: &[Row] = &[
    ("log-encoding", "encoding", Kind::OneOf(&["json", "console"])),
    ("log-level",    "level",    Kind::OneOf(&["debug", "info", "warn", "error", "dpanic", "panic", "fatal"])),
];

/// The whole configuration.
pub fn config(options: &mut Options<'_>) -> Result<Value, Invalid> {
    let old = options.container;
    let receivers = match old.role {
        Role::Query => json!({ "nop": {} }),
        Role::Ingester => json!({ "kafka": kafka::receiver(options)? }),
        _ => receivers::of_spans(options)?,
    };
    let exporters = match old.role {
        Role::Query => json!({ "nop": {} }),
        _ if old.writes_to_kafka => json!({ "kafka": kafka::exporter(options)? }),
        _ => json!({ "jaeger_storage_exporter": { "trace_storage": storage::PRIMARY } }),
    };
    let extensions = extensions(options)?;
    let traces = json!({
        "receivers": names(&receivers),
        "processors": ["batch"],
        "exporters": names(&exporters),
    });
    Ok(json!({
        "service": {
            "extensions": names(&extensions),
            "pipelines": { "traces": traces },
            "telemetry": telemetry(options)?,
        },
        "extensions": extensions,
        "receivers": receivers,
        "processors": { "batch": {} },
        "exporters": exporters,
    }))
}

/// The extensions. The Collector starts them in the order of their dependencies.
fn extensions(options: &mut Options<'_>) -> Result<Value, Invalid> {
    let old = options.container;
    let mut extensions = json!({});
    if !old.writes_to_kafka {
        let (extension, stores) = storage::extension(options)?;
        if old.role.serves_queries() {
            extensions["jaeger_query"] = query::extension(options, &stores)?;
        }
        extensions["jaeger_storage"] = extension;
    }
    if old.role.receives_spans() {
        extensions["remote_sampling"] = receivers::sampling(options)?;
    }
    extensions["healthcheckv2"] =
        json!({ "use_v2": true, "http": listeners::open_fixed(options, HEALTH)? });
    Ok(extensions)
}

fn telemetry(options: &mut Options<'_>) -> Result<Value, Invalid> {
    // Jaeger 2's default is `console`.
    let mut logs = json!({ "encoding": "json" });
    options.apply("", LOGS, &mut logs)?;
    listeners::open_fixed(options, METRICS)?;
    let exporter = json!({ "prometheus": { "host": ANY_HOST, "port": METRICS.number } });
    Ok(json!({ "logs": logs, "metrics": { "readers": [{ "pull": { "exporter": exporter } }] } }))
}

fn names(components: &Value) -> Vec<&String> {
    let components = components.as_object().into_iter().flatten();
    components.map(|(name, _)| name).collect()
}
