//! Which plan a change starts, and which changes are refused.

use fleetward_driver::{Health, Reason, State};
use fleetward_kudo::client;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    rig::{Rig, job},
    shorthand::{application, version},
};

const NOTHING: [&str; 0] = [];

fn first() -> Value {
    let yaml = r"
parameters:
  - { name: plain }
  - { name: size, value-type: integer, trigger: resize }
  - { name: cert, trigger: rotate }
  - { name: image, trigger: deploy }
  - { name: lost, trigger: nowhere }
  - { name: zone, immutable: true, default: east }
  - { name: old }
plans: { deploy: [], update: [], resize: [], rotate: [], cleanup: [] }";
    version("app-1", yaml)
}

fn second(plans: &str, parameter: &str) -> Value {
    let kept = "{ name: plain }, { name: image, trigger: deploy }, { name: zone, immutable: true }";
    version(
        "app-2",
        &format!("{{ parameters: [{kept}, {parameter}], plans: {plans} }}"),
    )
}

fn upgrade(parameters: &Value) -> Value {
    json!({ "operatorVersion": { "name": "app-2" }, "parameters": parameters })
}

/// An Instance whose `deploy` waits for the Job `app-job`.
fn busy() -> Rig {
    let plans = "{ deploy: [job], update: [config], backup: [], repair: [], cleanup: [second] }";
    let upgraded = application("app-2", "{ upgrade: [], migrate: [] }");
    let mut rig = Rig::new(&[application("app-1", plans), upgraded], &json!({}));
    rig.hold("app-job");
    rig.run();
    rig
}

#[test]
fn creation_deploys_copies_immutable_defaults_and_tolerates_undeclared_keys() {
    let rig = Rig::settled(&[first()], &json!({ "stray": "x" }));
    assert_eq!(rig.started, ["deploy"]);
    assert_eq!(
        rig.spec(),
        json!({ "operatorVersion": { "name": "app-1" }, "parameters": { "stray": "x", "zone": "east" }, "planExecution": {} })
    );
    assert_eq!(
        rig.plan("resize"),
        json!({ "name": "resize", "status": "NEVER_RUN" })
    );
    assert_eq!(rig.ready(), "True ResourcesReady");
}

#[test]
fn a_change_of_parameters_starts_the_one_plan_that_they_trigger() {
    let mut rig = Rig::settled(&[first()], &json!({}));
    assert_eq!(rig.set(&json!({ "plain": "a" })), ["update"]);
    assert_eq!(rig.set(&json!({ "plain": "b", "size": "2" })), ["resize"]);
    assert_eq!(rig.set(&json!({ "size": null })), ["resize"]);
    assert_eq!(rig.set(&json!({ "zone": null })), NOTHING);
    assert_eq!(rig.spec()["parameters"]["zone"], "east");
    assert_eq!(rig.request("rotate"), ["rotate"]);
    rig.add(application("app-1", "{ deploy: [config] }"));
    assert_eq!(rig.run(), NOTHING);
    assert_eq!(rig.set(&json!({ "greeting": "hi" })), ["deploy"]);
}

#[test]
fn an_invalid_spec_starts_nothing_is_explained_and_can_be_taken_back() {
    let set = |parameters| json!({ "parameters": parameters });
    let request = |plan| json!({ "planExecution": { "planName": plan } });
    for (change, explanation) in [
        (
            set(json!({ "size": "big" })),
            "spec.parameters.size: must be an integer",
        ),
        (
            set(json!({ "zone": "west" })),
            "spec.parameters.zone: is immutable",
        ),
        (
            set(json!({ "stray": "x" })),
            "spec.parameters.stray: is not declared",
        ),
        (set(json!({ "lost": "x" })), "has no plan nowhere"),
        (
            set(json!({ "size": "1", "cert": "x" })),
            "triggers the plans resize and rotate",
        ),
        (
            set(json!({ "plain": "x".repeat(100_000) })),
            "must not exceed 96 KiB",
        ),
        (request("backup"), "has no plan backup"),
        (request("cleanup"), "only deletion starts cleanup"),
        (
            json!({ "parameters": { "plain": "x" }, "planExecution": { "planName": "rotate" } }),
            "cannot be set together",
        ),
        (
            upgrade(&json!({ "key": "k", "plain": "x" })),
            "selects the plan update",
        ),
        (
            upgrade(&json!({})),
            "spec.parameters.key: becomes immutable",
        ),
    ] {
        let next = second(
            "{ deploy: [], update: [] }",
            "{ name: key, immutable: true, default: k }",
        );
        let mut rig = Rig::settled(&[first(), next], &json!({}));
        let valid = rig.spec();
        assert_eq!(rig.change(&change), NOTHING, "{explanation}");
        assert_eq!(rig.ready(), "False InvalidSpec", "{explanation}");
        assert!(
            rig.readiness().message.contains(explanation),
            "{:?}",
            rig.readiness()
        );
        rig.set_spec(valid);
        rig.run();
        assert_eq!(
            (rig.started.len(), rig.readiness().state),
            (0, State::Ready)
        );
    }
}

