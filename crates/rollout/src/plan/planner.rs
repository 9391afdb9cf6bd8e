//! What the planner is given and gives back, and what its steps share.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fleetward_driver::{Invalid, Readiness};
use fleetward_model::{ClusterName, labels::Labels};
use jiff::Timestamp;

use super::memory::{Clocks, Memory, Rendered};
use crate::{
    member::{Access, Cluster, Stamp},
    state::{Assignment, Given, Identity, State, Version},
    steer::Pending,
    template::{Template, Templates},
    view::{View, WaveState},
};

/// All that a plan goes by, besides the state.
pub struct Input<'a> {
    /// The fleet, in the order of the names.
    pub clusters: &'a [Cluster],
    pub templates: &'a Templates,
    /// Why the spec as it is now is not in the state. Nothing new starts meanwhile.
    pub hold: Option<&'a Readiness>,
    pub is_deleted: bool,
    pub now: Timestamp,
}

pub struct Plan {
    pub view: View,
    pub pending: Pending,
    pub writes: Vec<Write>,
    /// The clusters whose workers are to be asked afresh how they are doing.
    pub inquiries: Vec<ClusterName>,
    /// What the new state makes true, for logs and traces.
    pub events: Vec<String>,
    /// When to plan again, even if nothing is reported.
    pub wake_at: Option<Timestamp>,
    /// The rollout is deleted, and nothing is left to do for it.
    pub is_finished: bool,
}

/// A write to one cluster's set.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub cluster: ClusterName,
    pub identity: Identity,
    /// Its precondition.
    pub over: Version,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The set and its Secrets are to be as this has them. The stamp lacks its seal.
    Put(Given, Stamp),
    /// Only its Secrets are: the set says that one is missing.
    Supply(Given),
    /// It is to go, with its objects.
    Delete,
}

/// A cluster, with what this plan has found out about it.
pub(super) struct Member<'a> {
    pub cluster: &'a Cluster,
    pub identity: Option<Identity>,
    pub selection: Selection,
    pub absence: Option<Absence>,
    /// Why it cannot be given what is due, though it is there.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selection {
    Selected,
    Deselected,
    /// Its labels are not known.
    Unsure,
}

/// Why a cluster takes no part for now.
pub(super) struct Absence {
    pub why: String,
    /// Nothing can be seen of it, so what it was given may be the cause.
    pub is_unseen: bool,
    /// It has lasted too long to be a handover, so the rollout goes on without the cluster.
    pub is_skipped: bool,
}

/// One wave of this plan.
pub(super) struct Cohort {
    /// Indexes of members, in the order in which they are to be taken.
    pub members: Vec<usize>,
    pub state: WaveState,
}

pub(super) struct Planner<'a> {
    pub input: &'a Input<'a>,
    pub state: &'a mut State,
    pub memory: &'a mut Memory,
    pub members: Vec<Member<'a>>,
    /// How many of them are selected.
    pub selected: usize,
    /// One for each wave of the policy.
    pub waves: Vec<Cohort>,
    /// The time since the last plan, as far as it counts.
    pub elapsed: Duration,
    /// How many clusters count towards `maxConcurrent`.
    pub changing: usize,
    /// Why the latest revision cannot start.
    pub refusal: Option<Readiness>,
    /// What keeps it from going on by itself.
    pub stall: Option<Readiness>,
    /// Whether a cluster that is there has yet to get what is due, or to be removed.
    pub has_work: bool,
    pub drops: BTreeSet<String>,
    pub pending: Pending,
    pub writes: Vec<Write>,
    pub inquiries: Vec<ClusterName>,
    pub events: Vec<String>,
    pub wake_at: Option<Timestamp>,
}

impl<'a> Planner<'a> {
    pub fn new(input: &'a Input<'a>, state: &'a mut State, memory: &'a mut Memory) -> Self {
        memory.trim(input.clusters);
        let members = members(input, state);
        Self {
            selected: members
                .iter()
                .filter(|it| it.selection == Selection::Selected)
                .count(),
            elapsed: memory.advance_to(input.now),
            input,
            state,
            memory,
            members,
            waves: Vec::new(),
            changing: 0,
            refusal: None,
            stall: None,
            has_work: false,
            drops: BTreeSet::new(),
            pending: Pending::default(),
            writes: Vec::new(),
            inquiries: Vec::new(),
            events: Vec::new(),
            wake_at: None,
        }
    }

