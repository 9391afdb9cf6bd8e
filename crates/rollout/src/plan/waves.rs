//! Takes the latest revision through its waves, one after another.

use fleetward_driver::{Invalid, Readiness};
use fleetward_model::{Reason, State};

use super::{
    memory::{Soak, TICK},
    planner::{Planner, Selection},
};
use crate::{
    member::Report,
    spec::{MAX_CLUSTERS, Wave},
    state::{Cause, Gate, Stage},
    view::{WaveState, some_of},
};

/// A wave's clusters, by how they stand with the revision.
#[derive(Default)]
struct Tally {
    healthy: Vec<usize>,
    failed: Vec<usize>,
    skipped: Vec<usize>,
    /// It has yet to get it, or to show how it does.
    open: Vec<usize>,
}

impl Planner<'_> {
    /// Works on the first wave that has not passed, and on the next as soon as it does.
    pub fn advance_waves(&mut self) {
        self.count_places();
        if self.selected > MAX_CLUSTERS {
            let problem = format!(
                "it selects {} clusters, and the limit is {MAX_CLUSTERS}",
                self.selected
            );
            self.refusal = Some(Invalid::new("spec.clusters", problem).into());
        }
        let soak = self.memory.soak.take();
        let is_stopped = self.state.latest().withdrawal.is_some()
            || self.refusal.is_some()
            || self.input.is_deleted;
        let may_start = !is_stopped && self.selected > 0 && !self.awaits_first_drops();
        let mut is_reached = true;
        for (index, wave) in self.state.policy.waves.clone().iter().enumerate() {
            let is_empty = self.waves[index].members.is_empty();
            let state = if self.state.latest().passed.contains(&wave.name)
                || (is_reached && is_stopped && is_empty)
            {
                WaveState::Passed
            } else if is_reached && is_stopped {
                WaveState::Stopped
            } else if is_reached && may_start {
                self.advance(index, wave, soak.as_ref())
            } else {
                WaveState::Waiting
            };
            is_reached &= state == WaveState::Passed;
            self.waves[index].state = state;
        }
        if is_reached && may_start && self.is_open() && self.state.latest().completed_at.is_none() {
            self.state.latest_mut().completed_at = Some(self.input.now);
            self.events.push(format!(
                "revision {} is complete",
                self.state.latest().number
            ));
        }
    }

    /// Before its first write, a revision needs an approval for what it would drop from any cluster.
    fn awaits_first_drops(&mut self) -> bool {
        if self.state.latest().has_started {
            return false;
        }
        for member in self.those(Selection::Selected) {
            let given = self.given(member, self.state.latest().number);
            self.awaits_drops(member, &given);
        }
        !self.drops.is_empty()
    }

    fn advance(&mut self, index: usize, wave: &Wave, soak: Option<&Soak>) -> WaveState {
        let (members, latest) = (self.waves[index].members.clone(), self.state.latest());
        let (number, is_complete) = (latest.number, latest.completed_at.is_some());
        // A cluster whose labels are not known may belong to any wave.
        let unsure = if is_complete {
            Vec::new()
        } else {
            self.those(Selection::Unsure)
        };
        let gate = Gate::Wave(wave.name.clone());
        // Until the revision is complete, the approval of an empty wave still guards the later ones.
        if wave.approval
            && !(members.is_empty() && is_complete)
            && latest.approvals.iter().all(|it| it.gate != gate)
        {
            self.pending.gates.push(gate);
            return WaveState::AwaitingApproval;
        }
        if members.is_empty() && unsure.is_empty() {
            // It is not noted as passed, so clusters that come to it later get its approval and its soak.
            return WaveState::Passed;
        }

        let may_skip = self
            .state
            .policy
            .max_unreachable
            .of(members.len() + unsure.len());
        let mut tally = self.tally(&members);
        let has_vanished = |it: &&usize| {
            self.revision_of(**it) == Some(number)
                && self.members[**it]
                    .absence
                    .as_ref()
                    .is_some_and(|it| it.is_unseen)
        };
        let vanished = tally.skipped.iter().filter(has_vanished).count();
        let has_failed = tally.failed.len() > self.state.policy.max_failures.of(self.selected);
        for &member in &members {
            if self.revision_of(member) != Some(number) {
                let given = self.given(member, number);
                if has_failed
                    || vanished > may_skip
                    || !self.try_to_assign(member, given, Cause::Wave)
                {
                    continue;
                }
                self.state.latest_mut().has_started = true;
            }
            self.assignment_mut(member)
                .expect("it has the revision")
                .wave = Some((number, wave.name.clone()));
        }

        let (skipped, open): (Vec<_>, Vec<_>) =
            unsure.into_iter().partition(|it| self.is_skipped(*it));
        tally.skipped.extend(skipped);
        tally.open.extend(open);
        let names =
            |members: &[usize]| some_of(members.iter().map(|it| &self.members[*it].cluster.name));
        let stall = |reason, why: String| {
            Some(Readiness::new(
                State::Progressing,
                reason,
                format!("wave {} {why}", wave.name),
            ))
        };
        let is_settled = tally.open.is_empty();
        if has_failed || (is_settled && tally.healthy.is_empty() && !tally.failed.is_empty()) {
            self.stall = stall(
                Reason::ClustersFailed,
                format!("waits for {}, which failed", names(&tally.failed)),
            );
        } else if vanished > may_skip || (is_settled && tally.skipped.len() > may_skip) {
            self.stall = stall(
                Reason::ClustersUnavailable,
                format!(
                    "may skip {may_skip}, and waits for {}",
                    names(&tally.skipped)
                ),
            );
        } else if is_settled && tally.healthy.is_empty() {
            self.stall = stall(
                Reason::ClustersUnavailable,
                format!(
                    "needs one healthy cluster, and waits for {}",
                    names(&tally.skipped)
                ),
            );
        } else if is_settled && self.state.pause.is_none() {
            return self.soak(wave, &tally.healthy, soak);
        }
        WaveState::Active
    }

    fn tally(&self, members: &[usize]) -> Tally {
        let mut tally = Tally::default();
        for &member in members {
            let assignment = self
                .assignment(member)
                .filter(|it| it.given.revision == self.state.latest().number);
            let is_ready = self.members[member].absence.is_none()
                && self.report(member) == Some(&Report::Ready);
            match assignment.map(|it| &it.stage) {
                Some(Stage::Failed(_)) => &mut tally.failed,
                Some(Stage::Healthy) if is_ready => &mut tally.healthy,
                _ if self.is_skipped(member) => &mut tally.skipped,
                _ => &mut tally.open,
            }
            .push(member);
        }
        tally
    }

    fn soak(&mut self, wave: &Wave, healthy: &[usize], earlier: Option<&Soak>) -> WaveState {
        let (now, number) = (self.input.now, self.state.latest().number);
        let mut soak = Soak {
            wave: (number, wave.name.clone()),
            clusters: healthy
                .iter()
                .map(|it| self.members[*it].cluster.name.clone())
                .collect(),
            since: now,
        };
        if let Some(earlier) =
            earlier.filter(|it| it.wave == soak.wave && it.clusters == soak.clusters)
        {
            soak.since = earlier.since;
        }
        let ends_at = soak.since + wave.soak.0;
        if now >= ends_at && !wave.soak.0.is_zero() {
            // Silence may only mean that a worker, or this hub, has been frozen for a moment.
            let unconfirmed = healthy
                .iter()
                .map(|it| self.members[*it].cluster)
                .filter(|it| it.confirmed_at < Some(ends_at));
            self.inquiries.extend(unconfirmed.map(|it| it.name.clone()));
        }
        if now >= ends_at && self.is_open() && self.inquiries.is_empty() {
            self.state.latest_mut().passed.insert(wave.name.clone());
            self.events.push(format!(
                "wave {} has passed with revision {number}",
                wave.name
            ));
            return WaveState::Passed;
        }
        if wave.soak.0.is_zero() {
            return WaveState::Active;
        }
        self.memory.soak = Some(soak);
        self.wake_by(if now < ends_at {
            ends_at.min(now + TICK)
        } else {
            now + TICK
        });
        WaveState::Soaking
    }
}
