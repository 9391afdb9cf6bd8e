//! One cluster's instances, as callers see it.
//!
//! The hub's own watch says which instances exist, and their owners say how they are doing. A
//! report counts only while the worker that sent it owns the slot and is alive.

use std::{collections::BTreeSet, ops::Bound, sync::Arc};

use fleetward_model::{
    ClusterName, InstanceKey, PerSlot, Reason, Row, Selector, SlotSet, State, StateCounts, Summary,
    TenantName, WorkerName, tenancy::Tenancy,
};
use fleetward_rollout::{SET, Set, SetMetadata};
use jiff::Timestamp;

use super::{
    change_feed::ChangeFeed,
    entry::{ByKey, Entry, QuotaRank},
};

/// Who looks after a slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SlotOwner {
    /// The owner, and the serial number of its latest stream.
    pub worker: Option<(WorkerName, u64)>,
    /// The reason and message why nobody is watching the slot's instances, if nobody is.
    pub unwatched: Option<(Reason, String)>,
}

impl SlotOwner {
    pub fn unassigned() -> Self {
        Self {
            worker: None,
            unwatched: Some((Reason::Unassigned, "no worker owns its slot".into())),
        }
    }
}

/// A slot's owner, and what its instances show in the absence of a report that counts.
struct SlotState {
    owner: SlotOwner,
    placeholder: Summary,
}

impl SlotState {
    fn new(owner: SlotOwner) -> Arc<Self> {
        let mut placeholder = Summary::queued(Timestamp::now());
        if let Some((reason, message)) = owner.unwatched.clone() {
            placeholder = placeholder.unknown(reason, message, Timestamp::now());
        }
        Arc::new(Self { owner, placeholder })
    }
}

#[derive(Clone)]
struct SlotRows {
    state: Arc<SlotState>,
    /// By their reports. Those without one count as pending.
    counts: StateCounts,
}

impl SlotRows {
    fn shown(&self) -> StateCounts {
        if self.state.owner.unwatched.is_none() {
            return self.counts;
        }
        let mut counts = StateCounts::default();
        counts[State::Unknown] = self.counts.total();
        counts
    }
}

#[derive(Clone)]
pub(crate) struct Index {
    cluster: ClusterName,
    tenancy: Arc<Tenancy>,
    entries: BTreeSet<ByKey>,
    /// Those of tenants that have a limit.
    limited: BTreeSet<ByKey>,
    slots: PerSlot<SlotRows>,
    /// The hub's watch shows every instance of the cluster.
    is_counted: bool,
    changes: Arc<ChangeFeed>,
}

impl Index {
    pub(super) fn new(
        cluster: ClusterName,
        tenancy: Arc<Tenancy>,
        changes: Arc<ChangeFeed>,
    ) -> Self {
        let rows = SlotRows {
            state: SlotState::new(SlotOwner::unassigned()),
            counts: StateCounts::default(),
        };
        Self {
            cluster,
            tenancy,
            entries: BTreeSet::new(),
            limited: BTreeSet::new(),
            slots: PerSlot::from_fn(|_| rows.clone()),
            is_counted: false,
            changes,
        }
    }

    pub(super) fn changes(&self) -> &ChangeFeed {
        &self.changes
    }

    pub fn cluster(&self) -> &ClusterName {
        &self.cluster
    }

    pub fn has_tenancy(&self, tenancy: &Arc<Tenancy>) -> bool {
        Arc::ptr_eq(&self.tenancy, tenancy)
    }

    /// Gives each instance its tenant anew. To one tenant's subscribers, what leaves it is gone.
    pub fn set_tenancy(&mut self, tenancy: Arc<Tenancy>) {
        self.changes.revise();
        self.changes.coverage_changed();
        self.limited.clear();
        for mut entry in std::mem::take(&mut self.entries) {
            let tenant = tenancy.tenant_of(&entry.key);
            if entry.tenant != tenant.name {
                self.changes.instance_changed(&entry.key, &entry.tenant);
                self.changes.instance_changed(&entry.key, &tenant.name);
                Arc::make_mut(&mut entry.0).tenant = tenant.name.clone();
            }
            self.limited
                .extend(tenant.max_instances.map(|_| entry.clone()));
            self.entries.insert(entry);
        }
        self.tenancy = tenancy;
    }

