//! The worker's side: which slots it may work on under one account.

use std::collections::BTreeMap;

use fleetward_model::{PerSlot, Slot, SlotSet};

use super::ledger::{Assignment, Epoch};

/// What a worker tells the hub about one account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    /// The slots that it may be working on.
    pub held: BTreeMap<Slot, Epoch>,
    /// The slots that it has stopped, with no request under way. These are the acknowledgements.
    pub released: BTreeMap<Slot, Epoch>,
    /// It has stopped using the account, and never will again.
    pub retired: bool,
}

impl Holding {
    /// The answer to an assignment for an account that the worker has given up.
    pub fn retired() -> Self {
        Self {
            retired: true,
            ..Self::default()
        }
    }
}

/// The latest assignment that a worker has seen for each slot, under one account.
///
/// A worker that drops this has forgotten these epochs, so it must never use that account again.
#[derive(Clone, Debug, Default)]
pub struct HeldSlots {
    epochs: PerSlot<Epoch>,
    assigned: SlotSet,
}

impl HeldSlots {
    /// Follows `assignment`, except where it has seen a later one.
    pub fn apply(&mut self, assignment: &Assignment) {
        for (entries, assigned) in [(&assignment.assign, true), (&assignment.release, false)] {
            for (&slot, &epoch) in entries {
                if epoch > self.epochs[slot] {
                    self.epochs[slot] = epoch;
                    self.assigned.set(slot, assigned);
                }
            }
        }
    }

    /// The slots to work on.
    pub fn assigned(&self) -> SlotSet {
        self.assigned
    }

    /// The report for the hub, while work may still be under way in the slots `busy`.
    pub fn holding(&self, busy: SlotSet) -> Holding {
        let active = self.assigned | busy;
        let known = self.epochs.iter().filter(|(_, epoch)| epoch.0 > 0);
        let (held, released) = known
            .map(|(slot, epoch)| (slot, *epoch))
            .partition(|(slot, _)| active.contains(*slot));
        Holding {
            held,
            released,
            retired: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_acknowledged_once_work_has_ended_and_a_late_assignment_is_ignored() {
        let slot = Slot::new(5).unwrap();
        let assign = Assignment {
            assign: [(slot, Epoch(1))].into(),
            ..Assignment::default()
        };
        let release = Assignment {
            release: [(slot, Epoch(2))].into(),
            ..Assignment::default()
        };
        let mut held_slots = HeldSlots::default();
        for assignment in [&assign, &release, &assign] {
            held_slots.apply(assignment);
        }
        assert_eq!(held_slots.assigned(), SlotSet::NONE);
        assert!(held_slots.holding(SlotSet::ALL).released.is_empty());
        assert_eq!(held_slots.holding(SlotSet::NONE).released, release.release);
    }
}
