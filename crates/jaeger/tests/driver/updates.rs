//! What is written, and in which order, when an instance is new or something about it changes.

use fleetward_driver::{
    Context, Desired, Driver, GroupKind, Halt, Health, Instance, KindInfo, Readiness, Record, State,
};
use fleetward_jaeger::Jaeger;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::rig::{Rig, manifest, production, starting};

const ALL_IN_ONE: &str = "Deployment/traces";
const COLLECTOR: &str = "Deployment/traces-collector";
const QUERY: &str = "Deployment/traces-query";
const SERVICES: [&str; 3] = [
    "Service/traces-collector",
    "Service/traces-collector-headless",
    "Service/traces-query",
];

fn backends(rig: &Rig) -> Vec<String> {
    SERVICES
        .iter()
        .flat_map(|service| rig.backends(service))
        .collect()
}

fn secret(password: &str) -> Value {
    let metadata = json!({ "namespace": "shop", "name": "login" });
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": { "ES_PASSWORD": password } })
}

fn with_secret() -> Value {
    production(
        json!({ "agent": { "strategy": "DaemonSet" }, "storage": { "secretName": "login" } }),
    )
}

#[test]
fn a_new_instance_gets_every_child_without_waiting_for_its_pods() {
    for spec in [
        json!({}),
        production(json!({ "agent": { "strategy": "DaemonSet" } })),
    ] {
        let mut rig = Rig::new(spec.clone());
        for deployment in [ALL_IN_ONE, COLLECTOR, QUERY] {
            rig.set_health(deployment, starting());
        }
        rig.reconcile();
        assert_eq!(rig.0.readiness().state, State::Progressing);
        assert_eq!(rig.names(), Rig::running(spec).names());
    }
}

#[test]
fn a_new_strategy_gets_ready_then_takes_the_services_then_the_old_goes() {
    let mut rig = Rig::running(json!({}));
    rig.set_health(QUERY, starting());
    rig.edit(production(json!({})));
    assert!(rig.has(COLLECTOR) && rig.has(QUERY));
    assert_eq!(backends(&rig), [ALL_IN_ONE; 3]);

    rig.set_health(QUERY, Health::Healthy);
    let writes = rig.reconcile();
    assert_eq!(
        writes[..3],
        SERVICES.map(|service| format!("update {service}"))
    );
    assert_eq!(
        writes[3..],
        ["delete Service/traces-agent", "delete Deployment/traces"]
    );
    assert_eq!(backends(&rig), [COLLECTOR, COLLECTOR, QUERY]);

    rig.set_health(ALL_IN_ONE, starting());
    rig.edit(json!({}));
    assert_eq!(backends(&rig), [COLLECTOR, COLLECTOR, QUERY]);
    rig.set_health(ALL_IN_ONE, Health::Healthy);
    rig.reconcile();
    assert_eq!(backends(&rig), [ALL_IN_ONE; 3]);
    assert!(!rig.has(COLLECTOR) && !rig.has(QUERY));
}

#[test]
fn the_old_strategy_keeps_serving_if_the_new_one_fails() {
    let mut rig = Rig::running(json!({}));
    rig.set_health(COLLECTOR, Health::Failed("it crashes".into()));
    rig.edit(production(json!({})));
    assert_eq!(
        rig.0.readiness().message,
        "Deployment shop/traces-collector: it crashes"
    );
    rig.remove(SERVICES[0]);
    assert_eq!(rig.reconcile(), ["create Service/traces-collector"]);
    assert_eq!(backends(&rig), [ALL_IN_ONE; 3]);
}

#[test]
fn a_new_label_reaches_the_pods_and_no_selector() {
    let mut rig = Rig::running(json!({}));
    let selector = rig.get(ALL_IN_ONE)["spec"]["selector"].clone();
    assert_eq!(
        rig.edit(json!({ "labels": { "team": "a" } })),
        ["update Deployment/traces", "update Ingress/traces-query"]
    );
    assert_eq!(rig.get(ALL_IN_ONE)["spec"]["selector"], selector);
    assert_eq!(rig.template(ALL_IN_ONE)["metadata"]["labels"]["team"], "a");
}

/// The driver, in a cluster where each Deployment turns out to select on a user's label too, as
/// the operator's do.
struct WiderSelectors(Jaeger);

