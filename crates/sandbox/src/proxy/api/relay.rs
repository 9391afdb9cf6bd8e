//! Takes one request through the proxy's rules and on to the API server.

use std::{io, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use http::{
    HeaderValue, StatusCode, Uri,
    header::{ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde_json::json;

use super::{
    faults::{Faults, Hold, Rewrite},
    request::Request,
    watches::Watches,
};
use crate::{Cluster, Result};

type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

pub(super) struct Relay {
    pub(super) faults: Faults,
    pub(super) watches: Arc<Watches>,
    upstream: SocketAddr,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Relay {
    pub(super) fn new(cluster: &Cluster) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(cluster.credentials().client_tls()?)
            .https_only()
            .enable_http1()
            .wrap_connector(tcp);
        Ok(Self {
            faults: Faults::default(),
            watches: Arc::default(),
            upstream: cluster.address(),
            client: Client::builder(TokioExecutor::new()).build(connector),
        })
    }

    pub(super) async fn handle(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        // HTTP/2 gives an absolute URI. Rules should see the same from either version.
        let path = head.uri.path_and_query().cloned();
        let request = Request {
            method: head.method,
            uri: path.map(Uri::from).unwrap_or_default(),
            headers: head.headers,
        };

        if let Some(code) = self.faults.answer_for(&request) {
            return Ok(failure(
                code,
                "the sandbox's proxy was told to fail this request",
            ));
        }
        match self.faults.take_hold(&request) {
            // A task of its own, because hyper drops this future when the client goes away. It ends
            // when the test releases or drops its `Held`.
            Some(hold) => Ok(tokio::spawn(self.forward_later(hold, request, body)).await?),
            None => Ok(self.forward(request, body).await),
        }
    }

    async fn forward_later(self: Arc<Self>, hold: Hold, request: Request, body: Bytes) -> Response {
        let reply = hold.wait(request.clone()).await;
        let response = self.forward(request, body).await;
        if let Some(reply) = reply {
            let _ = reply.send(response.status());
        }
        response
    }

    async fn forward(&self, request: Request, body: Bytes) -> Response {
        let response = match self.client.request(self.outbound(&request, body)).await {
            Ok(response) => response,
            Err(error) => {
                let message = format!("cannot reach the API server at {}: {error}", self.upstream);
                return failure(StatusCode::BAD_GATEWAY, &message);
            }
        };
        let (mut head, body) = response.into_parts();
        head.headers.remove(CONNECTION);
        head.headers.remove(TRANSFER_ENCODING);

        // Only JSON puts one event on a line.
        let content_type = head.headers.get(CONTENT_TYPE);
        let is_json = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
        let is_readable = head.status.is_success() && is_json;
        let body = if is_readable && request.is_watch() {
            StreamBody::new(self.watches.relay(request, body).map_ok(Frame::data)).boxed_unsync()
        } else if let Some(change) = self.faults.rewrite_for(&request).filter(|_| is_readable) {
            head.headers.remove(CONTENT_LENGTH);
            StreamBody::new(stream::once(rewritten(body, change))).boxed_unsync()
        } else {
            body.map_err(io::Error::other).boxed_unsync()
        };
        Response::from_parts(head, body)
    }

    fn outbound(&self, request: &Request, body: Bytes) -> http::Request<Full<Bytes>> {
        let mut outbound = http::Request::builder()
            .method(&request.method)
            .uri(format!("https://{}{}", self.upstream, request.uri))
            .body(Full::new(body))
            .expect("an address and a parsed path make a valid URI");
        let headers = outbound.headers_mut();
        headers.clone_from(&request.headers);
        // Asking for no compression keeps the events of a watch readable.
        for name in [HOST, CONNECTION, TRANSFER_ENCODING, ACCEPT_ENCODING] {
            headers.remove(name);
        }
        outbound
    }
}

async fn rewritten(body: Incoming, change: Arc<Rewrite>) -> io::Result<Frame<Bytes>> {
    let bytes = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let mut reply = serde_json::from_slice(&bytes)?;
    change(&mut reply);
    Ok(Frame::data(reply.to_string().into()))
}

/// A failure in the form that the API server gives it.
fn failure(code: StatusCode, message: &str) -> Response {
    let reason = match code {
        StatusCode::UNPROCESSABLE_ENTITY => "Invalid".into(),
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError".into(),
        StatusCode::GATEWAY_TIMEOUT => "Timeout".into(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": message,
    });
    let body = Full::from(status.to_string()).map_err(|never| match never {});
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = code;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
