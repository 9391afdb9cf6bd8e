//! Which instances are served, where a tenant has more than its `maxInstances`.

use std::collections::BTreeSet;

use super::Tenant;
use crate::TenantName;

/// Stands for an instance's UID, in a fifth of the room.
pub fn digest(uid: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(uid.as_bytes())
}

/// What the hub, which alone sees the whole fleet, has decided for one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Admissions {
    /// The [`digest`] of each instance that is within its tenant's limit.
    pub admitted: BTreeSet<u64>,
    /// The tenants that have instances here past their limit.
    pub exceeded: BTreeSet<TenantName>,
}

/// Whether an instance may be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It may.
    Admitted,
    /// The hub has not counted it yet.
    Awaited,
    /// Its tenant has `limit` older ones.
    Refused {
        /// The tenant's `maxInstances`.
        limit: u32,
    },
}

impl Admissions {
    /// The answer for the instance of `tenant` with this UID.
    pub fn of(&self, tenant: &Tenant, uid: &str) -> Admission {
        match tenant.max_instances {
            None => Admission::Admitted,
            Some(_) if self.admitted.contains(&digest(uid)) => Admission::Admitted,
            Some(limit) if self.exceeded.contains(&tenant.name) => Admission::Refused { limit },
            Some(_) => Admission::Awaited,
        }
    }
}
