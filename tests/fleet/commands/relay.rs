//! A stand-in for the hub, which answers one call itself and passes the others on.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use fleetward_api::{
    client,
    server::incoming,
    v1::{self, WatchEventType},
};
use futures::stream;
use http_body_util::StreamBody;
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Frame},
};
use prost::Message;
use tokio::net::TcpListener;
use tonic::{Code, body::Body, transport::Server};
use tower::{ServiceExt, service_fn};

use crate::support::Fleet;

/// Answers the first call of `method` with `messages` and then `code`. It serves until the test ends.
pub async fn start(
    fleet: &Fleet,
    method: &'static str,
    messages: &[impl Message],
    code: Code,
) -> SocketAddr {
    let answer = Arc::new(Mutex::new(Some(response(messages, code))));
    let hub = client::channel(&fleet.hub_address().to_string().parse().unwrap(), None);
    let relay = service_fn(move |request: Request<Body>| {
        let is_scripted = request.uri().path().ends_with(method);
        let answer = answer.lock().unwrap().take_if(|_| is_scripted);
        let hub = hub.clone();
        async move {
            match answer {
                Some(answer) => Ok(answer),
                None => hub.oneshot(request).await,
            }
        }
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(Server::builder().serve_with_incoming(relay, incoming(listener)));
    address
}

/// How a watch begins if there is only `instance`.
pub fn watch_of(instance: v1::Instance) -> [v1::WatchInstancesResponse; 2] {
    let events = [
        (WatchEventType::Updated, Some(instance)),
        (WatchEventType::Synced, None),
    ];
    events.map(|(kind, instance)| v1::WatchInstancesResponse {
        r#type: kind.into(),
        instance,
        uncounted_clusters: Vec::new(),
    })
}

fn response(messages: &[impl Message], code: Code) -> Response<Body> {
    let mut data = Vec::new();
    for message in messages {
        data.push(0);
        data.extend(u32::try_from(message.encoded_len()).unwrap().to_be_bytes());
        data.extend(message.encode_to_vec());
    }
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", i32::from(code).into());
    let frames = [Frame::data(Bytes::from(data)), Frame::trailers(trailers)];
    let body = StreamBody::new(stream::iter(frames.map(Ok::<_, Infallible>)));
    let response = Response::builder().header("content-type", "application/grpc");
    response.body(Body::new(body)).unwrap()
}
