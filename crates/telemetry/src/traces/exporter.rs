//! The OTLP exporter, over either transport, reporting each outage once.

use std::{
    panic,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use opentelemetry_otlp::{
    Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig,
    tonic_types::transport::{Certificate, ClientTlsConfig, Identity},
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SpanData, SpanExporter},
};

use super::destination::{Destination, Tls, Transport};
use crate::Result;

#[derive(Debug)]
pub(super) struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl Exporter {
    pub(super) fn new(destination: &Destination) -> Result<Self> {
        let builder = opentelemetry_otlp::SpanExporter::builder();
        let (url, timeout) = (destination.url.as_str(), destination.timeout);
        let otlp = match destination.transport {
            Transport::Grpc => {
                let grpc = builder
                    .with_tonic()
                    .with_endpoint(url)
                    .with_timeout(timeout);
                match &destination.tls {
                    Some(tls) => grpc.with_tls_config(grpc_tls(tls)).build(),
                    None => grpc.build(),
                }
            }
            Transport::Http => builder
                .with_http()
                .with_endpoint(url)
                .with_timeout(timeout)
                .with_protocol(Protocol::HttpBinary)
                .with_http_client(http_client(destination)?)
                .build(),
        }?;
        Ok(Self {
            otlp,
            failing: AtomicBool::new(false),
        })
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.otlp.export(batch).await;
        let was_failing = self.failing.swap(outcome.is_err(), Ordering::Relaxed);
        match &outcome {
            Err(error) if !was_failing => {
                tracing::warn!(%error, "cannot export traces; dropping them until the collector answers");
            }
            Ok(()) if was_failing => tracing::info!("exporting traces again"),
            _ => {}
        }
        outcome
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.otlp.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.otlp.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

fn grpc_tls(tls: &Tls) -> ClientTlsConfig {
    let config = match &tls.authority {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_enabled_roots(),
    };
    match &tls.client {
        Some(client) => config.identity(Identity::from_pem(&client.certificate, &client.key)),
        None => config,
    }
}

/// A blocking client, because the SDK exports from a plain thread.
fn http_client(destination: &Destination) -> Result<reqwest::blocking::Client> {
    // reqwest uses the process's provider. An error means that one is installed already.
    #[allow(
        deprecated,
        reason = "ring is the only provider that the workspace compiles in"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let mut builder = reqwest::blocking::Client::builder().timeout(destination.timeout);
    if let Some(tls) = &destination.tls {
        if let Some(pem) = &tls.authority {
            builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem)?);
        }
        if let Some(client) = &tls.client {
            let pem = [&client.certificate[..], b"\n", &client.key].concat();
            builder = builder.identity(reqwest::Identity::from_pem(&pem)?);
        }
    } else {
        // Plain HTTP must also work in an image that has no root certificates to load.
        builder = builder.tls_certs_only([]);
    }

    // Building blocks, which reqwest refuses to do on a runtime's thread.
    let built = thread::spawn(|| builder.build()).join();
    Ok(built.unwrap_or_else(|payload| panic::resume_unwind(payload))?)
}
