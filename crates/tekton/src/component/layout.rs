//! Which of a component's sets lists which object.

use serde_json::{Value, json};

use crate::{
    kinds::Component,
    parent::sets::Wanted,
    render::{Rendered, is_workload, name_of},
};

/// The values of the label `type` that its sets can have. That of its `NetworkPolicies` is the last.
pub fn types(component: Component) -> &'static [&'static str] {
    match component {
        Component::Pipeline => &["main", "custom-pipeline-network-policies"],
        Component::Trigger => &["main", "custom-triggers-network-policies"],
        Component::Dashboard => &["main"],
        Component::Chain => &[
            "chain",
            "chain-config",
            "chain-secret",
            "custom-chain-network-policies",
        ],
        Component::Result => &["result", "custom-results-network-policies"],
    }
}

/// A component's sets.
#[derive(Clone)]
pub struct Layout {
    /// What its pods need in order to start.
    pub first: Vec<Wanted>,
    pub workloads: Wanted,
}

pub fn divide(
    component: Component,
    spec: &Value,
    Rendered {
        objects, policies, ..
    }: Rendered,
) -> Layout {
    let name = component.name();
    let own = |kind: &str, manifests| {
        let mut set = Wanted::new(kind, &format!("{kind}-"), manifests);
        if kind == name {
            let has_ordinals = spec["performance"]["statefulset-ordinals"] == true;
            let form = if has_ordinals {
                "statefulset"
            } else {
                "deployment"
            };
            set.metadata = json!({ "labels": { "operator.tekton.dev/installType": form } });
        }
        set
    };
    let (mut first, workloads) = match component {
        Component::Result => (Vec::new(), own(name, objects)),
        Component::Chain => {
            let (config, others) = objects
                .into_iter()
                .partition(|it| name_of(it) == "chains-config");
            // It lists nothing, since a private key does not belong in a set. An operator that finds it
            // missing, or without this annotation, makes a new key.
            let mut secret = own("chain-secret", Vec::new());
            if spec["generateSigningSecret"] == true {
                secret.metadata = json!({ "annotations": { "operator.tekton.dev/generated-signing-secret": "true" } });
            }
            (vec![own("chain-config", config), secret], own(name, others))
        }
        Component::Pipeline | Component::Trigger | Component::Dashboard => {
            let (served, others) = objects
                .into_iter()
                .partition(|it| is_workload(it) || it["kind"] == "Service");
            let main =
                |part, manifests| Wanted::new("main", &format!("{name}-main-{part}-"), manifests);
            (vec![main("static", others)], main("deployment", served))
        }
    };
    if let Some(kind) = types(component).last().filter(|_| !policies.is_empty()) {
        first.push(Wanted::new(kind, &format!("{name}-{kind}-"), policies));
    }
    Layout { first, workloads }
}
