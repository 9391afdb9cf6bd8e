//! `ManifestSet`, by itself.

mod confined;
mod objects;
mod ownership;
mod sources;

use serde_json::Value;

use crate::support::{Space, objects::declared, shared};

const SET: &str = "ManifestSet";

async fn space(prefix: &str) -> Space {
    shared().await.members[0].namespace(prefix).await
}

/// Applies the set `name`, and returns its message once it has `reason`.
async fn apply(space: &Space, name: &str, spec: &Value, reason: &str) -> String {
    space.apply(declared(SET, name, spec)).await;
    space.until_condition(SET, name, reason).await
}

async fn delete(space: &Space, name: &str) {
    space.delete(SET, name).await;
    space.until_gone(SET, name).await;
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    assert!(
        words.iter().all(|it| message.contains(it)),
        "expected {words:?} in {message:?}"
    );
}