#[test]
fn an_instance_that_is_invalid_from_the_start_deploys_once_it_is_not() {
    let mut rig = Rig::settled(&[version("app-1", "plans: { update: [] }")], &json!({}));
    assert!(rig.readiness().message.ends_with("has no plan deploy"));
    rig.add(version(
        "app-1",
        "{ parameters: [{ name: key, required: true }], plans: { deploy: [] } }",
    ));
    rig.run();
    assert_eq!(
        rig.readiness().message,
        "spec.parameters.key: is required, and has no default"
    );
    assert_eq!(rig.set(&json!({ "key": "k" })), ["deploy"]);
}

#[test]
fn an_upgrade_runs_the_first_plan_that_exists_and_drops_what_is_no_longer_declared() {
    for (plans, expected) in [
        ("{ deploy: [], update: [], upgrade: [] }", "upgrade"),
        ("{ deploy: [], update: [] }", "update"),
        ("{ deploy: [] }", "deploy"),
    ] {
        let mut rig = Rig::settled(
            &[first(), second(plans, "{ name: new }")],
            &json!({ "old": "x" }),
        );
        assert_eq!(
            rig.change(&upgrade(&json!({ "new": "y", "image": "2" }))),
            [expected]
        );
        assert_eq!(
            rig.spec()["parameters"],
            json!({ "image": "2", "new": "y", "zone": "east" })
        );
        assert_eq!(rig.plan("rotate")["status"], "NEVER_RUN");
        assert!(rig.instance().finalizers().is_empty());
    }
}

#[test]
fn an_upgrade_waits_for_its_version_while_drift_is_still_repaired() {
    let mut rig = Rig::settled(&[application("app-1", "{ deploy: [config] }")], &json!({}));
    assert_eq!(rig.change(&upgrade(&json!({}))), NOTHING);
    assert_eq!(rig.ready(), "False InvalidOperatorVersion");
    let config = rig.children()[1].reference().clone();
    rig.remove(&config);
    assert_eq!(rig.run(), ["create ConfigMap app"]);
    rig.add(application("app-2", "{ upgrade: [] }"));
    rig.run();
    assert_eq!(rig.started, ["upgrade"]);
}

#[test]
fn what_is_asked_for_during_a_plan_follows_it_in_order() {
    let mut rig = busy();
    let run = rig.spec()["planExecution"].take();
    assert_eq!(rig.request("backup"), NOTHING);
    assert_eq!(rig.change(&upgrade(&json!({}))), NOTHING);
    assert_eq!(rig.request("migrate"), NOTHING);
    assert_eq!(rig.change(&json!({ "planExecution": null })), NOTHING);
    assert_eq!(rig.spec()["planExecution"], run);
    rig.release("app-job");
    assert_eq!(rig.started, ["backup", "upgrade", "migrate"]);
}

#[test]
fn changes_that_wait_stay_apart_and_one_that_is_taken_back_runs_nothing() {
    let plans = "{ deploy: [job], update: [config], resize: [], rotate: [] }";
    let mut first = application("app-1", plans);
    let parameters = first["spec"]["parameters"].as_array_mut().unwrap();
    parameters.extend(
        [("size", "resize"), ("cert", "rotate")]
            .map(|(name, plan)| json!({ "name": name, "trigger": plan })),
    );
    let mut rig = Rig::new(
        &[first, application("app-2", "{ upgrade: [] }")],
        &json!({}),
    );
    rig.hold("app-job");
    rig.run();
    for change in [
        json!({ "cert": "a" }),
        json!({ "greeting": "hi" }),
        json!({ "size": "2" }),
        json!({ "cert": null }),
    ] {
        assert_eq!(rig.set(&change), NOTHING);
        assert_eq!(rig.ready(), "Unknown PlanInProgress");
    }
    rig.change(&json!({ "operatorVersion": { "name": "app-2" } }));
    rig.release("app-job");
    assert_eq!(rig.started, ["update", "resize", "upgrade"]);
    assert_eq!(rig.child("ConfigMap", "app")["data"]["greeting"], "hi");
}

