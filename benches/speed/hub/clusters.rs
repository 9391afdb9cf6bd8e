//! Stands in for many API servers, as far as a hub uses one. Each is a path of one TLS listener, so
//! the hub still pays for a connection, its watches and a ledger in each.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Frame, Incoming},
    http::request::Parts,
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::{
    net::TcpSocket,
    time::{Instant, sleep},
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};

use super::{
    journal::{Journal, Write},
    sets::Sets,
};

const FLEETWARD_API: &str = "apis/fleetward.io/v1alpha1/";
const BINDINGS: &str = "apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const BOOKMARK_INTERVAL: Duration = Duration::from_mins(1);
const PAGE_SIZE: usize = 250;
const LISTS: [&str; 7] = [
    "chartreleases",
    "clusterrolebindings",
    "clusterroles",
    "configmaps",
    "instances",
    "rolebindings",
    "serviceaccounts",
];

pub fn name(cluster: usize) -> String {
    format!("cluster-{cluster}")
}

/// The inverse of [`name`].
pub fn number(name: &str) -> usize {
    name.rsplit('-').next().unwrap().parse().unwrap()
}

/// The namespace, name and UID of a Jaeger.
pub fn instance(cluster: usize, number: usize) -> [String; 3] {
    [
        format!("team-{}", number / 4),
        format!("tracing-{number}"),
        format!("{cluster:08x}-0000-4000-8000-{number:012x}"),
    ]
}

/// They serve until the runtime ends.
pub struct Clusters {
    address: SocketAddr,
    authority: String,
    all: Vec<Mutex<Cluster>>,
    pub journal: Journal,
}

pub struct Cluster {
    number: usize,
    pub jaegers: usize,
    pub sets: Sets,
    /// All else, by path.
    objects: BTreeMap<String, Value>,
    version: u64,
}

impl Clusters {
    /// One cluster for each of `sizes`, with that many Jaegers.
    pub fn serve(sizes: &[usize]) -> Arc<Self> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        #[allow(deprecated, reason = "ring is the only provider that is compiled in")]
        let tls = ServerConfig::builder().with_no_client_auth();
        let mut tls = tls
            .with_single_cert(vec![identity.cert.der().clone()], key)
            .unwrap();
        tls.alpn_protocols = vec![b"h2".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(tls));

        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        // The hub connects to all of them at once.
        let listener = socket.listen(4096).unwrap();
        let cluster =
            |(number, jaegers): (usize, &usize)| Mutex::new(Cluster::new(number, *jaegers));
        let clusters = Arc::new(Self {
            address: listener.local_addr().unwrap(),
            authority: STANDARD.encode(identity.cert.pem()),
            all: sizes.iter().enumerate().map(cluster).collect(),
            journal: Journal::default(),
        });
        let served = clusters.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (accepting, clusters) = (acceptor.accept(socket), served.clone());
                let service = service_fn(move |request| answer(clusters.clone(), request));
                tokio::spawn(async move {
                    let connection = TokioIo::new(accepting.await.ok()?);
                    let server = http2::Builder::new(TokioExecutor::new());
                    server.serve_connection(connection, service).await.ok()
                });
            }
        });
        clusters
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn lock(&self, cluster: usize) -> MutexGuard<'_, Cluster> {
        self.all[cluster].lock().unwrap()
    }

    pub fn kubeconfig(&self, cluster: usize) -> String {
        let server = format!("https://{}/{cluster}", self.address);
        let config = json!({
            "clusters": [{ "name": "it", "cluster": { "server": server, "certificate-authority-data": self.authority } }],
            "users": [{ "name": "hub", "user": { "token": "simulated" } }],
            "contexts": [{ "name": "it", "context": { "cluster": "it", "user": "hub" } }],
            "current-context": "it",
        });
        config.to_string()
    }
}

async fn answer(
    clusters: Arc<Clusters>,
    request: Request<Incoming>,
) -> hyper::Result<Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>> {
    let (arrived, (head, body)) = (Instant::now(), request.into_parts());
    let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let (number, path) = head.uri.path()[1..].split_once('/').unwrap();
    let cluster = number.parse().unwrap();
    clusters.journal.note_request();
    if head.method != Method::GET {
        let resource = resource(path).into();
        clusters.journal.note_write(Write {
            cluster,
            resource,
            arrived,
        });
    }
    let (code, text) = if parameter(&head, "watch").is_some() {
        (StatusCode::OK, clusters.lock(cluster).watch(&head, path))
    } else {
        let reply = clusters.lock(cluster).answer(&head, path, body);
        let (code, object) =
            reply.map_or_else(|code| (code, Value::Null), |it| (StatusCode::OK, it));
        (code, stream::iter([object.to_string()]).boxed())
    };
    let frames = text.map(|it| Ok(Frame::data(it.into())));
    Ok(Response::builder()
        .status(code)
        .body(StreamBody::new(frames))
        .unwrap())
}

