//! Counts the requests to one API server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fleetward_telemetry::metrics::{Durations, Labels, Metric, Scrape};
use http::StatusCode;
use parking_lot::Mutex;

const REQUESTS: Metric = Metric::new(
    "fleetward_api_requests_total",
    "Requests to the cluster's API server. The code is none if no answer came.",
);
const DURATION: Metric = Metric::new(
    "fleetward_api_request_duration_seconds",
    "How long the API server took to answer, watches and their lists aside.",
);

/// A few for each resource, for which a tree would be mostly unused room.
type ByVerbAndCode = Vec<((&'static str, Option<StatusCode>), u64)>;

/// What a client and its clones have asked. Only resources that the cluster serves are asked for,
/// which bounds it.
#[derive(Clone, Default)]
pub struct Requests {
    by_resource: Arc<Mutex<BTreeMap<String, ByVerbAndCode>>>,
    durations: Durations,
}

impl Requests {
    pub(crate) fn count(&self, verb: &'static str, resource: &str, code: Option<StatusCode>) {
        let mut by_resource = self.by_resource.lock();
        let counts = by_resource.entry(resource.into()).or_default();
        match counts.iter_mut().find(|it| it.0 == (verb, code)) {
            Some((_, count)) => *count += 1,
            None => counts.push(((verb, code), 1)),
        }
    }

    pub(crate) fn time(&self, duration: Duration) {
        self.durations.observe(duration);
    }

    /// Adds its series to `scrape`, each with `labels`.
    pub fn scrape(&self, labels: Labels<'_>, scrape: &mut Scrape) {
        scrape.durations(DURATION, labels, &self.durations);
        for (resource, counts) in &*self.by_resource.lock() {
            for ((verb, code), count) in counts {
                let code = code.as_ref().map_or("none", StatusCode::as_str);
                let own = [("verb", *verb), ("resource", resource), ("code", code)];
                scrape.counter(REQUESTS, &[labels, &own].concat(), *count);
            }
        }
    }
}
