//! A proxy for the Kubernetes API that delays, fails or starves chosen requests.

mod faults;
mod relay;
mod request;
mod watches;

use std::{net::SocketAddr, sync::Arc};

pub use faults::{Answering, Held};
use http::StatusCode;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use relay::Relay;
pub use request::Request;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
pub use watches::Withheld;

use crate::{Cluster, Result, listener::Listener};

/// Passes for a cluster's API server, over HTTP/1.1 and HTTP/2.
///
/// Requests are forwarded with the caller's own credentials, so authorization and the audit log
/// work as they do without the proxy.
pub struct ApiProxy {
    relay: Arc<Relay>,
    listener: Listener,
}

impl ApiProxy {
    /// Listens on a free loopback port, with the serving certificate of `cluster`.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let mut tls = cluster.credentials().server_tls()?;
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(tls));

        let relay = Arc::new(Relay::new(cluster)?);
        let shared = Arc::clone(&relay);
        let listener =
            Listener::start(move |stream| serve(stream, acceptor.clone(), Arc::clone(&shared)))
                .await?;
        Ok(Self { relay, listener })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Holds back the next request that matches. Later ones pass.
    pub fn hold(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Held {
        self.relay.faults.hold(Box::new(matches))
    }

    /// Answers matching requests with a `Status` of this HTTP `code`, until the guard is dropped.
    ///
    /// Panics if `code` is not an HTTP status code.
    pub fn answer(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        code: u16,
    ) -> Answering {
        let code = StatusCode::from_u16(code).expect("an HTTP status code has three digits");
        self.relay.faults.answer(Box::new(matches), code)
    }

    /// Passes the JSON of each later, successful reply to a matching request through `change`.
    pub fn rewrite(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        change: impl Fn(&mut serde_json::Value) + Send + Sync + 'static,
    ) {
        let mut rewrites = self.relay.faults.rewrites.lock();
        rewrites.push((Box::new(matches), Arc::new(change)));
    }

    /// Keeps events from the matching watches, open or opened later, until the guard is dropped.
    pub fn withhold(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Withheld {
        self.relay.watches.withhold(Arc::new(matches))
    }

    /// Ends the matching open watches with `410 Expired`, and returns how many there were.
    pub fn expire_watches(&self, matches: impl Fn(&Request) -> bool) -> usize {
        self.relay.watches.expire(&matches)
    }

    /// How many open watches match.
    pub fn open_watches(&self, matches: impl Fn(&Request) -> bool) -> usize {
        self.relay.watches.matching(&matches).len()
    }
}

async fn serve(stream: TcpStream, acceptor: TlsAcceptor, relay: Arc<Relay>) {
    let Ok(stream) = acceptor.accept(stream).await else {
        return;
    };
    let service = service_fn(move |request| Arc::clone(&relay).handle(request));
    let served = auto::Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(stream), service)
        .await;
    if let Err(error) = served {
        tracing::debug!(%error, "a connection to the API proxy broke");
    }
}
