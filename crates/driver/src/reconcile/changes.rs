//! What a reconcile has done and met. Events, spans, logs and retries all follow from this.

use std::{collections::BTreeSet, time::Duration};

use fleetward_model::ObjectRef;
use jiff::Timestamp;

use super::io::Observation;
use crate::{Blocker, Invalid, action::Action, observed::Difference};

/// What one reconcile has done and met.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct ChangeSet {
    /// The writes to children that took effect, in their order.
    pub applied: Vec<Change>,
    /// All that it tried in order to keep its children.
    pub repairs: Vec<Repair>,
    /// The children that it may have added to the record.
    pub recorded: BTreeSet<ObjectRef>,
    /// How many writes it sent, Events apart.
    pub writes: u32,
    /// The first error that it met, with the instance's secrets hidden.
    pub error: Option<String>,
    /// The mistake in the spec that ended it.
    pub invalid: Option<Invalid>,
    /// What its readiness sums up.
    pub blockers: Vec<Blocker>,
    /// Try again with backoff, and no sooner than this.
    pub retry: Option<Duration>,
    /// The server called a request invalid: try again, but slowly.
    pub is_rejected: bool,
    /// When the driver wants to decide again, whatever happens.
    pub wake_at: Option<Timestamp>,
    /// The driver has more to do at once.
    pub continues: bool,
    /// The driver came to the end of its decisions, so they do the worker no harm.
    pub has_decided: bool,
    /// The tenant's bounds, or its account's permissions, have stopped something.
    pub was_denied: bool,
    /// What its workloads run, if it has seen that.
    pub version: Option<String>,
    /// The latest decision lets the instance's deletion go on.
    pub lets_go: bool,
}

impl ChangeSet {
    /// The children on which it has had `effect`.
    pub fn affected(&self, effect: Effect) -> impl Iterator<Item = &ObjectRef> {
        let changes = self.applied.iter();
        changes.filter_map(move |it| (it.effect == Some(effect)).then_some(&it.target))
    }
}

/// One write that took effect.
#[derive(Debug)]
pub struct Change {
    /// The object.
    pub target: ObjectRef,
    /// What was done to it, for people.
    pub verb: &'static str,
    /// What that came to, unless it is the ordinary work of following a spec.
    pub effect: Option<Effect>,
}

/// What a write to a child came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It was another controller's, or an earlier instance's.
    Adopted,
    /// It is another instance's too.
    Claimed,
    /// Someone had changed or deleted it.
    Repaired,
    /// It is deleted.
    Pruned,
    /// It stays, and is nobody's.
    Released,
}

impl Effect {
    pub(super) fn of(action: &Action, known: &Observation) -> Option<Self> {
        let (instance, snapshot, child) = (&known.instance, &known.snapshot, action.target());
        match (action, snapshot.child(child)) {
            (Action::Amend(..), _) => None,
            (Action::Delete(..), _) => Some(Self::Pruned),
            (Action::Claim(..), _) => Some(Self::Claimed),
            (Action::Release(..), live) => live
                .filter(|live| !live.is_held_by_other_than(instance))
                .map(|_| Self::Released),
            (_, Some(live)) if live.is_inherited() || live.predecessor().is_some() => {
                Some(Self::Adopted)
            }
            (Action::Update(child, _), Some(live)) => {
                let difference = live.difference(child, &child.stamp(instance));
                (difference == Difference::Drifted).then_some(Self::Repaired)
            }
            _ => (snapshot.applied_before.contains(child) && known.has_made_children)
                .then_some(Self::Repaired),
        }
    }
}

/// One attempt to bring a child back to what it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    /// The child.
    pub child: ObjectRef,
    /// The field manager whose edit it undid, if it succeeded and that is known.
    pub writer: Option<String>,
}
