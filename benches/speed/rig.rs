//! A hub over a new cluster, and what the experiments measure there.

use std::{fs, ops::Range, process::Command, time::Duration};

use fleetward_api::v1;
use fleetward_cluster::{
    ApiServer,
    kubeconfig::{Contexts, Source},
};
use fleetward_model::{Object, Patch};
use fleetward_sandbox::AuditEntry;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    support::{DEADLINE, Fleet, Member, audit::account, http, run},
    workload::{NAMESPACE, Workload, resource_of, text},
};

pub const WORKER: &str = "w1";
/// After new instances, the hub weighs loads within 5 s and the allocator gives memory back within 10 s.
/// The time is fixed, since waiting for either to end would assume the result.
pub const SETTLING: Duration = Duration::from_secs(15);
const CONCURRENT_CREATIONS: usize = 16;

pub struct Rig {
    pub fleet: Fleet,
    /// The client that workers use, here as the cluster's administrator.
    pub api: ApiServer,
}

impl Rig {
    /// A hub with no worker yet, and `tenants` as its tenants file.
    pub async fn start(tenants: Option<&str>) -> Self {
        let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
        let file = tenants.map(|text| fleet.write_tenants(text));
        let flags = file.iter().flat_map(|file| ["--tenants", file]);
        fleet.start_hub(&flags.collect::<Vec<_>>());
        fleet
            .until_cluster("east", |it| it.state() == v1::ClusterState::Ready)
            .await;

        let path = fleet.path("admin");
        fs::write(&path, fleet.members[0].admin_kubeconfig()).unwrap();
        let source = Source::File {
            path: Some(path.into()),
            contexts: Contexts::Current,
        };
        let credentials = source
            .load()
            .unwrap()
            .into_values()
            .next()
            .unwrap()
            .unwrap();
        let rig = Self {
            fleet,
            api: credentials.connect().await.unwrap(),
        };
        rig.add_namespace(NAMESPACE).await;
        rig
    }

    pub async fn add_namespace(&self, name: &str) {
        let namespace =
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        self.apply(&namespace).await;
    }

    pub async fn apply(&self, manifest: &Value) -> Object {
        self.patch(manifest, Patch::Apply(manifest)).await
    }

    /// Changes the object that `manifest` names.
    pub async fn patch(&self, manifest: &Value, patch: Patch<'_>) -> Object {
        let (resource, metadata) = (resource_of(manifest), &manifest["metadata"]);
        let (namespace, name) = (metadata["namespace"].as_str(), text(&metadata["name"]));
        self.api
            .patch(&resource, namespace, name, patch)
            .await
            .unwrap()
    }

    /// Creates instances as a user would, and returns them as stored.
    pub async fn create(&self, workload: Workload, numbers: Range<usize>) -> Vec<Value> {
        let space = &self.fleet.members[0].space(NAMESPACE);
        for input in workload.inputs() {
            space.apply(input).await;
        }
        let created = stream::iter(numbers).map(|number| space.apply(workload.instance(number)));
        created.buffered(CONCURRENT_CREATIONS).collect().await
    }

    /// Starts the worker, and waits until it has `count` instances ready. Returns the requests to
    /// write from the one that gave it its slots.
    pub async fn converge(&mut self, count: usize) -> Vec<AuditEntry> {
        self.fleet.start_worker(WORKER);
        until_ready(&self.fleet, count).await;
        let mut writes = self.fleet.members[0].writes();
        let first = writes.iter().position(|it| account(it).is_some()).unwrap();
        let assignment = writes[..first]
            .iter()
            .rposition(|it| it.name == "fleetward-ledger");
        writes.split_off(assignment.unwrap())
    }

    pub fn writes_since(&self, start: Timestamp) -> Vec<AuditEntry> {
        let mut writes = self.fleet.members[0].writes();
        writes.retain(|entry| entry.received >= start);
        writes
    }
}

/// Waits until the hub counts `count` ready instances, for as long as that number changes.
pub async fn until_ready(fleet: &Fleet, count: usize) {
    let mut client = fleet.client().await;
    let (mut last, mut changed_at) = (None, Instant::now());
    loop {
        let status = client
            .get_status(v1::GetStatusRequest::default())
            .await
            .unwrap();
        let counts = status.into_inner().instances.unwrap();
        if counts.ready as usize == count {
            return;
        }
        if last.replace(counts) != Some(counts) {
            changed_at = Instant::now();
        }
        assert!(changed_at.elapsed() < DEADLINE, "stuck at {counts:?}");
        sleep(Duration::from_millis(50)).await;
    }
}

/// From the first request's arrival to the last answer, in seconds.
pub fn seconds_of(writes: &[AuditEntry]) -> f64 {
    let start = writes.iter().map(|it| it.received).min().unwrap();
    let end = writes.iter().map(|it| it.completed).max().unwrap();
    end.duration_since(start).as_secs_f64()
}

pub async fn resident_mebibytes(fleet: &Fleet, process: &str) -> f64 {
    let mut ps = Command::new("ps");
    ps.args([
        "-o",
        "rss=",
        "-p",
        &fleet.process(process).pid().to_string(),
    ]);
    run(ps).await.stdout.trim().parse::<f64>().unwrap() / 1024.0
}

/// The most that a process has had resident. It needs Linux.
pub fn peak_mebibytes(fleet: &Fleet, process: &str) -> f64 {
    let status =
        fs::read_to_string(format!("/proc/{}/status", fleet.process(process).pid())).unwrap();
    let (_, peak) = status.split_once("VmHWM:").unwrap();
    peak.split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

/// The sum of a process's series of the metric `name`.
pub async fn metric(fleet: &Fleet, process: &str, name: &str) -> f64 {
    let address = fleet.address_of(process, "http").await;
    let (_, page) = http::get(address, "/metrics", None).await.unwrap();
    let values: Vec<f64> = (page.lines())
        .filter(|line| line.split(['{', ' ']).next() == Some(name))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect();
    assert!(!values.is_empty(), "{process} serves no {name}");
    values.iter().sum()
}

/// The processor time that a process has had so far. It needs Linux.
pub fn cpu_seconds(fleet: &Fleet, process: &str) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{}/stat", fleet.process(process).pid())).unwrap();
    let user_and_system = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(11)
        .take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS_PER_SECOND
}

/// The least sample that `percent` of `samples` do not exceed.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}
