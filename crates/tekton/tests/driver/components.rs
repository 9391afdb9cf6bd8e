//! What components make of their specs.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_driver::{Reason, State};
use serde_json::{Value, json};

use crate::{Bucket, Made, cluster};

const CONTROLLER: &str = "tekton-pipelines-controller";

fn variables(container: &Value) -> BTreeMap<&str, &Value> {
    let listed = container["env"].as_array().unwrap().iter();
    listed
        .map(|it| {
            (
                it["name"].as_str().unwrap(),
                it.get("value").unwrap_or(&it["valueFrom"]),
            )
        })
        .collect()
}

#[test]
fn a_release_moves_into_the_target_namespace_with_all_that_refers_to_it() {
    let made = Made::of("TektonPipeline", json!({}));
    let webhook = &made.get(
        "ValidatingWebhookConfiguration",
        "validation.webhook.pipeline.tekton.dev",
    )["webhooks"][0];
    let conversion = &made.get("CustomResourceDefinition", "widgets.example.test")["spec"]["conversion"]
        ["webhook"];
    let (binding, role) = (
        made.get("ClusterRoleBinding", CONTROLLER),
        made.get("ClusterRole", CONTROLLER),
    );
    for moved in [
        &made.get("Deployment", "tekton-pipelines-remote-resolvers")["metadata"]["namespace"],
        &webhook["clientConfig"]["service"]["namespace"],
        &conversion["clientConfig"]["service"]["namespace"],
        &binding["subjects"][0]["namespace"],
        &role["rules"][0]["resourceNames"][0],
    ] {
        assert_eq!(moved, "ci");
    }
    assert_eq!(role["rules"][1]["resourceNames"][0], "tekton-pipelines");
    assert!(binding["subjects"][1]["namespace"].is_null());
    assert_eq!(
        made.all("Namespace")
            .map(|it| &it["metadata"]["name"])
            .collect::<Vec<_>>(),
        ["ci"]
    );
}

#[test]
fn settings_reach_their_config_maps_over_the_defaults_and_the_release() {
    let spec = json!({
        "coschedule": "", "max-result-size": 8192, "keep-pod-on-cancel": true, "default-timeout-minutes": 5,
        "traces.enabled": false, "hub-resolver-config": { "tekton-hub-api": "https://hub.test" },
    });
    let made = Made::of("TektonPipeline", spec);
    let flags = &made.get("ConfigMap", "feature-flags")["data"];
    assert_eq!(
        [
            "coschedule",
            "max-result-size",
            "keep-pod-on-cancel",
            "enable-api-fields",
            "released"
        ]
        .map(|it| &flags[it]),
        ["workspaces", "8192", "true", "beta", "kept"]
    );
    assert_eq!(
        made.get("ConfigMap", "config-defaults")["data"],
        json!({ "default-timeout-minutes": "5" })
    );
    // The release has one in each of its namespaces.
    let tracing = made
        .all("ConfigMap")
        .filter(|it| it["metadata"]["name"] == "config-tracing");
    assert_eq!(
        tracing.map(|it| &it["data"]).collect::<Vec<_>>(),
        [&json!({ "enabled": "false" })]
    );
    assert_eq!(
        variables(made.container("tekton-pipelines-remote-resolvers"))["TEKTON_HUB_API"],
        "https://hub.test"
    );
}

#[test]
fn ordinals_make_a_stateful_set_with_a_bucket_for_each_replica() {
    let performance =
        json!({ "statefulset-ordinals": true, "replicas": 3, "buckets": 7, "kube-api-qps": 50.0 });
    let made = Made::of("TektonPipeline", json!({ "performance": performance }));
    assert_eq!(made.all("Deployment").count(), 0);
    assert_eq!(
        made.get("ConfigMap", "config-leader-election-controller")["data"]["buckets"],
        "3"
    );
    let container = &made.pod("StatefulSet", CONTROLLER)["containers"][0];
    assert_eq!(
        container["args"].as_array().unwrap()[2..],
        ["-disable-ha=false", "-kube-api-qps=50"]
    );
    assert_eq!(variables(container)["STATEFUL_SERVICE_NAME"], CONTROLLER);
    let resolvers = made.pod("StatefulSet", "tekton-pipelines-remote-resolvers");
    assert_eq!(
        resolvers["containers"][0]["args"],
        json!(["-kube-api-qps=50"])
    );
}

