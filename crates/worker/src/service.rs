//! The `Worker` gRPC service.

use std::sync::{Arc, atomic::Ordering};

use fleetward_api::{
    access::Principal,
    paging::PageRequest,
    v1::{self, worker_server::Worker},
};
use fleetward_model::{Row, Selector, StateCounts};
use fleetward_telemetry::CallSpan;
use tonic::{Request, Response, Status};

use crate::{resync::resync, shared::Shared};

pub(crate) struct Service(pub Arc<Shared>);

#[tonic::async_trait]
impl Worker for Service {
    async fn get_status(
        &self,
        request: Request<v1::GetWorkerStatusRequest>,
    ) -> Result<Response<v1::GetWorkerStatusResponse>, Status> {
        let (principal, tenancy) = (Principal::of(&request)?, self.0.tenancy());
        let (summaries, mut clusters) = {
            let engines = self.0.engines.lock();
            (engines.summaries(), engines.describe())
        };
        let (selector, mut counts) = (principal.selector(), StateCounts::default());
        for (key, summary) in summaries {
            counts[summary.state] +=
                u32::from(selector.matches(&key, &tenancy.tenant_of(&key).name));
        }
        if !principal.is_fleet_wide() {
            clusters.retain(|it| principal.sees_cluster(&tenancy, &it.name.as_str().into()));
            for cluster in &mut clusters {
                cluster.account.clear();
                cluster.slots.clear();
                principal.screen_error(&mut cluster.error);
            }
        }
        Ok(Response::new(v1::GetWorkerStatusResponse {
            name: self.0.id.name.to_string(),
            incarnation: self.0.id.incarnation.to_string(),
            version: self.0.config.version.clone(),
            connected: self.0.connected.load(Ordering::Relaxed),
            instances: Some(counts.into()),
            clusters,
        }))
    }

    async fn list_instances(
        &self,
        request: Request<v1::ListInstancesRequest>,
    ) -> Result<Response<v1::ListInstancesResponse>, Status> {
        let principal = Principal::of(&request)?;
        let request = PageRequest::new(request.into_inner(), |it| self.resolve(&principal, it))?;
        let (summaries, tenancy) = (self.0.engines.lock().summaries(), self.0.tenancy());
        let mut page = request.answer(summaries.iter().map(|(key, summary)| Row {
            key,
            tenant: &tenancy.tenant_of(key).name,
            worker: Some(&self.0.id.name),
            summary,
        }));
        for instance in &mut page.instances {
            principal.screen(instance);
        }
        Ok(Response::new(page))
    }

    async fn resync(
        &self,
        request: Request<v1::ResyncRequest>,
    ) -> Result<Response<v1::ResyncResponse>, Status> {
        let headers = request.metadata().as_ref();
        let (principal, request) = (Principal::of(&request)?, request.get_ref());
        let selector = self.resolve(&principal, request.selector()?)?;
        let mut owned = self.0.engines.lock().summaries();
        let tenancy = self.0.tenancy();
        owned.retain(|(key, _)| selector.matches(key, &tenancy.tenant_of(key).name));
        if owned.is_empty() {
            let worker = &self.0.id.name;
            return Err(Status::failed_precondition(format!(
                "worker {worker} does not own any instance with {selector}; ask the hub"
            )));
        }
        let call = CallSpan::begin("fleetward.v1.Worker/Resync", headers);
        let keys = owned.into_iter().map(|(key, _)| key);
        let results = resync(&self.0, keys, request.wait, call.cause()).await;
        Ok(Response::new(principal.resync_reply(results)))
    }
}

impl Service {
    /// The part of `selector` that `principal` sees, with a glob resolved among this worker's clusters.
    fn resolve(&self, principal: &Principal, selector: Selector) -> Result<Selector, Status> {
        if !selector.cluster_selector.is_empty() {
            let why = "a worker does not know clusters' labels; ask the hub";
            return Err(Status::invalid_argument(why));
        }
        let (selector, none) = (principal.confine(selector)?, Ok(Arc::default()));
        let engines = self.0.engines.lock();
        let clusters: Vec<_> = engines.clusters().map(|name| (name, &none)).collect();
        // Another worker may have the clusters that this one lacks, so they are no mistake.
        Ok(selector.clone().resolve(&clusters).unwrap_or(selector))
    }
}
