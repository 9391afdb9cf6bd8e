//! A web server on loopback, which notes what it is asked.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex},
};

use http_body_util::Full;
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{AUTHORIZATION, LOCATION},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct Site {
    pages: BTreeMap<String, Response<Full<Bytes>>>,
    requests: Vec<(String, String)>,
}

pub struct FileServer {
    origin: String,
    site: Arc<Mutex<Site>>,
    _task: AbortOnDropHandle<()>,
}

impl FileServer {
    /// Serves HTTPS with the certificate and the key in the file `key_pair`, or else plain HTTP.
    pub async fn start(key_pair: Option<&str>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (tls, site) = (key_pair.map(acceptor), Arc::<Mutex<Site>>::default());
        let origin = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr().unwrap()
        );
        let served = site.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (site, tls) = (served.clone(), tls.clone());
                let service = service_fn(move |request| {
                    std::future::ready(Ok::<_, Infallible>(site.lock().unwrap().answer(&request)))
                });
                connections.spawn(async move {
                    let http = http1::Builder::new();
                    match tls {
                        Some(tls) => http
                            .serve_connection(TokioIo::new(tls.accept(socket).await.ok()?), service)
                            .await
                            .ok(),
                        None => http
                            .serve_connection(TokioIo::new(socket), service)
                            .await
                            .ok(),
                    }
                });
            }
        });
        Self {
            origin,
            site,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// Serves `body` at `path`, and returns its URL.
    pub fn put(&self, path: &str, body: impl Into<Bytes>) -> String {
        self.site
            .lock()
            .unwrap()
            .pages
            .insert(path.into(), Response::new(Full::new(body.into())));
        self.url(path)
    }

    /// Sends whoever asks for `path` on to `target`, and returns its URL.
    pub fn redirect(&self, path: &str, target: &str) -> String {
        let response = Response::builder()
            .status(StatusCode::FOUND)
            .header(LOCATION, target)
            .body(Full::default());
        self.site
            .lock()
            .unwrap()
            .pages
            .insert(path.into(), response.unwrap());
        self.url(path)
    }

    /// The `Authorization` of each request for `path`, which is empty where there was none.
    pub fn requests(&self, path: &str) -> Vec<String> {
        let site = self.site.lock().unwrap();
        site.requests
            .iter()
            .filter(|it| it.0 == path)
            .map(|it| it.1.clone())
            .collect()
    }
}

impl Site {
    fn answer(&mut self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        let login = request
            .headers()
            .get(AUTHORIZATION)
            .map_or("", |it| it.to_str().unwrap());
        self.requests
            .push((request.uri().path().into(), login.into()));
        let missing = || {
            Response::builder()
                .status(StatusCode::NOT_FOUND)
                .body(Full::default())
                .unwrap()
        };
        self.pages
            .get(request.uri().path())
            .cloned()
            .unwrap_or_else(missing)
    }
}

fn acceptor(key_pair: &str) -> TlsAcceptor {
    let (certificate, key) = (
        CertificateDer::from_pem_file(key_pair).unwrap(),
        PrivateKeyDer::from_pem_file(key_pair).unwrap(),
    );
    #[allow(
        deprecated,
        reason = "ring is the only provider that the workspace compiles in"
    )]
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    Arc::new(config.unwrap()).into()
}
