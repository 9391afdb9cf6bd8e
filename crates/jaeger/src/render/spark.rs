//! The Spark job that computes service dependencies: its image, and how it reaches storage.

use super::{Blueprint, Env, batch::DEFAULT_KEYSPACE};
use crate::{
    images::{Pins, SPARK_DEPENDENCIES},
    spec::StorageType,
};

/// Each release has one build for each backend, and the image without a tag is only one of them.
const RELEASE: &str = "v0.7.2";

/// The job's image. One that the spec names, or that was found in a takeover, is used as it is.
pub fn image(blueprint: &Blueprint<'_>) -> String {
    let storage = &blueprint.spec.storage;
    let given = &storage.dependencies.job.image;
    let image = blueprint.image(given, SPARK_DEPENDENCIES);
    if given.get().is_some() || !is_untagged_default(&image) {
        return image;
    }
    let build = match (storage.kind, blueprint.storage_settings.flag("es.version")) {
        (StorageType::Cassandra, _) => "cassandra",
        (_, Some("6" | "7")) => "elasticsearch7",
        (_, Some("9")) => "elasticsearch9",
        // It also reads 7.17, and Jaeger 1.65 supports nothing later than 8.
        _ => "elasticsearch8",
    };
    format!("{image}:{RELEASE}-{build}")
}

/// Whether `image` is the operator's default.
pub fn is_untagged_default(image: &str) -> bool {
    image == Pins::default().image(SPARK_DEPENDENCIES)
}

/// `image` without the tag that [`image`] gives it, which is how pins know it.
pub fn without_default_tag(image: &str) -> &str {
    match image.rsplit_once(':') {
        Some((name, tag)) if tag.starts_with(RELEASE) && is_untagged_default(name) => name,
        _ => image,
    }
}

/// How Spark reaches the backend, if it is one that Spark can read.
pub fn backend_env(blueprint: &Blueprint<'_>) -> Option<Env> {
    let (storage, settings) = (&blueprint.spec.storage, &blueprint.storage_settings);
    let spark = &storage.dependencies;
    Some(match storage.kind {
        StorageType::Cassandra => settings
            .env(&[("CASSANDRA_CONTACT_POINTS", "cassandra.servers")])
            .then(&settings.env_or("CASSANDRA_KEYSPACE", "cassandra.keyspace", DEFAULT_KEYSPACE))
            .then(&settings.env(&[
                ("CASSANDRA_USERNAME", "cassandra.username"),
                ("CASSANDRA_PASSWORD", "cassandra.password"),
                ("CASSANDRA_USE_SSL", "cassandra.tls"),
                ("CASSANDRA_LOCAL_DC", "cassandra.local-dc"),
            ]))
            .set(
                "CASSANDRA_CLIENT_AUTH_ENABLED",
                spark.cassandra_client_auth_enabled.to_string(),
            ),
        StorageType::Elasticsearch => settings
            .env(&[
                ("ES_NODES", "es.server-urls"),
                ("ES_INDEX_PREFIX", "es.index-prefix"),
                ("ES_INDEX_DATE_SEPARATOR", "es.index-date-separator"),
                ("ES_USERNAME", "es.username"),
                ("ES_PASSWORD", "es.password"),
            ])
            .given("ES_TIME_RANGE", spark.elasticsearch_time_range.get())
            .then(&settings.env(&[("ES_USE_ALIASES", "es.use-aliases")]))
            .given("ES_NODES_WAN_ONLY", spark.elasticsearch_nodes_wan_only)
            .given("ES_CLIENT_NODE_ONLY", spark.elasticsearch_client_node_only),
        _ => return None,
    })
}
