//! What becomes of the children that an instance no longer wants, or leaves behind.

use std::collections::BTreeSet;

use fleetward_model::{GroupKind, ObjectRef, Reason, State};

use crate::{
    Context, Desired, Halt, Observed, Proof, Prune, Readiness,
    action::Action,
    child::is_volume,
    halt::{Need, require},
    marks,
    readiness::sum_up,
};

const CONFIG_MAP: GroupKind = GroupKind::new("", "ConfigMap");
const JOB: GroupKind = GroupKind::new("batch", "Job");

impl Desired {
    /// For an instance that is being deleted: the children that garbage collection would miss
    /// should not exist, and then nor should the instance.
    pub fn after_deletion(context: &Context<'_>) -> Result<Self, Halt> {
        let mut desired = deleting(context);
        if (context.instance.finalizers().iter()).any(|name| name == marks::FINALIZER) {
            let is_missed = |_: &ObjectRef, live: &Observed| !live.is_collected();
            desired.tear_down(context, is_missed, |_| false, usually_has_controller)?;
            desired.prune(context, |_| Prune::DELETE);
        } else {
            desired.finalizers.insert(marks::FINALIZER, false);
        }
        Ok(desired)
    }

    /// As [`after_deletion`](Self::after_deletion), but the children that garbage collection would
    /// take are [unwanted](Self::unwanted) too, in the order of their `rank`. Those with no rank are
    /// left to it, and so are those that cannot be read or deleted, if they pass `is_collected`.
    pub fn after_deletion_in_order(
        context: &Context<'_>,
        rank: impl Fn(&ObjectRef) -> Option<usize>,
        is_collected: impl Fn(&ObjectRef) -> bool,
    ) -> Result<Self, Halt> {
        let must_delete =
            |child: &ObjectRef, live: &Observed| rank(child).is_some() || !live.is_collected();
        let mut desired = deleting(context);
        desired.tear_down(context, must_delete, &is_collected, &is_collected)?;
        let turn = |child: &ObjectRef| rank(child).unwrap_or(usize::MAX);
        // Garbage collection may be under way already, so shared children are passed on first.
        let first = (desired.unwanted.iter().map(turn).min()).filter(|_| !desired.has_work());
        desired.unwanted.retain(|child| Some(turn(child)) == first);
        Ok(desired)
    }

    fn tear_down(
        &mut self,
        context: &Context<'_>,
        must_delete: impl Fn(&ObjectRef, &Observed) -> bool,
        may_skip: impl Fn(&ObjectRef) -> bool,
        should_have_controller: impl Fn(&ObjectRef) -> bool,
    ) -> Result<(), Halt> {
        let orphans = context.has_orphaned(should_have_controller)?;
        let (nothing, mut failures) = (BTreeSet::new(), Vec::new());
        for (child, leftover) in leftovers(context, &nothing) {
            match leftover {
                Err(_) if may_skip(child) => {}
                Err(failure) => failures.push(failure.clone()),
                Ok(live) if !must_stay(context, live) && (orphans || !must_delete(child, live)) => {
                }
                // Garbage collection is to take what is kept, unless that is a volume.
                Ok(live) if live.keep && !live.shared && !is_volume(&child.kind) => {}
                Ok(live) => self.drop_child(context, child, live),
            }
        }
        if let Some(failure) = sum_up(failures) {
            self.readiness = failure;
        } else if !self.has_work() && self.unwanted.is_empty() {
            self.finalizers.insert(marks::FINALIZER, false);
        }
        Ok(())
    }

    /// Lets go of a leftover that must stay, and counts any other as unwanted.
    pub(crate) fn drop_child(&mut self, context: &Context<'_>, child: &ObjectRef, live: &Observed) {
        if must_stay(context, live) {
            (self.actions).push(Action::Release(child.clone(), live.precondition()));
        } else {
            self.unwanted.push(child.clone());
        }
    }
}

fn deleting(context: &Context<'_>) -> Desired {
    let why = "the instance is being deleted";
    Desired::unchanged(
        context,
        Readiness::new(State::Progressing, Reason::Deleting, why),
    )
}

fn must_stay(context: &Context<'_>, live: &Observed) -> bool {
    live.keep || live.is_held_by_other_than(context.instance)
}

/// A ConfigMap may be a copy that is meant to have no owner.
fn usually_has_controller(child: &ObjectRef) -> bool {
    child.kind != CONFIG_MAP
}

impl Context<'_> {
    /// Whether the instance was deleted with `--cascade=orphan`, which asks for what it made to stay.
    pub fn leaves_orphans(&self) -> Result<bool, Halt> {
        self.has_orphaned(usually_has_controller)
    }

    /// Garbage collection may be quicker than the reconcile. It then has taken its finalizer off
    /// the instance, and the only sign is that no child has the controller that it `should_have`.
    pub fn has_orphaned(&self, should_have: impl Fn(&ObjectRef) -> bool) -> Result<bool, Halt> {
        let (instance, nothing) = (self.instance, BTreeSet::new());
        load(self, &nothing)?;
        let can_have = |child: &ObjectRef| {
            let is_in_reach = instance.namespace().is_none()
                || child.namespace.as_deref() == instance.namespace();
            is_in_reach && child.kind != instance.resource.kind
        };
        let mut children = leftovers(self, &nothing)
            .filter_map(|(child, live)| Some((child, live.ok()?)))
            .filter(|(child, live)| {
                let is_own = live.belongs_to(instance) && live.proof == Proof::Named;
                is_own && !live.keep && can_have(child) && should_have(child)
            })
            .peekable();
        Ok(instance.finalizers().iter().any(|name| name == "orphan")
            || (children.peek().is_some() && children.all(|(_, live)| !live.is_collected())))
    }
}

/// Asks, all at once, for whatever the planner does not know yet.
pub(crate) fn load(context: &Context<'_>, wanted: &BTreeSet<ObjectRef>) -> Result<(), Halt> {
    let untried = |reference: &&ObjectRef| context.failure(reference).is_none();
    let unseen = wanted
        .iter()
        .filter(untried)
        .filter(|reference| !context.has_looked_for(reference));
    // A recorded child that no watch shows may only have lost its label, so it takes a read to
    // be sure that it is gone.
    let unaccounted = context
        .record
        .children
        .difference(wanted)
        .filter(untried)
        .filter(|reference| !context.snapshot.children.contains_key(reference));
    let unseen = unseen.cloned().map(Need::Child);
    require(unseen.chain(unaccounted.cloned().map(Need::Read)))
}

/// The instance's children that are not wanted and still have to go, or why one cannot.
pub(crate) fn leftovers<'a>(
    context: &'a Context<'_>,
    wanted: &'a BTreeSet<ObjectRef>,
) -> impl Iterator<Item = (&'a ObjectRef, Result<&'a Observed, &'a Readiness>)> {
    let recorded = context.record.children.iter();
    let known: BTreeSet<&ObjectRef> = recorded.chain(context.snapshot.children.keys()).collect();
    known
        .into_iter()
        .filter(|reference| !wanted.contains(reference))
        .filter_map(|reference| {
            if let Some(failure) = context.failure(reference) {
                return Some((reference, Err(failure)));
            }
            let live = context.live(reference)?;
            // A kept Job only has to finish, so it stays the instance's.
            let stays = live.keep && !live.shared && reference.kind == JOB;
            let has_to_go =
                live.is_held_by(context.instance) && live.proof != Proof::Applied && !stays;
            (has_to_go && !live.terminating).then_some((reference, Ok(live)))
        })
}
