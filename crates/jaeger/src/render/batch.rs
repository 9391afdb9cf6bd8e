//! What Jobs and CronJobs share: a pod that runs one of Jaeger's tools against storage.

use fleetward_driver::{Invalid, Resource};
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::{Value, json};

use super::{
    Blueprint, Env,
    elasticsearch::Client,
    manifest::{Head, string_map},
    openshift::trust::Bundle,
    pod, secrets,
};
use crate::{StringMap, names, spec::Common};

pub const DEFAULT_KEYSPACE: &str = "jaeger_v1_test";
pub const ROLLOVER_FIELD: &str = "spec.storage.esRollover";

/// One run of a tool.
pub struct Task {
    /// The name of the Job or CronJob.
    pub name: String,
    pub common: Common,
    pub image: String,
    pub args: Vec<String>,
    pub env: Env,
    pub restart_policy: &'static str,
}

impl Task {
    /// A run of the rollover tool's `action`, with `env` after the connection settings.
    pub fn rollover(blueprint: &Blueprint<'_>, name: String, action: &str, env: &Env) -> Self {
        let block = &blueprint.spec.storage.es_rollover.job;
        Self {
            name,
            common: blueprint.merged(&block.common),
            image: blueprint.image(&block.image, "jaeger-es-rollover"),
            args: vec![action.into(), elasticsearch_url(blueprint)],
            env: elasticsearch_env(blueprint).then(env),
            restart_policy: "OnFailure",
        }
    }

    /// Has the tool trust what an OpenShift cluster trusts. `field` is the path of its block.
    pub fn trusting(mut self, blueprint: &Blueprint<'_>, field: &str) -> Result<Self, Invalid> {
        blueprint.add_mounts(field, &mut self.common, Bundle::Trusted.mount(blueprint))?;
        Ok(self)
    }

    /// Gives the tool its certificate for a provisioned Elasticsearch.
    pub fn certified(mut self, blueprint: &Blueprint<'_>, field: &str) -> Result<Self, Invalid> {
        if let Some(cluster) = &blueprint.elasticsearch {
            blueprint.add_mounts(field, &mut self.common, [cluster.mount(Client::Curator)])?;
            self.env = self.env.then(&cluster.tool_env());
        }
        Ok(self)
    }

    /// Starts the Job or CronJob, with the user's labels over the base ones.
    pub fn head(&self, blueprint: &Blueprint<'_>, resource: Resource, component: &str) -> Head {
        let mut head = blueprint.head(resource, &self.name, component);
        head.labels.extend(self.common.labels.clone());
        head
    }

    /// The pod's annotations. A service mesh's sidecar would keep it from ever completing.
    pub fn annotations(&self) -> StringMap {
        let mut annotations = string_map([
            ("prometheus.io/scrape", "false"),
            ("sidecar.istio.io/inject", "false"),
            ("linkerd.io/inject", "disabled"),
        ]);
        annotations.extend(self.common.annotations.clone());
        annotations
    }

    /// The template of the pod, which gets `labels`. Fields of its spec can be set afterwards.
    pub fn template(self, blueprint: &Blueprint<'_>, labels: &StringMap) -> Value {
        let metadata = json!({ "labels": labels, "annotations": self.annotations() });
        let credentials = blueprint.spec.storage.secret_name.get();
        let container = Container {
            args: Some(self.args),
            env: Some(self.env.into_vars()),
            env_from: credentials.map(|name| vec![secrets::source(name)]),
            ..pod::container(&self.common, &names::to_dns(&self.name), self.image)
        };
        let pod = PodSpec {
            restart_policy: Some(self.restart_policy.into()),
            ..pod::spec(&self.common, container)
        };
        json!({ "metadata": metadata, "spec": pod })
    }
}

/// The one server that the Elasticsearch tools talk to.
pub fn elasticsearch_url(blueprint: &Blueprint<'_>) -> String {
    match &blueprint.elasticsearch {
        Some(provisioned) => provisioned.url.clone(),
        None => (blueprint.storage_settings.server("es.server-urls")).unwrap_or_default(),
    }
}

/// The storage options that the Elasticsearch tools read from their environment.
pub fn elasticsearch_env(blueprint: &Blueprint<'_>) -> Env {
    const SKIP: &str = "skip-dependencies";
    let options = &blueprint.spec.storage.options;
    let by_default = (blueprint.on_openshift && !options.has(SKIP)).then_some("true");
    blueprint
        .storage_settings
        .env(&[
            ("INDEX_PREFIX", "es.index-prefix"),
            ("INDEX_DATE_SEPARATOR", "es.index-date-separator"),
            ("ES_USERNAME", "es.username"),
            ("ES_PASSWORD", "es.password"),
            ("ES_TLS_ENABLED", "es.tls.enabled"),
            ("ES_TLS_CA", "es.tls.ca"),
            ("ES_TLS_CERT", "es.tls.cert"),
            ("ES_TLS_KEY", "es.tls.key"),
            ("ES_TLS_SKIP_HOST_VERIFY", "es.tls.skip-host-verify"),
        ])
        .given("SKIP_DEPENDENCIES", options.get(SKIP).or(by_default))
}
