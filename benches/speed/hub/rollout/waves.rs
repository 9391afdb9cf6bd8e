//! Takes one revision through its waves, and times the gaps between them.

use std::time::Duration;

use fleetward_model::NAMESPACE;
use fleetward_rollout::SET;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::home::Home;
use crate::{
    hub::{Simulation, clusters, journal::Entries},
    rig::percentile,
    support::objects::{config_map, deployment},
};

/// A cluster's wave is the last digit of its number.
pub const COUNT: usize = 10;

/// The hub's `--cluster-labels`.
pub fn labels() -> String {
    let entry =
        |wave| json!({ "name": format!("*{wave}"), "labels": { "wave": format!("w{wave}") } });
    json!({ "clusters": (0..COUNT).map(entry).collect::<Vec<_>>() }).to_string()
}

/// It names the cluster, so that no two can share a rendering.
fn spec(name: &str, revision: i64) -> Value {
    let wave = |wave| json!({ "name": format!("w{wave}"), "clusters": format!("wave=w{wave}") });
    let settings =
        json!({ "release": "${values.tag} in ${cluster.name}", "level": "${values.level}" });
    json!({
        "clusters": "*",
        "values": { "tag": format!("v{revision}"), "level": "info" },
        "overrides": [{ "clusters": "wave=w0", "values": { "level": "debug" } }],
        "resources": [config_map(name, &settings), deployment(name, "${values.tag}", &[])],
        "waves": (0..COUNT).map(wave).collect::<Vec<_>>(),
    })
}

/// One that has reached every cluster.
pub struct Revision {
    gaps: Vec<Duration>,
    /// From the request that declares it until the status says `Complete`.
    duration: Duration,
    home_writes: usize,
    state_bytes: usize,
    status_bytes: usize,
}

impl Revision {
    pub const HEADER: [&str; 8] = [
        "Revisions",
        "Gaps",
        "Median gap",
        "Longest gap",
        "A whole revision",
        "Its writes to the home",
        "State's Secret",
        "Status",
    ];

    /// Declares revision `number` of the rollout `name`. No other may be under way.
    pub async fn roll_out(simulation: &Simulation, home: &Home, name: &str, number: i64) -> Self {
        let fleet = &simulation.clusters;
        fleet.journal.take();
        let (earlier_writes, started) = (home.hub_writes().len(), Instant::now());
        let status = home.complete(name, &spec(name, number)).await;
        let (duration, entries) = (started.elapsed(), fleet.journal.take());

        // A rollout may skip clusters and still complete, which would flatter it.
        for cluster in 0..fleet.count() {
            let set = fleet.lock(cluster).sets.get(NAMESPACE, name);
            let release = format!("\"v{number} in {}\"", clusters::name(cluster));
            let has_it = set.is_ok_and(|it| it.spec.contains(&release));
            assert!(has_it, "{name} did not deliver {release}");
        }
        let ready_at = first_reports(&entries, fleet.count(), name, number);
        let gap = |wave| gap_before(wave, &ready_at, &entries);
        Self {
            gaps: (1..COUNT).map(gap).collect(),
            duration,
            home_writes: home.hub_writes().len() - earlier_writes,
            state_bytes: home.state_bytes(name).await,
            status_bytes: status.to_string().len(),
        }
    }

    /// The gaps of all `revisions` together, and the median of each other figure.
    pub fn row(title: String, revisions: &[Self]) -> [String; 8] {
        let gaps = revisions.iter().flat_map(|it| &it.gaps);
        let gaps: Vec<_> = gaps.map(|it| it.as_secs_f64() * 1000.0).collect();
        let median =
            |of: fn(&Self) -> f64| percentile(&revisions.iter().map(of).collect::<Vec<_>>(), 50);
        [
            title,
            gaps.len().to_string(),
            format!("{:.1} ms", percentile(&gaps, 50)),
            format!("{:.1} ms", percentile(&gaps, 100)),
            format!("{:.2} s", median(|it| it.duration.as_secs_f64())),
            format!("{:.0}", median(|it| it.home_writes as f64)),
            format!("{:.1} KiB", median(|it| it.state_bytes as f64) / 1024.0),
            format!("{:.1} KiB", median(|it| it.status_bytes as f64) / 1024.0),
        ]
    }
}

/// When each cluster first reported `generation` of `set`. A handover repeats a report, and going
/// by that would shorten the gap.
fn first_reports(entries: &Entries, clusters: usize, set: &str, generation: i64) -> Vec<Instant> {
    let mut first = vec![None; clusters];
    for report in &entries.reports {
        if report.set == set && report.generation == generation {
            first[report.cluster].get_or_insert(report.sent);
        }
    }
    let first: Option<_> = first.into_iter().collect();
    first.expect("every cluster has reported a complete revision")
}

/// From the last report of the wave before `wave` to the first write of `wave`.
fn gap_before(wave: usize, ready_at: &[Instant], entries: &Entries) -> Duration {
    let last_report = ready_at.iter().skip(wave - 1).step_by(COUNT).max();
    let first_write = (entries.writes.iter())
        .filter(|it| it.resource == *SET.plural && it.cluster % COUNT == wave)
        .map(|it| it.arrived)
        .min();
    let gap = first_write
        .unwrap()
        .checked_duration_since(*last_report.unwrap());
    gap.unwrap_or_else(|| panic!("wave {wave} began before the one before it was healthy"))
}
