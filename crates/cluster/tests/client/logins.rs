//! Each way to log in that a kubeconfig file can name, with the client that the hub uses.

use std::{
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use fleetward_cluster::ApiServer;
use fleetward_model::Cause;
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use serde_json::{Value, json};

use crate::support::{Folder, Server, identity, reply, until};

/// An API server whose version is the token that it was asked with. It refuses `revoked…`, and any
/// certificate but that of `client`.
async fn mirror(client: Option<&rcgen::Certificate>) -> Server {
    let client = client.map(|it| it.der().to_vec());
    Server::start(move |asked| {
        let header = asked.head.headers.get("authorization");
        let token = header.map_or("", |it| &it.to_str().unwrap()["Bearer ".len()..]);
        let is_refused = token.starts_with("revoked") || asked.certificate != client;
        let status = if is_refused { 401 } else { 200 };
        reply(status, &json!({ "gitVersion": token }))
    })
    .await
}

impl Folder {
    /// A user whose plugin notes what it is told in `runs`, and prints `reply`.
    fn plugin(&self) -> Value {
        let script = r#"echo "$KUBERNETES_EXEC_INFO" >> "$FOLDER/runs"; cat "$FOLDER/reply""#;
        json!({ "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "sh",
            "args": ["-c", script],
            "env": [{ "name": "FOLDER", "value": self.0.path() }],
            "interactiveMode": "Never",
            "provideClusterInfo": true,
        } })
    }

    fn reply(&self, status: &Value) {
        let reply = json!({ "kind": "ExecCredential", "status": status });
        self.write("reply", &reply.to_string());
    }
}

async fn until_sending(api: &ApiServer, token: &str) {
    until(async || api.version().await.ok().filter(|sent| sent == token)).await;
}

#[tokio::test]
async fn a_plugin_runs_once_for_a_token_and_again_when_that_is_refused_or_expires() {
    let (server, folder) = (mirror(None).await, Folder::new());
    let credentials = folder.credentials(&server, &folder.plugin());
    folder.reply(&json!({ "token": "revoked" }));
    credentials.connect().await.unwrap();
    let api = credentials.connect().await.unwrap();
    let runs = fs::read_to_string(folder.0.path().join("runs")).unwrap();
    let told: Value = serde_json::from_str(&runs).expect("it ran once");
    assert_eq!(told["spec"]["cluster"]["server"], server.url);
    assert_eq!(told["spec"]["interactive"], false);
    let refusal = api.version().await.unwrap_err();
    assert!(matches!(refusal.cause, Cause::Unauthorized(_)), "{refusal}");

    let soon = Timestamp::now() + SignedDuration::from_secs(3);
    folder.reply(&json!({ "token": "brief", "expirationTimestamp": soon }));
    until_sending(&api, "brief").await;
    folder.reply(&json!({ "token": "lasting" }));
    until_sending(&api, "lasting").await;
}

#[tokio::test]
async fn a_client_reads_its_token_file_again_when_it_is_refused() {
    let (server, folder) = (mirror(None).await, Folder::new());
    folder.write("token", "revoked\n");
    let credentials = folder.credentials(&server, &json!({ "tokenFile": "token" }));
    let api = credentials.connect().await.unwrap();
    folder.write("token", "\u{FEFF}next\r\n");
    until_sending(&api, "next").await;
}

#[tokio::test]
async fn a_token_file_comes_before_a_token_which_serves_while_the_file_cannot_be_read() {
    let (server, folder) = (mirror(None).await, Folder::new());
    let user = json!({ "token": "inline", "tokenFile": "token" });
    for expected in ["inline", "filed"] {
        let api = folder.credentials(&server, &user).connect().await.unwrap();
        assert_eq!(api.version().await.unwrap(), expected);
        folder.write("token", "filed\n");
    }
}

/// The plugin states no expiry, and keeps giving one certificate until that has expired.
#[tokio::test]
async fn no_request_fails_while_a_plugins_short_lived_certificates_expire() {
    let folder = Arc::new(Folder::new());
    let issue = |folder: &Folder, seconds: u64| {
        let end = Timestamp::now().as_second().unsigned_abs() + seconds;
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
        params.not_after = date_time_ymd(1970, 1, 1) + Duration::from_secs(end);
        let (certificate, key) = (params.self_signed(&key).unwrap().pem(), key.serialize_pem());
        folder.reply(&json!({ "clientCertificateData": certificate, "clientKeyData": key }));
    };
    issue(&folder, 3);
    let plugins_folder = folder.clone();
    let server = Server::start(move |asked| {
        let der = asked.certificate.unwrap();
        let (_, certificate) = x509_parser::parse_x509_certificate(&der).unwrap();
        let end = certificate.validity().not_after.timestamp();
        if Timestamp::now().as_second() >= end {
            issue(&plugins_folder, 3600);
            return reply(401, &json!({}));
        }
        reply(
            200,
            &json!({ "gitVersion": (end - Timestamp::now().as_second()).to_string() }),
        )
    });
    let credentials = folder.credentials(&server.await, &folder.plugin());
    let api = credentials.connect().await.unwrap();
    let seconds_left = async || api.version().await.unwrap().parse::<u64>().unwrap();
    until(async || (seconds_left().await > 3).then_some(())).await;
}

