//! Fleetward's access to Kubernetes: kubeconfigs, clients, watches, credentials and fencing.

pub mod accounts;
mod api_server;
pub mod control;
pub mod definitions;
mod discovery;
mod error;
mod exec;
mod kind;
pub mod kubeconfig;
pub mod ledger;
mod login;
mod managed_fields;
mod object;
mod requests;
mod restarts;
pub mod sources;
pub mod text;
mod tls;
mod transport;
pub mod uninstall;
pub mod webhooks;

use std::fmt::Write;

pub use api_server::{ApiServer, Change, Patch, Propagation, Scope};
pub use discovery::Discovery;
pub use error::{ApiError, Cause};
pub use exec::{Command, Exit};
pub use fleetward_core::NAMESPACE;
pub use kind::{GroupKind, ObjectRef, Resource};
pub use object::{DecodeError, Object, decode};
pub use requests::Requests;
use sha2::{Digest, Sha256};
pub use transport::{ConnectError, Endpoint, Token};

/// The field manager of everything that Fleetward writes.
pub const FIELD_MANAGER: &str = "fleetward";

/// The first 128 bits of the SHA-256 of `data`, in hexadecimal. Stored marks depend on it.
pub fn digest(data: impl AsRef<[u8]>) -> String {
    Sha256::digest(data)[..16]
        .iter()
        .fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02x}");
            hex
        })
}

/// The same text as `value.to_string()`, without the cost of going through a formatter.
pub fn to_json(value: &serde_json::Value) -> String {
    serde_json::to_string(value).expect("a JSON value serializes")
}
