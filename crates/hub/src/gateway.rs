//! Lets the hub's HTTP pages call the `Fleet` service as their visitor, whichever hub leads.

use std::sync::Arc;

use fleetward_api::{client::MAX_REPLY_BYTES, v1::fleet_client::FleetClient, web::Visitor};
use parking_lot::Mutex;
use tonic::{
    Status,
    body::Body,
    codegen::http::{Request, Response},
    service::Routes,
    transport::Channel,
};
use tower::{ServiceExt, util::BoxCloneSyncService};

/// Carries a visitor's calls to the leader.
pub type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// Where the `Fleet` service is.
#[derive(Clone)]
pub(crate) enum Backend {
    /// In this process, behind its guard.
    Local(Routes),
    Remote(Channel),
}

/// The way from an HTTP handler to the `Fleet` service.
#[derive(Clone, Default)]
pub struct Gateway(Arc<Mutex<Option<Backend>>>);

impl Gateway {
    /// A client whose calls meet the same rules, limits and log as `visitor`'s own would.
    /// Take one for each request, since the leader may change.
    pub fn fleet(&self, visitor: &Visitor) -> Result<FleetClient<Transport>, Status> {
        let credentials = visitor.credentials.clone();
        let backend = self.0.lock().clone();
        let transport = match backend.ok_or_else(|| Status::unavailable("no hub leads just now"))? {
            Backend::Local(routes) => Transport::new(ServiceExt::<Request<Body>>::map_err(
                routes,
                |never| match never {},
            )),
            Backend::Remote(_)
                if credentials.is_certificate_only() && !visitor.principal.is_anonymous() =>
            {
                return Err(Status::unauthenticated(
                    "this hub stands by, and can pass only a bearer token on to the leader",
                ));
            }
            Backend::Remote(channel) => Transport::new(channel.map_err(|error| {
                tracing::warn!(?error, "cannot reach the leading hub for a visitor");
                Status::unavailable("this hub stands by, and cannot reach the leader")
            })),
        };
        let lending = transport.map_request(move |mut request| {
            credentials.lend_to(&mut request);
            request
        });
        Ok(FleetClient::new(Transport::new(lending)).max_decoding_message_size(MAX_REPLY_BYTES))
    }

    /// Sends calls along `way`, for as long as the result is kept.
    pub(crate) fn open(&self, backend: Backend) -> Opened<'_> {
        *self.0.lock() = Some(backend);
        Opened(self)
    }
}

pub(crate) struct Opened<'a>(&'a Gateway);

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        self.0.0.lock().take();
    }
}
