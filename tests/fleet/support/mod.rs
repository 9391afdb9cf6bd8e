//! What the tests stand on: clusters, fleets of real processes, and ways to wait and to judge.

pub mod audit;
pub mod backup;
pub mod browser;
pub mod charts;
pub mod collector;
pub mod file_server;
mod fleet;
pub mod http;
mod member;
pub mod objects;
pub mod policy;
mod pool;
mod process;
pub mod registry;
mod shared;
mod space;

use std::{fmt::Debug, time::Duration};

pub use fleet::Fleet;
pub use member::Member;
pub use process::{Output, admin_token, command, run, run_within, state_home};
use serde_json::{Value, json};
pub use shared::shared;
pub use space::Space;
use tokio::time::{Instant, sleep};

/// Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Polls `check` until it succeeds. At the deadline, panics with its last error.
pub async fn eventually<T, E: Debug>(what: &str, check: impl AsyncFnMut() -> Result<T, E>) -> T {
    within(DEADLINE, what, check).await
}

/// As [`eventually`], for what may rightly take longer than [`DEADLINE`].
pub async fn within<T, E: Debug>(
    deadline: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let started = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(last) => assert!(
                started.elapsed() < deadline,
                "timed out waiting until {what}; last seen: {last:#?}"
            ),
        }
        sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        )
        .await;
    }
}

/// Polls `read` until its value passes `test`, and returns that value.
pub async fn until<T: Debug>(
    what: &str,
    read: impl AsyncFn() -> T,
    test: impl Fn(&T) -> bool,
) -> T {
    eventually(what, async || {
        let value = read().await;
        if test(&value) { Ok(value) } else { Err(value) }
    })
    .await
}

/// The CRD of a schemaless kind in the group `example.test`.
pub fn crd(kind: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.example.test") },
        "spec": {
            "group": "example.test",
            "scope": scope,
            "names": { "kind": kind, "plural": plural },
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": { "status": {} },
                "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } },
            }],
        },
    })
}

/// A Jaeger with no namespace.
pub fn jaeger(name: &str, spec: &Value) -> Value {
    json!({ "apiVersion": "jaegertracing.io/v1", "kind": "Jaeger", "metadata": { "name": name }, "spec": spec })
}

/// The spec of a `production` Jaeger that needs no Job.
pub fn production() -> Value {
    json!({
        "strategy": "production",
        "storage": { "type": "elasticsearch", "options": { "es.server-urls": "http://search.test:9200" } },
    })
}

/// The spec of an all-in-one Jaeger, which `level` makes recognizable.
pub fn log_level(level: &str) -> Value {
    json!({ "allInOne": { "options": { "log-level": level } } })
}

/// A Deployment's first container.
pub fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

pub fn has_arg(deployment: &Value, arg: &str) -> bool {
    container(deployment)["args"]
        .as_array()
        .unwrap()
        .contains(&arg.into())
}
