//! API servers that tests take turns with, since starting one costs more than most tests do.
//!
//! What a test has made is deleted in etcd itself, where no finalizer or webhook can keep it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_model::{Object, crd};
use fleetward_sandbox::{Options, Sandbox};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, api::ListParams};
use serde_json::{Value, json};

use super::{http, until};

const CLUSTER: &str = "cluster";
/// What the API server itself keeps writing.
const ITS_OWN: [&str; 5] = [
    "/flowschemas/",
    "/leases/kube-system/",
    "/masterleases/",
    "/peerserverleases/",
    "/ranges/",
];
/// The most that etcd takes in one transaction.
const DELETIONS_AT_ONCE: usize = 128;
/// Tests of a takeover install another's in its place.
const JAEGERS: &str = "jaegers.jaegertracing.io";

static POOL: Mutex<Vec<Arc<Server>>> = Mutex::new(Vec::new());

/// A sandbox with one cluster.
pub struct Server {
    pub sandbox: Sandbox,
    /// The keys that it started with, and their revisions.
    initial: BTreeMap<String, Value>,
}

impl Server {
    pub async fn start() -> Arc<Self> {
        let sandbox = Sandbox::start(Options::new([CLUSTER])).await.unwrap();
        Arc::new(Self {
            initial: keys(&sandbox).await,
            sandbox,
        })
    }

    /// One that is as new, but that may have Fleetward's CRDs other than Jaeger's.
    pub async fn take() -> Arc<Self> {
        let take = || POOL.lock().unwrap().pop();
        while let Some(server) = take() {
            if server.reset().await {
                return server;
            }
        }
        Self::start().await
    }

    pub fn give_back(self: Arc<Self>) {
        POOL.lock().unwrap().push(self);
    }

    /// Returns whether that was possible. It is not if a test has changed what the server began with.
    async fn reset(&self) -> bool {
        let cluster = self.sandbox.cluster(CLUSTER);
        cluster.start().await.unwrap();
        cluster.node().reset();
        let mut keys = keys(&self.sandbox).await;
        if !(self.initial.iter()).all(|(key, revision)| keys.remove(key).as_ref() == Some(revision))
        {
            return false;
        }
        let client = cluster.client();
        let kept = untouched_crds(&client).await;
        let is_kept = |key: &&String| {
            // The server makes a deleted APIService again, if a CRD needs it.
            let name = key.split_once("/customresourcedefinitions/");
            name.is_some_and(|(_, name)| kept.iter().any(|it| it == name))
        };
        let deletions: Vec<_> = (keys.keys().filter(|key| !is_kept(key)))
            .map(|key| json!({ "request_delete_range": { "key": STANDARD.encode(key) } }))
            .collect();
        for deletions in deletions.chunks(DELETIONS_AT_ONCE) {
            call(&self.sandbox, "txn", &json!({ "success": deletions })).await;
        }
        let serves_jaegers =
            async || (client.list_api_group_resources("jaegertracing.io/v1").await).is_ok();
        until("the last test's CRD is gone", serves_jaegers, |it| !it).await;
        true
    }
}

/// The CRDs that are just as a hub has installed them.
async fn untouched_crds(client: &kube::Client) -> Vec<String> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let crds = crds.list_metadata(&ListParams::default()).await.unwrap();
    let is_untouched = |it: &Object| {
        let mut marks = it.metadata.annotations.iter().flatten();
        crd::is_ours(it)
            && it.metadata.generation == Some(1)
            && !it.is_terminating()
            && marks.all(|(key, _)| key.starts_with("fleetward.io/installed"))
    };
    (crds.iter().map(|it| Object::try_from(&json!(it)).unwrap()))
        .filter(|it| is_untouched(it) && it.name() != JAEGERS)
        .map(|it| it.name().into())
        .collect()
}

/// The cluster's keys, each with the revision of its last change.
async fn keys(sandbox: &Sandbox) -> BTreeMap<String, Value> {
    // `0` is the character after `/`.
    let [first, end] = ['/', '0'].map(|it| STANDARD.encode(format!("/{CLUSTER}{it}")));
    let range = json!({ "key": first, "range_end": end, "keys_only": true });
    let found = call(sandbox, "range", &range).await;
    let entry = |it: &Value| {
        let key = STANDARD.decode(it["key"].as_str().unwrap()).unwrap();
        (String::from_utf8(key).unwrap(), it["mod_revision"].clone())
    };
    let entries = found["kvs"].as_array().unwrap().iter().map(entry);
    entries
        .filter(|(key, _)| !ITS_OWN.iter().any(|it| key.contains(it)))
        .collect()
}

/// Calls etcd's JSON gateway.
async fn call(sandbox: &Sandbox, method: &str, request: &Value) -> Value {
    let (path, request) = (format!("/v3/kv/{method}"), request.to_string());
    let reply = http::post(sandbox.etcd_address(), &path, &request).await;
    let (code, body) = reply.unwrap();
    assert_eq!(code, 200, "{body}");
    body.parse().unwrap()
}
