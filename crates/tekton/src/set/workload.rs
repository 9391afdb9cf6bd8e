//! What the driver needs to know of live children, and when they count as ready.

use fleetward_driver::{GroupKind, Health, Observed, conditions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kinds;

/// What is kept of a live Deployment or StatefulSet.
#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    /// Its selector, which cannot change.
    selector: Value,
    /// It has no pod, because a quota or an admission controller refuses them.
    pub has_only_refused_pods: bool,
    /// Its controller reports that pods of an earlier spec are still in use.
    pub is_rolling_out: bool,
    /// Deleting it would delete its volumes.
    pub owns_its_claims: bool,
}

impl Facts {
    /// The facts of a workload.
    pub fn extract(kind: &GroupKind, child: &Value) -> Value {
        let failure = conditions::find(&child["status"], "ReplicaFailure");
        let is_refused = failure["status"] == "True" && failure["reason"] == "FailedCreate";
        let pods = ["replicas", "availableReplicas"].map(|count| child["status"][count].as_i64());
        let has_controller = child["status"]["observedGeneration"].is_number();
        json!(Self {
            selector: selector(child),
            has_only_refused_pods: is_refused && pods.iter().flatten().all(|count| *count == 0),
            is_rolling_out: has_controller && Health::of(kind, child) != Health::Healthy,
            owns_its_claims: child["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"]
                == "Delete",
        })
    }

    pub fn of(live: &Observed) -> Self {
        live.facts().unwrap_or_default()
    }

    /// Whether `manifest` has a selector, and it is not the live one.
    pub fn selects_other_pods_than(&self, manifest: &Value) -> bool {
        let wanted = selector(manifest);
        !wanted.is_null() && !self.selector.is_null() && wanted != self.selector
    }
}

/// The selector as the server would store it, or null if it has none.
fn selector(workload: &Value) -> Value {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

    let Ok(mut selector) = LabelSelector::deserialize(&workload["spec"]["selector"]) else {
        return Value::Null;
    };
    selector.match_labels.take_if(|it| it.is_empty());
    selector.match_expressions.take_if(|it| it.is_empty());
    for expression in selector.match_expressions.iter_mut().flatten() {
        expression.values.take_if(|it| it.is_empty());
    }
    if selector == LabelSelector::default() {
        return Value::Null;
    }
    json!(selector)
}

/// The operator's tests of readiness, which ask less of a Deployment than a finished rollout.
pub fn health(kind: &GroupKind, child: &Value) -> Health {
    let is_true = |name| conditions::find(&child["status"], name)["status"] == "True";
    let is_ready = match kind {
        _ if *kind == kinds::DEPLOYMENT => is_true("Available"),
        _ if *kind == kinds::STATEFUL_SET => {
            let ready = child["status"]["readyReplicas"].as_i64().unwrap_or(0);
            ready == child["spec"]["replicas"].as_i64().unwrap_or(1)
        }
        _ if *kind == kinds::JOB => is_true("Complete"),
        _ => true,
    };
    match Health::of(kind, child) {
        // A rollout that is past its deadline has failed, however well the old pods serve.
        failed @ Health::Failed(_) if *kind == kinds::DEPLOYMENT => failed,
        _ if is_ready => Health::Healthy,
        Health::Healthy => Health::Waiting("its status does not say that it is ready".into()),
        unhealthy => unhealthy,
    }
}
