//! The promises of a rollout, checked against every decision that a hub stores.
//!
//! These checks share no code with the planner, and keep their own account of time and approvals.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{
    member::{Access, Cluster, Report},
    plan::{Change, Plan},
    spec::{OnFailure, OnRemoval},
    state::{Assignment, Cause, Gate, Identity, Stage, State},
    template::Templates,
    view::{Phase, WaveState},
};

/// A broken rule's name, and how it was broken.
pub type Violation = (&'static str, String);

macro_rules! rule {
    ($name:literal, $holds:expr, $($detail:tt)*) => {
        if !$holds {
            return Err(($name, format!($($detail)*)));
        }
    };
}

/// What one hub has been shown, plan after plan.
#[derive(Default)]
pub struct Witness {
    last_plan: Option<Timestamp>,
    /// Since when each cluster has been ready with this revision, without a break.
    ready: BTreeMap<Identity, (u64, Timestamp)>,
    /// For how long each has been in sight and not paused, since it was given something or was ready.
    waited: BTreeMap<Identity, SignedDuration>,
}

/// What has happened so far, whichever hub did it.
#[derive(Default)]
pub struct History {
    pub approvals: Vec<(u64, Gate)>,
    pub approved_removals: BTreeSet<Identity>,
    unasked_removals: BTreeSet<Identity>,
    /// The situations that have come up, so that a schedule that misses one fails.
    pub met: BTreeSet<&'static str>,
}

/// One plan, with what it went by.
pub struct Decision<'a> {
    pub before: &'a State,
    pub after: &'a State,
    pub plan: &'a Plan,
    pub clusters: &'a [Cluster],
    pub templates: &'a Templates,
    pub is_deleted: bool,
    pub now: Timestamp,
}

fn is_in_sight(cluster: &Cluster) -> bool {
    let report = cluster.set.as_ref().map(|it| &it.report);
    cluster.access == Access::Open
        && cluster.labels.is_ok()
        && !matches!(report, Some(Report::Unknown(_) | Report::Paused(_)))
}

fn ready_revision(cluster: &Cluster) -> Option<u64> {
    let set = cluster
        .set
        .as_ref()
        .filter(|it| is_in_sight(cluster) && it.report == Report::Ready)?;
    Some(set.metadata.stamp.as_ref()?.revision)
}

fn assignment<'a>(state: &'a State, cluster: &Cluster) -> Option<&'a Assignment> {
    state.clusters.get(cluster.identity.as_ref()?)
}

fn label<'a>(cluster: &'a Cluster, key: &str) -> Option<&'a str> {
    cluster.labels.as_ref().ok()?.get(key).map(String::as_str)
}

impl Witness {
    /// Every plan counts here, also one that is not stored.
    pub fn see(&mut self, state: &State, clusters: &[Cluster], now: Timestamp) {
        let elapsed = self
            .last_plan
            .replace(now)
            .map(|it| now.duration_since(it))
            .unwrap_or_default();
        let earlier = std::mem::take(&mut self.ready);
        for (identity, cluster) in clusters
            .iter()
            .filter_map(|it| Some((it.identity.clone()?, it)))
        {
            if let Some(revision) = ready_revision(cluster).filter(|_| state.pause.is_none()) {
                let since = earlier
                    .get(&identity)
                    .filter(|it| it.0 == revision)
                    .map_or(now, |it| it.1);
                self.ready.insert(identity.clone(), (revision, since));
            }
            if is_in_sight(cluster) && state.pause.is_none() {
                *self.waited.entry(identity).or_default() += elapsed;
            }
        }
    }
}

