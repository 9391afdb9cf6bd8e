//! What a spec puts into Deployments, the DaemonSet and the files that they mount.

use serde_json::{Value, json};

use crate::rig::{Rig, column, production};

const ALL_IN_ONE: &str = "Deployment/traces";
const COLLECTOR: &str = "Deployment/traces-collector";
const QUERY: &str = "Deployment/traces-query";
const DAEMON_SET: &str = "DaemonSet/traces-agent-daemonset";
const AUTOSCALER: &str = "HorizontalPodAutoscaler/traces-collector";

#[test]
fn the_strategy_ignores_case_and_falls_back_to_all_in_one() {
    assert!(Rig::running(production(json!({ "strategy": "PRODUCTION" }))).has(COLLECTOR));
    for spec in [
        production(json!({ "strategy": "staging" })),
        production(json!({ "storage": { "type": "badger" } })),
        json!({ "strategy": "streaming" }),
    ] {
        assert!(Rig::running(spec).has(ALL_IN_ONE));
    }
}

#[test]
fn a_spec_that_the_operator_filled_with_defaults_renders_like_an_empty_one() {
    let rewritten = Rig::running(json!({
        "strategy": "allinone",
        "resources": {},
        "allInOne": { "image": "", "options": {}, "metricsStorage": {}, "resources": {} },
        "ingress": { "security": "none", "openshift": {} },
        "storage": {
            "type": "memory",
            "esIndexCleaner": { "numberOfDays": 7, "schedule": "55 23 * * *" },
            "elasticsearch": { "name": "elasticsearch", "nodeCount": 3, "resources": { "requests": { "cpu": "1" } } },
        },
    }));
    assert_eq!(rewritten.0.children(), Rig::running(json!({})).0.children());
}

#[test]
fn flags_are_own_storage_and_generated_ones_sorted_with_duplicates() {
    let rig = Rig::running(production(json!({
        "collector": { "options": { "log-level": "warn", "es": { "timeout": "9s" } } },
        "storage": { "options": { "es.timeout": "5s", "es-archive.enabled": true, "cassandra.port": 1 } },
    })));
    let expected = json!([
        "--es-archive.enabled=true",
        "--es.server-urls=http://es-1:9200,http://es-2:9200",
        "--es.timeout=5s",
        "--es.timeout=9s",
        "--log-level=warn",
        "--sampling.strategies-file=/etc/jaeger/sampling/sampling.json",
    ]);
    assert_eq!(rig.container(COLLECTOR)["args"], expected);
}

#[test]
fn a_component_outranks_the_top_level() {
    let rig = Rig::running(production(json!({
        "annotations": { "owner": "top", "prometheus.io/scrape": "false" },
        "resources": { "limits": { "cpu": 1, "memory": "1Gi" } },
        "securityContext": { "runAsUser": 1, "fsGroup": 1 },
        "serviceAccount": "shared",
        "livenessProbe": { "tcpSocket": { "port": 1 } },
        "imagePullSecrets": [{ "name": "top" }],
        "tolerations": [{ "key": "top" }],
        "volumes": [{ "name": "a", "secret": {} }, { "name": "b", "emptyDir": {} }],
        "volumeMounts": [{ "name": "a", "mountPath": "/top" }, { "name": "b", "mountPath": "/own" }],
        "collector": {
            "annotations": { "owner": "own" },
            "resources": { "limits": { "cpu": 0.5 } },
            "securityContext": { "runAsUser": 2 },
            "imagePullSecrets": [{ "name": "own" }],
            "tolerations": [{ "key": "own" }],
            "volumes": [{ "name": "a", "emptyDir": {} }],
            "volumeMounts": [{ "name": "a", "mountPath": "/own" }],
        },
    })));
    let (pod, container) = (rig.pod(COLLECTOR), rig.container(COLLECTOR));
    let annotations = &rig.template(COLLECTOR)["metadata"]["annotations"];
    assert_eq!(
        [&annotations["owner"], &annotations["prometheus.io/scrape"]],
        ["own", "false"]
    );
    assert_eq!(
        rig.get(COLLECTOR)["metadata"]["annotations"]["prometheus.io/scrape"],
        "true"
    );
    assert_eq!(
        container["resources"],
        json!({ "limits": { "cpu": "0.5", "memory": "1Gi" } })
    );
    assert_eq!(pod["securityContext"], json!({ "runAsUser": 2 }));
    assert_eq!(pod["serviceAccountName"], "shared");
    assert_eq!(container["livenessProbe"]["httpGet"]["port"], 14269);
    assert_eq!(column(&pod["imagePullSecrets"], "name"), json!(["top"]));
    assert_eq!(column(&pod["tolerations"], "key"), json!(["own", "top"]));
    assert_eq!(pod["volumes"][0], json!({ "name": "a", "emptyDir": {} }));
    assert_eq!(
        column(&pod["volumes"], "name"),
        json!(["a", "b", "traces-sampling-configuration-volume"])
    );
    assert_eq!(
        column(&container["volumeMounts"], "mountPath"),
        json!(["/own", "/etc/jaeger/sampling"])
    );
}

