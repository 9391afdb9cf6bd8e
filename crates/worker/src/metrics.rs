//! A worker's metrics: its link to the hub, and what each of its engines has counted.

use std::sync::{Arc, OnceLock, Weak, atomic::Ordering};

use fleetward_telemetry::metrics::{Metric, Scrape};

use crate::shared::Shared;

const CONNECTED: Metric = Metric::new(
    "fleetward_worker_connected",
    "Whether the worker has a stream to the hub.",
);

/// Reads a worker's metrics, of which there are none unless it runs.
#[derive(Clone, Default)]
pub struct Metrics(Arc<OnceLock<Weak<Shared>>>);

impl Metrics {
    pub(crate) fn follow(&self, shared: &Arc<Shared>) {
        self.0.get_or_init(|| Arc::downgrade(shared));
    }

    /// Adds the worker's series to `scrape`. Each has its name, so workers can share one.
    pub fn scrape(&self, scrape: &mut Scrape) {
        let Some(shared) = self.0.get().and_then(Weak::upgrade) else {
            return;
        };
        let labels = [("worker", shared.id.name.as_str())];
        scrape.gauge(CONNECTED, &labels, shared.connected.load(Ordering::Relaxed));
        let engines: Vec<_> = shared.engines.lock().engines().cloned().collect();
        for engine in engines {
            engine.scrape(scrape);
        }
    }
}
