//! When plans start, and how they end.

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    install, plan, set,
    shorthand::{application, instance, version},
    until_events, until_ready, until_reason, until_saying,
};
use crate::support::{audit, shared};

#[tokio::test]
async fn sixty_unlabelled_instances_complete_whether_before_with_or_after_their_version() {
    let member = &shared().await.members[0];
    let (space, elsewhere) = (
        member.namespace("order").await,
        member.namespace("catalog").await,
    );
    let trial = async |n: usize| {
        let (name, version) = (format!("app{n}"), format!("app{n}-1"));
        let home = if n.is_multiple_of(2) {
            &space
        } else {
            &elsewhere
        };
        let mut instance = instance(&name, &version, &json!({}));
        instance["spec"]["operatorVersion"]["namespace"] = home.namespace.as_str().into();
        let version = application(&version, "{ deploy: [config] }");
        let (instance, version) = (space.apply(instance), home.apply(version));
        match n % 3 {
            0 => {
                instance.await;
                until_reason(&space, &name, "InvalidOperatorVersion").await;
                version.await;
            }
            1 => drop(tokio::join!(instance, version)),
            _ => drop((version.await, instance.await)),
        }
        plan(&until_ready(&space, &name).await, "deploy")["status"].clone()
    };
    let mut outcomes = Vec::new();
    for batch in 0..6 {
        outcomes.extend(join_all((batch * 10..batch * 10 + 10).map(trial)).await);
    }
    assert_eq!(outcomes, ["COMPLETE"; 60]);
    assert_eq!(space.list("ConfigMap").await.len(), 60);
    assert_eq!(
        until_events(&space, "InvalidOperatorVersion").await[0]["type"],
        "Warning"
    );
}

#[tokio::test]
async fn a_slow_job_is_written_once_however_often_its_step_is_reconciled() {
    let fleet = shared().await;
    let (member, space) = (&fleet.members[0], fleet.members[0].namespace("slow").await);
    member.node().hold(&space.namespace, "app-job");
    install(
        &space,
        application("app-1", "{ deploy: [job] }"),
        &json!({}),
    )
    .await;
    let running = until_saying(&space, "app", "it has not completed").await;
    let uid = &plan(&running, "deploy")["uid"];
    assert_eq!(
        running["spec"]["planExecution"],
        json!({ "planName": "deploy", "uid": uid, "status": "IN_PROGRESS" })
    );
    assert_eq!(running["status"]["conditions"][0]["status"], "Unknown");

    // The Job has a random argument, and now what it mounts changes too.
    space
        .apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "extra" } }))
        .await;
    fleet.resync(&space).await;
    member.node().release(&space.namespace, "app-job");
    let done = until_ready(&space, "app").await;
    assert_eq!(done["spec"]["planExecution"], json!({}), "{done:#}");
    assert_eq!(&plan(&done, "deploy")["uid"], uid);
    let writes = audit::worker_writes(member, &space, Timestamp::UNIX_EPOCH);
    assert_eq!(
        writes
            .iter()
            .filter(|write| write.resource == "jobs")
            .count(),
        1
    );
    for reason in ["PlanStarted", "PlanFinished"] {
        let events = until_events(&space, reason).await;
        assert_eq!((events.len(), &events[0]["type"]), (1, &json!("Normal")));
    }
}

#[tokio::test]
async fn a_kind_that_the_cluster_lacks_counts_as_gone_and_cannot_be_applied() {
    const UNSERVED: &str = r"
parameters: [{ name: wanted }]
tasks:
  - { name: toggle, kind: Toggle, spec: { parameter: wanted, resources: [custom] } }
templates:
  custom: '{ apiVersion: absent.test/v1, kind: Monitor, metadata: { name: app } }'
  ingress: '{ apiVersion: extensions/v1beta1, kind: Ingress, metadata: { name: app } }'
  crd: '{ apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, metadata: { name: app } }'
plans: { deploy: [toggle], custom: [custom], ingress: [ingress], crd: [crd] }";
    let member = &shared().await.members[0];
    let trial = async |(name, explanation): (&str, &str)| {
        let space = member.namespace("unserved").await;
        let parameters = json!({ "wanted": "false" });
        install(&space, version("app-1", UNSERVED), &parameters).await;
        until_ready(&space, "app").await;

        let request = json!({ "spec": { "planExecution": { "planName": name } } });
        space.edit("Instance", "app", &request).await;
        let failed = until_reason(&space, "app", "PlanInFatalError").await;
        let message = &plan(&failed, name)["phases"][0]["steps"][0]["message"];
        assert!(message.as_str().unwrap().contains(explanation), "{message}");
        let events = until_events(&space, "TaskEnhancementError").await;
        assert_eq!(&events[0]["message"], message);
    };
    let trials = [
        ("custom", "no Monitor in absent.test/v1; install its CRD"),
        ("ingress", "move the template to networking.k8s.io/v1,"),
        ("crd", "move the template to apiextensions.k8s.io/v1,"),
    ];
    join_all(trials.map(trial)).await;
}

