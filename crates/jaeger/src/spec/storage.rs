//! The storage block: the backend, and the jobs that look after it.

use k8s_openapi::{
    api::core::v1::{Affinity, Toleration},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{Common, GoDuration, Options, Text, common::Resources};
use crate::StringMap;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    #[serde(rename = "type")]
    pub kind: StorageType,
    pub secret_name: Text,
    pub options: Options,
    pub grpc_plugin: GrpcPlugin,
    pub cassandra_create_schema: CassandraSchema,
    pub es_index_cleaner: IndexCleaner,
    pub es_rollover: Rollover,
    pub dependencies: Dependencies,
    pub elasticsearch: Elasticsearch,
}

impl Storage {
    /// Whether spans go to an Elasticsearch that someone else runs.
    pub fn is_external_elasticsearch(&self) -> bool {
        self.kind == StorageType::Elasticsearch && self.options.has("es.server-urls")
    }

    /// Whether indices are reached through aliases, which the rollover jobs maintain.
    pub fn uses_aliases(&self) -> bool {
        self.kind == StorageType::Elasticsearch && self.options.is_true("es.use-aliases")
    }

    /// Whether the service dependency graph is computed. It is not by default over TLS, since the
    /// Spark job is given no certificates.
    pub fn computes_dependencies(&self) -> bool {
        self.dependencies.enabled.unwrap_or_else(|| {
            let options = &self.options;
            let tls = options.is_true("es.tls")
                || options.is_true("es.tls.skip-host-verify")
                || options.get("es.tls.ca").is_some();
            !tls && (self.kind == StorageType::Cassandra || self.is_external_elasticsearch())
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Text")]
#[derive(Display, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum StorageType {
    #[default]
    Memory,
    Badger,
    Cassandra,
    Elasticsearch,
    Kafka,
    Grpc,
    GrpcPlugin,
}

impl StorageType {
    /// Whether pods can share it, which they cannot if it is inside the process.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::Memory | Self::Badger)
    }

    /// What the names of the backend's options start with.
    pub fn option_prefixes(self) -> Vec<&'static str> {
        match self {
            Self::Elasticsearch => vec!["es"],
            Self::Grpc => vec!["grpc-storage"],
            Self::GrpcPlugin => vec!["grpc-storage", "grpc-storage-plugin"],
            _ => vec![self.into()],
        }
    }
}

impl TryFrom<Text> for StorageType {
    type Error = String;

    fn try_from(text: Text) -> Result<Self, String> {
        let name = text.or(Self::default().into());
        let unknown = |_| format!("{name:?} is not one of {}", Self::VARIANTS.join(", "));
        name.parse().map_err(unknown)
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct GrpcPlugin {
    pub image: Text,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CassandraSchema {
    pub enabled: Option<bool>,
    pub image: Text,
    pub datacenter: Text,
    pub mode: Text,
    #[serde(rename = "traceTTL")]
    pub trace_ttl: Text,
    pub timeout: Text,
    pub affinity: Option<Affinity>,
    ttl_seconds_after_finished: Option<i32>,
}

/// What the block of every CronJob has.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduled {
    #[serde(flatten)]
    pub common: Common,
    pub image: Text,
    pub schedule: Text,
    pub successful_jobs_history_limit: Option<i32>,
    pub ttl_seconds_after_finished: Option<i32>,
    pub backoff_limit: Option<i32>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexCleaner {
    #[serde(flatten)]
    pub job: Scheduled,
    pub enabled: Option<bool>,
    pub number_of_days: Option<u64>,
    pub priority_class_name: Text,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rollover {
    #[serde(flatten)]
    pub job: Scheduled,
    pub conditions: Text,
    #[serde(rename = "readTTL")]
    pub read_ttl: GoDuration,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependencies {
    #[serde(flatten)]
    pub job: Scheduled,
    enabled: Option<bool>,
    pub spark_master: Text,
    pub java_opts: Text,
    pub cassandra_client_auth_enabled: bool,
    pub elasticsearch_time_range: Text,
    pub elasticsearch_client_node_only: Option<bool>,
    pub elasticsearch_nodes_wan_only: Option<bool>,
}

/// An Elasticsearch to provision. The operator wrote defaults for it into every spec.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Elasticsearch {
    pub name: Text,
    pub do_not_provision: bool,
    pub use_cert_management: bool,
    pub image: Text,
    pub node_count: Option<u32>,
    pub resources: Option<Resources>,
    pub proxy_resources: Option<Resources>,
    pub node_selector: StringMap,
    pub tolerations: Vec<Toleration>,
    pub storage: NodeStorage,
    pub redundancy_policy: Text,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStorage {
    size: Option<Quantity>,
    storage_class_name: Text,
}
