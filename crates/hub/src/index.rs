//! Every instance of the fleet, as callers see it.
//!
//! The hub's own watch says which instances exist, and their owners say how they are doing. A
//! report counts only while the worker that sent it owns the slot and is alive.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
    sync::{Arc, Weak},
};

use fleetward_model::{
    ClusterName, InstanceKey, PerSlot, Row, Selector, SlotSet, State, StateCounts, Summary,
    TenantName, WorkerId, WorkerName, tenancy::Tenancy,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// How many more changes than there are instances a subscriber may leave unread.
const BACKLOG_SLACK: usize = 10_000;

/// Who looks after a slot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Custody {
    /// The owner, and the serial number of its latest stream.
    pub owner: Option<(WorkerId, u64)>,
    /// The reason and message why nobody is watching the slot's instances, if nobody is.
    pub unwatched: Option<(&'static str, String)>,
}

/// A custody, and what its instances show in the absence of a report that counts.
struct Watch {
    custody: Custody,
    stand_in: Summary,
}

impl Watch {
    fn new(custody: Custody) -> Arc<Self> {
        let stand_in = match custody.unwatched.clone() {
            Some((reason, message)) => {
                Summary::unreconciled(State::Unknown, reason, message, Timestamp::now())
            }
            None => {
                Summary::unreconciled(State::Pending, "Queued", String::new(), Timestamp::now())
            }
        };
        Arc::new(Self { custody, stand_in })
    }
}

struct SlotRows {
    watch: Arc<Watch>,
    /// By their reports. Those without one count as pending.
    counts: StateCounts,
}

impl SlotRows {
    fn shown(&self) -> StateCounts {
        if self.watch.custody.unwatched.is_none() {
            return self.counts;
        }
        let mut counts = StateCounts::default();
        counts[State::Unknown] = self.counts.total();
        counts
    }
}

/// An instance's place in line, where its tenant has a limit. The least comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Birth {
    /// In seconds, which is all that Kubernetes keeps, so ties are common.
    pub created: i64,
    /// It had no record when this hub first saw it. A new hub must not displace what is served.
    pub is_unserved: bool,
    /// The order in which this hub saw instances, which the index fills in.
    pub arrival: u64,
    /// The digest of its UID.
    pub uid: u64,
}

#[derive(Clone)]
struct Entry {
    /// Kept, since matching globs for each row of each list would be slow.
    tenant: TenantName,
    /// What the hub's watch has shown of it.
    listed: Option<Birth>,
    report: Option<Box<Summary>>,
}

impl Entry {
    fn state(&self) -> State {
        self.report
            .as_ref()
            .map_or(State::Pending, |report| report.state)
    }
}

/// The instances that have changed since a subscriber last looked. Changes to one instance merge.
pub(crate) struct Subscription {
    pub selector: Selector,
    /// `None` once the subscriber has fallen too far behind.
    pub changed: Mutex<Option<BTreeSet<InstanceKey>>>,
    pub news: Notify,
}

#[derive(Default)]
pub(crate) struct Index {
    tenancy: Arc<Tenancy>,
    entries: BTreeMap<InstanceKey, Entry>,
    clusters: HashMap<ClusterName, Box<PerSlot<SlotRows>>>,
    /// The clusters that may have instances which are not among the entries.
    uncounted: BTreeSet<ClusterName>,
    subscriptions: Vec<Weak<Subscription>>,
    /// Counts the instances that have come or gone.
    pub turnover: u64,
    /// Changes whenever [`births`](Self::births) or the tenants may have.
    pub revision: u64,
}

impl Index {
    pub fn new(tenancy: Arc<Tenancy>) -> Self {
        Self {
            tenancy,
            ..Self::default()
        }
    }

    pub fn tenancy(&self) -> &Arc<Tenancy> {
        &self.tenancy
    }

    /// Gives each instance its tenant anew. To one tenant's subscribers, what leaves it is gone.
    pub fn set_tenancy(&mut self, tenancy: Arc<Tenancy>) {
        let mut moved = Vec::new();
        for (key, entry) in &mut self.entries {
            let tenant = &tenancy.tenant_of(key).name;
            if entry.tenant != *tenant {
                moved.push((
                    key.clone(),
                    std::mem::replace(&mut entry.tenant, tenant.clone()),
                ));
            }
        }
        self.tenancy = tenancy;
        self.revision += 1;
        self.wake_subscribers();
        for (key, former) in moved {
            self.announce_to(&former, &key);
            self.announce(&key);
        }
    }

