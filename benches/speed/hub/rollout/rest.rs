//! What the hub writes and uses while nothing changes.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use tokio::time::sleep;

use super::home::Home;
use crate::{
    hub::{HUB, Simulation},
    rig::{SETTLING, cpu_seconds, resident_mebibytes},
};

/// Long enough for every cluster to be checked, and for a status that the hub holds back.
pub const PERIOD: Duration = Duration::from_mins(1);

pub struct Rest {
    /// The resource of each write.
    home_writes: Vec<String>,
    /// The same, for all members together.
    member_writes: Vec<String>,
    percent_of_core: f64,
    mebibytes: f64,
}

impl Rest {
    pub const HEADER: [&str; 5] = [
        "Settled rollouts",
        "Writes to the home",
        "Writes to members",
        "CPU",
        "Memory",
    ];

    pub async fn measure(simulation: &Simulation, home: &Home) -> Self {
        let (fleet, journal) = (&simulation.fleet, &simulation.clusters.journal);
        sleep(SETTLING).await;
        journal.take();
        let (start, cpu) = (Timestamp::now(), cpu_seconds(fleet, HUB));
        sleep(PERIOD).await;
        let cpu = cpu_seconds(fleet, HUB) - cpu;
        let member_writes = journal.take().writes;
        let (earlier, home_writes): (Vec<_>, Vec<_>) =
            (home.hub_writes().into_iter()).partition(|it| it.received < start);
        assert!(!earlier.is_empty(), "the audit log does not show the hub");
        Self {
            home_writes: home_writes.into_iter().map(|it| it.resource).collect(),
            member_writes: member_writes.into_iter().map(|it| it.resource).collect(),
            percent_of_core: cpu / PERIOD.as_secs_f64() * 100.0,
            mebibytes: resident_mebibytes(fleet, HUB).await,
        }
    }

    pub fn row(&self, title: String) -> [String; 5] {
        [
            title,
            tally(&self.home_writes),
            tally(&self.member_writes),
            format!("{:.1}% of a core", self.percent_of_core),
            format!("{:.0} MiB", self.mebibytes),
        ]
    }
}

/// Such as `0`, or `3 (configmaps: 2, token: 1)`.
fn tally(resources: &[String]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for resource in resources {
        *counts.entry(resource).or_default() += 1;
    }
    let parts: Vec<_> = counts.iter().map(|(it, n)| format!("{it}: {n}")).collect();
    match resources.len() {
        0 => "0".into(),
        total => format!("{total} ({})", parts.join(", ")),
    }
}
