//! How a user reaches the sandbox's clusters: as a kubeconfig, or as a client.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::credentials::Credentials;

/// A kubeconfig with a context named after each cluster. The first is the current one.
pub(crate) fn render(
    credentials: &Credentials,
    user: &str,
    clusters: &[(&str, SocketAddr)],
) -> String {
    let authority = BASE64_STANDARD.encode(credentials.authority.pem());
    let cluster = |(name, address): &(&str, SocketAddr)| {
        json!({
            "name": name,
            "cluster": {
                "server": format!("https://{address}"),
                "certificate-authority-data": authority,
            },
        })
    };
    let context = |(name, _): &(&str, SocketAddr)| json!({ "name": name, "context": { "cluster": name, "user": user } });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": clusters.iter().map(cluster).collect::<Value>(),
        "contexts": clusters.iter().map(context).collect::<Value>(),
        "current-context": clusters.first().map(|(name, _)| name),
        "users": [{ "name": user, "user": { "token": credentials.tokens[user] } }],
    });
    serde_saphyr::to_string(&config).expect("any JSON value can be written as YAML")
}

/// A client on the current runtime. It ignores the environment's kubeconfig and proxy settings.
pub(crate) fn client(credentials: &Credentials, user: &str, address: SocketAddr) -> kube::Client {
    let url = format!("https://{address}")
        .parse()
        .expect("a socket address makes a valid URL");
    let mut config = kube::Config::new(url);
    config.root_cert = Some(vec![credentials.authority.der().to_vec()]);
    config.auth_info.token = Some(credentials.tokens[user].as_str().into());
    kube::Client::try_from(config).expect("the sandbox's own credentials are valid")
}
