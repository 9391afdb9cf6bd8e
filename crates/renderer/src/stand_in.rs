//! The API server that `helm` talks to during one render.
//!
//! It answers discovery, the release's history and reads of objects, and nothing else. Its URL has
//! a secret path, since any process on the machine can reach loopback.

use std::{convert::Infallible, io, sync::Arc};

use fleetward_cluster::ApiServer;
use fleetward_model::{ApiError, GroupKind, Object, Resource, chart::Render, release};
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

use crate::discovery::{self, AGGREGATED, Discovery};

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
    version: Value,
    discovery: Discovery,
    pub log: Mutex<Log>,
}

type Answer = Result<String, (StatusCode, String)>;

impl StandIn {
    /// For `render`, whose chart defines the kinds `defined`.
    pub async fn new(
        cluster: Arc<dyn Cluster>,
        render: &Render,
        defined: &[Resource],
    ) -> Result<Self, ApiError> {
        let api = cluster.facts();
        let (version, discovery) =
            tokio::try_join!(api.document(&["version"]), Discovery::read(api, defined))?;
        let earlier = render.upgrade_to.map(|revision| {
            let chart = json!({ "metadata": { "name": render.name } });
            release::secret(&json!({ "name": render.name, "namespace": render.namespace, "version": revision - 1, "info": { "status": "deployed" }, "chart": chart }))
        });
        Ok(Self {
            cluster,
            secret: format!("{:032x}", rand::random::<u128>()),
            history: json!({ "apiVersion": "v1", "kind": "SecretList", "items": Vec::from_iter(earlier) }),
            version: version.unwrap_or_default(),
            discovery,
            log: Mutex::default(),
        })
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
        let content_type = match segments[..] {
            [_, "api" | "apis"] if code.is_success() => AGGREGATED,
            _ => "application/json",
        };
        let response = Response::builder()
            .status(code)
            .header(CONTENT_TYPE, content_type);
        Ok(response.body(body.into()).expect("its headers are valid"))
    }

    async fn answer(&self, path: &[&str]) -> Answer {
        let (group, version, rest) = match *path {
            ["version"] => return Ok(self.version.to_string()),
            ["api"] => return Ok(self.discovery.core.to_string()),
            ["apis"] => return Ok(self.discovery.groups.to_string()),
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return Err(not_found()),
        };
        let served = self
            .discovery
            .resources(group, version)
            .ok_or_else(not_found)?;
        let (namespace, plural, name) = match *rest {
            [] => return Ok(discovery::resource_list(&path[1..].join("/"), &served).to_string()),
            [plural] => (None, plural, None),
            [plural, name] => (None, plural, Some(name)),
            ["namespaces", namespace, plural] => (Some(namespace), plural, None),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, Some(name)),
            _ => return Err(not_found()),
        };
        let resource = served.iter().find(|it| it.plural == plural);
        self.read(resource.ok_or_else(not_found)?, namespace, name)
            .await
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
