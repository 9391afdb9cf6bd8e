//! Judges each cluster by what it reports, and withdraws a revision that too many have failed with.

use std::time::Duration;

use fleetward_model::Cause as Refusal;

use super::{
    memory::TICK,
    planner::{Absence, Planner, Selection},
};
use crate::{
    member::{Access, Report},
    spec::OnFailure,
    state::{Act, Assignment, Cause, Stage},
    view::some_of,
};

/// A worker's handover, or a new leader's first contact, takes less.
const GRACE: Duration = Duration::from_secs(10);
/// Every failed cluster's cause is in the state.
const MAX_CAUSE_CHARS: usize = 300;

impl<'a> Planner<'a> {
    /// Finds the clusters that can take no part for now.
    pub fn find_absences(&mut self) {
        let now = self.input.now;
        for member in 0..self.members.len() {
            let found = self.why_absent(member);
            let since = &mut self.clocks(member).absent_since;
            *since = found
                .as_ref()
                .filter(|(_, is_unseen)| *is_unseen)
                .map(|_| since.unwrap_or(now));
            let skipped_at = since.map(|it| it + GRACE).filter(|it| now < *it);
            self.members[member].absence = found.map(|(why, is_unseen)| Absence {
                why,
                is_unseen,
                is_skipped: skipped_at.is_none(),
            });
            if let Some(time) = skipped_at {
                self.wake_by(time);
            }
        }
    }

    /// Why, and whether that hides how it is doing.
    fn why_absent(&mut self, member: usize) -> Option<(String, bool)> {
        let (cluster, latest) = (self.members[member].cluster, self.state.latest().number);
        let (held, unseen) = (
            |why: &str| Some((why.into(), false)),
            |why: &str| Some((why.into(), true)),
        );
        match (&cluster.access, &cluster.labels) {
            (Access::Unreachable(why), _) => return unseen(why),
            (Access::Barred(why) | Access::Untrusted(why), _) => return held(why),
            (Access::Open, Err(_)) if !self.input.is_deleted => {
                return unseen(
                    "its labels are not known; see `fleetward get clusters --show-labels`",
                );
            }
            (Access::Open, _) => {}
        }
        // Its namespace is missing, or the hub's account lacks a right.
        if let Some(error) = &cluster.write_error
            && matches!(error.cause, Refusal::NotFound(_) | Refusal::Forbidden(_))
        {
            return held(&error.to_string());
        }
        let is_selected = self.members[member].selection == Selection::Selected;
        if let Some(set) = &cluster.set {
            let adopts = self
                .template(latest)
                .is_some_and(|it| it.content.declared.rules.adopt);
            match &set.report {
                Report::Unknown(why) => return unseen(why),
                Report::Paused(why) => return held(why),
                _ if set.metadata.is_terminating && is_selected => {
                    return unseen("its ManifestSet is being deleted, and will be made again");
                }
                _ if set.metadata.stamp.is_none()
                    && self.assignment(member).is_none()
                    && !adopts =>
                {
                    return held(
                        "it has a ManifestSet of this name that no rollout wrote; set spec.adopt to take that over",
                    );
                }
                _ => {}
            }
        }
        if cluster
            .identity
            .as_ref()
            .and_then(|it| self.state.ahead.get(it))
            == Some(&latest)
        {
            return held(
                "it has a later revision than the home knows of, as after a restore; apply that spec again, or run `fleetward rollout retry` to overwrite it",
            );
        }
        let is_due = is_selected
            && self.state.latest().withdrawal.is_none()
            && self.revision_of(member) != Some(latest);
        let invalid = is_due
            .then(|| self.given(member, latest))
            .and_then(|it| self.render(&it).err())?;
        self.refuse(
            &invalid.field,
            &format!("{} in cluster {}", invalid.problem, cluster.name),
        );
        held(&invalid.to_string())
    }

