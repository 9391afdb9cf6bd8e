//! An instance kills each worker that decides for it.

use std::{
    cell::Cell,
    env,
    process::{self, Command},
    time::Duration,
};

use fleetward_api::v1::{self, State};
use fleetward_driver::{
    Context, Desired, Driver, Drivers, GroupKind, Halt, Health, Instance, KindInfo, Readiness,
    Record,
};
use fleetward_jaeger::Jaeger;
use fleetward_sandbox::process::{Guarded, Signal};
use fleetward_worker::Worker;
use jiff::Timestamp;
use serde_json::Value;
use tokio::{net::TcpListener, sync::Notify};
use tokio_util::sync::CancellationToken;

use crate::support::{Fleet, Member, Space, log_level, until};

/// Makes a run of the test binary a worker, of the hub at this address.
const HUB: &str = "FRAGILE_WORKER_OF";
const DEATH: i32 = 86;

/// The Jaeger driver, but the log level `fatal` ends the process at once, and `lingering` soon.
struct Fragile(Jaeger);

impl Driver for Fragile {
    fn info(&self) -> KindInfo {
        self.0.info()
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let spec: Value = context.instance.spec()?;
        match spec["allInOne"]["options"]["log-level"].as_str() {
            Some("fatal") => {}
            Some("lingering") => std::thread::sleep(Duration::from_secs(2)),
            _ => return self.0.reconcile(context),
        }
        process::exit(DEATH)
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        self.0.observe(kind, child)
    }

    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        self.0.status(instance, record, readiness, now)
    }
}

async fn work_for(hub: &str) {
    let worker = Worker::new(fleetward_worker::Config {
        helm: None,
        name: "fragile".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        hub: hub.parse().unwrap(),
        join_token: "join-token-for-tests".into(),
        security: fleetward_api::Security::default(),
        drivers: Drivers::default().with(Fragile(Jaeger::default())),
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let running = Box::pin(worker.run(listener, CancellationToken::new()));
    running.await.unwrap();
}

/// Starts the worker again whenever it ends, as Kubernetes would.
#[derive(Default)]
struct Supervisor {
    /// How often the driver has ended it.
    deaths: Cell<usize>,
    kill: Notify,
}

impl Supervisor {
    async fn run(&self, hub: String, log: String) {
        let test = std::thread::current().name().unwrap().to_owned();
        loop {
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(["--exact", &test]).env(HUB, &hub);
            let worker = Guarded::spawn(command, &log).unwrap();
            tokio::select! {
                ended = worker.wait() => {
                    assert_eq!(ended.code(), Some(DEATH), "{}", worker.log());
                    self.deaths.update(|deaths| deaths + 1);
                }
                () = self.kill.notified() => worker.signal(Signal::KILL).unwrap(),
            }
        }
    }

    /// Kills the worker from outside, and waits until the next has joined.
    async fn replace(&self, fleet: &Fleet) {
        let incarnations = async || -> Vec<String> {
            let workers = fleet.workers().await.into_iter();
            workers.map(|it| it.incarnation).collect()
        };
        let before = until("it has joined", &incarnations, |it| it.len() == 1).await;
        self.kill.notify_one();
        let is_another = |now: &Vec<String>| now.len() == 1 && *now != before;
        until("another has joined", incarnations, is_another).await;
    }
}

/// Waits until exactly `names` are set aside, and the instances of [`Fleet::populate`] are ready.
async fn until_set_aside(fleet: &Fleet, names: &[&str]) {
    let is_so = |all: &Vec<v1::Instance>| {
        let unready: Vec<_> = all.iter().filter(|it| it.state() != State::Ready).collect();
        all.len() > names.len()
            && unready.iter().map(|it| &it.name).eq(names)
            && unready.iter().all(|it| it.reason == "SetAside")
    };
    until("the rest is ready", async || fleet.instances().await, is_so).await;
}

/// The hub's line on setting `name` aside, the first time.
fn logged(fleet: &Fleet, space: &Space, name: &str) -> String {
    let (logs, instance) = (fleet.logs(), format!("{}/{name} ", space.namespace));
    let mut lines = logs.lines();
    let line = lines.find(|it| it.contains("is set aside") && it.contains(&instance));
    line.unwrap().into()
}

#[tokio::test]
async fn an_instance_that_kills_workers_is_set_aside_and_named_and_no_other_is() {
    if let Ok(hub) = env::var(HUB) {
        return work_for(&hub).await;
    }
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.start_hub(&[]);
    let supervisor = Supervisor::default();
    let supervising = supervisor.run(fleet.hub_address().to_string(), fleet.path("fragile.log"));
    let scenario = async {
        let space = fleet.populate(6).await.remove(0);
        fleet.until_ready_on(6, &["fragile"]).await;

        // A decision that takes a while, as one does that uses up memory, is known from the first death.
        space.jaeger("slow", &log_level("lingering")).await;
        assert!(
            space
                .until_reason("slow", "SetAside")
                .await
                .contains("resync")
        );
        until_set_aside(&fleet, &["slow"]).await;
        assert_eq!(supervisor.deaths.take(), 2);
        assert!(logged(&fleet, &space, "slow").contains("deaths=2"));

        // A new hub learns of it from the worker, and tells the next one.
        fleet.kill("hub").await;
        fleet.start_hub(&[]);
        until_set_aside(&fleet, &["slow"]).await;

        // One that gives no warning is known once it has been inherited.
        space.jaeger("sudden", &log_level("fatal")).await;
        until_set_aside(&fleet, &["slow", "sudden"]).await;
        assert!(supervisor.deaths.take() <= 4);
        logged(&fleet, &space, "sudden");

        for _ in 0..3 {
            supervisor.replace(&fleet).await;
        }
        until_set_aside(&fleet, &["slow", "sudden"]).await;
        assert_eq!(supervisor.deaths.get(), 0);

        let request = v1::ResyncRequest {
            name: "sudden".into(),
            wait: true,
            ..Default::default()
        };
        fleet.client().await.resync(request).await.unwrap();
        until(
            "it is tried",
            async || supervisor.deaths.get(),
            |it| *it > 0,
        )
        .await;
        until_set_aside(&fleet, &["slow", "sudden"]).await;
        assert_eq!(supervisor.deaths.get(), 1);

        space.jaeger("sudden", &log_level("info")).await;
        until_set_aside(&fleet, &["slow"]).await;
    };
    tokio::select! {
        () = supervising => unreachable!(),
        () = Box::pin(scenario) => {}
    }
}
