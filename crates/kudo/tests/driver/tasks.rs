//! The objects that tasks make.

use fleetward_driver::{Exit, GroupKind, State};
use serde_json::{Value, json};

use crate::{
    rig::Rig,
    shorthand::{PIPES, application, parent_of, resource, version},
};

fn dependencies_hash(workload: &Value) -> Value {
    workload["spec"]["template"]["metadata"]["annotations"]["kudo.dev/dependencies-hash"].clone()
}

#[test]
fn objects_and_their_pod_templates_are_decorated() {
    let yaml = r"
appVersion: '9'
templates:
  all: |
    apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: db
      namespace: elsewhere
      labels: { heritage: other, own: label }
      annotations:
        seen: {{ list .Name .Namespace .OperatorName .OperatorVersion .AppVersion .PlanName .PhaseName .StepName | join `,` }}
    spec: { selector: { matchLabels: { a: b } }, template: {}, volumeClaimTemplates: [{}] }
    ---
    { apiVersion: batch/v1, kind: CronJob, metadata: { name: db }, spec: { jobTemplate: { spec: { template: {} } } } }
    ---
    { apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: { name: db, namespace: any } }
plans: { deploy: { phases: [{ name: p, steps: [{ name: s, tasks: [all] }] }] } }";
    let rig = Rig::settled(&[version("store-1", yaml)], &json!({}));
    let labels =
        json!({ "heritage": "kudo", "kudo.dev/instance": "app", "kudo.dev/operator": "store" });
    let pod = json!({ "metadata": { "labels": labels, "annotations": { "kudo.dev/operator-version": "1" } } });

    let mut set = rig.child("StatefulSet", "db");
    let annotations = set["metadata"]["annotations"].as_object_mut().unwrap();
    let last_applied = annotations
        .remove("kudo.dev/last-applied-configuration")
        .unwrap();
    assert_eq!(last_applied, set.to_string());
    assert_eq!(
        set["metadata"],
        json!({
            "name": "db",
            "namespace": "default",
            "labels": { "heritage": "kudo", "kudo.dev/instance": "app", "kudo.dev/operator": "store", "own": "label" },
            "annotations": {
                "kudo.dev/plan": "deploy", "kudo.dev/phase": "p", "kudo.dev/step": "s",
                "kudo.dev/last-plan-execution-uid": rig.plan("deploy")["uid"],
                "seen": "app,default,store,1,9,deploy,p,s",
            },
        })
    );
    assert_eq!(
        set["spec"],
        json!({
            "selector": { "matchLabels": { "a": "b" } },
            "template": pod,
            "volumeClaimTemplates": [{ "metadata": { "labels": labels } }],
        })
    );
    assert_eq!(
        rig.child("CronJob", "db")["spec"]["jobTemplate"]["spec"]["template"],
        pod
    );
    assert!(rig.child("ClusterRole", "db")["metadata"]["namespace"].is_null());
    assert_eq!(rig.instance().finalizers(), ["fleetward.io/cleanup"]);
}

#[test]
fn the_dependency_hash_is_the_managers_wherever_the_dependency_comes_from() {
    let package = |steps: &str| {
        let yaml = r"
templates:
  config: '{ apiVersion: v1, kind: ConfigMap, metadata: { name: configdata }, data: { valueA: FancyValue, valueB: OtherFancyValue } }'
  server: '{ apiVersion: apps/v1, kind: Deployment, metadata: { name: a }, spec: { template: { spec: { volumes: [{ configMap: { name: configdata } }] } } } }'
plans: { deploy: { strategy: serial, phases: [{ strategy: serial, steps: STEPS }] } }";
        let mut rig = Rig::new(
            &[version("dep-operator-1", &yaml.replace("STEPS", steps))],
            &json!({}),
        );
        rig.edit(&json!({ "metadata": { "name": "depop" } }));
        rig
    };
    let hash = |mut rig: Rig| {
        rig.run();
        assert_eq!(
            dependencies_hash(&rig.child("Deployment", "a")),
            "6fa812afe527bdb6c9a5fbfcba8193bb"
        );
        rig.child("ConfigMap", "configdata")
    };
    hash(package("[{ tasks: [server, config] }]"));
    let mut live = hash(package("[{ tasks: [config] }, { tasks: [server] }]"));

    live["data"]["valueA"] = "edited since it was applied".into();
    let mut rig = package("[{ tasks: [server] }]");
    rig.add(live);
    hash(rig);
}

