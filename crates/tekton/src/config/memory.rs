//! The driver's state in a `TektonConfig`'s record.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kinds::Component;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Where it is installed. `None` until it has been, or has been taken over.
    pub namespace: Option<String>,
    /// What the `TektonPipeline` reports.
    pub version: Option<String>,
    /// The fields of its last valid spec that the pruner follows.
    pub pruning: Value,
    /// Each one's last state, so that one which is made again keeps its version and its keys.
    pub components: BTreeMap<Component, String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let stored = json!({
            "namespace": "ci", "version": "v1.2.0", "pruning": { "pruner": { "keep": 3 } }, "components": { "chain": "{}" },
        });
        assert_eq!(json!(Memory::deserialize(&stored).unwrap()), stored);
    }
}
