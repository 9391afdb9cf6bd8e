//! What clusters get outside their wave's turn: when they join or return, are relabelled, or are undone.

use fleetward_driver::Readiness;
use fleetward_model::{Reason, State};

use super::planner::{Planner, Selection};
use crate::{
    member::Access,
    state::{Assignment, Cause, Given, Revision, Stage},
    view::{WaveState, some_of},
};

impl Planner<'_> {
    pub fn catch_up(&mut self) {
        let stopped: Vec<Cause> = [Cause::CatchUp, Cause::Relabel, Cause::Undo]
            .into_iter()
            .filter(|it| self.is_stopped(*it))
            .collect();
        // An undo goes through the waves backwards, each after the one before.
        let mut is_undoing_later_wave = false;
        for wave in (0..self.waves.len()).rev() {
            let mut members = self.waves[wave].members.clone();
            // Those that are changing anyway need no further place.
            members.sort_by_key(|it| {
                self.assignment(*it)
                    .is_none_or(|it| it.stage == Stage::Healthy)
            });
            let mut is_undoing = false;
            for member in members {
                self.take_back_unsent(member, wave);
                let has_failed = self
                    .assignment(member)
                    .is_some_and(|it| matches!(it.stage, Stage::Failed(_)));
                let due = self.due(member, wave);
                let is_on_its_way = self
                    .assignment(member)
                    .is_some_and(|it| it.cause == Cause::Undo && it.stage == Stage::UnderWay);
                let is_to_go = due.as_ref().is_some_and(|it| it.1 == Cause::Undo);
                if let Some((given, cause)) = due {
                    // Whatever would mend a failed cluster may always go to it.
                    let is_held = (stopped.contains(&cause) && !has_failed)
                        || (is_to_go && is_undoing_later_wave);
                    if !is_held {
                        self.try_to_assign(member, given, cause);
                    }
                }
                is_undoing |= (is_on_its_way || is_to_go)
                    && !self.is_skipped(member)
                    && self.members[member].obstacle.is_none();
            }
            is_undoing_later_wave |= is_undoing;
        }
    }

    /// Whether too many of the changes with this `cause` have failed for more of them to start.
    fn is_stopped(&mut self, cause: Cause) -> bool {
        let has_failed = |it: &usize| {
            self.assignment(*it)
                .is_some_and(|it| it.cause == cause && matches!(it.stage, Stage::Failed(_)))
        };
        let failed: Vec<usize> = self
            .those(Selection::Selected)
            .into_iter()
            .filter(has_failed)
            .collect();
        // With a revision that has proven itself, one failure may be that cluster's own.
        let allowed = self
            .state
            .policy
            .max_failures
            .of(self.selected)
            .max(usize::from(cause != Cause::Relabel));
        if failed.len() <= allowed {
            return false;
        }
        let what = match cause {
            Cause::Undo => {
                "returns until they are healthy, or `fleetward rollout undo` is run again"
            }
            Cause::Relabel => "follows its new labels until they are healthy",
            _ => "catches up until they are healthy",
        };
        let names = some_of(failed.iter().map(|it| &self.members[*it].cluster.name));
        let why = format!("{names} failed, so no further cluster {what}");
        self.stall.get_or_insert(Readiness::new(
            State::Progressing,
            Reason::ClustersFailed,
            why,
        ));
        true
    }

    /// The revision that a cluster of this wave should have by now.
    fn entitlement(&self, wave: usize) -> Option<u64> {
        let name = &self.state.policy.waves[wave].name;
        let has_passed = |it: &&Revision| it.withdrawal.is_none() && it.passed.contains(name);
        self.state.undo.or_else(|| {
            self.state
                .revisions
                .iter()
                .rfind(has_passed)
                .map(|it| it.number)
        })
    }

    fn due(&self, member: usize, wave: usize) -> Option<(Given, Cause)> {
        let assignment = self.assignment(member);
        let present = assignment.and_then(|it| self.state.revision(it.given.revision));
        let is_undone = present.is_some_and(|it| it.is_undone);
        // A cluster first gets back what is known to work.
        let is_returning = |it: &Assignment| !it.cause.is_forward() && it.stage == Stage::UnderWay;
        if !is_undone && assignment.is_some_and(is_returning) {
            return None;
        }
        // It is about to get the latest revision anyway.
        let is_next = self.waves[wave].state == WaveState::Active
            && present.is_none_or(|it| it.number != self.state.latest().number);
        if let Some(revision) = self.entitlement(wave).filter(|_| !is_next)
            && (is_undone || present.is_none_or(|it| it.number < revision))
        {
            return Some((
                self.given(member, revision),
                if is_undone {
                    Cause::Undo
                } else {
                    Cause::CatchUp
                },
            ));
        }
        let revision = present
            .filter(|it| it.withdrawal.is_none() && !is_next)?
            .number;
        let labels = self
            .template(revision)?
            .relabelled(&assignment?.given.labels, self.labels(member))?;
        Some((
            Given {
                revision,
                labels: labels.into(),
            },
            Cause::Relabel,
        ))
    }

    /// Takes back what a cluster was given and never got, if that is no longer what it should get.
    fn take_back_unsent(&mut self, member: usize, wave: usize) {
        let is_unsent =
            self.members[member].cluster.access == Access::Open && !self.has_landed(member);
        let Some(assignment) = self
            .assignment(member)
            .filter(|it| is_unsent && it.over.is_some() && it.cause.is_forward())
        else {
            return;
        };
        let revision = assignment.given.revision;
        let is_its_turn = revision == self.state.latest().number
            && matches!(
                self.waves[wave].state,
                WaveState::Active | WaveState::Soaking
            );
        let has_had_it = assignment.stage == Stage::Healthy
            || self
                .own_stamp(member)
                .is_some_and(|it| it.revision == revision);
        if is_its_turn || has_had_it || self.entitlement(wave) == Some(revision) {
            return;
        }
        match (
            assignment.previous.clone(),
            self.members[member].identity.clone(),
        ) {
            (Some(previous), _) => {
                self.changing += usize::from(!self.holds_place(member));
                self.assign(member, previous, Cause::Rollback);
                self.assignment_mut(member).expect("it is assigned").wave = None;
            }
            (None, identity) => drop(identity.map(|it| self.state.clusters.remove(&it))),
        }
    }
}