#[test]
fn an_array_or_a_map_with_no_default_is_empty() {
    let yaml = r#"
parameters:
  - { name: list, value-type: array, required: true }
  - { name: map, value-type: map, required: true }
templates:
  it: |
    apiVersion: v1
    kind: ConfigMap
    metadata: { name: app }
    data: { items: "{{ len .Params.list }}{{ range .Params.map }}x{{ else }} and none{{ end }}" }
plans: { deploy: [it] }"#;
    let rig = Rig::settled(&[version("app-1", yaml)], &json!({}));
    assert_eq!(rig.child("ConfigMap", "app")["data"]["items"], "0 and none");
}

/// An Instance whose only general plan is stuck, and a version `app-2` that mends it.
fn stuck() -> (Rig, [Value; 2]) {
    let versions = [("app-1", "stuck"), ("app-2", "done")].map(|(name, task)| {
        let parameters = "[{ name: size, trigger: resize }, { name: cert, trigger: rotate }]";
        let plans = format!("{{ deploy: [{task}], resize: [], rotate: [] }}");
        version(
            name,
            &format!("{{ parameters: {parameters}, plans: {plans} }}"),
        )
    });
    (Rig::settled(&versions, &json!({})), versions)
}

#[test]
fn a_mended_version_restarts_the_stuck_plan_and_what_waited_still_follows() {
    let (mut rig, _) = stuck();
    assert_eq!(rig.set(&json!({ "size": "2" })), NOTHING);
    let started = rig.change(&json!({ "operatorVersion": { "name": "app-2" } }));
    assert_eq!(started, ["deploy", "resize"]);
    assert_eq!(rig.ready(), "True ResourcesReady");
}

