//! Runs the drivers against a cluster in memory.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod components;
mod config;
mod releases;
mod sets;

use std::sync::Arc;

use fleetward_driver::{
    Drivers, InMemoryCluster, Tools,
    artifact::{Artifact, Fetched, File, Request, Sha256},
    chart::{Render, Rendered},
};
use serde_json::{Value, json};

/// Has every version, or else this text for every file.
struct Bucket(Option<&'static str>);

impl Tools for Bucket {
    fn fetch(&self, request: &Request) -> Fetched {
        let url = request.location.to_string();
        let version = url
            .split_once("/previous/v")
            .unwrap()
            .1
            .split('/')
            .next()
            .unwrap();
        let (_, text) = releases::files(version)
            .into_iter()
            .find(|(path, _)| url.ends_with(path))
            .unwrap();
        let bytes = self.0.map_or(text, Into::into).into_bytes();
        Ok(Arc::new(Artifact {
            digest: Sha256::of(&bytes),
            files: vec![File { path: None, bytes }],
        }))
    }

    fn render(&self, _: &Render) -> Rendered {
        unreachable!("Tekton has no charts")
    }
}

/// A cluster with the one instance of `kind`, which is to go into the namespace `ci`.
fn cluster(kind: &str, mut spec: Value) -> InMemoryCluster {
    spec["targetNamespace"] = "ci".into();
    let name = kind.trim_start_matches("Tekton").to_lowercase();
    let manifest = json!({ "apiVersion": "operator.tekton.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec });
    let mut cluster =
        InMemoryCluster::new(&fleetward_tekton::add_to(Drivers::default()), manifest).unwrap();
    cluster.setup.tools = Some(Arc::new(Bucket(None)));
    cluster.setup.skips_waits = true;
    cluster
}

/// The children, and all that the sets among them list.
struct Made(Vec<Value>);

impl Made {
    fn by(cluster: &mut InMemoryCluster) -> Self {
        cluster.reconcile().unwrap();
        let children = cluster.children().iter().map(|it| it.manifest().clone());
        let with_listed = |child: Value| {
            let listed = child["spec"]["manifests"].as_array().cloned();
            listed.into_iter().flatten().chain([child])
        };
        Self(children.flat_map(with_listed).collect())
    }

    fn of(kind: &str, spec: Value) -> Self {
        Self::by(&mut cluster(kind, spec))
    }

    /// The object, or null.
    fn get(&self, kind: &str, name: &str) -> &Value {
        let found = self
            .0
            .iter()
            .find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        found.unwrap_or(&Value::Null)
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |it| it["kind"] == kind)
    }

    fn pod(&self, kind: &str, name: &str) -> &Value {
        &self.get(kind, name)["spec"]["template"]["spec"]
    }

    fn container(&self, deployment: &str) -> &Value {
        &self.pod("Deployment", deployment)["containers"][0]
    }
}
