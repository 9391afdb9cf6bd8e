//! The Cassandra backend. The schema Job goes on making its tables.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    mapping::{Kind, Row},
    options::Options,
    tls,
};

const PRIMARY: &str = "cassandra.";
pub const ARCHIVE: &str = "cassandra-archive.";

/// The keyspace that the schema Job makes by default. Jaeger 2's default is `jaeger_dc1`.
const KEYSPACE: &str = "jaeger_v1_test";

#[rustfmt::skip]
const CONSISTENCY: Kind = Kind::OneOf(&[
    "ANY", "ONE", "TWO", "THREE", "QUORUM", "ALL", "LOCAL_QUORUM", "EACH_QUORUM", "LOCAL_ONE",
]);

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("basic.allowed-authenticators", "connection.auth.basic.allowed_authenticators", Kind::List),
    ("connect-timeout",              "connection.timeout",              Kind::Duration),
    ("connections-per-host",         "connection.connections_per_host", Kind::Count),
    ("consistency",                  "query.consistency",               CONSISTENCY),
    ("disable-compression",          "schema.disable_compression",      Kind::Switch),
    ("index.logs",                   "index.logs",                      Kind::Switch),
    ("index.process-tags",           "index.process_tags",              Kind::Switch),
    ("index.tag-blacklist",          "index.tag_blacklist",             Kind::Text),
    ("index.tag-whitelist",          "index.tag_whitelist",             Kind::Text),
    ("index.tags",                   "index.tags",                      Kind::Switch),
    ("keyspace",                     "schema.keyspace",                 Kind::Text),
    ("local-dc",                     "connection.local_dc",             Kind::Text),
    ("max-retry-attempts",           "query.max_retry_attempts",        Kind::Count),
    ("password",                     "connection.auth.basic.password",  Kind::Password),
    ("port",                         "connection.port",                 Kind::Count),
    ("proto-version",                "connection.proto_version",        Kind::Count),
    ("reconnect-interval",           "connection.reconnect_interval",   Kind::Duration),
    ("servers",                      "connection.servers",              Kind::List),
    ("socket-keep-alive",            "connection.socket_keep_alive",    Kind::Duration),
    ("span-store-write-cache-ttl",   "span_store_write_cache_ttl",      Kind::Duration),
    ("timeout",                      "query.timeout",                   Kind::Duration),
    ("username",                     "connection.auth.basic.username",  Kind::Text),
];

/// What Jaeger 1's archive took from the primary store.
const INHERITED: &[&str] = &[
    "connections-per-host",
    "keyspace",
    "max-retry-attempts",
    "port",
    "proto-version",
    "reconnect-interval",
    "servers",
    "socket-keep-alive",
    "timeout",
];

pub fn primary(options: &mut Options<'_>) -> Result<Value, Invalid> {
    store(options, PRIMARY)
}

pub fn archive(options: &mut Options<'_>) -> Result<Value, Invalid> {
    options.fall_back(ARCHIVE, PRIMARY, INHERITED);
    store(options, ARCHIVE)
}

fn store(options: &mut Options<'_>, prefix: &str) -> Result<Value, Invalid> {
    let mut store = json!({ "schema": { "keyspace": KEYSPACE } });
    options.apply(prefix, ROWS, &mut store)?;
    let secure = tls::is_enabled(options, prefix)?;
    tls::client(options, prefix, secure, &mut store["connection"])?;
    Ok(store)
}