impl<'a> Decision<'a> {
    pub fn check(&self, witness: &mut Witness, history: &mut History) -> Result<(), Violation> {
        self.check_layout()?;
        self.check_passed_waves(witness, history)?;
        for cluster in self.clusters {
            let Some(after) = assignment(self.after, cluster) else {
                continue;
            };
            let before = assignment(self.before, cluster);
            // A set that was forgotten and is found again is given nothing.
            if before.is_none_or(|it| it.given != after.given)
                && after.stage == Stage::UnderWay
                && after.over.is_some()
            {
                self.check_assignment(cluster, before, after, history)?;
                witness
                    .waited
                    .retain(|it, _| Some(it) != cluster.identity.as_ref());
            } else if matches!(after.stage, Stage::Failed(_))
                && before.is_some_and(|it| it.stage != after.stage)
            {
                self.check_failure(cluster, witness, history)?;
            }
        }
        self.check_pace()?;
        self.check_withdrawal(history)?;
        self.check_removals(history)
    }

    fn is_selected(&self, cluster: &Cluster) -> bool {
        !self.is_deleted
            && cluster
                .labels
                .as_ref()
                .is_ok_and(|it| self.after.policy.clusters.matches(it))
    }

    fn selected(&self) -> impl Iterator<Item = &'a Cluster> {
        self.clusters.iter().filter(|it| self.is_selected(it))
    }

    fn wave(&self, index: usize) -> Vec<&'a Cluster> {
        let names = &self.plan.view.waves[index].clusters;
        self.clusters
            .iter()
            .filter(|it| names.iter().any(|shown| shown.name == it.name))
            .collect()
    }

    fn wave_of(&self, cluster: &Cluster) -> Option<usize> {
        self.plan
            .view
            .waves
            .iter()
            .position(|wave| wave.clusters.iter().any(|it| it.name == cluster.name))
    }

    fn check_layout(&self) -> Result<(), Violation> {
        rule!(
            "waves",
            self.plan.view.selected().count() == self.selected().count(),
            "the waves do not have each selected cluster once"
        );
        for cluster in self.selected() {
            let labels = cluster.labels.as_ref().unwrap();
            let (waves, index) = (&self.after.policy.waves, self.wave_of(cluster).unwrap());
            let matches =
                |it: &crate::spec::Wave| it.clusters.as_ref().is_none_or(|it| it.matches(labels));
            let is_first = matches(&waves[index])
                && waves[..index]
                    .iter()
                    .all(|it| it.limit.is_some() || !matches(it));
            rule!(
                "waves",
                is_first,
                "{} is not in the first wave that takes it",
                cluster.name
            );
        }
        Ok(())
    }

    fn check_passed_waves(
        &self,
        witness: &Witness,
        history: &mut History,
    ) -> Result<(), Violation> {
        let (latest, policy) = (self.after.latest(), &self.after.policy);
        let is_new = |name: &String| {
            latest.passed.contains(name) && !self.before.latest().passed.contains(name)
        };
        for (index, wave) in policy
            .waves
            .iter()
            .enumerate()
            .filter(|(_, it)| is_new(&it.name))
        {
            let (mut proven, mut skipped, mut failed) = (0, 0, 0);
            for cluster in self.wave(index) {
                let ready = cluster
                    .identity
                    .as_ref()
                    .and_then(|it| witness.ready.get(it))
                    .filter(|it| it.0 == latest.number);
                let given =
                    assignment(self.after, cluster).filter(|it| it.given.revision == latest.number);
                let lacks_value = label(cluster, "size").is_none();
                let is_going = cluster
                    .set
                    .as_ref()
                    .is_some_and(|it| it.metadata.is_terminating);
                match ready {
                    _ if given.is_some_and(|it| matches!(it.stage, Stage::Failed(_))) => {
                        failed += 1;
                    }
                    _ if is_going => skipped += 1,
                    Some((_, since)) => {
                        rule!(
                            "soak",
                            *since + wave.soak.0 <= self.now,
                            "{} has been ready only since {since}",
                            cluster.name
                        );
                        let is_fresh = wave.soak.0.is_zero()
                            || cluster.confirmed_at >= Some(*since + wave.soak.0);
                        rule!(
                            "soak",
                            is_fresh,
                            "{} has not been asked since the end of the soak",
                            cluster.name
                        );
                        proven += 1;
                    }
                    None => {
                        rule!(
                            "healthy",
                            !is_in_sight(cluster) || lacks_value,
                            "wave {} has passed without {}",
                            wave.name,
                            cluster.name
                        );
                        skipped += 1;
                    }
                }
            }
            let unsure = self.clusters.iter().filter(|it| it.labels.is_err()).count();
            rule!(
                "unreachable",
                proven > 0,
                "wave {} has passed with no proven cluster",
                wave.name
            );
            rule!(
                "unreachable",
                skipped
                    <= policy
                        .max_unreachable
                        .of(proven + skipped + failed + unsure),
                "wave {} has skipped {skipped}",
                wave.name
            );
            rule!(
                "failure",
                failed <= policy.max_failures.of(self.selected().count()),
                "wave {} has passed with {failed} failures",
                wave.name
            );
            history.met.extend(
                [
                    (skipped > 0, "a skipped cluster"),
                    (failed > 0, "a tolerated failure"),
                ]
                .into_iter()
                .filter_map(|(is_so, it)| is_so.then_some(it)),
            );
        }
        Ok(())
    }

    fn check_assignment(
        &self,
        cluster: &Cluster,
        before: Option<&Assignment>,
        after: &Assignment,
        history: &mut History,
    ) -> Result<(), Violation> {
        let (name, number) = (&cluster.name, after.given.revision);
        rule!(
            "removal",
            self.is_selected(cluster),
            "{name} is not selected, and gets revision {number}"
        );
        history.met.insert(match after.cause {
            Cause::Wave => "a wave",
            Cause::CatchUp => "a catch-up",
            Cause::Relabel => "a relabel",
            Cause::Rollback => "a rollback",
            Cause::Undo => "an undo",
        });
        if after.cause == Cause::Rollback {
            return self.check_rollback(cluster, before.unwrap(), after);
        }
        let (revision, index) = (
            self.after.revision(number).unwrap(),
            self.wave_of(cluster).unwrap(),
        );
        rule!(
            "pause",
            self.after.pause.is_none(),
            "{name} gets revision {number}"
        );
        rule!(
            "withdrawn",
            revision.withdrawal.is_none(),
            "{name} gets revision {number}"
        );
        rule!(
            "unreachable",
            is_in_sight(cluster),
            "{name} gets revision {number}"
        );
        if after.cause == Cause::Undo {
            return self.check_undo(cluster, number, index);
        }
        if let Some(before) = before.filter(|it| it.given.revision == number) {
            rule!(
                "rename",
                before.given.labels.get("size") != after.given.labels.get("size"),
                "{name} is installed again"
            );
            return Ok(());
        }
        rule!(
            "join",
            cluster.stamp().is_none() || before.is_none_or(|it| it.given.revision < number),
            "{name} goes back to revision {number}"
        );
        self.check_drops(cluster, before, number, history)?;
        let waves = &self.after.policy.waves;
        if !revision.passed.contains(&waves[index].name) && self.after.undo != Some(number) {
            rule!(
                "waves",
                number == self.after.latest().number,
                "{name} gets revision {number}, which its wave has not passed"
            );
            for (earlier, wave) in waves.iter().enumerate().take(index + 1) {
                let is_empty = self.wave(earlier).is_empty();
                rule!(
                    "waves",
                    earlier == index || is_empty || revision.passed.contains(&wave.name),
                    "{name} comes before wave {}",
                    wave.name
                );
                let is_approved = history
                    .approvals
                    .contains(&(number, Gate::Wave(wave.name.clone())));
                let is_moot = revision.passed.contains(&wave.name)
                    || (is_empty && revision.completed_at.is_some());
                rule!(
                    "approval",
                    !wave.approval || is_approved || is_moot,
                    "{name} gets revision {number} before wave {} is approved",
                    wave.name
                );
            }
        }
        if !self.before.revision(number).unwrap().has_started {
            for other in self.selected().filter(|it| {
                is_in_sight(it) && it.set.as_ref().is_none_or(|it| !it.metadata.is_terminating)
            }) {
                let rendering =
                    self.templates[&revision.digest].render(other.labels.as_ref().unwrap());
                rule!(
                    "substitution",
                    rendering.is_ok(),
                    "revision {number} starts, though {} lacks a value",
                    other.name
                );
            }
        }
        Ok(())
    }

    fn check_drops(
        &self,
        cluster: &Cluster,
        before: Option<&Assignment>,
        number: u64,
        history: &mut History,
    ) -> Result<(), Violation> {
        let has_instance = |number| {
            self.templates[&self.after.revision(number).unwrap().digest]
                .content
                .declared
                .resources
                .len()
                > 1
        };
        if let Some(from) = before
            .map(|it| it.given.revision)
            .filter(|it| has_instance(*it) && !has_instance(number))
        {
            let is_approved = history
                .approvals
                .iter()
                .any(|(revision, gate)| *revision > from && matches!(gate, Gate::Drops(_)));
            rule!(
                "drops",
                is_approved,
                "{} loses its instance with revision {number}",
                cluster.name
            );
            history.met.insert("a drop");
        }
        Ok(())
    }

    fn check_rollback(
        &self,
        cluster: &Cluster,
        before: &Assignment,
        after: &Assignment,
    ) -> Result<(), Violation> {
        let (name, from) = (
            &cluster.name,
            self.after.revision(before.given.revision).unwrap(),
        );
        rule!(
            "failure",
            before.previous.as_ref() == Some(&after.given),
            "{name} does not return to what it had"
        );
        // What has never reached a cluster may be taken back at any time.
        let has_landed = cluster.access != Access::Open
            || cluster.stamp().is_some_and(|it| it.serial == before.serial);
        if has_landed {
            rule!(
                "failure",
                self.after.policy.on_failure == OnFailure::Rollback,
                "{name} rolls back, though the rollout is to halt"
            );
            rule!(
                "failure",
                from.withdrawal.is_some() && from.completed_at.is_none(),
                "{name} rolls back from revision {}",
                from.number
            );
            let has_passed = before
                .wave
                .as_ref()
                .is_some_and(|(number, wave)| *number == from.number && from.passed.contains(wave));
            rule!(
                "failure",
                !(has_passed && before.stage == Stage::Healthy),
                "{name} was proven, and rolls back"
            );
        }
        Ok(())
    }

    fn check_undo(&self, cluster: &Cluster, number: u64, index: usize) -> Result<(), Violation> {
        let later = (index + 1..self.plan.view.waves.len()).flat_map(|it| self.wave(it));
        for other in later.filter(|it| {
            self.after.undo.is_some() && is_in_sight(it) && label(it, "size").is_some()
        }) {
            let is_going = other
                .set
                .as_ref()
                .is_some_and(|it| it.metadata.is_terminating);
            let is_behind = assignment(self.after, other).is_some_and(|it| {
                it.given.revision > number
                    || (it.cause == Cause::Undo && it.stage == Stage::UnderWay)
            });
            rule!(
                "undo",
                !is_behind || is_going,
                "{} returns before {}",
                cluster.name,
                other.name
            );
        }
        Ok(())
    }

    fn check_failure(
        &self,
        cluster: &Cluster,
        witness: &Witness,
        history: &mut History,
    ) -> Result<(), Violation> {
        let (name, policy) = (&cluster.name, &self.after.policy);
        rule!(
            "healthy",
            is_in_sight(cluster) && self.after.pause.is_none(),
            "{name} fails while it is unknown or paused"
        );
        let before = assignment(self.before, cluster).unwrap();
        let soaks = before.wave.as_ref().is_some_and(|(_, wave)| {
            policy
                .waves
                .iter()
                .any(|it| it.name == *wave && !it.soak.0.is_zero())
        });
        let is_unhealthy = cluster
            .set
            .as_ref()
            .is_some_and(|it| matches!(it.report, Report::Unhealthy(_)));
        if before.stage == Stage::Healthy && soaks && is_unhealthy {
            history.met.insert("a failure in the soak");
            return Ok(());
        }
        let waited = witness.waited[cluster.identity.as_ref().unwrap()];
        rule!(
            "healthy",
            waited.unsigned_abs() >= policy.timeout.0,
            "{name} fails after {waited}"
        );
        history.met.insert("a timeout");
        Ok(())
    }

    fn check_pace(&self) -> Result<(), Violation> {
        let is_changing = |it: &Assignment| {
            let is_superseded =
                it.cause == Cause::Wave && it.given.revision != self.after.latest().number;
            it.stage == Stage::UnderWay && it.cause != Cause::Rollback && !is_superseded
        };
        let changing = |state: &'a State| {
            let present = self.selected().filter(|it| {
                is_in_sight(it) && it.set.as_ref().is_none_or(|it| !it.metadata.is_terminating)
            });
            present.filter(move |it| assignment(state, it).is_some_and(is_changing))
        };
        let is_given = |it: &&Cluster| {
            assignment(self.before, it).is_none_or(|before| {
                before.stage != Stage::UnderWay
                    && Some(&before.given) != assignment(self.after, it).map(|it| &it.given)
            })
        };
        let (started, count) = (
            changing(self.after)
                .filter(is_given)
                .filter(|it| ready_revision(it).is_some() || it.set.is_none())
                .count(),
            changing(self.after).count(),
        );
        rule!(
            "pace",
            started == 0 || count <= self.after.policy.max_concurrent.of(self.selected().count()),
            "{count} clusters change at once"
        );
        Ok(())
    }

    fn check_withdrawal(&self, history: &mut History) -> Result<(), Violation> {
        let allowed = self.after.policy.max_failures.of(self.selected().count());
        for revision in &self.after.revisions {
            let (number, is_past) = (
                revision.number,
                revision.failures.len() > allowed && revision.completed_at.is_none(),
            );
            let was_withdrawn = self
                .before
                .revision(number)
                .is_some_and(|it| it.withdrawal.is_some());
            rule!(
                "failure",
                revision.withdrawal.is_some() == (was_withdrawn || is_past),
                "revision {number} has {} failures",
                revision.failures.len()
            );
        }
        let (view, latest) = (&self.plan.view, self.after.latest());
        if latest.withdrawal.is_some() && !self.is_deleted {
            rule!(
                "withdrawn",
                view.phase == Phase::Halted,
                "the phase is {:?}",
                view.phase
            );
            history.met.insert("a halt");
        }
        if view.phase == Phase::Complete {
            rule!(
                "waves",
                view.waves.iter().all(|it| it.state == WaveState::Passed),
                "it is complete before its waves"
            );
        }
        Ok(())
    }

    fn check_removals(&self, history: &mut History) -> Result<(), Violation> {
        for write in self
            .plan
            .writes
            .iter()
            .filter(|it| it.change == Change::Delete)
        {
            let cluster = self
                .clusters
                .iter()
                .find(|it| it.name == write.cluster)
                .unwrap();
            let name = &cluster.name;
            rule!(
                "removal",
                self.after.policy.on_removal == OnRemoval::Delete,
                "{name} was to keep its objects"
            );
            rule!(
                "removal",
                self.is_deleted || (cluster.labels.is_ok() && !self.is_selected(cluster)),
                "{name} is selected, or may be"
            );
            let is_only_renamed = !self.is_deleted && label(cluster, "env") != Some("none");
            rule!(
                "rename",
                !is_only_renamed || cluster.stamp().is_some_and(|it| it.cluster == *name),
                "{name} loses its objects with its name"
            );
            if !history.approved_removals.contains(&write.identity) {
                history.unasked_removals.insert(write.identity.clone());
            }
            // No run lasts an hour, and a tenth of its clusters is less than one.
            rule!(
                "removal",
                history.unasked_removals.len() <= 1,
                "{:?} go with no approval",
                history.unasked_removals
            );
            history.met.insert("a removal");
        }
        Ok(())
    }
}
