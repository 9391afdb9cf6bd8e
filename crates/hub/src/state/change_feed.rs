//! Tells of changes to the clusters' indexes, so that nobody has to visit them all to find one.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
};

use fleetward_model::{InstanceKey, Selector, TenantName};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

/// How many more changes than there are instances a subscriber may leave unread.
pub(super) const BACKLOG_SLACK: usize = 10_000;

/// The instances that have changed since a subscriber last looked. Changes to one instance merge.
pub(crate) struct Subscription {
    pub selector: Selector,
    /// `None` once the subscriber has fallen too far behind. Writers take this lock while they
    /// change an index, so do not read one while holding it.
    pub changed: Mutex<Option<BTreeSet<InstanceKey>>>,
    /// Other clusters may be selected or uncounted than when the subscriber last cleared this.
    pub has_new_coverage: AtomicBool,
    pub news: Notify,
}

/// An index reports here before its change can be read, and whoever hears of a change finds it.
#[derive(Default)]
pub(crate) struct ChangeFeed {
    subscriptions: RwLock<Vec<Weak<Subscription>>>,
    instances: AtomicUsize,
    turnover: AtomicU64,
    revision: AtomicU64,
    /// Notified when the revision grows.
    pub revised: Notify,
}

impl ChangeFeed {
    /// Collects changes for as long as the result is kept.
    pub fn subscribe(&self, selector: Selector) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription {
            selector,
            changed: Mutex::new(Some(BTreeSet::new())),
            // Its clusters were resolved before it could hear of a change to them.
            has_new_coverage: true.into(),
            news: Notify::new(),
        });
        let mut subscriptions = self.subscriptions.write();
        subscriptions.retain(|subscription| subscription.strong_count() > 0);
        subscriptions.push(Arc::downgrade(&subscription));
        subscription
    }

    /// How many instances there are.
    pub fn instances(&self) -> usize {
        self.instances.load(SeqCst)
    }

    /// Counts the instances that have come or gone.
    pub fn turnover(&self) -> u64 {
        self.turnover.load(SeqCst)
    }

    /// Grows whenever an instance's quota rank, its tenant or its owner may have changed.
    pub fn revision(&self) -> u64 {
        self.revision.load(SeqCst)
    }

    /// Returns the revision that has ended.
    pub fn revise(&self) -> u64 {
        let ended = self.revision.fetch_add(1, SeqCst);
        self.revised.notify_one();
        ended
    }

    pub(super) fn instance_added(&self) {
        self.turnover.fetch_add(1, SeqCst);
        self.instances.fetch_add(1, SeqCst);
    }

    pub(super) fn instance_removed(&self) {
        self.turnover.fetch_add(1, SeqCst);
        self.instances.fetch_sub(1, SeqCst);
    }

    pub(super) fn instance_changed(&self, key: &InstanceKey, tenant: &TenantName) {
        for subscription in self.subscriptions.read().iter().filter_map(Weak::upgrade) {
            if subscription.selector.matches(key, tenant) {
                subscription.changed.lock().take_if(|changed| {
                    changed.insert(key.clone());
                    changed.len() > self.instances.load(SeqCst) + BACKLOG_SLACK
                });
                subscription.news.notify_one();
            }
        }
    }

    /// Clusters have come, gone, been counted or been labelled.
    pub fn coverage_changed(&self) {
        for subscription in self.subscriptions.read().iter().filter_map(Weak::upgrade) {
            subscription.has_new_coverage.store(true, SeqCst);
            subscription.news.notify_one();
        }
    }
}
