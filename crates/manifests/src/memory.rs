//! The driver's state in a set's record.

use std::collections::BTreeMap;

use fleetward_driver::{ObjectRef, artifact::Sha256};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// `None` until the first objects are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// The digest of each listed Job, so that one which has been cleaned up runs again if it changes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<ObjectRef, String>,
}

/// The objects that are being applied and repaired.
#[derive(Clone, Serialize, Deserialize)]
pub struct Applied {
    pub provenance: Provenance,
    /// Of what is stored. Whoever may edit the namespace's Secrets could otherwise forge that.
    pub digest: Sha256,
    /// How many Secrets it takes.
    pub parts: usize,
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
}
