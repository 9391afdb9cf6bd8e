//! What becomes of the children that an instance no longer wants, or leaves behind.

use std::collections::BTreeSet;

use fleetward_model::{GroupKind, ObjectRef, State};

use super::{child::is_volume, marks, plan, reclaim::Proof};
use crate::{Action, Context, Decision, Halt, Observed, Verdict};

const CONFIG_MAP: GroupKind = GroupKind::new("", "ConfigMap");
const JOB: GroupKind = GroupKind::new("batch", "Job");

/// Decides for an instance that is being deleted: deletes the children that garbage collection
/// would miss, then lets the instance go.
pub fn clean_up(context: &Context<'_>) -> Result<Decision, Halt> {
    let mut finalizers = context.instance.finalizers().iter();
    let has_finalizer = finalizers.any(|name| name == marks::FINALIZER);
    tear_down(
        context,
        has_finalizer,
        |_, live| !live.is_collected(),
        |_| false,
        usually_has_controller,
    )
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
    fn has_orphaned(&self, should_have: impl Fn(&ObjectRef) -> bool) -> Result<bool, Halt> {
        let (instance, nothing) = (self.instance, BTreeSet::new());
        plan::load(self, &nothing)?;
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

/// As [`clean_up`], but deletes the children that garbage collection would take too, in the order
/// of their `rank`. Those with no rank are left to it, and so are those that cannot be read or
/// deleted, if they pass `is_collected`.
pub fn clean_up_in_order(
    context: &Context<'_>,
    rank: impl Fn(&ObjectRef) -> Option<usize>,
    is_collected: impl Fn(&ObjectRef) -> bool,
) -> Result<Decision, Halt> {
    let must_delete =
        |child: &ObjectRef, live: &Observed| rank(child).is_some() || !live.is_collected();
    let mut decision = tear_down(context, true, must_delete, &is_collected, &is_collected)?;
    // Garbage collection may be under way already, so shared children are passed on first.
    let turn = |action: &Action| match action {
        Action::Release(..) => None,
        _ => Some(rank(action.target()).unwrap_or(usize::MAX)),
    };
    let first = decision.actions.iter().map(turn).min();
    decision
        .actions
        .retain(|action| Some(turn(action)) == first);
    Ok(decision)
}

fn tear_down(
    context: &Context<'_>,
    has_duties: bool,
    must_delete: impl Fn(&ObjectRef, &Observed) -> bool,
    may_skip: impl Fn(&ObjectRef) -> bool,
    should_have_controller: impl Fn(&ObjectRef) -> bool,
) -> Result<Decision, Halt> {
    let deleting = Verdict::new(
        State::Progressing,
        "Deleting",
        "the instance is being deleted",
    );
    let mut decision = Decision::new(context.record.clone(), deleting);
    if has_duties {
        let nothing = BTreeSet::new();
        let orphans = context.has_orphaned(should_have_controller)?;
        let mut obstacles = Vec::new();
        for (reference, leftover) in leftovers(context, &nothing) {
            match leftover.map(|live| (removal(context, reference, live), live)) {
                Err(_) if may_skip(reference) => {}
                Err(failure) => obstacles.push(failure.clone()),
                Ok((Action::Delete(..), live)) if orphans || !must_delete(reference, live) => {}
                // Garbage collection is to take what is kept, unless that is a volume.
                Ok((_, live)) if live.keep && !live.shared && !is_volume(&reference.kind) => {}
                Ok((action, _)) => decision.actions.push(action),
            }
        }
        if let Some(verdict) = plan::sum_up(obstacles) {
            decision.verdict = verdict;
            return Ok(decision);
        }
    }
    if decision.actions.is_empty() {
        decision.finalizers.insert(marks::FINALIZER.into(), false);
    }
    Ok(decision)
}

/// The instance's children that are not wanted and still have to go, or why one cannot.
pub(super) fn leftovers<'a>(
    context: &'a Context<'_>,
    wanted: &'a BTreeSet<ObjectRef>,
) -> impl Iterator<Item = (&'a ObjectRef, Result<&'a Observed, &'a Verdict>)> {
    let recorded = context.record.children.iter();
    let known: BTreeSet<&ObjectRef> = recorded.chain(context.world.children.keys()).collect();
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

/// Deletes a leftover, or only lets go of it if it is kept or another instance holds it too.
pub(super) fn removal(context: &Context<'_>, reference: &ObjectRef, live: &Observed) -> Action {
    let action = if live.keep || live.is_held_by_other_than(context.instance) {
        Action::Release
    } else {
        Action::Delete
    };
    action(reference.clone(), live.precondition())
}
