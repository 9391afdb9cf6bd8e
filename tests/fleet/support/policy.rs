//! Admission policies that refuse a namespace's Deployments.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{Space, until};

/// What the API server's refusals say.
pub const REFUSAL: &str = "that image is banned";
const BINDING: &str = "ValidatingAdmissionPolicyBinding";

/// Has the API server refuse every Deployment of `space` whose first image starts with `prefix`.
pub async fn ban_images(space: &Space, prefix: &str) {
    let object = |kind: &str, spec: Value| {
        let (version, metadata) = (
            "admissionregistration.k8s.io/v1",
            json!({ "name": space.namespace }),
        );
        json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec })
    };
    let rule = json!({
        "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"],
        "operations": ["CREATE", "UPDATE"],
    });
    let here = json!({ "matchLabels": { "kubernetes.io/metadata.name": space.namespace } });
    let test = format!("!object.spec.template.spec.containers[0].image.startsWith({prefix:?})");
    let policy = json!({
        "matchConstraints": { "resourceRules": [rule], "namespaceSelector": here },
        "validations": [{ "expression": test, "message": REFUSAL }],
    });
    let binding = json!({ "policyName": space.namespace, "validationActions": ["Deny"] });
    space
        .apply(object("ValidatingAdmissionPolicy", policy))
        .await;
    space.apply(object(BINDING, binding)).await;

    let labels = json!({ "app": "probe" });
    let containers = json!([{ "name": "main", "image": format!("{prefix}probe") }]);
    let pod = json!({ "metadata": { "labels": labels }, "spec": { "containers": containers } });
    let probe = Patch::Apply(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "probe" },
        "spec": { "selector": { "matchLabels": labels }, "template": pod },
    }));
    let (api, params) = (
        space.api("Deployment"),
        PatchParams::apply("tests").dry_run(),
    );
    let answer = async || format!("{:?}", api.patch("probe", &params, &probe).await);
    until("the policy is in force", answer, |it| it.contains(REFUSAL)).await;
}

/// Ends the ban of [`ban_images`].
pub async fn lift_ban(space: &Space) {
    space.delete(BINDING, &space.namespace).await;
}
