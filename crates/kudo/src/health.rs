//! When an object that a plan has applied does its job.

use fleetward_driver::{GroupKind, Health, Reason, Record, conditions};
use serde::Deserialize;
use serde_json::Value;

use crate::{kinds, memory::Memory, spec::InstanceSpec};

/// Only a Job fails, and an Instance whose spec is refused. Anything else may yet come right.
pub fn of(kind: &GroupKind, object: &Value) -> Health {
    let status = &object["status"];
    match kinds::parts(kind) {
        ("", "Pod") => when(
            status["phase"] == "Running" && is_true(object, "Ready"),
            "it is not running and ready",
        ),
        ("", "Service") => when(has_address(object), "it has no address"),
        ("", "Namespace") => when(status["phase"] == "Active", "it is not active"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            when(is_true(object, "Established"), "it is not established")
        }
        ("apps", "ReplicaSet") => when(
            reaches(object, "readyReplicas", &object["spec"]["replicas"]),
            "not all of its replicas are ready",
        ),
        ("apps", "StatefulSet") if goes_by_revisions(object) => when(
            has_rolled_out(object),
            "not all of its replicas are ready at the latest revision",
        ),
        ("kudo.dev", "Instance") => instance(object),
        _ => match Health::of(kind, object) {
            Health::Failed(why) if *kind != kinds::JOB => Health::Waiting(why),
            health => health,
        },
    }
}

/// Whether a step waits for the health of this kind.
pub fn holds_up_step(kind: &GroupKind) -> bool {
    !matches!(kinds::parts(kind), ("apps", "DaemonSet" | "ReplicaSet"))
}

/// Whether the health of this kind decides `Ready` between plans.
pub fn decides_readiness(kind: &GroupKind) -> bool {
    match kinds::parts(kind) {
        ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet") => true,
        _ => *kind == kinds::POD,
    }
}

fn when(is_healthy: bool, otherwise: &str) -> Health {
    if is_healthy {
        Health::Healthy
    } else {
        Health::Waiting(otherwise.into())
    }
}

fn is_true(object: &Value, condition: &str) -> bool {
    conditions::find(&object["status"], condition)["status"] == "True"
}

fn has_address(service: &Value) -> bool {
    let spec = &service["spec"];
    let is_external = !spec["externalIPs"][0].is_null()
        || !service["status"]["loadBalancer"]["ingress"][0].is_null();
    let has_cluster_ip = spec["clusterIP"].as_str().is_some_and(|ip| !ip.is_empty());
    spec["type"] == "ExternalName"
        || (has_cluster_ip && (spec["type"] != "LoadBalancer" || is_external))
}

/// Without a `rollingUpdate` block, the KUDO manager does not count updated replicas.
fn goes_by_revisions(set: &Value) -> bool {
    let strategy = &set["spec"]["updateStrategy"];
    strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"].is_null()
}

fn has_rolled_out(set: &Value) -> bool {
    reaches(set, "observedGeneration", &set["metadata"]["generation"])
        && reaches(set, "readyReplicas", &set["spec"]["replicas"])
        && set["status"]["currentRevision"] == set["status"]["updateRevision"]
}

fn reaches(object: &Value, field: &str, wanted: &Value) -> bool {
    object["status"][field].as_i64().unwrap_or(0) >= wanted.as_i64().unwrap_or(1)
}

/// An Instance whose worker has yet to see its spec would otherwise look finished.
fn instance(object: &Value) -> Health {
    let spec = InstanceSpec::deserialize(&object["spec"]).unwrap_or_default();
    let memory = Record::on(object).state::<Memory>();
    if memory.is_at_rest(&spec) {
        return Health::Healthy;
    }
    let ready = conditions::find(&object["status"], "Ready");
    let generation = object["metadata"]["generation"].as_i64();
    let is_current = generation.is_none_or(|it| ready["observedGeneration"] == it);
    let is_false_for = |reason: Reason| {
        is_current && ready["status"] == "False" && ready["reason"] == reason.as_str()
    };
    match (ready["message"].as_str(), &memory.running) {
        (Some(why), _) if is_false_for(Reason::InvalidSpec) => {
            Health::Failed(format!("its spec is invalid: {why}"))
        }
        (Some(why), _) if is_false_for(Reason::InvalidOperatorVersion) => {
            Health::Waiting(why.into())
        }
        (_, Some(run)) => Health::Waiting(format!("its plan {} is running", run.plan)),
        (_, None) => Health::Waiting("its spec has not been accepted".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_is_healthy_by_its_own_rule() {
        let condition = |name| json!([{ "type": name, "status": "True" }]);
        let balanced = json!({ "type": "LoadBalancer", "clusterIP": "10.0.0.1" });
        let set = |current| {
            json!({
                "spec": { "updateStrategy": { "type": "RollingUpdate" } },
                "status": { "observedGeneration": 1, "readyReplicas": 1, "currentRevision": current, "updateRevision": "b" },
            })
        };
        for (api_version, kind, unhealthy, healthy) in [
            ("apps/v1", "StatefulSet", set("a"), set("b")),
            (
                "v1",
                "Pod",
                json!({ "status": { "phase": "Succeeded", "conditions": condition("Ready") } }),
                json!({ "status": { "phase": "Running", "conditions": condition("Ready") } }),
            ),
            (
                "v1",
                "Service",
                json!({ "spec": {} }),
                json!({ "spec": { "clusterIP": "None" } }),
            ),
            (
                "v1",
                "Service",
                json!({}),
                json!({ "spec": { "type": "ExternalName" } }),
            ),
            (
                "v1",
                "Service",
                json!({ "spec": balanced }),
                json!({ "spec": balanced, "status": { "loadBalancer": { "ingress": [{}] } } }),
            ),
            (
                "v1",
                "Namespace",
                json!({}),
                json!({ "status": { "phase": "Active" } }),
            ),
            (
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                json!({}),
                json!({ "status": { "conditions": condition("Established") } }),
            ),
            (
                "apps/v1",
                "Deployment",
                json!({ "status": { "observedGeneration": 1, "conditions": [{ "type": "Progressing", "status": "False" }] } }),
                json!({ "spec": { "replicas": 0 }, "status": { "observedGeneration": 1 } }),
            ),
        ] {
            let kind = GroupKind::from_api_version(api_version, kind);
            assert!(
                matches!(of(&kind, &unhealthy), Health::Waiting(_)),
                "{unhealthy}"
            );
            assert_eq!(of(&kind, &healthy), Health::Healthy, "{healthy}");
        }
    }
}
