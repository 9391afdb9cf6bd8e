//! The driver's state in a release's record.

use fleetward_driver::{ObjectRef, artifact::Sha256};
use fleetward_manifests::{children::Jobs, spec::Rules, store::Receipt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::patches::Patch;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    /// What `spec.chart` has come to in this generation.
    pub pin: Option<Pin>,
    /// The next revision, until it has been seen stored.
    pub staged: Option<Run>,
    /// The latest revision.
    pub current: Option<Run>,
    /// The earlier revision whose objects are in the cluster, until the current one's take their place.
    pub serving: Option<(u32, Receipt)>,
    /// The revisions that Fleetward has stored and that still exist, the oldest first.
    pub history: Vec<Revision>,
    /// The numbers of all that exist, whoever stored them.
    pub stored: Vec<u32>,
    /// The last revision whose status has been `deployed`.
    pub deployed: Option<u32>,
    /// Whether Helm or another tool has run the release, and may have left hooks.
    pub was_adopted: bool,
    /// The value of the annotation that asks for a retry, as it has been acted on.
    pub retry: Option<String>,
    pub jobs: Jobs,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub generation: i64,
    pub chart: ChartInfo,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartInfo {
    pub name: String,
    pub version: String,
    pub app_version: String,
    pub digest: Sha256,
}

/// One stored render.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    /// Of its objects and hooks. Whoever may edit the release's namespace could otherwise forge them.
    pub digest: String,
    pub chart: ChartInfo,
    /// The digest of `spec.chart`, as it was written.
    pub source: String,
    /// The digest of its values.
    pub values: String,
    pub has_secret_values: bool,
    /// The revision that first had this render.
    pub rendered_as: u32,
    pub was_deployed: bool,
}

/// A revision, and how far it has come.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub revision: Revision,
    pub operation: Operation,
    /// Finds its [`Extras`].
    pub extras: Receipt,
    /// One for each event that it has hooks for.
    pub hooks: Vec<Progress>,
    /// Counts retries.
    pub attempt: u32,
    /// What another tool's revision had and this one lacks. Only what has the release's marks is deleted.
    pub leftovers: Vec<ObjectRef>,
    pub notes: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Install,
    Upgrade,
    Rollback,
    /// It takes over what runs already, and so has no hooks.
    Adoption,
}

/// How far the hooks of one event have come.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub event: String,
    /// For people, in the order in which they run.
    pub names: Vec<String>,
    /// How many have succeeded.
    pub done: usize,
    pub has_started: bool,
    /// Why the next has failed.
    pub failure: Option<String>,
    /// Whether their delete policies have been followed, after the last or after a failure.
    pub is_tidied: bool,
}

/// What goes with a revision, and has no place in Helm's Secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Each with its place. Helm stores none of a subchart's.
    pub crds: Vec<(String, Value)>,
    pub patches: Vec<Patch>,
    pub rules: Rules,
}

impl Operation {
    /// The events before and after its objects are applied.
    pub fn events(self) -> [&'static str; 2] {
        match self {
            Self::Install => ["pre-install", "post-install"],
            Self::Upgrade => ["pre-upgrade", "post-upgrade"],
            Self::Rollback => ["pre-rollback", "post-rollback"],
            Self::Adoption => ["", ""],
        }
    }
}

impl Progress {
    pub fn has_succeeded(&self) -> bool {
        self.is_tidied && self.failure.is_none()
    }
}

impl Run {
    /// Has the hooks that have failed run again.
    pub fn retry(&mut self) {
        for progress in self.hooks.iter_mut().filter(|it| it.failure.is_some()) {
            // Those before it may have made what it needs, and have been deleted for their success.
            (progress.done, progress.failure, progress.is_tidied) = (0, None, false);
            self.attempt += 1;
        }
    }
}

impl Memory {
    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.history.iter().find(|it| it.number == number)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn version_1_opens_whole() {
        let digest = "ab".repeat(32);
        let receipt = json!({ "digest": digest, "parts": 1 });
        let chart =
            json!({ "name": "app", "version": "1.0.0", "appVersion": "2", "digest": digest });
        let revision = json!({
            "number": 2, "digest": "a", "chart": chart, "source": "b", "values": "c",
            "hasSecretValues": true, "renderedAs": 1, "wasDeployed": false,
        });
        let progress = json!({
            "event": "pre-upgrade", "names": ["Job/a"], "done": 0,
            "hasStarted": true, "failure": "it failed", "isTidied": true,
        });
        let run = json!({
            "revision": revision, "operation": "Upgrade", "extras": receipt, "hooks": [progress],
            "attempt": 1, "leftovers": ["apps/Deployment/shop/old"], "notes": "Hello",
        });
        let stored = json!({
            "pin": { "generation": 3, "chart": chart }, "staged": run, "current": run,
            "serving": [1, receipt], "history": [revision], "stored": [1, 2], "deployed": 1,
            "wasAdopted": true, "retry": "1", "jobs": { "batch/Job/shop/once": "d" },
        });
        assert_eq!(json!(Memory::deserialize(&stored).unwrap()), stored);
    }
}
