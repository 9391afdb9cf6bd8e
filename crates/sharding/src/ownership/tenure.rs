//! The worker's side: which slots it may work on under one account.

use std::collections::BTreeMap;

use fleetward_model::{PerSlot, Slot, SlotSet};

use super::Epoch;

/// All that a ledger says to the holder of one account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Orders {
    /// The slots to reconcile.
    pub assign: BTreeMap<Slot, Epoch>,
    /// The slots to stop and acknowledge.
    pub release: BTreeMap<Slot, Epoch>,
}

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
    /// The answer to orders for an account that the worker has given up.
    pub fn retired() -> Self {
        Self {
            retired: true,
            ..Self::default()
        }
    }
}

/// The latest orders that a worker has seen for each slot, under one account.
///
/// A worker that drops a tenure has forgotten these epochs, so it must never use that account again.
#[derive(Clone, Debug, Default)]
pub struct Tenure {
    epochs: PerSlot<Epoch>,
    assigned: SlotSet,
}

impl Tenure {
    /// Follows `orders`, except where it has seen later ones.
    pub fn obey(&mut self, orders: &Orders) {
        for (lines, assigned) in [(&orders.assign, true), (&orders.release, false)] {
            for (&slot, &epoch) in lines {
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
        let assign = Orders {
            assign: [(slot, Epoch(1))].into(),
            ..Orders::default()
        };
        let release = Orders {
            release: [(slot, Epoch(2))].into(),
            ..Orders::default()
        };
        let mut tenure = Tenure::default();
        for orders in [&assign, &release, &assign] {
            tenure.obey(orders);
        }
        assert_eq!(tenure.assigned(), SlotSet::NONE);
        assert!(tenure.holding(SlotSet::ALL).released.is_empty());
        assert_eq!(tenure.holding(SlotSet::NONE).released, release.release);
    }
}
