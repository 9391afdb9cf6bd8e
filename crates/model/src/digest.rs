//! Digests, and the text that they are taken of.

use sha2::{Digest, Sha256};

/// The first 128 bits of the SHA-256 of `data`, in hexadecimal. Stored marks depend on it.
pub fn digest(data: impl AsRef<[u8]>) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(data)[..16])
}

/// The same text as `value.to_string()`, without the cost of going through a formatter.
pub fn to_json(value: &serde_json::Value) -> String {
    serde_json::to_string(value).expect("a JSON value serializes")
}