#[test]
fn random_values_are_secret_and_stay_as_they_were_applied() {
    let yaml = "
templates: { key: '{ apiVersion: v1, kind: Secret, metadata: { name: key }, stringData: { key: k{{ randAlpha 16 }} } }' }
plans: { deploy: [key] }";
    let install = |seed| {
        let mut rig = Rig::new(&[version("app-1", yaml)], &json!({}));
        rig.setup.seed = [seed; 32];
        rig.run();
        (rig.child("Secret", "key")["stringData"].take(), rig)
    };
    let (key, mut rig) = install(1);
    assert_ne!(install(2).0, key);
    rig.setup.seed = [3; 32];
    rig.remove(&GroupKind::new("", "Secret").object(Some("default"), "key"));
    assert_eq!(rig.run(), ["create Secret key"]);
    assert_eq!(rig.child("Secret", "key")["stringData"], key);
}

#[test]
fn of_two_tasks_that_disagree_the_last_wins() {
    for (tasks, writes) in [
        ("[config, drop-config]", 0),
        ("[drop-config, config, config]", 1),
    ] {
        let plans = format!("{{ deploy: {{ phases: [{{ steps: [{{ tasks: {tasks} }}] }}] }} }}");
        let mut rig = Rig::new(&[application("app-1", &plans)], &json!({}));
        assert_eq!(
            (rig.run().len(), rig.readiness().state),
            (writes, State::Ready)
        );
    }
}

#[test]
fn a_kind_that_is_not_served_is_awaited_for_a_moment_and_then_fatal() {
    let mut rig = Rig::new(
        &[application("app-1", "{ deploy: [drop-server, server] }")],
        &json!({}),
    );
    rig.setup
        .unserved
        .insert(GroupKind::new("apps", "Deployment"));
    rig.run();
    assert!(rig.warnings.is_empty() && rig.wake_at().is_some());
    rig.wait();
    let message = "task deploy.server.server.server: the cluster serves no Deployment in apps/v1; \
 install its CRD, or correct the template";
    assert_eq!(rig.warnings, [("TaskEnhancementError", message.into())]);
}

#[test]
fn a_pipe_runs_a_pod_keeps_its_files_and_deletes_it() {
    let name = |last| format!("app.deploy.keys.keys.keys.{last}");
    let mut rig = Rig::new(&[version("app-1", PIPES)], &json!({}));
    rig.setup.exec = Some(|_| Exit::Printed(b"A=1\nmarker".into()));
    assert_eq!(rig.run(), [format!("create Pod {}", name("pipepod"))]);
    assert!(
        rig.readiness()
            .message
            .ends_with("line 2 of /out/settings is not NAME=value")
    );
    let pod = rig.child("Pod", &name("pipepod"));
    assert_eq!(pod["metadata"]["annotations"]["kudo.dev/pipepod"], "true");
    assert_eq!(pod["spec"]["restartPolicy"], "OnFailure");
    assert_eq!(
        pod["spec"]["containers"][0]["volumeMounts"],
        pod["spec"]["initContainers"][0]["volumeMounts"]
    );

    rig.setup.exec = Some(|_| Exit::Printed(b"A=1".into()));
    assert_eq!(
        rig.run(),
        [
            format!("create Secret {}", name("key")),
            format!("create ConfigMap {}", name("env")),
            format!("delete Pod {}", name("pipepod")),
            "create ConfigMap user".into(),
        ]
    );
    assert_eq!(
        rig.child("Secret", &name("key"))["data"],
        json!({ "server.key": "QT0x" })
    );
    assert_eq!(
        rig.child("ConfigMap", &name("env"))["data"],
        json!({ "A": "1" })
    );

    rig.add(version(
        "app-1",
        &PIPES.replace("kind: Secret", "kind: ConfigMap"),
    ));
    rig.request("deploy");
    assert_eq!(
        rig.child("ConfigMap", &name("key"))["binaryData"],
        json!({ "server.key": "QT0x" })
    );
}

#[test]
fn a_dependency_is_an_instance_with_the_parameters_of_its_file() {
    let install = |values: &str| {
        let mut parent = parent_of("app-1", "db");
        parent["spec"]["templates"]["values"] = values.into();
        let objects = [
            parent,
            application("db-1", "{}"),
            resource("Operator", "db", &json!({})),
        ];
        Rig::settled(&objects, &json!({}))
    };
    let rig = install("size: {{ .Params.replicas }}\nflag: yes\nlist: [a, 1]");
    assert_eq!(
        rig.child("Instance", "app-db"),
        json!({
            "apiVersion": "kudo.dev/v1beta1",
            "kind": "Instance",
            "metadata": { "namespace": "default", "name": "app-db", "labels": { "kudo.dev/operator": "db" } },
            "spec": {
                "operatorVersion": { "name": "db-1" },
                "parameters": { "size": "2", "flag": "true", "list": "- a\n- 1\n" },
            },
        })
    );
    for values in ["size: null", "[a]", "plan: {{ .PlanName }}"] {
        assert_eq!(
            install(values).warnings[0].0,
            "TaskRenderingError",
            "{values}"
        );
    }
}
