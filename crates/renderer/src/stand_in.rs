//! The API server that `helm` talks to during one render.
//!
//! It answers discovery, the release's history and reads of objects, and nothing else. Its URL has
//! a secret path, since any process on the machine can reach loopback.

use std::{collections::BTreeMap, convert::Infallible, io, sync::Arc};

use fleetward_cluster::ApiServer;
use fleetward_model::{ApiError, Cause, GroupKind, Object, Resource, chart::Render, release};
use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::CONTENT_TYPE,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use crate::discovery;

/// A template can ask in a loop.
const MAX_READS: usize = 5000;
const MAX_READ_BYTES: usize = 32 << 20;

/// What a render may read.
pub trait Cluster: Send + Sync + 'static {
    /// The client for discovery.
    fn facts(&self) -> &ApiServer;

    /// The client by which to read an object, or with no `name` a list. Or why the tenant may not.
    fn reader(
        &self,
        kind: &GroupKind,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<&ApiServer, String>;
}

/// What has come up in a render.
#[derive(Default)]
pub struct Log {
    /// Why the tenant may not read something.
    pub refusal: Option<String>,
    /// A request that the cluster has failed. Helm overlooks some, and would render the wrong thing.
    pub failure: Option<ApiError>,
    /// As JSON.
    pub secrets: Vec<String>,
    reads: usize,
    bytes: usize,
}

pub struct StandIn {
    cluster: Arc<dyn Cluster>,
    /// The first segment of every path.
    secret: String,
    /// Stands for the release's history, so that a stored one cannot steer the render.
    history: Value,
    defined: Vec<Resource>,
    documents: Mutex<BTreeMap<String, Option<Value>>>,
    pub log: Mutex<Log>,
}

type Answer = Result<String, (StatusCode, String)>;

impl StandIn {
    /// For `render`, whose chart defines the kinds `defined`.
    pub fn new(cluster: Arc<dyn Cluster>, render: &Render, defined: Vec<Resource>) -> Self {
        let earlier = render.upgrade_to.map(|revision| {
            let chart = json!({ "metadata": { "name": render.name } });
            release::secret(&json!({ "name": render.name, "namespace": render.namespace, "version": revision - 1, "info": { "status": "deployed" }, "chart": chart }))
        });
        Self {
            cluster,
            secret: format!("{:032x}", rand::random::<u128>()),
            history: json!({ "apiVersion": "v1", "kind": "SecretList", "items": Vec::from_iter(earlier) }),
            defined,
            documents: Mutex::default(),
            log: Mutex::default(),
        }
    }

