//! How a plan gets through its phases and steps, and how it fails.

use fleetward_driver::{GroupKind, Health};
use serde_json::{Value, json};

use crate::{
    rig::{Rig, job},
    shorthand::{application, parent_of, resource, version},
};

/// The status of each phase, followed by those of its steps.
fn statuses(plan: &Value) -> Vec<String> {
    let line = |phase: &Value| {
        let parts = std::iter::once(phase).chain(phase["steps"].as_array().unwrap());
        let statuses: Vec<_> = parts.map(|part| part["status"].as_str().unwrap()).collect();
        statuses.join(" ")
    };
    plan["phases"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn only_what_is_serial_waits() {
    let plans = "{ deploy: { strategy: serial, phases: [
        { name: a, steps: [{ name: job, tasks: [job, config] }, { name: second, tasks: [second] }] },
        { name: b, strategy: serial, steps: [{ name: third, tasks: [third] }, { name: s, tasks: [server] }] } ] } }";
    let mut rig = Rig::new(&[application("app-1", plans)], &json!({}));
    rig.hold("app-job");
    rig.hold("app-third");
    assert_eq!(
        rig.run(),
        [
            "create Job app-job",
            "create ConfigMap app",
            "create Job app-second"
        ]
    );
    assert_eq!(
        statuses(&rig.plan("deploy")),
        [
            "IN_PROGRESS IN_PROGRESS COMPLETE",
            "PENDING PENDING PENDING"
        ]
    );
    assert_eq!(rig.ready(), "Unknown PlanInProgress");
    let earlier = rig.plan("deploy")["lastUpdatedTimestamp"].take();

    assert_eq!(rig.release("app-job"), ["create Job app-third"]);
    assert_eq!(
        statuses(&rig.plan("deploy"))[1],
        "IN_PROGRESS IN_PROGRESS PENDING"
    );
    assert_ne!(rig.plan("deploy")["lastUpdatedTimestamp"], earlier);
    assert_eq!(rig.release("app-third"), ["create Deployment app"]);
    assert_eq!(rig.plan("deploy")["status"], "COMPLETE");
}

#[test]
fn a_running_plan_repairs_its_own_objects_reruns_no_job_and_reads_an_edited_version() {
    let plans = |last| {
        let steps =
            format!("[{{ name: c, tasks: [config] }}, {{ name: job, tasks: [job, {last}] }}]");
        application(
            "app-1",
            &format!("{{ deploy: {{ phases: [{{ steps: {steps} }}] }} }}"),
        )
    };
    let mut rig = Rig::settled(&[plans("stuck")], &json!({}));
    rig.remove(&job("app-job"));
    rig.remove(&GroupKind::new("", "ConfigMap").object(Some("default"), "app"));
    assert_eq!(rig.run(), ["create ConfigMap app"]);
    rig.add(plans("service"));
    assert_eq!(rig.run(), ["create Service app"]);
    assert_eq!(rig.plan("deploy")["status"], "COMPLETE");
}

#[test]
fn a_job_runs_again_only_once_a_plan_has_deleted_it() {
    let plans = "{ deploy: [job], again: [job], afresh: [drop-job, job] }";
    let mut rig = Rig::settled(&[application("app-1", plans)], &json!({}));
    let mut run = |plan: &str, seed| {
        rig.setup.seed = [seed; 32];
        rig.edit(&json!({ "spec": { "planExecution": { "planName": plan } } }));
        rig.run()
    };
    assert_eq!(run("again", 1), ["update Job app-job"]);
    assert_eq!(
        run("afresh", 2),
        ["delete Job app-job", "create Job app-job"]
    );
}

#[test]
fn other_plans_leave_ready_alone() {
    let mut rig = Rig::settled(
        &[application("app-1", "{ deploy: [], backup: [stuck] }")],
        &json!({}),
    );
    rig.request("backup");
    assert_eq!(rig.plan("backup")["status"], "IN_PROGRESS");
    assert_eq!(rig.ready(), "True ResourcesReady");
}

