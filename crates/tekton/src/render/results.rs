//! Gives Tekton Results its settings.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    namespace::rename_in,
    objects::{container, items_at, name_of, named, pod_of, put},
    performance::Controller,
    pods::{set_flags, set_variable},
};
use crate::spec::{Spec, given, result, values};

const API: &str = "tekton-results-api";
const WATCHER: Controller = Controller {
    deployment: "tekton-results-watcher",
    container: "watcher",
    election: "tekton-results-config-leader-election",
    can_run_alone: false,
};
const DATABASE: [&str; 2] = ["tekton-results-postgres", "tekton-results-postgres-service"];
const S3_VARIABLES: [&str; 7] = [
    "S3_ACCESS_KEY_ID",
    "S3_BUCKET_NAME",
    "S3_ENDPOINT",
    "S3_HOSTNAME_IMMUTABLE",
    "S3_MULTI_PART_SIZE",
    "S3_REGION",
    "S3_SECRET_ACCESS_KEY",
];

pub fn configure(
    objects: &mut Vec<Value>,
    Spec {
        fields, namespace, ..
    }: &Spec,
) {
    if fields["is_external_db"] == true {
        objects.retain(|it| !DATABASE.contains(&name_of(it)));
    }
    let variables = variables(fields, namespace);
    if let Some(config_map) = named(objects, "ConfigMap", "tekton-results-api-config") {
        let set = |line: &str| {
            let entry = variables.get_key_value(line.split('=').next().unwrap_or_default());
            // The file has no way to write a line break. The variable has the value all the same.
            let entry = entry.filter(|(_, value)| !value.contains('\n'));
            entry.map_or_else(|| line.into(), |(name, value)| format!("{name}={value}"))
        };
        let lines = config_map["data"]["config"]
            .as_str()
            .unwrap_or_default()
            .split('\n');
        config_map["data"]["config"] = lines.map(set).collect::<Vec<_>>().join("\n").into();
    }
    for deployment in objects.iter_mut().filter(|it| it["kind"] == "Deployment") {
        let is_watcher = name_of(deployment) == WATCHER.deployment;
        let Some(first) = items_at(pod_of(deployment), "/containers").next() else {
            continue;
        };
        let is_address =
            |it: &&mut Value| it["name"] == "DB_ADDR" || it["name"] == "TEKTON_RESULTS_API_SERVICE";
        let addresses = items_at(first, "/env")
            .filter(is_address)
            .filter_map(|it| it.get_mut("value"));
        addresses.for_each(|it| rename_in(it, namespace));
        if is_watcher {
            items_at(first, "/args").for_each(|it| rename_in(it, namespace));
            set_flags(first, given(result::WATCHER, &fields["watcher"]));
        } else {
            use_own_login(first, fields);
        }
    }
    if let Some(api) = named(objects, "Deployment", API) {
        configure_api(api, fields, &variables);
    }
    WATCHER.tune(objects, &fields["performance"]);
}

fn text<'a>(spec: &'a Value, field: &str) -> Option<&'a str> {
    spec[field].as_str().filter(|it| !it.is_empty())
}

fn variables(spec: &Value, namespace: &str) -> BTreeMap<String, String> {
    let mut implied = Vec::new();
    if spec["is_external_db"] != true {
        implied.push((
            "db_host",
            format!("{}.{namespace}.svc.cluster.local", DATABASE[1]),
        ));
    }
    if let Some((name, namespace)) =
        text(spec, "loki_stack_name").zip(text(spec, "loki_stack_namespace"))
    {
        let url = format!("https://{name}-gateway-http.{namespace}.svc.cluster.local:8080");
        let fixed = [
            ("logs_api", "true"),
            ("logs_type", "loki"),
            ("logging_plugin_api_url", &url),
            ("logging_plugin_proxy_path", "/api/logs/v1/application"),
            (
                "logging_plugin_token_path",
                "/var/run/secrets/kubernetes.io/serviceaccount/token",
            ),
            ("logging_plugin_namespace_key", "kubernetes_namespace_name"),
            ("logging_plugin_static_labels", "log_type=application"),
            ("logging_plugin_forwarder_delay_duration", "10"),
        ];
        implied.extend(fixed.map(|(name, value)| (name, value.into())));
    }
    let implied = implied
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value));
    let all = implied.chain(values(result::API, spec));
    all.map(|(name, value)| (name.to_uppercase(), value))
        .collect()
}

fn from_secret(container: &mut Value, variable: &str, source: &Value) {
    put(
        container,
        "env",
        json!({ "name": variable, "valueFrom": { "secretKeyRef": source } }),
    );
}

fn use_own_login(container: &mut Value, spec: &Value) {
    let Some(secret) = text(spec, "db_secret_name") else {
        return;
    };
    for (variable, field, default) in [
        ("DB_USER", "db_secret_user_key", "POSTGRES_USER"),
        ("DB_PASSWORD", "db_secret_password_key", "POSTGRES_PASSWORD"),
    ] {
        let key = text(spec, field).unwrap_or(default);
        from_secret(container, variable, &json!({ "name": secret, "key": key }));
    }
}

fn configure_api(deployment: &mut Value, spec: &Value, variables: &BTreeMap<String, String>) {
    let Some(api) = container(deployment, "api") else {
        return;
    };
    for (name, value) in variables {
        set_variable(api, name, value);
    }
    if let Some(secret) = text(spec, "secret_name") {
        for key in S3_VARIABLES {
            from_secret(
                api,
                key,
                &json!({ "name": secret, "key": key, "optional": true }),
            );
        }
    }
    if spec["logs_api"] != true {
        return;
    }
    let mut volumes = Vec::new();
    if let Some((claim, path)) = text(spec, "logging_pvc_name").zip(text(spec, "logs_path")) {
        volumes.push((
            path,
            json!({ "name": "tekton-logs", "persistentVolumeClaim": { "claimName": claim } }),
        ));
    }
    let login = text(spec, "gcs_creds_secret_name").zip(text(spec, "gcs_creds_secret_key"));
    if let Some((secret, key)) = login.filter(|_| spec["logs_type"] == "GCS") {
        const FOLDER: &str = "/creds/google";
        set_variable(
            api,
            "GOOGLE_APPLICATION_CREDENTIALS",
            &format!("{FOLDER}/{key}"),
        );
        let source = json!({ "secretName": secret, "items": [{ "key": key, "path": key }] });
        volumes.push((FOLDER, json!({ "name": "google-creds", "secret": source })));
    }
    for (path, volume) in &volumes {
        put(
            api,
            "volumeMounts",
            json!({ "name": volume["name"], "mountPath": path }),
        );
    }
    for (_, volume) in volumes {
        put(pod_of(deployment), "volumes", volume);
    }
}
