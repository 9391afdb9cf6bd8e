//! Exports Fleetward's spans over OTLP.

mod context;
mod destination;
mod exporter;
mod ignored;
mod sampler;

use std::time::Duration;

pub use context::{CallSpan, TraceParent};
use destination::Destination;
use exporter::Exporter;
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    resource::EnvResourceDetector,
    trace::{BatchConfig, BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider},
};
use tracing::{Level, Subscriber};
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use crate::{
    OWN_TARGETS, Service,
    variables::{MAX_NUMBER, Variables},
};

/// Room for the whole queue is allocated at the start.
const MAX_SPANS: u32 = 1 << 18;

/// The pipeline to the collector, if the environment names one that can be used.
///
/// Its queue is bounded and emptied by a thread of its own, so a slow collector loses spans and
/// delays nothing.
pub(crate) fn provider(service: Service, variables: &Variables) -> Option<SdkTracerProvider> {
    let exporter = Destination::choose(variables)
        .and_then(|destination| destination.as_ref().map(Exporter::new).transpose())
        .inspect_err(|error| variables.warn(format!("{error}; no trace is exported")))
        .ok()??;
    let sampler = sampler::choose(variables).unwrap_or_else(|error| {
        variables.warn(format!("{error}; every trace is kept"));
        sampler::default()
    });
    let queue = BatchSpanProcessor::builder(exporter).with_batch_config(batch_config(variables));
    ignored::warn_of(variables);
    let provider = SdkTracerProvider::builder()
        .with_resource(resource(service, variables))
        .with_sampler(sampler)
        .with_span_processor(queue.build());
    Some(provider.build())
}

pub(crate) fn layer<S>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'span> LookupSpan<'span>,
{
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer(OWN_TARGETS))
        // Source lines and thread names would add to every span and say nothing about the fleet.
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        // Libraries stay out. The exporter's own HTTP spans would otherwise feed back into it.
        .with_filter(Targets::new().with_target(OWN_TARGETS, Level::INFO))
}

/// Later sources win: our defaults, then `OTEL_RESOURCE_ATTRIBUTES`, then `OTEL_SERVICE_NAME`.
fn resource(service: Service, variables: &Variables) -> Resource {
    let instance = service
        .instance
        .map(|id| KeyValue::new("service.instance.id", id));
    let chosen_name = variables
        .get("OTEL_SERVICE_NAME")
        .map(|name| KeyValue::new("service.name", name.value.to_owned()));
    Resource::builder()
        .with_service_name(service.name)
        .with_attribute(KeyValue::new("service.version", service.version))
        .with_attributes(instance)
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(chosen_name)
        .build()
}

/// Decides from the `OTEL_BSP_*` variables how spans are queued.
///
/// The SDK reads them too, but says nothing of a slip, and allocates whatever queue they ask for.
fn batch_config(variables: &Variables) -> BatchConfig {
    let number = |name, most, unit, default| {
        let given = variables.first_valid(variables.get(name), |it| it.number(1..=most, unit));
        given.unwrap_or(default)
    };
    let spans = |name, default| number(name, MAX_SPANS, "spans", default) as usize;
    let delay = number("OTEL_BSP_SCHEDULE_DELAY", MAX_NUMBER, "milliseconds", 5000);
    BatchConfigBuilder::default()
        .with_max_queue_size(spans("OTEL_BSP_MAX_QUEUE_SIZE", 2048))
        .with_max_export_batch_size(spans("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512))
        .with_scheduled_delay(Duration::from_millis(delay.into()))
        .build()
}
