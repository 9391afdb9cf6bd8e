//! What a cluster's index keeps of one instance.

use std::{borrow::Borrow, cmp::Ordering, ops::Deref, sync::Arc};

use fleetward_model::{InstanceKey, State, Summary, TenantName};
use fleetward_rollout::SetMetadata;

/// An instance's place in line, where its tenant has a limit. The least comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QuotaRank {
    /// In seconds, which is all that Kubernetes keeps, so ties are common.
    pub created: i64,
    /// It had no record when this hub first saw it. A new hub must not displace what is served.
    pub is_unserved: bool,
    /// The change feed's revision when this hub saw it, which the index fills in.
    pub arrival: u64,
    /// The digest of its UID.
    pub uid: u64,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub key: InstanceKey,
    /// Kept, since matching globs for each row of each list would be slow.
    pub tenant: TenantName,
    /// What the hub's watch has shown of it.
    pub listed: Option<QuotaRank>,
    /// The same, if it is of the kind that rollouts write.
    pub set: Option<Arc<SetMetadata>>,
    pub report: Option<Arc<Summary>>,
}

impl Entry {
    pub fn state(&self) -> State {
        self.report
            .as_ref()
            .map_or(State::Pending, |report| report.state)
    }
}

/// An entry in a set that is ordered by key. Half of the room in a tree's nodes is unused, so they
/// hold only pointers, and an index that is copied for a reader shares its entries.
#[derive(Clone)]
pub(super) struct ByKey(pub Arc<Entry>);

impl Deref for ByKey {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0
    }
}

impl Borrow<InstanceKey> for ByKey {
    fn borrow(&self) -> &InstanceKey {
        &self.key
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for ByKey {}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}
