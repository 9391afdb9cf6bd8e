//! Who wrote which fields of an object, as its API server has recorded.

use serde::Deserialize;
use serde_json::Value;

use crate::{FIELD_MANAGER, Object};

/// One entry of `metadata.managedFields`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    manager: String,
    #[serde(rename = "fieldsV1")]
    fields: Value,
}

impl Entry {
    pub fn is_ours(&self) -> bool {
        self.manager == FIELD_MANAGER
    }

    /// Whether its manager wrote the field at `path`, such as `["f:spec", "f:versions"]`.
    pub fn has(&self, path: &[&str]) -> bool {
        let mut steps = path.iter();
        (steps.try_fold(&self.fields, |fields, step| fields.get(step))).is_some()
    }
}

/// The entries of `object`, whose body is not decoded for this.
pub(crate) fn of(object: &Object) -> Vec<Entry> {
    #[derive(Default, Deserialize)]
    struct Envelope {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Metadata {
        managed_fields: Vec<Entry>,
    }
    let envelope: Envelope = object.decode().unwrap_or_default();
    envelope.metadata.managed_fields
}
