//! The `jaeger_query` extension: the UI and the query APIs.

use std::collections::BTreeMap;

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    listeners,
    mapping::{Kind, Row},
    options::Options,
    tls,
};
use crate::ports;

const HEADERS: &str = "query.additional-headers";

#[rustfmt::skip]
const QUERY: &[Row] = &[
    ("base-path",                 "base_path",                Kind::Text),
    ("bearer-token-propagation",  "bearer_token_propagation", Kind::Switch),
    ("enable-tracing",            "enable_tracing",           Kind::Switch),
    ("log-static-assets-access",  "ui.log_access",            Kind::Switch),
    ("max-clock-skew-adjustment", "max_clock_skew_adjust",    Kind::Duration),
    ("static-files",              "ui.assets_path",           Kind::Text),
    ("ui-config",                 "ui.config_file",           Kind::Text),
];

#[rustfmt::skip]
pub const TENANCY: &[Row] = &[
    ("multi-tenancy.enabled", "multi_tenancy.enabled", Kind::Switch),
    ("multi-tenancy.header",  "multi_tenancy.header",  Kind::Text),
    ("multi-tenancy.tenants", "multi_tenancy.tenants", Kind::List),
];

/// The extension, reading from the stores that `storage` names.
pub fn extension(options: &mut Options<'_>, storage: &Value) -> Result<Value, Invalid> {
    let mut query = json!({
        "storage": storage,
        "http": listeners::open(options, ports::QUERY_HTTP, "query.http-server.")?,
        "grpc": listeners::open(options, ports::QUERY_GRPC, "query.grpc-server.")?,
    });
    if let Some(enabled) = options.container.tracing_enabled {
        query["enable_tracing"] = enabled.into();
    }
    options.apply("query.", QUERY, &mut query)?;
    options.apply("", TENANCY, &mut query)?;
    tls::server(options, "query.http.", &mut query["http"])?;
    tls::server(options, "query.grpc.", &mut query["grpc"])?;
    for (index, (name, values)) in headers(options)?.into_iter().enumerate() {
        let text = options.expand(&values.join(", "));
        query["http"]["response_headers"][name] =
            options.value(&format!("{HEADERS}.{index}"), &text, Kind::Text)?;
    }
    Ok(query)
}

/// The values of each additional response header.
fn headers<'a>(options: &mut Options<'a>) -> Result<BTreeMap<String, Vec<&'a str>>, Invalid> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && (name.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let mut headers = BTreeMap::<_, Vec<_>>::new();
    for line in options.repeated(HEADERS) {
        let Some((name, value)) = line.split_once(':').filter(|(name, _)| is_name(name)) else {
            return Err(options.invalid(HEADERS, "must have the form `Name: value`"));
        };
        let values = headers.entry(name.to_ascii_lowercase()).or_default();
        values.push(value.trim());
    }
    Ok(headers)
}
