//! What becomes of the objects that plans apply.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    install, plan, set,
    shorthand::{PIPES, application, instance, version},
    until_events, until_ready, until_reason, until_saying,
};
use crate::support::{audit, container, shared};

#[tokio::test]
async fn pods_roll_for_what_they_mount_or_run_and_not_for_their_number() {
    let space = shared().await.members[0].namespace("rolling").await;
    install(
        &space,
        application("app-1", "{ deploy: [config, server] }"),
        &json!({}),
    )
    .await;
    let spec = async || space.get("Deployment", "app").await.unwrap()["spec"].take();
    until_ready(&space, "app").await;
    let first = spec().await;

    set(&space, json!({ "replicas": "3" })).await;
    let scaled = spec().await;
    assert_eq!(
        (&scaled["replicas"], &scaled["template"]),
        (&json!(3), &first["template"])
    );

    set(&space, json!({ "greeting": "goodbye" })).await;
    let hash = |spec: &Value| {
        spec["template"]["metadata"]["annotations"]["kudo.dev/dependencies-hash"].clone()
    };
    assert_ne!(hash(&spec().await), hash(&first));

    let containers = |spec: &Value| {
        spec["template"]["spec"]["containers"]
            .as_array()
            .unwrap()
            .len()
    };
    set(&space, json!({ "helper": "false" })).await;
    assert_eq!((containers(&first), containers(&spec().await)), (2, 1));
}

#[tokio::test]
async fn drift_is_repaired_between_plans_and_what_a_plan_removed_stays_removed() {
    let fleet = shared().await;
    let (member, space) = (&fleet.members[0], fleet.members[0].namespace("drift").await);
    let plans = "{ deploy: [config, server, expose, job], update: [expose] }";
    install(&space, application("app-1", plans), &json!({})).await;
    until_ready(&space, "app").await;
    space.delete_and_await_repair("Service", "app").await;
    // No plan applies this greeting, so no repair may.
    let before = set(
        &space,
        json!({ "exposed": "false", "greeting": "unapplied" }),
    )
    .await;

    let inventory = format!(
        "fleetward-kudo-{}",
        before["metadata"]["uid"].as_str().unwrap()
    );
    space.delete_and_await_repair("Secret", &inventory).await;
    space.delete("Job", "app-job").await;
    space.delete_and_await_repair("Deployment", "app").await;
    space
        .edit(
            "ConfigMap",
            "app",
            &json!({ "data": { "greeting": "edited" } }),
        )
        .await;
    space
        .until("ConfigMap", "app", |it| it["data"]["greeting"] == "hello")
        .await;
    until_events(&space, "Repaired").await;

    // The new Deployment is unready at first, which must not be taken for the effect of the hold.
    fleet.resync(&space).await;
    until_ready(&space, "app").await;
    member.node().hold(&space.namespace, "app");
    let unready = until_reason(&space, "app", "ResourceNotReady").await;
    assert_eq!(unready["status"]["conditions"][0]["status"], "False");
    member.node().release(&space.namespace, "app");
    let after = until_ready(&space, "app").await;
    assert_eq!(
        after["status"]["planStatus"],
        before["status"]["planStatus"]
    );
    assert_eq!(fleet.resync(&space).await, 0);
    assert!(space.get("Service", "app").await.is_none());
    assert!(space.get("Job", "app-job").await.is_none());
}

#[tokio::test]
async fn what_a_create_puts_up_with_is_applied_and_an_autoscaler_is_not_fought() {
    const SLOPPY: &str = r"
templates:
  server: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: { name: app, app.test/stray: label, labels: null }
    spec:
      replicas: 1
      serviceName: unknown
      podManagementPolicy: unknown
      selector: { matchLabels: { app: app } }
      template:
        metadata: { labels: { app: app } }
        spec:
          tolerations: [{ operator: Exists, unknown: 1 }]
          containers:
            - name: server
              image: server.test
              args: null
              ports: [{ containerPort: 80, port: 80 }]
              env: [{ name: MODE, value: first }, { name: MODE, value: last }]
    ---
    apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    metadata: { name: app }
    spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: app } }
plans: { deploy: [server] }";
    let fleet = shared().await;
    let space = fleet.members[0].namespace("sloppy").await;
    install(&space, version("app-1", SLOPPY), &json!({})).await;
    until_ready(&space, "app").await;
    let server = space.delete_and_await_repair("Deployment", "app").await;
    assert_eq!(
        container(&server)["env"],
        json!([{ "name": "MODE", "value": "last" }])
    );

    space
        .edit("Deployment", "app", &json!({ "spec": { "replicas": 4 } }))
        .await;
    space
        .until("Deployment", "app", |it| it["status"]["readyReplicas"] == 4)
        .await;
    fleet.resync(&space).await;
    assert_eq!(fleet.resync(&space).await, 0);
    assert_eq!(
        space.get("Deployment", "app").await.unwrap()["spec"]["replicas"],
        4
    );
}

