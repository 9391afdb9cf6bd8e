//! The cache of children: one watch for each kind in use, selected by the engine's slots.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use fleetward_cluster::{ApiServer, Change};
use fleetward_model::{ApiError, GroupKind, Object, ObjectRef, Resource, Scope};
use futures::StreamExt;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Shared,
    shard::{Assignment, Shard},
    watches::{
        Progress, is_older, {self},
    },
};
use crate::{
    Instance, Observed,
    decide::{context::World, marks::SLOT_LABEL},
};

#[derive(Default)]
pub(super) struct Children {
    kinds: HashMap<GroupKind, Kind>,
    /// Only objects that provably have an owner.
    objects: HashMap<Arc<ObjectRef>, Arc<Observed>>,
    by_owner: HashMap<String, BTreeSet<Arc<ObjectRef>>>,
}

#[derive(Default)]
struct Kind {
    progress: watch::Sender<Progress>,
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
    #[expect(dead_code, reason = "dropping it ends the watch")]
    watch: Option<DropGuard>,
}

/// Taken before a write, to tell afterwards whether a list has overtaken it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(Option<u64>);

/// The UIDs of the instances to wake.
type Owners = Vec<String>;

impl Children {
    /// Adds the children of `owner` to `world`, for each kind that is in step and not there yet.
    pub fn reveal(&self, owner: &str, generation: u64, world: &mut World) {
        let in_step = |kind: &Kind| matches!(*kind.progress.borrow(), Progress::Listed(listed) if listed >= generation);
        let fresh: BTreeSet<&GroupKind> = self
            .kinds
            .iter()
            .filter(|(name, kind)| in_step(kind) && !world.watched.contains(name))
            .map(|(name, _)| name)
            .collect();
        for reference in self
            .owned_by(owner)
            .filter(|reference| fresh.contains(&reference.kind))
        {
            world
                .children
                .entry(reference.clone())
                .or_insert_with(|| self.objects.get(reference).cloned());
        }
        world.watched.extend(fresh.into_iter().cloned());
    }

    pub fn get(&self, child: &ObjectRef) -> Option<&Observed> {
        self.objects.get(child).map(Arc::as_ref)
    }

    /// Whether the watch on `kind` shows what there is.
    pub fn is_in_step(&self, kind: &GroupKind) -> bool {
        (self.kinds.get(kind)).is_some_and(|kind| kind.progress.borrow().is_in_step())
    }

    pub fn owned_by(&self, owner: &str) -> impl Iterator<Item = &ObjectRef> {
        self.by_owner
            .get(owner)
            .into_iter()
            .flatten()
            .map(Arc::as_ref)
    }

    /// Ends the watches that have had nothing to show since the last sweep. No reconcile may be
    /// under way, since it could be counting on one.
    pub fn sweep(&mut self) {
        self.kinds.retain(|_, kind| {
            let was_idle = std::mem::replace(&mut kind.idle, true);
            kind.count > 0 || !kind.written.is_empty() || !was_idle
        });
    }

    pub fn ticket(&self, kind: &GroupKind) -> Ticket {
        Ticket(
            self.kinds
                .get(kind)
                .filter(|kind| kind.unlisted.is_none())
                .map(|kind| kind.lists),
        )
    }

    /// Takes in a child that was just applied, so that the next reconcile does not apply it again
    /// while the watch lags. If the watch may be past it, that would bring a deleted child back.
    pub fn applied(&mut self, ticket: Ticket, reference: &ObjectRef, observed: Arc<Observed>) {
        if let Some(kind) = self.kinds.get_mut(&reference.kind) {
            kind.idle = false;
            let version = &observed.resource_version;
            if !is_older(version, &kind.written)
                && (kind.latest.is_empty() || is_older(&kind.latest, version))
            {
                kind.written.clone_from(version);
            }
        }
        let undelivered = |kind: &Kind| {
            kind.latest.is_empty() || is_older(&kind.latest, &observed.resource_version)
        };
        if ticket.0.is_some()
            && ticket == self.ticket(&reference.kind)
            && self.kinds.get(&reference.kind).is_some_and(undelivered)
        {
            self.put(reference, Some(observed));
        }
    }

