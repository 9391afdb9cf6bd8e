//! The `jaeger_storage` extension, and the backends that need only a table.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    cassandra, elasticsearch,
    mapping::{Kind, Row},
    options::Options,
    query, tls,
};
use crate::spec::StorageType;

/// The name of the store that spans are written to.
pub const PRIMARY: &str = "primary";
const ARCHIVE: &str = "archive";
const METRICS: &str = "metrics";

/// Jaeger 2's default. Jaeger 1 had no limit.
const MAX_TRACES: u32 = 1_000_000;

#[rustfmt::skip]
const BADGER: &[Row] = &[
    ("consistency",             "consistency",             Kind::Switch),
    ("directory-key",           "directories.keys",        Kind::Text),
    ("directory-value",         "directories.values",      Kind::Text),
    ("ephemeral",               "ephemeral",               Kind::Switch),
    ("maintenance-interval",    "maintenance_interval",    Kind::Duration),
    ("metrics-update-interval", "metrics_update_interval", Kind::Duration),
    ("read-only",               "read_only",               Kind::Switch),
    ("span-store-ttl",          "ttl.spans",               Kind::Duration),
];

#[rustfmt::skip]
const GRPC: &[Row] = &[
    ("connection-timeout", "timeout",  Kind::Duration),
    ("server",             "endpoint", Kind::Url),
];

#[rustfmt::skip]
const PROMETHEUS: &[Row] = &[
    ("connect-timeout",             "connect_timeout",             Kind::Duration),
    ("query.duration-unit",         "latency_unit",                Kind::OneOf(&["ms", "s"])),
    ("query.namespace",             "metric_namespace",            Kind::Text),
    ("query.normalize-calls",       "normalize_calls",             Kind::Switch),
    ("query.normalize-duration",    "normalize_duration",          Kind::Switch),
    ("token-file",                  "token_file_path",             Kind::Text),
    ("token-override-from-context", "token_override_from_context", Kind::Switch),
];

/// The extension, and the `storage` block by which `jaeger_query` names its stores.
pub fn extension(options: &mut Options<'_>) -> Result<(Value, Value), Invalid> {
    let old = options.container;
    let queries = old.role.serves_queries();
    let mut has_archive = |prefix: &str| {
        if !queries {
            options.leave_to_others(prefix);
        }
        Ok::<_, Invalid>(queries && options.is_on(&format!("{prefix}enabled"))?)
    };
    let (kind, archive, primary) = match old.storage.kind {
        StorageType::Memory => ("memory", None, memory(options)?),
        StorageType::Badger => ("badger", None, badger(options)?),
        StorageType::Grpc | StorageType::GrpcPlugin => ("grpc", None, grpc(options)?),
        StorageType::Cassandra => {
            let archive = has_archive(cassandra::ARCHIVE)?.then(|| cassandra::archive(options));
            ("cassandra", archive, cassandra::primary(options)?)
        }
        StorageType::Elasticsearch => {
            let archive =
                has_archive(elasticsearch::ARCHIVE)?.then(|| elasticsearch::archive(options));
            ("elasticsearch", archive, elasticsearch::primary(options)?)
        }
        StorageType::Kafka => {
            let problem = "Jaeger 2 cannot use Kafka as a store; use the streaming strategy";
            return Err(Invalid::new("spec.storage.type", problem));
        }
    };

    let mut extension = json!({ "backends": { PRIMARY: { kind: primary } } });
    let mut names = json!({ "traces": PRIMARY });
    if let Some(archive) = archive {
        extension["backends"][ARCHIVE][kind] = archive?;
        names["traces_archive"] = ARCHIVE.into();
    }
    if queries && let Some(prometheus) = metrics(options)? {
        extension["metric_backends"][METRICS]["prometheus"] = prometheus;
        names["metrics"] = METRICS.into();
    }
    Ok((extension, names))
}

fn memory(options: &mut Options<'_>) -> Result<Value, Invalid> {
    let mut memory = json!({ "max_traces": MAX_TRACES });
    let limit = ("memory.max-traces", "max_traces", Kind::Count);
    options.apply("", &[limit], &mut memory)?;
    if memory["max_traces"] == 0 {
        // Zero meant no limit, but Jaeger 2 keeps traces in a ring of this size.
        options.report(limit.0);
        memory["max_traces"] = MAX_TRACES.into();
    }
    Ok(memory)
}

fn badger(options: &mut Options<'_>) -> Result<Value, Invalid> {
    // The default directories are beside the program, which Jaeger 2's image keeps elsewhere.
    let mut badger = json!({
        "ephemeral": true,
        "directories": { "keys": "/go/bin/data/keys", "values": "/go/bin/data/values" },
    });
    options.apply("badger.", BADGER, &mut badger)?;
    Ok(badger)
}

fn grpc(options: &mut Options<'_>) -> Result<Value, Invalid> {
    const PREFIX: &str = "grpc-storage.";
    let mut grpc = json!({});
    options.apply(PREFIX, GRPC, &mut grpc)?;
    if grpc["endpoint"].is_null() {
        let problem = "is required, since Jaeger 2 runs no storage plugins";
        return Err(options.invalid("grpc-storage.server", problem));
    }
    if options.container.role.serves_queries() {
        options.apply("", query::TENANCY, &mut grpc)?;
    }
    let secure = tls::is_enabled(options, PREFIX)?;
    tls::client(options, PREFIX, secure, &mut grpc)?;
    Ok(grpc)
}

fn metrics(options: &mut Options<'_>) -> Result<Option<Value>, Invalid> {
    const URL: &str = "prometheus.server-url";
    let old = options.container;
    let Some(metrics) = old.metrics.filter(|it| it.kind.get().is_some()) else {
        return Ok(None);
    };
    if metrics.kind.get() != Some("prometheus") {
        let field = format!("{}.metricsStorage.type", old.role.field());
        return Err(Invalid::new(field, "must be prometheus"));
    }
    let mut prometheus = json!({ "token_override_from_context": true });
    // The field was a variable of the container: below a flag, and above a Secret's variable.
    let from_secret = options.text(URL);
    let written = options.repeated(URL).pop().or(metrics.server_url.get());
    let url = written.map(|url| options.expand(url)).or(from_secret);
    prometheus["endpoint"] = match url {
        Some(url) => options.value(URL, &url, Kind::Url)?,
        None => "http://localhost:9090".into(),
    };
    options.apply("prometheus.", PROMETHEUS, &mut prometheus)?;
    tls::http_client(options, "prometheus.", &mut prometheus)?;
    Ok(Some(prometheus))
}
