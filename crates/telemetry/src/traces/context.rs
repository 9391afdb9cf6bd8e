//! Carries a trace from one process to the next, as a W3C `traceparent`.

use std::{collections::HashMap, fmt};

use axum::http::HeaderMap;
use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Names a span, in this process or another. It displays as the header's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    trace: TraceId,
    span: SpanId,
    flags: TraceFlags,
}

impl TraceParent {
    /// The header's name.
    pub const HEADER: &'static str = "traceparent";

    /// Reads the header's value. A malformed one counts as none, as the standard asks.
    pub fn parse(value: &str) -> Option<Self> {
        let carrier = HashMap::from([(Self::HEADER.to_owned(), value.to_owned())]);
        Self::within(&TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier))
    }

    /// Names `span`, unless tracing is off.
    pub fn of(span: &Span) -> Option<Self> {
        if span.is_none() {
            return None;
        }
        Self::within(&span.context())
    }

    /// Names the span that this thread is in.
    pub(crate) fn current() -> Option<Self> {
        Context::map_current(Self::within)
    }

    /// The trace's id, if the trace is sampled, and so can be looked up.
    pub fn sampled_trace(self) -> Option<TraceId> {
        self.flags.is_sampled().then_some(self.trace)
    }

    /// Makes `span`, which has not been entered, a child of this one.
    pub fn adopt(self, span: &Span) {
        // This fails only when tracing is off.
        let _ = span.set_parent(Context::new().with_remote_span_context(self.into()));
    }

    /// Gives `span` a link to this one.
    pub fn link_from(self, span: &Span) {
        span.add_link(self.into());
    }

    fn within(context: &Context) -> Option<Self> {
        let span = context.span();
        let named = span.span_context();
        named.is_valid().then(|| Self {
            trace: named.trace_id(),
            span: named.span_id(),
            flags: named.trace_flags(),
        })
    }
}

impl From<TraceParent> for SpanContext {
    fn from(TraceParent { trace, span, flags }: TraceParent) -> Self {
        Self::new(trace, span, flags, true, TraceState::default())
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { trace, span, flags } = self;
        write!(f, "00-{trace}-{span}-{:02x}", flags.to_u8())
    }
}

/// The span of a gRPC call that sets work off elsewhere. It lasts until this is dropped.
#[derive(Debug)]
pub struct CallSpan {
    span: Span,
    caller: Option<TraceParent>,
}

impl CallSpan {
    /// Begins it, in the caller's trace if `headers` name one.
    pub fn begin(method: &'static str, headers: &HeaderMap) -> Self {
        let header = headers.get(TraceParent::HEADER);
        let caller = header.and_then(|value| TraceParent::parse(value.to_str().ok()?));
        let span = tracing::info_span!(
            parent: None,
            "call",
            otel.name = method,
            otel.kind = "server",
            rpc.system.name = "grpc",
            rpc.method = method,
        );
        if let Some(caller) = caller {
            caller.adopt(&span);
        }
        Self { span, caller }
    }

    /// What the work should link to: the caller's span, or else this one.
    pub fn cause(&self) -> Option<TraceParent> {
        self.caller.or_else(|| TraceParent::of(&self.span))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_passes_unchanged_unless_it_is_malformed() {
        let (trace, span) = ("0123456789abcdef".repeat(2), "00000000000000ab");
        for (flags, is_sampled) in [("00", false), ("01", true)] {
            let header = format!("00-{trace}-{span}-{flags}");
            let parsed = TraceParent::parse(&header).unwrap();
            assert_eq!(parsed.to_string(), header);
            assert_eq!(parsed.sampled_trace().is_some(), is_sampled);
        }
        for header in [
            String::new(),
            format!("00-{trace}-{span}"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{}-{span}-01", "0".repeat(32)),
            format!("00-{trace}-{span}\r\n-01"),
        ] {
            assert_eq!(TraceParent::parse(&header), None, "{header:?}");
        }
    }
}
