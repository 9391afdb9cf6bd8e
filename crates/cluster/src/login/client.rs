//! A client whose requests carry a login's latest credentials.

use http::{Request, Response, StatusCode, header::AUTHORIZATION};
use hyper::body::Incoming;
use kube::{Config, client::Body};
use tower::BoxError;

use super::{Issued, Login};
use crate::transport::{Client, ConnectError, Connections, client_with};

impl Login {
    /// Makes a client of the server in `config`.
    pub fn client(self, config: &Config) -> Result<Client, ConnectError> {
        client_with(config, move |connections, request| {
            let login = self.clone();
            async move { send_with(&login, &connections, request).await }
        })
    }
}

/// Credentials can expire while a request is on its way. The server has then done nothing, so the
/// request is sent once more if there are new ones.
async fn send_with(
    login: &Login,
    connections: &Connections,
    request: Request<Body>,
) -> Result<Response<Incoming>, BoxError> {
    let (head, body) = request.into_parts();
    let (first, copy) = (login.current().await?, body.try_clone());
    let response = send_as(&first, connections, Request::from_parts(head.clone(), body)).await?;
    if response.status() == StatusCode::UNAUTHORIZED
        && let Some(body) = copy
        && let Ok(next) = login.current().await
        && next.differs_from(&first)
    {
        drop(response);
        return send_as(&next, connections, Request::from_parts(head, body)).await;
    }
    Ok(response)
}

async fn send_as(
    issued: &Issued,
    connections: &Connections,
    mut request: Request<Body>,
) -> Result<Response<Incoming>, BoxError> {
    if let Some(header) = issued.header.clone() {
        request.headers_mut().insert(AUTHORIZATION, header);
    }
    let response = connections.send(request, issued.identity.as_ref()).await?;
    if response.status() == StatusCode::UNAUTHORIZED {
        issued.note_refusal();
    }
    Ok(response)
}
