//! How long new instances take to become ready. They are created first, and the clock starts when
//! the worker is given its slots.

use std::collections::BTreeMap;

use fleetward_sandbox::AuditEntry;
use jiff::Timestamp;
use tokio::time::sleep;

use crate::{
    bare::{self, Finish},
    common::print_table,
    rig::{
        Rig, SETTLING, WORKER, cpu_seconds, peak_mebibytes, resident_mebibytes, seconds_of,
        until_ready,
    },
    support::audit::account,
    workload::{Workload, resource_of},
};

pub async fn against_bare_client(count: usize) {
    let mut rows = Vec::new();
    for workload in Workload::ALL {
        let mut rig = Rig::start(None).await;
        rig.create(workload, 0..count).await;
        let writes = rig.converge(count).await;
        let (ours, cpu) = (seconds_of(&writes), cpu_seconds(&rig.fleet, WORKER));
        let finish = Finish::of(&rig, workload).await;
        drop(rig);

        let concurrency = bare::best_concurrency(workload, count, &finish).await;
        let rig = bare::without_hub().await;
        let limit = bare::install(&rig, workload, 0..count, &finish, concurrency).await;
        rows.push([
            workload.kind().into(),
            format!("{ours:.1} s"),
            format!("{limit:.1} s, {concurrency} at once"),
            format!("{:.2}", ours / limit),
            format!("{cpu:.1} s"),
            writes_per_instance(workload, &writes, count),
        ]);
    }
    print_table(
        &format!("{count} new instances become ready."),
        [
            "Kind",
            "Fleetward",
            "Bare client",
            "Ratio",
            "Worker's CPU",
            "Writes for each instance",
        ],
        &rows,
    );
}

/// The same for sets, with a clock that starts before the hub and the worker do.
pub async fn from_start(count: usize) {
    let (workload, mut rig) = (Workload::Set, bare::without_hub().await);
    rig.create(workload, 0..count).await;
    let start = Timestamp::now();
    rig.fleet.start_hub(&[]);
    rig.fleet.start_worker(WORKER);
    until_ready(&rig.fleet, count).await;
    let writes = rig.writes_since(start);
    let since_start = |time: Option<Timestamp>| time.unwrap().duration_since(start).as_secs_f64();
    let ours = since_start(writes.iter().map(|it| it.completed).max());
    let first = since_start(
        writes
            .iter()
            .find(|it| account(it).is_some())
            .map(|it| it.received),
    );
    let [hub, worker] = ["hub", WORKER].map(|it| peak_mebibytes(&rig.fleet, it));
    let finish = Finish::of(&rig, workload).await;
    drop(rig);

    let concurrency = bare::best_concurrency(workload, count, &finish).await;
    let rig = bare::without_hub().await;
    let limit = bare::install(&rig, workload, 0..count, &finish, concurrency).await;
    let rows = [
        ["Until the worker's first write", &format!("{first:.2} s")],
        ["Until all are ready", &format!("{ours:.1} s")],
        [
            "The bare client",
            &format!("{limit:.1} s, {concurrency} at once"),
        ],
        ["Ratio", &format!("{:.2}", ours / limit)],
        [
            "Memory at the peak",
            &format!("{hub:.1} MiB for the hub, {worker:.1} MiB for the worker"),
        ],
    ];
    let caption = format!("{count} sets exist before the hub and the worker start.");
    print_table(
        &caption,
        ["What", "Measured"],
        &rows.map(|row| row.map(String::from)),
    );
}

fn writes_per_instance(workload: Workload, writes: &[AuditEntry], count: usize) -> String {
    let own = resource_of(&workload.instance(0)).plural;
    let mut targets = BTreeMap::<_, usize>::new();
    for write in writes.iter().filter(|write| account(write).is_some()) {
        let target = match &*write.resource {
            "events" => "Events",
            resource if resource == own => "to the instance",
            _ => "to children",
        };
        *targets.entry(target).or_default() += 1;
    }
    let each = |(target, writes)| format!("{:.1} {target}", writes as f64 / count as f64);
    let counts: Vec<_> = targets.into_iter().rev().map(each).collect();
    counts.join(", ")
}

pub async fn growth(few: usize, many: usize) {
    let (small, large) = (Run::of(few).await, Run::of(many).await);
    let row = |what: &str, unit: &str, figure: fn(&Run) -> f64| {
        let (small, large) = (figure(&small), figure(&large));
        [
            what.into(),
            format!("{small:.1} {unit}"),
            format!("{large:.1} {unit}"),
            format!("{:.1} times", large / small),
        ]
    };
    let each = (large.mebibytes - small.mebibytes) * 1024.0 / (many - few) as f64;
    print_table(
        &format!("More Jaegers on one worker. Each further one takes {each:.1} KiB."),
        ["What", &few.to_string(), &many.to_string(), "Growth"],
        &[
            row("Until all are ready", "s", |run| run.seconds),
            row("The bare client", "s", |run| run.bare_seconds),
            row("Worker's CPU", "s", |run| run.cpu_seconds),
            row("Worker's memory", "MiB", |run| run.mebibytes),
        ],
    );
}

struct Run {
    seconds: f64,
    bare_seconds: f64,
    cpu_seconds: f64,
    mebibytes: f64,
}

impl Run {
    async fn of(count: usize) -> Self {
        let workload = Workload::Jaeger;
        let mut rig = Rig::start(None).await;
        rig.create(workload, 0..count).await;
        let seconds = seconds_of(&rig.converge(count).await);
        let cpu_seconds = cpu_seconds(&rig.fleet, WORKER);
        sleep(SETTLING).await;
        let mebibytes = resident_mebibytes(&rig.fleet, WORKER).await;
        let finish = Finish::of(&rig, workload).await;
        drop(rig);

        let rig = bare::without_hub().await;
        let bare = bare::install(&rig, workload, 0..count, &finish, bare::USUAL_CONCURRENCY);
        Self {
            seconds,
            bare_seconds: bare.await,
            cpu_seconds,
            mebibytes,
        }
    }
}