#[test]
fn options_come_last_and_what_go_writes_for_an_unset_field_changes_nothing() {
    let container = json!({ "name": CONTROLLER, "resources": {}, "args": ["-entrypoint-image=own"], "image": "own" });
    let pod = json!({ "containers": [container, { "name": "extra", "image": "extra" }, { "name": "typo" }], "nodeSelector": { "pool": "own" }, "hostNetwork": true });
    let deployment = json!({ "metadata": { "creationTimestamp": null }, "spec": { "selector": null, "strategy": {}, "template": { "spec": pod } }, "status": {} });
    let options = json!({
        "deployments": { CONTROLLER: deployment, "typo": {} },
        "configMaps": { "config-defaults": { "data": { "a": "1" } }, "own": { "data": { "b": "2" } } },
        "webhookConfigurationOptions": { "validation.webhook.pipeline.tekton.dev": { "failurePolicy": "Ignore" } },
    });
    let config = json!({ "nodeSelector": { "pool": "ci" }, "priorityClassName": "high" });
    let mut cluster = cluster(
        "TektonPipeline",
        json!({ "options": options, "config": config }),
    );
    let made = Made::by(&mut cluster);
    let pod = made.pod("Deployment", CONTROLLER);
    assert_eq!(
        (&pod["nodeSelector"]["pool"], &pod["priorityClassName"]),
        (&json!("own"), &json!("high"))
    );
    assert_eq!(
        pod["containers"][0]["args"],
        json!(["-entrypoint-image", "own", "-disable-ha=false"])
    );
    assert_eq!(pod["containers"][1]["image"], "extra");
    assert!(made.get("Deployment", CONTROLLER)["spec"]["selector"].is_object());
    assert_eq!(made.get("ConfigMap", "config-defaults")["data"]["a"], "1");
    assert_eq!(made.get("ConfigMap", "own")["metadata"]["namespace"], "ci");
    assert_eq!(
        made.all("ValidatingWebhookConfiguration").next().unwrap()["webhooks"][0]["failurePolicy"],
        "Ignore"
    );
    assert!(pod["containers"][2].is_null());
    let in_pod = format!("spec.options.deployments.{CONTROLLER}.spec.template.spec");
    assert_eq!(
        cluster.readiness().message.split("; ").collect::<Vec<_>>(),
        [
            &format!("{in_pod}.hostNetwork cannot be changed by an option"),
            &format!("{in_pod}.containers[0].image cannot be changed by an option"),
            &format!(
                "{in_pod}.containers[2] names nothing that this component installs, and has no image"
            ),
            "spec.options.deployments.typo names nothing that this component installs"
        ]
    );
}

#[test]
fn a_registry_takes_the_place_of_each_images_own_in_flags_too() {
    let mut cluster = cluster("TektonPipeline", json!({}));
    cluster.setup.settings =
        Arc::new([(fleetward_tekton::REGISTRY.into(), "mirror.test/ci/".into())].into());
    cluster.edit(&json!({ "metadata": { "annotations": { "fleetward.io/versions": "pipeline=1.2.0,chain=0.1.0" } } }));
    let made = Made::by(&mut cluster);
    let container = made.container(CONTROLLER);
    assert_eq!(
        container["image"],
        format!("mirror.test/ci/tekton/{CONTROLLER}:v1.2.0")
    );
    assert_eq!(
        container["args"][1],
        "mirror.test/ci/tekton/entrypoint:v1.2.0"
    );
}

#[test]
fn policies_select_the_pods_of_any_release_and_yield_to_the_specs() {
    let own = json!({ "podSelector": {}, "policyTypes": ["Ingress"] });
    let made = Made::of(
        "TektonPipeline",
        json!({ "networkPolicy": { "policies": { "pipeline-webhook": own } } }),
    );
    let selected =
        |policy| &made.get("NetworkPolicy", policy)["spec"]["podSelector"]["matchLabels"];
    assert_eq!(
        *selected("pipeline-controller"),
        json!({ "app": CONTROLLER })
    );
    assert_eq!(
        *selected("pipeline-resolvers"),
        json!({ "app.kubernetes.io/name": "tekton-pipelines-remote-resolvers" })
    );
    assert_eq!(made.get("NetworkPolicy", "pipeline-webhook")["spec"], own);
    let disabled = Made::of(
        "TektonPipeline",
        json!({ "networkPolicy": { "disabled": true } }),
    );
    assert_eq!(disabled.all("NetworkPolicy").count(), 0);
}

#[test]
fn the_dashboard_has_a_release_for_each_mode() {
    let made = Made::of(
        "TektonDashboard",
        json!({ "readonly": true, "external-logs": "https://logs.test?a=b" }),
    );
    assert_eq!(
        made.container("tekton-dashboard")["args"],
        json!([
            "--external-logs=https://logs.test?a=b",
            "--pipelines-namespace=ci",
            "--read-only=true"
        ])
    );
    assert_eq!(
        Made::of("TektonDashboard", json!({})).container("tekton-dashboard")["args"][2],
        "--read-only=false"
    );
}

#[test]
fn results_gets_its_database_here_or_elsewhere() {
    let made = Made::of(
        "TektonResult",
        json!({ "db_port": 6432, "watcher": { "completed_run_grace_period": "-1s" } }),
    );
    assert_eq!(
        made.get("ConfigMap", "tekton-results-api-config")["data"]["config"],
        "DB_HOST=tekton-results-postgres-service.ci.svc.cluster.local\nDB_PORT=6432\nLOGS_API=false"
    );
    let watcher = made.container("tekton-results-watcher");
    assert_eq!(watcher["args"], json!(["-completed_run_grace_period=-1s"]));
    assert_eq!(
        variables(watcher)["TEKTON_RESULTS_API_SERVICE"],
        "tekton-results-api-service.ci.svc:8080"
    );
    assert!(made.get("Secret", "tekton-results-postgres")["data"]["POSTGRES_PASSWORD"].is_string());
    assert_eq!(
        made.get("Secret", "tekton-results-tls")["type"],
        "kubernetes.io/tls"
    );

    let spec = json!({ "is_external_db": true, "db_host": "db.test", "db_secret_name": "login", "db_secret_user_key": "user" });
    let made = Made::of("TektonResult", spec);
    assert_eq!(made.all("StatefulSet").count(), 0);
    assert!(made.get("Secret", "tekton-results-postgres").is_null());
    let api = variables(made.container("tekton-results-api"));
    assert_eq!(
        (api["DB_HOST"], &api["DB_USER"]["secretKeyRef"]),
        (
            &json!("db.test"),
            &json!({ "name": "login", "key": "user" })
        )
    );
}

