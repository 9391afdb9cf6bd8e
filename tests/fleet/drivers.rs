//! The engine under a driver of the tests' own, for what Jaeger does not exercise: a cluster-scoped
//! owner, children that garbage collection would miss, and a panic. The hub and the worker run in
//! this process, and have never heard of the driver.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use fleetward_api::v1::State;
use fleetward_cluster::kubeconfig::Source;
use fleetward_driver::{
    Child, Condition, Context, Desired, Driver, Drivers, GroupKind, Halt, Instance, KindInfo, Link,
    Policy, Prune, Readiness, Record, Removal, Resource, Stage, rule,
};
use fleetward_hub::Hub;
use fleetward_jaeger::Jaeger;
use fleetward_sandbox::ApiProxy;
use fleetward_worker::Worker;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::support::{DEADLINE, Fleet, Member, Space, crd, until};

/// Applies the manifests in its spec.
#[derive(Default)]
struct Bundles {
    /// If set, deciding is slow, and a bundle that `blocks` sets this and holds its thread
    /// until it is cleared.
    gate: Option<Arc<AtomicBool>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    owned: Vec<Value>,
    unowned: Vec<Value>,
    kept: Vec<Value>,
    panic: bool,
    blocks: bool,
}

impl Driver for Bundles {
    fn info(&self) -> KindInfo {
        let resource =
            Resource::cluster_scoped(GroupKind::new("example.test", "Bundle"), "v1", "bundles");
        let permissions = vec![
            rule("", &["configmaps"], &["*"]),
            rule("example.test", &["widgets"], &["*"]),
        ];
        KindInfo::new(
            "bundles",
            resource,
            || vec![crd("Bundle", "Cluster")],
            permissions,
        )
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let spec: Spec = context.instance.spec()?;
        assert!(!spec.panic, "the spec asks for a panic");
        if let Some(gate) = self.gate.as_ref().filter(|_| spec.blocks) {
            gate.store(true, SeqCst);
            let started = Instant::now();
            while gate.load(SeqCst) && started.elapsed() < DEADLINE {
                std::thread::sleep(Duration::from_millis(10));
            }
            gate.store(false, SeqCst);
        }
        let unowned = Policy {
            link: Link::None,
            ..Policy::default()
        };
        let mut children = Vec::new();
        for (manifests, policy) in [
            (spec.owned, Policy::default()),
            (spec.unowned, unowned),
            (
                spec.kept,
                Policy {
                    removal: Removal::Release,
                    ..unowned
                },
            ),
        ] {
            for manifest in manifests {
                children.push(Child::new(manifest)?.with_policy(policy));
            }
        }
        let mut desired = Desired::in_stages(context, vec![Stage::new("all", children)])?;
        desired.prune(context, |_| Prune::DELETE);
        Ok(desired)
    }

    fn status(
        &self,
        instance: &Instance,
        _: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        let mut status = instance.status();
        Condition::ready(readiness, instance.generation()).set(&mut status, now);
        status
    }
}

fn bundle(name: &str, spec: &Value) -> Value {
    json!({ "apiVersion": "example.test/v1", "kind": "Bundle", "metadata": { "name": name }, "spec": spec })
}

fn config_map(space: &Space, name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": space.namespace, "name": name }, "data": { "key": "value" } })
}

async fn until_reason(space: &Space, name: &str, reason: &str) -> Value {
    space
        .until("Bundle", name, |bundle| {
            let ready = &bundle["status"]["conditions"][0];
            ready["reason"] == reason
                && ready["observedGeneration"] == bundle["metadata"]["generation"]
        })
        .await
}