#[test]
fn a_components_own_fields_reach_its_pod() {
    let lifecycle = json!({ "preStop": { "httpGet": { "port": "admin-http" } } });
    let probe = json!({ "tcpSocket": { "port": 14250 } });
    let rig = Rig::running(production(json!({ "collector": {
        "lifecycle": lifecycle, "livenessProbe": probe, "nodeSelector": { "pool": "a" },
        "priorityClassName": "high", "terminationGracePeriodSeconds": 5,
    } })));
    let (pod, container) = (rig.pod(COLLECTOR), rig.container(COLLECTOR));
    assert_eq!(
        [&container["lifecycle"], &container["livenessProbe"]],
        [&lifecycle, &probe]
    );
    assert_eq!(
        [&pod["nodeSelector"]["pool"], &pod["priorityClassName"]],
        ["a", "high"]
    );
    assert_eq!(pod["terminationGracePeriodSeconds"], 5);
}

#[test]
fn the_labels_that_name_instance_and_manager_cannot_be_overridden_at_the_top() {
    let labels = json!({ "app.kubernetes.io/instance": "x", "app.kubernetes.io/managed-by": "x" });
    assert_eq!(
        Rig::running(json!({ "labels": labels })).0.children(),
        Rig::running(json!({})).0.children()
    );
}

#[test]
fn probes_scraping_and_the_service_follow_the_admin_port() {
    let options = json!({ "admin.http.host-port": "[::]:9000", "admin-http-port": ":9001" });
    let rig = Rig::running(production(json!({ "query": { "options": options } })));
    assert_eq!(
        column(&rig.container(QUERY)["ports"], "containerPort"),
        json!([16685, 16686, 9000])
    );
    assert_eq!(
        rig.container(QUERY)["readinessProbe"]["httpGet"]["port"],
        9000
    );
    assert_eq!(
        rig.template(QUERY)["metadata"]["annotations"]["prometheus.io/port"],
        "9000"
    );
    assert_eq!(
        rig.get("Service/traces-query")["spec"]["ports"][2]["port"],
        9000
    );
}

#[test]
fn an_otlp_option_replaces_the_variables_and_can_close_the_ports() {
    for enabled in [true, false] {
        let rig = Rig::running(
            json!({ "allInOne": { "options": { "collector.otlp.enabled": enabled } } }),
        );
        assert!(!rig.env(ALL_IN_ONE).concat().contains("OTLP"));
        for owner in [
            rig.container(ALL_IN_ONE),
            &rig.get("Service/traces-collector")["spec"],
        ] {
            assert_eq!(owner["ports"].to_string().contains("grpc-otlp"), enabled);
        }
    }
}

