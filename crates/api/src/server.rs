//! Serves gRPC the same way on every listener: guarded, with reflection and the health service.

use std::{io, time::Duration};

use futures::{Stream, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::ServingStatus;

use crate::{
    Listener,
    access::{Guard, MAX_REQUEST_BYTES},
    tls::Protocol,
};

/// Further calls wait on the client's side until one of these ends.
const MAX_CALLS_PER_CONNECTION: u32 = 128;
/// How long calls under way get to finish once the server stops.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// The connections that come in on `listener`, for a server that needs neither TLS nor a guard.
pub fn incoming(listener: TcpListener) -> impl Stream<Item = io::Result<TcpStream>> {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}

/// Serves `routes`, which hold the services named `services`, until `stop`.
pub async fn serve(
    routes: Routes,
    services: &[&str],
    listener: &Listener,
    guard: &Guard,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    for service in services {
        reporter
            .set_service_status(service, ServingStatus::Serving)
            .await;
    }
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(crate::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
        // Without these names, reflection would also list services that other listeners serve.
        let listed = services.iter().chain(&["grpc.health.v1.Health"]);
        listed.fold(builder, |builder, service| {
            builder.with_service_name(*service)
        })
    };
    let valid = "the build wrote valid descriptors";
    let current = reflection().build_v1().expect(valid);
    let alpha = reflection().build_v1alpha().expect(valid);
    let routes = routes
        .add_service(health.max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(current.max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(alpha.max_decoding_message_size(MAX_REQUEST_BYTES));
    let connections = listener.connections(Protocol::Grpc).map(io::Result::Ok);
    let server = Server::builder()
        .http2_keepalive_interval(Some(Duration::from_secs(30)))
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .add_routes(guard.protect(routes))
        .serve_with_incoming_shutdown(connections, stop.cancelled());
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        result = server => result,
        () = overdue => Ok(()),
    }
}
