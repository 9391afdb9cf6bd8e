//! Sums a plan up, for people.

use fleetward_driver::Readiness;
use fleetward_model::{Reason, State};

use super::planner::{Plan, Planner, Selection};
use crate::member::{Access, Report};
use crate::state::{Act, Cause, Gate, Stage};
use crate::view::{self, ClusterState, Phase, View, WaveState, some_of};

impl Planner<'_> {
    pub fn into_plan(mut self) -> Plan {
        if !self.drops.is_empty() {
            self.pending
                .gates
                .insert(0, Gate::Drops(std::mem::take(&mut self.drops)));
        }
        let waves = self
            .state
            .policy
            .waves
            .iter()
            .zip(&self.waves)
            .map(|(wave, cohort)| view::Wave {
                name: wave.name.clone(),
                state: cohort.state,
                soak_ends_at: self
                    .memory
                    .soak
                    .as_ref()
                    .filter(|it| it.wave.1 == wave.name)
                    .map(|it| it.since + wave.soak.0),
                clusters: cohort
                    .members
                    .iter()
                    .map(|it| self.show(*it, self.selected_state(*it)))
                    .collect(),
            });
        let mut view = View {
            revision: self.state.latest().number,
            gates: self.pending.gates.clone(),
            waves: waves.collect(),
            others: self.others(),
            ..View::held(&Readiness::ready())
        };
        (view.phase, view.reason, view.message) = self.sum_up(&view);
        Plan {
            is_finished: self.input.is_deleted && !self.has_work,
            view,
            pending: self.pending,
            writes: self.writes,
            events: self.events,
            wake_at: self.wake_at,
        }
    }

    fn show(&self, member: usize, (state, message): (ClusterState, String)) -> view::Cluster {
        let cluster = self.members[member].cluster;
        let written = self.assignment(member).filter(|it| {
            it.over.is_none() && cluster.access != Access::Open || self.has_landed(member)
        });
        let revision = written
            .map(|it| it.given.revision)
            .or(self.own_stamp(member).map(|it| it.revision));
        view::Cluster {
            name: cluster.name.clone(),
            revision: revision.unwrap_or(0),
            state,
            message,
        }
    }

    fn selected_state(&self, member: usize) -> (ClusterState, String) {
        let (it, latest) = (&self.members[member], self.state.latest());
        if let Some(why) = it
            .absence
            .as_ref()
            .map(|it| &it.why)
            .or(it.obstacle.as_ref())
        {
            return (ClusterState::Unavailable, why.clone());
        }
        let Some(assignment) = self.assignment(member) else {
            return (ClusterState::Waiting, String::new());
        };
        let goal = self.state.undo.unwrap_or(latest.number);
        match (&assignment.stage, self.trouble(member)) {
            (Stage::Failed(cause), _) => (ClusterState::Failed, cause.clone()),
            (Stage::UnderWay, trouble) => (ClusterState::Updating, trouble.unwrap_or_default()),
            (Stage::Healthy, Some(why))
                if matches!(self.report(member), Some(Report::Pending(_))) =>
            {
                (ClusterState::Unavailable, why)
            }
            (Stage::Healthy, Some(trouble)) => (ClusterState::Unhealthy, trouble),
            _ if assignment.given.revision == goal => (ClusterState::Healthy, String::new()),
            _ if assignment.cause == Cause::Rollback && latest.withdrawal.is_some() => {
                let cause = latest.failures.get(&it.cluster.name).cloned();
                (
                    ClusterState::RolledBack,
                    cause.unwrap_or_else(|| "it had not proven the revision".into()),
                )
            }
            _ => (ClusterState::Waiting, String::new()),
        }
    }

    fn others(&self) -> Vec<view::Cluster> {
        let others = self
            .members
            .iter()
            .enumerate()
            .filter_map(|(index, member)| {
                let why = || {
                    member
                        .absence
                        .as_ref()
                        .map(|it| it.why.clone())
                        .unwrap_or_default()
                };
                let state = match member.selection {
                    Selection::Unsure => (ClusterState::Unavailable, why()),
                    Selection::Deselected if self.is_leaving(index) => {
                        (ClusterState::Removing, why())
                    }
                    Selection::Deselected if self.has_set(index) => {
                        (ClusterState::LeftBehind, String::new())
                    }
                    Selection::Deselected | Selection::Selected => return None,
                };
                Some(self.show(index, state))
            });
        let ignored = self
            .input
            .clusters
            .iter()
            .filter_map(|it| match (&it.access, &it.labels) {
                (Access::Untrusted(why), Ok(labels))
                    if self.state.policy.clusters.matches(labels) =>
                {
                    Some(view::Cluster {
                        name: it.name.clone(),
                        revision: 0,
                        state: ClusterState::Ignored,
                        message: why.clone(),
                    })
                }
                _ => None,
            });
        others.chain(ignored).collect()
    }

    fn sum_up(&self, view: &View) -> (Phase, Reason, String) {
        let (latest, hold) = (self.state.latest(), self.input.hold);
        let number = latest.number;
        let names = |clusters: &mut dyn Iterator<Item = &view::Cluster>,
                     states: &[ClusterState]| {
            some_of(
                clusters
                    .filter(|it| states.contains(&it.state))
                    .map(|it| &it.name),
            )
        };
        let selected = |states| names(&mut view.selected(), states);
        let removing = names(&mut view.others.iter(), &[ClusterState::Removing]);
        let is_live = !self.input.is_deleted;
        if let Some(why) = hold
            .filter(|it| it.state == State::Failed)
            .or(self.refusal.as_ref())
        {
            return (Phase::Halted, why.reason, why.message.clone());
        }
        if let Some(why) = hold.filter(|it| it.reason != Reason::Queued) {
            return (Phase::Progressing, why.reason, why.message.clone());
        }
        if let Some(withdrawal) = latest.withdrawal.as_ref().filter(|_| is_live) {
            let mut message = format!("revision {number} is withdrawn{}", told(withdrawal));
            if let Some(target) = self.state.undo {
                let back = view
                    .selected()
                    .filter(|it| it.revision == target && it.state == ClusterState::Healthy)
                    .count();
                message = format!(
                    "{message}; {back} of {} clusters are healthy with revision {target}",
                    self.selected
                );
            }
            message.extend(self.stall.iter().flat_map(|it| ["; ", &it.message]));
            return (Phase::Halted, Reason::Withdrawn, message);
        }
        if let Some(pause) = &self.state.pause {
            return (
                Phase::Paused,
                Reason::Paused,
                format!("paused{}", told(pause)),
            );
        }
        if let Some(gate) = view.gates.first() {
            let message = format!(
                "revision {number}: {} waits for `fleetward rollout approve {}`",
                gate.describe(),
                gate.flags()
            );
            return (Phase::AwaitingApproval, Reason::AwaitingApproval, message);
        }
        let progressing = |message| (Phase::Progressing, Reason::Progressing, message);
        let wave = view.waves.iter().find(|it| it.state != WaveState::Passed);
        match (wave, &self.stall) {
            _ if !is_live || (self.has_work && self.selected == 0) => (
                Phase::Progressing,
                Reason::Deleting,
                format!("removing its objects from {removing}"),
            ),
            _ if self.selected == 0 => (
                Phase::Progressing,
                Reason::NoClusters,
                "spec.clusters selects no cluster".into(),
            ),
            (Some(_), Some(stall)) => (Phase::Progressing, stall.reason, stall.message.clone()),
            (
                Some(view::Wave {
                    name,
                    soak_ends_at: Some(end),
                    ..
                }),
                _,
            ) => progressing(format!(
                "revision {number}: wave {name} soaks until {}",
                end.strftime("%Y-%m-%dT%H:%M:%SZ")
            )),
            (Some(wave), _) => {
                let (name, healthy, all) = (
                    &wave.name,
                    view.healthy(&wave.clusters),
                    wave.clusters.len(),
                );
                progressing(format!(
                    "revision {number}: {healthy} of {all} clusters of wave {name} are healthy"
                ))
            }
            (None, Some(stall)) => (Phase::Complete, stall.reason, stall.message.clone()),
            (None, None) => match (
                selected(&[ClusterState::Updating, ClusterState::Waiting]),
                selected(&[ClusterState::Failed]),
            ) {
                (late, _) if !late.is_empty() => {
                    progressing(format!("revision {number}: bringing {late} up to date"))
                }
                _ if self.has_work && !removing.is_empty() => {
                    progressing(format!("removing its objects from {removing}"))
                }
                // Failures that `maxFailures` allowed are part of how the revision completed.
                (_, failed)
                    if view.selected().any(|it| {
                        it.state == ClusterState::Failed && !latest.failures.contains_key(&it.name)
                    }) =>
                {
                    (
                        Phase::Complete,
                        Reason::ClustersFailed,
                        format!("revision {number} has failed in {failed}"),
                    )
                }
                _ => (
                    Phase::Complete,
                    Reason::Complete,
                    format!(
                        "revision {number} is healthy in {} of {} clusters",
                        view.healthy(view.selected()),
                        self.selected
                    ),
                ),
            },
        }
    }
}

/// Who did it and why, to follow a verb.
fn told(act: &Act) -> String {
    let by = if act.by.is_empty() {
        String::new()
    } else {
        format!(" by {}", act.by)
    };
    if act.note.is_empty() {
        by
    } else {
        format!("{by}: {}", act.note)
    }
}