#[test]
fn metrics_storage_and_proxy_variables_keep_their_order() {
    let settings = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": { "HTTP_PROXY": "http://proxy" },
        "metadata": { "namespace": "fleetward-system", "name": "pod-proxy" },
    });
    let metrics = json!({ "type": "prometheus", "server-url": "http://prometheus" });
    let spec =
        production(json!({ "query": { "metricsStorage": metrics, "tracingEnabled": false } }));
    let expected = [
        "SPAN_STORAGE_TYPE=elasticsearch",
        "METRICS_STORAGE_TYPE=prometheus",
        "JAEGER_DISABLED=true",
        "PROMETHEUS_SERVER_URL=http://prometheus",
        "HTTP_PROXY=http://proxy",
        "http_proxy=http://proxy",
    ];
    assert_eq!(
        Rig::new(spec).beside(&settings).reconciled().env(QUERY),
        expected
    );
}

#[test]
fn grpc_storage_gets_the_name_that_the_image_understands() {
    for (written, image, expected) in [
        ("grpc", "", "grpc"),
        ("grpc-plugin", "", "grpc"),
        ("grpc-plugin", "all-in-one:latest", "grpc"),
        ("grpc-plugin", "all-in-one:1.59.0", "grpc-plugin"),
        ("grpc", "all-in-one:1.57.0", "grpc-plugin"),
    ] {
        let storage =
            json!({ "type": written, "options": { "grpc-storage.server": "store:17271" } });
        let rig = Rig::running(json!({ "allInOne": { "image": image }, "storage": storage }));
        assert_eq!(
            rig.env(ALL_IN_ONE)[0],
            format!("SPAN_STORAGE_TYPE={expected}")
        );
        assert_eq!(
            rig.container(ALL_IN_ONE)["args"][0],
            "--grpc-storage.server=store:17271"
        );
    }
}

#[test]
fn a_storage_plugin_is_installed_through_a_writable_volume() {
    let rig = Rig::running(
        json!({ "storage": { "type": "grpc-plugin", "grpcPlugin": { "image": "plugin:1" } } }),
    );
    let mounts = &rig.container(ALL_IN_ONE)["volumeMounts"];
    assert_eq!(
        mounts[2],
        json!({ "name": "plugin-volume", "mountPath": "/plugin" })
    );
    let installer =
        json!([{ "name": "install-plugin", "image": "plugin:1", "volumeMounts": mounts }]);
    assert_eq!(rig.pod(ALL_IN_ONE)["initContainers"], installer);
}

#[test]
fn the_ui_offers_what_storage_can_do_unless_told_otherwise() {
    let ui = |spec: Value| {
        Rig::running(production(spec)).get("ConfigMap/traces-ui-configuration")["data"]["ui"]
            .clone()
    };
    let storage =
        json!({ "options": { "es-archive.enabled": true }, "dependencies": { "enabled": false } });
    assert_eq!(
        ui(json!({ "storage": storage })),
        r#"{"archiveEnabled":true,"dependencies":{"menuEnabled":false}}"#
    );
    let options =
        json!({ "dependencies": { "menuEnabled": true }, "archiveEnabled": false, "a.b": null });
    assert_eq!(
        ui(json!({ "storage": storage, "ui": { "options": options } })),
        r#"{"a.b":null,"archiveEnabled":false,"dependencies":{"menuEnabled":true}}"#
    );
}

#[test]
fn a_strategies_file_of_the_users_replaces_the_generated_one() {
    let rig = Rig::running(
        json!({ "allInOne": { "options": { "sampling.strategies-file": "/mine.json" } } }),
    );
    assert!(!rig.has("ConfigMap/traces-sampling-configuration"));
    assert_eq!(
        rig.container(ALL_IN_ONE)["args"],
        json!(["--sampling.strategies-file=/mine.json"])
    );
    assert_eq!(rig.pod(ALL_IN_ONE)["volumes"], Value::Null);
}

