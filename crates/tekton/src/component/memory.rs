//! The driver's state in a component's record.

use std::collections::BTreeSet;

use fleetward_driver::{Context, Record, artifact::Sha256};
use fleetward_manifests::store::Receipt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{kinds::Component, parent::backup, spec::Version};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    pub component: Option<Component>,
    /// Where it is installed. `None` until it has been, or has been taken over.
    pub namespace: Option<String>,
    /// What it runs unless the annotation chooses.
    pub pinned: Option<Version>,
    /// Whether the annotation does.
    pub is_chosen: bool,
    pub upgrade: Option<Upgrade>,
    /// What has rolled out last, or is the first to be installed.
    pub running: Option<Version>,
    /// The digest of what its sets listed when they last had rolled out.
    pub rolled_out: Option<String>,
    /// The last few that it has fetched, the earliest first.
    pub releases: Vec<KnownRelease>,
    /// Finds what it has kept of the operator's sets.
    pub inherited: Option<Receipt>,
    /// The Secrets that have had their keys, and so must not get others.
    pub secrets: BTreeSet<String>,
}

/// `fleetward upgrade` has moved the pin, and the component has not been ready since.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Upgrade {
    /// With the pin to go back to.
    UnderWay(Version),
    /// With the cause.
    RolledBack(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KnownRelease {
    /// Of its first file, in the bucket.
    pub path: String,
    /// Of each file, as it was first fetched.
    pub digests: Vec<Sha256>,
    pub receipt: Receipt,
}

impl Memory {
    /// If the operator has had the instance in between, the copy in its status is out of date.
    pub fn recall(context: &Context<'_>, is_inherited: bool) -> Self {
        if is_inherited {
            context.record.state()
        } else {
            backup::recall(context)
        }
    }

    pub fn store(&self, record: &mut Record) {
        record.state = json!(self);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let digest = "ab".repeat(32);
        let receipt = json!({ "digest": digest, "parts": 1 });
        let release = json!({ "path": "chains/previous/v0.25.1/release.yaml", "digests": [digest], "receipt": receipt });
        let stored = json!({
            "component": "chain", "namespace": "ci", "pinned": "0.29.1", "isChosen": false,
            "upgrade": { "underWay": "0.25.1" }, "running": "0.25.1", "rolledOut": "a",
            "releases": [release], "inherited": receipt, "secrets": ["signing-secrets"],
        });
        assert_eq!(json!(Memory::deserialize(&stored).unwrap()), stored);
    }
}
