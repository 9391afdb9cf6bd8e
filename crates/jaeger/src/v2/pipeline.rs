//! Puts a role's components together.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    HEALTH_PORT, Jaeger1, METRICS_PORT, Role, kafka,
    listeners::{ANY_HOST, Listener, Listeners},
    mapping::{Kind, Row},
    options::Options,
    query, receivers, storage,
};

const HEALTH: Listener = Listener::fixed("health", HEALTH_PORT);
const METRICS: Listener = Listener::fixed("metrics", METRICS_PORT);

#[rustfmt::skip]
const LOGS: &[Row] = &[
    ("log-encoding", "encoding", Kind::OneOf(&["json", "console"])),
    ("log-level",    "level",    Kind::OneOf(&["debug", "info", "warn", "error", "dpanic", "panic", "fatal"])),
];

/// The whole configuration.
pub fn config(
    old: &Jaeger1<'_>,
    options: &mut Options<'_>,
    listeners: &mut Listeners,
) -> Result<Value, Invalid> {
    let receivers = match old.role {
        Role::Query => json!({ "nop": {} }),
        Role::Ingester => json!({ "kafka": kafka::receiver(options)? }),
        _ => receivers::of_spans(options, listeners)?,
    };
    let exporters = match old.role {
        Role::Query => json!({ "nop": {} }),
        _ if old.writes_to_kafka() => json!({ "kafka": kafka::exporter(options)? }),
        _ => json!({ "jaeger_storage_exporter": { "trace_storage": storage::PRIMARY } }),
    };
    let extensions = extensions(old, options, listeners)?;
    let traces = json!({
        "receivers": names(&receivers),
        "processors": ["batch"],
        "exporters": names(&exporters),
    });
    Ok(json!({
        "service": {
            "extensions": names(&extensions),
            "pipelines": { "traces": traces },
            "telemetry": telemetry(options, listeners)?,
        },
        "extensions": extensions,
        "receivers": receivers,
        "processors": { "batch": {} },
        "exporters": exporters,
    }))
}

/// The extensions. The Collector starts them in the order of their dependencies.
fn extensions(
    old: &Jaeger1<'_>,
    options: &mut Options<'_>,
    listeners: &mut Listeners,
) -> Result<Value, Invalid> {
    let mut extensions = json!({});
    if !old.writes_to_kafka() {
        let stores = storage::stores(old, options)?;
        if old.role.serves_queries() {
            extensions["jaeger_query"] = query::extension(old, options, listeners, &stores.names)?;
        }
        extensions["jaeger_storage"] = stores.extension;
    }
    if old.role.receives_spans() {
        extensions["remote_sampling"] = receivers::sampling(options, listeners)?;
    }
    extensions["healthcheckv2"] =
        json!({ "use_v2": true, "http": listeners.open(options, HEALTH)? });
    Ok(extensions)
}

fn telemetry(options: &mut Options<'_>, listeners: &mut Listeners) -> Result<Value, Invalid> {
    // Jaeger 2's default is `console`.
    let mut logs = json!({ "encoding": "json" });
    options.apply("", LOGS, &mut logs)?;
    listeners.open(options, METRICS)?;
    let exporter = json!({ "prometheus": { "host": ANY_HOST, "port": METRICS_PORT } });
    Ok(json!({ "logs": logs, "metrics": { "readers": [{ "pull": { "exporter": exporter } }] } }))
}

fn names(components: &Value) -> Vec<&String> {
    let components = components.as_object().into_iter().flatten();
    components.map(|(name, _)| name).collect()
}