#[tokio::test]
async fn a_removed_api_version_gives_way_to_its_equivalent_and_an_event_says_so() {
    const DATED: &str = r"
templates:
  all: |
    { apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: { name: app },
      spec: { maxUnavailable: 1, selector: { matchLabels: { app: app } } } }
    ---
    { apiVersion: rbac.authorization.k8s.io/v1beta1, kind: Role, metadata: { name: app } }
    ---
    { apiVersion: rbac.authorization.k8s.io/v1beta1, kind: RoleBinding, metadata: { name: app },
      roleRef: { kind: Role, name: app }, subjects: [{ kind: ServiceAccount, name: app }] }
plans: { deploy: [all] }";
    let fleet = shared().await;
    let space = fleet.members[0].namespace("dated").await;
    install(&space, version("app-1", DATED), &json!({})).await;
    until_ready(&space, "app").await;
    for kind in ["PodDisruptionBudget", "Role", "RoleBinding"] {
        space.delete_and_await_repair(kind, "app").await;
    }
    assert_eq!(fleet.resync(&space).await, 0);
    let events = until_events(&space, "ApiVersionConverted").await;
    let message = events[0]["message"].as_str().unwrap();
    assert!(
        events.len() == 1 && message.contains("as policy/v1, in place of policy/v1beta1"),
        "{events:#?}"
    );
}

#[tokio::test]
async fn an_endless_template_fails_its_own_plan_and_no_other() {
    const ENDLESS: &str = r"
templates:
  loops: '{{ $n := until 1000 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}{{ end }}'
plans: { deploy: [loops] }";
    let space = shared().await.members[0].namespace("endless").await;
    space.apply(version("endless-1", ENDLESS)).await;
    space
        .apply(instance("endless", "endless-1", &json!({})))
        .await;
    install(
        &space,
        application("app-1", "{ deploy: [config] }"),
        &json!({}),
    )
    .await;
    until_ready(&space, "app").await;
    let failed = until_saying(&space, "endless", "template loops, line 1: ").await;
    assert_eq!(plan(&failed, "deploy")["status"], "FATAL_ERROR");
    until_events(&space, "TaskRenderingError").await;
}

#[tokio::test]
async fn a_rejected_object_is_a_transient_error_and_no_parameter_is_told() {
    const SECRETIVE: &str = r#"
parameters: [{ name: data }, { name: label, default: plain }, { name: size, value-type: integer }]
templates:
  secret: |
    apiVersion: v1
    kind: ConfigMap
    metadata: { name: app, labels: { label: "{{ .Params.label }}" } }
    data: {{ .Params.data }}
plans: { deploy: [secret] }"#;
    let fleet = shared().await;
    let space = fleet.members[0].namespace("rejected").await;
    install(
        &space,
        version("app-1", SECRETIVE),
        &json!({ "data": "kudo-marker" }),
    )
    .await;
    let mut told = vec![until_saying(&space, "app", "expected map").await["status"].take()];
    let step = &told[0]["planStatus"]["deploy"]["phases"][0]["steps"][0];
    assert_eq!(step["status"], "ERROR");
    let start = "A transient error when executing task deploy.secret.secret.secret";
    assert!(
        step["message"].as_str().unwrap().starts_with(start),
        "{step}"
    );

    for (parameters, explanation) in [
        (
            json!({ "data": "{}", "label": "kudo-marker!" }),
            "metadata.labels",
        ),
        (
            json!({ "size": "kudo-marker" }),
            "spec.parameters.size: must be an integer",
        ),
    ] {
        space
            .edit(
                "Instance",
                "app",
                &json!({ "spec": { "parameters": parameters } }),
            )
            .await;
        told.push(until_saying(&space, "app", explanation).await["status"].take());
    }
    until_events(&space, "InvalidSpec").await;
    set(&space, json!({ "size": null, "label": null })).await;
    told.extend(space.list("Event").await);
    let told = Value::from(told).to_string() + &fleet.logs();
    assert!(!told.contains("kudo-marker"), "{told}");
}

#[tokio::test]
async fn a_deleted_instance_stays_until_its_cleanup_is_complete() {
    let member = &shared().await.members[0];
    let space = member.namespace("cleanup").await;
    member.node().hold(&space.namespace, "app-job");
    let plans = "{ deploy: [config, stuck], cleanup: [job] }";
    install(&space, application("app-1", plans), &json!({})).await;
    until_saying(&space, "app", "deploy.stuck").await;
    space.delete("Instance", "app").await;
    let held = until_saying(&space, "app", "cleanup.job").await;
    assert_eq!(
        held["metadata"]["finalizers"],
        json!(["kudo.dev.instance.cleanup"])
    );
    assert!(space.get("ConfigMap", "app").await.is_some());

    member.node().release(&space.namespace, "app-job");
    space.until_gone("Instance", "app").await;
    space.until_gone("ConfigMap", "app").await;
    let finished = until_events(&space, "PlanFinished").await;
    assert_eq!(
        finished[0]["message"],
        "plan cleanup finished with status COMPLETE"
    );
}
