//! A real OCI registry on loopback, with TLS and one account.

use std::{fs, process::Command};

use fleetward_model::artifact::Sha256;
use fleetward_sandbox::{
    Port,
    process::{Guarded, GuardedDir},
    tools,
};
use reqwest::{Certificate, Client, Method, RequestBuilder, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::eventually;

pub const USER: &str = "robot";
pub const PASSWORD: &str = "registry-password-marker";
/// The two above, as `htpasswd -nbB -C 4` prints them.
const HTPASSWD: &str = "robot:$2y$04$IntsiBi7IgN.in3avX6ARu3yVUdjvMwmYthWtq3.UeqjidrBO53yW";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Registry {
    client: Client,
    _process: Guarded,
    port: Port,
    _dir: GuardedDir,
}

impl Registry {
    /// It serves the certificate and the key in the file `key_pair`, which `authority` has issued.
    pub async fn start(key_pair: &str, authority: &str) -> Self {
        let (dir, port) = (GuardedDir::new().unwrap(), Port::reserve().unwrap());
        let path = |name| dir.path().join(name);
        let config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": path("data") } },
            "http": { "addr": port.address(), "tls": { "certificate": key_pair, "key": key_pair } },
            "auth": { "htpasswd": { "realm": "tests", "path": path("htpasswd") } },
        });
        fs::write(path("htpasswd"), HTPASSWD).unwrap();
        fs::write(path("config"), config.to_string()).unwrap();
        let mut command = Command::new(tools::registry().unwrap());
        command.arg("serve").arg(path("config"));
        #[allow(
            deprecated,
            reason = "ring is the only provider that the workspace compiles in"
        )]
        let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([Certificate::from_pem(authority.as_bytes()).unwrap()]);
        let registry = Self {
            client: client.build().unwrap(),
            _process: Guarded::spawn(command, path("log")).unwrap(),
            port,
            _dir: dir,
        };
        let root = format!("https://{}/v2/", registry.host());
        eventually("the registry answers", async || {
            registry.request(Method::GET, &root).send().await
        })
        .await;
        registry
    }

    pub fn host(&self) -> String {
        self.port.address().to_string()
    }

    fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.client
            .request(method, url)
            .basic_auth(USER, Some(PASSWORD))
    }

    /// Pushes an artifact with one layer, as Flux does. Returns the digest of its manifest.
    pub async fn push(&self, repository: &str, tag: &str, archive: Vec<u8>) -> String {
        let base = format!("https://{}/v2/{repository}", self.host());
        let blob = async |media_type: &str, bytes: Vec<u8>| -> Value {
            let (digest, size) = (format!("sha256:{}", Sha256::of(&bytes)), bytes.len());
            let begun = self
                .request(Method::POST, &format!("{base}/blobs/uploads/"))
                .send()
                .await
                .unwrap();
            let url = format!(
                "{}&digest={digest}",
                begun.headers()["location"].to_str().unwrap()
            );
            self.request(Method::PUT, &url)
                .body(bytes)
                .send()
                .await
                .unwrap()
                .error_for_status()
                .unwrap();
            json!({ "mediaType": media_type, "digest": digest, "size": size })
        };
        let config = blob("application/vnd.cncf.flux.config.v1+json", b"{}".into()).await;
        let layer = blob("application/vnd.cncf.flux.content.v1.tar+gzip", archive).await;
        let manifest = json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer] }).to_string();
        let pushing = self
            .request(Method::PUT, &format!("{base}/manifests/{tag}"))
            .header(CONTENT_TYPE, MANIFEST);
        pushing
            .body(manifest.clone())
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        format!("sha256:{}", Sha256::of(manifest.as_bytes()))
    }
}
