//! Makes one sequence of a watch's events and the lists of new slots. It does no I/O.
//!
//! The events of a new slot are held back until its list has ended. Of those, and of any that the watch
//! delivers late, only what is newer than the list counts.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use fleetward_cluster::{Change, Page};
use fleetward_model::{Object, Slot, SlotSet, is_older};

use crate::assignment::Assignment;

pub(crate) enum Update {
    /// As from any watch. A list shows every slot.
    Change(Change),
    /// What is known of any other slot is to be forgotten.
    Keep(SlotSet),
    /// The list of new slots shows this object.
    Gained(Object),
    /// An event that the list of its slot has overtaken.
    Overtaken(Object),
    /// Every slot is followed again.
    CaughtUp,
}

type SlotOf = dyn Fn(&Object) -> Option<Slot> + Send + Sync;

pub(crate) struct Merge {
    pub assignment: Arc<Assignment>,
    slot_of: Box<SlotOf>,
    /// The latest generation whose slots are all followed.
    followed: Option<u64>,
    gain: Option<Gain>,
    /// The versions at which slots were listed, until the watch has got that far.
    floors: Vec<(SlotSet, String)>,
    updates: VecDeque<Update>,
}

/// New slots, while they are being listed.
#[derive(Default)]
struct Gain {
    slots: SlotSet,
    held_back: Vec<Change>,
    /// The version of each object that had an event in another slot meanwhile, by namespace and name.
    /// It may have left one of these.
    elsewhere: HashMap<(String, String), String>,
}

impl Merge {
    pub fn new(
        assignment: Arc<Assignment>,
        slot_of: impl Fn(&Object) -> Option<Slot> + Send + Sync + 'static,
    ) -> Self {
        Self {
            assignment,
            slot_of: Box::new(slot_of),
            followed: None,
            gain: None,
            floors: Vec::new(),
            updates: VecDeque::new(),
        }
    }

    /// Returns the slots to list, or `None` if the watch is to start anew.
    pub fn reassign(&mut self, assignment: Arc<Assignment>) -> Option<SlotSet> {
        let kept = self.followed.map(|it| assignment.held_since(it));
        let (kept, all) = (kept.filter(|it| !it.is_empty()), assignment.slots);
        self.assignment = assignment;
        self.updates.push_back(Update::Keep(kept.unwrap_or(all)));
        let slots = all - kept?;
        self.gain = Some(Gain {
            slots,
            ..Gain::default()
        });
        if slots.is_empty() {
            self.catch_up(None);
        }
        Some(slots)
    }

    pub fn next(&mut self) -> Option<Update> {
        self.updates.pop_front()
    }

    /// Whether it awaits the pages of new slots.
    pub fn is_gaining(&self) -> bool {
        self.gain.is_some()
    }

    pub fn lose_track(&mut self) {
        (self.followed, self.gain) = (None, None);
        self.floors.clear();
    }

    pub fn take_change(&mut self, change: Change) {
        match &change {
            Change::Listing | Change::Failed(_) => self.lose_track(),
            Change::Listed => self.followed = Some(self.assignment.generation),
            Change::Seen(_) | Change::Gone(_) => return self.take_event(change),
        }
        self.updates.push_back(Update::Change(change));
    }

    fn take_event(&mut self, change: Change) {
        let (Change::Seen(object) | Change::Gone(object)) = &change else {
            return;
        };
        let (slot, version) = ((self.slot_of)(object), object.resource_version());
        let is_in = |slots: SlotSet| slot.is_some_and(|it| slots.contains(it));
        if slot.is_some() && !is_in(self.assignment.slots) {
            return;
        }
        if let Some(gain) = &mut self.gain {
            if is_in(gain.slots) {
                return gain.held_back.push(change);
            }
            gain.elsewhere.insert(name_of(object), version.into());
        }
        self.floors
            .retain(|(_, floor)| floor == version || is_older(version, floor));
        let update = if self.floors.iter().any(|(slots, _)| is_in(*slots)) {
            Update::Overtaken(object.clone())
        } else {
            Update::Change(change)
        };
        self.updates.push_back(update);
    }

    pub fn take_page(&mut self, Page { objects, version }: Page) {
        let Some(gain) = &self.gain else {
            return;
        };
        let is_gained = |it: &Object| {
            let later = gain.elsewhere.get(&name_of(it));
            (self.slot_of)(it).is_some_and(|slot| gain.slots.contains(slot))
                && later.is_none_or(|later| !is_older(it.resource_version(), later))
        };
        (self.updates).extend(objects.into_iter().filter(is_gained).map(Update::Gained));
        if version.is_some() {
            self.catch_up(version);
        }
    }