    pub fn has_owners(&self, owners: &PerSlot<SlotOwner>) -> bool {
        self.slots
            .values()
            .map(|it| &it.state.owner)
            .eq(owners.values())
    }

    /// Says who looks after each slot. A new owner or stream starts with no reports.
    pub fn set_owners(&mut self, owners: &PerSlot<SlotOwner>) {
        let (mut changed, mut handed_over) = (SlotSet::NONE, SlotSet::NONE);
        let mut states: Vec<Arc<SlotState>> = Vec::new();
        for (slot, new) in owners.iter() {
            let old = &self.slots[slot].state.owner;
            if old != new {
                changed.set(slot, true);
                handed_over.set(slot, old.worker != new.worker);
                let shared = states.iter().find(|state| state.owner == *new).cloned();
                self.slots[slot].state =
                    shared.unwrap_or_else(|| states.push_mut(SlotState::new(new.clone())).clone());
            }
        }

        let concerned = self
            .entries
            .iter()
            .filter(|it| changed.contains(it.key.slot()));
        for entry in concerned.cloned().collect::<Vec<_>>() {
            self.changes.instance_changed(&entry.key, &entry.tenant);
            if handed_over.contains(entry.key.slot()) {
                self.edit(&entry.key, |entry| entry.report = None);
            }
        }
    }

    /// Forgets every instance.
    pub fn clear(&mut self) {
        self.set_counted(false);
        for entry in self.entries.clone() {
            self.edit(&entry.key, |entry| {
                (entry.listed, entry.report) = (None, None);
            });
        }
    }

    pub fn set_counted(&mut self, is_counted: bool) {
        if std::mem::replace(&mut self.is_counted, is_counted) != is_counted {
            self.changes.coverage_changed();
        }
    }

    pub fn is_counted(&self) -> bool {
        self.is_counted
    }

    /// Whether `selector` may match an instance here that is not known.
    pub fn may_lack(&self, selector: &Selector) -> bool {
        let tenant = || self.tenancy.tenant(&selector.tenant);
        !self.is_counted
            && selector.has_cluster(&self.cluster)
            && (selector.tenant.is_empty() || tenant().is_some_and(|it| it.is_in(&self.cluster)))
            && self.named(selector).is_none()
    }

    /// The one instance that `selector` gives in full, if it does.
    pub fn named<'a>(&'a self, selector: &'a Selector) -> Option<Row<'a>> {
        if selector.kind.is_empty() || selector.name.is_empty() {
            return None;
        }
        let kind = self
            .kinds()
            .find(|it| it.eq_ignore_ascii_case(&selector.kind))?;
        let key = InstanceKey::new(
            self.cluster.clone(),
            kind,
            &selector.namespace,
            &selector.name,
        );
        self.get(&key)
            .filter(|row| selector.matches(row.key, row.tenant))
    }

    /// The kinds that have an instance, with one look for each.
    fn kinds(&self) -> impl Iterator<Item = &str> {
        let first_of_next_kind = |earlier: &&ByKey| {
            let after = format!("{}\0", earlier.key.kind);
            self.starting_at(&after).next()
        };
        std::iter::successors(self.entries.first(), first_of_next_kind).map(|it| &*it.key.kind)
    }