#[tokio::test]
async fn a_change_that_replaces_the_whole_instance_still_runs_its_plan() {
    let space = shared().await.members[0].namespace("replaced").await;
    install(
        &space,
        application("app-1", "{ deploy: [config] }"),
        &json!({}),
    )
    .await;
    until_ready(&space, "app").await;
    let replacement = json!({ "metadata": { "annotations": null }, "spec": { "parameters": { "greeting": "again" } } });
    space.edit("Instance", "app", &replacement).await;
    space
        .until("ConfigMap", "app", |it| it["data"]["greeting"] == "again")
        .await;
}

#[tokio::test]
async fn a_cluster_role_goes_with_its_last_instance_and_a_crd_or_what_was_there_stays() {
    const CLUSTER_WIDE: &str = r"
templates:
  roles: |
    { apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: { name: kudo-made },
      rules: [{ nonResourceURLs: [/metrics], verbs: [get] }] }
    ---
    { apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: { name: kudo-found } }
  crd: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: { name: gadgets.kudo.test }
    spec:
      group: kudo.test
      scope: Namespaced
      names: { kind: Gadget, plural: gadgets }
      versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
  gadget: '{ apiVersion: kudo.test/v1, kind: Gadget, metadata: { name: {{ .Name }} } }'
plans: { deploy: [roles, crd, gadget] }";
    let fleet = shared().await;
    let space = fleet.members[0].namespace("cluster-wide").await;
    space.apply(json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": "kudo-found" } })).await;
    install(&space, version("app-1", CLUSTER_WIDE), &json!({})).await;
    until_ready(&space, "app").await;
    space.apply(instance("other", "app-1", &json!({}))).await;
    until_ready(&space, "other").await;
    assert_eq!(fleet.resync(&space).await, 0);

    let uid = async || Some(space.get("ClusterRole", "kudo-made").await?["metadata"]["uid"].take());
    let made = uid().await.unwrap();
    for (name, left) in [("app", Some(made)), ("other", None)] {
        space.delete("Instance", name).await;
        space.until_gone("Instance", name).await;
        assert_eq!(uid().await, left);
    }
    assert!(space.get("ClusterRole", "kudo-found").await.is_some());
    let crd = space
        .get("CustomResourceDefinition", "gadgets.kudo.test")
        .await;
    assert!(crd.unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn a_delete_step_waits_until_the_object_is_really_gone() {
    let space = shared().await.members[0].namespace("deleting").await;
    let metadata = json!({ "name": "app", "finalizers": ["example.test/hold"] });
    space
        .apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata }))
        .await;
    install(
        &space,
        application("app-1", "{ deploy: [drop-config] }"),
        &json!({}),
    )
    .await;
    until_saying(&space, "app", "it is being deleted").await;
    space
        .edit(
            "ConfigMap",
            "app",
            &json!({ "metadata": { "finalizers": null } }),
        )
        .await;
    until_ready(&space, "app").await;
    assert!(space.get("ConfigMap", "app").await.is_none());
}

#[tokio::test]
async fn a_pipe_keeps_files_of_up_to_a_mebibyte_and_runs_once() {
    const POD: &str = "app.deploy.keys.keys.keys.pipepod";
    const SECRET: &str = "app.deploy.keys.keys.keys.key";
    let fleet = shared().await;
    let member = &fleet.members[0];
    let run = async |key: Option<&[u8]>| {
        let space = member.namespace("pipe").await;
        let node = member.node();
        node.put_file(
            &space.namespace,
            POD,
            "/out/settings",
            "MODE=piped-marker\n",
        );
        if let Some(key) = key {
            node.put_file(&space.namespace, POD, "/out/server.key", key);
        }
        install(&space, version("app-1", PIPES), &json!({})).await;
        space
    };

    let space = run(Some(b"\xff\x00key")).await;
    until_ready(&space, "app").await;
    space.until_gone("Pod", POD).await;
    let restored = space.delete_and_await_repair("Secret", SECRET).await;
    assert_eq!(
        restored["data"]["server.key"],
        STANDARD.encode(b"\xff\x00key")
    );
    let settings = space
        .get("ConfigMap", "app.deploy.keys.keys.keys.env")
        .await;
    assert_eq!(settings.unwrap()["data"], json!({ "MODE": "piped-marker" }));
    assert_eq!(
        space.get("ConfigMap", "user").await.unwrap()["data"]["key"],
        SECRET
    );
    let writes = audit::worker_writes(member, &space, Timestamp::UNIX_EPOCH);
    let pods = writes
        .iter()
        .filter(|it| it.resource == "pods" && it.verb == "patch");
    assert_eq!(pods.count(), 1);

    let too_large = vec![7; 1024 * 1024 + 1];
    until_ready(&run(Some(&too_large[1..])).await, "app").await;
    for (key, problem) in [
        (Some(&*too_large), "is larger than 1 MiB"),
        (None, "cannot be read"),
    ] {
        let space = run(key).await;
        let failed = until_saying(&space, "app", problem).await;
        assert_eq!(plan(&failed, "deploy")["status"], "FATAL_ERROR");
        until_events(&space, "PipeTaskError").await;
    }
    assert!(!fleet.logs().contains("piped-marker"));
}
