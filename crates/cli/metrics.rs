//! `/metrics`, for whatever runs in this process.

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use fleetward_api::web::{Refusal, Visitor};
use fleetward_telemetry::metrics::{
    Metric, Scrape, {self},
};
use tonic::Status;

use crate::VERSION;

const BUILD: Metric = Metric::new("fleetward_build_info", "The release that runs. Always 1.");

/// The route, for a process with this hub and these workers.
pub fn routes(
    hub: Option<fleetward_hub::Metrics>,
    workers: Vec<fleetward_worker::Metrics>,
) -> Router {
    let gather = move || {
        let mut scrape = Scrape::default();
        scrape.gauge(BUILD, &[("version", VERSION)], 1);
        if let Some(hub) = hub {
            hub.scrape(&mut scrape);
        }
        for worker in workers {
            worker.scrape(&mut scrape);
        }
        scrape.encode()
    };
    let answer = move |Visitor { principal, .. }: Visitor| async move {
        if !principal.is_fleet_wide() {
            let why = format!("metrics show the whole fleet, and {principal} has only one tenant");
            return Err(Refusal(Status::permission_denied(why)));
        }
        let body = tokio::task::spawn_blocking(gather).await;
        let body = body.map_err(|_| Status::internal("cannot gather the metrics"))?;
        Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], body))
    };
    Router::new().route("/metrics", get(answer))
}
