//! Moves a release into the target namespace.

use fleetward_driver::looks_namespaced;
use serde_json::Value;

use super::objects::{items, items_at};

/// Where Tekton's releases put most of their objects.
const RELEASED_IN: &str = "tekton-pipelines";
/// With these annotations, a release keeps an object, or a binding's subjects, where they are.
const STAYS: &str = "operator.tekton.dev/preserve-namespace";
const SUBJECTS_STAY: &str = "operator.tekton.dev/preserve-rb-subject-namespace";

pub fn move_to(object: &mut Value, namespace: &str) {
    let has = |annotation| object["metadata"]["annotations"][annotation] == "true";
    let (stays, subjects_stay) = (has(STAYS), has(SUBJECTS_STAY));
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    let set_in = |value: &mut Value, pointer| {
        if let Some(field) = value.pointer_mut(pointer) {
            *field = namespace.into();
        }
    };
    match &*kind {
        "RoleBinding" if subjects_stay => {}
        _ if stays && kind != "RoleBinding" => {}
        "RoleBinding" | "ClusterRoleBinding" => {
            items_at(object, "/subjects").for_each(|it| set_in(it, "/namespace"));
        }
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            for webhook in items_at(object, "/webhooks") {
                set_in(webhook, "/clientConfig/service/namespace");
                let expressions = items_at(webhook, "/namespaceSelector/matchExpressions");
                (expressions.flat_map(|it| items_at(it, "/values")))
                    .for_each(|it| rename_in(it, namespace));
            }
        }
        "CustomResourceDefinition" => {
            set_in(
                object,
                "/spec/conversion/webhook/clientConfig/service/namespace",
            );
        }
        "APIService" => set_in(object, "/spec/service/namespace"),
        "ClusterInterceptor" => set_in(object, "/spec/clientConfig/service/namespace"),
        "ClusterRole" => {
            let is_namespaces =
                |it: &Value| it.as_str().is_some_and(|it| it.starts_with("namespaces"));
            let rules =
                items_at(object, "/rules").filter(|it| items(&it["resources"]).any(is_namespaces));
            let names = rules.flat_map(|it| items_at(it, "/resourceNames"));
            names
                .filter(|it| *it == RELEASED_IN)
                .for_each(|it| *it = namespace.into());
        }
        _ => {}
    }
    if !stays && looks_namespaced(&kind) {
        object["metadata"]["namespace"] = namespace.into();
    }
}

/// For `text` that names the release's namespace, as an address does.
pub fn rename_in(text: &mut Value, namespace: &str) {
    if let Value::String(text) = text {
        *text = text.replace(RELEASED_IN, namespace);
    }
}