    /// Notes a deletion that the watch is yet to report.
    pub fn deleted(&mut self, reference: &ObjectRef, uid: &str) {
        if let Some(observed) = self
            .objects
            .get_mut(reference)
            .filter(|observed| observed.uid == uid)
        {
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
        watches::begin_list(&kind.progress);
    }

    /// Returns also whether this ends a failure.
    fn end_list(&mut self, name: &GroupKind, generation: u64) -> (Owners, bool) {
        let missing = self.kind(name).unlisted.take().unwrap_or_default();
        let owners = missing
            .iter()
            .flat_map(|reference| self.put(reference, None))
            .collect();
        let kind = self.kind(name);
        kind.lists += 1;
        (owners, watches::end_list(&kind.progress, generation))
    }

    /// If the failure lasts, returns every owner, so that none goes on showing as ready unwatched.
    fn fail(&mut self, name: &GroupKind, error: ApiError) -> Owners {
        let lasts = watches::fail(&self.kind(name).progress, error);
        self.of_kind(name)
            .filter(|_| lasts)
            .filter_map(|(_, observed)| owner_of(observed))
            .collect()
    }

    /// Takes in one event: `observed` is `None` for an object that is gone.
    fn delivered(
        &mut self,
        reference: &ObjectRef,
        version: &str,
        observed: Option<Observed>,
    ) -> Owners {
        let kind = self.kind(&reference.kind);
        if !is_older(version, &kind.latest) {
            version.clone_into(&mut kind.latest);
        }
        if !is_older(version, &kind.written) {
            kind.written.clear();
        }
        let in_list = kind
            .unlisted
            .as_mut()
            .map(|unlisted| unlisted.remove(reference))
            .is_some();
        let overtaken = self
            .objects
            .get(reference)
            .is_some_and(|known| is_older(version, &known.resource_version));
        if overtaken && !in_list {
            Vec::new()
        } else {
            self.put(reference, observed.map(Arc::new))
        }
    }

    fn put(&mut self, reference: &ObjectRef, new: Option<Arc<Observed>>) -> Owners {
        let new = new.and_then(|new| Some((owner_of(&new)?, new)));
        let old = self.objects.remove(reference);
        let same = matches!((&old, &new), (Some(old), Some((_, new))) if old.decides_like(new));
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
            self.by_owner
                .entry(owner.clone())
                .or_default()
                .insert(reference.clone());
            self.objects.insert(reference, observed);
            owners.push(owner);
        }
        if same { Owners::new() } else { owners }
    }
}

fn owner_of(observed: &Observed) -> Option<String> {
    observed.owner.as_ref().map(|owner| owner.uid.clone())
}

/// The children of one kind that `owner` provably has. It opens no watch.
pub(super) async fn find_owned(
    shared: &Shared,
    api: &ApiServer,
    owner: &Instance,
    kind: &GroupKind,
    generation: u64,
) -> Result<BTreeSet<ObjectRef>, ApiError> {
    let mut cached = World::default();
    (shared.children.lock()).reveal(owner.uid(), generation, &mut cached);
    if cached.watched.contains(kind) {
        let children = cached.children.into_keys();
        return Ok(children.filter(|child| child.kind == *kind).collect());
    }
    let reference = |object: &Object| kind.clone().object(object.namespace(), object.name());
    let is_owned = |object: &Object| {
        let observed = Observed::new(&shared.settings.drivers, &reference(object), object);
        owner_of(&observed).is_some_and(|uid| uid == owner.uid())
    };
    let resource = shared.resolve(kind).await?;
    let in_slot = format!("{SLOT_LABEL}={}", owner.slot());
    let owned = api.list_where(&resource, None, &in_slot, is_owned).await?;
    Ok(owned.iter().map(reference).collect())
}

/// Makes sure that children of the kind of `child` are watched, and waits until that watch is in
/// step. `api` is how its instance reaches `child`.
pub(super) async fn watch(
    shared: &Arc<Shared>,
    api: &ApiServer,
    child: &ObjectRef,
    generation: u64,
) -> Result<(), ApiError> {
    let kind = &child.kind;
    let resource = shared.resolve(kind).await?;
    // The watch is the worker's, so an account that may not read the child must not bring one about.
    if api.user().is_some() && !shared.children.lock().kinds.contains_key(kind) {
        let namespace = child.namespace.as_deref();
        api.get(&resource, namespace, &child.name).await?;
    }
    let start = || {
        let stop = CancellationToken::new();
        shared.spawn(follow(shared.clone(), resource, stop.clone()));
        Kind {
            watch: Some(stop.drop_guard()),
            ..Kind::default()
        }
    };
    let progress = {
        let mut children = shared.children.lock();
        let kind = children.kinds.entry(kind.clone()).or_insert_with(start);
        kind.idle = false;
        kind.progress.subscribe()
    };
    watches::listed(progress, kind, generation).await
}

