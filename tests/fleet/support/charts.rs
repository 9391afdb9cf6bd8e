//! Charts that tests write, a repository that serves them, and Helm itself.

use std::{fs, process::Command, sync::Mutex};

use fleetward_model::artifact::Sha256;
use fleetward_sandbox::{process::GuardedDir, tools};
use serde_json::{Value, json};

use super::{Member, Output, file_server::FileServer, objects::archive, run};

/// A Deployment and its Secret, whose password differs at each render. Both have the release's name.
pub const APP: &str = r#"
{{- $password := randAlphaNum 24 }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: { app.kubernetes.io/instance: {{ .Release.Name }} }
stringData: { password: {{ quote $password }} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: { app.kubernetes.io/instance: {{ .Release.Name }}, helm.sh/chart: app-{{ .Chart.Version }} }
spec:
  selector: { matchLabels: { app: {{ .Release.Name }} } }
  template:
    metadata:
      labels: { app: {{ .Release.Name }} }
      annotations: { checksum: {{ sha256sum $password | quote }} }
    spec:
      containers:
        - { name: main, image: "example.test/app:{{ .Chart.Version }}", args: {{ .Values.args | default list | toJson }} }
"#;

/// A packaged chart with `files`, by their paths in it.
pub fn package(name: &str, version: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let metadata = json!({ "apiVersion": "v2", "name": name, "version": version }).to_string();
    let has_metadata = files.iter().any(|it| it.0 == "Chart.yaml");
    let files = files
        .iter()
        .copied()
        .chain((!has_metadata).then_some(("Chart.yaml", &*metadata)));
    let files: Vec<_> = files
        .map(|(path, text)| (format!("{name}/{path}"), text))
        .collect();
    archive(
        &files
            .iter()
            .map(|(path, text)| (&**path, *text))
            .collect::<Vec<_>>(),
    )
}

/// The template of a hook Job, whose `annotations` are YAML and start with its events.
pub fn hook(name: &str, annotations: &str) -> String {
    format!(
        "---
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}
  annotations: {{ helm.sh/hook: {annotations} }}
spec:
  ttlSecondsAfterFinished: 3600
  template: {{ spec: {{ restartPolicy: Never, containers: [{{ name: main, image: example.test/hook }}] }} }}
"
    )
}

/// A repository with versions of the chart `app`.
pub struct Repository {
    pub server: FileServer,
    entries: Mutex<Vec<Value>>,
}

impl Repository {
    pub async fn start() -> Self {
        Self {
            server: FileServer::start(None).await,
            entries: Mutex::default(),
        }
    }

    /// Adds a version, and returns the `spec.chart` that names it.
    pub fn publish(&self, version: &str, files: &[(&str, &str)]) -> Value {
        let (chart, mut entries) = (package("app", version, files), self.entries.lock().unwrap());
        entries.push(json!({ "version": version, "urls": [format!("app-{version}.tgz")], "digest": Sha256::of(&chart) }));
        self.server
            .put(&format!("/charts/app-{version}.tgz"), chart);
        let index = json!({ "apiVersion": "v1", "entries": { "app": *entries } });
        self.server.put(
            "/charts/index.yaml",
            serde_saphyr::to_string(&index).unwrap(),
        );
        json!({ "repository": self.server.url("/charts"), "name": "app", "version": version })
    }

    /// The URL of a version, for Helm.
    pub fn url(&self, version: &str) -> String {
        self.server.url(&format!("/charts/app-{version}.tgz"))
    }
}

/// Helm, as the administrator of one cluster.
pub struct Helm(GuardedDir);

impl Helm {
    pub fn new(member: &Member) -> Self {
        let home = GuardedDir::new().unwrap();
        fs::write(home.path().join("kubeconfig"), member.admin_kubeconfig()).unwrap();
        Self(home)
    }

    /// Runs it in `namespace` with `words`, which are separated by spaces. It must succeed.
    pub async fn run(&self, namespace: &str, words: &str) -> Output {
        let mut helm = Command::new(tools::helm().unwrap());
        helm.env_clear()
            .env("HOME", self.0.path())
            .env("KUBECONFIG", self.0.path().join("kubeconfig"));
        helm.args(["--namespace", namespace]).args(words.split(' '));
        let output = run(helm).await;
        assert!(output.succeeded, "helm {words}: {output:#?}");
        output
    }

    /// Each revision of `release`, with its status.
    pub async fn history(&self, namespace: &str, release: &str) -> Vec<(u64, String)> {
        let history = self
            .run(namespace, &format!("history {release} -o json"))
            .await
            .json();
        let row = |it: &Value| {
            (
                it["revision"].as_u64().unwrap(),
                it["status"].as_str().unwrap().into(),
            )
        };
        history.as_array().unwrap().iter().map(row).collect()
    }
}