    pub fn url(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}/{}", self.secret)
    }

    /// Ends only if the listener fails.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> io::Error {
        let mut connections = JoinSet::new();
        loop {
            let (socket, this) = match listener.accept().await {
                Ok((socket, _)) => (TokioIo::new(socket), self.clone()),
                Err(error) => return error,
            };
            let service = service_fn(move |request| this.clone().respond(request));
            while connections.try_join_next().is_some() {}
            connections.spawn(http1::Builder::new().serve_connection(socket, service));
        }
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let decoded: Vec<_> = request
            .uri()
            .path()
            .split('/')
            .skip(1)
            .map(|it| percent_decode_str(it).decode_utf8_lossy())
            .collect();
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        // A chart's `lookup` cannot select by labels.
        let is_history = request
            .uri()
            .query()
            .is_some_and(|it| it.contains("labelSelector="));
        let answer = match segments.split_first() {
            Some((secret, _)) if *secret != self.secret || request.method() != Method::GET => {
                Err(not_found())
            }
            Some(_) if is_history => Ok(self.history.to_string()),
            Some((_, path)) => self.answer(path).await,
            None => Err(not_found()),
        };
        let (code, body) = answer.map_or_else(
            |(code, message)| (code, json!({ "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message }).to_string()),
            |body| (StatusCode::OK, body),
        );
        let response = Response::builder()
            .status(code)
            .header(CONTENT_TYPE, "application/json");
        Ok(response.body(body.into()).expect("its headers are valid"))
    }

    async fn answer(&self, path: &[&str]) -> Answer {
        let (root, rest) = match path {
            ["version" | "api" | "apis"] => (path, &[][..]),
            ["api", _, ..] => path.split_at(2),
            ["apis", _, _, ..] => path.split_at(3),
            _ => return Err(not_found()),
        };
        let document = self.document(root).await?;
        let (namespace, plural, name) = match *rest {
            [] => return Ok(document.to_string()),
            [plural] => (None, plural, None),
            [plural, name] => (None, plural, Some(name)),
            ["namespaces", namespace, plural] => (Some(namespace), plural, None),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, Some(name)),
            _ => return Err(not_found()),
        };
        let mut served = document["resources"].as_array().into_iter().flatten();
        let served = served
            .find(|it| it["name"] == plural)
            .ok_or_else(not_found)?;
        let resource = Resource {
            kind: GroupKind::from_api_version(
                &root[1..].join("/"),
                served["kind"].as_str().unwrap_or_default(),
            ),
            version: root[root.len() - 1].to_owned().into(),
            plural: plural.to_owned().into(),
            namespaced: served["namespaced"] == true,
        };
        self.read(&resource, namespace, name).await
    }

    async fn document(&self, path: &[&str]) -> Result<Value, (StatusCode, String)> {
        let key = path.join("/");
        if let Some(known) = self.documents.lock().get(&key) {
            return known.clone().ok_or_else(not_found);
        }
        let served = match self.cluster.facts().document(path).await {
            // An aggregated API that is down, as a chart's own is before its pods run, stops no render.
            Err(error)
                if path.len() == 3
                    && matches!(error.cause, Cause::Unavailable { .. })
                    && self.is_aggregated(path).await =>
            {
                None
            }
            served => served.map_err(|it| self.fail(it))?,
        };
        let document = discovery::with(&self.defined, path, served);
        self.documents.lock().insert(key, document.clone());
        document.ok_or_else(not_found)
    }

    /// Whether another server than Kubernetes' own has the API at `path`.
    async fn is_aggregated(&self, path: &[&str]) -> bool {
        let name = format!("{}.{}", path[2], path[1]);
        let service = self
            .cluster
            .facts()
            .document::<Value>(&["apis", "apiregistration.k8s.io", "v1", "apiservices", &name])
            .await;
        service.is_ok_and(|it| it.is_some_and(|it| it["spec"]["service"].is_object()))
    }

    async fn read(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Answer {
        let api = self
            .cluster
            .reader(&resource.kind, namespace, name)
            .map_err(|why| {
                self.log.lock().refusal = Some(why.clone());
                (StatusCode::FORBIDDEN, why)
            })?;
        let found = match name {
            Some(name) => api.get(resource, namespace, name).await.map(Vec::from_iter),
            None => api.list(resource, namespace, "").await,
        };
        let found = found.map_err(|it| self.fail(it))?;
        let (mut log, items) = (
            self.log.lock(),
            found.iter().map(Object::json).collect::<Vec<_>>(),
        );
        (log.reads, log.bytes) = (
            log.reads + 1,
            log.bytes + items.iter().map(|it| it.len()).sum::<usize>(),
        );
        if log.reads > MAX_READS || log.bytes > MAX_READ_BYTES {
            return Err((
                StatusCode::FORBIDDEN,
                format!(
                    "a chart may read {MAX_READS} times, and {} MiB",
                    MAX_READ_BYTES >> 20
                ),
            ));
        }
        if resource.kind == release::SECRET {
            log.secrets.extend(items.iter().map(|it| (*it).to_owned()));
        }
        let (api_version, kind) = (
            json!(resource.api_version()),
            json!(format!("{}List", resource.kind.kind)),
        );
        match name {
            Some(_) => items
                .first()
                .map(|it| (*it).to_owned())
                .ok_or_else(not_found),
            None => Ok(format!(
                r#"{{"apiVersion":{api_version},"kind":{kind},"metadata":{{}},"items":[{}]}}"#,
                items.join(",")
            )),
        }
    }

    fn fail(&self, error: ApiError) -> (StatusCode, String) {
        if error.is_not_found() {
            return not_found();
        }
        let answer = (StatusCode::FORBIDDEN, error.to_string());
        self.log.lock().failure.get_or_insert(error);
        answer
    }
}

fn not_found() -> (StatusCode, String) {
    (StatusCode::NOT_FOUND, "not found".into())
}
