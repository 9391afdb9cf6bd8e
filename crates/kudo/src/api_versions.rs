//! Packages outlive the API versions that they were written in.

use fleetward_driver::{Context, GroupKind, Halt};
use serde_json::{Value, json};

use crate::kinds;

/// Removed API versions, each with the one in which all of its manifests mean the same.
const EQUIVALENTS: [(&str, &str); 10] = [
    ("apiregistration.k8s.io/v1beta1", "v1"),
    ("apps/v1beta2", "v1"),
    ("autoscaling/v2beta2", "v2"),
    ("batch/v1beta1", "v1"),
    ("coordination.k8s.io/v1beta1", "v1"),
    ("node.k8s.io/v1beta1", "v1"),
    ("policy/v1beta1", "v1"),
    ("rbac.authorization.k8s.io/v1beta1", "v1"),
    ("scheduling.k8s.io/v1beta1", "v1"),
    ("storage.k8s.io/v1beta1", "v1"),
];

fn written(manifest: &Value) -> &str {
    manifest["apiVersion"].as_str().unwrap_or_default()
}

/// The API version in which `manifest` is applied, if that is not the one that it is written in.
pub fn equivalent(
    context: &Context<'_>,
    kind: &GroupKind,
    manifest: &Value,
) -> Result<Option<String>, Halt> {
    let found = EQUIVALENTS.iter().find(|it| it.0 == written(manifest));
    Ok(match found {
        Some((_, new)) if context.serves_kind(kind, new)? => Some(format!("{}/{new}", kind.group)),
        _ => None,
    })
}

/// Moves `manifest` to its [`equivalent`] version, if it has one.
pub fn convert(context: &Context<'_>, kind: &GroupKind, manifest: &mut Value) -> Result<(), Halt> {
    let Some(api_version) = equivalent(context, kind, manifest)? else {
        return Ok(());
    };
    manifest["apiVersion"] = api_version.into();
    // An empty selector matched no pod, and would now match all. Having none still matches none.
    if kinds::parts(kind) == ("policy", "PodDisruptionBudget")
        && let Some(spec) = manifest["spec"].as_object_mut()
        && let Some(Value::Object(terms)) = spec.get("selector")
        && (terms.values()).all(|it| [Value::Null, json!({}), json!([])].contains(it))
    {
        spec.remove("selector");
    }
    Ok(())
}

/// Whether the cluster takes `manifest`, as it is or converted.
pub fn is_served(context: &Context<'_>, kind: &GroupKind, manifest: &Value) -> Result<bool, Halt> {
    let version = written(manifest).rsplit('/').next().unwrap_or_default();
    Ok(equivalent(context, kind, manifest)?.is_some() || context.serves_kind(kind, version)?)
}

/// Says that the cluster does not take `manifest`, and what to do about that.
pub fn explain(context: &Context<'_>, kind: &GroupKind, manifest: &Value) -> Result<String, Halt> {
    let (name, written) = (&*kind.kind, written(manifest));
    let (group, version) = match kinds::parts(kind) {
        ("extensions", "Ingress" | "NetworkPolicy") => ("networking.k8s.io", "v1"),
        ("extensions", _) => ("apps", "v1"),
        ("autoscaling", _) => ("autoscaling", "v2"),
        (group, _) => (group, "v1"),
    };
    let successor = format!("{group}/{version}");
    let successor = successor.trim_start_matches('/');
    let advice = if name == "PodSecurityPolicy" {
        "Kubernetes has removed that kind, so take it out of the package".into()
    } else if context.serves_kind(&GroupKind::from_api_version(successor, name), version)? {
        format!("move the template to {successor}, whose fields may differ")
    } else {
        "install its CRD, or correct the template".into()
    };
    Ok(format!(
        "the cluster serves no {name} in {written}; {advice}"
    ))
}
