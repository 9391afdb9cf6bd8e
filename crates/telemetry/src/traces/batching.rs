//! Decides from the `OTEL_BSP_*` variables how spans are queued.
//!
//! The SDK reads them too, but says nothing of a slip, and allocates whatever queue they ask for.

use std::time::Duration;

use opentelemetry_sdk::trace::{BatchConfig, BatchConfigBuilder};

use crate::variables::{MAX_NUMBER, Variables};

/// Room for the whole queue is allocated at the start.
const MAX_SPANS: u32 = 1 << 18;

pub(super) fn choose(variables: &Variables) -> BatchConfig {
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
