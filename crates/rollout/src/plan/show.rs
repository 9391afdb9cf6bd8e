//! Shows how each wave and each cluster stands after a plan.

use fleetward_driver::Readiness;

use super::planner::{Plan, Planner, Selection};
use crate::{
    member::{Access, Report},
    state::{Cause, Gate, Stage},
    view::{self, ClusterState, Phase, View},
};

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
        if view.phase == Phase::Complete {
            self.memory.drop_idle_clocks();
        }
        Plan {
            is_finished: self.input.is_deleted && !self.has_work,
            view,
            pending: self.pending,
            writes: self.writes,
            inquiries: self.inquiries,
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
}
