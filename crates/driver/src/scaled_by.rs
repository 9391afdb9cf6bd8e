//! Who set the replica count of a live object.

use serde_json::Value;

use crate::fields;

/// What the field managers of autoscalers that work without a `HorizontalPodAutoscaler` have in
/// their names: KEDA at zero replicas, Knative's, and the cluster-proportional one.
const SCALING_MANAGERS: [&str; 2] = ["autoscaler", "keda"];

/// Who set the replica count of a live object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScaledBy {
    /// Fleetward did, or it has none.
    Us,
    Autoscaler,
    /// A person, or a `HorizontalPodAutoscaler`, whose manager is that of many controllers.
    Other,
}

impl ScaledBy {
    /// `object` is null if its body is not known.
    pub fn of(object: &Value) -> Self {
        let sets_count = |entry: &&Value| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object();
        let mut managers = fields::entries(object).filter(sets_count);
        let is_autoscaler = |entry: &Value| {
            let name = entry["manager"].as_str().unwrap_or_default();
            SCALING_MANAGERS.iter().any(|word| name.contains(word))
        };
        let has_no_count = !object.is_null() && object["spec"]["replicas"].is_null();
        if has_no_count || managers.clone().any(fields::is_ours) {
            Self::Us
        } else if managers.any(is_autoscaler) {
            Self::Autoscaler
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_manager_of_the_count_tells_who_scaled() {
        let scaled_by = |managers: &[&str]| {
            let fields = json!({ "f:spec": { "f:replicas": {} } });
            let entry = |name| json!({ "manager": name, "operation": "Apply", "fieldsV1": fields });
            let entries: Vec<Value> = managers.iter().map(entry).collect();
            ScaledBy::of(
                &json!({ "metadata": { "managedFields": entries }, "spec": { "replicas": 0 } }),
            )
        };
        assert_eq!(scaled_by(&["keda", "fleetward"]), ScaledBy::Us);
        assert_eq!(scaled_by(&["keda"]), ScaledBy::Autoscaler);
        assert_eq!(scaled_by(&["kubectl"]), ScaledBy::Other);
        assert_eq!(scaled_by(&[]), ScaledBy::Other);
    }
}
