//! Kafka's exporter and receiver. Jaeger 1's defaults are written out, so that both versions share
//! the topic, the encoding and the committed offsets.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    mapping::{Kind, Row},
    options::Options,
    tls,
};

const TOPIC: &str = "jaeger-spans";
const INGESTER: &str = "jaeger-ingester";
const ENCODINGS: [(&str, &str); 2] = [("protobuf", "jaeger_proto"), ("json", "jaeger_json")];

#[rustfmt::skip]
const CLIENT: &[Row] = &[
    ("brokers",          "brokers",          Kind::List),
    ("protocol-version", "protocol_version", Kind::Text),
];

#[rustfmt::skip]
const PRODUCER: &[Row] = &[
    ("compression",       "producer.compression",              Kind::OneOf(&["none", "gzip", "snappy", "lz4", "zstd"])),
    ("compression-level", "producer.compression_params.level", Kind::Integer),
    ("max-message-bytes", "producer.max_message_bytes",        Kind::Count),
    ("topic",             "traces.topic",                      Kind::Text),
];

#[rustfmt::skip]
const CONSUMER: &[Row] = &[
    ("client-id",               "client_id",                Kind::Text),
    ("fetch-max-message-bytes", "max_partition_fetch_size", Kind::Count),
    ("group-id",                "group_id",                 Kind::Text),
    ("rack-id",                 "rack_id",                  Kind::Text),
    ("topic",                   "traces.topics",            Kind::List),
];

#[rustfmt::skip]
const SASL: &[Row] = &[
    ("plaintext.mechanism", "mechanism", Kind::OneOf(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])),
    ("plaintext.password",  "password",  Kind::Password),
    ("plaintext.username",  "username",  Kind::Text),
];

#[rustfmt::skip]
const KERBEROS: &[Row] = &[
    ("kerberos.config-file",              "config_file",              Kind::Text),
    ("kerberos.disable-fast-negotiation", "disable_fast_negotiation", Kind::Switch),
    ("kerberos.keytab-file",              "keytab_file",              Kind::Text),
    ("kerberos.password",                 "password",                 Kind::Password),
    ("kerberos.realm",                    "realm",                    Kind::Text),
    ("kerberos.service-name",             "service_name",             Kind::Text),
    ("kerberos.use-keytab",               "use_keytab",               Kind::Switch),
    ("kerberos.username",                 "username",                 Kind::Text),
];

pub fn exporter(options: &mut Options<'_>) -> Result<Value, Invalid> {
    const PREFIX: &str = "kafka.producer.";
    let mut kafka = client(options, PREFIX, &ENCODINGS)?;
    kafka["traces"]["topic"] = TOPIC.into();
    options.apply(PREFIX, PRODUCER, &mut kafka)?;
    let levels = [("noack", 0), ("local", 1), ("all", -1)];
    if let Some(acks) = options.choice("kafka.producer.required-acks", &levels)? {
        kafka["producer"]["required_acks"] = acks.into();
    }
    Ok(kafka)
}

pub fn receiver(options: &mut Options<'_>) -> Result<Value, Invalid> {
    const PREFIX: &str = "kafka.consumer.";
    let encodings = [&ENCODINGS[..], &[("zipkin-thrift", "zipkin_thrift")]].concat();
    let mut kafka = client(options, PREFIX, &encodings)?;
    kafka["traces"]["topics"] = json!([TOPIC]);
    kafka["group_id"] = INGESTER.into();
    kafka["client_id"] = INGESTER.into();
    options.apply(PREFIX, CONSUMER, &mut kafka)?;
    Ok(kafka)
}

/// What both sides have. The first of the `encodings` is the default.
fn client(
    options: &mut Options<'_>,
    prefix: &str,
    encodings: &[(&'static str, &str)],
) -> Result<Value, Invalid> {
    let encoding = options.choice(&format!("{prefix}encoding"), encodings)?;
    let mut kafka = json!({ "traces": { "encoding": encoding.unwrap_or(encodings[0].1) } });
    options.apply(prefix, CLIENT, &mut kafka)?;

    let methods = ["none", "tls", "plaintext", "kerberos"].map(|word| (word, word));
    let method = options.choice(&format!("{prefix}authentication"), &methods)?;
    if method == Some("plaintext") {
        kafka["auth"]["sasl"] = json!({ "mechanism": "PLAIN" });
        options.apply(prefix, SASL, &mut kafka["auth"]["sasl"])?;
    } else if method == Some("kerberos") {
        kafka["auth"]["kerberos"] = json!({
            "config_file": "/etc/krb5.conf",
            "keytab_file": "/etc/security/kafka.keytab",
            "service_name": "kafka",
        });
        options.apply(prefix, KERBEROS, &mut kafka["auth"]["kerberos"])?;
    }
    // Without a `tls` block this client, unlike the others, uses plain text.
    if tls::is_enabled(options, prefix)? || method == Some("tls") {
        tls::client(options, prefix, true, &mut kafka)?;
    }
    Ok(kafka)
}
