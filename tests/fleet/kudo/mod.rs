//! KUDO's Instances.

mod children;
mod ownership;
mod plans;
mod recovery;
#[path = "../../../crates/kudo/tests/driver/shorthand.rs"]
pub mod shorthand;
mod takeover;

use serde_json::{Value, json};

use crate::support::{Space, until};

/// Creates `version` and an Instance `app` of it.
pub async fn install(space: &Space, version: Value, parameters: &Value) {
    let name = version["metadata"]["name"].as_str().unwrap();
    let instance = shorthand::instance("app", name, parameters);
    space.apply(version).await;
    space.apply(instance).await;
}

fn plan<'a>(instance: &'a Value, name: &str) -> &'a Value {
    &instance["status"]["planStatus"][name]
}

/// Waits until the `Ready` condition describes the Instance's current spec with `reason`.
async fn until_reason(space: &Space, name: &str, reason: &str) -> Value {
    let has_reason = |instance: &Value| {
        let ready = &instance["status"]["conditions"][0];
        ready["reason"] == reason
            && ready["observedGeneration"] == instance["metadata"]["generation"]
    };
    space.until("Instance", name, has_reason).await
}

pub async fn until_ready(space: &Space, name: &str) -> Value {
    until_reason(space, name, "ResourcesReady").await
}

/// Waits until the Instance's `Ready` condition speaks of `text`.
pub async fn until_saying(space: &Space, name: &str, text: &str) -> Value {
    let says = |instance: &Value| {
        let message = instance["status"]["conditions"][0]["message"].as_str();
        message.is_some_and(|message| message.contains(text))
    };
    space.until("Instance", name, says).await
}

/// Changes parameters of `app`, and waits until it is ready with them.
async fn set(space: &Space, parameters: Value) -> Value {
    let patch = json!({ "spec": { "parameters": parameters } });
    space.edit("Instance", "app", &patch).await;
    until_ready(space, "app").await
}

/// Waits for an Event with `reason`, and returns all that have it.
pub async fn until_events(space: &Space, reason: &str) -> Vec<Value> {
    let read = async || {
        let mut events = space.list("Event").await;
        events.retain(|event| event["reason"] == reason);
        events
    };
    until(&format!("there is an Event {reason}"), read, |events| {
        !events.is_empty()
    })
    .await
}
