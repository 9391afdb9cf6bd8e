//! A worker has so much to do that none of its engine's threads is free.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::Duration,
};

use fleetward_api::v1::WorkerState;
use fleetward_driver::{
    Context, Desired, Driver, GroupKind, Halt, Health, Instance, KindInfo, Readiness, Record,
};
use fleetward_jaeger::Jaeger;
use jiff::Timestamp;
use serde_json::Value;

use super::{INSTANCES, run_worker, settled};
use crate::support::{Fleet, log_level, until};

static IS_SLOW: AtomicBool = AtomicBool::new(false);
static BLOCKED_THREADS: AtomicUsize = AtomicUsize::new(0);

/// The Jaeger driver, but a decision keeps its thread for as long as [`IS_SLOW`] is set.
struct Slow(Jaeger);

impl Driver for Slow {
    fn info(&self) -> KindInfo {
        self.0.info()
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        BLOCKED_THREADS.fetch_add(IS_SLOW.load(Ordering::SeqCst).into(), Ordering::SeqCst);
        while IS_SLOW.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.0.reconcile(context)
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

#[tokio::test]
async fn a_busy_workers_heartbeats_do_not_queue_behind_its_work() {
    let fleet = Fleet::start(&["east"], 1).await;
    let scenario = async {
        let space = settled(&fleet, &["busy", "w1"]).await;
        let before = Fleet::ledger(&fleet.members[0]).await;
        IS_SLOW.store(true, Ordering::SeqCst);
        for n in 0..INSTANCES {
            space
                .jaeger(&format!("app{n:02}"), &log_level("edited"))
                .await;
        }
        let blocked = async || BLOCKED_THREADS.load(Ordering::SeqCst);
        until("the worker is stuck", blocked, |threads| *threads > 0).await;
        // Well past the worker timeout. The fault's length is the scenario.
        tokio::time::sleep(Duration::from_secs(5)).await;
        let busy = fleet.workers().await.remove(0);
        IS_SLOW.store(false, Ordering::SeqCst);

        assert_eq!((&*busy.name, busy.state()), ("busy", WorkerState::Ready));
        for n in 0..INSTANCES {
            space.until_ready(&format!("app{n:02}")).await;
        }
        assert_eq!(Fleet::ledger(&fleet.members[0]).await, before);
    };
    let version = env!("CARGO_PKG_VERSION");
    tokio::select! {
        ended = run_worker(&fleet, "busy", version, Slow(Jaeger::default())) => panic!("{ended:?}"),
        () = scenario => {}
    }
}
