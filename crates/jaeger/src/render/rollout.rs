//! How a Deployment replaces its pods.

use fleetward_driver::Invalid;
use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::util::intstr::IntOrString};
use serde_json::{Value, json};

use super::Blueprint;
use crate::spec::{Role, Text};

/// The `strategy` of the Deployment that runs `pod`. If it `has_credentials`, it restarts whenever
/// they are rotated, which nobody expects to be an outage.
pub fn strategy(
    blueprint: &Blueprint<'_>,
    role: Role,
    pod: &PodSpec,
    has_credentials: bool,
) -> Result<Value, Invalid> {
    let spec = blueprint.spec;
    let Some(given) = &spec.server(role).strategy else {
        let rolls = has_credentials && spec.storage.kind.is_shared();
        // The Services stay with these two through a handover, so their old pods must outlast it.
        let hands_over = blueprint.hands_over && matches!(role, Role::Collector | Role::Query);
        let count = |pods| Some(IntOrString::Int(pods));
        return Ok(if rolls && !hands_over && may_block_successor(pod) {
            rolling(count(0), count(1))
        } else if rolls || hands_over {
            rolling(None, count(0))
        } else {
            json!({ "type": "Recreate" })
        });
    };
    let field = format!("{}.strategy.type", role.field());
    let kind = Text::from(given.type_.clone().unwrap_or_default());
    Ok(match kind.one_of(&field, &["RollingUpdate", "Recreate"])? {
        "RollingUpdate" => {
            let limits = given.rolling_update.clone().unwrap_or_default();
            rolling(limits.max_surge, limits.max_unavailable)
        }
        kind => json!({ "type": kind }),
    })
}

/// Whether a new pod might not start until an old one has given up its volume or its node.
fn may_block_successor(pod: &PodSpec) -> bool {
    let mut volumes = pod.volumes.iter().flatten();
    let repulsion = pod
        .affinity
        .as_ref()
        .and_then(|it| it.pod_anti_affinity.as_ref());
    volumes.any(|volume| volume.persistent_volume_claim.is_some())
        || repulsion.is_some_and(|it| {
            it.required_during_scheduling_ignored_during_execution
                .is_some()
        })
}

/// The defaults are spelled out so that they are ours to remove: left to the API server, they
/// would stay and make it refuse a later `Recreate`.
fn rolling(surge: Option<IntOrString>, unavailable: Option<IntOrString>) -> Value {
    let [surge, unavailable] =
        [surge, unavailable].map(|limit| limit.map_or(json!("25%"), |limit| json!(limit)));
    json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": surge, "maxUnavailable": unavailable } })
}
