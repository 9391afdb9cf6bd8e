//! Specs that fit in an API server, and whose parts multiply.

use std::{env, process::Command};

use fleetward_driver::Secrets;
use serde_json::{Value, json};

use crate::{
    rig::{Rig, driver, manifest, production},
    sidecars::application,
};

const CAPPED: &str = "FLEETWARD_TEST_IS_CAPPED";

/// Runs the test `name` in a process with 1 GiB of memory and 60 s of the processor.
fn under_caps(name: &str, test: fn()) {
    if env::var_os(CAPPED).is_some() {
        return test();
    }
    let output = Command::new("sh")
        .args([
            "-c",
            r#"ulimit -v 1048576 && ulimit -t 60 && exec "$@""#,
            "sh",
        ])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &format!("size::{name}")])
        .env(CAPPED, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{output:?}");
}

fn map(count: usize, value: &Value) -> Value {
    (0..count)
        .map(|n| (format!("k{n}"), value.clone()))
        .collect()
}

fn list(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

fn options(options: &Value) -> Value {
    json!({ "allInOne": { "options": options } })
}

#[test]
fn a_spec_whose_parts_multiply_is_refused_by_name() {
    under_caps("a_spec_whose_parts_multiply_is_refused_by_name", || {
        let long = "n".repeat(100_000);
        let mut hosts = options(&json!({ "query.base-path": long.repeat(5) }));
        hosts["ingress"]["hosts"] = list(9000, |n| format!("h{n}.test").into());
        for (spec, field) in [
            (
                options(&json!({ &long: map(10_000, &json!(1)) })),
                "spec.allInOne.options",
            ),
            (
                options(&json!({ &long: vec![""; 50_000] })),
                "spec.allInOne.options",
            ),
            (
                json!({ "storage": { "options": { &long: map(10_000, &json!(1)) } } }),
                "spec.storage.options",
            ),
            (hosts, "spec.ingress.hosts"),
            (json!({ "volumes": list(450_000, |_| json!({})) }), "spec"),
            (json!({ "labels": map(100_000, &json!("")) }), "spec"),
            (
                json!({ "ui": { "options": { "menu": vec![0; 500_000] } } }),
                "spec",
            ),
        ] {
            let refusal = Rig::new(spec).0.reconcile().unwrap_err();
            assert_eq!(refusal.field, field);
            assert!(refusal.problem.contains("limit"), "{refusal}");
        }
    });
}

#[test]
fn a_spec_within_the_limits_takes_linear_work() {
    under_caps("a_spec_within_the_limits_takes_linear_work", || {
        let long = "n".repeat(700_000);
        for (version, spec) in [
            ("1", options(&json!({ &long: map(10_000, &Value::Null) }))),
            (
                "1",
                json!({ "allInOne": { "config": { &long: map(10_000, &json!(1)) } } }),
            ),
            (
                "2",
                options(&json!({ "query.ui-config": "$(".repeat(200_000) })),
            ),
            (
                "1",
                production(
                    json!({ "tolerations": list(2000, |n| json!({ "key": format!("k{n}") })) }),
                ),
            ),
        ] {
            let mut instance = manifest("traces", spec);
            instance["metadata"]["annotations"] = json!({ "fleetward.io/jaeger-version": version });
            assert!(
                Rig::of(driver(), instance)
                    .reconciled()
                    .has("Service/traces-query")
            );
        }
    });
}

#[test]
fn a_large_sidecar_is_not_copied_for_each_deployment() {
    under_caps("a_large_sidecar_is_not_copied_for_each_deployment", || {
        let mut rig =
            Rig::new(json!({ "agent": { "options": { "log-level": "n".repeat(1_000_000) } } }));
        for n in 0..1000 {
            rig = rig.beside(&application(&format!("app-{n}"), "traces"));
        }
        assert_eq!(rig.0.reconcile().unwrap_err().field, "spec.agent");
    });
}

#[test]
fn hiding_secrets_takes_linear_work() {
    under_caps("hiding_secrets_takes_linear_work", || {
        let mut secrets = Secrets::default();
        let passwords = list(4000, |n| format!("word-{n}-").into());
        let long = format!("{}b", "a".repeat(500_000));
        secrets.find_in(&json!({ "password": passwords, "token": long }));
        let parts = "x(hidden)".repeat(100_000);
        assert_eq!(
            secrets.hide(&format!("{parts} word-7-")),
            format!("{parts} (hidden)")
        );
        assert_eq!(secrets.hide(&"a".repeat(100_000)), "(hidden)");
    });
}
