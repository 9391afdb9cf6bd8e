//! `ChartRelease`, with the real `helm`.

mod adoption;
mod confined;
mod failover;
mod hooks;
mod lifecycle;
mod rendering;
mod rollout;
mod sources;

use serde_json::{Value, json};

use crate::support::{
    Fleet, Space,
    charts::{Helm, Repository},
    objects::declared,
    shared,
};

const RELEASE: &str = "ChartRelease";
/// Each test's release, and so its Deployment and its Secret.
const NAME: &str = "app";

/// A namespace in the shared fleet, and a repository of its own.
struct Scene {
    fleet: &'static Fleet,
    space: Space,
    repository: Repository,
    helm: Helm,
}

impl Scene {
    async fn new(prefix: &str) -> Self {
        let fleet = shared().await;
        Self {
            space: fleet.members[0].namespace(prefix).await,
            repository: Repository::start().await,
            helm: Helm::new(&fleet.members[0]),
            fleet,
        }
    }

    async fn helm(&self, words: &str) -> String {
        self.helm.run(&self.space.namespace, words).await.stdout
    }

    /// Such as `1 superseded, 2 deployed`.
    async fn history(&self) -> String {
        let history = self.helm.history(&self.space.namespace, NAME).await;
        history
            .iter()
            .map(|(revision, status)| format!("{revision} {status}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Runs a client command on the release.
    async fn cli(&self, words: &[&str]) -> crate::support::Output {
        self.fleet
            .cli(&[words, &["chartrelease/app", "-n", &self.space.namespace]].concat())
            .await
    }
}

/// Applies the release, and returns its message once it has `reason`.
async fn apply(space: &Space, spec: &Value, reason: &str) -> String {
    space.apply(declared(RELEASE, NAME, spec)).await;
    space.until_condition(RELEASE, NAME, reason).await
}

async fn retry(space: &Space, value: &str) {
    space
        .edit(
            RELEASE,
            NAME,
            &json!({ "metadata": { "annotations": { "fleetward.io/retry": value } } }),
        )
        .await;
}

async fn delete(space: &Space) {
    space.delete(RELEASE, NAME).await;
    space.until_gone(RELEASE, NAME).await;
}

async fn password(space: &Space) -> Value {
    space.get("Secret", NAME).await.unwrap()["data"]["password"].take()
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    assert!(
        words.iter().all(|it| message.contains(it)),
        "expected {words:?} in {message:?}"
    );
}
