//! Finds the one edit that `managedFields` does not show.
//!
//! Whoever applies a Secret's `stringData` changes its `data`, and takes no field from us.

use fleetward_model::digest;
use serde_json::Value;

use crate::fields;

/// The digests of the entries of a Secret that others have applied as `stringData`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StringData(Box<[(String, String)]>);

impl StringData {
    pub fn of(secret: &Value) -> Self {
        let applied =
            fields::entries(secret).filter_map(|it| it["fieldsV1"]["f:stringData"].as_object());
        let keys = applied
            .flat_map(|it| it.keys())
            .filter_map(|it| it.strip_prefix("f:"));
        Self(
            keys.filter_map(|key| Some((key.into(), entry_digest(secret, key)?)))
                .collect(),
        )
    }

    /// Whether one of them is not what `manifest` has.
    pub fn differs_from(&self, manifest: &Value) -> bool {
        self.0
            .iter()
            .any(|(key, live)| entry_digest(manifest, key).is_some_and(|it| it != *live))
    }
}

/// The server takes base64 that is broken into lines, and stores it whole.
fn entry_digest(secret: &Value, key: &str) -> Option<String> {
    Some(digest(
        secret["data"][key].as_str()?.replace(['\r', '\n'], ""),
    ))
}