/// The last resource or subresource in `path`. After the API version, they alternate with names.
fn resource(path: &str) -> &str {
    let prefix = if path.starts_with("apis/") { 3 } else { 2 };
    path.split('/')
        .skip(prefix)
        .step_by(2)
        .last()
        .unwrap_or(path)
}

fn parameter<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    let mut pairs = request.uri.query()?.split('&');
    pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

impl Cluster {
    fn new(number: usize, jaegers: usize) -> Self {
        let objects = [
            ("version", json!({ "gitVersion": "v1.34.0" })),
            (
                "api/v1/namespaces/kube-system",
                json!({ "metadata": { "uid": name(number) } }),
            ),
            (
                "apis/apiregistration.k8s.io/v1/apiservices/v1.",
                json!({ "metadata": {} }),
            ),
        ];
        Self {
            number,
            jaegers,
            sets: Sets::default(),
            objects: objects.map(|(path, object)| (path.into(), object)).into(),
            version: 1,
        }
    }

    /// The lines of a watch. Only sets have events, and every watch has bookmarks, as a real one does.
    fn watch(&mut self, request: &Parts, path: &str) -> BoxStream<'static, String> {
        let since = parameter(request, "resourceVersion").unwrap();
        let events = if path.starts_with(FLEETWARD_API) && path.ends_with("manifestsets") {
            self.sets
                .watch(since.parse().unwrap())
                .map(|it| it.event())
                .boxed()
        } else {
            stream::pending().boxed()
        };
        let bookmark =
            json!({ "type": "BOOKMARK", "object": { "metadata": { "resourceVersion": since } } });
        let bookmarks = stream::repeat(format!("{bookmark}\n")).then(async |line| {
            sleep(BOOKMARK_INTERVAL).await;
            line
        });
        let term = parameter(request, "timeoutSeconds")
            .unwrap()
            .parse()
            .unwrap();
        let lines = stream::select(events, bookmarks);
        lines.take_until(sleep(Duration::from_secs(term))).boxed()
    }

    fn answer(&mut self, request: &Parts, path: &str, body: Value) -> Result<Value, StatusCode> {
        match path.strip_prefix(FLEETWARD_API) {
            Some(path) if path != "chartreleases" => self.sets.answer(&request.method, path, &body),
            _ => self
                .answer_other(request, path, body)
                .ok_or(StatusCode::NOT_FOUND),
        }
    }

    /// `None` is not found.
    fn answer_other(&mut self, request: &Parts, path: &str, body: Value) -> Option<Value> {
        match (request.method.as_str(), path.rsplit('/').next()?) {
            ("GET", "jaegers") => Some(self.page_of_jaegers(parameter(request, "continue"))),
            ("GET", last) if LISTS.contains(&last) || path.contains("operator.tekton.dev/") => {
                let within = self.objects.iter().filter(|(key, _)| key.starts_with(path));
                let items: Vec<_> = within.map(|(_, object)| object).collect();
                Some(json!({ "metadata": { "resourceVersion": "1" }, "items": items }))
            }
            ("GET", _) => self.objects.get(path).cloned(),
            ("DELETE", _) => self.objects.remove(path),
            ("POST", "token") => Some(json!({ "status": { "token": "t".repeat(1000) } })),
            ("POST", "subjectaccessreviews") => {
                let account = body["spec"]["user"].as_str()?.rsplit(':').next()?;
                let binding = self.objects.get(&format!("{BINDINGS}/{account}"));
                Some(
                    json!({ "status": { "allowed": binding.is_some_and(|it| it["subjects"].is_array()) } }),
                )
            }
            ("POST", _) => Some(self.store(
                format!("{path}/{}", body["metadata"]["name"].as_str()?),
                body,
            )),
            _ => Some(self.store(path.into(), body)),
        }
    }

    fn store(&mut self, path: String, mut changes: Value) -> Value {
        self.version += 1;
        let object = self.objects.entry(path).or_default();
        // A hub reads no CRD's schema back.
        changes["spec"].take();
        for (field, value) in changes.as_object_mut().unwrap() {
            if field != "metadata" || object[field].is_null() {
                object[field] = value.take();
            }
        }
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        object.clone()
    }

    fn page_of_jaegers(&self, token: Option<&str>) -> Value {
        let start = token.and_then(|it| it.parse().ok()).unwrap_or(0);
        let end = self.jaegers.min(start + PAGE_SIZE);
        let item = |number| {
            let [namespace, name, uid] = instance(self.number, number);
            json!({ "metadata": { "namespace": namespace, "name": name, "uid": uid, "resourceVersion": "1" } })
        };
        let next = (end < self.jaegers).then(|| end.to_string());
        let items: Vec<_> = (start..end).map(item).collect();
        json!({ "metadata": { "resourceVersion": "1", "continue": next }, "items": items })
    }
}
