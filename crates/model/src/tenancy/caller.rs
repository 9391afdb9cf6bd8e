//! The callers of the fleet's API, and what each may do.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::TenantName;

/// What a caller may do. Each role includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads.
    Viewer,
    /// Also resyncs and pauses.
    Operator,
    /// Also drains, adopts and upgrades.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        })
    }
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
