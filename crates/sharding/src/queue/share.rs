//! One tenant's part of a queue, in which its namespaces take turns.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZeroU32,
    sync::Arc,
};

use fleetward_model::InstanceKey;

/// What one turn, or one reconcile under way, costs a tenant of weight 1.
const COST: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Share {
    lanes: HashMap<Arc<str>, VecDeque<InstanceKey>>,
    /// The lanes that are not empty, next first.
    turns: VecDeque<Arc<str>>,
    pub running: usize,
    /// The virtual time at which its next turn starts.
    pub next_turn: u64,
    /// [`COST`], divided by the tenant's weight.
    cost: u64,
}

impl Share {
    pub fn is_waiting(&self) -> bool {
        !self.turns.is_empty()
    }

    /// The lowest goes next. Counting what is under way first makes slow reconciles cost more.
    pub fn rank(&self) -> (u64, u64) {
        (self.running as u64 * self.cost, self.next_turn)
    }

    pub fn push(&mut self, key: &InstanceKey, weight: NonZeroU32) {
        self.cost = COST / u64::from(weight.get());
        let lane = self.lanes.entry(key.namespace.clone()).or_default();
        if lane.is_empty() {
            self.turns.push_back(key.namespace.clone());
        }
        lane.push_back(key.clone());
    }

    pub fn pop(&mut self) -> Option<InstanceKey> {
        let namespace = self.turns.pop_front()?;
        let lane = self.lanes.get_mut(&namespace)?;
        let key = lane.pop_front();
        if lane.is_empty() {
            self.lanes.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        self.running += 1;
        self.next_turn += self.cost;
        key
    }

    /// Takes out all that waits.
    pub fn drain(&mut self) -> Vec<InstanceKey> {
        let lanes = self.turns.drain(..).filter_map(|it| self.lanes.remove(&it));
        lanes.flatten().collect()
    }

    pub fn waiting(&self) -> usize {
        self.lanes.values().map(VecDeque::len).sum()
    }
}
