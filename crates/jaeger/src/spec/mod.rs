//! The spec of a `Jaeger`, field for field as in the CRD, and the defaults that span its blocks.
//!
//! A spec is never written. The types serialize to show which fields they know.

mod common;
mod components;
mod decode;
mod duration;
mod ingress;
mod options;
mod size;
mod storage;
mod text;
mod warnings;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

pub use self::{
    common::{Common, first_of_each, per_key},
    components::{FreeForm, MetricsStorage, Scalable, Server},
    duration::GoDuration,
    options::Options,
    size::MAX_EXPANDED_BYTES,
    storage::{Scheduled, Storage, StorageType},
    text::Text,
};
use self::{
    components::{Agent, AllInOne, Collector, Query},
    ingress::Ingress,
};

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(flatten)]
    pub common: Common,
    strategy: Text,
    pub all_in_one: AllInOne,
    pub query: Query,
    pub collector: Collector,
    pub ingester: Scalable,
    pub agent: Agent,
    pub ui: ConfigFile,
    pub sampling: ConfigFile,
    pub ingress: Ingress,
    pub storage: Storage,

    /// Whether the instance has opted in to Jaeger 2.
    #[serde(skip)]
    pub runs_jaeger_2: bool,
    /// Whether the brokers in the options are those of the instance's own Kafka.
    #[serde(skip)]
    pub provisions_kafka: bool,
    /// The paths of the fields that mean nothing.
    #[serde(skip)]
    unknown_fields: Vec<String>,
}

/// A block whose options are the content of a JSON file.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ConfigFile {
    pub options: FreeForm,
}

/// How Jaeger is split into Deployments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Strategy {
    AllInOne,
    Production,
    Streaming,
}

/// What one Deployment does. As text, it is the component in labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    AllInOne,
    Collector,
    Query,
    Ingester,
}

impl Spec {
    /// The strategy in effect. Storage inside the process cannot be shared, so it means all-in-one.
    pub fn strategy(&self) -> Strategy {
        match self.strategy.or("").parse() {
            Ok(strategy) if self.storage.kind.is_shared() => strategy,
            _ => Strategy::AllInOne,
        }
    }

    /// Whether spans go to an Elasticsearch that the Elasticsearch operator runs.
    pub fn provisions_elasticsearch(&self) -> bool {
        self.strategy() != Strategy::AllInOne
            && self.storage.kind == StorageType::Elasticsearch
            && !self.storage.is_external_elasticsearch()
    }

    /// The storage that `role` talks to.
    pub fn backend(&self, role: Role) -> StorageType {
        match (self.strategy(), role) {
            (Strategy::Streaming, Role::Collector) => StorageType::Kafka,
            _ => self.storage.kind,
        }
    }

    /// The role that does the work of `role` under this spec's strategy.
    pub fn acting(&self, role: Role) -> Role {
        if self.strategy() == Strategy::AllInOne {
            Role::AllInOne
        } else {
            role
        }
    }

    /// The block that configures `role`.
    pub fn server(&self, role: Role) -> &Server {
        match role {
            Role::AllInOne => &self.all_in_one.server,
            Role::Collector => &self.collector.scalable.server,
            Role::Query => &self.query.server,
            Role::Ingester => &self.ingester.server,
        }
    }

    /// The block of `role`, if it can autoscale.
    pub fn scalable(&self, role: Role) -> Option<&Scalable> {
        match role {
            Role::Collector => Some(&self.collector.scalable),
            Role::Ingester => Some(&self.ingester),
            Role::AllInOne | Role::Query => None,
        }
    }

    pub fn replicas(&self, role: Role) -> Option<i32> {
        match role {
            Role::Query => self.query.replicas,
            _ => self.scalable(role)?.replicas,
        }
    }

    pub fn tracing_enabled(&self, role: Role) -> Option<bool> {
        match role {
            Role::AllInOne => self.all_in_one.tracing_enabled,
            Role::Query => self.query.tracing_enabled,
            Role::Collector | Role::Ingester => None,
        }
    }

    pub fn metrics_storage(&self, role: Role) -> Option<&MetricsStorage> {
        match role {
            Role::AllInOne => Some(&self.all_in_one.metrics_storage),
            Role::Query => Some(&self.query.metrics_storage),
            Role::Collector | Role::Ingester => None,
        }
    }

    /// Drops the labels that tie children to their instance from the blocks where the operator does.
    fn drop_reserved_labels(&mut self) {
        for common in [
            &mut self.common,
            &mut self.all_in_one.server.common,
            &mut self.query.server.common,
        ] {
            common.labels.remove("app.kubernetes.io/instance");
            common.labels.remove("app.kubernetes.io/managed-by");
        }
    }
}

impl Strategy {
    /// The Deployments that the strategy runs.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::AllInOne => &[Role::AllInOne],
            Self::Production => &[Role::Collector, Role::Query],
            Self::Streaming => &[Role::Collector, Role::Query, Role::Ingester],
        }
    }
}

impl Role {
    /// The path of the block that configures the role.
    pub fn field(self) -> &'static str {
        match self {
            Self::AllInOne => "spec.allInOne",
            Self::Collector => "spec.collector",
            Self::Query => "spec.query",
            Self::Ingester => "spec.ingester",
        }
    }

    pub fn receives_spans(self) -> bool {
        matches!(self, Self::AllInOne | Self::Collector)
    }

    pub fn serves_queries(self) -> bool {
        matches!(self, Self::AllInOne | Self::Query)
    }
}