/// The tasks end with the test's runtime.
async fn launch(fleet: &Fleet, bundles: Bundles) {
    let (drivers, version) = (
        Drivers::default().with(Jaeger::default()).with(bundles),
        "0.1.0".to_owned(),
    );
    let hub = Hub::new(fleetward_hub::Config {
        tenants: fleetward_hub::Tenants::default(),
        fleet: "default".into(),
        version: version.clone(),
        sources: Source::Directory(fleet.path("kubeconfigs").into()).into(),
        drivers: drivers.clone(),
        driver_settings: fleetward_driver::DriverSettings::default(),
        manage_existing: false,
        join_token: "token".into(),
        security: fleetward_api::Security::default(),
        worker_timeout: Duration::from_secs(3),
        home: None,
        trusted_namespaces: Vec::new(),
        election: None,
    });
    tokio::spawn(hub.unwrap().run(
        TcpListener::bind(fleet.hub_address()).await.unwrap(),
        CancellationToken::new(),
    ));
    let hub = fleet.hub_address().to_string().parse().unwrap();
    let worker = Worker::new(fleetward_worker::Config {
        helm: None,
        name: "w1".into(),
        version,
        hub,
        join_token: "token".into(),
        security: fleetward_api::Security::default(),
        drivers,
    });
    tokio::spawn(worker.run(
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
        CancellationToken::new(),
    ));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_scoped_owner_keeps_children_anywhere_and_cleans_up_what_the_collector_would_miss()
 {
    let fleet = Fleet::over(vec![Member::pooled("east").await]);
    launch(&fleet, Bundles::default()).await;
    let (one, two) = (
        fleet.members[0].namespace("one").await,
        fleet.members[0].namespace("two").await,
    );
    one.apply(bundle(
        "set",
        &json!({ "owned": [config_map(&one, "owned")] }),
    ))
    .await;
    assert_eq!(
        until_reason(&one, "set", "Ready").await["metadata"]["finalizers"],
        Value::Null
    );

    let spec = json!({ "owned": [config_map(&one, "owned")], "unowned": [config_map(&two, "unowned")], "kept": [config_map(&two, "kept")] });
    one.apply(bundle("set", &spec)).await;
    assert_eq!(
        until_reason(&one, "set", "Ready").await["metadata"]["finalizers"],
        json!(["fleetward.io/cleanup"])
    );
    let order: Vec<String> = fleet.members[0]
        .writes()
        .into_iter()
        .filter(|write| write.subresource.is_empty() && write.succeeded())
        .map(|write| write.name)
        .collect();
    assert!(
        order.iter().rposition(|name| name == "set")
            < order.iter().position(|name| name == "unowned"),
        "{order:?}"
    );
    one.delete_and_await_repair("ConfigMap", "owned").await;
    two.delete_and_await_repair("ConfigMap", "unowned").await;
    assert_eq!(fleet.instances().await.len(), 1);

    one.delete("Bundle", "set").await;
    one.until_gone("Bundle", "set").await;
    assert_eq!(two.get("ConfigMap", "unowned").await, None);
    assert!(two.get("ConfigMap", "kept").await.is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_or_a_kind_that_is_not_served_yet_fails_one_instance_and_only_for_as_long() {
    let fleet = Fleet::over(vec![Member::pooled("east").await]);
    launch(&fleet, Bundles::default()).await;
    let space = fleet.members[0].namespace("late").await;
    let widget = json!({ "apiVersion": "example.test/v1", "kind": "Widget", "metadata": { "namespace": space.namespace, "name": "w" }, "spec": { "size": { "x": 1 } } });
    space
        .apply(bundle("panics", &json!({ "panic": true })))
        .await;
    space
        .apply(bundle("early", &json!({ "owned": [widget] })))
        .await;
    until_reason(&space, "panics", "DriverError").await;
    let early = until_reason(&space, "early", "NotFound").await;
    assert!(
        early["status"]["conditions"][0]["message"]
            .as_str()
            .unwrap()
            .contains("Widget.example.test")
    );

    space.apply(crd("Widget", "Namespaced")).await;
    space.apply(bundle("panics", &json!({}))).await;
    until(
        "both are ready",
        async || fleet.instances().await,
        |all| {
            all.iter()
                .filter(|listed| listed.state() == State::Ready)
                .count()
                == 2
        },
    )
    .await;
    space.delete_and_await_repair("Widget", "w").await;
    space
        .edit("Widget", "w", &json!({ "spec": { "size": { "x": 2 } } }))
        .await;
    space
        .until("Widget", "w", |widget| widget["spec"]["size"]["x"] == 1)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn other_kinds_work_while_a_crd_is_missing_and_its_own_starts_by_itself() {
    let fleet = Fleet::over(vec![Member::pooled("east").await]);
    let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
    fleet.route(0, proxy.address());
    let refusing = proxy.answer(
        |request| request.is_write() && request.path().ends_with("/jaegers.jaegertracing.io"),
        403,
    );
    launch(&fleet, Bundles::default()).await;
    let space = fleet.members[0].namespace("partial").await;
    space.apply(bundle("works", &json!({}))).await;
    until_reason(&space, "works", "Ready").await;
    fleet
        .until_cluster("east", |cluster| {
            cluster.message.contains("jaegers.jaegertracing.io")
        })
        .await;

    drop(refusing);
    space.jaeger("late", &json!({})).await;
    space.until_ready("late").await;
    fleet
        .until_cluster("east", |cluster| cluster.message.is_empty())
        .await;
}

/// The runtime has one thread, which the worker and this test share.
#[tokio::test]
async fn a_slow_decision_holds_up_no_other_instance() {
    let fleet = Fleet::over(vec![Member::pooled("east").await]);
    let gate = Arc::new(AtomicBool::new(false));
    launch(
        &fleet,
        Bundles {
            gate: Some(gate.clone()),
        },
    )
    .await;
    let space = fleet.members[0].space("default");
    space
        .apply(bundle("slow", &json!({ "blocks": true })))
        .await;
    until("it is deciding", async || gate.load(SeqCst), |held| *held).await;

    for (name, spec, reason) in [
        ("quick", json!({}), "Ready"),
        ("panics", json!({ "panic": true }), "DriverError"),
    ] {
        space.apply(bundle(name, &spec)).await;
        until_reason(&space, name, reason).await;
    }
    space.apply(bundle("slow", &json!({}))).await;
    assert!(
        gate.swap(false, SeqCst),
        "the slow decision has ended already"
    );
    until_reason(&space, "slow", "Ready").await;
}
