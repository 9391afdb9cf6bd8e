//! The Jaeger driver, against real API servers.

mod capabilities;
mod dependencies;
mod examples;
mod openshift;
mod operators;
mod pod_proxy;
mod real_jaeger;
mod refusals;
mod stores;
mod strategies;
mod updates;

use std::collections::BTreeMap;

pub use examples::examples;
pub use operators::{ALL as OPERATORS, with_every_operator};
use serde_json::{Value, json};

use crate::support::Space;

/// The names of the objects of one kind, in order.
async fn names(space: &Space, kind: &str) -> Vec<String> {
    let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
    space.list(kind).await.iter().map(name).collect()
}

/// What each object of `kinds` is and says. It differs once one is changed or made anew.
async fn contents(space: &Space, kinds: &[&str]) -> BTreeMap<String, Value> {
    let mut contents = BTreeMap::new();
    for kind in kinds {
        for object in space.list(kind).await {
            let metadata = &object["metadata"];
            contents.insert(
                format!("{kind}/{}", metadata["name"].as_str().unwrap()),
                json!([metadata["uid"], object["spec"], object["data"]]),
            );
        }
    }
    contents
}

/// Merges `change` into a Jaeger's spec, and waits until it is ready with that.
async fn change(space: &Space, name: &str, change: Value) {
    space.edit("Jaeger", name, &json!({ "spec": change })).await;
    space.until_ready(name).await;
}

/// Waits until a Jaeger's `Ready` condition has `text` in its message, and returns its status.
async fn until_says(space: &Space, name: &str, text: &str) -> Value {
    let says = |jaeger: &Value| {
        let message = jaeger["status"]["conditions"][0]["message"].as_str();
        message.is_some_and(|message| message.contains(text))
    };
    space.until("Jaeger", name, says).await["status"].take()
}

/// One field of a child, by its JSON pointer. It is null if the child lacks it.
async fn field(space: &Space, kind: &str, name: &str, pointer: &str) -> Value {
    let child = space.get(kind, name).await;
    let child = child.unwrap_or_else(|| panic!("there is no {kind} {name}"));
    child.pointer(pointer).cloned().unwrap_or_default()
}

/// Whether a Service sends traffic to a Deployment's pods.
fn selects(service: &Value, deployment: &Value) -> bool {
    let labels = &deployment["spec"]["template"]["metadata"]["labels"];
    let selector = service["spec"]["selector"].as_object().unwrap();
    selector.iter().all(|(key, value)| labels[key] == *value)
}
