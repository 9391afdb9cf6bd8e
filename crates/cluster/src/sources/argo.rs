//! Translates Argo CD's description of a cluster into a kubeconfig's terms.

use std::collections::BTreeMap;

use fleetward_model::decode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::Content;
use crate::kubeconfig::Profile;

/// Argo CD takes this for its own cluster, and uses its pod's account there.
const OWN_CLUSTER: &str = "https://kubernetes.default.svc";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    username: Option<String>,
    password: Option<String>,
    bearer_token: Option<String>,
    proxy_url: Option<String>,
    tls_client_config: Option<Tls>,
    aws_auth_config: Option<Aws>,
    exec_provider_config: Option<Exec>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tls {
    insecure: Option<bool>,
    server_name: Option<String>,
    ca_data: Option<String>,
    cert_data: Option<String>,
    key_data: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Aws {
    cluster_name: String,
    #[serde(rename = "roleARN")]
    role_arn: Option<String>,
    profile: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exec {
    command: String,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    api_version: Option<String>,
    install_hint: Option<String>,
}

pub(super) fn profile(content: &Content) -> Result<Profile, String> {
    let server = content.text("server")?;
    let server = server.trim().trim_end_matches('/');
    let config = content.text("config");
    let config = config.and_then(|json| {
        decode::<Settings>(&json).map_err(|error| match &*error.field {
            "." | "?" => "key config is not a JSON object".into(),
            field => format!("key config is not valid at {field}"),
        })
    });
    if server == OWN_CLUSTER && !config.as_ref().is_ok_and(Settings::has_credentials) {
        return Err(
            "it is Argo CD's own cluster and holds no credentials; use --in-cluster".into(),
        );
    }
    let config = config?;
    let tls = config.tls_client_config.unwrap_or_default();
    let cluster = json!({
        "server": server,
        "proxy-url": config.proxy_url,
        "insecure-skip-tls-verify": tls.insecure,
        "tls-server-name": tls.server_name,
        "certificate-authority-data": tls.ca_data,
    });
    let exec = config.aws_auth_config.map(Exec::from);
    let user = json!({
        "username": config.username,
        "password": config.password,
        "token": config.bearer_token,
        "client-certificate-data": tls.cert_data,
        "client-key-data": tls.key_data,
        "exec": exec.or(config.exec_provider_config).map(Exec::into_plugin),
    });
    let cluster = serde_json::from_value(cluster).expect("these are a cluster's fields");
    let user = serde_json::from_value(user).expect("these are a user's fields");
    Profile::new(cluster, user, None)
}

impl Settings {
    fn has_credentials(&self) -> bool {
        let tls = self.tls_client_config.as_ref();
        self.bearer_token.is_some() || tls.is_some_and(|tls| tls.key_data.is_some())
    }
}

/// Argo CD has a helper of its own for this. The AWS CLI gives the same token.
impl From<Aws> for Exec {
    fn from(aws: Aws) -> Self {
        let mut args = vec!["eks".to_owned(), "get-token".into(), "--output=json".into()];
        for (flag, value) in [
            ("--cluster-name", Some(aws.cluster_name)),
            ("--role-arn", aws.role_arn),
            ("--profile", aws.profile),
        ] {
            let value = value.filter(|value| !value.is_empty());
            args.extend(value.map(|value| format!("{flag}={value}")));
        }
        Self {
            command: "aws".into(),
            args: Some(args),
            env: None,
            api_version: Some("client.authentication.k8s.io/v1beta1".into()),
            install_hint: None,
        }
    }
}

impl Exec {
    fn into_plugin(self) -> Value {
        let variable = |(name, value)| json!({ "name": name, "value": value });
        json!({
            "command": self.command,
            "args": self.args,
            "env": self.env.into_iter().flatten().map(variable).collect::<Value>(),
            "apiVersion": self.api_version,
            "installHint": self.install_hint,
            "interactiveMode": "Never",
        })
    }
}
