//! The real API server that stores the rollouts. It is no member of the fleet.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_model::NAMESPACE;
use fleetward_sandbox::{AuditEntry, HUB_USER};
use kube::{api::DynamicObject, runtime::wait::await_condition};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    support::{DEADLINE, Member, objects::declared},
    workload::text,
};

const ROLLOUT: &str = "FleetRollout";

pub struct Home(Member);

impl Home {
    pub async fn start() -> Self {
        Self(Member::dedicated("home").await)
    }

    /// For the hub.
    pub fn kubeconfig(&self) -> String {
        self.0.hub_kubeconfig_via(self.0.address())
    }

    /// Applies a rollout, and returns its status once that says `Complete` for this spec. It waits
    /// by a watch, since polling would slow the hub's own writes.
    pub async fn complete(&self, name: &str, spec: &Value) -> Value {
        let space = self.0.space(NAMESPACE);
        let applied = space.apply(declared(ROLLOUT, name, spec)).await;
        let is_complete = |rollout: Option<&DynamicObject>| {
            rollout.map(|it| &it.data["status"]).is_some_and(|it| {
                it["observedGeneration"] == applied["metadata"]["generation"]
                    && it["phase"] == "Complete"
            })
        };
        let waiting = await_condition(space.api(ROLLOUT), name, is_complete);
        let Ok(rollout) = timeout(DEADLINE, waiting).await else {
            let stuck = space.get(ROLLOUT, name).await.unwrap();
            panic!("{name} is stuck at {:#}", stuck["status"]);
        };
        rollout.unwrap().unwrap().data["status"].take()
    }

    /// The size of the data in the Secret that holds a rollout's state.
    pub async fn state_bytes(&self, name: &str) -> usize {
        let (secrets, key) = (
            self.0.space(NAMESPACE).list("Secret").await,
            format!("{NAMESPACE}/{name}"),
        );
        // The immutable ones hold its revisions.
        let is_state = |it: &&Value| {
            it["metadata"]["annotations"]["fleetward.io/rollout-name"] == key
                && it["immutable"] != true
        };
        let state = secrets.iter().find(is_state).unwrap();
        let data = STANDARD.decode(text(&state["data"]["json.gz"]));
        data.unwrap().len()
    }

    /// Every request to write that the hub has sent, from the audit log.
    pub fn hub_writes(&self) -> Vec<AuditEntry> {
        let mut writes = self.0.writes();
        writes.retain(|it| it.user == HUB_USER);
        writes
    }
}