    /// The new slots have been listed at `version`, if there are any.
    fn catch_up(&mut self, version: Option<String>) {
        let Gain {
            slots,
            held_back,
            elsewhere,
        } = self.gain.take().unwrap_or_default();
        self.floors.extend(version.map(|it| (slots, it)));
        for change in held_back {
            if let Change::Seen(it) | Change::Gone(it) = &change
                && !(elsewhere.get(&name_of(it)))
                    .is_some_and(|later| is_older(it.resource_version(), later))
            {
                self.take_event(change);
            }
        }
        self.followed = Some(self.assignment.generation);
        self.updates.push_back(Update::CaughtUp);
    }
}

fn name_of(object: &Object) -> (String, String) {
    (
        object.namespace().unwrap_or_default().into(),
        object.name().into(),
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fleetward_driver::marks::{self, SLOT_LABEL};
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;

    /// Each object's slot and version, by name.
    type Objects = BTreeMap<String, (u32, u64)>;

    fn object(name: &str, (slot, version): (u32, u64)) -> Object {
        let labels = json!({ SLOT_LABEL: slot.to_string() });
        let metadata =
            json!({ "name": name, "resourceVersion": version.to_string(), "labels": labels });
        Object::try_from(&json!({ "metadata": metadata })).unwrap()
    }

    fn slots(numbers: &[u32]) -> SlotSet {
        numbers.iter().filter_map(|it| Slot::new(*it)).collect()
    }

    /// The states of a cluster in which three objects change, move between the slots 0 and 1, and go.
    fn history(rng: &mut StdRng) -> Vec<Objects> {
        let mut states = vec![Objects::new()];
        for version in 1..16 {
            let (mut next, name) = (
                states[states.len() - 1].clone(),
                rng.random_range(0..3).to_string(),
            );
            if rng.random_bool(0.6) || next.remove(&name).is_none() {
                next.insert(name, (rng.random_range(0..2), version));
            }
            states.push(next);
        }
        states
    }

    /// The event that brings about `states[version]`.
    fn event(states: &[Objects], version: usize) -> Change {
        let (before, after) = (&states[version - 1], &states[version]);
        if let Some((name, it)) = after
            .iter()
            .find(|(name, it)| before.get(*name) != Some(it))
        {
            return Change::Seen(object(name, *it));
        }
        let (name, (slot, _)) = before.iter().find(|it| !after.contains_key(it.0)).unwrap();
        Change::Gone(object(name, (*slot, version as u64)))
    }

    /// Does what the index of children does.
    fn apply(merge: &mut Merge, cache: &mut Objects) {
        for update in merge.updates.drain(..) {
            let (it, exists) = match &update {
                Update::Change(Change::Seen(it)) | Update::Gained(it) => (it, true),
                Update::Change(Change::Gone(it)) | Update::Overtaken(it) => (it, false),
                _ => continue,
            };
            let version: u64 = it.resource_version().parse().unwrap();
            if cache.get(it.name()).is_none_or(|known| known.1 < version) {
                cache.remove(it.name());
                let slot = marks::slot_of(it).unwrap().number();
                cache.extend(exists.then(|| (it.name().into(), (slot, version))));
            }
        }
    }

    #[test]
    fn however_a_list_and_a_lagging_watch_interleave_the_cache_ends_as_the_cluster_does() {
        for seed in 0..2000 {
            let mut rng = StdRng::seed_from_u64(seed);
            let states = history(&mut rng);
            // Where the watch is when slot 1 comes, where the list is, and where the watch is when that arrives.
            let gained_at = rng.random_range(0..states.len());
            let [listed_at, arrives_at] =
                [(); 2].map(|()| rng.random_range(gained_at..states.len()));

            let first = Assignment::default().then(slots(&[0]));
            let second = first.then(slots(&[0, 1]));
            let (mut merge, mut cache) = (
                Merge::new(first.into(), marks::slot_of),
                states[gained_at].clone(),
            );
            cache.retain(|_, it| it.0 == 0);
            merge.take_change(Change::Listed);
            assert_eq!(merge.reassign(second.into()), Some(slots(&[1])));
            (gained_at + 1..=arrives_at).for_each(|it| merge.take_change(event(&states, it)));
            let listed = states[listed_at].iter().filter(|it| it.1.0 == 1);
            merge.take_page(Page {
                objects: listed.map(|(name, it)| object(name, *it)).collect(),
                version: Some(listed_at.to_string()),
            });
            for version in arrives_at + 1..=states.len() {
                apply(&mut merge, &mut cache);
                // The new slot is worked on from here, so nothing in it may be from before its list.
                for (name, it) in cache.iter().filter(|it| it.1.0 == 1) {
                    assert!(
                        states[listed_at..]
                            .iter()
                            .any(|state| state.get(name) == Some(it)),
                        "seed {seed}"
                    );
                }
                if version < states.len() {
                    merge.take_change(event(&states, version));
                }
            }
            assert_eq!(cache, states[states.len() - 1], "seed {seed}");
        }
    }
}
