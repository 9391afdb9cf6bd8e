//! The blocks that configure Jaeger's long-running programs.

use k8s_openapi::api::{
    apps::v1::DeploymentStrategy,
    core::v1::{Lifecycle, SecurityContext},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Common, Options, Text};
use crate::StringMap;

/// A JSON object that is taken as it is.
pub type FreeForm = Map<String, Value>;

/// What the block of every Deployment has.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Server {
    #[serde(flatten)]
    pub common: Common,
    pub image: Text,
    pub options: Options,
    pub strategy: Option<DeploymentStrategy>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AllInOne {
    #[serde(flatten)]
    pub server: Server,
    config: FreeForm,
    pub metrics_storage: MetricsStorage,
    pub tracing_enabled: Option<bool>,
    pub priority_class_name: Text,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    #[serde(flatten)]
    pub server: Server,
    pub replicas: Option<i32>,
    pub node_selector: StringMap,
    pub service_type: Text,
    pub node_port: Option<u16>,
    pub grpc_node_port: Option<u16>,
    pub metrics_storage: MetricsStorage,
    pub tracing_enabled: Option<bool>,
    pub priority_class_name: Text,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct MetricsStorage {
    #[serde(rename = "type")]
    pub kind: Text,
    pub server_url: Text,
}

/// A Deployment that can autoscale: all of the ingester's block, and most of the collector's.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scalable {
    #[serde(flatten)]
    pub server: Server,
    config: FreeForm,
    pub replicas: Option<i32>,
    pub autoscale: Option<bool>,
    pub min_replicas: Option<i32>,
    pub max_replicas: Option<i32>,
    pub kafka_secret_name: Text,
    pub node_selector: StringMap,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Collector {
    #[serde(flatten)]
    pub scalable: Scalable,
    pub service_type: Text,
    pub priority_class_name: Text,
    pub lifecycle: Option<Lifecycle>,
    pub termination_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Agent {
    #[serde(flatten)]
    pub common: Common,
    pub(super) strategy: Text,
    pub image: Text,
    pub options: Options,
    config: FreeForm,
    pub sidecar_security_context: Option<SecurityContext>,
    pub host_network: Option<bool>,
    pub dns_policy: Text,
    pub priority_class_name: Text,
}

impl Agent {
    pub fn runs_on_every_node(&self) -> bool {
        self.strategy
            .or("sidecar")
            .eq_ignore_ascii_case("daemonset")
    }
}
