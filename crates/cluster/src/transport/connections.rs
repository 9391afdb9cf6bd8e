//! The connections to one API server, and which request goes on which.
//!
//! An API server allows 100 streams on an HTTP/2 connection, and hyper makes further requests wait
//! for one. So the first connection carries all short requests and a few watches, and any further
//! watches get connections of their own.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use http::{Request, Uri, header::UPGRADE};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{Client, ResponseFuture},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Config, client::Body};
use parking_lot::Mutex;
use rustls::{ClientConfig, pki_types::ServerName};
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

use super::route::{PING_INTERVAL, Route, Stream};
use crate::tls::{self, Identity};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// The pool counts a connection as idle from its last request on, even while it carries watches. This
/// outlasts the hub's longest pause, or its next request would open a second connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// What is left of 100 streams beside the requests in flight and a few probes.
const WATCHES_PER_CONNECTION: usize = 32;
/// What a server may send of one answer before it is read.
const STREAM_WINDOW: u32 = 1 << 20;
/// More than all streams' together, so that those which nobody is reading stall no other.
const CONNECTION_WINDOW: u32 = 128 * STREAM_WINDOW;

type Pool = Client<BoxCloneSyncService<Uri, MaybeHttpsStream<Stream>, BoxError>, Body>;

/// As a request's extension: the connection that it goes on, if not the first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Connection {
    Shared(usize),
    /// Only HTTP/1.1 can be upgraded to the WebSocket that exec needs.
    Upgradable,
}

/// Spreads watches over connections. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct WatchStreams(Arc<Mutex<Vec<Arc<Connection>>>>);

impl WatchStreams {
    /// The first connection with room. A stream on it is kept free until the result is dropped.
    pub fn reserve(&self) -> Arc<Connection> {
        let mut connections = self.0.lock();
        let has_room = |it: &&Arc<Connection>| Arc::strong_count(it) <= WATCHES_PER_CONNECTION;
        if let Some(connection) = connections.iter().find(has_room) {
            return connection.clone();
        }
        let next = Arc::new(Connection::Shared(connections.len()));
        connections.push(next.clone());
        next
    }
}

pub(crate) struct Connections {
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
    route: Route,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    /// The plugin's certificate that these connections show.
    identity: Option<Identity>,
    pools: HashMap<Connection, Pool>,
}

impl Connections {
    pub fn new(config: &Config) -> Result<Self, String> {
        let tls = tls::client_config(config)?;
        let server_name = config.tls_server_name.clone().map(ServerName::try_from);
        let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
        Ok(Self {
            server_name: (server_name.transpose())
                .map_err(|_| "tls-server-name must be a host name or an IP address")?,
            route: Route::new(config.proxy_url.as_ref(), |tcp| {
                to_proxy.https_or_http().enable_http1().wrap_connector(tcp)
            })?,
            tls,
            open: Mutex::default(),
        })
    }

    /// Sends `request` on a connection that shows `identity`, or else the kubeconfig's certificate.
    pub fn send(&self, request: Request<Body>, identity: Option<&Identity>) -> ResponseFuture {
        let connection = match request.extensions().get() {
            Some(chosen) => *chosen,
            None if request.headers().contains_key(UPGRADE) => Connection::Upgradable,
            None => Connection::Shared(0),
        };
        let mut open = self.open.lock();
        // A connection keeps the certificate that it began with, and the server checks its expiry
        // at each request. The old connections close once their answers have ended.
        if open.identity.as_ref() != identity {
            open.identity = identity.cloned();
            open.pools.clear();
        }
        let pool = open.pools.entry(connection);
        pool.or_insert_with(|| self.pool(connection, identity))
            .request(request)
    }

    fn pool(&self, connection: Connection, identity: Option<&Identity>) -> Pool {
        let mut tls = self.tls.clone();
        if let Some(identity) = identity {
            identity.show_in(&mut tls);
        }
        let mut builder = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http();
        if let Some(name) = self.server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let route = self.route.clone();
        let route = tower::service_fn(move |server: Uri| route.clone().open(server).boxed());
        let connector = match connection {
            Connection::Shared(_) => builder.enable_all_versions().wrap_connector(route),
            Connection::Upgradable => builder.enable_http1().wrap_connector(route),
        };
        // The deadline covers the handshake too: a dead load balancer accepts and then says nothing.
        let connector = tower::service_fn(move |uri: Uri| {
            tokio::time::timeout(CONNECT_TIMEOUT, connector.clone().oneshot(uri))
                .map(|result| result.unwrap_or_else(|_| Err("the connection timed out".into())))
        });
        Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .build(BoxCloneSyncService::new(connector))
    }
}
