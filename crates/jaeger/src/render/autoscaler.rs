//! The autoscalers of the collector and the ingester.

use fleetward_driver::{Child, Invalid};
use serde_json::json;

use super::Blueprint;
use crate::{
    kinds,
    spec::{Role, Scalable},
};

const DEFAULT_MAX_REPLICAS: i32 = 100;
const TARGET_UTILIZATION_PERCENT: i32 = 90;

/// An autoscaler for each Deployment whose replicas the spec leaves open.
pub fn render(blueprint: &Blueprint<'_>) -> Result<Vec<Child>, Invalid> {
    let roles = blueprint.spec.strategy().roles().iter();
    roles
        .filter_map(|&role| Some((role, blueprint.spec.scalable(role)?)))
        .filter(|(_, block)| block.replicas.is_none() && block.autoscale != Some(false))
        .map(|(role, block)| autoscaler(blueprint, role, block))
        .collect()
}

fn autoscaler(blueprint: &Blueprint<'_>, role: Role, block: &Scalable) -> Result<Child, Invalid> {
    let invalid = |field, problem| Err(Invalid::new(format!("{}.{field}", role.field()), problem));
    let max_replicas = block.max_replicas.filter(|max| *max >= 0);
    let max_replicas = max_replicas.unwrap_or(DEFAULT_MAX_REPLICAS);
    if matches!(block.min_replicas, Some(..1)) {
        return invalid("minReplicas", "must be at least 1");
    }
    if max_replicas < block.min_replicas.unwrap_or(1) {
        let problem = "must not be less than minReplicas, which is 1 by default";
        return invalid("maxReplicas", problem);
    }

    let target = blueprint.deployment_head(role);
    let metrics = ["cpu", "memory"].map(|resource| {
        let target =
            json!({ "type": "Utilization", "averageUtilization": TARGET_UTILIZATION_PERCENT });
        json!({ "type": "Resource", "resource": { "name": resource, "target": target } })
    });
    let spec = json!({
        "scaleTargetRef": {
            "apiVersion": target.resource.api_version(),
            "kind": target.resource.kind.kind,
            "name": target.name,
        },
        "minReplicas": block.min_replicas,
        "maxReplicas": max_replicas,
        "metrics": metrics,
    });
    let component = format!("hpa-{}", <&str>::from(role));
    let head = blueprint.head(kinds::AUTOSCALER, &target.name, &component);
    head.decorated(&blueprint.merged(&block.server.common))
        .child(json!({ "spec": spec }))
}
