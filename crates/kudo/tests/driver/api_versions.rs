//! Templates in API versions that Kubernetes has removed.

use serde_json::{Value, json};

use crate::{rig::Rig, shorthand::version};

#[test]
fn a_converted_budget_selects_the_same_pods() {
    let named = json!({ "matchLabels": { "app": "db" } });
    for (written, applied) in [
        (named.clone(), named),
        (json!({}), Value::Null),
        (json!({ "matchLabels": {} }), Value::Null),
    ] {
        let budget = json!({
            "apiVersion": "policy/v1beta1",
            "kind": "PodDisruptionBudget",
            "metadata": { "name": "app" },
            "spec": { "minAvailable": 1, "selector": written },
        });
        let spec =
            json!({ "templates": { "it": budget.to_string() }, "plans": { "deploy": ["it"] } });
        let rig = Rig::settled(&[version("app-1", &spec.to_string())], &json!({}));
        let budget = rig.child("PodDisruptionBudget", "app");
        assert_eq!(budget["apiVersion"], "policy/v1");
        assert_eq!(budget["spec"]["selector"], applied);
    }
}
