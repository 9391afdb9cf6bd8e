//! Notices that something keeps undoing the repair of a child, slows the repairs down, and says so.
//!
//! If both sides react to events, they would otherwise write as fast as the server answers.

use std::time::{Duration, Instant};

use fleetward_driver::{
    Readiness,
    reconcile::{ChangeSet, Repair},
};
use fleetward_model::{Backoff, ObjectRef, Reason, State};
use jiff::Timestamp;

/// More repairs in quick succession than a person or a script is likely to cause.
const FREE_ROUNDS: u32 = 20;
/// A child that stays repaired for this long, on top of the pause, ends the quick succession.
const CALM: Duration = Duration::from_secs(1);
const PAUSE: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
/// This many edits by one writer are a contest at any pace, if each follows within [`MEMORY`].
const EDITS: u32 = 5;
const MEMORY: Duration = Duration::from_mins(2);
/// A contest is over when the other side has missed its turn twice, and at least this long has passed.
const SHORTEST_TRUCE: Duration = Duration::from_secs(3);

/// One instance's latest row of repairs of the same children.
#[derive(Clone, Debug)]
pub(crate) struct RepairBackoff {
    /// Those that the row is about come first.
    repairs: Vec<Repair>,
    quick_rounds: u32,
    edits: u32,
    /// The time between the last two rounds.
    gap: Duration,
    latest: Instant,
}

impl RepairBackoff {
    /// The row after a reconcile that has just tried `repairs`.
    pub fn after(earlier: Option<Self>, mut repairs: Vec<Repair>, now: Instant) -> Option<Self> {
        let earlier = earlier.filter(|row| now <= row.resumes_at() + MEMORY);
        if repairs.is_empty() {
            return earlier;
        }
        let before = earlier.as_ref().map_or(&[][..], |row| &row.repairs);
        let is_same_child = |repair: &Repair| before.iter().any(|it| it.child == repair.child);
        let is_same_edit = |repair: &Repair| repair.writer.is_some() && before.contains(repair);
        repairs.sort_by_cached_key(|it| (!is_same_edit(it), !is_same_child(it)));
        let (same_child, same_edit) = (is_same_child(&repairs[0]), is_same_edit(&repairs[0]));
        let earlier = earlier.as_ref().filter(|_| same_child);
        let quick = earlier.filter(|row| now <= row.resumes_at() + CALM);
        let edits = earlier.filter(|_| same_edit).map_or(0, |row| row.edits);
        Some(Self {
            quick_rounds: quick.map_or(1, |row| row.quick_rounds.saturating_add(1)),
            edits: edits.saturating_add(1),
            gap: earlier.map_or(Duration::ZERO, |row| now - row.latest),
            latest: now,
            repairs,
        })
    }

    /// The child, if the repair at `now` is the one that brings the first pause.
    pub fn has_begun_over(&self, now: Instant) -> Option<&ObjectRef> {
        let has_begun = self.quick_rounds == FREE_ROUNDS + 1 && self.latest == now;
        has_begun.then(|| &self.repairs[0].child)
    }

    /// When an event may start the next reconcile.
    pub fn resumes_at(&self) -> Instant {
        match self.quick_rounds.saturating_sub(FREE_ROUNDS) {
            0 => self.latest,
            beyond => self.latest + PAUSE.delay(beyond, 0.0),
        }
    }

    /// For how much longer the child counts as contested, if it does.
    fn contested_for(&self, now: Instant) -> Option<Duration> {
        let end = self.resumes_at() + (self.gap * 2).max(SHORTEST_TRUCE);
        let is_fight = self.quick_rounds > FREE_ROUNDS || self.edits >= EDITS;
        (is_fight && now < end).then(|| end - now)
    }
}

/// `readiness`, unless a child is contested: it is then as the spec says for only part of the time.
/// `earlier` is the row from before the reconcile that made `changes`.
pub(crate) fn in_view_of_repairs(
    readiness: Readiness,
    earlier: Option<RepairBackoff>,
    changes: &mut ChangeSet,
) -> Readiness {
    let now = Instant::now();
    let row = RepairBackoff::after(earlier, changes.repairs.clone(), now);
    let contested = row.and_then(|row| Some((row.contested_for(now)?, row)));
    let Some((left, row)) = contested.filter(|_| readiness.state != State::Failed) else {
        return readiness;
    };
    let end = Timestamp::now() + left;
    changes.wake_at = Some(changes.wake_at.map_or(end, |earlier| earlier.min(end)));
    let Repair { child, writer } = &row.repairs[0];
    let writer = writer.as_ref().map_or_else(
        || "something keeps changing or deleting".into(),
        |name| format!("the field manager {name:?} keeps changing"),
    );
    let why = format!("{writer} {child}; stop it, or make the spec agree with it");
    Readiness::new(State::Failed, Reason::Contested, why)
}

#[cfg(test)]
mod tests {
    use fleetward_model::GroupKind;

    use super::*;

    fn repair(child: u32, writer: Option<u32>) -> Repair {
        Repair {
            child: GroupKind::new("", "Service").object(None, &child.to_string()),
            writer: writer.map(|number| number.to_string()),
        }
    }

    /// The row after `rounds` repairs, each `gap` after it was allowed.
    fn row(rounds: u32, gap: Duration, repair: fn(u32) -> Repair) -> RepairBackoff {
        let (mut row, mut now) = (None::<RepairBackoff>, Instant::now());
        for round in 0..rounds {
            now = row.as_ref().map_or(now, RepairBackoff::resumes_at) + gap;
            row = RepairBackoff::after(row, vec![repair(round)], now);
            row = RepairBackoff::after(row, Vec::new(), now);
        }
        row.unwrap()
    }

    #[test]
    fn only_quick_repairs_of_one_child_bring_pauses_which_grow_to_a_limit() {
        let pause = |row: RepairBackoff| (row.resumes_at() - row.latest).as_millis();
        let quick = |rounds| pause(row(rounds, CALM, |_| repair(0, None)));
        assert_eq!([20, 21, 22, 100].map(quick), [0, 250, 500, 10_000]);
        assert_eq!(pause(row(100, CALM * 2, |_| repair(0, None))), 0);
        assert_eq!(pause(row(100, CALM, |round| repair(round, None))), 0);
    }

    #[test]
    fn one_writers_slow_edits_are_a_fight_until_it_has_missed_two_turns() {
        let minute = Duration::from_mins(1);
        let left = |row: RepairBackoff| row.contested_for(row.latest);
        assert_eq!(left(row(4, minute, |_| repair(0, Some(0)))), None);
        assert_eq!(
            left(row(5, minute, |_| repair(0, Some(0)))),
            Some(minute * 2)
        );
        assert_eq!(left(row(9, minute * 3, |_| repair(0, Some(0)))), None);
        assert_eq!(left(row(9, minute, |round| repair(0, Some(round)))), None);
        assert_eq!(left(row(9, minute, |_| repair(0, None))), None);
    }
}