    /// Says who looks after each slot of `cluster`. A new owner or stream starts with no reports.
    pub fn set_custody(&mut self, cluster: &ClusterName, custody: &PerSlot<Custody>) {
        let slots = self.clusters.entry(cluster.clone()).or_insert_with(|| {
            let watch = Watch::new(Custody::default());
            Box::new(PerSlot::from_fn(|_| SlotRows {
                watch: watch.clone(),
                counts: StateCounts::default(),
            }))
        });
        let (mut changed, mut handed_over) = (SlotSet::NONE, SlotSet::NONE);
        let mut watches: Vec<Arc<Watch>> = Vec::new();
        for (slot, new) in custody.iter() {
            let old = &slots[slot].watch.custody;
            if old != new {
                changed.set(slot, true);
                handed_over.set(slot, old.owner != new.owner);
                let shared = watches.iter().find(|watch| watch.custody == *new).cloned();
                slots[slot].watch =
                    shared.unwrap_or_else(|| watches.push_mut(Watch::new(new.clone())).clone());
            }
        }
        if changed.is_empty() {
            return;
        }
        for key in self.keys_in(cluster, |key| changed.contains(key.slot())) {
            if handed_over.contains(key.slot()) {
                self.edit(&key, |entry| entry.report = None);
            }
            self.announce(&key);
        }
    }

    pub fn remove_cluster(&mut self, cluster: &ClusterName) {
        for key in self.keys_in(cluster, |_| true) {
            self.edit(&key, |entry| (entry.listed, entry.report) = (None, None));
        }
        self.clusters.remove(cluster);
    }

    /// Says whether the hub's watch shows every instance of `cluster`.
    pub fn set_counted(&mut self, cluster: &ClusterName, is_counted: bool) {
        let has_changed = if is_counted {
            self.uncounted.remove(cluster)
        } else {
            self.uncounted.insert(cluster.clone())
        };
        if has_changed {
            self.wake_subscribers();
        }
    }

    pub fn is_counted(&self, cluster: &ClusterName) -> bool {
        !self.uncounted.contains(cluster)
    }

    /// The clusters where `selector` may match an instance that is not known, in order.
    pub fn uncounted(&self, selector: &Selector) -> impl Iterator<Item = &ClusterName> {
        self.uncounted.iter().filter(move |cluster| {
            let tenant = self.tenancy.tenant(&selector.tenant);
            (selector.cluster.is_empty() || selector.cluster == cluster.as_str())
                && (selector.tenant.is_empty() || tenant.is_some_and(|it| it.is_in(cluster)))
                && !self.has_only_match(cluster, selector)
        })
    }

    /// Whether `selector` gives one instance of `cluster` in full, and that one is known.
    fn has_only_match(&self, cluster: &ClusterName, selector: &Selector) -> bool {
        if selector.kind.is_empty() || selector.name.is_empty() {
            return false;
        }
        let mut selector = selector.clone();
        selector.cluster = cluster.to_string();
        let mut rows = self.select(&selector, Bound::Unbounded);
        rows.any(|row| *row.key.namespace == selector.namespace)
    }

    /// Takes in what the hub's own watch says. That may lag, so a live owner's report stands until
    /// the owner withdraws it: it may be of a later instance of the same name.
    pub fn set_listed(&mut self, key: &InstanceKey, listed: Option<Birth>) {
        let is_watched = self
            .custody(key)
            .is_some_and(|custody| custody.unwatched.is_none());
        // Among those that are served, every hub must come to the same order.
        let arrival = listed
            .filter(|it| it.is_unserved)
            .map_or(0, |_| self.revision);
        self.edit(key, |entry| {
            if entry.listed.map(|it| it.uid) != listed.map(|it| it.uid) {
                entry.listed = listed.map(|birth| Birth { arrival, ..birth });
            }
            entry.report.take_if(|_| listed.is_none() && !is_watched);
        });
    }

    /// The instances of one kind that the hub's watch has shown.
    pub fn listed(&self, cluster: &ClusterName, kind: &str) -> Vec<InstanceKey> {
        self.keys_in(cluster, |key| {
            *key.kind == *kind && self.entries[key].listed.is_some()
        })
    }

    /// Takes in a worker's report, or that it no longer has the instance.
    pub fn report(&mut self, from: &WorkerId, key: &InstanceKey, summary: Option<Summary>) {
        if self
            .custody(key)
            .and_then(|custody| custody.owner.as_ref())
            .is_some_and(|(owner, _)| owner == from)
        {
            self.edit(key, |entry| entry.report = summary.map(Box::new));
        }
    }

    /// The instances that `selector` matches, in order.
    pub fn keys(&self, selector: &Selector) -> Vec<InstanceKey> {
        let rows = self.select(selector, Bound::Unbounded);
        rows.map(|row| row.key.clone()).collect()
    }

    /// The live worker that is watching an instance's slot.
    pub fn watcher(&self, key: &InstanceKey) -> Option<&WorkerName> {
        let custody = self.custody(key).filter(|it| it.unwatched.is_none())?;
        Some(&custody.owner.as_ref()?.0.name)
    }

