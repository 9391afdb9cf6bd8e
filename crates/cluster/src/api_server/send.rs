//! Sends one request. Each has a deadline, a span, and an error that names it.

use fleetward_model::{ApiError, Cause};
use fleetward_telemetry::TraceParent;
use futures::future::OptionFuture;
use http::{Method, StatusCode, header};
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::Instant};
use tracing::{Instrument, Span, field};

use super::{Answer, ApiServer, Call, DEADLINE, IMPERSONATE_USER, JSON, USER_AGENT};
use crate::error::{unanswered, within};

impl ApiServer {
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        mut call: Call<'_>,
    ) -> Result<T, ApiError> {
        if self.is_dry_run && method_of(call.verb) != Method::GET {
            call.query.push_str("&dryRun=All");
        }
        let target = match call.subresource {
            Some(subresource) => format!("{}/{subresource}", call.resource.plural),
            None => call.resource.plural.to_string(),
        };
        let body = call.body.take();
        let failed = |cause| ApiError::new(call.describe(), cause);
        let path = call.path().map_err(failed)?;
        let answer = self.send(call.verb, &target, (&path, &call.query), JSON, body);
        answer.await.map_err(failed)
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        target: &str,
        (path, query): (&str, &str),
        accept: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<T, Cause> {
        let method = method_of(verb);
        // Requests outside any traced work, such as probes, would each be a trace of their own.
        let span = if Span::current().is_none() {
            Span::none()
        } else {
            tracing::info_span!(
                "request",
                otel.name = format!("{method} {target}"),
                otel.kind = "client",
                otel.status_code = field::Empty,
                http.request.method = %method,
                http.response.status_code = field::Empty,
                "error.type" = field::Empty,
                url.path = self.shown(path),
            )
        };
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("{path}?{query}"))
            .header(header::ACCEPT, accept)
            .header(header::USER_AGENT, USER_AGENT);
        if let Some(user) = self.user() {
            request = request.header(IMPERSONATE_USER, user);
        }
        if let Some(parent) = TraceParent::of(&span) {
            request = request.header(TraceParent::HEADER, parent.to_string());
        }
        let request = match body {
            Some((content_type, body)) => request
                .header(header::CONTENT_TYPE, content_type)
                .body(body.into()),
            None => request.body(kube::client::Body::empty()),
        };
        let request = request.map_err(unanswered)?;
        let mut code = None;
        let exchange = async {
            let _turn = OptionFuture::from(self.lane.as_deref().map(Semaphore::acquire)).await;
            let _permit = self.in_flight.acquire().await;
            let sent = Instant::now();
            let answer = within(DEADLINE, self.exchange(request, &mut code)).await;
            self.requests.time(sent.elapsed());
            answer
        };
        let result = exchange.instrument(span.clone()).await;
        self.requests.count(verb, target, code);
        if !matches!(result, Ok(_) | Err(Cause::NotFound(_))) {
            let kind = code.as_ref().map_or("no_answer", StatusCode::as_str);
            span.record("otel.status_code", "ERROR")
                .record("error.type", kind);
        }
        result
            .inspect(|_| self.restarts.accepted(Instant::now()))
            .map_err(|cause| self.restarts.interpret(cause, Instant::now()))
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        request: http::Request<kube::client::Body>,
        code: &mut Option<StatusCode>,
    ) -> Result<T, Cause> {
        let response = self.client.send(request).await.map_err(unanswered)?;
        let answer = Answer::new(response, &self.large_answers);
        let status = *code.insert(answer.status());
        Span::current().record("http.response.status_code", i64::from(status.as_u16()));
        answer.decode().await
    }
}

fn method_of(verb: &str) -> Method {
    match verb {
        "get" | "list" => Method::GET,
        "create" => Method::POST,
        "apply" | "patch" => Method::PATCH,
        "delete" => Method::DELETE,
        _ => unreachable!("no call has the verb {verb}"),
    }
}