#[test]
fn a_signing_key_is_in_no_set_and_a_lost_one_is_not_replaced() {
    let mut cluster = cluster(
        "TektonChain",
        json!({ "generateSigningSecret": true, "artifacts.oci.storage": "", "transparency.enabled": true }),
    );
    let made = Made::by(&mut cluster);
    let config = &made.get("ConfigMap", "chains-config")["data"];
    assert_eq!(
        [
            "artifacts.oci.storage",
            "artifacts.taskrun.storage",
            "transparency.enabled"
        ]
        .map(|it| &config[it]),
        ["", "oci", "true"]
    );
    let secrets: Vec<_> = made
        .all("Secret")
        .filter(|it| it["metadata"]["namespace"] == "ci")
        .collect();
    assert!(matches!(secrets[..], [only] if only["data"]["cosign.key"].is_string()));

    assert_eq!(cluster.reconcile().unwrap().len(), 0);
    cluster.remove(&fleetward_driver::Child::reference_in(secrets[0]).unwrap());
    assert_eq!(cluster.reconcile().unwrap().len(), 0);
    assert_eq!(cluster.readiness().reason, Reason::SecretLost);
}

#[test]
fn an_invalid_spec_names_its_field_and_makes_nothing() {
    for (kind, spec, error) in [
        (
            "TektonPipeline",
            json!({ "coschedule": "often" }),
            "spec.coschedule: must be one of workspaces",
        ),
        (
            "TektonPipeline",
            json!({ "disable-inline-spec": "pipeline,task" }),
            "spec.disable-inline-spec: must be some of",
        ),
        (
            "TektonPipeline",
            json!({ "performance": { "buckets": 11 } }),
            "spec.performance.buckets: must be a whole number from 1 to 10",
        ),
        (
            "TektonTrigger",
            json!({ "options": { "deployments": { "a": { "spec": { "replicas": "2" } } } } }),
            "spec.options.deployments.a.spec.replicas: invalid type",
        ),
        (
            "TektonTrigger",
            json!({ "networkPolicy": { "policies": { "A/b": {} } } }),
            "spec.networkPolicy.policies.A/b: must be named",
        ),
        (
            "TektonChain",
            json!({ "controllerEnvs": [{ "name": "PATH" }] }),
            "spec.controllerEnvs[0].name: must be MONGO",
        ),
        (
            "TektonResult",
            json!({ "watcher": { "store_deadline": "-1s" } }),
            "spec.watcher.store_deadline: must be a duration",
        ),
        (
            "TektonConfig",
            json!({ "result": { "loki_stack_name": "logs" } }),
            "spec.result.loki_stack_namespace: is required",
        ),
        (
            "TektonConfig",
            json!({ "pruner": { "keep": 1, "keep-since": 1 } }),
            "spec.pruner.keep-since: cannot",
        ),
        (
            "TektonConfig",
            json!({ "pruner": { "schedule": "61 3 * * *" } }),
            "spec.pruner.schedule: must be a schedule",
        ),
        (
            "TektonPipeline",
            json!({ "default-pod-template": "nodeSelector: [a" }),
            "spec.default-pod-template: must be a mapping in YAML",
        ),
        (
            "TektonConfig",
            json!({ "chain": [] }),
            "spec.chain: must be an object",
        ),
    ] {
        let mut cluster = cluster(kind, spec);
        let invalid = cluster.reconcile().unwrap_err().to_string();
        assert!(
            invalid.starts_with(error) && cluster.children().is_empty(),
            "{invalid}"
        );
    }
}

#[test]
fn a_file_that_is_no_release_fails_with_its_place() {
    for (text, error) in [
        ("", "v1.15.0/release.yaml has no Deployment"),
        ("<html>Sign in</html>", "v1.15.0/release.yaml, document 1"),
        (
            "{ apiVersion: apps/v1, kind: Deployment, metadata: { name: a }, spec: { template: [] } }",
            "document 1: spec.template",
        ),
    ] {
        let mut cluster = cluster("TektonPipeline", json!({}));
        cluster.setup.tools = Some(Arc::new(Bucket(Some(text))));
        assert_eq!(Made::by(&mut cluster).0.len(), 0);
        let readiness = cluster.readiness();
        assert!(
            readiness.state == State::Failed && readiness.message.contains(error),
            "{readiness:?}"
        );
    }
}