    /// What its worker says of what it was given last. `None` while that has not reached its set.
    pub fn report(&self, member: usize) -> Option<&'a Report> {
        let set = self.members[member].cluster.set.as_ref();
        set.filter(|_| self.has_landed(member)).map(|it| &it.report)
    }

    /// What keeps it from being healthy. `None` if it is.
    pub fn trouble(&self, member: usize) -> Option<String> {
        let error = self.members[member]
            .cluster
            .write_error
            .as_ref()
            .map(ToString::to_string);
        Some(match self.report(member) {
            Some(Report::Ready) => return None,
            Some(
                Report::Unhealthy(why)
                | Report::Pending(why)
                | Report::Paused(why)
                | Report::Unknown(why),
            ) => why.clone(),
            Some(Report::AwaitingSource(why)) => error.unwrap_or_else(|| why.clone()),
            Some(Report::Edited) => {
                "someone has edited its ManifestSet, which is being put back".into()
            }
            None => error.unwrap_or_else(|| "its ManifestSet is being written".into()),
        })
    }

    /// Moves each assignment to the stage that its cluster's report shows.
    pub fn judge_clusters(&mut self) {
        let is_paused = self.state.pause.is_some();
        self.memory.soak.take_if(|_| is_paused);
        for member in 0..self.members.len() {
            let was_running = std::mem::take(&mut self.clocks(member).is_running);
            let is_there = self.members[member].selection == Selection::Selected
                && self.members[member].absence.is_none();
            let Some(assignment) = self.assignment(member).filter(|_| is_there) else {
                continue;
            };
            let is_soaking = self
                .memory
                .soak
                .as_ref()
                .is_some_and(|it| assignment.wave.as_ref() == Some(&it.wave));
            match (&assignment.stage, self.report(member)) {
                (_, Some(Report::Ready)) => self.set_stage(member, Stage::Healthy),
                (Stage::Healthy, Some(Report::Unhealthy(why))) if is_soaking => {
                    self.fail(member, &format!("it turned unhealthy in the soak: {why}"));
                }
                (Stage::Healthy, _) if self.is_on_trial(assignment) && !is_paused => {
                    self.run_clock(member, was_running);
                }
                (Stage::UnderWay, _) if !is_paused => self.run_clock(member, was_running),
                _ => {}
            }
        }
    }

    /// Whether its wave has yet to pass with what it was given.
    fn is_on_trial(&self, assignment: &Assignment) -> bool {
        let latest = self.state.latest();
        let is_open = |(revision, wave): &(u64, String)| {
            *revision == latest.number && !latest.passed.contains(wave)
        };
        latest.withdrawal.is_none()
            && assignment.given.revision == latest.number
            && assignment.wave.as_ref().is_some_and(is_open)
    }

    fn run_clock(&mut self, member: usize, was_running: bool) {
        self.set_stage(member, Stage::UnderWay);
        let (timeout, elapsed) = (self.state.policy.timeout, self.elapsed);
        let clocks = self.clocks(member);
        clocks.spent += if was_running { elapsed } else { Duration::ZERO };
        clocks.is_running = true;
        let left = timeout.0.saturating_sub(clocks.spent);
        if left.is_zero() {
            let trouble = self.trouble(member).unwrap_or_default();
            self.fail(
                member,
                &format!(
                    "it was not healthy within {}: {trouble}",
                    String::from(timeout)
                ),
            );
        } else {
            self.wake_by(self.input.now + left.min(TICK));
        }
    }

    fn set_stage(&mut self, member: usize, stage: Stage) {
        if let Some(assignment) = self.assignment_mut(member) {
            assignment.stage = stage;
        }
    }

    fn fail(&mut self, member: usize, cause: &str) {
        let (name, cause) = (
            &self.members[member].cluster.name,
            cause.chars().take(MAX_CAUSE_CHARS).collect::<String>(),
        );
        self.events.push(format!("{name} has failed: {cause}"));
        let counted = self
            .assignment(member)
            .filter(|it| it.cause.is_forward())
            .map(|it| it.given.revision);
        if let Some(revision) = counted.and_then(|it| self.state.revision_mut(it))
            && revision.completed_at.is_none()
        {
            revision.failures.insert(name.clone(), cause.clone());
        }
        self.set_stage(member, Stage::Failed(cause));
        // A retry gives it all its time again.
        self.clocks(member).spent = Duration::ZERO;
    }

    /// Withdraws each revision that is past `maxFailures`, and returns its unproven clusters to what they had.
    pub fn withdraw_failed_revisions(&mut self) {
        let allowed = self.state.policy.max_failures.of(self.selected);
        for revision in &mut self.state.revisions {
            if revision.failures.len() > allowed
                && revision.completed_at.is_none()
                && revision.withdrawal.is_none()
            {
                let cause = revision.failures.values().next().expect("there are some");
                let note = format!(
                    "it failed in {}: {cause}",
                    some_of(revision.failures.keys())
                );
                self.events
                    .push(format!("revision {} is withdrawn: {note}", revision.number));
                revision.withdrawal = Some(Act {
                    by: String::new(),
                    at: self.input.now,
                    note,
                });
            }
        }
        let rolls_back =
            self.state.policy.on_failure == OnFailure::Rollback && self.state.pause.is_none();
        for member in self.those(Selection::Selected) {
            let Some(assignment) = self
                .assignment(member)
                .filter(|it| rolls_back && it.cause.is_forward())
            else {
                continue;
            };
            let has_failed = self
                .state
                .revision(assignment.given.revision)
                .is_some_and(|it| it.withdrawal.is_some() && !it.is_undone);
            if let Some(previous) = assignment
                .previous
                .clone()
                .filter(|_| has_failed && !self.is_proven(assignment))
            {
                self.assign(member, previous, Cause::Rollback);
            }
        }
    }

    /// Whether it has been healthy for as long as its wave asks.
    fn is_proven(&self, assignment: &Assignment) -> bool {
        let is_soaking = |(number, name): &(u64, String)| {
            *number == assignment.given.revision
                && self
                    .state
                    .revision(*number)
                    .is_some_and(|it| !it.passed.contains(name))
                && self
                    .state
                    .policy
                    .waves
                    .iter()
                    .any(|it| it.name == *name && !it.soak.0.is_zero())
        };
        assignment.stage == Stage::Healthy && !assignment.wave.as_ref().is_some_and(is_soaking)
    }
}
