//! How a rollout stands, as people are shown it.

use fleetward_driver::Readiness;
use fleetward_model::{ClusterName, Reason, State};
use jiff::Timestamp;
use strum::{IntoStaticStr, VariantArray};

use crate::state::Gate;

/// How many names a message gives.
const NAMED: usize = 5;

/// One rollout, at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// Sums it up.
    pub phase: Phase,
    /// The cause of the phase.
    pub reason: Reason,
    /// The same, for people.
    pub message: String,
    /// The revision that the spec stands for. 0 before the first.
    pub revision: u64,
    /// What waits for an approval.
    pub gates: Vec<Gate>,
    /// In their order.
    pub waves: Vec<Wave>,
    /// The clusters that are in no wave, and yet have the set or match the selector.
    pub others: Vec<Cluster>,
}

/// `status.phase`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum Phase {
    /// It goes on by itself.
    Progressing,
    /// It goes on once someone approves.
    AwaitingApproval,
    /// It goes on once someone resumes it.
    Paused,
    /// It goes on with a new revision, or a retry.
    Halted,
    /// Every wave has passed.
    Complete,
}

/// One wave.
#[derive(Clone, Debug, PartialEq)]
pub struct Wave {
    /// Its name.
    pub name: String,
    /// How far it has come with the revision.
    pub state: WaveState,
    /// When its soak ends, while it soaks.
    pub soak_ends_at: Option<Timestamp>,
    /// In the order of their names.
    pub clusters: Vec<Cluster>,
}

/// How far a wave has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum WaveState {
    /// Its turn has not come.
    Waiting,
    /// It starts once someone approves.
    AwaitingApproval,
    /// Its clusters are being changed.
    Active,
    /// They are healthy, and have to stay so.
    Soaking,
    /// It is done, or has no cluster.
    Passed,
    /// The rollout has halted in it.
    Stopped,
}

/// One cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// Its name.
    pub name: ClusterName,
    /// The revision that its set has, as far as is known. 0 for none.
    pub revision: u64,
    /// How it is doing.
    pub state: ClusterState,
    /// What it waits for, or what is wrong.
    pub message: String,
}

/// How a cluster is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum ClusterState {
    /// Its turn has not come. It keeps what it has.
    Waiting,
    /// It has been given a revision, and is not healthy with it yet.
    Updating,
    /// It has the revision that it should end with, and is healthy.
    Healthy,
    /// It was healthy with its revision, and is not now.
    Unhealthy,
    /// It was not healthy in time, or turned unhealthy in the soak.
    Failed,
    /// It has returned to what it had, and is healthy.
    RolledBack,
    /// It is unreachable or paused, or cannot be given the revision.
    Unavailable,
    /// It is deselected, and its objects are to go.
    Removing,
    /// It is deselected, and keeps what it had.
    LeftBehind,
    /// It matches the selector, but its Secret is not trusted.
    Ignored,
}

impl View {
    /// A rollout that has no revision, because of `why`.
    pub(crate) fn held(why: &Readiness) -> Self {
        Self {
            phase: if why.state == State::Failed {
                Phase::Halted
            } else {
                Phase::Progressing
            },
            reason: why.reason,
            message: why.message.clone(),
            revision: 0,
            gates: Vec::new(),
            waves: Vec::new(),
            others: Vec::new(),
        }
    }

    /// The clusters of every wave.
    pub fn selected(&self) -> impl Iterator<Item = &Cluster> {
        self.waves.iter().flat_map(|it| &it.clusters)
    }

    /// How many of `clusters` have the latest revision, and are healthy.
    pub fn healthy<'a>(&self, clusters: impl IntoIterator<Item = &'a Cluster>) -> usize {
        let is_done =
            |it: &&Cluster| it.state == ClusterState::Healthy && it.revision == self.revision;
        clusters.into_iter().filter(is_done).count()
    }
}

impl Gate {
    /// What is to be approved, for people.
    pub fn describe(&self) -> String {
        match self {
            Self::Wave(name) => format!("wave {name}"),
            Self::Drops(objects) => format!("the deletion of {}", some_of(objects)),
            Self::Removal(1) => "the removal from 1 cluster".into(),
            Self::Removal(count) => format!("the removal from {count} clusters"),
        }
    }

    /// The flags by which `fleetward rollout approve` opens it.
    pub fn flags(&self) -> String {
        match self {
            Self::Wave(name) => format!("--wave {name}"),
            Self::Drops(_) => "--drops".into(),
            Self::Removal(count) => format!("--removals {count}"),
        }
    }
}

/// The first few of `names`, and how many more there are.
pub(crate) fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names
        .by_ref()
        .take(NAMED)
        .map(|it| it.to_string())
        .collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
