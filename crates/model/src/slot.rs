//! Slots: the 64 fixed parts of a cluster, which are what workers own.

use std::{
    fmt,
    ops::{BitAnd, BitOr, Index, IndexMut, Sub},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// Hashes `parts` the same way in every release and on every platform.
///
/// Children carry their slot as a label, so this function is a stored format: never change it.
pub fn stable_hash(parts: &[&str]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes())
}

/// One of a cluster's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u8);

impl Slot {
    /// How many slots a cluster has.
    pub const COUNT: usize = 64;

    /// The slot with this number, if there is one.
    pub fn new(number: u32) -> Option<Self> {
        let number = u8::try_from(number).ok()?;
        (usize::from(number) < Self::COUNT).then_some(Self(number))
    }

    /// The slot of an instance. `namespace` is empty for a cluster-scoped one.
    pub fn of(kind: &str, namespace: &str, name: &str) -> Self {
        // Cluster-scoped instances pass children to each other, so one worker needs them all.
        let hash = match namespace {
            "" => stable_hash(&[kind]),
            _ => stable_hash(&[kind, namespace, name]),
        };
        Self((hash % 64) as u8)
    }

    /// Every slot, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..64).map(Self)
    }

    /// From 0 to 63.
    pub fn number(self) -> u32 {
        self.0.into()
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Some of one cluster's slots.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct SlotSet(u64);

impl SlotSet {
    /// No slot.
    pub const NONE: Self = Self(0);
    /// Every slot.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether `slot` is in the set.
    pub fn contains(self, slot: Slot) -> bool {
        self.0 & (1 << slot.0) != 0
    }

    /// Adds `slot`, or removes it.
    pub fn set(&mut self, slot: Slot, present: bool) {
        self.0 = self.0 & !(1 << slot.0) | u64::from(present) << slot.0;
    }

    /// How many slots the set holds.
    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether the set holds no slot.
    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    /// The slots, in order.
    pub fn iter(self) -> impl Iterator<Item = Slot> {
        Slot::all().filter(move |&slot| self.contains(slot))
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        Self(slots.into_iter().fold(0, |bits, slot| bits | 1 << slot.0))
    }
}

impl BitOr for SlotSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for SlotSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for SlotSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(self.iter().map(|slot| slot.0))
            .finish()
    }
}

/// One value for each slot of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerSlot<T>([T; Slot::COUNT]);

impl<T> PerSlot<T> {
    /// Computes each slot's value.
    pub fn from_fn(mut value: impl FnMut(Slot) -> T) -> Self {
        let mut slots = Slot::all();
        Self(std::array::from_fn(|_| {
            value(slots.next().expect("a slot for each value"))
        }))
    }

    /// Each slot with its value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        Slot::all().zip(&self.0)
    }

    /// Each value, in the order of the slots.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    /// The slots whose value passes `test`.
    pub fn select(&self, mut test: impl FnMut(&T) -> bool) -> SlotSet {
        Slot::all().filter(|&slot| test(&self[slot])).collect()
    }
}

impl<T: Default> Default for PerSlot<T> {
    fn default() -> Self {
        Self::from_fn(|_| T::default())
    }
}

impl<T: Serialize> Serialize for PerSlot<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for PerSlot<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = Vec::deserialize(deserializer)?.try_into();
        values
            .map(Self)
            .map_err(|values: Vec<T>| D::Error::invalid_length(values.len(), &"64 slots"))
    }
}

impl<T> Index<Slot> for PerSlot<T> {
    type Output = T;
    fn index(&self, slot: Slot) -> &T {
        &self.0[usize::from(slot.0)]
    }
}

impl<T> IndexMut<Slot> for PerSlot<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.0[usize::from(slot.0)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_of_released_instances_never_change() {
        let slot = |namespace, name| Slot::of("Jaeger", namespace, name).number();
        assert_eq!(
            [
                slot("default", "simplest"),
                slot("shop", "traces"),
                slot("sho", "ptraces")
            ],
            [50, 29, 2]
        );
    }

    #[test]
    fn cluster_scoped_instances_of_a_kind_share_a_slot() {
        assert_eq!(
            Slot::of("Set", "", "static"),
            Slot::of("Set", "", "deployment")
        );
    }

    #[test]
    fn similar_names_spread_over_every_slot() {
        let mut counts = PerSlot::<u32>::default();
        for n in 0..6400 {
            counts[Slot::of("Jaeger", "default", &format!("app-{n}"))] += 1;
        }
        assert!(
            counts.values().all(|count| (60..140).contains(count)),
            "{counts:?}"
        );
    }

    #[test]
    fn a_set_adds_and_removes_its_first_and_last_slot() {
        let (first, last) = (Slot::new(0).unwrap(), Slot::new(63).unwrap());
        let mut set = SlotSet::NONE;
        set.set(first, true);
        set.set(last, true);
        set.set(first, false);
        assert_eq!(set.iter().collect::<Vec<_>>(), [last]);
        assert_eq!((SlotSet::ALL - set).len(), 63);
        assert_eq!(Slot::new(64), None);
    }
}
