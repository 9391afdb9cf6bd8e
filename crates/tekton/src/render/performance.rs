//! `spec.performance`.

use serde_json::{Value, json};

use super::{
    objects::{configure, container, items_at, named, pod_of, put},
    pods::{set_flags, set_variable},
};
use crate::spec::{LEADER_ELECTION, PERFORMANCE_FLAGS, given, values};

/// A controller that can be tuned.
pub struct Controller {
    pub deployment: &'static str,
    pub container: &'static str,
    /// The ConfigMap of its leader election.
    pub election: &'static str,
    /// Whether it knows the flag `-disable-ha`.
    pub can_run_alone: bool,
}

impl Controller {
    pub fn tune(&self, objects: &mut [Value], performance: &Value) {
        let has_ordinals = performance["statefulset-ordinals"] == true;
        let mut election = given(LEADER_ELECTION, performance);
        // Each replica has the bucket of its ordinal, so any further bucket would have no controller.
        if has_ordinals
            && let Some(replicas) = performance["replicas"].as_u64().filter(|it| *it > 0)
        {
            election.insert("buckets".into(), replicas.to_string());
        }
        configure(objects, self.election, election.clone());
        let Some(workload) = named(objects, "Deployment", self.deployment) else {
            return;
        };
        if !performance["replicas"].is_null() {
            workload["spec"]["replicas"] = performance["replicas"].clone();
        }
        // Pods divide the buckets only as they start, so these labels restart them.
        let replicas = workload["spec"]["replicas"].as_u64();
        let labels = election
            .into_iter()
            .map(|(key, value)| (format!("{}.data.{key}", self.election), value));
        for (key, value) in
            labels.chain(replicas.map(|it| ("deployment.spec.replicas".into(), it.to_string())))
        {
            workload["spec"]["template"]["metadata"]["labels"][key] = value.into();
        }
        if let Some(container) = container(workload, self.container) {
            let mut flags = values(PERFORMANCE_FLAGS, performance);
            flags.retain(|name, _| self.can_run_alone || name != "disable-ha");
            set_flags(container, flags);
        }
        if has_ordinals {
            self.make_stateful(workload);
        }
    }

    fn make_stateful(&self, workload: &mut Value) {
        workload["kind"] = "StatefulSet".into();
        if let Some(spec) = workload["spec"].as_object_mut() {
            spec.retain(|field, _| ["replicas", "selector", "template"].contains(&&**field));
        }
        workload["spec"]["serviceName"] = self.deployment.into();
        workload["spec"]["updateStrategy"] = json!({ "type": "RollingUpdate" });
        if let Some(first) = items_at(pod_of(workload), "/containers").next() {
            set_variable(first, "STATEFUL_SERVICE_NAME", self.deployment);
            let own_name = json!({ "fieldRef": { "fieldPath": "metadata.name" } });
            put(
                first,
                "env",
                json!({ "name": "STATEFUL_CONTROLLER_ORDINAL", "valueFrom": own_name }),
            );
        }
    }
}
