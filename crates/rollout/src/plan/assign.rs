//! Gives a cluster a revision, and keeps its set in step with what it was given.

use std::{collections::BTreeSet, time::Duration};

use fleetward_model::Backoff;

use super::planner::{Change, Planner, Selection, Write};
use crate::{
    member::{Access, Report, Stamp},
    spec::MAX_CLUSTERS,
    state::{Assignment, Cause, Gate, Given, Stage},
};

/// Something that keeps changing a set, such as a mutating webhook, must not cause a storm.
const PUT_BACK: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_mins(1));
const PUT_BACK_MEMORY: Duration = Duration::from_mins(2);
/// Stands for what a set lists, where only its digest is known.
const UNKNOWN_OBJECTS: &str = "whatever else an earlier ManifestSet of this name lists";

impl Planner<'_> {
    /// Takes in sets that this state did not write, though it or its future did: the cluster was
    /// forgotten while it was out of the fleet, or the home has been restored from a backup.
    pub fn recognize_sets(&mut self) {
        for member in 0..self.members.len() {
            let (cluster, identity) = (
                self.members[member].cluster,
                self.members[member].identity.clone(),
            );
            let (Some(stamp), Some(identity), Access::Open) =
                (self.own_stamp(member), identity, &cluster.access)
            else {
                continue;
            };
            let is_known =
                |it: &Assignment| stamp.serial <= it.serial || it.over == Some(cluster.version());
            if self.assignment(member).is_some_and(is_known)
                || self.members[member].selection != Selection::Selected
            {
                continue;
            }
            self.state.clusters.remove(&identity);
            let numbers: Vec<u64> = self.state.revisions.iter().map(|it| it.number).collect();
            let mut candidates: Vec<_> = numbers
                .into_iter()
                .map(|it| self.given(member, it))
                .collect();
            candidates.retain(|given| {
                self.render(given)
                    .is_ok_and(|it| it.variant == stamp.variant)
            });
            // Revisions may have the same content, and a later one may not have reached this cluster.
            let position = candidates
                .iter()
                .position(|it| it.revision == stamp.revision);
            let latest = self.state.latest().number;
            if let Some(given) = candidates.into_iter().nth(position.unwrap_or(0)) {
                let assignment = Assignment {
                    name: cluster.name.clone(),
                    given,
                    previous: None,
                    cause: Cause::CatchUp,
                    stage: Stage::Healthy,
                    wave: None,
                    serial: stamp.serial,
                    over: None,
                };
                self.state.ahead.remove(&identity);
                self.state.clusters.insert(identity, assignment);
            } else if stamp.revision > latest {
                self.state.ahead.entry(identity).or_insert(latest);
            }
        }
        self.forget_departed();
    }

    /// A cluster that has left the fleet may be back in a moment, so it is only forgotten when the
    /// state would otherwise grow without end: once its revision has left the history, or for room.
    fn forget_departed(&mut self) {
        let present: BTreeSet<_> = self
            .members
            .iter()
            .filter_map(|it| it.identity.as_ref())
            .collect();
        let is_crowded = self.state.clusters.len() > MAX_CLUSTERS;
        let oldest = self.state.oldest_in_history();
        let is_kept = |it: &Assignment| !is_crowded && it.given.revision >= oldest;
        self.state
            .clusters
            .retain(|identity, it| is_kept(it) || present.contains(identity));
    }

    /// Counts the clusters that have one of the places of `maxConcurrent`.
    pub fn count_places(&mut self) {
        let members = 0..self.members.len();
        self.changing = members.filter(|it| self.holds_place(*it)).count();
    }

    /// One that a superseded revision has broken must not keep the next, which may mend it, from starting.
    pub fn holds_place(&self, member: usize) -> bool {
        let is_superseded = |it: &Assignment| {
            it.cause == Cause::Wave && it.given.revision != self.state.latest().number
        };
        self.members[member].selection == Selection::Selected
            && !self.is_skipped(member)
            && self
                .assignment(member)
                .is_some_and(|it| it.stage == Stage::UnderWay && !is_superseded(it))
    }

    /// Gives the member `given`, if it is there, a place is free and it would lose nothing without an
    /// approval. Returns whether it did.
    pub fn try_to_assign(&mut self, member: usize, given: Given, cause: Cause) -> bool {
        if self.members[member].absence.is_some() {
            return false;
        }
        if let Err(invalid) = self.render(&given) {
            self.members[member].obstacle = Some(invalid.to_string());
            return false;
        }
        self.has_work = true;
        // An undo needs nothing of the spec, which may be the very trouble.
        let is_open = self.is_open() || (cause == Cause::Undo && self.state.pause.is_none());
        let changing = self.changing + usize::from(!self.holds_place(member));
        let has_room = changing <= self.state.policy.max_concurrent.of(self.selected);
        // Rollbacks take places beyond the limit, and must not keep out a revision that may mend them.
        let has_place = has_room || (changing == self.changing && cause == Cause::Wave);
        if (cause.is_forward() && self.awaits_drops(member, &given)) || !is_open || !has_place {
            return false;
        }
        self.changing = changing;
        self.assign(member, given, cause);
        true
    }

    /// Whether `next` drops objects from the member that nobody has approved. They join the gate.
    pub fn awaits_drops(&mut self, member: usize, next: &Given) -> bool {
        let Ok(after) = self.render(next) else {
            return false;
        };
        let earlier = self.assignment(member).map(|it| it.given.clone());
        let before = earlier.as_ref().and_then(|it| self.render(it).ok());
        let mut dropped = match (before, self.members[member].cluster.stamp()) {
            (Some(before), _) => before.inventory.dropped_by(&after.inventory),
            (None, Some(stamp)) if stamp.inventory != after.inventory.digest() => {
                [UNKNOWN_OBJECTS.into()].into()
            }
            (None, _) => return false,
        };
        let latest = self.state.latest().number;
        let first = earlier.map_or(latest, |it| latest.min(it.revision + 1));
        for approval in self
            .state
            .revisions
            .iter()
            .filter(|it| it.number >= first)
            .flat_map(|it| &it.approvals)
        {
            if let Gate::Drops(approved) = &approval.gate {
                dropped.retain(|it| !approved.contains(it));
            }
        }
        let is_waiting = !dropped.is_empty();
        self.drops.append(&mut dropped);
        is_waiting
    }

    pub fn assign(&mut self, member: usize, given: Given, cause: Cause) {
        let (cluster, Some(identity)) = (
            self.members[member].cluster,
            self.members[member].identity.clone(),
        ) else {
            return;
        };
        let earlier = self.state.clusters.remove(&identity);
        let previous = earlier
            .clone()
            .filter(|_| cause.is_forward())
            .and_then(|it| match it.stage {
                Stage::Healthy => Some(it.given),
                _ if !it.cause.is_forward() => Some(it.given),
                Stage::UnderWay => it.previous.or(Some(it.given)),
                Stage::Failed(_) => it.previous,
            });
        self.events.push(format!(
            "{} gets revision {} ({cause:?})",
            cluster.name, given.revision
        ));
        let assignment = Assignment {
            name: cluster.name.clone(),
            given,
            previous,
            cause,
            stage: Stage::UnderWay,
            serial: earlier.as_ref().map_or(0, |it| it.serial),
            wave: earlier.and_then(|it| it.wave),
            over: None,
        };
        self.state.ahead.remove(&identity);
        self.state.clusters.insert(identity, assignment);
        self.rewrite(member);
        let clocks = self.clocks(member);
        (clocks.spent, clocks.is_running) = (Duration::ZERO, false);
    }

    /// Decides on a write over the set as it is now. Its new serial refuses every earlier write.
    pub fn rewrite(&mut self, member: usize) {
        let (cluster, stamped) = (
            self.members[member].cluster,
            self.own_stamp(member).map_or(0, |it| it.serial),
        );
        if let Some(assignment) = self.assignment_mut(member) {
            assignment.serial = assignment.serial.max(stamped).wrapping_add(1);
            (assignment.over, assignment.name) = (Some(cluster.version()), cluster.name.clone());
        }
    }

    /// Sends the writes that have been decided on, and puts back what others have changed.
    pub fn bring_sets_into_step(&mut self) {
        for member in self.those(Selection::Selected) {
            let cluster = self.members[member].cluster;
            let report = cluster.set.as_ref().map(|it| &it.report);
            let is_going = cluster
                .set
                .as_ref()
                .is_some_and(|it| it.metadata.is_terminating);
            let (Some(over), Access::Open, false) = (
                self.assignment(member).map(|it| it.over),
                &cluster.access,
                is_going,
            ) else {
                continue;
            };
            let is_named = cluster.stamp().is_some_and(|it| it.cluster == cluster.name);
            if self.has_landed(member) && is_named && report != Some(&Report::Edited) {
                let assignment = self.assignment_mut(member).expect("it has landed");
                assignment.over = None;
                if let Some(Report::AwaitingSource(_)) = report {
                    let given = assignment.given.clone();
                    self.write(member, Change::Supply(given));
                }
            } else if over == Some(cluster.version()) {
                self.put(member);
            } else if (over.is_some() || !matches!(report, Some(Report::Paused(_))))
                && self.may_put_back(member)
            {
                self.events.push(format!(
                    "the ManifestSet in {} is written again",
                    cluster.name
                ));
                self.rewrite(member);
                self.put(member);
            }
        }
    }

    fn may_put_back(&mut self, member: usize) -> bool {
        let now = self.input.now;
        let earlier = self
            .clocks(member)
            .put_back
            .filter(|(_, next)| now < *next + PUT_BACK_MEMORY);
        let (count, next) = earlier.unwrap_or((0, now));
        if now < next {
            self.wake_by(next);
            return false;
        }
        self.clocks(member).put_back = Some((count + 1, now + PUT_BACK.delay(count + 1, 0.0)));
        true
    }

    fn put(&mut self, member: usize) {
        let Assignment {
            given,
            serial,
            name,
            ..
        } = self.assignment(member).expect("it is assigned").clone();
        match self.render(&given) {
            Ok(rendering) => {
                let stamp = Stamp {
                    format: Stamp::FORMAT,
                    lineage: self.state.lineage.clone(),
                    serial,
                    revision: given.revision,
                    cluster: name,
                    variant: rendering.variant.clone(),
                    inventory: rendering.inventory.digest(),
                    seal: String::new(),
                };
                self.write(member, Change::Put(given, stamp));
            }
            Err(invalid) => self.members[member].obstacle = Some(invalid.to_string()),
        }
    }

    pub fn write(&mut self, member: usize, change: Change) {
        let cluster = self.members[member].cluster;
        let write = |identity| Write {
            cluster: cluster.name.clone(),
            identity,
            over: cluster.version(),
            change,
        };
        self.writes.extend(cluster.identity.clone().map(write));
    }
}
