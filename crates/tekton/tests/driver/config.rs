//! What a `TektonConfig` makes.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Made, cluster};

#[test]
fn a_profile_chooses_the_components_and_each_gets_its_section() {
    let names = |spec: Value| {
        let made = Made::of("TektonConfig", spec).0;
        let components = made
            .iter()
            .filter(|it| it["spec"]["targetNamespace"] == "ci");
        components
            .map(|it| it["metadata"]["name"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(names(json!({ "profile": "lite" })), "pipeline");
    assert_eq!(names(json!({})), "pipeline trigger chain result");
    assert_eq!(
        names(json!({ "profile": "all", "chain": { "disabled": true } })),
        "pipeline trigger dashboard result"
    );

    let mut cluster = cluster(
        "TektonConfig",
        json!({ "config": { "priorityClassName": "high" }, "trigger": { "enable-api-fields": "alpha" } }),
    );
    cluster.edit(&json!({ "metadata": { "annotations": { "fleetward.io/versions": "pipeline=1.2.0, triggers=v0.32.0" } } }));
    let made = Made::by(&mut cluster);
    let trigger = made.get("TektonTrigger", "trigger");
    assert_eq!(
        trigger["metadata"]["annotations"],
        json!({ "fleetward.io/versions": "trigger=0.32.0" })
    );
    assert_eq!(
        trigger["spec"],
        json!({ "targetNamespace": "ci", "config": { "priorityClassName": "high" }, "enable-api-fields": "alpha", "disabled": false })
    );
}

#[test]
fn each_network_policy_goes_to_one_component() {
    let made = Made::of(
        "TektonConfig",
        json!({ "networkPolicy": { "policies": { "own": {}, "triggers-webhook": {} } } }),
    );
    let policies = |kind| &made.all(kind).next().unwrap()["spec"]["networkPolicy"]["policies"];
    assert_eq!(
        ["TektonPipeline", "TektonTrigger", "TektonChain"].map(policies),
        [
            &json!({ "own": {} }),
            &json!({ "triggers-webhook": {} }),
            &json!({})
        ]
    );
}

#[test]
fn what_is_not_installed_is_named() {
    let message = |spec| {
        let mut cluster = cluster("TektonConfig", spec);
        cluster.reconcile().unwrap();
        cluster.readiness().message.clone()
    };
    assert_eq!(
        message(json!({ "hub": { "options": {} }, "addon": {}, "platforms": { "openshift": {} } })),
        ""
    );
    assert_eq!(
        message(
            json!({ "profile": "all", "tektonpruner": { "disabled": false }, "pipeline": { "later": 1 } })
        ),
        "spec.platforms.kubernetes.pipelinesAsCode: Fleetward does not install Pipelines as Code; \
         spec.tektonpruner: Fleetward does not install the event-based pruner; Fleetward does not know spec.pipeline.later"
    );
}

fn job_container(cron_job: &Value) -> &Value {
    &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]
}

#[test]
fn namespaces_change_their_pruning_and_one_that_is_unclear_keeps_its_runs() {
    let mut cluster = cluster(
        "TektonConfig",
        json!({ "pruner": { "schedule": "0 8 * * *", "keep": 3 } }),
    );
    for (name, annotations) in [
        ("kube-system", json!({})),
        ("skipped", json!({ "skip": " True" })),
        (
            "hourly",
            json!({ "schedule": "@hourly", "resources": "TR, pipelineruns", "prune-per-resource": "true" }),
        ),
        (
            "recent",
            json!({ "strategy": "keep-since", "keep-since": "60" }),
        ),
        ("hostile", json!({ "keep": "1 --all" })),
        ("unclear", json!({ "strategy": "keep-since" })),
    ] {
        let annotations = annotations.as_object().unwrap().iter();
        let annotations: Value = annotations
            .map(|(key, it)| (format!("operator.tekton.dev/prune.{key}"), it.clone()))
            .collect();
        let metadata = json!({ "name": name, "annotations": annotations });
        cluster
            .provide(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }))
            .unwrap();
    }
    cluster.reconcile().unwrap();
    let made = Made::by(&mut cluster);
    let found: Vec<_> = made
        .all("CronJob")
        .map(|it| json!([it["spec"]["schedule"], job_container(it)["args"]]))
        .collect();
    assert_eq!(
        found,
        [
            json!([
                "0 8 * * *",
                [
                    "ci;--keep=3;pipelinerun;false",
                    "recent;--keep-since=60;pipelinerun;false"
                ]
            ]),
            json!(["@hourly", ["hourly;--keep=3;pipelinerun,taskrun;true"]]),
        ]
    );
    let warnings = &cluster.readiness().warnings;
    assert!(
        matches!(&warnings[..], [a, b] if a.message.contains("hostile") && b.message.contains("unclear")),
        "{warnings:?}"
    );
}

#[test]
fn the_pruners_script_goes_on_after_a_failure_and_then_reports_it() {
    let mut cluster = cluster(
        "TektonConfig",
        json!({ "pruner": { "schedule": "@daily" } }),
    );
    cluster.reconcile().unwrap();
    let made = Made::by(&mut cluster);
    let script = job_container(made.all("CronJob").next().unwrap())["command"][2]
        .as_str()
        .unwrap();
    let tkn = r#"tkn() { case "$*" in "task list"*) echo 'a *' ;; *=broken*) return 1 ;; *) echo "ran $*" ;; esac; }"#;
    let output = Command::new("sh")
        .args(["-c", &format!("{tkn}\n{script}"), "prune"])
        .args([
            "broken;--keep=1;taskrun;false",
            "one;--keep=3,--keep-since=9;pipelinerun;false",
            "two;--keep=2;taskrun;true",
        ])
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        printed
            .lines()
            .filter_map(|it| it.strip_prefix("ran "))
            .collect::<Vec<_>>(),
        [
            "pipelinerun delete --keep=3 --keep-since=9 --namespace=one --force",
            "taskrun delete --task=a --keep=2 --namespace=two --force",
            "taskrun delete --task=* --keep=2 --namespace=two --force",
        ]
    );
    assert_eq!(output.status.code(), Some(1));
}