    /// The indexes of the members with this `selection`.
    pub fn those(&self, selection: Selection) -> Vec<usize> {
        (0..self.members.len())
            .filter(|it| self.members[*it].selection == selection)
            .collect()
    }

    pub fn assignment(&self, member: usize) -> Option<&Assignment> {
        self.state
            .clusters
            .get(self.members[member].identity.as_ref()?)
    }

    pub fn assignment_mut(&mut self, member: usize) -> Option<&mut Assignment> {
        self.state
            .clusters
            .get_mut(self.members[member].identity.as_ref()?)
    }

    pub fn revision_of(&self, member: usize) -> Option<u64> {
        Some(self.assignment(member)?.given.revision)
    }

    /// Whether its set has the stamp of its assignment.
    pub fn has_landed(&self, member: usize) -> bool {
        let both = self.own_stamp(member).zip(self.assignment(member));
        both.is_some_and(|(stamp, assignment)| stamp.serial == assignment.serial)
    }

    /// The stamp of its set, unless that is from an earlier rollout of the same name.
    pub fn own_stamp(&self, member: usize) -> Option<&'a Stamp> {
        self.members[member]
            .cluster
            .stamp()
            .filter(|it| it.lineage == self.state.lineage)
    }

    pub fn is_skipped(&self, member: usize) -> bool {
        self.members[member]
            .absence
            .as_ref()
            .is_some_and(|it| it.is_skipped)
    }

    pub fn labels(&self, member: usize) -> &'a Labels {
        static NONE: Labels = Labels::new();
        self.members[member]
            .cluster
            .labels
            .as_deref()
            .unwrap_or(&NONE)
    }

    pub fn template(&self, revision: u64) -> Option<&'a Arc<Template>> {
        self.input
            .templates
            .get(&self.state.revision(revision)?.digest)
    }

    /// What `revision` would give the member now.
    pub fn given(&self, member: usize, revision: u64) -> Given {
        let labels = self
            .template(revision)
            .map(|it| it.relevant(self.labels(member)));
        Given {
            revision,
            labels: labels.unwrap_or_default().into(),
        }
    }

    pub fn render(&mut self, given: &Given) -> Rendered {
        self.memory.render(self.state, self.input.templates, given)
    }

    pub fn clocks(&mut self, member: usize) -> &mut Clocks {
        self.memory
            .clocks
            .entry(self.members[member].cluster.name.clone())
            .or_default()
    }

    /// Whether anything new may start.
    pub fn is_open(&self) -> bool {
        self.input.hold.is_none() && self.state.pause.is_none()
    }

    /// Keeps the latest revision from starting, unless it has, because `field` has `problem`.
    pub fn refuse(&mut self, field: &str, problem: &str) {
        if !self.state.latest().has_started {
            self.refusal
                .get_or_insert_with(|| Invalid::new(field, problem).into());
        }
    }

    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

fn members<'a>(input: &Input<'a>, state: &State) -> Vec<Member<'a>> {
    let trusted = input
        .clusters
        .iter()
        .filter(|it| !matches!(it.access, Access::Untrusted(_)));
    let mut by_name = HashMap::new();
    if trusted.clone().any(|it| it.identity.is_none()) {
        let known: HashSet<_> = trusted
            .clone()
            .filter_map(|it| it.identity.as_ref())
            .collect();
        let unclaimed = state
            .clusters
            .iter()
            .filter(|(identity, _)| !known.contains(identity));
        by_name.extend(unclaimed.map(|(identity, it)| (&it.name, identity)));
    }
    let member = |cluster: &'a Cluster| Member {
        cluster,
        identity: cluster
            .identity
            .as_ref()
            .or(by_name.get(&cluster.name).copied())
            .cloned(),
        selection: match &cluster.labels {
            _ if input.is_deleted => Selection::Deselected,
            Ok(labels) if state.policy.clusters.matches(labels) => Selection::Selected,
            Ok(_) => Selection::Deselected,
            Err(_) => Selection::Unsure,
        },
        absence: None,
        obstacle: None,
    };
    trusted.map(member).collect()
}
