//! What hub and workers tell each other, to find the instances that kill workers.

use std::collections::BTreeMap;

use crate::InstanceKey;

/// A decision under way: an instance, with one spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// Names the instance.
    pub key: InstanceKey,
    /// Its UID.
    pub uid: String,
    /// The generation of its spec.
    pub generation: i64,
}

/// What a worker has in flight. It replaces the notices before it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Notice {
    /// Grows with each notice.
    pub serial: u64,
    /// What is being decided.
    pub attempts: Vec<Attempt>,
    /// The suspects that have been reconciled without harm.
    pub cleared: Vec<InstanceKey>,
}

/// What the hub has concluded from workers' deaths, for one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Precautions {
    /// A worker has died lately, so whatever an engine takes over may be the cause.
    pub after_death: bool,
    /// The instances that were in flight at a death, by UID, each with the generation at which it
    /// is set aside, if it is.
    pub suspects: BTreeMap<String, Option<i64>>,
}
