//! The instances that the demo creates in each of its clusters.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetward_cluster::{
    ApiServer, Discovery,
    kubeconfig::{Contexts, Credentials, Source},
};
use fleetward_driver::Child;
use fleetward_model::{ObjectRef, manifests};
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::local_fleet::LocalFleet;

const EXAMPLES: [&str; COUNT] = [
    include_str!("../../../../deploy/examples/simplest.yaml"),
    include_str!("../../../../deploy/examples/all-in-one.yaml"),
    include_str!("../../../../deploy/examples/agent-daemonset.yaml"),
    include_str!("../../../../deploy/examples/production-cassandra.yaml"),
    include_str!("../../../../deploy/examples/production-elasticsearch.yaml"),
    include_str!("../../../../deploy/examples/kudo-instance.yaml"),
    include_str!("../../../../deploy/examples/tekton-installer-set.yaml"),
];

const ROLLOUT_EXAMPLE: &str = include_str!("../../../../deploy/examples/fleet/rollout.yaml");
const CHART_EXAMPLE: &str = include_str!("../../../../deploy/examples/fleet/chart-rollout.yaml");

/// The rollout's name. It gives the first cluster two more instances, and then waits for an approval.
pub const ROLLOUT: &str = "tracing";
/// How many instances each cluster gets.
pub const COUNT: usize = 7;
/// The instance, and its Deployment, that the tour plays with.
pub const SIMPLEST: &str = "simplest";
/// The one further instance, in the first cluster, which stays unready until the user mends it.
pub const STUCK: &str = "stuck";
/// For the samples to be accepted, and then to be ready. Many times what that takes,
/// for the sake of busy machines.
pub const READY_TIMEOUT: Duration = Duration::from_mins(2);
pub const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Creates the samples as each cluster's administrator would, once the hub has installed their CRD.
pub async fn create(
    LocalFleet {
        sandbox,
        repository,
        ..
    }: &LocalFleet,
) -> Result<()> {
    for cluster in sandbox.clusters() {
        // What the Pipe task of `deploy/examples/kudo/shop` would make, if its pod really ran.
        cluster
            .node()
            .put_file_in_every_pod("/out/session.key", "simulated");
    }
    let source = Source::File {
        path: Some(sandbox.kubeconfig().into()),
        contexts: Contexts::All,
    };
    let clusters = source
        .load()?
        .into_iter()
        .map(|(name, credentials)| async move {
            let mut samples = objects(EXAMPLES);
            if name.as_str() == sandbox.clusters()[0].name() {
                samples.extend(objects([ROLLOUT_EXAMPLE]).into_iter().chain([stuck()]));
                samples.extend(repository.as_deref().map(chart_rollout));
            }
            let created = create_in(credentials?, &samples).await;
            created.with_context(|| format!("cannot create the samples in cluster {name}"))
        });
    try_join_all(clusters).await.map(drop)
}

async fn create_in(credentials: Credentials, samples: &[Value]) -> Result<()> {
    let api = credentials.connect().await?;
    let creating = samples.iter().map(|it| create_when_served(&api, it));
    try_join_all(creating).await.map(drop)
}

async fn create_when_served(api: &ApiServer, sample: &Value) -> Result<()> {
    let ObjectRef {
        kind, namespace, ..
    } = Child::reference_in(sample)?;
    let discovery = Discovery::new(api.clone());
    let deadline = Instant::now() + READY_TIMEOUT;
    loop {
        if let Some(resource) = discovery.resolve(&kind).await? {
            let namespace = resource
                .namespaced
                .then_some(namespace.as_deref().unwrap_or("default"));
            api.create::<Value>(&resource, namespace, sample).await?;
            return Ok(());
        }
        ensure!(
            Instant::now() < deadline,
            "the hub has not installed the CRD of {kind}"
        );
        sleep(POLL_INTERVAL).await;
    }
}

fn chart_rollout(repository: &str) -> Value {
    let mut rollout = objects([CHART_EXAMPLE]).remove(0);
    rollout["spec"]["values"]["repository"] = repository.into();
    rollout
}

/// The simulated node takes pods with this option for ones that keep crashing.
fn stuck() -> Value {
    json!({
        "apiVersion": "jaegertracing.io/v1",
        "kind": "Jaeger",
        "metadata": { "name": STUCK },
        "spec": { "allInOne": { "options": { "simulate-crash": "true" } } },
    })
}

fn objects<const N: usize>(examples: [&str; N]) -> Vec<Value> {
    let parse = |text| manifests::parse("example", text).expect("an example is valid YAML");
    let manifests = examples.into_iter().flat_map(parse);
    manifests.map(|manifest| manifest.object()).collect()
}

#[cfg(test)]
mod tests {
    use fleetward_driver::{InMemoryCluster, State};

    use super::*;
    use crate::drivers;

    #[test]
    fn every_sample_can_become_ready_by_itself() {
        let drivers = drivers::all();
        let is_instance = |it: &Value| drivers.for_kind(it["kind"].as_str().unwrap()).is_some();
        let (samples, mut inputs): (Vec<_>, Vec<_>) =
            objects(EXAMPLES).into_iter().partition(is_instance);
        assert_eq!(samples.len(), COUNT);
        assert_eq!(samples[0]["metadata"]["name"], SIMPLEST);
        for sample in samples {
            let mut cluster = InMemoryCluster::new(&drivers, sample).unwrap();
            for input in &mut inputs {
                input["metadata"]["namespace"] = "default".into();
                cluster.provide(input).unwrap();
            }
            cluster.reconcile().unwrap();
            assert_eq!(cluster.readiness().state, State::Ready);
        }
    }
}
