//! The Secret in which Helm stores one revision of a release.

use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::{GroupKind, Object, gzip};

/// Secrets.
pub const SECRET: GroupKind = GroupKind::new("", "Secret");
/// The Secret's type.
pub const TYPE: &str = "helm.sh/release.v1";
const KEY: &str = "release";
const MAX_JSON_BYTES: usize = 32 << 20;

/// The Secret's name.
pub fn name(release: &str, revision: u64) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}

/// The Secret that holds `release`, which is Helm's JSON.
pub fn secret(release: &Value) -> Value {
    let revision = release["version"].as_u64().unwrap_or_default();
    let labels = json!({ "owner": "helm", "name": release["name"], "status": release["info"]["status"], "version": revision.to_string() });
    let name = name(release["name"].as_str().unwrap_or_default(), revision);
    // Helm adds a base64 of its own to the Secret's.
    let encoded = BASE64.encode(&gzip::compress_tightly(release.to_string().as_bytes()));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "namespace": release["namespace"], "name": name, "labels": labels },
        "type": TYPE,
        "data": { KEY: BASE64.encode(encoded.as_bytes()) },
    })
}

/// How many bytes `secret` holds, as the API server counts them.
pub fn size(secret: &Value) -> usize {
    secret["data"][KEY]
        .as_str()
        .map_or(0, |it| it.len() / 4 * 3)
}

/// The release in `secret`, unless that is damaged.
pub fn read(secret: &Object) -> Option<Value> {
    let compressed = BASE64.decode(secret.entries(&SECRET).get(KEY)?).ok()?;
    serde_json::from_slice(&gzip::expand(&compressed, MAX_JSON_BYTES).ok()?).ok()
}
