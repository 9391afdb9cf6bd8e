//! Pod annotations that restart pods when something changes that they read only at start.

use std::collections::BTreeMap;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::json::items;

/// On a pod template: the digest of the Secrets `storage.secretName` and `kafkaSecretName`.
pub const SECRET_DIGEST: &str = "fleetward.io/storage-secret-digest";
/// On a pod template: the digest of the sampling strategies.
pub const SAMPLING_DIGEST: &str = "fleetward.io/sampling-digest";
/// On a pod template: the digest of its certificate for a provisioned Elasticsearch.
pub const CERTIFICATE_DIGEST: &str = "fleetward.io/certificate-digest";
/// On a pod template: the digest of Jaeger 2's configuration.
pub const CONFIGURATION_DIGEST: &str = "fleetward.io/configuration-digest";

/// The digest of what `job` tells its tool.
pub fn of_task(job: &Value) -> String {
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    // The operator's Jobs can set a variable twice, and the last one counts.
    let env: BTreeMap<_, _> = items(&container["env"])
        // A reference comes and goes with its Secret, and says nothing of the value.
        .filter(|var| var["valueFrom"].is_null())
        .filter_map(|var| Some((var["name"].as_str()?, var["value"].as_str())))
        // These say how the tool reaches storage, and were the operator's own.
        .filter(|(name, _)| !name.to_uppercase().ends_with("_PROXY"))
        .collect();
    of(&format!("{}{env:?}", container["args"]))
}

/// The first 128 bits of the SHA-256 of `content`, in hexadecimal.
pub fn of(content: &str) -> String {
    let digest = Sha256::digest(content);
    let first = digest.first_chunk().expect("SHA-256 has 32 bytes");
    format!("{:032x}", u128::from_be_bytes(*first))
}
