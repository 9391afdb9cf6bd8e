//! Turns a spec into children, in the stages in which they are applied.

pub mod agent;
mod autoscaler;
mod batch;
mod blueprint;
mod config_files;
mod cron_jobs;
mod deployments;
pub mod digests;
mod elasticsearch;
mod env;
mod ingress;
mod jaeger_1;
mod jaeger_2;
mod jobs;
pub mod kafka;
pub mod manifest;
pub mod openshift;
mod pod;
mod rollout;
mod secrets;
mod services;
pub mod spark;
mod storage_settings;
pub mod stores;
mod volumes;
mod workload;

use std::collections::BTreeSet;

use fleetward_driver::{Halt, Stage, Warning};
use jiff::Timestamp;
use serde_json::json;

pub use self::blueprint::Blueprint;
use self::{
    blueprint::waiting_for,
    elasticsearch::Certificates,
    env::Env,
    openshift::{proxy, route, trust::Bundle},
};
use crate::{kinds, spec::Role};

/// Every child of an instance, and what else rendering has found out.
#[derive(Default)]
pub struct Rendering {
    pub stages: Vec<Stage>,
    pub warnings: Vec<Warning>,
    /// When a certificate is due.
    pub renew_at: Option<Timestamp>,
}

impl Rendering {
    /// Renders the instance. Storage comes first, in the order in which its parts need each other.
    pub fn of(blueprint: &Blueprint<'_>) -> Result<Self, Halt> {
        let mut rendering = Self::default();
        rendering.warnings.extend(proxy::warning(blueprint));
        rendering.warnings.extend(blueprint.spec.warnings());
        let mut certificate = None;
        if let Some(cluster) = &blueprint.elasticsearch {
            let certificates = Certificates::of(blueprint, cluster)?;
            rendering.stages = vec![
                certificates.stage(),
                elasticsearch::stage(blueprint, cluster)?,
            ];
            rendering.warnings.extend(certificates.warning);
            (rendering.renew_at, certificate) = (certificates.renew_at, certificates.digest);
        }
        rendering.stages.extend(kafka::stages(blueprint)?);

        let account = blueprint.head(kinds::SERVICE_ACCOUNT, blueprint.name, "service-account");
        let mut accounts = vec![account.child(json!({}))?];
        accounts.extend(proxy::account(blueprint)?);
        rendering.stages.push(Stage::new("accounts", accounts));

        let job = jobs::render(blueprint)?;
        if let Some(job) = &job {
            rendering.warnings.extend(jobs::outdated(blueprint, job)?);
        }
        let storage = Stage::new("storage", Vec::from_iter(job));
        rendering.stages.push(storage);

        rendering.add_workloads(blueprint, certificate.as_deref())?;
        Ok(rendering)
    }

    /// Only workloads take time to become healthy, so whatever need not wait for them comes before
    /// or beside them.
    fn add_workloads(
        &mut self,
        blueprint: &Blueprint<'_>,

        certificate: Option<&str>,
    ) -> Result<(), Halt> {
        let mut configuration = Vec::from_iter(proxy::delegation(blueprint)?);
        configuration.extend(config_files::render(blueprint)?);
        for bundle in Bundle::ALL {
            configuration.extend(bundle.config_map(blueprint, blueprint.namespace)?);
        }

        let (mut consumers, mut workloads) = (Vec::new(), Vec::new());
        let (mut without_equivalent, mut lost_secret) = (BTreeSet::new(), None);
        for &role in blueprint.spec.strategy().roles() {
            let deployment = deployments::render(blueprint, role, certificate)?;
            configuration.extend(deployment.configuration);
            without_equivalent.extend(deployment.without_equivalent);
            lost_secret = lost_secret.or(deployment.lost_secret);
            // A new ingester starts at the end of the topic, so running collectors wait for it.
            if blueprint.hands_over && role == Role::Ingester {
                consumers.push(deployment.child);
            } else {
                workloads.push(deployment.child);
            }
        }
        self.warnings.extend(jaeger_2::warnings(without_equivalent));
        let lost_secret = lost_secret.map(|secret| waiting_for(&secret, "it does not exist"));

        let services = services::render(blueprint)?;
        configuration.extend(cron_jobs::render(blueprint)?);
        configuration.extend(services.steady);
        workloads.extend(route::render(blueprint)?);
        workloads.extend(ingress::render(blueprint)?);
        workloads.extend(autoscaler::render(blueprint)?);
        workloads.extend(agent::daemon_set(blueprint)?);

        self.stages.extend([
            Stage::new("credentials", Vec::new()).awaiting(lost_secret),
            Stage::new("configuration", configuration),
            Stage::new("ingester", consumers),
            Stage::new("workloads", workloads),
            Stage::new("switchover", services.switching),
        ]);
        Ok(())
    }
}
