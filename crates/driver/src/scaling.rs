//! Leaves a child's replica count to whatever autoscales it.

use fleetward_model::{GroupKind, Object, ObjectRef};
use serde_json::Value;

use crate::{Child, Context, Halt, Observed, Query, scaled_by::ScaledBy};

const AUTOSCALER: GroupKind = GroupKind::new("autoscaling", "HorizontalPodAutoscaler");

impl Context<'_> {
    /// The `HorizontalPodAutoscaler` that targets `workload`, whoever made it.
    pub fn autoscaler_of(&self, workload: &ObjectRef) -> Result<Option<Value>, Halt> {
        let autoscalers = self.inputs(Query::autoscalers_beside(workload))?;
        let mut autoscalers = autoscalers.iter().flat_map(Object::decode::<Value>);
        Ok(autoscalers.find(|autoscaler| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            target["kind"] == *workload.kind.kind && target["name"] == workload.name
        }))
    }

    /// Whether an autoscaler has replaced the count in the manifest of `child`. While the count is
    /// still ours, an apply that left it out would reset it to 1.
    pub(crate) fn is_autoscaled(&self, child: &Child, live: &Observed) -> Result<bool, Halt> {
        let reference = child.reference();
        Ok(match live.scaled_by {
            _ if child.manifest()["spec"]["replicas"].is_null() => false,
            ScaledBy::Us => false,
            ScaledBy::Autoscaler => true,
            ScaledBy::Other => {
                reference.namespace.is_some() && self.autoscaler_of(reference)?.is_some()
            }
        })
    }
}

impl Query {
    /// What [`Context::autoscaler_of`] reads.
    pub fn autoscalers_beside(workload: &ObjectRef) -> Self {
        Self::all(AUTOSCALER, workload.namespace.as_deref())
    }
}
