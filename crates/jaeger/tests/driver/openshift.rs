//! What changes on OpenShift.

use fleetward_driver::Health;
use serde_json::{Value, json};

use crate::rig::{
    ELASTICSEARCH_OPERATOR, OPENSHIFT, Rig, column, driver, items, manifest, merge, production,
    provisioned, starting,
};

const ALL_IN_ONE: &str = "Deployment/traces";
const QUERY: &str = "Deployment/traces-query";
const SERVICE: &str = "Service/traces-query";

fn running(spec: Value) -> Rig {
    Rig::new(spec).serving(OPENSHIFT).reconciled()
}

/// The flags of a Deployment's container at `index` that start with `prefix`.
fn flags(rig: &Rig, deployment: &str, index: usize, prefix: &str) -> Vec<String> {
    let flags = items(&rig.pod(deployment)["containers"][index]["args"]).filter_map(Value::as_str);
    flags
        .filter_map(|flag| Some(flag.strip_prefix(prefix)?.to_owned()))
        .collect()
}

#[test]
fn the_cookie_secret_is_made_once_and_outlasts_a_change_of_strategy() {
    let mut rig = running(json!({}));
    let secret = flags(&rig, ALL_IN_ONE, 1, "--cookie-secret=").concat();
    assert!(secret.len() == 22 && secret.chars().all(char::is_alphanumeric));
    rig.0.setup.seed = [1; 32];
    assert_eq!(rig.reconcile(), [""; 0]);
    rig.edit(production(json!({})));
    assert_eq!(flags(&rig, QUERY, 1, "--cookie-secret="), [&*secret]);
    assert!(!rig.0.instance().json().contains(&secret));

    rig.edit(production(
        json!({ "ingress": { "options": { "cookie-secret": "mine" } } }),
    ));
    assert_eq!(flags(&rig, QUERY, 1, "--cookie-secret="), ["mine"]);
}

#[test]
fn without_security_there_is_no_proxy_and_the_route_ends_tls() {
    let mut rig = running(json!({ "ingress": { "openshift": { "delegateUrls": "{}" } } }));
    let writes = rig
        .edit(json!({ "ingress": { "security": "none", "openshift": { "delegateUrls": "{}" } } }));
    assert!(
        writes.contains(&"delete ClusterRoleBinding/shop-traces-oauth-proxy-auth-delegator".into())
    );
    assert!(
        !rig.has("ServiceAccount/traces-ui-proxy") && !rig.has("ConfigMap/traces-ui-configuration")
    );
    assert_eq!(
        column(&rig.pod(ALL_IN_ONE)["containers"], "name"),
        json!(["jaeger"])
    );
    let route = &rig.get("Route/traces")["spec"];
    assert_eq!(
        [&route["tls"]["termination"], &route["port"]["targetPort"]],
        ["edge", "http-query"]
    );
}

#[test]
fn the_proxy_follows_the_ingress_block() {
    let rig = running(json!({
        "serviceAccount": "mine",
        "volumeMounts": [{ "name": "users", "mountPath": "/users" }],
        "ingress": {
            "resources": { "limits": { "cpu": "1" } },
            "openshift": { "sar": " ", "htpasswdFile": "/users/file", "skipLogout": true },
        },
    }));
    let proxy = &rig.pod(ALL_IN_ONE)["containers"][1];
    assert_eq!(
        flags(&rig, ALL_IN_ONE, 1, "--openshift-"),
        ["service-account=mine"]
    );
    assert_eq!(
        flags(&rig, ALL_IN_ONE, 1, "--display-htpasswd-form="),
        ["false"]
    );
    assert_eq!(
        column(&proxy["volumeMounts"], "name"),
        json!(["traces-ui-oauth-proxy-tls", "traces-trusted-ca", "users"])
    );
    assert_eq!(proxy["resources"], json!({ "limits": { "cpu": "1" } }));
    assert!(
        !rig.has("ServiceAccount/traces-ui-proxy") && !rig.has("ConfigMap/traces-ui-configuration")
    );
}

#[test]
fn the_menu_ends_with_one_way_to_log_out() {
    let docs = json!({ "label": "Docs", "url": "https://docs.test" });
    let logout = json!({ "label": "Log Out", "url": "/oauth/sign_in", "anchorTarget": "_self" });
    for menu in [json!([docs]), json!([docs, logout])] {
        let rig = running(json!({ "ui": { "options": { "menu": menu } } }));
        let file = &rig.get("ConfigMap/traces-ui-configuration")["data"]["ui"];
        assert_eq!(*file, json!({ "menu": [docs, logout] }).to_string());
    }
}

