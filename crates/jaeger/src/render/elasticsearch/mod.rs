//! The Elasticsearch that OpenShift's Elasticsearch operator runs for an instance that names no
//! servers, and how its clients reach it.

mod certificates;
mod resource;

use fleetward_driver::{Context, Halt, Invalid};
use serde_json::Value;

pub use self::{certificates::Certificates, resource::stage};
use super::{Env, volumes::Mount};
use crate::{
    kinds, names,
    spec::{Options, Spec},
};

const DIRECTORY: &str = "/certs";
const FIELD: &str = "spec.storage.elasticsearch";
const DEFAULT_NODES: u32 = 3;

/// A provisioned Elasticsearch, with the spec's defaults filled in.
pub struct Elasticsearch {
    name: String,
    /// The name of the instance that it is for.
    instance: String,
    pub url: String,
    nodes: u32,
    redundancy: String,
    /// How many copies of each shard that policy means.
    replicas: u32,
    /// Whether the Elasticsearch operator makes the certificates.
    operator_certifies: bool,
}

/// Elasticsearch knows two clients by their certificates.
#[derive(Clone, Copy)]
pub enum Client {
    /// The Deployments.
    Jaeger,
    /// The Jobs and CronJobs.
    Curator,
}

impl Client {
    fn common_name(self) -> &'static str {
        match self {
            Self::Jaeger => "user.jaeger",
            Self::Curator => "system.logging.curator",
        }
    }
}

impl Elasticsearch {
    /// The Elasticsearch that `spec` asks for, if it does.
    pub fn of(context: &Context<'_>, spec: &Spec) -> Result<Option<Self>, Halt> {
        if !spec.provisions_elasticsearch() {
            return Ok(None);
        }
        let block = &spec.storage.elasticsearch;
        let (name, namespace) = (block.name.or("elasticsearch"), context.instance.namespace());
        if !names::is_service_name(name) {
            let problem = "must be a DNS label that starts with a letter, since it names a Service";
            return Err(Invalid::new(format!("{FIELD}.name"), problem).into());
        }
        let mut nodes = block.node_count;
        if block.do_not_provision && kinds::is_installed(context, &kinds::ELASTICSEARCH)? {
            let existing = context.input(kinds::ELASTICSEARCH.kind.object(namespace, name))?;
            nodes = existing
                .and_then(|existing| node_total(&existing.decode().ok()?))
                .or(nodes);
        }
        let nodes = nodes.filter(|nodes| *nodes > 0).unwrap_or(DEFAULT_NODES);
        let redundancy = block.redundancy_policy.or(match nodes {
            1 => "ZeroRedundancy",
            _ => "SingleRedundancy",
        });
        let namespace = namespace.unwrap_or_default();
        Ok(Some(Self {
            name: name.into(),
            instance: context.instance.name().into(),
            url: format!("https://{name}.{namespace}.svc.cluster.local:9200"),
            nodes,
            redundancy: redundancy.into(),
            replicas: replicas(redundancy, nodes)?,
            operator_certifies: block.use_cert_management,
        }))
    }

    /// The flags that follow the sorted ones of a container with these `options`.
    pub fn flags(&self, options: &Options) -> Vec<String> {
        let [ca, cert, key] = self.files();
        let archive = options.is_true("es-archive.enabled");
        let mut flags = Vec::new();
        for prefix in ["es"].into_iter().chain(archive.then_some("es-archive")) {
            let is_given = |option: &&str| options.has(&format!("{prefix}.{option}"));
            let mut add = |option: &str, value: &dyn ToString, unless: &[&str]| {
                if !unless.iter().any(is_given) {
                    flags.push(format!("--{prefix}.{option}={}", value.to_string()));
                }
            };
            add("server-urls", &self.url, &[]);
            add("tls.enabled", &true, &["tls.enabled", "tls"]);
            add("tls.ca", &ca, &[]);
            add("tls.cert", &cert, &[]);
            add("tls.key", &key, &[]);
            add("timeout", &"15s", &["timeout"]);
            add("num-shards", &self.nodes, &["num-shards"]);
            add("num-replicas", &self.replicas, &["num-replicas"]);
        }
        flags
    }

    /// The variables that end the environment of the index tools.
    pub fn tool_env(&self) -> Env {
        let [ca, cert, key] = self.files();
        Env::default()
            .set("ES_TLS_ENABLED", "true")
            .set("ES_TLS_CA", ca)
            .set("ES_TLS_KEY", key)
            .set("ES_TLS_CERT", cert)
            .set("SHARDS", self.nodes.to_string())
            .set("REPLICAS", self.replicas.to_string())
    }

    pub fn mount(&self, client: Client) -> Mount {
        let volume = names::CERTIFICATE_VOLUME.into();
        Mount::secret(volume, self.secret(client), DIRECTORY)
    }

    /// The name of the Secret with the certificate of `client`.
    fn secret(&self, client: Client) -> String {
        let Self { name, instance, .. } = self;
        match (client, self.operator_certifies) {
            (Client::Jaeger, true) => format!("jaeger-{name}"),
            (Client::Curator, true) => format!("curator-{name}"),
            (Client::Jaeger, false) => format!("{instance}-jaeger-{name}"),
            (Client::Curator, false) => format!("{instance}-curator"),
        }
    }

    /// Where a client finds the authority's certificate, its own, and its key.
    fn files(&self) -> [String; 3] {
        let files = if self.operator_certifies {
            ["ca-bundle.crt", "tls.crt", "tls.key"]
        } else {
            ["ca", "cert", "key"]
        };
        files.map(|file| format!("{DIRECTORY}/{file}"))
    }
}

fn node_total(resource: &Value) -> Option<u32> {
    let groups = resource["spec"]["nodes"].as_array()?.iter();
    let counts = groups.filter_map(|group| group["nodeCount"].as_u64());
    counts.fold(0, u64::saturating_add).try_into().ok()
}

fn replicas(redundancy: &str, nodes: u32) -> Result<u32, Invalid> {
    match redundancy {
        "ZeroRedundancy" => Ok(0),
        "SingleRedundancy" => Ok(1),
        "MultipleRedundancy" => Ok((nodes - 1) / 2),
        "FullRedundancy" => Ok(nodes - 1),
        _ => Err(Invalid::new(
            format!("{FIELD}.redundancyPolicy"),
            "must be ZeroRedundancy, SingleRedundancy, MultipleRedundancy or FullRedundancy",
        )),
    }
}
