//! Rollouts through the real hub and a real home, to a simulated fleet.

mod home;
mod rest;
mod waves;

use std::fs;

use tempfile::tempdir;

use self::{home::Home, rest::Rest, waves::Revision};
use super::Simulation;
use crate::{
    common::{print_table, setting},
    rig::until_ready,
};

/// The rollout whose revisions are timed.
const TIMED: &str = "app-0";
/// With the first install, they more than fill its history.
const UPDATES: i64 = 10;

pub async fn measure(clusters: usize) {
    let rollouts = setting("FLEETWARD_BENCH_ROLLOUTS", 100);
    assert!(clusters >= waves::COUNT, "each wave needs a cluster");
    let (home, dir) = (Home::start().await, tempdir().unwrap());
    let file = |name: &str, text: String| {
        let path = dir.path().join(name);
        fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let flags = [
        "--home-kubeconfig",
        &file("home.yaml", home.kubeconfig()),
        "--cluster-labels",
        &file("labels.yaml", waves::labels()),
    ];
    let simulation = Simulation::start(clusters, &flags).await;
    let without = Rest::measure(&simulation, &home).await;

    let roll_out =
        async |name: &str, number| Revision::roll_out(&simulation, &home, name, number).await;
    let install = roll_out(TIMED, 1).await;
    let mut updates = Vec::new();
    for number in 2..=1 + UPDATES {
        updates.push(roll_out(TIMED, number).await);
    }
    for other in 1..rollouts {
        roll_out(&format!("app-{other}"), 1).await;
    }
    until_ready(
        &simulation.fleet,
        simulation.instances + rollouts * clusters,
    )
    .await;
    let with = Rest::measure(&simulation, &home).await;
    let crowded = roll_out(TIMED, 2 + UPDATES).await;

    print_table(
        &format!(
            "A rollout to {clusters} simulated clusters in {} waves. A gap lasts from one wave's last report to the next one's first write.",
            waves::COUNT
        ),
        Revision::HEADER,
        &[
            Revision::row("The first install".into(), &[install]),
            Revision::row(format!("{UPDATES} updates"), &updates),
            Revision::row(
                format!("An update beside {} settled rollouts", rollouts - 1),
                &[crowded],
            ),
        ],
    );
    print_table(
        &format!(
            "The hub at rest for {} s, with {} other instances.",
            rest::PERIOD.as_secs(),
            simulation.instances
        ),
        Rest::HEADER,
        &[
            without.row("None".into()),
            with.row(format!("{rollouts}, each in {clusters} clusters")),
        ],
    );
}