#[test]
fn the_querys_containers_and_volumes_are_in_the_operators_order() {
    let streaming = json!({ "strategy": "streaming", "ingester": { "options": { "kafka.consumer.brokers": "k" } } });
    for (overrides, last) in [
        (json!({}), ["certs", "traces-service-ca"]),
        (streaming, ["traces-service-ca", "certs"]),
    ] {
        let mut spec = provisioned(json!({}));
        merge(&mut spec, overrides);
        let rig = Rig::new(spec)
            .serving(OPENSHIFT)
            .serving(ELASTICSEARCH_OPERATOR)
            .impatient()
            .reconciled();
        let pod = rig.pod(QUERY);
        assert_eq!(
            column(&pod["containers"], "name"),
            json!(["jaeger-query", "oauth-proxy", "jaeger-agent"])
        );
        let first = [
            "traces-ui-configuration-volume",
            "traces-trusted-ca",
            "traces-ui-oauth-proxy-tls",
        ];
        assert_eq!(
            column(&pod["volumes"], "name"),
            json!([&first[..], &last].concat())
        );
        assert!(!flags(&rig, QUERY, 2, "--agent.tags=")[0].contains("container.name"));

        let cleaner = "CronJob/traces-es-index-cleaner";
        assert_eq!(
            column(&rig.pod(cleaner)["volumes"], "name"),
            json!(["traces-trusted-ca", "certs"])
        );
        assert_eq!(rig.env(cleaner)[0], "SKIP_DEPENDENCIES=true");
    }
}

#[test]
fn agents_and_the_collector_use_tls_unless_their_options_say_otherwise() {
    const DAEMON_SET: &str = "DaemonSet/traces-agent-daemonset";
    let mut rig = running(production(json!({ "agent": { "strategy": "DaemonSet" } })));
    let tls = [
        "ca=/etc/pki/ca-trust/source/service-ca/service-ca.crt",
        "enabled=true",
        "server-name=traces-collector-headless.shop.svc.cluster.local",
    ];
    assert_eq!(flags(&rig, DAEMON_SET, 0, "--reporter.grpc.tls."), tls);
    assert_eq!(flags(&rig, QUERY, 2, "--reporter.grpc.tls."), tls[..2]);
    assert_eq!(
        rig.flags("Deployment/traces-collector", "--collector.grpc.tls.")
            .len(),
        3
    );

    rig.edit(production(json!({
        "agent": { "strategy": "DaemonSet", "options": { "reporter.grpc.tls.enabled": false } },
        "collector": { "options": { "collector.grpc.tls.enabled": false } },
    })));
    assert_eq!(
        flags(&rig, DAEMON_SET, 0, "--reporter.grpc.tls."),
        ["enabled=false"]
    );
    assert_eq!(
        rig.flags("Deployment/traces-collector", "--collector.grpc.tls.")
            .len(),
        1
    );
}

#[test]
fn a_top_level_mount_replaces_a_bundle() {
    let rig = running(
        json!({ "volumeMounts": [{ "name": "mine", "mountPath": "/etc/pki/ca-trust/extracted/pem/ca.pem" }] }),
    );
    assert!(!rig.has("ConfigMap/traces-trusted-ca") && rig.has("ConfigMap/traces-service-ca"));
    assert!(!rig.pod(ALL_IN_ONE).to_string().contains("trusted-ca"));
}

#[test]
fn the_route_fits_one_label_with_its_namespace_and_the_login_returns_to_it() {
    let instance = manifest(
        &"n".repeat(70),
        json!({ "ingress": { "hosts": ["a.test", "b.test"] } }),
    );
    let rig = Rig::of(driver(), instance).serving(OPENSHIFT).reconciled();
    let (name, route) = ("n".repeat(70), "n".repeat(58));
    assert_eq!(rig.get(&format!("Route/{route}"))["spec"]["host"], "a.test");
    assert_eq!(
        rig.get(&format!("ConsoleLink/jaeger-shop-{name}"))["spec"]["href"],
        "https://a.test"
    );
    let account = &rig.get(&format!("ServiceAccount/{name}-ui-proxy"))["metadata"]["annotations"];
    assert!(
        account
            .to_string()
            .contains(&format!(r#"\"name\":\"{route}\""#))
    );
}

#[test]
fn a_service_asks_for_the_proxys_certificate_before_it_switches_to_pods_that_need_it() {
    let mut rig = running(json!({ "ingress": { "security": "none" } }));
    rig.set_health(QUERY, starting());
    rig.edit(production(json!({})));
    assert!(
        rig.get(SERVICE)["metadata"]["annotations"]
            .to_string()
            .contains("traces-ui-oauth-proxy-tls")
    );
    assert_eq!(rig.backends(SERVICE), [ALL_IN_ONE]);
    rig.set_health(QUERY, Health::Healthy);
    rig.reconcile();
    assert_eq!(rig.backends(SERVICE), [QUERY]);
}
