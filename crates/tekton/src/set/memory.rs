//! The driver's state in a set's record.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_driver::{Context, ObjectRef, Record};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The pause before a Deployment is replaced a second time. It then doubles.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

/// A parent moves an object by editing two sets, in either order. So what one drops stays this long.
const GRACE: SignedDuration = SignedDuration::from_secs(3);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// When objects were first found to be missing from the list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Dropped>,
    /// The Deployments that were replaced because they could not create pods, until they are ready.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<ObjectRef, Replacement>,
    /// The `ReplicaSets` that serve until the Deployments that replace theirs are ready.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub outgoing: BTreeSet<ObjectRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub generation: i64,
    pub at: Timestamp,
}

impl Dropped {
    /// `earlier` if it is about the current spec, and otherwise now.
    pub fn since(earlier: Option<Self>, context: &Context<'_>) -> Self {
        let (generation, at) = (context.instance.generation(), context.now);
        earlier
            .filter(|earlier| earlier.generation == generation && earlier.at <= at)
            .unwrap_or(Self { generation, at })
    }

    pub fn end_of_grace(self) -> Timestamp {
        self.at.checked_add(GRACE).unwrap_or(self.at)
    }
}

/// The latest of a row of replacements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    /// The Deployment that had to go.
    pub uid: String,
    pub count: u32,
    pub at: Timestamp,
}

impl Replacement {
    /// When another may follow.
    pub fn next(&self) -> Timestamp {
        let pause = FIRST_PAUSE * (1 << self.count.saturating_sub(1).min(16));
        let next = self.at.checked_add(pause.min(LONGEST_PAUSE));
        next.unwrap_or(self.at)
    }
}

impl Memory {
    pub fn store(&self, record: &mut Record) {
        record.state = json!(Some(self).filter(|it| **it != Self::default()));
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let state = json!({
            "format": 1,
            "dropped": { "generation": 4, "at": "2026-01-01T00:00:00Z" },
            "replaced": { "apps/Deployment/shop/web": { "uid": "u1", "count": 2, "at": "2026-01-01T00:00:00Z" } },
        });
        let record = Record {
            state,
            ..Record::default()
        };
        let mut stored = Record::default();
        record.state::<Memory>().store(&mut stored);
        stored.state["format"] = 1.into();
        assert_eq!(stored, record);
    }

    #[test]
    fn the_pause_between_replacements_doubles_up_to_a_limit() {
        let pause = |count| {
            let (uid, at) = (String::new(), Timestamp::UNIX_EPOCH);
            Replacement { uid, count, at }.next().as_second()
        };
        assert_eq!([1, 2, 3, 7, u32::MAX].map(pause), [10, 20, 40, 600, 600]);
    }
}
