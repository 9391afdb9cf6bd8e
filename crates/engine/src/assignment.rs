//! The slots that an engine works on, and since when.

use fleetward_model::{PerSlot, Slot, SlotSet};

/// A watch from before a slot came may lag behind that slot's previous owner. So a slot is worked on
/// only from watches that have listed it since, which generations tell.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    pub slots: SlotSet,
    /// Counts the changes.
    pub generation: u64,
    gained_in: PerSlot<u64>,
}

impl Assignment {
    /// The one that follows this.
    pub fn then(&self, slots: SlotSet) -> Self {
        let generation = self.generation + 1;
        let gained_in = |slot| {
            if self.slots.contains(slot) {
                self.gained_in[slot]
            } else {
                generation
            }
        };
        Self {
            slots,
            generation,
            gained_in: PerSlot::from_fn(gained_in),
        }
    }

    /// The generation in which `slot` last came.
    pub fn gained_in(&self, slot: Slot) -> u64 {
        self.gained_in[slot]
    }

    /// The slots that it has had without a break since `generation`.
    pub fn held_since(&self, generation: u64) -> SlotSet {
        let is_held = |slot: &Slot| self.gained_in[*slot] <= generation;
        self.slots.iter().filter(is_held).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_that_left_and_came_back_is_new() {
        let [one, two] = [1, 2].map(|it| SlotSet::from_iter(Slot::new(it)));
        let first = Assignment::default().then(one | two);
        let third = first.then(one).then(one | two);
        assert_eq!(third.held_since(first.generation), one);
        assert_eq!(third.held_since(third.generation), one | two);
    }
}
