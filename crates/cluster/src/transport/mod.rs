//! Builds the client of an API server.
//!
//! kube's own client speaks HTTP/1.1 only, so each watch would be a connection, and one that went
//! half-open would go unnoticed for minutes. This one offers HTTP/2, with pings that find a dead
//! connection within 25 s. It repeats no request that the server may have carried out, since
//! compare-and-swap must not. Nor has it kube's queue, which costs a task and 18 KiB for each cluster.

mod connections;
mod proxy_variables;
mod route;

use std::{fmt, sync::Arc};

use futures::FutureExt;
use http::{HeaderValue, Request, Response, Uri, header::AUTHORIZATION};
use hyper::body::Incoming;
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use parking_lot::RwLock;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

pub(crate) use self::{
    connections::{Connection, Connections, WatchStreams},
    proxy_variables::proxy_for,
};
use crate::error::describe;

/// Settings from which no client can be made.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot make a client: {0}")]
pub struct ConnectError(pub(crate) String);

impl ConnectError {
    fn of(error: impl std::error::Error + 'static) -> Self {
        Self(describe(&error))
    }
}

/// How to reach an API server, without any credential for it.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// The server's URL.
    pub server: String,
    /// The authorities to trust, in DER. With none, the system's are trusted.
    pub root_certificates: Vec<Vec<u8>>,
    /// The name to expect in the server's certificate, if not the URL's host.
    pub tls_server_name: Option<String>,
    /// Whether certificate checks are off.
    pub skip_tls_verify: bool,
    /// The proxy to connect through. It may hold the proxy's password.
    pub proxy_url: Option<String>,
}

impl Endpoint {
    pub(crate) fn of(config: &Config) -> Self {
        let url = &config.cluster_url;
        let authority = url.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default();
        let scheme = url.scheme_str().unwrap_or("https");
        Self {
            server: format!("{scheme}://{host}{}", url.path().trim_end_matches('/')),
            root_certificates: config.root_cert.clone().unwrap_or_default(),
            tls_server_name: config.tls_server_name.clone(),
            skip_tls_verify: config.accept_invalid_certs,
            proxy_url: config.proxy_url.as_ref().map(Uri::to_string),
        }
    }

    pub(crate) fn to_config(&self) -> Result<Config, ConnectError> {
        let mut config = Config::new(self.server.parse().map_err(ConnectError::of)?);
        config.root_cert = Some(self.root_certificates.clone()).filter(|roots| !roots.is_empty());
        config.tls_server_name.clone_from(&self.tls_server_name);
        config.accept_invalid_certs = self.skip_tls_verify;
        let proxy = self.proxy_url.as_deref().map(str::parse);
        config.proxy_url = proxy.transpose().map_err(ConnectError::of)?;
        Ok(config)
    }
}

/// A bearer token that can be replaced under a running client.
#[derive(Clone, Default)]
pub struct Token(Arc<RwLock<Option<HeaderValue>>>);

impl Token {
    /// Has later requests carry `token`. One that cannot go into a header is not sent at all.
    pub fn set(&self, token: &str) {
        *self.0.write() = bearer(token);
    }

    fn sign(&self, mut request: Request<Body>) -> Request<Body> {
        if let Some(header) = &*self.0.read() {
            request.headers_mut().insert(AUTHORIZATION, header.clone());
        }
        request
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// The `Authorization` header for `token`, if it can be one.
pub(crate) fn bearer(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}

/// Sends requests to one API server. Clones share the connections.
#[derive(Clone)]
pub(crate) struct Client(Arc<BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>>);

impl Client {
    /// The URI of `request` needs only a path and a query.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        (*self.0).clone().oneshot(request).await
    }
}

/// Makes a client whose requests carry `token`, or else the credentials in `config`. This blocks
/// while an auth provider's command runs.
pub(crate) fn client(config: &Config, token: Token) -> Result<Client, ConnectError> {
    client_with(config, move |connections, request| {
        let request = token.sign(request);
        async move { Ok(connections.send(request, None).await?) }
    })
}

/// Makes a client that leaves it to `send` to put each request on a connection.
pub(crate) fn client_with<F>(
    config: &Config,
    send: impl Fn(Arc<Connections>, Request<Body>) -> F + Clone + Send + Sync + 'static,
) -> Result<Client, ConnectError>
where
    F: Future<Output = Result<Response<Incoming>, BoxError>> + Send + 'static,
{
    let connections = Arc::new(Connections::new(config).map_err(ConnectError)?);
    let http = tower::service_fn(move |request| send(connections.clone(), request).boxed());
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(ConnectError::of)?)
        .layer(config.extra_headers_layer().map_err(ConnectError::of)?)
        .service(http);
    Ok(Client(BoxCloneSyncService::new(service).into()))
}
