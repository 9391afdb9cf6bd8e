//! The CRD of `FleetRollout`.

use serde_json::Value;

const FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties";

/// The CRD. What a rollout passes on to its sets has the sets' own schema.
pub fn crd() -> Value {
    let mut crd: Value =
        serde_saphyr::from_str(include_str!("../crd.yaml")).expect("the CRD is valid YAML");
    let mut set = fleetward_manifests::crd();
    let [ours, theirs] =
        [&mut crd, &mut set].map(|it| it.pointer_mut(FIELDS).expect("a CRD has a schema"));
    let shared = [
        ("spec", "sources"),
        ("spec", "health"),
        ("spec", "ignore"),
        ("spec", "adopt"),
        ("status", "conditions"),
    ];
    for (part, field) in shared {
        ours[part]["properties"][field] = theirs[part]["properties"][field].take();
    }
    crd
}