#[test]
fn a_failed_job_stops_the_plan_at_once_and_nothing_is_rolled_back() {
    let mut rig = Rig::new(
        &[application("app-1", "{ deploy: [config, job, server] }")],
        &json!({}),
    );
    rig.set_health(job("app-job"), Health::Failed("it failed".into()));
    assert_eq!(rig.run(), ["create ConfigMap app", "create Job app-job"]);
    assert_eq!(
        statuses(&rig.plan("deploy")),
        [
            "COMPLETE COMPLETE",
            "FATAL_ERROR FATAL_ERROR",
            "PENDING PENDING"
        ]
    );
    let message = "task deploy.job.job.job: Job default/app-job: it failed";
    assert_eq!(rig.warnings, [("FailedTerminalStateError", message.into())]);
    assert_eq!(rig.spec()["planExecution"], json!({}));
    assert!(rig.plan("deploy")["message"].is_null());
    assert!(rig.release("app-job").is_empty());
}

#[test]
fn a_transient_error_keeps_the_plan_going_with_no_event() {
    let yaml =
        "{ tasks: [{ name: t, kind: Dummy, spec: { wantErr: true } }], plans: { deploy: [t] } }";
    let rig = Rig::settled(&[version("app-1", yaml)], &json!({}));
    assert_eq!(statuses(&rig.plan("deploy")), ["IN_PROGRESS ERROR"]);
    assert!(rig.warnings.is_empty() && rig.wake_at().is_some());
}

#[test]
#[expect(clippy::too_many_lines, reason = "it is one table")]
fn each_mistake_in_a_package_is_fatal_with_its_reason_and_place() {
    const APPLY: &str = "kind: Apply, spec: { resources: [it] }";
    const PIPE: &str =
        "kind: Pipe, spec: { pod: it, pipe: [{ key: k, kind: Secret, file: /out/../key }] }";
    const MAP: &str = "apiVersion: v1, kind: ConfigMap";
    let pod = "{ spec: { volumes: [{ name: v, emptyDir: {} }], initContainers: [{ volumeMounts: [{ name: v, mountPath: /out }] }] } }";
    let owned =
        format!("{{ {MAP}, metadata: {{ name: a, ownerReferences: [{{ controller: true }}] }} }}");
    let many = format!(
        "{{{{ range until 501 }}}}\n---\n{{ {MAP}, metadata: {{ name: a }} }}{{{{ end }}}}"
    );
    let odd_pod =
        "{ apiVersion: batch/v1, kind: Job, metadata: { name: a }, spec: { template: 7 } }";
    for (task, template, reason, explanation) in [
        (
            "kind: Helm",
            "",
            "TaskBuildError",
            r#""Helm" is no kind of task"#,
        ),
        (
            "kind: Apply",
            "",
            "TaskBuildError",
            "spec.resources must not be empty",
        ),
        (
            "kind: KudoOperator",
            "",
            "TaskBuildError",
            "spec.package must not be empty",
        ),
        (
            "kind: Dummy, spec: { wantErr: true, fatal: true }",
            "",
            "DummyTaskError",
            "set to fail",
        ),
        (
            "kind: Toggle, spec: { parameter: word }",
            "",
            "ToggleTaskError",
            "word must be true or false",
        ),
        (
            "kind: Toggle, spec: { parameter: other }",
            "",
            "ToggleTaskError",
            "other is not declared",
        ),
        (
            "kind: Delete, spec: { resources: [other] }",
            "",
            "TaskRenderingError",
            "no template other",
        ),
        (
            APPLY,
            "\n{{ nonesuch }}",
            "TaskRenderingError",
            "template it, line 2",
        ),
        (
            APPLY,
            "{{ .Params.other }}",
            "TaskRenderingError",
            "template it, line 1",
        ),
        (
            APPLY,
            "{{ fail .Params.word }}",
            "TaskRenderingError",
            "(hidden)",
        ),
        (
            APPLY,
            "{{ .Params.word }}",
            "TaskRenderingError",
            "object 1: apiVersion",
        ),
        (
            APPLY,
            "a: [{{ .Params.word }}",
            "TaskRenderingError",
            "the output of template it, line",
        ),
        (APPLY, &many, "TaskRenderingError", "more than 500 objects"),
        (APPLY, &owned, "TaskEnhancementError", "another controller"),
        (
            APPLY,
            odd_pod,
            "TaskEnhancementError",
            "metadata must be a map",
        ),
        (
            PIPE,
            "[]",
            "ResourceUnmarshalError",
            "an object with a spec",
        ),
        (
            PIPE,
            "spec: { containers: [{}] }",
            "ResourceValidationError",
            "one init container",
        ),
        (PIPE, pod, "ResourceValidationError", "must be below /out"),
        (
            &PIPE.replace("Secret", "Pod"),
            pod,
            "TaskBuildError",
            "Secret or ConfigMap",
        ),
    ] {
        let yaml = format!(
            "{{ parameters: [{{ name: word }}], tasks: [{{ name: t, {task} }}], templates: {{ it: {} }}, plans: {{ deploy: [t] }} }}",
            json!(template)
        );
        let rig = Rig::settled(&[version("app-1", &yaml)], &json!({ "word": "marker" }));
        let [(found, message)] = &rig.warnings[..] else {
            panic!("{explanation}: {:?}", rig.readiness());
        };
        assert_eq!(*found, reason, "{message}");
        assert!(
            message.starts_with("task deploy.t.t.t: ") && message.contains(explanation),
            "{message}"
        );
        assert_eq!(
            rig.plan("deploy")["phases"][0]["steps"][0]["message"],
            **message
        );
        assert!(
            !rig.instance().status().to_string().contains("marker"),
            "{message}"
        );
    }
}

