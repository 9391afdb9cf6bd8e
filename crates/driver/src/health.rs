//! Whether a child is doing its job, for the kinds that Kubernetes itself runs.

use fleetward_model::GroupKind;
use serde_json::Value;

use crate::conditions::{self, explanation};

/// How a child is doing. The texts follow the child's name in a status message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// It does its job.
    Healthy,
    /// It should become healthy by itself.
    Waiting(String),
    /// It will not become healthy unless something changes.
    Failed(String),
}

impl Health {
    /// The usual readiness of `object`. Kinds without a known status are healthy once they exist.
    pub fn of(kind: &GroupKind, object: &Value) -> Self {
        match (&*kind.group, &*kind.kind) {
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet") if !is_observed(object) => {
                Self::Waiting("its controller has not seen the latest spec".into())
            }
            ("apps", "Deployment") => deployment(object),
            ("apps", "StatefulSet") => stateful_set(object),
            ("apps", "DaemonSet") => daemon_set(object),
            ("batch", "Job") => job(object),
            _ => Self::Healthy,
        }
    }
}

/// A status from before the latest spec says nothing about it: a new Deployment has 0 of 0 ready.
pub(crate) fn is_observed(object: &Value) -> bool {
    let generation = object["metadata"]["generation"].as_i64().unwrap_or(1);
    count(object, "observedGeneration") >= generation
}

pub(crate) fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn wanted_replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    Some(conditions::find(&object["status"], kind)).filter(|it| it["status"] == status)
}

fn rollout(wanted: i64, updated: i64, ready: i64) -> Health {
    if updated < wanted {
        Health::Waiting(format!("{updated} of {wanted} replicas are updated"))
    } else if ready < wanted {
        Health::Waiting(format!("{ready} of {wanted} replicas are ready"))
    } else {
        Health::Healthy
    }
}

fn deployment(object: &Value) -> Health {
    let updated = count(object, "updatedReplicas");
    let old = count(object, "replicas") - updated;
    let available = count(object, "availableReplicas");
    let progress = match rollout(wanted_replicas(object), updated, available) {
        Health::Waiting(progress) => progress,
        // Until the old replicas are gone, it may be they that are available.
        _ if old > 0 => format!("{old} old replicas are still running"),
        _ => return Health::Healthy,
    };
    let stalled = condition(object, "Progressing", "False");
    match (stalled, condition(object, "ReplicaFailure", "True")) {
        (Some(stalled), cause) => Health::Failed(format!(
            "{progress}: {}",
            explanation(cause.unwrap_or(stalled))
        )),
        (None, Some(cause)) => Health::Waiting(format!("{progress}: {}", explanation(cause))),
        (None, None) => Health::Waiting(progress),
    }
}

/// Under `OnDelete`, pods are only updated by hand, so nobody waits for that.
fn updates_itself(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] != "OnDelete"
}

fn stateful_set(object: &Value) -> Health {
    let wanted = wanted_replicas(object);
    let partition = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64();
    let exempt = if updates_itself(object) {
        partition.unwrap_or(0)
    } else {
        wanted
    };
    let updated = count(object, "updatedReplicas") + exempt;
    rollout(wanted, updated, count(object, "readyReplicas"))
}

fn daemon_set(object: &Value) -> Health {
    let wanted = count(object, "desiredNumberScheduled");
    let updated = if updates_itself(object) {
        count(object, "updatedNumberScheduled")
    } else {
        wanted
    };
    rollout(wanted, updated, count(object, "numberAvailable"))
}

fn job(object: &Value) -> Health {
    let completions = object["spec"]["completions"].as_i64().unwrap_or(1);
    if let Some(failure) = condition(object, "Failed", "True") {
        Health::Failed(format!("it failed: {}", explanation(failure)))
    } else if condition(object, "Complete", "True").is_some()
        || count(object, "succeeded") >= completions
    {
        Health::Healthy
    } else {
        Health::Waiting("it has not completed".into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn health(kind: &'static str, spec: &Value, status: &Value) -> Health {
        let group = if kind == "Job" { "batch" } else { "apps" };
        let object = json!({ "metadata": { "generation": 2 }, "spec": spec, "status": status });
        Health::of(&GroupKind::new(group, kind), &object)
    }

    fn waiting(text: &str) -> Health {
        Health::Waiting(text.into())
    }

    #[test]
    fn a_deployment_is_healthy_only_with_every_replica_of_the_current_spec() {
        let status = |generation: i64, total: i64, updated: i64, available: i64| {
            let status = json!({
                "observedGeneration": generation, "replicas": total,
                "updatedReplicas": updated, "availableReplicas": available,
            });
            health("Deployment", &json!({ "replicas": 2 }), &status)
        };
        assert_eq!(
            status(1, 2, 2, 2),
            waiting("its controller has not seen the latest spec")
        );
        assert_eq!(status(2, 0, 0, 0), waiting("0 of 2 replicas are updated"));
        assert_eq!(status(2, 2, 2, 1), waiting("1 of 2 replicas are ready"));
        assert_eq!(
            status(2, 4, 2, 2),
            waiting("2 old replicas are still running")
        );
        assert_eq!(status(2, 2, 2, 2), Health::Healthy);
    }

    #[test]
    fn a_deployment_past_its_deadline_fails_with_the_cause() {
        let status = json!({ "observedGeneration": 2, "conditions": [
            { "type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded" },
            { "type": "ReplicaFailure", "status": "True", "message": "exceeded quota" },
        ] });
        let expected = Health::Failed("0 of 1 replicas are updated: exceeded quota".into());
        assert_eq!(health("Deployment", &json!({}), &status), expected);
    }

    #[test]
    fn replicas_that_are_not_meant_to_update_are_not_awaited() {
        let status = json!({ "observedGeneration": 2, "updatedReplicas": 1, "readyReplicas": 3 });
        let set = |strategy: Value| {
            health(
                "StatefulSet",
                &json!({ "replicas": 3, "updateStrategy": strategy }),
                &status,
            )
        };
        assert_eq!(set(json!({})), waiting("1 of 3 replicas are updated"));
        assert_eq!(
            set(json!({ "rollingUpdate": { "partition": 2 } })),
            Health::Healthy
        );
        assert_eq!(set(json!({ "type": "OnDelete" })), Health::Healthy);
    }

    #[test]
    fn a_daemon_set_needs_a_pod_on_every_node() {
        let status = json!({
            "observedGeneration": 2, "desiredNumberScheduled": 3,
            "updatedNumberScheduled": 3, "numberAvailable": 2,
        });
        assert_eq!(
            health("DaemonSet", &json!({}), &status),
            waiting("2 of 3 replicas are ready")
        );
    }

    #[test]
    fn a_job_waits_completes_or_fails() {
        let job = |status: Value| health("Job", &json!({}), &status);
        assert_eq!(job(json!({ "active": 1 })), waiting("it has not completed"));
        assert_eq!(job(json!({ "succeeded": 1 })), Health::Healthy);
        let failed = json!({ "conditions": [{ "type": "Failed", "status": "True", "reason": "DeadlineExceeded" }] });
        assert_eq!(
            job(failed),
            Health::Failed("it failed: DeadlineExceeded".into())
        );
    }
}
