//! The driver's state in a set's record.

use fleetward_driver::artifact::Sha256;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{children::Jobs, spec::Rules, store::Receipt};

/// Enough to return from a few bad revisions in a row.
const EARLIER_KEPT: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// `None` until the first objects are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// What was applied before and came from artifacts, the latest first. A rollback needs no server then.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Applied>,
    /// The digest of each listed Job, so that one which has been cleaned up runs again if it changes.
    #[serde(skip_serializing_if = "Jobs::is_empty")]
    pub jobs: Jobs,
}

impl Memory {
    /// The same, but for its Jobs, once `applied` is stored.
    pub fn with(&self, applied: Applied) -> Self {
        let earlier = self.applied.iter().chain(&self.earlier);
        let earlier = earlier
            .filter(|it| it.receipt != applied.receipt && !it.provenance.artifacts.is_empty());
        Self {
            earlier: earlier.take(EARLIER_KEPT).cloned().collect(),
            applied: Some(applied),
            jobs: Jobs::new(),
        }
    }
}

/// The objects that are being applied and repaired.
#[derive(Clone, Serialize, Deserialize)]
pub struct Applied {
    pub provenance: Provenance,
    #[serde(flatten)]
    pub receipt: Receipt,
    pub objects: usize,
}

/// What objects were gathered from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Provenance {
    pub generation: i64,
    /// The digest of the spec, and of the Secrets and ConfigMaps among its sources.
    pub inputs: String,
    /// What each of the other sources gave, in their order.
    pub artifacts: Vec<Sha256>,
    /// The revision of the rollout that wrote the spec.
    pub revision: Option<u64>,
    /// Whether the set had a later one before.
    #[serde(default)]
    pub is_return: bool,
}

/// All that it takes to apply and repair a set's objects.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// Each with its place.
    pub objects: Vec<(String, Value)>,
    pub rules: Rules,
}
