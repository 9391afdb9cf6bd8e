//! The index of children, by name and by owner.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use fleetward_cluster::Change;
use fleetward_driver::Observed;
use fleetward_model::{GroupKind, Object, ObjectRef, SlotSet, is_older};

#[derive(Default)]
pub(crate) struct Children {
    kinds: HashMap<GroupKind, Kind>,
    /// Only objects that provably have an owner.
    objects: HashMap<Arc<ObjectRef>, Arc<Observed>>,
    by_owner: HashMap<String, BTreeSet<Arc<ObjectRef>>>,
}

#[derive(Default)]
struct Kind {
    /// Counts the lists that have begun and ended.
    lists: u64,
    /// The latest resourceVersion that the watch has delivered.
    latest: String,
    /// While a list is under way: the cached objects that it has not shown yet.
    unlisted: Option<HashSet<Arc<ObjectRef>>>,
    /// How many objects are cached.
    count: usize,
    /// The resourceVersion of the latest write, until the watch has got that far.
    written: String,
    /// Nothing has asked for this kind or written one since the last sweep.
    idle: bool,
}

/// Taken before a write, to tell afterwards whether a list has overtaken it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket(Option<u64>);

/// The UIDs of the instances to wake.
type Owners = Vec<String>;

impl Children {
    pub fn get(&self, child: &ObjectRef) -> Option<&Arc<Observed>> {
        self.objects.get(child)
    }

    /// What is kept of `object`, if that is cached in this very state. A write comes both in its reply and
    /// by the watch, and this spares decoding the second.
    pub fn in_state(&self, reference: &ObjectRef, object: &Object) -> Option<Arc<Observed>> {
        // After a restore of etcd, which only a list shows, a version may stand for something else.
        let is_followed = self.kinds.get(&reference.kind)?.unlisted.is_none();
        let is_same = |it: &&Arc<Observed>| {
            (it.resource_version(), it.uid(), it.terminating)
                == (
                    object.resource_version(),
                    object.uid(),
                    object.is_terminating(),
                )
        };
        self.objects
            .get(reference)
            .filter(|_| is_followed)
            .filter(is_same)
            .cloned()
    }

    /// Forgets the children of `kind` that are not in `slots`.
    pub(super) fn keep(&mut self, kind: &GroupKind, slots: SlotSet) {
        let others = (self.of_kind(kind))
            .filter(|(_, it)| !it.slot.is_some_and(|slot| slots.contains(slot)));
        for reference in others.map(|it| it.0.clone()).collect::<Vec<_>>() {
            self.put(&reference, None);
        }
    }

    /// Takes in what is known of a child at `version` beside the watch, unless the cache is further.
    pub(super) fn learn(
        &mut self,
        reference: &ObjectRef,
        version: &str,
        observed: Option<Arc<Observed>>,
    ) -> Owners {
        match self.objects.get(reference) {
            Some(known) if !is_older(known.resource_version(), version) => Owners::new(),
            _ => self.put(reference, observed),
        }
    }

    /// Notes that a reconcile needs the children of `kind`.
    pub(super) fn use_kind(&mut self, kind: &GroupKind) {
        self.kinds.entry(kind.clone()).or_default().idle = false;
    }

    pub(super) fn has_kind(&self, kind: &GroupKind) -> bool {
        self.kinds.contains_key(kind)
    }

    pub fn owned_by(&self, owner: &str) -> impl Iterator<Item = &ObjectRef> {
        let owned = self.by_owner.get(owner);
        owned.into_iter().flatten().map(Arc::as_ref)
    }

    /// Forgets the kinds that have had nothing to show since the last sweep.
    pub(super) fn sweep(&mut self) {
        self.kinds.retain(|_, kind| {
            let was_idle = std::mem::replace(&mut kind.idle, true);
            kind.count > 0 || !kind.written.is_empty() || !was_idle
        });
    }

    pub fn ticket(&self, kind: &GroupKind) -> Ticket {
        let listed = self.kinds.get(kind).filter(|it| it.unlisted.is_none());
        Ticket(listed.map(|kind| kind.lists))
    }