#[test]
fn a_client_accepts_exactly_the_changes_that_the_driver_does() {
    let changes = [
        json!({ "parameters": { "size": "2" } }),
        json!({ "parameters": { "cert": "a" } }),
        json!({ "parameters": { "size": "3", "cert": "b" } }),
        json!({ "parameters": { "stray": "x" } }),
        json!({ "operatorVersion": { "name": "app-2" } }),
        json!({ "planExecution": { "planName": "rotate" } }),
    ];
    let mut outcomes = std::collections::BTreeSet::new();
    for (first, second) in changes
        .iter()
        .flat_map(|a| changes.iter().map(move |b| (a, b)))
    {
        let (mut rig, versions) = stuck();
        let find = |name: &str| {
            let found = versions.iter().find(|it| it["metadata"]["name"] == name);
            serde_json::from_value(found.unwrap()["spec"].clone()).unwrap()
        };
        rig.change(first);
        let live: Value = rig.instance().decode().unwrap();
        rig.edit(&json!({ "spec": second }));
        let spec: fleetward_kudo::spec::InstanceSpec = rig.instance().spec().unwrap();
        let accepted = find(&client::accepted_version(&live).unwrap().name);
        let wanted = find(&spec.operator_version.name);
        let foreseen = client::foresee(Some(&live), Some(&accepted), &spec, &wanted);
        rig.run();
        let is_refused = rig.readiness().reason == Reason::InvalidSpec;
        assert_eq!(foreseen.is_err(), is_refused, "{first}, then {second}");
        outcomes.insert(is_refused);
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn the_running_plan_restarts_for_another_uid_and_ends_when_told_to() {
    let mut rig = busy();
    rig.setup.seed = [1; 32];
    let before = rig.plan("deploy")["uid"].take();
    assert_eq!(
        rig.change(&json!({ "planExecution": { "uid": "mine" } })),
        ["deploy"]
    );
    let uid = rig.spec()["planExecution"]["uid"].take();
    assert!(uid != before && uid.as_str().unwrap().len() == 36, "{uid}");
    assert_eq!(rig.plan("deploy")["uid"], uid);

    rig.change(&json!({ "planExecution": { "status": "FATAL_ERROR" } }));
    assert_eq!(rig.spec()["planExecution"], json!({}));
    assert_eq!(rig.ready(), "Unknown PlanInFatalError");
    assert_eq!(rig.request("backup"), ["backup"]);
    assert_eq!(rig.ready(), "True ResourcesReady");
}

#[test]
fn a_plan_renders_from_the_accepted_parameters_and_restarts_for_new_ones() {
    let mut rig = Rig::new(
        &[application("app-1", "{ deploy: [job, config] }")],
        &json!({}),
    );
    rig.hold("app-job");
    rig.run();
    assert_eq!(rig.set(&json!({ "greeting": "valid" })), ["deploy"]);
    assert_eq!(
        rig.set(&json!({ "greeting": "refused", "replicas": "many" })),
        NOTHING
    );
    rig.release("app-job");
    assert_eq!(rig.child("ConfigMap", "app")["data"]["greeting"], "valid");
}

#[test]
fn cleanup_displaces_the_running_plan_and_only_its_success_frees_the_instance() {
    for (health, status, finalizers) in [
        (Health::Healthy, "COMPLETE", 0),
        (Health::Failed("it failed".into()), "FATAL_ERROR", 1),
    ] {
        let mut rig = busy();
        rig.request("backup");
        rig.set_health(job("app-second"), health);
        rig.delete();
        assert_eq!(rig.started, ["cleanup"]);
        assert_eq!(rig.spec()["planExecution"]["status"], status);
        assert_eq!(rig.instance().finalizers().len(), finalizers);
        assert_eq!(rig.request("cleanup"), NOTHING);
    }
}

#[test]
fn a_deleted_instance_waits_for_the_version_that_has_its_cleanup() {
    let mut rig = Rig::new(&[first()], &json!({}));
    rig.edit(&json!({ "metadata": { "finalizers": ["kudo.dev.instance.cleanup"] } }));
    rig.edit(&json!({ "spec": upgrade(&json!({})) }));
    rig.delete();
    assert_eq!(rig.ready(), "False InvalidOperatorVersion");
    assert_eq!(rig.instance().finalizers().len(), 1);
    rig.add(second("{ cleanup: [] }", "{ name: new }"));
    rig.run();
    assert_eq!(rig.started, ["cleanup"]);
    assert!(rig.instance().finalizers().is_empty());
}

#[test]
fn a_takeover_starts_only_a_plan_that_was_scheduled_and_had_not_begun() {
    for (scheduled, started) in [
        (Value::Null, &[][..]),
        (
            json!({ "planName": "deploy", "uid": "run-1", "status": "IN_PROGRESS" }),
            &[],
        ),
        (
            json!({ "planName": "deploy", "uid": "run-2", "status": "NEVER_RUN" }),
            &["deploy"],
        ),
        (json!({ "planName": "rotate" }), &["rotate"]),
    ] {
        let mut rig = Rig::new(&[first()], &json!({ "size": "invalid, and accepted" }));
        let history = json!({ "deploy": { "status": "COMPLETE", "uid": "run-1" } });
        rig.edit(&json!({ "status": { "planStatus": history } }));
        assert_eq!(rig.change(&json!({ "planExecution": scheduled })), started);
        assert_eq!(rig.ready(), "True ResourcesReady");
        assert!(rig.spec()["planExecution"]["planName"].is_null());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_request_or_change_is_lost_or_run_twice(edits in prop::collection::vec(0..4_usize, 0..8)) {
        let mut rig = busy();
        let (mut expected, mut greeting) = (Vec::new(), None);
        for (n, edit) in edits.into_iter().enumerate() {
            let plan = ["backup", "repair", "update", ""][edit];
            if plan == "update" {
                greeting = Some(format!("hello{n}"));
                rig.set(&json!({ "greeting": greeting }));
            } else {
                rig.request(plan);
            }
            prop_assert!(rig.started.is_empty());
            if !plan.is_empty() && !expected.contains(&plan) {
                expected.push(plan);
            }
        }
        rig.release("app-job");
        prop_assert_eq!(&rig.started, &expected);
        prop_assert_eq!(&rig.child("ConfigMap", "app")["data"]["greeting"], &json!(greeting));
    }
}