#[test]
fn tasks_before_a_fatal_one_still_run_and_later_ones_do_not() {
    let plans = "{ deploy: { phases: [{ steps: [{ tasks: [config, nonesuch, server] }] }] } }";
    let mut rig = Rig::new(&[application("app-1", plans)], &json!({}));
    assert_eq!(rig.run(), ["create ConfigMap app"]);
    assert_eq!(rig.warnings[0].0, "UnknownTaskName");
}

#[test]
fn a_mistake_that_is_no_steps_is_told_on_the_plan() {
    let pipe = "tasks: [{ name: t, kind: Pipe, spec: { pipe: [{ key: k }] } }]";
    let list = "parameters: [{ name: list, value-type: array, default: 'a: b' }]";
    let operators = ["app", "db"].map(|name| resource("Operator", name, &json!({})));
    let db = application("db-1", "{}");
    for (objects, reason, explanation) in [
        (
            vec![version(
                "app-1",
                &format!("{pipe}\nplans: {{ deploy: [t, t] }}"),
            )],
            "InvalidPlan",
            "key k twice",
        ),
        (
            vec![version(
                "app-1",
                &format!("{list}\nplans: {{ deploy: [] }}"),
            )],
            "InvalidParams",
            "list must be a YAML list",
        ),
        (
            [
                &[parent_of("app-1", "db"), parent_of("db-1", "app")],
                &operators[..],
            ]
            .concat(),
            "CircularDependency",
            "app-1 -> db-1 -> app-1",
        ),
        (
            vec![parent_of("app-1", "db")],
            "CircularDependency",
            "OperatorVersion default/db-1 does not exist",
        ),
        (
            vec![parent_of("app-1", "db"), db],
            "CircularDependency",
            "Operator default/db does not exist",
        ),
    ] {
        let mut rig = Rig::settled(&objects, &json!({}));
        if rig.warnings.is_empty() {
            rig.wait();
        }
        assert_eq!(rig.warnings[0].0, reason);
        let plan = rig.plan("deploy");
        assert_eq!(plan["status"], "FATAL_ERROR");
        assert!(
            plan["message"].as_str().unwrap().ends_with(explanation),
            "{plan}"
        );
        assert!(rig.child("Instance", "app-db").is_null());
    }
}