#[test]
fn the_collector_autoscales_unless_its_replicas_are_settled() {
    let rig = Rig::running(production(
        json!({ "collector": { "minReplicas": 2, "maxReplicas": -1 } }),
    ));
    let spec = &rig.get(AUTOSCALER)["spec"];
    assert_eq!([&spec["minReplicas"], &spec["maxReplicas"]], [2, 100]);
    assert_eq!(rig.get(COLLECTOR)["spec"].get("replicas"), None);
    for collector in [json!({ "replicas": 0 }), json!({ "autoscale": false })] {
        let rig = Rig::running(production(json!({ "collector": collector })));
        assert!(!rig.has(AUTOSCALER));
        assert_eq!(
            rig.get(COLLECTOR)["spec"].get("replicas"),
            collector.get("replicas")
        );
    }
}

#[test]
fn a_rolling_update_owns_both_of_its_limits() {
    let rig =
        Rig::running(json!({ "allInOne": { "strategy": { "rollingUpdate": { "maxSurge": 1 } } } }));
    let expected = json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": 1, "maxUnavailable": "25%" } });
    assert_eq!(rig.get(ALL_IN_ONE)["spec"]["strategy"], expected);
}

#[test]
fn the_query_sidecar_takes_only_the_agents_volumes_and_goes_with_tracing() {
    let volume = |name: &str| json!({ "name": name, "emptyDir": {} });
    let mount = |name: &str| json!({ "name": name, "mountPath": format!("/{name}") });
    let mut rig = Rig::running(production(json!({
        "volumes": [volume("top")],
        "volumeMounts": [mount("top")],
        "agent": { "volumes": [volume("own")], "volumeMounts": [mount("own")], "imagePullSecrets": [{ "name": "own" }] },
    })));
    let pod = rig.pod(QUERY);
    assert_eq!(pod["containers"][1]["volumeMounts"], json!([mount("own")]));
    assert_eq!(column(&pod["volumes"], "name"), json!(["top", "own"]));
    assert_eq!(column(&pod["imagePullSecrets"], "name"), json!(["own"]));

    rig.edit(production(json!({ "query": { "tracingEnabled": false } })));
    assert!(!rig.get(QUERY).to_string().contains("agent"));
    assert!(
        !rig.get(QUERY)
            .to_string()
            .contains("sidecar.jaegertracing.io")
    );
}

#[test]
fn the_sidecar_has_no_probes_on_a_port_that_the_query_holds() {
    let rig = Rig::running(production(
        json!({ "query": { "options": { "admin.http.host-port": ":14271" } } }),
    ));
    let sidecar = &rig.pod(QUERY)["containers"][1];
    assert_eq!(sidecar["name"], "jaeger-agent");
    assert_eq!(
        (sidecar.get("livenessProbe"), sidecar.get("readinessProbe")),
        (None, None)
    );
}

#[test]
fn the_daemon_sets_host_ports_and_dns_follow_the_agent_block() {
    let options = json!({ "processor.jaeger-compact.server-host-port": ":7000", "reporter.grpc.host-port": "other:1" });
    let rig = Rig::running(json!({
        "imagePullSecrets": [{ "name": "top" }],
        "agent": { "strategy": "daemonset", "hostNetwork": true, "options": options },
    }));
    let (pod, container) = (rig.pod(DAEMON_SET), rig.container(DAEMON_SET));
    assert_eq!(
        column(&container["ports"], "hostPort"),
        json!([5775, 5778, 7000, 6832, 14271])
    );
    assert_eq!(container["args"][1], "--reporter.grpc.host-port=other:1");
    assert_eq!(pod["hostNetwork"], true);
    assert_eq!(pod["dnsPolicy"], "ClusterFirstWithHostNet");
    assert_eq!(pod.get("imagePullSecrets"), None);
}
