//! The `tls` options of clients and servers.

use fleetward_driver::Invalid;
use serde_json::Value;

use super::{
    mapping::{Kind, Row},
    options::Options,
};

const VERSION: Kind = Kind::OneOf(&["1.0", "1.1", "1.2", "1.3"]);

#[rustfmt::skip]
const CLIENT: &[Row] = &[
    ("tls.ca",               "tls.ca_file",              Kind::Text),
    ("tls.cert",             "tls.cert_file",            Kind::Text),
    ("tls.key",              "tls.key_file",             Kind::Text),
    ("tls.server-name",      "tls.server_name_override", Kind::Text),
    ("tls.skip-host-verify", "tls.insecure_skip_verify", Kind::Switch),
];

#[rustfmt::skip]
const SERVER: &[Row] = &[
    ("tls.cert",            "tls.cert_file",       Kind::Text),
    ("tls.key",             "tls.key_file",        Kind::Text),
    ("tls.client-ca",       "tls.client_ca_file",  Kind::Text),
    ("tls.cipher-suites",   "tls.cipher_suites",   Kind::List),
    ("tls.min-version",     "tls.min_version",     VERSION),
    ("tls.max-version",     "tls.max_version",     VERSION),
    ("tls.reload-interval", "tls.reload_interval", Kind::Duration),
];

pub fn is_enabled(options: &mut Options<'_>, prefix: &str) -> Result<bool, Invalid> {
    options.is_on(&format!("{prefix}tls.enabled"))
}

/// For a client that Jaeger 2, unlike Jaeger 1, connects over TLS unless told otherwise.
pub fn client(
    options: &mut Options<'_>,
    prefix: &str,
    enabled: bool,
    block: &mut Value,
) -> Result<(), Invalid> {
    block["tls"]["insecure"] = (!enabled).into();
    if enabled {
        options.apply(prefix, CLIENT, block)?;
    }
    Ok(())
}

/// For a client whose URL says whether to use TLS, so that the switch has nothing left to say.
pub fn http_client(
    options: &mut Options<'_>,
    prefix: &str,
    block: &mut Value,
) -> Result<(), Invalid> {
    options.text(&format!("{prefix}tls.enabled"));
    options.apply(prefix, CLIENT, block)
}

pub fn server(options: &mut Options<'_>, prefix: &str, block: &mut Value) -> Result<(), Invalid> {
    // The TLS options of `collector.grpc-server.` are those of `collector.grpc.`.
    let prefix = &prefix.replace("-server.", ".");
    if !is_enabled(options, prefix)? {
        return Ok(());
    }
    options.apply(prefix, SERVER, block)?;
    // With no `tls` block at all, the listener would quietly serve plain text.
    for (option, key) in [("cert", "cert_file"), ("key", "key_file")] {
        if block["tls"][key].is_null() {
            let name = format!("{prefix}tls.{option}");
            return Err(options.invalid(&name, "is required when TLS is enabled"));
        }
    }
    Ok(())
}
