//! Backs objects up and restores them, as tools such as Velero do.

use kube::api::PostParams;
use serde_json::{Value, json};

use super::Space;

/// Every object of `kinds` that Fleetward has labelled in the namespace, ready to be restored.
pub async fn of_children(space: &Space, kinds: &[&str]) -> Vec<Value> {
    let mut children = Vec::new();
    for kind in kinds {
        for listed in space.list(kind).await {
            if listed["metadata"]["labels"]["fleetward.io/slot"].is_string() {
                // Only an object that is read by itself says what its kind is.
                let name = listed["metadata"]["name"].as_str().unwrap();
                children.extend(space.get(kind, name).await.map(of));
            }
        }
    }
    children
}

/// `object` without its status, its owners, and all else that a server assigns.
pub fn of(mut object: Value) -> Value {
    let kept = ["annotations", "labels", "name", "namespace"];
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| kept.contains(&field.as_str()));
    if let Some(spec) = object["spec"].as_object_mut() {
        spec.retain(|field, ip| !field.starts_with("clusterIP") || ip == "None");
    }
    object.as_object_mut().unwrap().remove("status");
    object
}

/// Creates the object from its backup, and returns it. An object that exists is left as it is.
pub async fn restore(space: &Space, backup: &Value) -> kube::Result<Value> {
    let params = PostParams {
        field_manager: Some("restore".into()),
        dry_run: false,
    };
    let object = serde_json::from_value(backup.clone()).unwrap();
    let created = space.api_for(backup).create(&params, &object).await?;
    Ok(json!(created))
}

/// Does to an object what `kubectl replace` with its first manifest does: it keeps its UID and its
/// status, and loses its labels, annotations, finalizers and owners.
pub async fn replace(space: &Space, kind: &str, name: &str) -> Value {
    let attempt = async || {
        let mut object = space.get(kind, name).await.unwrap();
        let kept = ["name", "namespace", "resourceVersion"];
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| kept.contains(&field.as_str()));
        let object = serde_json::from_value(object).unwrap();
        let params = PostParams::default();
        space.api(kind).replace(name, &params, &object).await
    };
    json!(super::eventually("it is replaced", attempt).await)
}