    /// Takes in a child that was just applied, so that the next reconcile does not apply it again
    /// while the watch lags. If the watch may be past it, that would bring a deleted child back.
    pub fn applied(&mut self, ticket: Ticket, reference: &ObjectRef, observed: Arc<Observed>) {
        let is_valid = ticket.0.is_some() && ticket == self.ticket(&reference.kind);
        let Some(kind) = self.kinds.get_mut(&reference.kind) else {
            return;
        };
        kind.idle = false;
        let version = observed.resource_version();
        let is_undelivered = kind.latest.is_empty() || is_older(&kind.latest, version);
        if is_undelivered && !is_older(version, &kind.written) {
            version.clone_into(&mut kind.written);
        }
        if is_undelivered && is_valid {
            self.put(reference, Some(observed));
        }
    }

    /// Notes a deletion that the watch is yet to report.
    pub fn deleted(&mut self, reference: &ObjectRef, uid: &str) {
        if let Some(observed) = self.objects.get_mut(reference).filter(|it| it.uid() == uid) {
            Arc::make_mut(observed).terminating = true;
        }
    }

    fn kind(&mut self, kind: &GroupKind) -> &mut Kind {
        self.kinds
            .get_mut(kind)
            .expect("a watch runs only for a kind that was added")
    }

    fn of_kind(&self, kind: &GroupKind) -> impl Iterator<Item = (&Arc<ObjectRef>, &Arc<Observed>)> {
        self.objects
            .iter()
            .filter(move |(reference, _)| reference.kind == *kind)
    }

    fn begin_list(&mut self, name: &GroupKind) {
        let cached = self
            .of_kind(name)
            .map(|(reference, _)| reference.clone())
            .collect();
        let kind = self.kind(name);
        (kind.lists, kind.latest, kind.unlisted) = (kind.lists + 1, String::new(), Some(cached));
    }

    fn end_list(&mut self, name: &GroupKind) -> Owners {
        let kind = self.kind(name);
        kind.lists += 1;
        let missing = kind.unlisted.take().unwrap_or_default();
        missing.iter().flat_map(|it| self.put(it, None)).collect()
    }

    pub(super) fn owners_of(&self, kind: &GroupKind) -> impl Iterator<Item = String> {
        self.of_kind(kind).filter_map(|(_, it)| owner_of(it))
    }

    /// Returns the instances to wake. `observed` is what is kept of an object that `change` shows.
    pub(super) fn take_in(
        &mut self,
        kind: &GroupKind,
        change: &Change,
        observed: Option<Arc<Observed>>,
    ) -> Owners {
        match change {
            Change::Listing => self.begin_list(kind),
            Change::Seen(object) | Change::Gone(object) => {
                let name = kind.clone().object(object.namespace(), object.name());
                return self.delivered(&name, object.resource_version(), observed);
            }
            Change::Listed => return self.end_list(kind),
            Change::Failed(_) => {}
        }
        Owners::new()
    }

    /// Takes in one event: `observed` is `None` for an object that is gone.
    fn delivered(
        &mut self,
        reference: &ObjectRef,
        version: &str,
        observed: Option<Arc<Observed>>,
    ) -> Owners {
        let kind = self.kind(&reference.kind);
        if !is_older(version, &kind.latest) {
            version.clone_into(&mut kind.latest);
        }
        if !is_older(version, &kind.written) {
            kind.written.clear();
        }
        let in_list = (kind.unlisted.as_mut())
            .map(|it| it.remove(reference))
            .is_some();
        let known = self.objects.get(reference);
        let overtaken = known.is_some_and(|it| is_older(version, it.resource_version()));
        if overtaken && !in_list {
            Vec::new()
        } else {
            self.put(reference, observed)
        }
    }