    /// The entries from the first of `kind` on.
    fn starting_at(&self, kind: &str) -> impl Iterator<Item = &ByKey> + use<'_> {
        self.entries
            .range(InstanceKey::new(self.cluster.clone(), kind, "", "")..)
    }

    fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a ByKey> {
        self.starting_at(kind)
            .take_while(move |it| *it.key.kind == *kind)
    }

    /// Takes in what the hub's own watch says. That may lag, so a live owner's report stands until
    /// the owner withdraws it: it may be of a later instance of the same name.
    pub fn set_listed(&mut self, key: &InstanceKey, mut listed: Option<QuotaRank>) {
        let is_watched = self.owner(key).unwatched.is_none();
        let known = self.entries.get(key).and_then(|entry| entry.listed);
        if known.map(|it| it.uid) == listed.map(|it| it.uid) {
            listed = known;
        } else if let Some(rank) = listed.as_mut().filter(|it| it.is_unserved) {
            // Only these, since among those that are served, every hub must come to the same order.
            rank.arrival = self.changes.revise();
        }
        self.edit(key, |entry| {
            entry.listed = listed;
            entry.report.take_if(|_| listed.is_none() && !is_watched);
        });
    }

    /// Takes in what the hub's own watch says of a set that it has listed.
    pub fn set_metadata(&mut self, key: &InstanceKey, metadata: SetMetadata) {
        self.edit(key, |entry| entry.set = Some(metadata.into()));
    }

    /// The set `key`, if it exists.
    pub fn set(&self, key: &InstanceKey) -> Option<Set> {
        let entry = self.entries.get(key)?;
        Some(Set::new(entry.set.clone()?, self.row(entry).summary))
    }

    /// The sets that rollouts have written.
    pub fn stamped_sets(&self) -> impl Iterator<Item = Row<'_>> {
        let sets = self.of_kind(&const { &SET }.kind.kind);
        let stamped = sets.filter(|it| it.set.as_ref().is_some_and(|it| it.is_stamped()));
        stamped.map(|entry| self.row(entry))
    }

    /// The instances of one kind that the hub's watch has shown.
    pub fn listed(&self, kind: &str) -> Vec<InstanceKey> {
        let listed = self.of_kind(kind).filter(|it| it.listed.is_some());
        listed.map(|it| it.key.clone()).collect()
    }

    /// The instances of which a live worker has reported more than the hub's watch has shown.
    pub fn ahead_of_watch(&self) -> impl Iterator<Item = &InstanceKey> {
        let is_ahead = |entry: &Entry, report: &Summary| {
            entry.listed.is_none()
                || (entry.set.as_ref()).is_some_and(|it| it.generation < report.observed_generation)
        };
        let ahead = (self.entries.iter())
            .filter(move |entry| entry.report.as_ref().is_some_and(|it| is_ahead(entry, it)));
        ahead
            .map(|it| &it.key)
            .filter(|key| self.watcher(key).is_some())
    }

    /// Takes in a report from the stream with this serial, or that its worker no longer has the instance.
    pub fn report(&mut self, serial: u64, key: &InstanceKey, summary: Option<Summary>) {
        if matches!(self.owner(key).worker, Some((_, owners)) if owners == serial) {
            self.edit(key, |entry| entry.report = summary.map(Arc::new));
        }
    }

    /// The live worker that is watching an instance's slot.
    pub fn watcher(&self, key: &InstanceKey) -> Option<&WorkerName> {
        let SlotOwner { worker, unwatched } = self.owner(key);
        Some(&worker.as_ref().filter(|_| unwatched.is_none())?.0)
    }

    pub fn get(&self, key: &InstanceKey) -> Option<Row<'_>> {
        self.entries.get(key).map(|entry| self.row(entry))
    }

    /// The instances from `start` on that match `selector`, in order.
    pub fn select<'a>(
        &'a self,
        selector: &'a Selector,
        start: Bound<&InstanceKey>,
    ) -> impl Iterator<Item = Row<'a>> + use<'a> {
        self.entries
            .range::<InstanceKey, _>((start, Bound::Unbounded))
            .filter(|entry| selector.matches(&entry.key, &entry.tenant))
            .map(|entry| self.row(entry))
    }

    /// Of the tenants that have a limit, each instance that the hub's watch had shown by `revision`, and
    /// each other that a worker is serving. A later arrival must wait: another cluster's snapshot may
    /// lack an earlier one.
    pub fn quota_ranks(
        &self,
        revision: u64,
    ) -> impl Iterator<Item = (&ClusterName, &TenantName, Option<&QuotaRank>)> {
        self.limited.iter().filter_map(move |entry| {
            let rank = entry.listed.as_ref().filter(|it| it.arrival < revision);
            let counts = rank.is_some() || entry.state() != State::Pending;
            counts.then_some((&self.cluster, &entry.tenant, rank))
        })
    }

    /// Each slot's instances, by the state that they show.
    pub fn counts(&self) -> PerSlot<StateCounts> {
        PerSlot::from_fn(|slot| self.slots[slot].shown())
    }

    fn owner(&self, key: &InstanceKey) -> &SlotOwner {
        &self.slots[key.slot()].state.owner
    }

    fn row<'a>(&'a self, entry: &'a Entry) -> Row<'a> {
        let key = &entry.key;
        let SlotState { owner, placeholder } = &*self.slots[key.slot()].state;
        let report = entry
            .report
            .as_deref()
            .filter(|_| owner.unwatched.is_none());
        Row {
            key,
            tenant: &entry.tenant,
            worker: owner.worker.as_ref().map(|(name, _)| name),
            summary: report.unwrap_or(placeholder),
        }
    }

    /// `key`, which shares the texts that the entry before it has too.
    fn sharing_texts(&self, key: &InstanceKey) -> InstanceKey {
        let before = self
            .entries
            .range::<InstanceKey, _>(..key)
            .next_back()
            .map_or(key, |it| &it.key);
        let shared =
            |theirs: &Arc<str>, own: &Arc<str>| if theirs == own { theirs } else { own }.clone();
        InstanceKey {
            cluster: self.cluster.clone(),
            kind: shared(&before.kind, &key.kind),
            namespace: shared(&before.namespace, &key.namespace),
            name: key.name.clone(),
        }
    }

    /// Changes an entry, which exists while it is listed or reported.
    fn edit(&mut self, key: &InstanceKey, change: impl FnOnce(&mut Entry)) {
        let old = self.entries.get(key).map(|it| it.0.clone());
        let old = old.as_deref();
        let mut new = old.cloned().unwrap_or_else(|| Entry {
            key: self.sharing_texts(key),
            tenant: self.tenancy.tenant_of(key).name.clone(),
            listed: None,
            set: None,
            report: None,
        });
        change(&mut new);
        new.set.take_if(|_| new.listed.is_none());
        let tenant = new.tenant.clone();
        let new = Some(new).filter(|new| new.listed.is_some() || new.report.is_some());
        let counts = &mut self.slots[key.slot()].counts;
        if let Some(old) = &old {
            counts[old.state()] -= 1;
        }
        if let Some(new) = &new {
            counts[new.state()] += 1;
        }
        match (&old, &new) {
            (None, Some(_)) => self.changes.instance_added(),
            (Some(_), None) => self.changes.instance_removed(),
            _ => {}
        }
        let quota_input = |it: &Entry| (it.listed, it.state() == State::Pending);
        let is_limited =
            (self.tenancy.tenant(tenant.as_str())).is_some_and(|it| it.max_instances.is_some());
        if is_limited && old.map(quota_input) != new.as_ref().map(quota_input) {
            self.changes.revise();
        }
        if old.map(|it| (&it.report, &it.set)) != new.as_ref().map(|it| (&it.report, &it.set)) {
            self.changes.instance_changed(key, &tenant);
        }
        let new = new.map(|it| ByKey(it.into()));
        for entries in [&mut self.entries]
            .into_iter()
            .chain(is_limited.then_some(&mut self.limited))
        {
            match &new {
                Some(new) => entries.replace(new.clone()),
                None => entries.take(key),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::change_feed::BACKLOG_SLACK;

    /// The serials of two workers' streams.
    const A: u64 = 1;
    const B: u64 = 2;

    fn index(tenancy: Tenancy) -> Index {
        Index::new("east".into(), Arc::new(tenancy), Arc::default())
    }

    fn key(name: &str) -> InstanceKey {
        InstanceKey::new("east".into(), "Jaeger", "shop", name)
    }

    fn assign(index: &mut Index, serial: u64, watched: bool) {
        index.set_owners(&PerSlot::from_fn(|_| SlotOwner {
            worker: Some((format!("w{serial}").into(), serial)),
            unwatched: (!watched).then(|| (Reason::WorkerDisconnected, String::new())),
        }));
    }

    fn shown(index: &Index) -> State {
        let Row { key, summary, .. } = index.get(&key("web")).unwrap();
        let counts = index.counts()[key.slot()];
        assert_eq!((counts[summary.state], counts.total()), (1, 1));
        summary.state
    }

    #[test]
    fn a_report_counts_only_while_its_sender_owns_the_slot_and_is_alive() {
        let ready = || {
            Some(Summary {
                state: State::Ready,
                ..Summary::queued(Timestamp::UNIX_EPOCH)
            })
        };
        let mut index = index(Tenancy::default());
        assign(&mut index, A, true);
        index.set_listed(&key("web"), Some(QuotaRank::default()));
        index.report(A, &key("web"), ready());
        assert_eq!(shown(&index), State::Ready);

        assign(&mut index, A, false);
        assert_eq!(shown(&index), State::Unknown);
        assign(&mut index, A, true);
        assert_eq!(shown(&index), State::Ready);

        assign(&mut index, B, true);
        index.report(A, &key("web"), ready());
        assert_eq!(shown(&index), State::Pending);
    }

    #[test]
    fn an_uncounted_cluster_concerns_only_selections_that_it_could_add_to() {
        let file = "tenants: [{ name: red, namespaces: [shop] }, \
                    { name: blue, namespaces: [blue], clusters: [west] }]";
        let mut index = index(Tenancy::parse(file).unwrap());
        assign(&mut index, A, true);
        index.set_listed(&key("web"), Some(QuotaRank::default()));
        for (fields, expected) in [
            (["", "", "", "", ""], true),
            (["west", "", "", "", ""], false),
            (["", "", "", "", "red"], true),
            (["", "", "", "", "blue"], false),
            (["east", "jaeger", "shop", "web", ""], false),
            (["east", "jaeger", "shop", "other", ""], true),
            (["east", "jaeger", "", "web", ""], true),
        ] {
            let [cluster, kind, namespace, name, tenant] = fields.map(String::from);
            let selector = Selector {
                cluster,
                kind,
                namespace,
                name,
                tenant,
                ..Selector::default()
            };
            assert_eq!(index.may_lack(&selector), expected, "{selector}");
        }
    }

    #[test]
    fn an_instance_is_found_by_its_kind_in_any_letter_case() {
        let mut index = index(Tenancy::default());
        let keys = ["Instance", "Jaeger", "JaegerX"]
            .map(|kind| InstanceKey::new("east".into(), kind, "shop", "web"));
        for key in &keys {
            index.set_listed(key, Some(QuotaRank::default()));
        }
        for key in &keys {
            let selector = Selector {
                kind: key.kind.to_lowercase(),
                ..key.into()
            };
            assert_eq!(index.named(&selector).unwrap().key, key);
        }
    }

    #[test]
    fn a_subscriber_that_reads_nothing_costs_bounded_memory() {
        let mut index = index(Tenancy::default());
        assign(&mut index, A, true);
        let subscription = index.changes.subscribe(Selector::default());
        for n in 0..=BACKLOG_SLACK {
            assert_eq!(
                subscription.changed.lock().as_ref().map(BTreeSet::len),
                Some(n)
            );
            index.set_listed(&key(&n.to_string()), Some(QuotaRank::default()));
            index.set_listed(&key(&n.to_string()), None);
        }
        assert!(subscription.changed.lock().is_none());
    }

    #[test]
    fn a_late_deletion_of_a_namesake_does_not_erase_a_report() {
        let ready = Summary {
            state: State::Ready,
            ..Summary::queued(Timestamp::now())
        };
        let mut index = index(Tenancy::default());
        assign(&mut index, A, true);
        index.report(A, &key("web"), Some(ready));
        for listed in [true, false, true] {
            index.set_listed(&key("web"), listed.then(QuotaRank::default));
            assert_eq!(index.ahead_of_watch().count(), usize::from(!listed));
        }
        assert_eq!(shown(&index), State::Ready);
    }

    #[test]
    fn an_instance_competes_for_quota_only_from_the_revision_after_its_arrival() {
        let file = "tenants: [{ name: red, namespaces: [shop], maxInstances: 5 }]";
        let mut index = index(Tenancy::parse(file).unwrap());
        let unlimited = InstanceKey::new("east".into(), "Jaeger", "other", "web");
        index.set_listed(&unlimited, Some(QuotaRank::default()));
        let rank = QuotaRank {
            is_unserved: true,
            ..QuotaRank::default()
        };
        index.set_listed(&key("early"), Some(rank));
        let revision = index.changes.revision();
        index.set_listed(&key("late"), Some(rank));
        assert_eq!(index.quota_ranks(revision).count(), 1);
        assert_eq!(index.quota_ranks(index.changes.revision()).count(), 2);
    }
}
