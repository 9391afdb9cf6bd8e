//! The way of a gRPC call through the guard.

use std::{convert::Infallible, net::SocketAddr};

use axum::{
    body::Body,
    extract::Request,
    middleware::{self, Next},
    response::Response,
};
use futures::{StreamExt, TryFutureExt, stream};
use http::HeaderMap;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use tonic::{Code, Status, service::Routes};

use super::{
    Credentials, Guard,
    limits::Permit,
    request,
    rules::{self, Effect, Rule},
};
use crate::{listener::Exposure, sockets::Priority};

impl Guard {
    /// `routes`, with every call checked first.
    pub fn protect(&self, routes: Routes) -> Routes {
        let guard = self.clone();
        let gate = middleware::from_fn(move |request: Request, next: Next| {
            pass(guard.clone(), request, next).unwrap_or_else(Status::into_http)
        });
        routes.into_axum_router().layer(gate).into()
    }
}

async fn pass(guard: Guard, request: Request, next: Next) -> Result<Response, Status> {
    let (mut head, body) = request.into_parts();
    let credentials = Credentials::of(&head)?;
    if credentials.peer.exposure == Exposure::SkippedTls {
        return Err(Status::failed_precondition(
            "this port speaks TLS; connect with --ca-file or --tls",
        ));
    }
    credentials.peer.place.raise(Priority::Anonymous);
    if rules::needs_no_caller(head.uri.path()) {
        let is_join = head.uri.path() == rules::JOIN;
        let response = next.run(Request::from_parts(head, body)).await;
        // A refusal comes at once, with its status in the headers.
        if is_join && Status::from_header_map(response.headers()).is_none() {
            credentials.peer.place.raise(Priority::Worker);
        }
        return Ok(response);
    }
    let unknown = || Status::unimplemented("there is no such call");
    let (call, rule) = Rule::at(head.uri.path()).ok_or_else(unknown)?;
    let method = request::method(call).ok_or_else(unknown)?;

    let mut entry = Entry {
        call,
        is_change: rule.effect != Effect::Reads,
        from: credentials.peer.address,
        caller: "(unknown)".into(),
        request: String::new(),
    };
    let admitting = async {
        let principal = guard.authenticate(&credentials).await?;
        entry.caller = principal.to_string();
        let limits = &guard.limits;
        let limiter = if method.is_server_streaming() {
            &limits.streams
        } else {
            &limits.calls
        };
        let permit = limiter.take(&principal.caller)?;
        let (bytes, message) = request::read(&method, body).await?;
        if entry.is_change {
            entry.request = serde_json::to_string(&message).unwrap_or_default();
        }
        principal.check(call, rule)?;
        if rule.effect == Effect::Reconciles {
            limits.count_resync(&principal.caller)?;
        }
        Ok((principal, permit, bytes))
    };
    let admitted: Result<_, Status> = admitting.await;
    let (principal, permit, bytes) =
        admitted.inspect_err(|status| entry.log_end("refused", status))?;
    // Before the work, which the caller's hanging up or a crash may cut short.
    entry.log_start();

    head.extensions.insert(principal.clone());
    let response = next.run(Request::from_parts(head, bytes.into())).await;
    if let Some(status) =
        Status::from_header_map(response.headers()).filter(|it| it.code() != Code::Ok)
    {
        entry.log_end("failed", &status);
    }
    if !method.is_server_streaming() || response.body().is_end_stream() {
        return Ok(response);
    }
    Ok(response.map(|body| cut_short(body, guard.revocation(credentials, principal), permit)))
}

/// `body`, unless `revocation` ends it first. It holds `permit` for as long as it lasts.
fn cut_short(
    body: Body,
    revocation: impl Future<Output = Status> + Send + 'static,
    permit: Permit,
) -> Body {
    let open = Some((body, Box::pin(revocation), permit));
    let frames = stream::unfold(open, |open| async {
        let (mut body, mut revocation, permit) = open?;
        let status = tokio::select! {
            biased;
            status = &mut revocation => status,
            frame = body.frame() => match frame? {
                Ok(frame) => return Some((frame, Some((body, revocation, permit)))),
                Err(error) => Status::from_error(error.into()),
            },
        };
        let mut trailers = HeaderMap::new();
        status.add_header(&mut trailers).ok()?;
        Some((Frame::trailers(trailers), None))
    });
    Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
}

/// What the log says of a call. Reads are left out, but for their refusals when debugging.
struct Entry {
    call: &'static str,
    is_change: bool,
    from: SocketAddr,
    caller: String,
    /// As JSON, so that a caller's text cannot forge a line.
    request: String,
}

impl Entry {
    fn log_start(&self) {
        let (call, caller, from, request) = (self.call, &self.caller, self.from, &self.request);
        if self.is_change {
            tracing::info!(target: "fleetward_audit", %call, %caller, %from, %request, "allowed");
        }
    }

    fn log_end(&self, outcome: &str, status: &Status) {
        let (call, caller, from, request) = (self.call, &self.caller, self.from, &self.request);
        let (code, why) = (status.code(), status.message());
        if self.is_change {
            tracing::info!(target: "fleetward_audit", %call, %caller, %from, %request, ?code, why, "{outcome}");
        } else {
            tracing::debug!(target: "fleetward_audit", %call, %caller, %from, ?code, why, "{outcome}");
        }
    }
}
