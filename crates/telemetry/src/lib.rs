//! Fleetward's logs, traces, metrics and probes.
//!
//! Code elsewhere uses `tracing`. [`init`] sends its events to stderr and, when the standard
//! `OTEL_*` variables name a collector, its spans there. With no collector, no span is even made.

mod error;
mod logs;
pub mod metrics;
pub mod probes;
mod traces;
mod variables;

use std::{env, time::Duration};

pub use error::{Error, Result};
pub use logs::LogFormat;
use opentelemetry_sdk::trace::SdkTracerProvider;
pub use traces::{CallSpan, TraceParent};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};
use variables::Variables;

/// The prefix of the `tracing` targets of all Fleetward's crates.
const OWN_TARGETS: &str = "fleetward";

/// How long a dead collector can delay an exit.
const FLUSH_DEADLINE: Duration = Duration::from_secs(3);

/// What this process calls itself in traces.
#[derive(Clone, Debug)]
pub struct Service {
    /// `service.name`, unless `OTEL_SERVICE_NAME` gives another.
    pub name: &'static str,
    /// `service.version`.
    pub version: &'static str,
    /// `service.instance.id`, such as a worker's name.
    pub instance: Option<String>,
}

/// Starts logs and traces for the whole process. Call it once, inside the tokio runtime.
///
/// `FLEETWARD_LOG`, or else `RUST_LOG`, filters the logs. It has no effect on traces. A bad
/// `OTEL_*` variable is logged and does not stop the start, as OpenTelemetry specifies.
pub fn init(service: Service, format: LogFormat) -> Result<Telemetry> {
    start(service, format, LevelFilter::INFO)
}

/// Like [`init`], but logs only warnings unless a filter is set: for commands that print their own
/// account of what happens.
pub fn init_quiet(service: Service) -> Result<Telemetry> {
    start(service, LogFormat::Text, LevelFilter::WARN)
}

fn start(service: Service, format: LogFormat, default_level: LevelFilter) -> Result<Telemetry> {
    let variables = Variables::of(&env::vars_os().collect::<Vec<_>>());
    let logs = logs::layer(&variables, format, default_level)?;
    let provider = traces::provider(service, &variables);
    let subscriber = tracing_subscriber::registry().with(logs);
    // An optional layer would be asked about each span, where none at all turns them off for good.
    match &provider {
        Some(provider) => subscriber.with(traces::layer(provider)).try_init()?,
        None => subscriber.try_init()?,
    }
    for warning in variables.into_warnings() {
        tracing::warn!("{warning}");
    }
    Ok(Telemetry { provider })
}

/// The handle that flushes traces at exit.
#[derive(Debug)]
#[must_use = "the last spans are lost unless `shutdown` is called"]
pub struct Telemetry {
    provider: Option<SdkTracerProvider>,
}

impl Telemetry {
    /// Exports the spans that are still queued, giving up after a few seconds.
    pub async fn shutdown(self) {
        let Some(provider) = self.provider else {
            return;
        };
        // Off the runtime's threads, which the gRPC exporter needs in order to finish.
        let flush = move || provider.shutdown_with_timeout(FLUSH_DEADLINE);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(flush).await {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}