    fn custody(&self, key: &InstanceKey) -> Option<&Custody> {
        Some(&self.clusters.get(&key.cluster)?[key.slot()].watch.custody)
    }

    pub fn get(&self, key: &InstanceKey) -> Option<Row<'_>> {
        self.entries
            .get_key_value(key)
            .map(|(key, entry)| self.row(key, entry))
    }

    /// The instances from `start` on that match `selector`, in order.
    pub fn select<'a>(
        &'a self,
        selector: &'a Selector,
        start: Bound<&InstanceKey>,
    ) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let first = InstanceKey::first_in(selector.cluster.as_str().into());
        let start = match start {
            Bound::Included(key) | Bound::Excluded(key) if *key >= first => start,
            _ => Bound::Included(&first),
        };
        self.entries
            .range::<InstanceKey, _>((start, Bound::Unbounded))
            .take_while(|(key, _)| {
                selector.cluster.is_empty() || key.cluster.as_str() == selector.cluster
            })
            .filter(|(key, entry)| selector.matches(key, &entry.tenant))
            .map(|(key, entry)| self.row(key, entry))
    }

    /// Each instance that the hub's watch has shown, and each other that a worker is serving.
    pub fn births(&self) -> impl Iterator<Item = (&ClusterName, &TenantName, Option<&Birth>)> {
        let entries = self.entries.iter();
        entries
            .filter(|(_, entry)| entry.listed.is_some() || entry.state() != State::Pending)
            .map(|(key, entry)| (&key.cluster, &entry.tenant, entry.listed.as_ref()))
    }

    /// Each slot's instances, by the state that they show.
    pub fn counts(&self, cluster: &ClusterName) -> PerSlot<StateCounts> {
        self.clusters
            .get(cluster)
            .map(|slots| PerSlot::from_fn(|slot| slots[slot].shown()))
            .unwrap_or_default()
    }

    /// Collects changes for as long as the result is kept.
    pub fn subscribe(&mut self, selector: Selector) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription {
            selector,
            changed: Mutex::new(Some(BTreeSet::new())),
            news: Notify::new(),
        });
        self.subscriptions
            .retain(|subscription| subscription.strong_count() > 0);
        self.subscriptions.push(Arc::downgrade(&subscription));
        subscription
    }

    fn row<'a>(&'a self, key: &'a InstanceKey, entry: &'a Entry) -> Row<'a> {
        let Watch { custody, stand_in } = &*self.clusters[&key.cluster][key.slot()].watch;
        let report = entry
            .report
            .as_deref()
            .filter(|_| custody.unwatched.is_none());
        Row {
            key,
            tenant: &entry.tenant,
            worker: custody.owner.as_ref().map(|(owner, _)| &owner.name),
            summary: report.unwrap_or(stand_in),
        }
    }

    fn keys_in(
        &self,
        cluster: &ClusterName,
        test: impl Fn(&InstanceKey) -> bool,
    ) -> Vec<InstanceKey> {
        let keys = self
            .entries
            .range(InstanceKey::first_in(cluster.clone())..)
            .map(|(key, _)| key);
        keys.take_while(|key| key.cluster == *cluster)
            .filter(|key| test(key))
            .cloned()
            .collect()
    }

    /// Changes an entry, which exists while it is listed or reported.
    fn edit(&mut self, key: &InstanceKey, change: impl FnOnce(&mut Entry)) {
        let Some(slots) = self.clusters.get_mut(&key.cluster) else {
            return;
        };
        let old = self.entries.get(key).cloned();
        let mut new = old.clone().unwrap_or_else(|| Entry {
            tenant: self.tenancy.tenant_of(key).name.clone(),
            listed: None,
            report: None,
        });
        change(&mut new);
        let new = Some(new).filter(|new| new.listed.is_some() || new.report.is_some());
        let counts = &mut slots[key.slot()].counts;
        if let Some(old) = &old {
            counts[old.state()] -= 1;
        }
        if let Some(new) = &new {
            counts[new.state()] += 1;
        }
        self.turnover += u64::from(old.is_some() != new.is_some());
        let standing = |entry: &Option<Entry>| {
            entry
                .as_ref()
                .map(|it| (it.listed, it.state() == State::Pending))
        };
        self.revision += u64::from(standing(&old) != standing(&new));
        let is_news = old.as_ref().map(|old| &old.report) != new.as_ref().map(|new| &new.report);
        match new {
            Some(new) => self.entries.insert(key.clone(), new),
            None => self.entries.remove(key),
        };
        if is_news {
            self.announce(key);
        }
    }

    fn wake_subscribers(&self) {
        for subscription in self.subscriptions.iter().filter_map(Weak::upgrade) {
            subscription.news.notify_one();
        }
    }

    fn announce(&self, key: &InstanceKey) {
        if !self.subscriptions.is_empty() {
            self.announce_to(&self.tenancy.tenant_of(key).name, key);
        }
    }

    fn announce_to(&self, tenant: &TenantName, key: &InstanceKey) {
        let subscriptions = self.subscriptions.iter().filter_map(Weak::upgrade);
        for subscription in
            subscriptions.filter(|subscription| subscription.selector.matches(key, tenant))
        {
            let mut changed = subscription.changed.lock();
            changed.take_if(|changed| {
                changed.insert(key.clone());
                changed.len() > self.entries.len() + BACKLOG_SLACK
            });
            subscription.news.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worker(name: &str) -> WorkerId {
        WorkerId {
            name: name.into(),
            incarnation: "1".into(),
        }
    }

    fn key(name: &str) -> InstanceKey {
        InstanceKey::new("east".into(), "Jaeger", "shop", name)
    }

    fn entrust(index: &mut Index, owner: &str, watched: bool) {
        let custody = Custody {
            owner: Some((worker(owner), 1)),
            unwatched: (!watched).then(|| ("WorkerLost", String::new())),
        };
        index.set_custody(&"east".into(), &PerSlot::from_fn(|_| custody.clone()));
    }

    fn shown(index: &Index) -> State {
        let Row { key, summary, .. } = index.get(&key("web")).unwrap();
        let counts = index.counts(&key.cluster)[key.slot()];
        assert_eq!((counts[summary.state], counts.total()), (1, 1));
        summary.state
    }

    #[test]
    fn a_report_counts_only_while_its_sender_owns_the_slot_and_is_alive() {
        let ready = || {
            Some(Summary::unreconciled(
                State::Ready,
                "Ready",
                String::new(),
                Timestamp::UNIX_EPOCH,
            ))
        };
        let mut index = Index::default();
        entrust(&mut index, "a", true);
        index.set_listed(&key("web"), Some(Birth::default()));
        index.report(&worker("a"), &key("web"), ready());
        assert_eq!(shown(&index), State::Ready);

        entrust(&mut index, "a", false);
        assert_eq!(shown(&index), State::Unknown);
        entrust(&mut index, "a", true);
        assert_eq!(shown(&index), State::Ready);

        entrust(&mut index, "b", true);
        index.report(&worker("a"), &key("web"), ready());
        assert_eq!(shown(&index), State::Pending);
    }

    #[test]
    fn an_uncounted_cluster_concerns_only_selections_that_it_could_add_to() {
        let file = "tenants: [{ name: red, namespaces: [shop] }, \
                    { name: blue, namespaces: [blue], clusters: [west] }]";
        let mut index = Index::new(Arc::new(Tenancy::parse(file).unwrap()));
        entrust(&mut index, "a", true);
        index.set_listed(&key("web"), Some(Birth::default()));
        index.set_counted(&"east".into(), false);
        for (fields, expected) in [
            (["", "", "", "", ""], 1),
            (["west", "", "", "", ""], 0),
            (["", "", "", "", "red"], 1),
            (["", "", "", "", "blue"], 0),
            (["east", "jaeger", "shop", "web", ""], 0),
            (["east", "jaeger", "shop", "other", ""], 1),
            (["east", "jaeger", "", "web", ""], 1),
        ] {
            let [cluster, kind, namespace, name, tenant] = fields.map(String::from);
            let selector = Selector {
                cluster,
                kind,
                namespace,
                name,
                tenant,
            };
            assert_eq!(index.uncounted(&selector).count(), expected, "{selector}");
        }
    }

    #[test]
    fn a_subscriber_that_reads_nothing_costs_bounded_memory() {
        let mut index = Index::default();
        entrust(&mut index, "a", true);
        let subscription = index.subscribe(Selector::default());
        for n in 0..=BACKLOG_SLACK {
            assert_eq!(
                subscription.changed.lock().as_ref().map(BTreeSet::len),
                Some(n)
            );
            index.set_listed(&key(&n.to_string()), Some(Birth::default()));
            index.set_listed(&key(&n.to_string()), None);
        }
        assert!(subscription.changed.lock().is_none());
    }

    #[test]
    fn a_late_deletion_of_a_namesake_does_not_erase_a_report() {
        let ready = Summary::unreconciled(State::Ready, "Ready", String::new(), Timestamp::now());
        let mut index = Index::default();
        entrust(&mut index, "a", true);
        index.report(&worker("a"), &key("web"), Some(ready));
        for listed in [true, false, true] {
            index.set_listed(&key("web"), listed.then(Birth::default));
        }
        assert_eq!(shown(&index), State::Ready);
    }
}