#[tokio::test]
async fn a_client_certificate_comes_from_files_the_kubeconfig_or_a_plugin() {
    let (client, folder) = (identity(), Folder::new());
    let server = mirror(Some(&client.cert)).await;
    let (certificate, key) = (client.cert.pem(), client.signing_key.serialize_pem());
    folder.write(
        "me.crt",
        &format!("\u{FEFF}{}", certificate.replace('\n', "\r\n")),
    );
    folder.write("me.key", &key);
    folder.reply(&json!({ "clientCertificateData": certificate, "clientKeyData": key }));
    let inline = json!({ "client-certificate-data": STANDARD.encode(certificate), "client-key-data": STANDARD.encode(key) });
    for (user, is_admitted) in [
        (
            json!({ "client-certificate": "me.crt", "client-key": "me.key" }),
            true,
        ),
        (inline, true),
        (folder.plugin(), true),
        (
            json!({ "client-certificate": "me.crt", "client-key": "me.key", "exec": { "command": "false" } }),
            true,
        ),
        (json!({ "client-key": "me.key" }), false),
        (json!({}), false),
    ] {
        let api = folder.credentials(&server, &user).connect().await.unwrap();
        let answer = api.version().await;
        assert_eq!(answer.is_ok(), is_admitted, "{user}: {answer:?}");
    }
}

/// An issuer that takes each refresh token once. Its first ID token is one that [`mirror`] refuses.
async fn issuer() -> Server {
    let renewals = Arc::new(Mutex::new(0));
    Server::start(move |asked| {
        let (uri, form) = (asked.head.uri, asked.body);
        let host = uri.authority().unwrap();
        if uri.path() == "/realm/.well-known/openid-configuration" {
            return reply(200, &json!({ "token_endpoint": format!("https://{host}/token") }));
        }
        let mut renewals = renewals.lock().unwrap();
        let expected = format!(
            "grant_type=refresh_token&refresh_token=marker-{renewals}&client_id=hub&client_secret=a%26marker"
        );
        if uri.path() != "/token" || form != expected {
            return reply(400, &json!({ "error": "invalid_grant", "error_description": form }));
        }
        *renewals += 1;
        let id_token = if *renewals == 1 { "revoked" } else { "good" };
        reply(200, &json!({ "id_token": id_token, "refresh_token": format!("marker-{renewals}") }))
    })
    .await
}

#[tokio::test]
async fn an_oidc_token_is_renewed_at_a_private_issuer_that_rotates_refresh_tokens() {
    let (server, issuer, folder) = (mirror(None).await, issuer().await, Folder::new());
    folder.write("issuer.pem", &issuer.authority);
    let id_token = |expiry: i64| {
        let claims = URL_SAFE_NO_PAD.encode(json!({ "exp": expiry }).to_string());
        format!("head.{claims}.signature")
    };
    let with = |id_token: &str| {
        let config = json!({
            "idp-issuer-url": format!("{}/realm/", issuer.url),
            "idp-certificate-authority": "issuer.pem",
            "client-id": "hub",
            "client-secret": "a&marker",
            "id-token": id_token,
            "refresh-token": "marker-0",
        });
        let user = json!({ "auth-provider": { "name": "oidc", "config": config } });
        folder.credentials(&server, &user)
    };
    let valid = id_token(Timestamp::now().as_second() + 3600);
    let api = with(&valid).connect().await.unwrap();
    assert_eq!(api.version().await.unwrap(), valid);

    // The hub makes a new client after a refusal, which must not go back to the file's token.
    let expired = with(&id_token(1));
    let anew = async || expired.connect().await.unwrap().version().await.ok();
    assert_eq!(until(anew).await, "good");

    let spent = with(&id_token(1))
        .connect()
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        spent.contains("refuses the refresh-token") && !spent.contains("marker"),
        "{spent}"
    );
}