    fn put(&mut self, reference: &ObjectRef, new: Option<Arc<Observed>>) -> Owners {
        let new = new.and_then(|new| Some((owner_of(&new)?, new)));
        let old = self.objects.remove(reference);
        let same = matches!((&old, &new), (Some(old), Some((_, new))) if Arc::ptr_eq(old, new) || old.decides_like(new));
        let kind = self.kind(&reference.kind);
        kind.count = kind.count + usize::from(new.is_some()) - usize::from(old.is_some());
        let mut owners = Owners::new();
        if let Some(owner) = old.as_deref().and_then(owner_of) {
            let owned = self.by_owner.entry(owner.clone()).or_default();
            owned.remove(reference);
            if owned.is_empty() {
                self.by_owner.remove(&owner);
            }
            owners.push(owner);
        }
        if let Some((owner, observed)) = new {
            let reference = Arc::new(reference.clone());
            let owned = self.by_owner.entry(owner.clone()).or_default();
            owned.insert(reference.clone());
            self.objects.insert(reference, observed);
            owners.push(owner);
        }
        if same { Owners::new() } else { owners }
    }
}

fn owner_of(observed: &Observed) -> Option<String> {
    observed.owner_uid().map(Into::into)
}

#[cfg(test)]
mod tests {
    use fleetward_driver::Drivers;
    use fleetward_model::Object;
    use serde_json::json;

    use super::*;

    const KIND: GroupKind = GroupKind::new("", "Service");

    fn web() -> ObjectRef {
        KIND.object(Some("shop"), "web")
    }

    fn observed(version: &str) -> Observed {
        let owner = json!({ "apiVersion": "v1", "kind": "App", "name": "app", "uid": "owner", "controller": true });
        let object =
            json!({ "metadata": { "resourceVersion": version, "ownerReferences": [owner] } });
        Observed::new(
            &Drivers::default(),
            &web(),
            &Object::try_from(&object).unwrap(),
        )
    }

    fn listed() -> Children {
        let mut children = Children::default();
        children.kinds.insert(KIND, Kind::default());
        children.begin_list(&KIND);
        children.end_list(&KIND);
        children
    }

    #[test]
    fn the_echo_of_our_own_write_wakes_nobody_and_an_older_deletion_is_ignored() {
        let mut children = listed();
        children.applied(children.ticket(&KIND), &web(), observed("7").into());
        assert!(children.delivered(&web(), "6", None).is_empty());
        assert!(
            children
                .delivered(&web(), "7", Some(observed("7").into()))
                .is_empty()
        );
        assert_eq!(children.delivered(&web(), "8", None), ["owner"]);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_child() {
        let mut children = listed();
        let ticket = children.ticket(&KIND);
        children.delivered(&web(), "7", Some(observed("7").into()));
        children.delivered(&web(), "8", None);
        children.applied(ticket, &web(), observed("7").into());
        assert_eq!(children.owned_by("owner").count(), 0);

        // The same, when the watch missed both events and listed again.
        children.begin_list(&KIND);
        children.end_list(&KIND);
        children.applied(ticket, &web(), observed("9").into());
        assert_eq!(children.owned_by("owner").count(), 0);
    }

    #[test]
    fn a_watch_ends_only_when_it_has_no_object_and_awaits_none() {
        let mut children = listed();
        let survives = |children: &mut Children| {
            children.sweep();
            children.sweep();
            children.kinds.contains_key(&KIND)
        };
        // A write during a list is not cached, and only the watch will bring its object.
        children.applied(Ticket(None), &web(), observed("7").into());
        assert!(survives(&mut children));
        children.delivered(&web(), "7", Some(observed("7").into()));
        assert!(survives(&mut children));
        children.delivered(&web(), "8", None);
        assert!(!survives(&mut children));
    }

    #[test]
    fn only_a_complete_list_proves_a_deletion() {
        let mut children = listed();
        children.delivered(&web(), "7", Some(observed("7").into()));
        children.begin_list(&KIND);
        assert_eq!(children.owned_by("owner").count(), 1);
        assert_eq!(children.end_list(&KIND), ["owner"]);
    }
}
