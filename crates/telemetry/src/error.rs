//! Why telemetry could not start.

/// The result of starting telemetry.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why telemetry could not start. Trying again does not help.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An environment variable has a value that cannot be used.
    #[error("cannot use {name}={value:?}: {reason}")]
    Variable {
        /// The variable.
        name: String,
        /// Its value.
        value: String,
        /// What is wrong with it.
        reason: String,
    },

    /// The exporter refused its settings.
    #[error("cannot set up the OTLP exporter: {0}")]
    Exporter(#[from] opentelemetry_otlp::ExporterBuildError),

    /// The HTTP client could not be built, as when the system has no root certificates.
    #[error("cannot set up the OTLP exporter's HTTP client; check its certificates and key")]
    HttpClient(#[from] reqwest::Error),

    /// The process has a `tracing` subscriber already.
    #[error("telemetry was started twice")]
    AlreadyStarted(#[from] tracing_subscriber::util::TryInitError),
}
