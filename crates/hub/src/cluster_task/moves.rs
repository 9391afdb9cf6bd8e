//! Follows slots from one owner to the next in a cluster's ledger, for spans and metrics.

use std::{collections::BTreeMap, time::Instant};

use fleetward_model::{Account, ClusterName, SlotSet, WorkerId};
use fleetward_sharding::ownership::{Ledger, Step};
use tracing::{Span, field};

use crate::state::{ClusterStatus, FleetMeters, Workers};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// The owner was asked to release them.
    Handover,
    /// The owner is being fenced.
    Failover,
}

/// Slots that are leaving one account.
struct Move {
    span: Span,
    began: Instant,
    pending: SlotSet,
    /// Those that have a new owner.
    moved: SlotSet,
}

/// The moves under way in one cluster.
#[derive(Default)]
pub(super) struct Moves(BTreeMap<(Account, Cause), Move>);

impl Moves {
    /// Begins and ends moves by `ledger`. Call it before `status` has the ledger's owners.
    pub fn review(
        &mut self,
        name: &ClusterName,
        ledger: &Ledger,
        status: &mut ClusterStatus,
        workers: &Workers,
        meters: &FleetMeters,
    ) {
        for (slot, entry) in ledger.slots.iter() {
            let (account, cause) = match &entry.owner {
                Some(owner) if ledger.fencing.contains(owner) => (owner, Cause::Failover),
                Some(owner) if entry.releasing => (owner, Cause::Handover),
                _ => continue,
            };
            let former = status.owners[slot].as_ref();
            let worker = ledger.members.get(account).or(former);
            let begin = || Move::begin(name, account, cause, worker, workers);
            let under_way = self.0.entry((account.clone(), cause)).or_insert_with(begin);
            under_way.pending.set(slot, true);
        }
        self.0.retain(|(account, cause), it| {
            let target = status.target.as_deref();
            for slot in it.pending.iter() {
                let entry = &ledger.slots[slot];
                let is_fenced = ledger.fencing.contains(account);
                match &entry.owner {
                    Some(owner) if owner != account => it.moved.set(slot, true),
                    // It has become a failover.
                    Some(_) if is_fenced && *cause == Cause::Handover => {
                        let why = "the worker was fenced before it released its slots";
                        it.span.record("otel.status_description", why);
                    }
                    Some(_) if is_fenced || entry.releasing => continue,
                    None if target.is_none_or(|target| target[slot].is_some()) => continue,
                    // It came back to its owner, or nobody is to follow.
                    _ => {}
                }
                it.pending.set(slot, false);
            }
            if it.pending.is_empty() {
                it.end(*cause, status, meters);
            }
            !it.pending.is_empty()
        });
    }

    /// The span of a step. Only fencing has one, which is part of the failover that waits for it.
    pub fn span_of(&self, name: &ClusterName, step: &Step) -> Span {
        let Step::Revoke(account) = step else {
            return Span::none();
        };
        let failover = self.0.get(&(account.clone(), Cause::Failover));
        tracing::info_span!(
            parent: failover.and_then(|it| it.span.id()),
            "fence",
            k8s.cluster.name = name.as_str(),
            fleetward.account = account.as_str(),
            otel.status_description = field::Empty,
        )
    }
}

impl Move {
    fn begin(
        cluster: &ClusterName,
        account: &Account,
        cause: Cause,
        worker: Option<&WorkerId>,
        workers: &Workers,
    ) -> Self {
        let (name, missed_at) = match cause {
            Cause::Handover => ("handover", None),
            Cause::Failover => ("failover", worker.and_then(|it| workers.get(it)?.missed_at)),
        };
        Self {
            span: tracing::info_span!(
                parent: None,
                "move",
                otel.name = name,
                k8s.cluster.name = cluster.as_str(),
                fleetward.worker = worker.map(|it| it.name.as_str()),
                fleetward.account = account.as_str(),
                fleetward.slots = field::Empty,
                otel.status_description = field::Empty,
            ),
            began: missed_at.unwrap_or_else(Instant::now),
            pending: SlotSet::NONE,
            moved: SlotSet::NONE,
        }
    }

    fn end(&self, cause: Cause, status: &mut ClusterStatus, meters: &FleetMeters) {
        let moved = self.moved.len();
        self.span.record("fleetward.slots", i64::from(moved));
        if moved == 0 {
            return;
        }
        let (took, moved) = (self.began.elapsed(), u64::from(moved));
        match cause {
            Cause::Handover => {
                meters.handovers.observe(took);
                status.slots_handed_over += moved;
            }
            Cause::Failover => {
                meters.failovers.observe(took);
                status.slots_failed_over += moved;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use fleetward_model::{PerSlot, Slot};

    use super::*;

    /// One slot goes through `history`: its owner, marked `?` if releasing and `!` if being fenced.
    /// Returns the slots handed over and failed over, and the moves still under way.
    fn after(history: &str, is_wanted: bool) -> (u64, u64, usize) {
        let name = ClusterName::from("east");
        let workers = Workers::new(Duration::from_secs(3), Arc::default());
        let successor = is_wanted.then(|| WorkerId {
            name: "b".into(),
            incarnation: "1".into(),
        });
        let mut status = ClusterStatus {
            target: Some(PerSlot::from_fn(|_| successor.clone()).into()),
            ..ClusterStatus::default()
        };

        let mut moves = Moves::default();
        for state in history.split(' ') {
            let mut ledger = Ledger::new("f".into());
            let owner = (state != "-").then(|| Account::from(&state[..1]));
            ledger
                .fencing
                .extend(owner.clone().filter(|_| state.contains('!')));
            let entry = &mut ledger.slots[Slot::new(7).unwrap()];
            (entry.owner, entry.releasing) = (owner, state.contains('?'));
            moves.review(
                &name,
                &ledger,
                &mut status,
                &workers,
                &FleetMeters::default(),
            );
        }

        (
            status.slots_handed_over,
            status.slots_failed_over,
            moves.0.len(),
        )
    }

    #[test]
    fn a_slot_counts_once_under_what_finally_moved_it() {
        for (history, expected) in [
            ("- a a", (0, 0, 0)),
            ("a a? a? b b", (1, 0, 0)),
            ("a a? -", (0, 0, 1)),
            ("a a? a", (0, 0, 0)),
            ("a a! - b", (0, 1, 0)),
            ("a a? a?! b", (0, 1, 0)),
            ("a a? b b! c", (1, 1, 0)),
        ] {
            assert_eq!(after(history, true), expected, "{history}");
        }
        assert_eq!(after("a a? -", false), (0, 0, 0));
    }
}
