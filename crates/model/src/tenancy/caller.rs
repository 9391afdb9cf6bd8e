//! The callers of the fleet's API, and what each may do.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::TenantName;

/// What a caller may do. Each role includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Reads.
    Viewer,
    /// Also resyncs and pauses.
    Operator,
    /// Also drains, adopts and upgrades.
    Admin,
}

/// How a caller is recognized.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// By a static token with this SHA-256 digest.
    Token([u8; 32]),
    /// By this user name, from a client certificate or a TokenReview.
    User(String),
    /// By this group, from a client certificate or a TokenReview.
    Group(String),
}

/// One entry of `callers`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// What logs call it.
    pub name: String,
    /// How it is recognized.
    pub identity: Identity,
    /// What it may do.
    pub role: Role,
    /// The one tenant whose instances it sees. `None` is the whole fleet.
    pub tenant: Option<TenantName>,
}