async fn follow(shared: Arc<Shared>, resource: Resource, stop: CancellationToken) {
    let mut assignments = shared.assignment.subscribe();
    loop {
        let assignment = *assignments.borrow_and_update();
        tokio::select! {
            () = stop.cancelled() => return,
            () = follow_slots(&shared, &resource, assignment, &stop), if !assignment.slots.is_empty() => return,
            _ = assignments.changed() => {}
        }
    }
}

async fn follow_slots(
    shared: &Shared,
    resource: &Resource,
    assignment: Assignment,
    stop: &CancellationToken,
) {
    let kind = &resource.kind;
    let slots: Vec<String> = assignment
        .slots
        .iter()
        .map(|slot| slot.to_string())
        .collect();
    let scope = Scope {
        labels: Some(format!("{SLOT_LABEL} in ({})", slots.join(","))),
        ..Scope::default()
    };
    let reference = |object: &Object| kind.clone().object(object.namespace(), object.name());
    let mut changes = shared.watch(resource.clone(), scope);
    while let Some(change) = changes.next().await {
        if matches!(change, Change::Seen(_) | Change::Gone(_)) {
            shared.meters.count_child_event();
        }
        let observed = match &change {
            Change::Seen(object) => Some(Observed::new(
                &shared.settings.drivers,
                &reference(object),
                object,
            )),
            _ => None,
        };
        let (owners, recovered) = {
            let mut children = shared.children.lock();
            // Once this watch is stopped, its kind is gone from the cache, or is another watch's.
            if stop.is_cancelled() {
                return;
            }
            match change {
                Change::Listing => {
                    children.begin_list(kind);
                    continue;
                }
                Change::Seen(object) | Change::Gone(object) => {
                    let version = object.resource_version();
                    (
                        children.delivered(&reference(&object), version, observed),
                        false,
                    )
                }
                Change::Listed => children.end_list(kind, assignment.generation),
                Change::Failed(error) => {
                    shared.suspicion.notify_one();
                    (children.fail(kind, error), false)
                }
            }
        };
        if recovered {
            shared.update(Shard::retry_now);
        }
        if !owners.is_empty() {
            shared.update(|shard| shard.wake_owners(owners));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Drivers;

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
        children.end_list(&KIND, 1);
        children
    }

    #[test]
    fn the_echo_of_our_own_write_wakes_nobody_and_an_older_deletion_is_ignored() {
        let mut children = listed();
        children.applied(children.ticket(&KIND), &web(), observed("7").into());
        assert!(children.delivered(&web(), "6", None).is_empty());
        assert!(
            children
                .delivered(&web(), "7", Some(observed("7")))
                .is_empty()
        );
        assert_eq!(children.delivered(&web(), "8", None), ["owner"]);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_child() {
        let mut children = listed();
        let ticket = children.ticket(&KIND);
        children.delivered(&web(), "7", Some(observed("7")));
        children.delivered(&web(), "8", None);
        children.applied(ticket, &web(), observed("7").into());
        assert_eq!(children.owned_by("owner").count(), 0);

        // The same, when the watch missed both events and listed again.
        children.begin_list(&KIND);
        children.end_list(&KIND, 1);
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
        children.delivered(&web(), "7", Some(observed("7")));
        assert!(survives(&mut children));
        children.delivered(&web(), "8", None);
        assert!(!survives(&mut children));
    }

    #[test]
    fn only_a_complete_list_proves_a_deletion() {
        let mut children = listed();
        children.delivered(&web(), "7", Some(observed("7")));
        children.begin_list(&KIND);
        assert_eq!(children.owned_by("owner").count(), 1);
        assert_eq!(children.end_list(&KIND, 1), (vec!["owner".into()], false));
    }
}