impl Driver for WiderSelectors {
    fn info(&self) -> KindInfo {
        self.0.info()
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        self.0.reconcile(context)
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        let mut child = child.clone();
        if kind.kind == "Deployment" {
            child["spec"]["selector"]["matchLabels"]["team"] = "old".into();
        }
        self.0.observe(kind, &child)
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

#[test]
fn a_live_selector_is_kept_with_its_labels_on_the_pods() {
    let instance = manifest("traces", json!({ "labels": { "team": "new" } }));
    let rig = Rig::of(WiderSelectors(Jaeger::default()), instance).reconciled();
    let deployment = rig.get(ALL_IN_ONE);
    assert_eq!(deployment["metadata"]["labels"]["team"], "new");
    assert_eq!(deployment["spec"]["selector"]["matchLabels"]["team"], "old");
    assert_eq!(
        rig.template(ALL_IN_ONE)["metadata"]["labels"]["team"],
        "old"
    );
    assert_eq!(backends(&rig), [ALL_IN_ONE; 3]);
}

#[test]
fn what_is_turned_off_is_pruned() {
    let mut rig = Rig::running(production(json!({ "agent": { "strategy": "DaemonSet" } })));
    let writes = rig.edit(production(json!({
        "collector": { "autoscale": false },
        "ingress": { "enabled": false },
        "storage": { "esIndexCleaner": { "enabled": false }, "dependencies": { "schedule": "0 3 * * *" } },
    })));
    let expected = [
        "update CronJob/traces-spark-dependencies",
        "delete DaemonSet/traces-agent-daemonset",
        "delete HorizontalPodAutoscaler/traces-collector",
        "delete CronJob/traces-es-index-cleaner",
        "delete Ingress/traces-query",
    ];
    assert_eq!(writes, expected);
}

#[test]
fn a_new_password_rolls_the_deployments_that_use_it_once() {
    let mut rig = Rig::new(with_secret());
    rig.0.provide(&secret("b2xk")).unwrap();
    rig.reconcile();

    let mut relabelled = secret("b2xk");
    relabelled["metadata"]["labels"] = json!({ "audited": "yes" });
    rig.0.provide(&relabelled).unwrap();
    assert_eq!(rig.reconcile(), [""; 0]);

    rig.0.provide(&secret("bmV3")).unwrap();
    assert_eq!(
        rig.reconcile(),
        [
            "update Deployment/traces-collector",
            "update Deployment/traces-query"
        ]
    );
    assert_eq!(rig.reconcile(), [""; 0]);
}

#[test]
fn instances_store_different_digests_of_one_password_and_never_the_password() {
    let templates = ["uid-1", "uid-2"].map(|uid| {
        let mut instance = manifest("traces", with_secret());
        instance["metadata"]["uid"] = uid.into();
        let mut rig = Rig::of(Jaeger::default(), instance);
        rig.0.provide(&secret("aHVudGVyMg==")).unwrap();
        rig.reconcile();
        assert!(
            !format!("{:?}{}", rig.0.children(), rig.0.instance().json()).contains("aHVudGVyMg")
        );
        rig.template(QUERY).clone()
    });
    assert_ne!(templates[0], templates[1]);
}

#[test]
fn losing_the_secret_restarts_nothing() {
    let mut rig = Rig::new(with_secret());
    rig.0.provide(&secret("b2xk")).unwrap();
    rig.reconcile();
    // The in-memory cluster cannot take an input away, but the live digest is kept for any absent
    // Secret.
    let annotations = rig.template(QUERY)["metadata"]["annotations"].clone();
    rig.edit(production(json!({ "storage": { "secretName": "absent" } })));
    assert_eq!(rig.template(QUERY)["metadata"]["annotations"], annotations);
}

#[test]
fn new_sampling_rolls_the_collector_unless_it_reloads_the_file() {
    const CONFIG_MAP: &str = "update ConfigMap/traces-sampling-configuration";
    let sampling =
        json!({ "options": { "default_strategy": { "type": "probabilistic", "param": 0.5 } } });
    for (options, expected) in [
        (
            json!({}),
            &[CONFIG_MAP, "update Deployment/traces-collector"][..],
        ),
        (
            json!({ "sampling.strategies-reload-interval": "30s" }),
            &[CONFIG_MAP],
        ),
    ] {
        let collector = json!({ "options": options });
        let mut rig = Rig::running(production(json!({ "collector": collector })));
        assert_eq!(
            rig.edit(production(
                json!({ "collector": collector, "sampling": sampling })
            )),
            expected
        );
    }
}
