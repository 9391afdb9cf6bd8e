//! Notices a fight over a Deployment, in which every round would be a rollout, and backs off.
//!
//! Whatever resets a Deployment also takes our mark off it, so recent patches are remembered in the
//! Jaeger's record, where the next owner finds them too.

use std::collections::BTreeMap;

use fleetward_driver::{ObjectRef, Record};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::render::digests;

const FIELD: &str = "sidecarPatches";
/// How often the same change is made at once. A pipeline that replaces a Deployment is no fight.
const FREE_ROUNDS: u32 = 3;
const FIRST_DELAY_SECONDS: i64 = 60;
const MAX_DELAY_SECONDS: i64 = 24 * 60 * 60;
/// A change that has lasted this long was not fought over.
const PEACE_SECONDS: i64 = 10 * 60;
/// Keeps the record far below the limit on an object's annotations.
const MAX_ENTRIES: usize = 1000;

/// When a patch may go out.
#[derive(Debug, PartialEq, Eq)]
pub enum Timing {
    Now,
    /// Too many other Deployments were patched a moment ago.
    Queued(Timestamp),
    Contested(Timestamp),
}

/// The latest patch of one Deployment.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// Stands for what the patch put in.
    change: String,
    /// Stands for the state that it was made for, so that a retry is not counted.
    over: String,
    rounds: u32,
    /// Seconds since the Unix epoch.
    at: i64,
    /// It has been undone, and the next one is being held back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    held: bool,
}

impl Entry {
    /// When the next round may start.
    fn due(&self) -> i64 {
        let delay = self.rounds.checked_sub(FREE_ROUNDS).map_or(0, |excess| {
            (FIRST_DELAY_SECONDS << excess.min(20)).min(MAX_DELAY_SECONDS)
        });
        self.at.saturating_add(delay)
    }

    fn expiry(&self) -> i64 {
        let start = if self.held { self.due() } else { self.at };
        start.saturating_add(PEACE_SECONDS)
    }
}

pub struct Backoff {
    entries: BTreeMap<String, Entry>,
    now: i64,
}

impl Backoff {
    pub fn of(record: &Record, now: Timestamp) -> Self {
        Self {
            entries: Deserialize::deserialize(&record.state[FIELD]).unwrap_or_default(),
            now: now.as_second(),
        }
    }

    /// Counts a patch that makes `change` to the Deployment `live`, unless it has to wait.
    pub fn schedule(&mut self, deployment: &ObjectRef, live: &Value, change: &str) -> Timing {
        let short = |text: &str| digests::of(text)[..10].to_owned();
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        let metadata = &live["metadata"];
        let mut next = Entry {
            change: short(change),
            over: short(&format!("{}{}", metadata["uid"], metadata["generation"])),
            rounds: 1,
            at: self.now,
            held: false,
        };
        let key = short(&deployment.to_string());
        match self.entries.get_mut(&key) {
            Some(last) if last.change != next.change => {}
            Some(last) if last.over == next.over && !last.held => return Timing::Now,
            Some(last) if self.now >= last.expiry() => {}
            Some(last) if self.now < last.due() => {
                last.held = true;
                return Timing::Contested(time(last.due()));
            }
            Some(last) => next.rounds = last.rounds.saturating_add(1),
            None => {}
        }
        // Only now, since forgetting by the clock alone would be a write at rest.
        self.entries
            .retain(|other, entry| *other != key && self.now < entry.expiry());
        match self.entries.values().map(Entry::expiry).min() {
            Some(first) if self.entries.len() >= MAX_ENTRIES => Timing::Queued(time(first)),
            _ => {
                self.entries.insert(key, next);
                Timing::Now
            }
        }
    }

    /// Adds the entries to the state that `record` already has.
    pub fn store(self, record: &mut Record) {
        if !self.entries.is_empty() {
            record.state[FIELD] = json!(self.entries);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::DEPLOYMENT;

    #[derive(Default)]
    struct History(Record);

    impl History {
        /// The second at which the patch may go out.
        fn schedule(&mut self, name: &str, now: i64, generation: i64, change: &str) -> i64 {
            let mut backoff = Backoff::of(&self.0, Timestamp::from_second(now).unwrap());
            let live = json!({ "metadata": { "generation": generation } });
            let timing = backoff.schedule(&DEPLOYMENT.kind.object(None, name), &live, change);
            backoff.store(&mut self.0);
            match timing {
                Timing::Now => now,
                Timing::Queued(time) | Timing::Contested(time) => time.as_second(),
            }
        }
    }

    #[test]
    fn a_fight_slows_to_one_rollout_a_day() {
        let (mut history, mut now, mut delays) = (History::default(), 0, Vec::new());
        for generation in 0..16 {
            let due = history.schedule("web", now, generation, "agent");
            assert_eq!(history.schedule("web", due, generation, "agent"), due);
            delays.push((due - now) / 60);
            now = due;
        }
        assert_eq!(delays[..7], [0, 0, 0, 1, 2, 4, 8]);
        assert_eq!(delays[13..], [1024, 1440, 1440]);
    }

    #[test]
    fn retries_new_settings_and_rare_resets_are_no_fight() {
        let mut history = History::default();
        for round in 0..10 {
            assert_eq!(history.schedule("retried", 0, 1, "agent"), 0);
            assert_eq!(
                history.schedule("edited", 0, round, &(round % 2).to_string()),
                0
            );
        }
        for round in 0..10 {
            let now = round * PEACE_SECONDS;
            assert_eq!(history.schedule("replaced", now, round, "agent"), now);
        }
    }

    #[test]
    fn the_record_stays_small_however_many_deployments_there_are() {
        let mut backoff = Backoff::of(&Record::default(), Timestamp::UNIX_EPOCH);
        for index in 0..MAX_ENTRIES {
            let deployment = DEPLOYMENT.kind.object(None, &index.to_string());
            assert_eq!(backoff.schedule(&deployment, &json!({}), ""), Timing::Now);
        }
        let mut history = History::default();
        backoff.store(&mut history.0);
        assert!(history.0.state.to_string().len() < 100_000);
        assert_eq!(history.schedule("late", 1, 1, ""), PEACE_SECONDS);
        assert_eq!(
            history.schedule("late", PEACE_SECONDS, 1, ""),
            PEACE_SECONDS
        );
        assert_eq!(history.0.state[FIELD].as_object().unwrap().len(), 1);
    }
}
