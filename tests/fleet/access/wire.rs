//! Makes any call by its name, with messages as JSON.

use std::{net::SocketAddr, pin::pin};

use fleetward_api::{
    client::{self, Connection},
    tls::ClientTls,
};
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor, MethodDescriptor};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};
use tonic::{
    Code, Request, Status, Streaming,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use super::token_of;
use crate::support::{DEADLINE, eventually, until};

/// Every call of the API, as `Service/Method`.
pub fn methods() -> Vec<(String, MethodDescriptor)> {
    let mut methods = Vec::new();
    for service in fleetward_api::descriptors().services() {
        let named = |it: MethodDescriptor| (format!("{}/{}", service.name(), it.name()), it);
        methods.extend(service.methods().map(named));
    }
    methods
}

/// One connection to a hub or a worker.
pub struct Wire(Connection);

impl Wire {
    pub async fn open(address: SocketAddr, tls: Option<&ClientTls>, token: Option<&str>) -> Self {
        let (address, token) = (address.to_string().parse().unwrap(), token.map(Into::into));
        let connect = async || client::connect(&address, tls, token.as_ref()).await;
        Self(eventually("it answers", connect).await)
    }

    /// With the static token of `caller`, and no TLS.
    pub async fn of(caller: &str, address: SocketAddr) -> Self {
        Self::open(address, None, Some(&token_of(caller))).await
    }

    pub async fn stream(&self, call: &str, request: &Value) -> Result<Streaming<Value>, Status> {
        let (_, method) = methods().into_iter().find(|it| it.0 == call).unwrap();
        let request = DynamicMessage::deserialize(method.input(), request).unwrap();
        let path = format!("/fleetward.v1.{call}").parse().unwrap();
        let mut grpc = Grpc::new(self.0.clone());
        grpc.ready().await.unwrap();
        let calling = grpc.server_streaming(Request::new(request), path, Json(method.output()));
        Ok(timeout(DEADLINE, calling).await.unwrap()?.into_inner())
    }

    /// The replies, up to the end of the call or until a watch has caught up.
    pub async fn call(&self, call: &str, request: &Value) -> Result<Value, Status> {
        let mut stream = self.stream(call, request).await?;
        let mut replies = Vec::new();
        while let Some(reply) = next(&mut stream).await?
            && reply["type"] != "WATCH_EVENT_TYPE_SYNCED"
        {
            replies.push(reply);
        }
        Ok(replies.into())
    }

    /// How an empty request ends.
    pub async fn code(&self, call: &str) -> Code {
        code(&self.call(call, &json!({})).await)
    }

    pub async fn until_code(&self, call: &str, expected: Code) {
        let what = format!("{call} ends with {expected:?}");
        until(&what, async || self.code(call).await, |it| *it == expected).await;
    }
}

pub async fn next(stream: &mut Streaming<Value>) -> Result<Option<Value>, Status> {
    timeout(DEADLINE, stream.message()).await.unwrap()
}

pub fn code<T>(outcome: &Result<T, Status>) -> Code {
    outcome.as_ref().map_or_else(Status::code, |_| Code::Ok)
}

/// The status code of a `GET`, with the token of `caller` if there is one.
pub async fn get(socket: impl AsyncRead + AsyncWrite, path: &str, caller: Option<&str>) -> u16 {
    let header = caller.map(|it| format!("authorization: Bearer {}\r\n", token_of(it)));
    let request = format!("GET {path} HTTP/1.0\r\n{}\r\n", header.unwrap_or_default());
    let (mut socket, mut start) = (pin!(socket), *b"HTTP/1.0 200");
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.read_exact(&mut start).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// Reads replies of one type.
#[derive(Clone)]
struct Json(MessageDescriptor);

impl Codec for Json {
    type Encode = DynamicMessage;
    type Decode = Value;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Json {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, item: DynamicMessage, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        item.encode(buffer).unwrap();
        Ok(())
    }
}

impl Decoder for Json {
    type Item = Value;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Value>, Status> {
        let message = DynamicMessage::decode(self.0.clone(), buffer).unwrap();
        Ok(Some(json!(message)))
    }
}
