//! What a package can spend, what it can reach, and what it can give away.

use fleetward_kudo::template::{self, Environment};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{rig::Rig, shorthand::version};

/// A package whose `deploy` renders `template` 400 times in one step.
fn repeating(template: &str) -> Value {
    let spec = json!({
        "parameters": [{ "name": "a" }, { "name": "b" }],
        "templates": { "it": template },
        "plans": { "deploy": { "phases": [{ "steps": [{ "tasks": vec!["drop-it"; 400] }] }] } },
    });
    version("app-1", &spec.to_string())
}

/// 14 KB of YAML that expand to 10 MB.
fn aliases() -> String {
    format!("[&a {}{}]", "x".repeat(10_000), ", *a".repeat(999))
}

#[test]
fn templates_that_each_keep_their_limits_are_limited_together() {
    let wide = format!(
        "{{ apiVersion: v1, kind: Pod, metadata: {{ name: a }}, a: {} }}",
        aliases()
    );
    for (template, limit) in [
        ("{{ range 600000 }}{{ end }}", "2000000 steps"),
        (
            "{{ $a := repeat 4000 (repeat 1000 `x`) }}{{ range 10 }}{{ $n := len $a }}{{ end }}",
            "256 MiB in the functions",
        ),
        (
            &format!("{{{{ if false }}}}{}{{{{ end }}}}", "x".repeat(100_000)),
            "16 MiB of template text",
        ),
        (&wide, "64 MiB of YAML values"),
    ] {
        let rig = Rig::settled(&[repeating(template)], &json!({}));
        assert_eq!(rig.plan("deploy")["status"], "FATAL_ERROR", "{limit}");
        let (reason, message) = &rig.warnings[0];
        assert!(
            *reason == "TaskRenderingError" && message.contains(limit),
            "{message}"
        );
    }
}

#[test]
fn parameters_are_limited_with_their_aliases_expanded() {
    let yaml = "
parameters: [{ name: a, value-type: array }, { name: b, value-type: array }]
plans: { deploy: [] }";
    let rig = Rig::settled(
        &[version("app-1", yaml)],
        &json!({ "a": aliases(), "b": aliases() }),
    );
    assert_eq!(
        rig.readiness().message,
        "spec.parameters: must not expand to more than 16 MiB"
    );
}

#[test]
fn no_part_of_a_value_that_is_passed_to_fail_is_shown() {
    for (argument, a, b) in [
        (".Params.b", String::new(), "Z".repeat(600)),
        (
            "(print (repeat 490 `é`) .Params.b)",
            String::new(),
            "Z".repeat(9),
        ),
        (
            "(print (repeat 490 `-`) .Params.b)",
            String::new(),
            "Z".repeat(9),
        ),
        (".Params.b", "prefix".into(), "prefixZ".into()),
        (
            "(print .Params.a `Z`)",
            "first-half".into(),
            "-halfZ".into(),
        ),
    ] {
        let package = repeating(&format!("{{{{ fail {argument} }}}}"));
        let rig = Rig::settled(&[package], &json!({ "a": a, "b": b }));
        let (_, message) = &rig.warnings[0];
        assert!(
            message.contains("fail: ") && !message.contains('Z') && message.len() < 600,
            "{message}"
        );
    }
}

#[test]
fn the_random_values_of_cleanup_come_from_the_stored_seed_while_there_is_one() {
    let yaml = "
templates: { key: '{ apiVersion: v1, kind: Secret, metadata: { name: key }, stringData: { key: k{{ randAlpha 16 }} } }' }
plans: { deploy: [], cleanup: { phases: [{ steps: [{ tasks: [key, stuck] }] }] } }";
    let key = |rig: &Rig| rig.child("Secret", "key")["stringData"].take();
    let [mut rig, other] = [1, 2].map(|seed| {
        let mut rig = Rig::new(&[version("app-1", yaml)], &json!({}));
        rig.setup.seed = [seed; 32];
        rig.run();
        rig.setup.seed = [3; 32];
        rig.delete();
        rig
    });
    assert_eq!(rig.plan("cleanup")["uid"], other.plan("cleanup")["uid"]);
    assert_ne!(key(&rig), key(&other));

    let inventory = rig.children()[0].reference().clone();
    rig.remove(&inventory);
    assert_eq!(rig.run(), ["update Secret key"]);
    rig.setup.seed = [4; 32];
    assert!(rig.run().is_empty());
}

#[test]
fn with_no_stored_seed_the_random_values_of_cleanup_do_not_follow_from_the_instance() {
    let yaml = "
templates: { key: '{ apiVersion: v1, kind: Secret, metadata: { name: key }, stringData: { key: k{{ randAlpha 16 }} } }' }
plans: { deploy: [], cleanup: [key, stuck] }";
    let mut rig = Rig::settled(&[version("app-1", yaml)], &json!({}));
    // As garbage collection does under foreground deletion.
    let inventory = rig.children()[0].reference().clone();
    rig.remove(&inventory);
    rig.delete();

    let run = rig.plan("cleanup")["uid"].take();
    let seed = Sha256::new_with_prefix(Sha256::digest(rig.instance().uid()));
    let environment = Environment {
        seed: seed.chain_update(run.as_str().unwrap()).finalize().into(),
        now: Timestamp::UNIX_EPOCH,
    };
    let from_uids = template::render("key", "k{{ randAlpha 16 }}", &Value::Null, &environment);
    let key = rig.child("Secret", "key")["stringData"]["key"].take();
    assert_ne!(key.as_str().unwrap(), from_uids.unwrap());
}

#[test]
fn once_confined_an_instance_goes_on_by_switching_off_what_it_may_not_have() {
    let yaml = "
parameters: [{ name: rbac, default: 'true' }]
tasks: [{ name: toggle, kind: Toggle, spec: { parameter: rbac, resources: [role] } }]
templates: { role: '{ apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: { name: app } }' }
plans: { deploy: [toggle] }";
    let mut rig = Rig::settled(&[version("app-1", yaml)], &json!({}));
    rig.set_tenants("tenants: []").unwrap();
    assert!(rig.run().is_empty());
    assert_eq!(rig.ready(), "False Confined");

    assert_eq!(rig.set(&json!({ "rbac": "false" })), ["deploy"]);
    assert_eq!(rig.ready(), "True ResourcesReady");
    assert_eq!(rig.warnings[0].0, "LeftBehind");
    assert!(rig.child("ClusterRole", "app").is_object());
}
